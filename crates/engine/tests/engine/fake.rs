//! A policy in plain Rust, whose answers in each stage a test can script.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use haggle_mesos::Agent;
use haggle_mesos::proto::Resource;
use haggle_model::policy::{
    AgentHandle, AgentProjection, AgentView, Appetite, Batch, CandidateVerdict, Component,
    ConfiguredPolicy, ConstraintResult, DeclineRequest, Fault, Guest, HoldingView, Interest,
    JobHandle, JobView, KindHandle, Limits, Manifest, Opening, Policies, ReserveRequest,
    ReviewResult, SliceAnswer, Source, Stage, Tenancy, Trim, Volume,
};
use haggle_model::{Need, Quantities, Timestamp, Want};
use haggle_resources::{Amount, Scalar, Slice};
use serde_json::{Value, json};

/// The refusal that the default script gives, unless a framework has asked for another.
pub(crate) const REFUSAL: Duration = Duration::from_secs(60);

/// An agent's score, or why it is rejected.
type Verdict = Result<f64, String>;
type Evaluate = dyn Fn(&Agent) -> Result<Verdict, Fault> + Send + Sync;
type Carve = dyn Fn(&Agent, &[Need], &[Source<'_>]) -> Result<SliceAnswer, Fault> + Send + Sync;
type Refuse = dyn Fn(&DeclineRequest) -> Result<Option<Duration>, Fault> + Send + Sync;
type Review = dyn Fn(&[HoldingView<'_>]) -> Result<ReviewResult, Fault> + Send + Sync;
type Reserve =
    dyn Fn(Opening<'_>, &[Need], &[Source<'_>]) -> Result<SliceAnswer, Fault> + Send + Sync;

/// The fake policy's answer to each call.
///
/// By default every agent passes, a task takes the first resources that meet its needs, and offers
/// are refused for [`REFUSAL`]. A job with the key `reserve` gets a reservation for each instance,
/// which is released when the instance is scaled away. The key `volume` adds a volume of that size.
#[derive(Clone)]
pub(crate) struct Script {
    pub(crate) evaluate: Arc<Evaluate>,
    pub(crate) carve: Arc<Carve>,
    pub(crate) refuse: Arc<Refuse>,
    pub(crate) review: Arc<Review>,
    pub(crate) reserve: Arc<Reserve>,
}

impl Default for Script {
    fn default() -> Self {
        Self {
            evaluate: Arc::new(|_| Ok(Ok(0.0))),
            carve: Arc::new(|_, needs, sources| Ok(first_fit(needs, sources))),
            refuse: Arc::new(|request| Ok(request.requested.or(Some(REFUSAL)))),
            review: Arc::new(|holdings| {
                let mut trims = Vec::new();
                for (position, holding) in holdings.iter().enumerate() {
                    if holding.tenant == Some(Tenancy::ScaledDown) {
                        trims.push(Trim { holding: position, keep: Quantities::new() });
                    }
                }
                Ok(ReviewResult { trims, appetites: Vec::new(), valid_until: None })
            }),
            reserve: Arc::new(|_, needs, sources| Ok(first_fit(needs, sources))),
        }
    }
}

impl Script {
    /// The default script, with a constraint that rejects the agent with this hostname.
    pub(crate) fn avoiding(hostname: &'static str) -> Self {
        let evaluate = move |agent: &Agent| {
            Ok(if agent.hostname == hostname { Err(format!("avoids {hostname}")) } else { Ok(0.0) })
        };
        Self { evaluate: Arc::new(evaluate), ..Self::default() }
    }

    /// A script that keeps one cpu reserved for `role` on each of `size` agents.
    pub(crate) fn pool(role: &'static str, size: usize) -> Self {
        let review = move |holdings: &[HoldingView<'_>]| {
            let release = |holding| Trim { holding, keep: Quantities::new() };
            let mut appetites = Vec::new();
            if holdings.len() < size {
                appetites.push(Appetite { role: role.into(), resources: vec!["cpus".to_owned()] });
            }
            Ok(ReviewResult {
                trims: (size..holdings.len()).map(release).collect(),
                appetites,
                valid_until: None,
            })
        };
        let reserve = move |opening: Opening<'_>, _: &[Need], sources: &[Source<'_>]| {
            let total = opening.held_in_all.get("cpus").copied().unwrap_or_default();
            if total >= Scalar::whole(size as u64) || !opening.held_here.is_empty() {
                return Ok(Err("the pool has its share".to_owned()));
            }
            Ok(first_fit(&[Need::exactly("cpus", Scalar::ONE)], sources))
        };
        Self { review: Arc::new(review), reserve: Arc::new(reserve), ..Self::default() }
    }

    /// One policy for each stage that judges offers. It follows this script, and is named after
    /// the stage.
    pub(crate) fn policies(&self) -> Arc<Policies> {
        let chain =
            |stage| vec![Arc::new(ConfiguredPolicy::new(FakeComponent::new(stage, self.clone())))];
        let scripted =
            Stage::all().filter(|&stage| stage != Stage::Admission && !stage.is_about_queues());
        let stages = scripted.map(|stage| (stage, chain(stage))).collect();
        Arc::new(Policies::new(stages).unwrap())
    }
}

/// Meets each need from its sources, in their order.
pub(crate) fn first_fit(needs: &[Need], sources: &[Source<'_>]) -> SliceAnswer {
    let mut slices = Vec::new();
    for (position, need) in needs.iter().enumerate() {
        let mut missing = need.least();
        for (index, source) in sources.iter().enumerate() {
            if source.need != position {
                continue;
            }
            if matches!(need.want, Want::Any | Want::Volume(_)) {
                slices.push(Slice { index, amount: source.free.clone() });
            } else if !missing.is_zero() {
                let taken = missing.min(source.free.scalar());
                missing = missing.saturating_sub(taken);
                slices.push(Slice { index, amount: Amount::Scalar(taken) });
            }
        }
        if !missing.is_zero() {
            return Err(format!("not enough {}", need.name));
        }
    }
    Ok(slices)
}

struct FakeComponent {
    manifest: Manifest,
    digest: String,
    script: Script,
}

struct FakeGuest {
    script: Script,
    agents: BTreeMap<AgentHandle, Agent>,
}

impl FakeComponent {
    fn new(stage: Stage, script: Script) -> Arc<Self> {
        // The engine tells components apart by digest, and no two scripts can be compared.
        static COUNT: AtomicU64 = AtomicU64::new(0);
        let digest = format!("{:064x}", COUNT.fetch_add(1, Ordering::Relaxed));
        let mut manifest = json!({"manifest": 1, "name": stage, "version": "1", "stages": [stage]});
        if stage == Stage::Reservation {
            manifest["job_keys"] = json!({"reserve": "", "volume": ""});
        }
        Arc::new(Self { manifest: serde_json::from_value(manifest).unwrap(), digest, script })
    }
}

impl fmt::Debug for FakeComponent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.manifest.name)
    }
}

impl Component for FakeComponent {
    fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    fn digest(&self) -> &str {
        &self.digest
    }

    fn bytes(&self) -> &[u8] {
        &[]
    }

    fn instantiate(&self, _name: &str, _limits: Limits) -> Result<Box<dyn Guest>, Fault> {
        Ok(Box::new(FakeGuest { script: self.script.clone(), agents: BTreeMap::new() }))
    }
}

impl Guest for FakeGuest {
    fn configure(&mut self, _settings: &str) -> Result<Result<Interest, String>, Fault> {
        Ok(Ok(Interest { projection: AgentProjection::EVERYTHING, ..Interest::default() }))
    }

    fn put_job(
        &mut self,
        _handle: JobHandle,
        job: &JobView,
    ) -> Result<Result<Interest, String>, Fault> {
        let options: Value = serde_json::from_str(&job.options).unwrap();
        let volume = |size| Volume { size: Scalar::whole(size), container_path: "data".to_owned() };
        Ok(Ok(Interest {
            projection: AgentProjection::EVERYTHING,
            scores: true,
            tenancy: options["reserve"] == true,
            volume: options["volume"].as_u64().map(volume),
            ..Interest::default()
        }))
    }

    fn put_agents(&mut self, agents: Vec<(AgentHandle, AgentView)>) -> Result<(), Fault> {
        self.agents.extend(agents.into_iter().map(|(handle, view)| (handle, view.agent)));
        Ok(())
    }

    fn put_kinds(&mut self, _kinds: &[(KindHandle, &Resource)]) -> Result<(), Fault> {
        Ok(())
    }

    fn evaluate(&mut self, batch: Batch<'_>) -> Result<ConstraintResult, Fault> {
        let mut result =
            ConstraintResult { verdicts: Vec::new(), reasons: Vec::new(), valid_until: None };
        for candidate in &batch.candidates {
            match (self.script.evaluate)(&self.agents[candidate])? {
                Ok(score) => result.verdicts.push(CandidateVerdict::Fit(score)),
                Err(reason) => {
                    result.verdicts.push(CandidateVerdict::Reject(result.reasons.len() as u32));
                    result.reasons.push(reason);
                }
            }
        }
        Ok(result)
    }

    fn carve(
        &mut self,
        _job: JobHandle,
        agent: AgentHandle,
        needs: &[Need],
        sources: &[Source<'_>],
    ) -> Result<SliceAnswer, Fault> {
        (self.script.carve)(&self.agents[&agent], needs, sources)
    }

    fn refuse(&mut self, request: &DeclineRequest) -> Result<Option<Duration>, Fault> {
        (self.script.refuse)(request)
    }

    fn review(
        &mut self,
        _now: Timestamp,
        holdings: &[HoldingView<'_>],
    ) -> Result<ReviewResult, Fault> {
        (self.script.review)(holdings)
    }

    fn reserve(&mut self, request: ReserveRequest<'_>) -> Result<SliceAnswer, Fault> {
        (self.script.reserve)(request.opening, request.needs, request.sources)
    }
}
