//! Seeded runs of changes to a service and drains of its agents, with crashes and lost messages.

use std::collections::BTreeSet;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::time::Duration;

use haggle_engine::Config;
use haggle_model::{PolicySet, RolloutKind, RolloutState};
use haggle_sim::Task;

use crate::support::policies;
use crate::support::storm::Storm;
use crate::support::world::World;

const AGENTS: [&str; 3] = ["one cpus:8;mem:8192", "two cpus:8;mem:8192", "three cpus:8;mem:8192"];
const INSTANCES: usize = 5;
const STEP: Duration = Duration::from_millis(500);

#[test]
fn a_service_stays_up_and_reaches_its_last_version_over_three_hundred_seeds() {
    let policy_set = Arc::new(PolicySet::new(policies(""), Vec::new()));
    let (mut crashes, mut stops) = (0, 0);
    for seed in 0..300 {
        let run = panic::catch_unwind(AssertUnwindSafe(|| run(policy_set.clone(), seed)));
        let world = run.unwrap_or_else(|_| panic!("seed {seed}"));
        crashes += world.faults.crashes;
        stops += world.warnings.iter().filter(|warning| warning.contains("has stopped")).count();
    }
    assert!(crashes > 1000 && stops > 50, "something is rare: {crashes} crashes, {stops} stops");
}

fn run(policy_set: Arc<PolicySet>, seed: u64) -> World<Storm> {
    let parallel = 1 + seed as usize % 2;
    // A task whose failure is not reported looks healthy, so the bad versions here are those that never pass a check.
    let file = |command: &str| {
        let (check, cpus) = match command {
            "unhealthy" => ("false", 1),
            "too large" => ("true", 99),
            _ => ("true", 1),
        };
        format!(
            "command = '{command}';;instances = {INSTANCES};;restart = 'always';;cpus = {cpus};;\
             health.command = '{check}';;update = {{ parallel = {parallel}, min_healthy = 1, timeout = 12 }}"
        )
    };
    let config = Config { roles: vec!["*".to_owned()], ..Config::default() };
    let mut world = World::with_faults(
        &AGENTS,
        config,
        policy_set,
        Storm { is_raging: false, ..Storm::new(seed) },
    );
    world.submit("web", &file("v0"));
    world.run(5.0);

    world.faults.is_raging = true;
    for step in 0..120 {
        match world.faults.dice.u8(..60) {
            0 | 1 => _ = world.apply("web", &file(&format!("v{step}"))),
            2 => _ = world.apply("web", &file("unhealthy")),
            8 => _ = world.apply("web", &file("too large")),
            3 => world.roll("web", RolloutKind::Restart),
            4 | 5 if world.record("web").desired.rollback().is_some() => {
                world.roll("web", RolloutKind::Rollback)
            }
            6 => world.cordon("one", Some(4)),
            7 => world.scheduler.set_cordon("one", None),
            _ => {}
        }
        world.flush();
        world.tick(STEP);
        assert_in_service(&world, parallel);
    }

    world.faults.is_raging = false;
    // A repeated kill and an update that is sent again can take longer than the storm's timeout.
    world.apply("web", &file("last").replace("timeout = 12", "timeout = 600"));
    world.cordon("one", Some(4));
    world.flush();
    for _ in 0..240 {
        world.tick(STEP);
        assert_in_service(&world, parallel);
    }
    assert_eq!(
        (world.commands("web"), world.rollout("web")),
        (vec!["last"; INSTANCES], RolloutState::Complete)
    );
    assert!(!world.hosts("web").contains(&"one"));
    world
}

/// Checks, by the master's account, that enough instances are healthy and that none runs twice.
fn assert_in_service(world: &World<Storm>, parallel: usize) {
    let tasks = world.running("web");
    let healthy =
        world.commands("web").into_iter().filter(|command| *command != "unhealthy").count();
    assert!(healthy >= INSTANCES - parallel, "only {healthy} are healthy at {:?}", world.now);
    let instance = |task: &&Task| task.info.task_id.value.split('.').nth(2).unwrap().to_owned();
    let instances: BTreeSet<String> = tasks.iter().map(instance).collect();
    assert_eq!(instances.len(), tasks.len());
}
