//! Seeded runs in virtual time, with lost and repeated messages, broken streams and crashes.
//!
//! Each run is a storm, in which a user submits, scales, kills and deletes jobs while things go
//! wrong, and then a calm, in which nothing does. Some invariants are checked at every step, and
//! the others once the calm has let everything converge. In every third run agents are cut off. In
//! every fourth a framework runs behind the gateway, and a pool is reserved on its offers.

mod invariants;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use haggle_engine::proxy::Registration;
use haggle_engine::virtual_time::{Crash, Delivery, Faults};
use haggle_engine::{Config, VolumeHandling};
use haggle_mesos::proto::scheduler::call::Type;
use haggle_mesos::proto::scheduler::{Call, Event};
use haggle_mesos::proto::{FrameworkId, FrameworkInfo, Offer, Resource, TaskInfo, TaskState};
use haggle_mesos::{Encoding, OperationKind, Raw, call};
use haggle_model::PolicySet;
use haggle_resources::{Amount, Scalar};
use haggle_sim::Master;

use crate::support::catalog;
use crate::support::world::World;

const STORM_STEPS: u32 = 40;
const STORM_STEP: Duration = Duration::from_millis(500);
const CALM_STEPS: u32 = 40;
const CALM_STEP: Duration = Duration::from_secs(3);

const AGENTS: [&str; 3] = [
    "a cpus:6;mem:4096;disk:999 rack:x",
    "b cpus:6;mem:4096;disk:999 rack:y",
    "c cpus:6;mem:4096;disk:999 rack:x",
];

/// The config file of the runs that have a gateway. The next three constants follow from it.
const GATEWAY_CONFIG: &str = "
    stages.reservation = ['sticky', 'pool']
    policies.pool.settings = { role = 'batch', resources.cpus = 0.5, total.cpus = 1 }
    [[framework]]
    max_cpus = 1.5
    policy.constraints = 'rack:x'";
const POOL_TOTAL: Scalar = Scalar::ONE;
const FRAMEWORK_CAP: Scalar = Scalar::new(1500);
const HIDDEN_AGENT: &str = "b";

/// The cpus of every task, and so of every reservation.
const TASK_CPUS: Scalar = Scalar::new(500);

/// The jobs that the user may submit. Each starts with two instances.
const JOBS: [(&str, Kind); 9] = [
    ("j0", Kind::Batch),
    ("j1", Kind::Killable),
    ("j2", Kind::Batch),
    ("j3", Kind::Steady),
    ("j4", Kind::Batch),
    ("j5", Kind::Steady),
    ("j6", Kind::Elastic),
    ("j7", Kind::Stateful),
    ("j8", Kind::Stateful),
];

/// What a job runs, and what the user does to it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    /// It runs once, for two seconds.
    Batch,
    /// A service that is left alone.
    Steady,
    /// A service that may be killed.
    Killable,
    /// A service that is scaled, and may be deleted.
    Elastic,
    /// An elastic service with a reservation and a volume for each instance.
    Stateful,
}

/// What the user asks for one job.
#[derive(Clone, Copy)]
enum Command {
    Submit,
    Scale(u32),
    Kill,
    Delete(VolumeHandling),
}

/// What the user has asked for a job so far.
struct Intent {
    kind: Kind,
    /// The last command. A kill or a delete is final.
    command: Command,
    /// Whether haggle has acknowledged that command. Until it has, the user repeats it.
    is_acknowledged: bool,
}

/// The things that the runs must exercise, for their invariants to mean anything.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Happening {
    CrashBeforeWrite,
    CrashAfterWrite,
    LostCall,
    RepeatedCall,
    FailedRequest,
    LostEvent,
    RepeatedEvent,
    LostOperationFeedback,
    Rescind,
    BrokenStream,
    AgentCutOff,
    Scale,
    Kill,
    DeleteOfRunningJob,
    Reserve,
    Unreserve,
    VolumeCreated,
    VolumeDestroyed,
    VolumeKept,
    OperationOnFrameworksOffer,
    FrameworkAtCap,
    OfferHidden,
    /// This variant stays last, for [`HAPPENING_COUNT`].
    AcceptRefused,
}

const HAPPENING_COUNT: usize = Happening::AcceptRefused as usize + 1;

/// Makes things go wrong, and notes what has happened.
struct Storm {
    dice: Rng,
    is_raging: bool,
    /// How many writes there have been.
    writes: u64,
    /// A crash that is to happen at the write with this number, whatever the dice say.
    planned_crash: Option<(u64, Crash)>,
    happenings: BTreeSet<Happening>,
}

struct Run {
    world: World<Storm>,
    intents: BTreeMap<&'static str, Intent>,
    /// The agents that have been cut off. A task there may overlap with its replacement.
    cut_off: BTreeSet<&'static str>,
    /// The tenant of each volume that existed at the last step, by the volume's id.
    volumes: BTreeMap<String, String>,
    /// How many tasks the framework has tried to launch.
    framework_launches: u32,
}

/// The policies of the runs without a gateway and with one, which are slow to load.
struct PolicySets {
    plain: Arc<PolicySet>,
    gateway: Arc<PolicySet>,
}

/// What a run's storm did.
struct Report {
    writes: u64,
    happenings: BTreeSet<Happening>,
}

#[test]
fn nothing_is_lost_or_doubled_over_a_thousand_seeds() {
    let policy_sets = PolicySets::load();
    let mut run_counts = BTreeMap::<Happening, u32>::new();
    for seed in 0..1000 {
        for happening in run(&policy_sets, seed, None).happenings {
            *run_counts.entry(happening).or_default() += 1;
        }
    }
    assert_eq!(run_counts.len(), HAPPENING_COUNT, "something never happened: {run_counts:?}");
    assert!(run_counts.values().all(|&count| count >= 20), "something is rare: {run_counts:?}");
}

#[test]
fn nothing_is_lost_or_doubled_by_a_crash_before_or_after_any_write() {
    crash_at_every_write(0..3);
}

#[test]
#[ignore = "over 50,000 runs; use --release"]
fn nothing_is_lost_or_doubled_by_any_crash_under_any_of_a_thousand_seeds() {
    crash_at_every_write(0..1000);
}

fn crash_at_every_write(seeds: Range<u64>) {
    let policy_sets = PolicySets::load();
    for seed in seeds {
        let writes = run(&policy_sets, seed, None).writes;
        assert!(writes > 5);
        for write in 1..=writes {
            for crash in [Crash::BeforeWrite, Crash::AfterWrite] {
                run(&policy_sets, seed, Some((write, crash)));
            }
        }
    }
}

fn run(policy_sets: &PolicySets, seed: u64, planned_crash: Option<(u64, Crash)>) -> Report {
    let result = panic::catch_unwind(AssertUnwindSafe(|| {
        let mut run = Run::new(policy_sets, seed, planned_crash);
        for _ in 0..STORM_STEPS {
            run.give_command();
            run.break_streams();
            if seed.is_multiple_of(3) {
                run.partition_network();
            }
            run.step(STORM_STEP);
        }
        let writes = run.world.faults.writes;

        run.calm_down();
        for _ in 0..CALM_STEPS {
            run.step(CALM_STEP);
        }
        run.check_jobs_have_converged();
        run.check_reservations_have_converged();
        // This fails if a timeout has been left in the past.
        run.world.run(0.1);
        run.note_gateway_happenings();
        Report { writes, happenings: run.world.faults.happenings.clone() }
    }));
    result.unwrap_or_else(|_| panic!("seed {seed}, with the planned crash {planned_crash:?}"))
}

impl PolicySets {
    fn load() -> Self {
        let load = |config| Arc::new(catalog(config).policy_set().unwrap());
        Self { plain: load(""), gateway: load(GATEWAY_CONFIG) }
    }
}

impl Storm {
    /// True `percent` times in a hundred, and never in the calm.
    fn chance(&mut self, percent: u8) -> bool {
        self.dice.u8(..100) < percent && self.is_raging
    }

    /// Like [`Self::chance`], and notes `happening` if it is true.
    fn happens(&mut self, happening: Happening, percent: u8) -> bool {
        let happens = self.chance(percent);
        if happens {
            self.note(happening);
        }
        happens
    }

    fn note(&mut self, happening: Happening) {
        self.happenings.insert(happening);
    }
}

impl Faults<Master> for Storm {
    fn deliver_call(&mut self, _framework: &FrameworkId, call: &Call) -> Delivery {
        // These calls can be lost between the master and an agent, with nobody being told. The loss
        // of any other is a failed request, which may or may not have reached the master.
        let is_lost_silently = matches!(
            call.r#type(),
            Type::Kill
                | Type::Acknowledge
                | Type::AcknowledgeOperationStatus
                | Type::Reconcile
                | Type::ReconcileOperations
        );
        if !is_lost_silently {
            if self.happens(Happening::FailedRequest, 10) {
                return Delivery { copies: self.chance(30).into(), fails: true };
            }
        } else if self.happens(Happening::LostCall, 7) {
            return Delivery { copies: 0, fails: false };
        } else if self.happens(Happening::RepeatedCall, 10) {
            return Delivery { copies: 2, fails: false };
        }
        Delivery::ONCE
    }

    fn event_copies(&mut self, _framework: &FrameworkId, event: &Event) -> usize {
        let loss = if event.update.is_some() {
            Happening::LostEvent
        } else if event.update_operation_status.is_some() {
            Happening::LostOperationFeedback
        } else {
            return 1;
        };
        if self.happens(loss, 10) {
            0
        } else if self.happens(Happening::RepeatedEvent, 10) {
            2
        } else {
            1
        }
    }

    fn crash_at_write(&mut self) -> Option<Crash> {
        self.writes += 1;
        if let Some((write, crash)) = self.planned_crash
            && write == self.writes
        {
            Some(crash)
        } else if self.happens(Happening::CrashBeforeWrite, 4) {
            Some(Crash::BeforeWrite)
        } else if self.happens(Happening::CrashAfterWrite, 4) {
            Some(Crash::AfterWrite)
        } else {
            None
        }
    }

    fn during_round(&mut self, master: &mut Master) -> bool {
        if !self.happens(Happening::Rescind, 5) {
            return false;
        }
        master.rescind(|_| true);
        self.dice.bool()
    }
}

/// What the user, the network and the framework do.
impl Run {
    fn new(policy_sets: &PolicySets, seed: u64, planned_crash: Option<(u64, Crash)>) -> Self {
        let has_gateway = seed.is_multiple_of(4);
        let policy_set = if has_gateway { &policy_sets.gateway } else { &policy_sets.plain };
        let config = Config { roles: vec!["web".to_owned()], has_gateway, ..Config::default() };
        let storm = Storm {
            dice: Rng::with_seed(seed),
            is_raging: true,
            writes: 0,
            planned_crash,
            happenings: BTreeSet::new(),
        };
        let mut world = World::with_faults(&AGENTS, config, policy_set.clone(), storm);
        if has_gateway {
            let info = FrameworkInfo {
                name: "etl".into(),
                role: Some("batch".into()),
                ..FrameworkInfo::default()
            };
            let subscribe = Raw::new(Encoding::Protobuf, &call::subscribe(info));
            world.add_framework(Registration::new(subscribe, Encoding::Protobuf).unwrap());
        }
        Self {
            world,
            intents: BTreeMap::new(),
            cut_off: BTreeSet::new(),
            volumes: BTreeMap::new(),
            framework_launches: 0,
        }
    }

    fn step(&mut self, duration: Duration) {
        self.world.tick(duration);
        self.answer_frameworks_offers();
        self.check_no_instance_runs_twice();
        self.check_reservations_and_volumes();
        self.check_framework_keeps_to_its_rule();
    }

    /// Picks a job, and repeats its unacknowledged command or perhaps gives it a new one.
    fn give_command(&mut self) {
        let (name, kind) = JOBS[self.world.faults.dice.usize(..JOBS.len())];
        let command = match self.intents.get(name) {
            None => Command::Submit,
            Some(intent) if !intent.is_acknowledged => intent.command,
            Some(Intent { command: Command::Kill | Command::Delete(_), .. }) => return,
            Some(_) => {
                let Some(command) = self.choose_change(name, kind) else { return };
                command
            }
        };
        self.execute(name, kind, command);
    }

    fn choose_change(&mut self, name: &str, kind: Kind) -> Option<Command> {
        let is_running = !self.world.running(name).is_empty();
        let storm = &mut self.world.faults;
        match kind {
            Kind::Batch | Kind::Steady => None,
            Kind::Killable => storm.happens(Happening::Kill, 30).then_some(Command::Kill),
            Kind::Elastic | Kind::Stateful if storm.happens(Happening::Scale, 75) => {
                Some(Command::Scale(storm.dice.u32(..=3)))
            }
            Kind::Elastic | Kind::Stateful => {
                if is_running {
                    storm.note(Happening::DeleteOfRunningJob);
                }
                let volumes =
                    if storm.dice.bool() { VolumeHandling::Destroy } else { VolumeHandling::Keep };
                Some(Command::Delete(volumes))
            }
        }
    }

    /// A repeated submission or delete is refused if the first was stored, so their errors are ignored.
    fn execute(&mut self, name: &'static str, kind: Kind, command: Command) {
        match command {
            Command::Submit => {
                let keys = match kind {
                    Kind::Batch => "command = 'sleep 2'",
                    Kind::Steady | Kind::Killable | Kind::Elastic => "restart = 'always'",
                    Kind::Stateful => {
                        "restart = 'always';;policy = { reserve = true, volume = { size = 10, path = 'data' } }"
                    }
                };
                _ = self
                    .world
                    .try_submit(name, &format!("{keys};;instances = 2;;cpus = {TASK_CPUS}"));
            }
            Command::Scale(instances) => self.world.scale(name, instances),
            Command::Kill => self.world.kill(name),
            Command::Delete(volumes) => _ = self.world.scheduler.delete(name, volumes),
        }
        let is_acknowledged = self.world.flush();
        self.intents.insert(name, Intent { kind, command, is_acknowledged });
    }

    fn break_streams(&mut self) {
        if self.world.faults.happens(Happening::BrokenStream, 3) {
            self.world.subscribe();
        }
        if self.world.faults.chance(3) {
            self.world.resubscribe_frameworks();
        }
    }

    /// Sometimes cuts agent `a` or `b` off or lets it back, and lets up to 20 s pass.
    fn partition_network(&mut self) {
        let storm = &mut self.world.faults;
        if !storm.happens(Happening::AgentCutOff, 8) {
            return;
        }
        let agent = if storm.dice.bool() { "a" } else { "b" };
        let is_reachable = storm.chance(33);
        let pause = storm.dice.u64(..20_000);
        self.cut_off.insert(agent);
        self.world.master.set_reachable(&agent.into(), is_reachable);
        self.world.now.0 += pause;
    }

    /// Ends the faults, lets every agent back, and repeats each unacknowledged command.
    fn calm_down(&mut self) {
        self.world.faults.is_raging = false;
        for &agent in &self.cut_off {
            self.world.master.set_reachable(&agent.into(), true);
        }
        for (name, kind) in JOBS {
            if let Some(&Intent { command, is_acknowledged: false, .. }) = self.intents.get(name) {
                self.execute(name, kind, command);
            }
        }
    }

    /// In the storm the framework holds some offers, and launches up to four tasks on the others,
    /// which is often more than it was shown. In the calm it declines everything.
    fn answer_frameworks_offers(&mut self) {
        while let Some(offer) =
            self.world.frameworks.first().and_then(|framework| framework.offers.first())
        {
            let offer = offer.clone();
            let call = if self.world.faults.chance(25) {
                return;
            } else if self.world.faults.chance(70) {
                let task_count = self.world.faults.dice.u8(1..=4);
                let tasks = (0..task_count).map(|_| self.framework_task(&offer)).collect();
                call::accept(offer.id, vec![call::launch(tasks)], Some(Duration::ZERO))
            } else {
                call::decline(vec![offer.id], Some(Duration::from_secs(10)))
            };
            self.world.frameworks[0].call(call);
            self.world.settle();
        }
    }

    /// A task on unreserved cpus that finishes after four seconds.
    fn framework_task(&mut self, offer: &Offer) -> TaskInfo {
        self.framework_launches += 1;
        let mut task = TaskInfo {
            task_id: format!("etl-{}", self.framework_launches).into(),
            agent_id: offer.agent_id.clone(),
            resources: vec![Resource::new("cpus", &Amount::Scalar(TASK_CPUS))],
            ..TaskInfo::default()
        };
        task.command.get_or_insert_default().value = Some("sleep 4".into());
        task
    }

    fn note_gateway_happenings(&mut self) {
        let Some(framework) = self.world.frameworks.first() else { return };
        let accepts = framework.sent_calls().filter_map(|call| call.accept);
        let has_reserved = accepts
            .flat_map(|accept| accept.operations)
            .any(|operation| OperationKind::of(&operation).is_some());
        let was_refused =
            framework.updates.iter().any(|status| status.state() == TaskState::TaskError);
        let has_hidden =
            self.world.decisions.iter().any(|decision| {
                decision.gateway.is_some() && decision.cause() == Some("constraint")
            });
        for (happening, has_happened) in [
            (Happening::OperationOnFrameworksOffer, has_reserved),
            (Happening::AcceptRefused, was_refused),
            (Happening::OfferHidden, has_hidden),
        ] {
            if has_happened {
                self.world.faults.note(happening);
            }
        }
    }
}
