//! `cases.toml`: offers, jobs, and what is expected to become of each offer.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use haggle_engine::{Outcome, Planner, RoundInput, RoundResult, check_policy};
use haggle_input::format::Expected;
use haggle_input::limits::LimitsTable;
use haggle_input::{MAX_DOCUMENT, document};
use haggle_mesos::Offer;
use haggle_model::policy::{ConfiguredPolicy, Limits, Policies, Stage};
use haggle_model::{JobSpec, Options, Timestamp};
use haggle_sim::Machine;
use serde::Deserialize;

/// Noon on a Monday, so that a run does not depend on when it is made.
const DEFAULT_TIME: Timestamp = Timestamp(1_894_017_600_000);
pub(super) const DEFAULT_RESOURCES: &str = "cpus:4;mem:4096;disk:10240;ports:31000-32000";
pub(super) const DEFAULT_ROLE: &str = "web";

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Cases {
    #[serde(with = "LimitsTable")]
    pub(super) limits: Limits,
    case: Vec<Case>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Case {
    name: String,
    settings: Options,
    time: Option<String>,
    job: Vec<Options>,
    offer: Vec<CaseOffer>,
}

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

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Expectation {
    tasks: Option<Vec<String>>,
    takes: Option<String>,
    reserves: Option<String>,
    reason: Option<String>,
    refuse_seconds: Option<f64>,
}

/// A case that is ready to run.
pub(super) struct PreparedCase {
    /// Without cases there is one trial with no name, for the conformance kit.
    pub(super) name: Option<String>,
    pub(super) policy: Arc<ConfiguredPolicy>,
    /// The stock policies, with this one in its stages.
    pub(super) policies: Arc<Policies>,
    pub(super) time: Timestamp,
    pub(super) jobs: Vec<Arc<JobSpec>>,
    pub(super) offers: Vec<Offer>,
    expectations: Vec<Expectation>,
}

impl Cases {
    pub fn read(path: &Path) -> Result<Self> {
        let text = haggle_input::read_text(path, MAX_DOCUMENT)?;
        document::parse(&text)
            .map_err(|error| Expected::Cases.explain(&text, error))
            .with_context(|| path.display().to_string())
    }

    pub(super) fn prepare_all(
        &self,
        policy: &ConfiguredPolicy,
        defaults: &Policies,
    ) -> Result<Vec<PreparedCase>> {
        if self.case.is_empty() {
            return Ok(vec![PreparedCase {
                name: None,
                ..Case::default().prepared(policy, defaults)?
            }]);
        }
        let prepared = |(number, case): (u32, &Case)| {
            case.prepared(policy, defaults).with_context(|| format!("case {number}"))
        };
        (1..).zip(&self.case).map(prepared).collect()
    }
}

impl Case {
    fn prepared(&self, policy: &ConfiguredPolicy, defaults: &Policies) -> Result<PreparedCase> {
        let policy =
            Arc::new(ConfiguredPolicy { settings: self.settings.clone(), ..policy.clone() });
        let policies = policy.component.manifest().stages.iter().try_fold(
            defaults.clone(),
            |all, &stage| {
                // Last, so that a case can use the stock constraints' keys too.
                let others = all
                    .stage(stage)
                    .iter()
                    .filter(|it| stage == Stage::Constraint && it.name != policy.name);
                all.with(stage, others.chain([&policy]).cloned().collect())
            },
        )?;
        let time = self
            .time
            .as_deref()
            .map(str::parse::<jiff::Timestamp>)
            .transpose()
            .context("`time`")?;
        let jobs = (1..)
            .zip(&self.job)
            .map(|(number, keys)| job(keys).with_context(|| format!("job {number}")));
        let offers = (1..).zip(&self.offer).map(|(number, it): (u32, _)| {
            let machine = Machine::new(&it.hostname, it.resources.as_deref().unwrap_or(DEFAULT_RESOURCES), &it.attributes);
            let machine = machine.with_context(|| format!("offer {number}: write `resources` and `attributes` as in `cpus:4;mem(web):512` and `rack:a;ssd:yes`"))?;
            Ok(machine.offer(format!("o{number}").into(), it.role.as_deref().unwrap_or(DEFAULT_ROLE)).try_into()?)
        });
        Ok(PreparedCase {
            name: Some(self.name.clone()),
            policy,
            policies: Arc::new(policies),
            time: time.map_or(DEFAULT_TIME, |it| Timestamp(it.as_millisecond().max(0) as u64)),
            jobs: jobs.collect::<Result<_>>()?,
            offers: offers.collect::<Result<_>>()?,
            expectations: self.offer.iter().map(|it| it.expect.clone()).collect(),
        })
    }
}

/// The keys of a job file, which here needs no command.
pub(super) fn job(keys: &Options) -> Result<Arc<JobSpec>> {
    let mut keys = keys.clone();
    keys.entry("command".to_owned()).or_insert("true".into());
    let job = haggle_input::job::parse(&serde_json::json!(keys).to_string());
    job.map(Arc::new)
        .map_err(|error| anyhow::anyhow!("{}", error.to_string().trim_start_matches("line 1: ")))
}

impl PreparedCase {
    pub(super) fn title(&self) -> String {
        format!(
            "case: {}",
            haggle_model::text::one_line(self.name.as_deref().unwrap_or_default(), 200)
        )
    }

    pub(super) fn check(&self) -> Result<(), String> {
        let mut planner = Planner::default();
        check_policy(&self.policy).map_err(|error| error.to_string())?;
        for job in &self.jobs {
            planner
                .admit(&self.policies, job)
                .map_err(|error| format!("job `{}` is refused: {error}", job.name))?;
        }
        let result = planner.evaluate(
            RoundInput::of_jobs(self.time, self.offers.clone(), &self.jobs),
            self.policies.clone(),
        );
        faultless(&result)?;
        self.expectations.iter().zip(&result.outcomes).try_for_each(|(expectation, outcome)| {
            expectation.unmet(outcome).map_or(Ok(()), |it| {
                Err(format!("on {}, expected {it}, and got: {outcome}", outcome.hostname))
            })
        })
    }
}

pub(super) fn faultless(result: &RoundResult) -> Result<(), String> {
    let fault = result.policy_usage.iter().flat_map(|usage| &usage.faults).next();
    fault.map_or(Ok(()), |fault| Err(format!("`{}` failed: {}", fault.policy, fault.text)))
}

impl Expectation {
    /// The first thing that is expected and not so. The order of resources does not matter.
    fn unmet(&self, outcome: &Outcome) -> Option<String> {
        let same = |expected: &str, actual: &[(String, String)]| {
            let mut words = [
                Vec::from_iter(expected.split_whitespace()),
                actual.iter().flat_map(|it| it.1.split(' ')).collect(),
            ];
            words.iter_mut().for_each(|words| words.sort_unstable());
            words[0] == words[1]
        };
        let jobs = Vec::from_iter(outcome.tasks.iter().map(|task| task.0.clone()));
        let seconds = outcome.refuse_ms.map_or(5.0, |refusal| refusal as f64 / 1000.0);
        let says =
            |words: &str| outcome.message.as_ref().is_some_and(|message| message.contains(words));
        (self.tasks.as_ref().filter(|it| **it != jobs).map(|it| format!("the tasks {it:?}")))
            .or(self
                .takes
                .as_ref()
                .filter(|it| !same(it, &outcome.tasks))
                .map(|it| format!("tasks that take `{it}`")))
            .or(self
                .reserves
                .as_ref()
                .filter(|it| !same(it, &outcome.changes))
                .map(|it| format!("`{it}` to be reserved")))
            .or(self
                .reason
                .as_ref()
                .filter(|it| !says(it))
                .map(|it| format!("a reason with `{it}`")))
            .or(self
                .refuse_seconds
                .filter(|it| *it != seconds)
                .map(|it| format!("a refusal of {it}s")))
    }
}
