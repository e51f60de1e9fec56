//! Generates the conformance kit's rounds from a case. The seeds are fixed, so every run of the kit
//! uses the same rounds.

use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use haggle_engine::{
    AgentLoad, FreeResources, Planner, RoundInput, RoundKind, RunningTask, Submission, refuses_job,
};
use haggle_mesos::Offer;
use haggle_mesos::proto::{self, FrameworkInfo};
use haggle_model::policy::Stage;
use haggle_model::{
    AgentTotals, Amounts, ClusterState, Draft, JobName, JobSpec, RuleSpec, RunningJobs, Timestamp,
    impossible,
};
use haggle_sim::Machine;
use serde_json::json;

use crate::cases::{DEFAULT_RESOURCES, DEFAULT_ROLE, PreparedCase, parse_job};

pub(super) const HOUR: Duration = Duration::from_secs(3600);

/// How many rounds of jobs are generated for each case. Their seeds count up from 0.
const GENERATED_ROUNDS: u32 = 8;
const OFFERS_PER_ROUND: usize = 12;
/// The number of offers in the large round: the most candidates that one call to a policy has.
const OFFERS_IN_LARGE_ROUND: usize = 1024;

/// How many tasks a job has running in the crowded round, each on an agent of its own.
const MANY_PLACEMENTS: usize = 1000;

/// How many jobs have tasks running in a review of preemption.
const OTHER_JOBS: usize = 8;
/// The most tasks that run on one agent in a review of preemption.
const TASKS_PER_AGENT: usize = 4;

/// The resources and the attributes that a generated agent starts with.
const RESOURCES: [&str; 4] = [
    DEFAULT_RESOURCES,
    "cpus(web):1.5;mem(web):512;cpus:2;mem:8192;ports:80-81;disk:99",
    "mem:64",
    "cpus:16;mem:65536;gpus:2",
];
const ATTRIBUTES: [&str; 4] = ["", "rack:a;zone:east", "rack:b;zone:west;cores:16", "rack:3"];

/// The case's own rounds, several like them at later times, a round for a framework behind the gateway if
/// the policies take one, and submissions and reviews of preemption if the policy serves those stages.
pub(super) fn varied(case: &PreparedCase) -> Vec<RoundInput> {
    let mut rounds = case.inputs();
    for seed in 0..GENERATED_ROUNDS {
        let mut jobs = jobs(case);
        Rng::with_seed(seed.into()).shuffle(&mut jobs);
        rounds.push(round(
            case.time + HOUR * 5 * seed,
            offers(case, seed, OFFERS_PER_ROUND),
            &jobs,
        ));
    }

    let first_job = own_drafts(case).next();
    let options = first_job.map(|draft| draft.job().placement.options.clone()).unwrap_or_default();
    let info = FrameworkInfo { name: "framework".into(), ..FrameworkInfo::default() };
    let framework = RuleSpec { options, ..RuleSpec::default() }.job(&info);
    if Planner::default().check_job(&case.policies, &framework).is_ok() {
        let offers = offers(case, 0, OFFERS_PER_ROUND);
        let cluster = cluster(&offers, &jobs(case));
        rounds.push(RoundInput {
            cluster,
            ..RoundInput::of_framework(case.time, offers, Arc::new(framework))
        });
    }
    if case.policies.serves(Stage::Admission, &case.policy.name) {
        rounds.extend(submissions(case));
    }
    if case.policies.serves(Stage::Preemption, &case.policy.name) {
        rounds.extend((0..GENERATED_ROUNDS).map(|seed| review(case, seed, OFFERS_PER_ROUND)));
    }
    rounds
}

/// The rounds that are run through a whole year: the case's first, and one in which each job has a single
/// instance. The host itself never gives the second an expiry.
pub(super) fn for_a_year(case: &PreparedCase) -> Vec<RoundInput> {
    let generated = round(case.time, offers(case, 0, OFFERS_PER_ROUND), &single_instances(case));
    case.inputs().into_iter().take(1).chain([generated]).collect()
}

/// A round with as many offers as a policy is ever given at once, and a review of as many agents if the policy serves
/// the preemption stage.
pub(super) fn large(case: &PreparedCase) -> Vec<RoundInput> {
    let mut rounds =
        vec![round(case.time, offers(case, GENERATED_ROUNDS, OFFERS_IN_LARGE_ROUND), &jobs(case))];
    if case.policies.serves(Stage::Preemption, &case.policy.name) {
        rounds.push(review(case, GENERATED_ROUNDS, OFFERS_IN_LARGE_ROUND));
    }
    rounds
}

/// A large round in which each job has [`MANY_PLACEMENTS`] tasks running, and wants one more.
pub(super) fn crowded(case: &PreparedCase) -> RoundInput {
    let offers = offers(case, GENERATED_ROUNDS, OFFERS_IN_LARGE_ROUND);
    let mut round = round(case.time, offers, &single_instances(case));
    if let RoundKind::Jobs { pending_jobs, .. } = &mut round.kind {
        for pending in pending_jobs {
            for agent in round.offers.iter().take(MANY_PLACEMENTS).map(Offer::agent) {
                pending.placements.push(agent.clone());
                round.cluster.running.add(agent, &pending.job);
            }
        }
    }
    round
}

/// A round in which every instance of `jobs` has waited for an hour.
fn round(time: Timestamp, offers: Vec<Offer>, jobs: &[Arc<JobSpec>]) -> RoundInput {
    let cluster = cluster(&offers, jobs);
    let submitted = Timestamp(time.0.saturating_sub(HOUR.as_millis() as u64));
    RoundInput { time, cluster, ..RoundInput::of_jobs(submitted, offers, jobs) }
}

/// A review of preemption, in which every job has waited for an hour. Each of so many agents has nothing free, and
/// runs a few tasks like those of the jobs, in any queue. Some have a lower priority, and most are preemptible.
fn review(case: &PreparedCase, seed: u32, agent_count: usize) -> RoundInput {
    let mut rng = Rng::with_seed(seed.into());
    let (offers, jobs) = (offers(case, seed, agent_count), jobs(case));
    let since = Timestamp(case.time.0.saturating_sub(HOUR.as_millis() as u64));
    let mut others = Vec::new();
    for (number, job) in jobs.iter().cycle().take(OTHER_JOBS).enumerate() {
        others.push(Arc::new(JobSpec {
            name: JobName::nearest(&format!("other{number}")),
            named_queue: rng.choice(case.policies.queues().iter()).map(|(name, _)| name.clone()),
            priority: job.priority - f64::from(rng.u8(..2)),
            preemptible: rng.u8(..4) > 0,
            ..JobSpec::clone(job)
        }));
    }
    let mut agents = Vec::new();
    let mut numbers = 0..;
    for offer in &offers {
        let role = offer.role().unwrap_or(DEFAULT_ROLE).into();
        let free = vec![FreeResources { role, amounts: Amounts::default(), last_offer: None }];
        let task_count = rng.usize(1..=TASKS_PER_AGENT);
        let task = |number| Some(RunningTask::of(rng.choice(&others)?.clone(), number, since));
        let tasks = numbers.by_ref().take(task_count).filter_map(task).collect();
        agents.push(AgentLoad { agent: offer.agent().clone(), free, tasks });
    }
    RoundInput {
        cluster: cluster(&offers, &others),
        ..RoundInput::of_preemption(case.time, agents, &jobs, since)
    }
}

/// A cluster in which one agent in eight has unknown totals, and one in three runs a task of one of `jobs`.
fn cluster(offers: &[Offer], jobs: &[Arc<JobSpec>]) -> ClusterState {
    let mut totals = AgentTotals::default();
    for (number, offer) in (1..).zip(offers) {
        totals.insert(
            offer.agent().id.clone(),
            if number % 8 == 0 { &[] } else { offer.resources() },
        );
    }
    let mut running = RunningJobs::default();
    for (offer, job) in offers.iter().step_by(3).zip(jobs.iter().cycle()) {
        running.add(offer.agent(), job);
    }
    ClusterState { totals: Arc::new(totals), running }
}

/// Each job as a new submission, and as a change that doubles its instances. A job whose keys the policy
/// cannot read is left out.
fn submissions(case: &PreparedCase) -> Vec<RoundInput> {
    let mut submissions = Vec::new();
    for draft in drafts(case).into_iter().filter(|draft| !refuses_job(&case.policy, draft.job())) {
        let previous = draft.job().clone();
        let job =
            Arc::new(JobSpec { instances: previous.instances * 2, ..JobSpec::clone(&previous) });
        submissions.extend([Submission::New(draft), Submission::Change { job, previous }]);
    }
    let round =
        |submission| RoundInput::new(case.time, Vec::new(), RoundKind::Admission(submission));
    submissions.into_iter().map(round).collect()
}

fn own_drafts(case: &PreparedCase) -> impl Iterator<Item = &Arc<dyn Draft>> {
    case.rounds.iter().flat_map(|round| &round.jobs).map(|(draft, _)| draft)
}

/// The case's jobs, followed by a few generic ones.
fn drafts(case: &PreparedCase) -> Vec<Arc<dyn Draft>> {
    let generic = [
        json!({"name": "small", "cpus": 0.5, "instances": 9, "ports": [0], "disk": 64, "user": "web", "labels": {"team": "shop"}}),
        json!({"name": "elastic", "cpus": {"min": 1, "max": 3}, "instances": 4, "revocable": true, "image": "busybox"}),
        json!({"name": "huge", "cpus": 4096}),
    ];
    let mut drafts: Vec<_> = own_drafts(case).cloned().collect();
    for keys in generic {
        match serde_json::from_value(keys).map_err(anyhow::Error::from).and_then(parse_job) {
            Ok(draft) => drafts.push(draft),
            Err(error) => impossible!("a job of the conformance kit does not parse: {error}"),
        }
    }
    drafts
}

/// Those of the [`drafts`] that the policies admit.
fn jobs(case: &PreparedCase) -> Vec<Arc<JobSpec>> {
    let mut planner = Planner::default();
    drafts(case)
        .into_iter()
        .filter_map(|draft| planner.admit(&case.policies, case.time, draft).ok())
        .collect()
}

fn single_instances(case: &PreparedCase) -> Vec<Arc<JobSpec>> {
    let single =
        |job: Arc<JobSpec>| Arc::new(JobSpec { instances: 1, ..Arc::unwrap_or_clone(job) });
    jobs(case).into_iter().map(single).collect()
}

fn offers(case: &PreparedCase, seed: u32, count: usize) -> Vec<Offer> {
    let mut rng = Rng::with_seed(seed.into());
    (0..count).filter_map(|number| offer(case, number, &mut rng)).collect()
}

/// Generates an offer from a generic agent. Most offers also get the attributes of one of the case's
/// own offers, and some get its resources. Returns `None` if the mixture is not a valid offer.
fn offer(case: &PreparedCase, number: usize, rng: &mut Rng) -> Option<Offer> {
    let resources = rng.choice(RESOURCES)?;
    let attributes = rng.choice(ATTRIBUTES)?;
    let machine = Machine::new(&format!("host{number}"), resources, attributes).ok()?;
    let mut offer = machine.offer(format!("o{number}").into(), DEFAULT_ROLE);

    let own_offers: Vec<_> = case.rounds.iter().flat_map(|round| &round.offers).collect();
    if let Some((model, _)) = rng.choice(own_offers)
        && rng.u8(..4) > 0
    {
        let model = proto::Offer::from(model.clone());
        offer.attributes.retain(|own| model.attributes.iter().all(|other| other.name != own.name));
        offer.attributes.extend(model.attributes);
        if rng.bool() {
            offer.resources = model.resources;
            offer.allocation_info = model.allocation_info;
        }
    }

    // One offer in four also has a revocable copy of its first resource, if that is unreserved.
    if let Some(first) = offer.resources.first()
        && first.reservations.is_empty()
        && rng.u8(..4) == 0
    {
        let revocable = proto::Resource { revocable: Some(Default::default()), ..first.clone() };
        offer.resources.push(revocable);
    }
    offer.try_into().ok()
}
