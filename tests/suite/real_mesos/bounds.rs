//! Bounded rounds against a real master.

use serde_json::json;

use super::Cluster;
use crate::support::process::{Daemon, Scratch, haggle};
use crate::support::{assert_has, endless_cel, until};

#[test]
#[ignore = "needs real Mesos"]
fn a_job_too_large_for_one_round_runs_whole_and_its_rounds_replay() {
    let (cluster, scratch) = (Cluster::start(&["4*cpus:4|rack:r{i}"], &[]), Scratch::new());
    let recording = scratch.path("rounds");
    let mut daemon = Daemon::start(&cluster.leader, &["--record", &recording]);
    // A round takes 18 tasks of this size.
    let labels: String =
        (0..9).map(|number| format!(";;labels.l{number} = '{}'", "x".repeat(100_000))).collect();
    let keys = "command = 'true';;instances = 24;;cpus = 0.1;;policy.placement = 'rack:GROUP_BY:4'";
    daemon.submit("large", &format!("{keys}{labels}")).ok();
    daemon.wait_for("large", "finished");

    let launches = || -> Vec<_> {
        let decisions = daemon.decisions().into_iter();
        decisions.filter(|decision| decision["outcome"] == "launched").collect()
    };
    let task_count = |decision: &serde_json::Value| decision["tasks"].as_array().unwrap().len();
    until("all are logged", || launches().iter().map(task_count).sum::<usize>() == 24);
    let first_round = &launches()[..4];
    assert_eq!(first_round.iter().map(task_count).sum::<usize>(), 18);
    assert!(first_round.iter().all(|decision| decision["refuse_seconds"] == json!(0.0)));

    daemon.stop();
    let report = haggle(&["replay", &recording, "--json"]).json();
    assert!(report["changed"] == 0 && report["rounds"].as_u64() >= Some(2), "{report}");
}

#[test]
#[ignore = "needs real Mesos"]
fn a_trivial_job_runs_behind_costly_ones_and_they_are_named() {
    let cluster = Cluster::start(&["8*cpus:1"], &[]);
    let daemon = Daemon::start(&cluster.leader, &[]);
    let endless = endless_cel();
    for number in 0..6 {
        let test = format!("agent.hostname == '' || ({endless} && {number} >= 0)");
        let keys = format!("command = 'true';;policy.where = \"{test}\"");
        daemon.submit(&format!("costly{number}"), &keys).ok();
    }
    daemon.submit("trivial", "command = 'true';;policy.where = \"agent.hostname != ''\"").ok();
    daemon.wait_for("trivial", "finished");

    let why = || daemon.run(&["job", "why", "costly5"]).ok();
    until("it is named", || why().contains("its fuel for this round on the job `costly5`"));
    assert!(!why().contains("would fit") && !daemon.log().contains("job `trivial`"));
    assert_has(&daemon.log(), "on the job `costly0`");
}
