//! Reads and runs `cases.toml`, in which each case has jobs, offers, and what is expected to become
//! of each offer.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use haggle_engine::{Planner, RoundInput, RoundResult, check_policy};
use haggle_input::format::Expected;
use haggle_input::limits::LimitsTable;
use haggle_input::{MAX_DOCUMENT, document};
use haggle_mesos::Offer;
use haggle_model::policy::{ConfiguredPolicy, Limits, Policies, Stage};
use haggle_model::{JobSpec, Options, Timestamp};
use haggle_sim::Machine;
use serde::Deserialize;

use crate::expectation::Expectation;

/// The time of a case that names none: noon on a Monday. It is fixed, so that a result does not
/// depend on when the case is run.
const DEFAULT_TIME: Timestamp = Timestamp(1_894_017_600_000);
/// The resources of an offer that names none.
pub(crate) const DEFAULT_RESOURCES: &str = "cpus:4;mem:4096;disk:10240;ports:31000-32000";
/// The role of an offer that names none.
pub(crate) const DEFAULT_ROLE: &str = "web";

/// A file of cases for one policy. The default has no cases.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Cases {
    /// The limits under which the policy runs in every check.
    #[serde(with = "LimitsTable")]
    pub(crate) limits: Limits,
    #[serde(rename = "case")]
    cases: Vec<Case>,
}

/// A `[[case]]` table.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Case {
    name: String,
    settings: Options,
    time: Option<String>,
    /// The keys of each job's file.
    #[serde(rename = "job")]
    jobs: Vec<Options>,
    #[serde(rename = "offer")]
    offers: Vec<CaseOffer>,
}

/// An offer of a case, with its resources and attributes written as an agent's flags are.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CaseOffer {
    hostname: String,
    resources: Option<String>,
    #[serde(default)]
    attributes: String,
    role: Option<String>,
    #[serde(default)]
    expect: Expectation,
}

/// A case whose jobs and offers are parsed, and which is ready to run.
pub(crate) struct PreparedCase {
    /// The case's name. It is `None` for the empty case that the conformance kit is given when the
    /// author has written none.
    pub(crate) name: Option<String>,
    /// The policy under test, with the case's settings.
    pub(crate) policy: Arc<ConfiguredPolicy>,
    /// The policies of every stage: the policy under test in its stages, and the defaults elsewhere.
    pub(crate) policies: Arc<Policies>,
    pub(crate) time: Timestamp,
    pub(crate) jobs: Vec<Arc<JobSpec>>,
    pub(crate) offers: Vec<Offer>,
    /// What is expected of each of the `offers`.
    expectations: Vec<Expectation>,
}

impl Cases {
    /// Reads a file of cases, in TOML or JSON.
    pub fn read(path: &Path) -> Result<Self> {
        let text = haggle_input::read_text(path, MAX_DOCUMENT)?;
        document::parse(&text)
            .map_err(|error| Expected::Cases.explain(&text, error))
            .with_context(|| path.display().to_string())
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
            prepared
                .push(case.prepare(policy, defaults).with_context(|| format!("case {number}"))?);
        }
        Ok(prepared)
    }
}

impl Case {
    fn prepare(&self, policy: &ConfiguredPolicy, defaults: &Policies) -> Result<PreparedCase> {
        let policy =
            Arc::new(ConfiguredPolicy { settings: self.settings.clone(), ..policy.clone() });
        let policies = Arc::new(with_policy(defaults, &policy)?);
        let time = self.time().context("`time`")?;
        let mut jobs = Vec::new();
        for (number, keys) in (1..).zip(&self.jobs) {
            jobs.push(parse_job(keys).with_context(|| format!("job {number}"))?);
        }
        let mut offers = Vec::new();
        for (number, offer) in (1..).zip(&self.offers) {
            offers.push(offer.to_offer(number)?);
        }
        let expectations = self.offers.iter().map(|offer| offer.expect.clone()).collect();
        let name = Some(self.name.clone());
        Ok(PreparedCase { name, policy, policies, time, jobs, offers, expectations })
    }

    fn time(&self) -> Result<Timestamp> {
        let Some(written) = &self.time else { return Ok(DEFAULT_TIME) };
        let time: jiff::Timestamp = written.parse()?;
        Ok(Timestamp(time.as_millisecond().max(0) as u64))
    }
}

impl CaseOffer {
    /// Builds the offer. `number` is its position in its case, from 1.
    fn to_offer(&self, number: u32) -> Result<Offer> {
        let resources = self.resources.as_deref().unwrap_or(DEFAULT_RESOURCES);
        let machine = Machine::new(&self.hostname, resources, &self.attributes);
        let machine = machine.with_context(|| {
            format!(
                "offer {number}: write `resources` and `attributes` as in `cpus:4;mem(web):512` \
                 and `rack:a;ssd:yes`"
            )
        })?;
        let role = self.role.as_deref().unwrap_or(DEFAULT_ROLE);
        Ok(machine.offer(format!("o{number}").into(), role).try_into()?)
    }
}

impl PreparedCase {
    /// Runs the case's round, and describes the first thing that is not as expected.
    pub(crate) fn check(&self) -> Result<(), String> {
        check_policy(&self.policy).map_err(|error| error.to_string())?;
        let mut planner = Planner::default();
        for job in &self.jobs {
            planner
                .admit(&self.policies, job)
                .map_err(|error| format!("job `{}` is refused: {error}", job.name))?;
        }
        let result = planner.evaluate(self.round(), self.policies.clone());
        check_no_faults(&result)?;
        for (expectation, outcome) in self.expectations.iter().zip(&result.outcomes) {
            if let Some(unmet) = expectation.first_unmet(outcome) {
                return Err(format!(
                    "on {}, expected {unmet}, and got: {outcome}",
                    outcome.hostname
                ));
            }
        }
        Ok(())
    }

    /// The round of the case's own jobs and offers.
    pub(crate) fn round(&self) -> RoundInput {
        RoundInput::of_jobs(self.time, self.offers.clone(), &self.jobs)
    }
}

/// Parses a job from the keys of a job file. Nothing is run, so `command` may be left out.
pub(crate) fn parse_job(keys: &Options) -> Result<Arc<JobSpec>> {
    let mut keys = keys.clone();
    keys.entry("command".to_owned()).or_insert("true".into());
    let job = haggle_input::job::parse(&serde_json::json!(keys).to_string());
    job.map(Arc::new).map_err(haggle_input::without_line)
}

/// Describes the first fault of any policy in a round, if there was one.
pub(crate) fn check_no_faults(result: &RoundResult) -> Result<(), String> {
    match result.policy_usage.iter().flat_map(|usage| &usage.faults).next() {
        Some(fault) => Err(format!("`{}` failed: {}", fault.policy, fault.text)),
        None => Ok(()),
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
