//! `eval` on a live master.

use serde_json::json;

use super::Cluster;
use crate::offline::inputs::{eval, hosts, job};
use crate::support::process::{Daemon, request};
use crate::support::until;

#[test]
#[ignore = "needs real Mesos"]
fn eval_follows_the_maintenance_schedule_as_the_daemon_does() {
    let cluster = Cluster::start(&["4*cpus:4"], &[]);
    let window = |machine, start: u64| json!({"machine_ids": [machine], "unavailability": {"start": {"nanoseconds": start}}});
    let schedule = json!({"windows": [
        window(json!({"hostname": "AGENT0", "ip": "127.0.0.1"}), 1),
        // The master matches no agent by its hostname alone.
        window(json!({"hostname": "agent1"}), 1),
        // This is beyond the horizon.
        window(json!({"hostname": "agent2", "ip": "127.0.0.1"}), 9_000_000_000_000_000_000),
    ]});
    let url = format!("http://{}", cluster.leader);
    let posted =
        request("POST", &format!("{url}/master/maintenance/schedule"), &[], &schedule.to_string());
    assert_eq!(posted.0, 200, "{}", posted.1);

    let needs = "instances = 4\ncpus = 4";
    let result = eval(&url, &job(needs), &["--policy=constraint=maintenance", "--json"]).json();
    assert_eq!(hosts(&result), ["agent1", "agent2", "agent3"]);

    let daemon = Daemon::start(&cluster.leader, &[]);
    daemon.run(&["policy", "set", "constraint", "maintenance"]).ok();
    daemon.submit("j", &format!("command = 'sleep 600'\n{needs}")).ok();
    until("they run", || cluster.running("j").len() == 3);
    let details = daemon.job("j");
    let attempts = details["attempts"].as_array().unwrap();
    let mut used: Vec<&str> = attempts.iter().map(|it| it["hostname"].as_str().unwrap()).collect();
    used.sort_unstable();
    assert_eq!(used, hosts(&result));
}
