//! Changing a job whose instances have reservations and volumes.

use haggle_mesos::spell;
use haggle_model::RolloutState;

use crate::support::world::World;
use crate::support::{assert_has, policies};

const VOLUME: &str = "policy.reserve = true;;policy.volume = { size = 64, path = 'data' }";

fn database(keys: &str) -> String {
    format!("instances = 2;;restart = 'always';;{keys}")
}

fn world() -> World {
    let agents = ["one cpus:2;mem:8192;disk:999 rack:a", "two cpus:2;mem:8192;disk:999 rack:b"];
    let mut world = World::with(&agents, &["web", "other"], policies(""));
    world.submit("db", &database(&format!("role = 'web';;cpus = 2;;{VOLUME}")));
    world.run(20.0);
    assert_eq!(world.running("db").len(), 2);
    world
}

fn holdings(world: &World) -> Vec<(String, String)> {
    let holdings = world.scheduler.reservations().holdings();
    holdings.map(|holding| (holding.key.to_string(), spell(holding.resources()))).collect()
}

#[test]
fn each_instance_returns_to_its_own_volume_even_after_shrinking_and_growing_back() {
    let mut world = world();
    let (before, hosts) = (holdings(&world), world.hosts("db").concat());
    for (command, cpus) in [("v2", 1), ("v3", 2)] {
        world.apply("db", &database(&format!("command = '{command}';;cpus = {cpus};;{VOLUME}")));
        assert_eq!(world.fewest_running("db", 30), 1);
        assert_eq!(
            (world.commands("db"), world.rollout("db")),
            (vec![command; 2], RolloutState::Complete)
        );
        assert_eq!((holdings(&world), world.hosts("db").concat()), (before.clone(), hosts.clone()));
    }
}

#[test]
fn a_change_that_the_holdings_cannot_follow_is_refused_with_the_reason() {
    let mut world = world();
    let volume = "a volume cannot be added, removed, resized or moved";
    for (keys, reason) in [
        (format!("mem = 256;;{VOLUME}"), "instance 0 needs 256 MiB of mem and its reservation on "),
        (format!("ports = [0];;{VOLUME}"), "port"),
        (
            format!("role = 'other';;{VOLUME}"),
            "for the role `web`, and needs an offer for role `other`",
        ),
        (
            format!("policy.constraints = 'rack:a';;{VOLUME}"),
            "is reserved on two for the role `web`, and needs `rack:a`",
        ),
        (VOLUME.replace("64", "128"), volume),
        (VOLUME.replace("data", "elsewhere"), volume),
        ("policy.reserve = true".to_owned(), volume),
        (String::new(), volume),
    ] {
        assert_has(&world.try_apply("db", &database(&keys)).unwrap_err(), reason);
    }
}

#[test]
fn an_instance_that_could_not_return_to_its_cordoned_agent_is_not_killed() {
    let mut world = world();
    world.cordon("one", None);
    world.apply("db", &database(&format!("command = 'v2';;update.timeout = 30;;{VOLUME}")));
    world.run(60.0);
    assert_eq!(world.commands("db"), ["serve", "v2"]);
    assert_has(&world.problem("db"), "could not start again, since its agent is cordoned");
    let (now, basis) = (world.now, world.scheduler.update_basis(world.now, "db").unwrap());
    let refusals =
        [0, 1].map(|number| world.scheduler.restart_instance(now, &basis, number).is_err());
    assert_eq!(refusals.iter().filter(|&&is_refused| is_refused).count(), 1);
}

#[test]
fn a_bad_version_that_brought_a_reservation_can_be_undone_and_its_volume_stays() {
    for (keys, volumes) in [("policy.reserve = true", 0), (VOLUME, 1)] {
        let mut world = World::with(&["one cpus:8;mem:8192;disk:999"], &["web"], policies(""));
        world.submit("db", &database(""));
        world.run(10.0);
        world.apply("db", &database(&format!("command = 'false';;{keys}")));
        world.run(20.0);
        assert_eq!((world.rollout("db"), holdings(&world).len()), (RolloutState::Stopped, 1));
        world.apply("db", &database(""));
        assert_eq!(world.fewest_running("db", 20), 1);
        assert_eq!(
            (world.commands("db"), world.rollout("db")),
            (vec!["serve"; 2], RolloutState::Complete)
        );
        let kept = holdings(&world);
        assert!(
            kept.len() == volumes && kept.iter().all(|(_, resources)| !resources.contains("cpus")),
            "{kept:?}"
        );
    }
}
