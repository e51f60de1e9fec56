//! The cause that is given for a job that waits.

use serde_json::{Value, json};

use super::{eval, eval_file, offer, reserved, scalar, spell_steps};
use crate::support::process::{Daemon, Simulated};
use crate::support::{assert_has, fixture, until};

const WOULD_FIT: &str = "fits: would fit, once it is offered again and no job ahead takes it";

fn why_in_eval(offers: &Value, keys: &str) -> Vec<String> {
    spell_steps(&eval(offers, keys, &["--json"]).json()["jobs"][0]["why"])
}

/// The steps that `job why`, `job show` and `job list` give.
pub(crate) fn three_answers(daemon: &Daemon, name: &str) -> [Vec<String>; 3] {
    let why = daemon.run(&["job", "why", name, "--json"]).json();
    let list = daemon.run(&["job", "list", "--json"]).json();
    let listed = list.as_array().unwrap().iter().find(|job| job["name"] == name).unwrap();
    [&why["steps"], &daemon.job(name)["why"], &listed["why"]].map(spell_steps)
}

/// Waits until all three give these steps.
#[track_caller]
pub(crate) fn all_say(daemon: &Daemon, name: &str, expected: &[&str]) {
    let mut last = Default::default();
    until(&format!("all say {expected:?}"), || {
        let answers = three_answers(daemon, name);
        if answers != last {
            eprintln!("{answers:?}");
        }
        last = answers;
        last.iter().all(|steps| steps == expected)
    });
}

#[test]
fn sticky_says_that_only_unreserved_resources_can_be_reserved() {
    let offers = fixture("fault-cases/static-role.offers.json");
    let out = eval_file(&offers, "policy.reserve = true", &[]).ok();
    let cause = "has only 6 already reserved; only unreserved resources can be reserved";
    assert_eq!(out.matches(cause).count(), 2, "{out}");
    assert_has(&out, "nearest: gate has 6 unusable");
    assert!(!out.contains("none"), "{out}");
}

#[test]
fn a_shortage_names_what_is_offered_and_cannot_be_used() {
    let mut revocable = scalar("cpus", 4);
    revocable["revocable"] = json!({});
    let mut volume = reserved("web", scalar("disk", 500));
    volume["disk"] = json!({"persistence": {"id": "v"}});
    let cases = [
        (vec![revocable], "", "has only 4 revocable, which the task cannot use"),
        (vec![scalar("cpus", 1), volume], "disk = 100", "has only 500 in persistent volumes"),
        (
            vec![reserved("db", scalar("cpus", 2))],
            "role = 'web'",
            "has only 2 reserved for another role",
        ),
        (
            vec![scalar("cpus", 1), reserved("web", scalar("cpus", 2))],
            "cpus = 2;;policy.reserve = true",
            "has 1, besides 2 already reserved; only unreserved resources can be reserved",
        ),
    ];
    for (mut resources, keys, words) in cases {
        resources.push(scalar("mem", 1024));
        assert_has(&why_in_eval(&offer("a", "web", &resources), keys)[0], words);
    }
}

#[test]
fn eval_charges_each_agent_once_to_its_nearest_offer() {
    let small = [scalar("cpus", 4), scalar("mem", 1024), scalar("disk", 100)];
    let mut offers = Vec::new();
    for hostname in ["a", "b"] {
        offers.push(offer(hostname, "web", &small));
        offers.push(offer(hostname, "ml", &[reserved("ml", scalar("mem", 64))]));
        offers.push(offer(hostname, "batch", &small));
    }
    let disk = "2 resources: needs 500 MiB of disk and the largest offer has 100";
    assert_eq!(why_in_eval(&json!(offers), "disk = 500"), [disk]);
    assert_eq!(why_in_eval(&json!(offers), "disk = 500;;role = 'batch'"), [disk]);

    offers.extend(["c", "d", "e"].map(|hostname| offer(hostname, "web", &small)));
    assert_eq!(
        why_in_eval(&json!(offers), "disk = 500;;role = 'batch'"),
        [disk, "3 role: needs an offer for role `batch`"]
    );
}

#[test]
fn the_list_show_and_why_give_one_cause_and_count_agents() {
    let master = Simulated::start(&["a cpus:4;mem:4096;disk:100", "b cpus:4;mem:4096;disk:200"]);
    let daemon = Daemon::start(&master.address, &["--role=batch,ml,web"]);
    daemon.submit("any-role", "command = 'serve';;cpus = 8").ok();
    daemon.submit("batch", "command = 'serve';;disk = 500;;role = 'batch'").ok();
    let cpus = ["2 resources: needs 8 cpus and the largest offer has 4"];
    let disk = ["2 resources: needs 500 MiB of disk and the largest offer has 200"];
    all_say(&daemon, "any-role", &cpus);
    all_say(&daemon, "batch", &disk);
    // The cause must hold whichever role was offered last.
    let enough = daemon.decisions().len() + 6;
    until("more offers have come", || {
        assert_eq!(three_answers(&daemon, "any-role"), [cpus; 3]);
        assert_eq!(three_answers(&daemon, "batch"), [disk; 3]);
        daemon.run(&["job", "scale", "any-role", "1"]).ok();
        daemon.decisions().len() >= enough
    });
    assert_has(&daemon.run(&["job", "list"]).ok(), "needs 500 MiB of disk");
    assert_has(&daemon.run(&["job", "why", "any-role"]).ok(), "2 agents: needs 8 cpus");
}

#[test]
fn an_offer_is_no_longer_said_to_fit_once_another_role_has_filled_its_agent() {
    let master = Simulated::start(&["a cpus:4;mem:4096"]);
    let daemon = Daemon::start(&master.address, &["--role=batch,web"]);
    until("both roles have had an offer", || {
        ["batch", "web"].iter().all(|role| daemon.decisions().iter().any(|it| it["role"] == *role))
    });
    daemon.submit("hog", "command = 'serve';;cpus = 4;;mem = 4096;;role = 'web'").ok();
    daemon.wait_for("hog", "running");
    daemon.submit("late", "command = 'serve';;role = 'batch'").ok();
    all_say(&daemon, "late", &["1 resources: needs 1 cpus and the largest offer has none"]);
}

#[test]
fn every_agent_that_would_fit_is_counted_and_a_refusing_policy_is_named() {
    let reserved = "a cpus(web):4;mem(web):4096";
    let master = Simulated::start(&[reserved, "b cpus:4;mem:4096", "c cpus:4;mem:4096"]);
    let daemon = Daemon::start(&master.address, &["--role=web"]);
    until("the agents have made offers", || daemon.decisions().len() >= 3);
    daemon.run(&["pause"]).ok();
    daemon.submit("j", "command = 'serve'").ok();
    all_say(&daemon, "j", &[&format!("3 {WOULD_FIT}")]);
    daemon.run(&["policy", "set", "partition", "reserved-only"]).ok();
    let refused = "2 partition: not enough reserved cpus (reserved-only)";
    all_say(&daemon, "j", &[refused, &format!("1 {WOULD_FIT}")]);
}
