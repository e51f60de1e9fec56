//! Reads `cases.toml`, and prepares each case to run on the policy under test. A case has one or more
//! rounds, which `round` reads and `run` decides.

mod round;
mod run;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use haggle_input::format::Expected;
use haggle_input::limits::LimitsTable;
use haggle_input::queue::{self, Preemption, Queue};
use haggle_input::{MAX_DOCUMENT, document};
use haggle_model::policy::{ConfiguredPolicy, DataFiles, Limits, Policies, PolicyData, Stage};
use haggle_model::{Options, QueueName, Timestamp};
use serde::Deserialize;
use serde_json::Value;

pub(crate) use self::round::{CaseRound, DEFAULT_RESOURCES, DEFAULT_ROLE, parse_job};
use self::round::{HoldingTable, OfferTable, RoundTable, RunningTable, Time};
pub(crate) use self::run::check_no_faults;
use crate::expectation::ReviewExpectation;

/// The time of a case that names none: noon on a Monday. It is fixed, so that a result does not
/// depend on when the case is run.
const DEFAULT_TIME: Timestamp = Timestamp(1_894_017_600_000);

/// A file of cases for one policy. The default has no cases.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Cases {
    #[serde(skip)]
    file: PathBuf,
    /// The limits under which the policy runs in every check.
    #[serde(with = "LimitsTable")]
    pub(crate) limits: Limits,
    #[serde(rename = "case")]
    cases: Vec<Case>,
}

/// A `[[case]]` table. It has the keys of its first round.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Case {
    name: String,
    settings: Options,
    /// The contents of the policy's data file.
    data: Option<Value>,
    queues: BTreeMap<QueueName, Queue>,
    time: Option<Time>,
    job: Vec<Options>,
    running: Vec<RunningTable>,
    holding: Vec<HoldingTable>,
    offer: Vec<OfferTable>,
    expect: ReviewExpectation,
    /// The rounds after the first.
    round: Vec<RoundTable>,
}

/// A case whose rounds are parsed, and which is ready to run.
pub(crate) struct PreparedCase {
    /// The case's name. It is `None` for the empty case that the conformance kit is given when the
    /// author has written none.
    pub(crate) name: Option<String>,
    /// The policy under test, with the case's settings.
    pub(crate) policy: Arc<ConfiguredPolicy>,
    /// The policies of every stage: the policy under test in its stages, and the defaults elsewhere.
    pub(crate) policies: Arc<Policies>,
    /// The time of the first round.
    pub(crate) time: Timestamp,
    pub(crate) rounds: Vec<CaseRound>,
}

impl Cases {
    /// Reads a file of cases, in TOML or JSON.
    pub fn read(path: &Path) -> Result<Self> {
        let text = haggle_input::read_text(path, MAX_DOCUMENT)?;
        let cases = document::parse(&text)
            .map_err(|error| Expected::Cases.explain(&text, error))
            .with_context(|| path.display().to_string())?;
        Ok(Self { file: path.to_owned(), ..cases })
    }

    /// Prepares each case to run on `policy`. If there are none, returns one empty, unnamed case.
    pub(crate) fn prepare(
        &self,
        policy: &ConfiguredPolicy,
        defaults: &Policies,
    ) -> Result<Vec<PreparedCase>> {
        if self.cases.is_empty() {
            let empty = Case::default().prepare(policy, defaults)?;
            return Ok(vec![PreparedCase { name: None, ..empty }]);
        }
        let mut prepared = Vec::new();
        for (number, case) in (1..).zip(&self.cases) {
            let mut case = case.clone();
            if case.name.is_empty() {
                case.name = format!("number {number}");
            }
            prepared.push(
                case.prepare(policy, defaults)
                    .with_context(|| format!("{}: case {number}", self.file.display()))?,
            );
        }
        Ok(prepared)
    }
}

impl Case {
    fn prepare(self, policy: &ConfiguredPolicy, defaults: &Policies) -> Result<PreparedCase> {
        let Self {
            name,
            settings,
            data,
            queues,
            time,
            job,
            running,
            holding,
            offer,
            expect,
            round: later,
        } = self;
        let policy = Arc::new(ConfiguredPolicy { settings, ..policy.clone() });
        let data: DataFiles = data
            .iter()
            .map(|data| (policy.name.clone(), PolicyData::new(&data.to_string())))
            .collect();
        let queues = queue::queues(&queues, Preemption::default());
        let policies =
            Arc::new(with_policy(defaults, &policy)?.with_data(data).with_queues(Arc::new(queues)));

        let first =
            RoundTable { time, job, running, holding, offer, expect, ..RoundTable::default() };
        let first = first.parse(DEFAULT_TIME, &[])?;
        let time = first.time;
        let mut rounds = vec![first];
        for (number, table) in (2..).zip(later) {
            let previous_time = rounds.last().map_or(time, |round| round.time);
            rounds.push(
                table.parse(previous_time, &rounds).with_context(|| format!("round {number}"))?,
            );
        }
        for (job, _) in rounds.iter().flat_map(|round| &round.running) {
            policies
                .queues()
                .find(job.queue())
                .with_context(|| format!("running `{}`", job.name))?;
        }
        Ok(PreparedCase { name: Some(name), policy, policies, time, rounds })
    }
}

/// Returns `defaults` with `policy` serving each of the stages that its manifest lists.
fn with_policy(defaults: &Policies, policy: &Arc<ConfiguredPolicy>) -> Result<Policies> {
    let mut policies = defaults.clone();
    for &stage in &policy.component.manifest().stages {
        let mut chain = Vec::new();
        // The default constraints stay, ahead of `policy`, so that a case can use their job keys.
        if stage == Stage::Constraint {
            let others = policies.stage(stage).iter().filter(|other| other.name != policy.name);
            chain.extend(others.cloned());
        }
        chain.push(policy.clone());
        policies = policies.with(stage, chain)?;
    }
    Ok(policies)
}
