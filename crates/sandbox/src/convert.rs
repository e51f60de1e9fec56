//! Converts the model's types to and from the WIT's, except those that `sharing.rs` has. Each function is
//! named for what it returns.
//!
//! `bench/rounds` compiles this file and `extensions.rs` against the SDK's bindings, so they may import
//! nothing else of this crate.

use haggle_mesos::AttributeValue;
use haggle_mesos::proto::{Resource, Unavailability};
use haggle_model::policy::{
    AdmissionRequest, AgentHandle, AgentProjection, AgentView, Appetite, Batch, CandidateVerdict,
    ConstraintResult, DeclineRequest, DemandView, Fault, HoldingView, Interest, JobHandle, JobView,
    KindHandle, Obstacles, Placement, ReserveRequest, ReviewResult, SliceAnswer, Source, Tenancy,
    Trim, Volume, Waiter,
};
use haggle_model::{Need, Quantities, Span, Timestamp, Want};
use haggle_resources::{Amount, Ranges, Scalar, Slice};

use crate::bindings::{admission, constraint, decline, reservation, types as wit};
use crate::extensions::{agent_extensions, counts, job_extensions, job_fields, job_queries, pair};

// The `setup` interface.

/// Faults if a query for running jobs or a count is malformed.
fn interest(interest: wit::Interest) -> Result<Interest, Fault> {
    let wit::Interest { parts, attributes, resources, placements, scores, tenancy, extensions } =
        interest;
    let asks_for = |key: &str| extensions.iter().any(|pair| pair.key == key);
    let projection = AgentProjection {
        id: parts.contains(wit::AgentParts::ID),
        hostname: parts.contains(wit::AgentParts::HOSTNAME),
        region: parts.contains(wit::AgentParts::REGION),
        zone: parts.contains(wit::AgentParts::ZONE),
        unavailability: parts.contains(wit::AgentParts::UNAVAILABILITY),
        attributes,
        totals: asks_for("totals"),
        jobs: job_queries(&extensions)?,
    };
    let has_tenancy = tenancy.is_some();
    let volume = tenancy.and_then(|tenancy| tenancy.volume).map(|volume| Volume {
        size: Scalar::new(volume.size),
        container_path: volume.container_path,
    });
    Ok(Interest {
        projection,
        resources,
        placements,
        counts: counts(&extensions)?,
        scores,
        tenancy: has_tenancy,
        volume,
        waiting: asks_for("waiting"),
        time: asks_for("time"),
        data: asks_for("data"),
        job_fields: job_fields(&extensions),
    })
}

/// The answer of `configure` or `put-job`.
pub(crate) fn interest_answer(
    answer: Result<wit::Interest, String>,
) -> Result<Result<Interest, String>, Fault> {
    match answer {
        Ok(stated) => Ok(Ok(interest(stated)?)),
        Err(refusal) => Ok(Err(refusal)),
    }
}

pub(crate) fn job(job: &JobView) -> wit::Job {
    wit::Job {
        kind: job.kind.name().to_owned(),
        options: job.options.clone(),
        name: job.name.clone(),
        demand: job.demand.as_ref().map(demand),
        extensions: job_extensions(job),
    }
}

pub(crate) fn agents(agents: Vec<(AgentHandle, AgentView)>) -> Vec<(u32, wit::Agent)> {
    agents.into_iter().map(|(AgentHandle(id), value)| (id, agent(value))).collect()
}

pub(crate) fn kinds(kinds: &[(KindHandle, &Resource)]) -> Vec<(u32, wit::Kind)> {
    kinds.iter().map(|&(KindHandle(id), resource)| (id, kind(resource))).collect()
}

// The `admission` interface.

pub(crate) fn submission(request: AdmissionRequest) -> admission::Submission {
    let AdmissionRequest { job: JobHandle(job), previous, now: Timestamp(now) } = request;
    admission::Submission {
        job,
        previous: previous.map(|JobHandle(id)| id),
        now,
        extensions: Vec::new(),
    }
}

// The `constraint` interface.

pub(crate) fn batch(batch: Batch<'_>) -> constraint::Batch {
    let Batch { job: JobHandle(job), now: Timestamp(now), candidates, free, placements } = batch;
    // A handle has the layout of its number, so `collect` reuses the vector and copies nothing.
    let candidates = candidates.into_iter().map(|AgentHandle(id)| id).collect();
    let placements = placements
        .iter()
        .map(|&Placement { agent: AgentHandle(agent), tasks }| constraint::Placement {
            agent,
            tasks,
        })
        .collect();
    constraint::Batch { job, now, candidates, free, placements }
}

pub(crate) fn constraint_result(judgement: constraint::Judgement) -> ConstraintResult {
    let verdicts = judgement.verdicts.into_iter().map(|verdict| match verdict {
        constraint::Verdict::Fit(score) => CandidateVerdict::Fit(score),
        constraint::Verdict::Reject(reason) => CandidateVerdict::Reject(reason),
    });
    ConstraintResult {
        verdicts: verdicts.collect(),
        reasons: judgement.reasons,
        valid_until: judgement.valid_until.map(Timestamp),
    }
}

// The `partition` interface.

pub(crate) fn wants(needs: &[Need]) -> Vec<wit::Want> {
    needs.iter().map(|need| want(&need.want)).collect()
}

pub(crate) fn sources(sources: &[Source<'_>]) -> Vec<wit::Source> {
    sources.iter().map(source).collect()
}

/// Faults if a slice's ranges are malformed.
pub(crate) fn slice_answer(answer: Result<Vec<wit::Slice>, String>) -> Result<SliceAnswer, Fault> {
    match answer {
        Ok(slices) => {
            let slices = slices.into_iter().map(slice).collect::<Result<_, Fault>>()?;
            Ok(Ok(slices))
        }
        Err(reason) => Ok(Err(reason)),
    }
}

// The `decline` interface.

pub(crate) fn question(request: &DeclineRequest) -> decline::Question {
    let AgentHandle(agent) = request.agent;
    decline::Question {
        agent,
        leftover: request.leftover,
        streak: request.streak,
        waiters: request.waiters.iter().map(waiter).collect(),
        requested: request.requested.map(|refusal| refusal.as_millis() as u64),
    }
}

// The `reservation` interface.

pub(crate) fn holding(holding: &HoldingView<'_>) -> reservation::Holding {
    let HoldingView { agent: AgentHandle(agent), reachable, role, tenant, keeps } = *holding;
    let tenant = tenant.map(|tenancy| match tenancy {
        Tenancy::Active => reservation::Tenant::Active,
        Tenancy::Ended => reservation::Tenant::Ended,
        Tenancy::ScaledDown => reservation::Tenant::ScaledDown,
    });
    reservation::Holding {
        agent,
        reachable,
        role: role.to_owned(),
        tenant,
        keeps: quantities(keeps),
    }
}

pub(crate) fn review_result(findings: reservation::Findings) -> ReviewResult {
    let appetites = findings
        .appetites
        .into_iter()
        .map(|appetite| Appetite { role: appetite.role.into(), resources: appetite.resources });
    ReviewResult {
        trims: findings.trims.into_iter().map(trim).collect(),
        appetites: appetites.collect(),
        valid_until: findings.valid_until.map(Timestamp),
    }
}

pub(crate) fn opening(request: ReserveRequest<'_>) -> reservation::Opening {
    let ReserveRequest { opening, agent: AgentHandle(agent), role, needs, sources: shown } =
        request;
    reservation::Opening {
        agent,
        role: role.to_owned(),
        applicant: opening.applicant.map(|JobHandle(id)| id),
        wants: wants(needs),
        sources: sources(shown),
        held_here: quantities(opening.held_here),
        held_in_all: quantities(opening.held_in_all),
    }
}

// The parts of the types above.

fn demand(demand: &DemandView) -> wit::Demand {
    match demand {
        DemandView::Tasks { role, priority_bits, needs } => {
            let needs = needs.iter().map(demanded);
            wit::Demand::Tasks(wit::Tasks {
                role: role.as_deref().map(str::to_owned),
                priority: f64::from_bits(*priority_bits),
                needs: needs.collect(),
            })
        }
        DemandView::Framework(identity, caps) => {
            let caps = ["cpus", "mem", "gpus"].into_iter().filter_map(|name| {
                let cap = caps.on(name)?;
                Some(wit::Quantity { name: name.to_owned(), amount: cap.get() })
            });
            wit::Demand::Framework(wit::Framework {
                roles: identity.roles.clone(),
                principal: identity.principal.clone(),
                caps: caps.collect(),
            })
        }
    }
}

/// A need as a job's demand shows it. A MOUNT disk has its least size there.
fn demanded(need: &Need) -> wit::Need {
    let want = match need.want {
        Want::MountDisk(least) => {
            want(&Want::Scalar(Span { least, most: Scalar::MAX, step: Scalar::LEAST }))
        }
        ref other => want(other),
    };
    wit::Need { name: need.name.to_string(), want }
}

fn agent(AgentView { agent, facts }: AgentView) -> wit::Agent {
    let attributes = agent.attributes.iter().filter_map(|attribute| {
        let value = attribute_value(attribute.value()?);
        Some(wit::Attribute { name: attribute.name.to_string(), value })
    });
    wit::Agent {
        attributes: attributes.collect(),
        id: agent.id.value.into(),
        hostname: agent.hostname.into(),
        region: agent.region.map(Into::into),
        zone: agent.zone.map(Into::into),
        unavailability: agent.unavailability.map(unavailability),
        extensions: agent_extensions(&facts),
    }
}

fn attribute_value(value: AttributeValue<'_>) -> wit::Value {
    match value {
        AttributeValue::Text(text) => wit::Value::Text(text.into()),
        AttributeValue::Scalar(number) => wit::Value::Scalar(number),
        AttributeValue::Ranges(ranges) => wit::Value::Ranges(
            ranges.iter().map(|range| wit::Range { begin: range.begin, end: range.end }).collect(),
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

fn kind(resource: &Resource) -> wit::Kind {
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

fn want(want: &Want) -> wit::Want {
    match want {
        Want::Scalar(span) => wit::Want::Scalar(wit::Span {
            least: span.least.get(),
            most: span.most.get(),
            step: span.step.get(),
        }),
        Want::Numbers(numbers) => {
            // A zero stands for any number of the policy's choice.
            let fixed: Vec<u64> = numbers.iter().copied().filter(|&number| number != 0).collect();
            wit::Want::Numbers(wit::Numbers { any: (numbers.len() - fixed.len()) as u32, fixed })
        }
        Want::Items(items) => wit::Want::Items(items.iter().cloned().collect()),
        Want::Volume(_) | Want::MountDisk(_) => wit::Want::Whole,
        Want::Any => wit::Want::Any,
    }
}

fn source(source: &Source<'_>) -> wit::Source {
    let Source { need, kind: KindHandle(kind), free } = *source;
    let free = match free {
        Amount::Scalar(scalar) => wit::Amount::Scalar(scalar.get()),
        Amount::Ranges(ranges) => wit::Amount::Ranges(
            ranges.spans().iter().map(|&(begin, end)| wit::Range { begin, end }).collect(),
        ),
        Amount::Set(items) => wit::Amount::Items(items.iter().cloned().collect()),
    };
    wit::Source { want: need as u32, kind, free }
}

fn slice(slice: wit::Slice) -> Result<Slice, Fault> {
    let amount = match slice.amount {
        wit::Amount::Scalar(scalar) => Amount::Scalar(Scalar::new(scalar)),
        wit::Amount::Ranges(ranges) => {
            let spans: Vec<_> = ranges.iter().map(|range| (range.begin, range.end)).collect();
            let ranges =
                Ranges::try_from(spans).map_err(|error| Fault::InvalidAnswer(error.to_string()))?;
            Amount::Ranges(ranges)
        }
        wit::Amount::Items(items) => Amount::Set(items.into_iter().collect()),
    };
    Ok(Slice { index: slice.source as usize, amount })
}

fn waiter(waiter: &Waiter) -> decline::Waiter {
    let flags = [
        (Obstacles::IDLE, decline::Obstacles::IDLE),
        (Obstacles::SATISFIED, decline::Obstacles::SATISFIED),
        (Obstacles::ROLE, decline::Obstacles::ROLE),
        (Obstacles::CONSTRAINT, decline::Obstacles::CONSTRAINT),
        (Obstacles::CAP, decline::Obstacles::CAP),
        (Obstacles::RESOURCES, decline::Obstacles::RESOURCES),
    ];
    let mut obstacles = decline::Obstacles::empty();
    for (flag, wit_flag) in flags {
        if waiter.obstacles.contains(flag) {
            obstacles |= wit_flag;
        }
    }
    let JobHandle(job) = waiter.job;
    decline::Waiter { job, obstacles }
}

fn trim(trim: reservation::Trim) -> Trim {
    let keep = trim.keep.into_iter().map(|quantity| (quantity.name, Scalar::new(quantity.amount)));
    Trim { holding: trim.holding as usize, keep: keep.collect() }
}

fn quantities(quantities: &Quantities) -> Vec<wit::Quantity> {
    quantities
        .iter()
        .map(|(name, amount)| wit::Quantity { name: name.clone(), amount: amount.get() })
        .collect()
}
