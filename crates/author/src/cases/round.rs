//! One round of a case: as it is written, and parsed.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use haggle_engine::HoldingInfo;
use haggle_input::document;
use haggle_input::job::draft_of_keys;
use haggle_mesos::{Agent, Offer, proto};
use haggle_model::policy::Tenancy;
use haggle_model::{AgentTotals, Draft, HoldingId, JobSpec, Options, Timestamp};
use haggle_sim::{Machine, flags};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::expectation::{
    HoldingExpectation, JobExpectation, OfferExpectation, ReviewExpectation, quantities,
};

/// The resources of an offer that names none.
pub(crate) const DEFAULT_RESOURCES: &str = "cpus:4;mem:4096;disk:10240;ports:31000-32000";
/// The role of an offer or a holding that names none.
pub(crate) const DEFAULT_ROLE: &str = "web";
/// The most tasks in one entry of `running`.
const MAX_RUNNING_TASKS: u32 = 100_000;

/// A `[[case.round]]` table.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct RoundTable {
    pub(super) time: Option<Time>,
    /// How long after the previous round this one is, if it has no `time`.
    pub(super) after: Option<String>,
    /// The keys of each new job's file, its `owner`, and its `expect` table.
    pub(super) job: Vec<Options>,
    /// The jobs whose tasks have all ended before this round.
    pub(super) ended: Vec<String>,
    pub(super) running: Vec<RunningTable>,
    pub(super) holding: Vec<HoldingTable>,
    pub(super) offer: Vec<OfferTable>,
    pub(super) expect: ReviewExpectation,
}

/// A time in RFC 3339, with or without quotes.
#[derive(Clone, Deserialize)]
#[serde(untagged, expecting = "a time such as 2030-01-07T12:00:00Z")]
pub(super) enum Time {
    Quoted(String),
    Bare(toml::value::Datetime),
}

/// A maintenance window. One with no length never ends.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
struct Maintenance {
    start: Time,
    length: Option<String>,
}

/// An offer, with its resources and attributes written as an agent's flags are.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct OfferTable {
    hostname: String,
    resources: Option<String>,
    /// All of the agent's resources, or `unknown`. By default, those that it offers.
    total: Option<String>,
    #[serde(default)]
    attributes: String,
    region: Option<String>,
    zone: Option<String>,
    maintenance: Option<Maintenance>,
    role: Option<String>,
    #[serde(default)]
    expect: OfferExpectation,
}

/// Tasks that run already.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct RunningTable {
    job: String,
    hostname: String,
    tasks: Option<u32>,
    /// The job's labels. This and the next five keys are ignored if it is one of the case's jobs.
    #[serde(default)]
    labels: BTreeMap<String, String>,
    queue: Option<Value>,
    priority: Option<Value>,
    preemptible: Option<Value>,
    cpus: Option<Value>,
    mem: Option<Value>,
    /// The agent's attributes, region and zone, unless it has an offer in the case.
    #[serde(default)]
    attributes: String,
    region: Option<String>,
    zone: Option<String>,
}

/// A holding of the policy under test.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct HoldingTable {
    hostname: String,
    resources: String,
    /// The agent's attributes, unless it has an offer in the case.
    #[serde(default)]
    attributes: String,
    role: Option<String>,
    tenant: Option<Tenant>,
    reachable: Option<bool>,
    #[serde(default)]
    expect: HoldingExpectation,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Tenant {
    Active,
    Ended,
    ScaledDown,
}

/// A round whose parts are parsed, each with what is expected of it.
pub(crate) struct CaseRound {
    pub(crate) time: Timestamp,
    pub(crate) jobs: Vec<(Arc<dyn Draft>, JobExpectation)>,
    pub(crate) ended: Vec<String>,
    /// The job and the agent of each task that runs already.
    pub(crate) running: Vec<(Arc<JobSpec>, Arc<Agent>)>,
    /// The holdings, whose `policy` has yet to be filled in.
    pub(crate) holdings: Vec<(HoldingInfo, HoldingExpectation)>,
    pub(crate) offers: Vec<(Offer, OfferExpectation)>,
    pub(crate) totals: Arc<AgentTotals>,
    /// What the review of preemption after the round is to decide.
    pub(crate) review: ReviewExpectation,
}

impl RoundTable {
    /// Parses the round that follows the `earlier` ones, of which the last was at `previous_time`.
    pub(super) fn parse(
        self,
        previous_time: Timestamp,
        earlier: &[CaseRound],
    ) -> Result<CaseRound> {
        let time = match (&self.time, &self.after) {
            (Some(time), None) => time.parse().context("`time`")?,
            (None, Some(after)) => {
                previous_time
                    + haggle_input::duration(after).map_err(|why| anyhow!("`after`: {why}"))?
            }
            (None, None) => previous_time,
            (Some(_), Some(_)) => return Err(anyhow!("give `time` or `after`, and not both")),
        };
        let mut jobs = Vec::new();
        for (number, keys) in (1..).zip(self.job) {
            jobs.push(parse_expected_job(keys).with_context(|| format!("job {number}"))?);
        }
        let mut totals =
            earlier.last().map(|round| AgentTotals::clone(&round.totals)).unwrap_or_default();
        let mut offers = Vec::new();
        for (number, table) in (1..).zip(self.offer) {
            let offer =
                table.parse(number, &mut totals).with_context(|| format!("offer {number}"))?;
            offers.push((offer, table.expect));
        }

        let all_offers = || offers.iter().chain(earlier.iter().flat_map(|round| &round.offers));
        let agent = |hostname: &str, attributes: &str, domain| -> Result<Arc<Agent>> {
            if let Some((offer, _)) =
                all_offers().find(|(offer, _)| offer.agent().hostname == hostname)
            {
                return Ok(offer.agent().clone());
            }
            let offer = machine(hostname, "", attributes)?.offer("none".into(), DEFAULT_ROLE);
            Ok(Offer::try_from(proto::Offer { domain, ..offer })?.agent().clone())
        };
        let mut running = Vec::new();
        for (number, table) in (1..).zip(self.running) {
            let domain = domain(table.region.as_deref(), table.zone.as_deref())?;
            let tasks = agent(&table.hostname, &table.attributes, domain)
                .and_then(|agent| table.parse(&agent));
            running.extend(tasks.with_context(|| format!("running {number}"))?);
        }
        let mut holdings = Vec::new();
        for (number, table) in (1..).zip(self.holding) {
            let holding = agent(&table.hostname, &table.attributes, None)
                .and_then(|agent| table.parse(number, agent));
            holdings.push((holding.with_context(|| format!("holding {number}"))?, table.expect));
        }
        Ok(CaseRound {
            time,
            jobs,
            ended: self.ended,
            running,
            holdings,
            offers,
            totals: Arc::new(totals),
            review: self.expect,
        })
    }
}

impl OfferTable {
    /// Builds the offer, and adds its agent to `totals`. `number` is its position in its round, from 1.
    fn parse(&self, number: u32, totals: &mut AgentTotals) -> Result<Offer> {
        let resources = self.resources.as_deref().unwrap_or(DEFAULT_RESOURCES);
        let machine = machine(&self.hostname, resources, &self.attributes)?;
        match self.total.as_deref() {
            Some("unknown") => totals.insert(machine.id.clone(), &[]),
            Some(total) => {
                let total = flags::resources(total).map_err(|why| anyhow!("`total`: {why}"))?;
                totals.insert(machine.id.clone(), total.resources());
            }
            None if totals.by_agent.contains_key(&machine.id) => {}
            None => totals.insert(machine.id.clone(), machine.free.resources()),
        }
        let role = self.role.as_deref().unwrap_or(DEFAULT_ROLE);
        let mut offer = machine.offer(format!("o{number}").into(), role);
        offer.domain = domain(self.region.as_deref(), self.zone.as_deref())?;
        if let Some(maintenance) = &self.maintenance {
            offer.unavailability = Some(maintenance.parse().context("`maintenance`")?);
        }
        Ok(offer.try_into()?)
    }
}

impl Time {
    fn parse(&self) -> Result<Timestamp> {
        let text = match self {
            Self::Quoted(text) => text.clone(),
            Self::Bare(time) => time.to_string(),
        };
        haggle_input::timestamp(&text).map_err(|why| anyhow!(why))
    }
}

impl Maintenance {
    fn parse(&self) -> Result<proto::Unavailability> {
        let start = self.start.parse()?.since(Timestamp::EPOCH);
        let length = self.length.as_deref().map(haggle_input::duration).transpose();
        let span = |span: Duration| json!({"nanoseconds": i64::try_from(span.as_nanos()).unwrap_or(i64::MAX)});
        let duration = length.map_err(|why| anyhow!(why))?.map(span);
        Ok(serde_json::from_value(json!({"start": span(start), "duration": duration}))?)
    }
}

impl RunningTable {
    fn parse(&self, agent: &Arc<Agent>) -> Result<Vec<(Arc<JobSpec>, Arc<Agent>)>> {
        let tasks = self.tasks.unwrap_or(1);
        ensure!(tasks <= MAX_RUNNING_TASKS, "`tasks` can be at most {MAX_RUNNING_TASKS}");
        let given = [
            ("name", Some(json!(self.job))),
            ("labels", Some(json!(self.labels))),
            ("queue", self.queue.clone()),
            ("priority", self.priority.clone()),
            ("preemptible", self.preemptible.clone()),
            ("cpus", self.cpus.clone()),
            ("mem", self.mem.clone()),
        ];
        let keys =
            given.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))).collect();
        Ok(vec![(parse_job(keys)?.job().clone(), agent.clone()); tasks as usize])
    }
}

impl HoldingTable {
    fn parse(&self, number: u64, agent: Arc<Agent>) -> Result<HoldingInfo> {
        Ok(HoldingInfo {
            id: HoldingId(number),
            policy: Arc::default(),
            agent,
            reachable: self.reachable.unwrap_or(true),
            role: self.role.as_deref().unwrap_or(DEFAULT_ROLE).into(),
            tenant: self.tenant.map(|tenant| match tenant {
                Tenant::Active => Tenancy::Active,
                Tenant::Ended => Tenancy::Ended,
                Tenant::ScaledDown => Tenancy::ScaledDown,
            }),
            keeps: quantities(&self.resources).map_err(|why| anyhow!("`resources`: {why}"))?,
            has_failed: false,
        })
    }
}

/// Parses a job from the keys of a job file. Nothing is run, so `command` may be left out.
pub(crate) fn parse_job(mut keys: Options) -> Result<Arc<dyn Draft>> {
    keys.entry("command".to_owned()).or_insert("true".into());
    draft_of_keys(keys)
}

fn parse_expected_job(mut keys: Options) -> Result<(Arc<dyn Draft>, JobExpectation)> {
    let expect = keys.remove("expect").unwrap_or(json!({}));
    let expectation = document::parse(&expect.to_string())
        .map_err(haggle_input::without_line)
        .context("`expect`")?;
    let owner =
        serde_json::from_value(keys.remove("owner").unwrap_or_default()).context("`owner`")?;
    Ok((parse_job(keys)?.with_owner(owner), expectation))
}

/// An agent's fault domain. Mesos has both parts or neither, so one that is left out is called `default`.
fn domain(region: Option<&str>, zone: Option<&str>) -> Result<Option<Box<proto::DomainInfo>>> {
    if region.is_none() && zone.is_none() {
        return Ok(None);
    }
    let part = |name: Option<&str>| json!({"name": name.unwrap_or("default")});
    let domain = json!({"fault_domain": {"region": part(region), "zone": part(zone)}});
    Ok(Some(serde_json::from_value(domain)?))
}

fn machine(hostname: &str, resources: &str, attributes: &str) -> Result<Machine> {
    Machine::new(hostname, resources, attributes).map_err(|why| {
        anyhow!("{why}; write `resources` and `attributes` as in `cpus:4;mem(web):512` and `rack:a;ssd:yes`")
    })
}
