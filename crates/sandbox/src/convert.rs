//! The one place where the engine's types meet the WIT's.

use haggle_mesos::proto::{Resource, Unavailability};
use haggle_mesos::{Agent, AttributeValue};
use haggle_model::policy::{
    AgentProjection, Appetite, Batch, ConstraintResult, DeclineRequest, DemandView, Fault,
    HoldingView, Interest, JobView, Obstacles, ReviewResult, Source, Tenancy, Volume,
};
use haggle_model::{Need, Quantities, Timestamp, Want};
use haggle_resources::{Amount, Ranges, Scalar, Slice};

use crate::bindings::{constraint, decline, reservation, types as wit};

pub(crate) fn interest(interest: wit::Interest) -> Interest {
    let wit::Interest { parts, attributes, resources, placements, scores, tenancy, .. } = interest;
    let projection = AgentProjection {
        id: parts.contains(wit::AgentParts::ID),
        hostname: parts.contains(wit::AgentParts::HOSTNAME),
        region: parts.contains(wit::AgentParts::REGION),
        zone: parts.contains(wit::AgentParts::ZONE),
        unavailability: parts.contains(wit::AgentParts::UNAVAILABILITY),
        attributes,
    };
    let volume = tenancy.as_ref().and_then(|tenancy| tenancy.volume.clone());
    let volume =
        volume.map(|it| Volume { size: Scalar::new(it.size), container_path: it.container_path });
    Interest { projection, resources, placements, scores, tenancy: tenancy.is_some(), volume }
}

pub(crate) fn job(job: &JobView) -> wit::Job {
    let need = |need: &Need| wit::Need { name: need.name.to_string(), want: want(&need.want) };
    let demand = job.demand.as_ref().map(|demand| match demand {
        DemandView::Tasks { role, priority_bits, needs } => wit::Demand::Tasks(wit::Tasks {
            role: role.as_deref().map(str::to_owned),
            priority: f64::from_bits(*priority_bits),
            needs: needs.iter().map(need).collect(),
        }),
        DemandView::Framework(identity, caps) => {
            let cap = |name: &str| {
                Some(wit::Quantity { name: name.to_owned(), amount: caps.on(name)?.get() })
            };
            wit::Demand::Framework(wit::Framework {
                roles: identity.roles.clone(),
                principal: identity.principal.clone(),
                caps: ["cpus", "mem", "gpus"].into_iter().filter_map(cap).collect(),
            })
        }
    });
    let kind = job.kind.name().to_owned();
    wit::Job {
        kind,
        options: job.options.clone(),
        name: job.name.clone(),
        demand,
        extensions: Vec::new(),
    }
}

pub(crate) fn agent(agent: Agent) -> wit::Agent {
    let attributes = agent.attributes.iter().filter_map(|attribute| {
        Some(wit::Attribute { name: attribute.name.to_string(), value: value(attribute.value()?) })
    });
    wit::Agent {
        attributes: attributes.collect(),
        id: agent.id.value.into(),
        hostname: agent.hostname.into(),
        region: agent.region.map(Into::into),
        zone: agent.zone.map(Into::into),
        unavailability: agent.unavailability.map(unavailability),
        extensions: Vec::new(),
    }
}

pub(crate) fn kind(resource: &Resource) -> wit::Kind {
    let pair = |key: &str, value: &str| wit::Pair { key: key.to_owned(), value: value.to_owned() };
    let reservations = resource.reservation_stack().map(|level| wit::ReservationLevel {
        role: level.role.to_owned(),
        dynamic: level.dynamic,
        principal: level.principal.map(str::to_owned),
        labels: level.labels.iter().map(|label| pair(&label.key, label.value())).collect(),
    });
    let extensions = [
        resource.volume_id().map(|id| pair("volume", id)),
        resource.disk_source().map(|source| pair("disk-source", source.as_str_name())),
        resource.shared.map(|_| pair("shared", "")),
    ];
    wit::Kind {
        name: resource.name.to_string(),
        reservations: reservations.collect(),
        revocable: resource.revocable.is_some(),
        indivisible: resource.is_indivisible(),
        extensions: extensions.into_iter().flatten().collect(),
    }
}

pub(crate) fn batch(
    Batch { job, now, candidates, free, placements }: Batch<'_>,
) -> constraint::Batch {
    let placements =
        placements.iter().map(|&(agent, tasks)| constraint::Placement { agent, tasks });
    constraint::Batch { job, now: now.0, candidates, free, placements: placements.collect() }
}

pub(crate) fn judgement(judgement: constraint::Judgement) -> ConstraintResult {
    let verdicts = judgement.verdicts.into_iter().map(|verdict| match verdict {
        constraint::Verdict::Fit(score) => Ok(score),
        constraint::Verdict::Reject(reason) => Err(reason),
    });
    ConstraintResult {
        verdicts: verdicts.collect(),
        reasons: judgement.reasons,
        valid_until: judgement.valid_until.map(Timestamp),
    }
}

pub(crate) fn want(want: &Want) -> wit::Want {
    match want {
        Want::Scalar(span) => wit::Want::Scalar(wit::Span {
            least: span.least.get(),
            most: span.most.get(),
            step: span.step.get(),
        }),
        Want::Numbers(numbers) => {
            let fixed: Vec<u64> = numbers.iter().copied().filter(|&number| number != 0).collect();
            wit::Want::Numbers(wit::Numbers { any: (numbers.len() - fixed.len()) as u32, fixed })
        }
        Want::Items(items) => wit::Want::Items(items.iter().cloned().collect()),
        Want::Volume(_) => wit::Want::Whole,
        Want::Any => wit::Want::Any,
    }
}

pub(crate) fn source(source: &Source<'_>) -> wit::Source {
    let free = match source.free {
        Amount::Scalar(scalar) => wit::Amount::Scalar(scalar.get()),
        Amount::Ranges(ranges) => wit::Amount::Ranges(
            ranges.spans().iter().map(|&(begin, end)| wit::Range { begin, end }).collect(),
        ),
        Amount::Set(items) => wit::Amount::Items(items.iter().cloned().collect()),
    };
    wit::Source { want: source.need as u32, kind: source.kind, free }
}

pub(crate) fn slices(
    answer: Result<Vec<wit::Slice>, String>,
) -> Result<Result<Vec<Slice>, String>, Fault> {
    answer.map_or_else(
        |reason| Ok(Err(reason)),
        |slices| slices.into_iter().map(slice).collect::<Result<_, _>>().map(Ok),
    )
}

pub(crate) fn holding(holding: &HoldingView<'_>) -> reservation::Holding {
    let tenant = holding.tenant.map(|tenancy| match tenancy {
        Tenancy::Active => reservation::Tenant::Active,
        Tenancy::Ended => reservation::Tenant::Ended,
        Tenancy::ScaledDown => reservation::Tenant::ScaledDown,
    });
    let HoldingView { agent, reachable, role, keeps, .. } = *holding;
    reservation::Holding {
        agent,
        reachable,
        role: role.to_owned(),
        tenant,
        keeps: quantities(keeps),
    }
}

pub(crate) fn findings(findings: reservation::Findings) -> ReviewResult {
    let keep = |all: Vec<wit::Quantity>| {
        all.into_iter().map(|it| (it.name, Scalar::new(it.amount))).collect()
    };
    ReviewResult {
        trims: findings
            .trims
            .into_iter()
            .map(|trim| (trim.holding as usize, keep(trim.keep)))
            .collect(),
        appetites: findings
            .appetites
            .into_iter()
            .map(|it| Appetite { role: it.role.into(), resources: it.resources })
            .collect(),
        valid_until: findings.valid_until.map(Timestamp),
    }
}

pub(crate) fn quantities(quantities: &Quantities) -> Vec<wit::Quantity> {
    quantities
        .iter()
        .map(|(name, amount)| wit::Quantity { name: name.clone(), amount: amount.get() })
        .collect()
}

fn slice(slice: wit::Slice) -> Result<Slice, Fault> {
    let amount = match slice.amount {
        wit::Amount::Scalar(scalar) => Amount::Scalar(Scalar::new(scalar)),
        wit::Amount::Ranges(ranges) => {
            let spans: Vec<_> = ranges.iter().map(|range| (range.begin, range.end)).collect();
            Amount::Ranges(Ranges::try_from(spans).map_err(|error| Fault(error.to_string()))?)
        }
        wit::Amount::Items(items) => Amount::Set(items.into_iter().collect()),
    };
    Ok(Slice { index: slice.source as usize, amount })
}

pub(crate) fn question(question: &DeclineRequest) -> decline::Question {
    let waiter = |&(job, met): &(u32, Obstacles)| {
        let pairs = [
            (Obstacles::IDLE, decline::Obstacles::IDLE),
            (Obstacles::SATISFIED, decline::Obstacles::SATISFIED),
            (Obstacles::ROLE, decline::Obstacles::ROLE),
            (Obstacles::CONSTRAINT, decline::Obstacles::CONSTRAINT),
            (Obstacles::CAP, decline::Obstacles::CAP),
            (Obstacles::RESOURCES, decline::Obstacles::RESOURCES),
        ];
        let present = pairs.into_iter().filter(|pair| met.contains(pair.0));
        decline::Waiter {
            job,
            obstacles: present.fold(decline::Obstacles::empty(), |all, pair| all | pair.1),
        }
    };
    decline::Question {
        agent: question.agent,
        leftover: question.leftover,
        streak: question.streak,
        waiters: question.waiters.iter().map(waiter).collect(),
        requested: question.requested.map(|refusal| refusal.as_millis() as u64),
    }
}

fn value(value: &AttributeValue) -> wit::Value {
    match value {
        AttributeValue::Text(text) => wit::Value::Text(text.into()),
        AttributeValue::Scalar(number) => wit::Value::Scalar(*number),
        AttributeValue::Ranges(ranges) => wit::Value::Ranges(
            ranges.iter().map(|r| wit::Range { begin: r.begin, end: r.end }).collect(),
        ),
        AttributeValue::Set(items) => wit::Value::Items(items.iter().map(Into::into).collect()),
    }
}

fn unavailability(window: Unavailability) -> wit::Unavailability {
    let millis = |nanoseconds: i64| u64::try_from(nanoseconds / 1_000_000).unwrap_or(0);
    wit::Unavailability {
        start: millis(window.start.nanoseconds),
        length: window.duration.map(|duration| millis(duration.nanoseconds)),
    }
}
