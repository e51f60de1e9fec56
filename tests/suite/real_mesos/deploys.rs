//! Changing a running job: rollouts, health checks and the kill grace period.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use super::Cluster;
use crate::support::process::{Daemon, Scratch, request};
use crate::support::{assert_has, eventually, until};

/// Agents share one machine, so each has ports of its own. They are below those that the kernel hands out.
pub(super) const AGENTS: [&str; 3] =
    ["cpus:2;ports:[21000-21009]", "cpus:2;ports:[21010-21019]", "cpus:2;ports:[21020-21029]"];
pub(super) const WAIT: &[&str] = &["--wait", "--timeout=2m"];

/// An HTTP service of three instances that answers `/version` with `version`. It takes a second to start, so a
/// rollout that did not wait for its health check would be caught. `/health` is there only if it `is_healthy`.
pub(super) fn service(version: &str, is_healthy: bool) -> String {
    let health = if is_healthy { "touch health" } else { "true" };
    format!(
        "command = 'echo {version} > version; {health}; sleep 1; exec python3 -m http.server -b 127.0.0.1 $PORT0';;\
         instances = 3;;cpus = 0.5;;ports = [0];;restart = 'always';;update.min_healthy = 0;;\
         health = {{ http = '/health', port = 0, interval = '300ms', grace = '4s' }}"
    )
}

/// What each healthy instance of the [`service`] answers, found by trying every port that the agents have.
pub(super) fn answers() -> Vec<String> {
    let get = |port, path| request("GET", &format!("127.0.0.1:{port}/{path}"), &[], "");
    let healthy = (21000..21030).filter(|&port| get(port, "health").0 == 200);
    let answers = healthy.map(|port| get(port, "version")).filter(|(status, _)| *status == 200);
    answers.map(|(_, version)| version.trim().to_owned()).collect()
}

/// Does `work` under a client that polls the [`service`], and returns the fewest instances that answered it.
pub(super) fn fewest_answers_during(work: impl FnOnce()) -> usize {
    struct SetOnDrop<'a>(&'a AtomicBool);
    impl Drop for SetOnDrop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Ordering::SeqCst);
        }
    }
    let is_done = AtomicBool::new(false);
    thread::scope(|scope| {
        let client = scope.spawn(|| {
            let mut fewest = usize::MAX;
            while !is_done.load(Ordering::SeqCst) {
                // One pass over the ports can miss both an instance that comes up and the next that goes down.
                // A second pass cannot, and a real outage lasts for a second.
                let count = Some(answers().len())
                    .filter(|&count| count >= 2)
                    .unwrap_or_else(|| answers().len());
                fewest = fewest.min(count);
                thread::sleep(Duration::from_millis(50));
            }
            fewest
        });
        let stop = SetOnDrop(&is_done);
        work();
        drop(stop);
        client.join().unwrap()
    })
}

#[test]
#[ignore = "needs real Mesos"]
fn two_of_three_instances_answer_through_an_update_a_crash_a_bad_version_and_a_rollback() {
    let cluster = Cluster::start(&AGENTS, &[]);
    let mut daemon = Daemon::start(&cluster.leader, &[]);
    daemon.apply("web", &service("v1", true), WAIT).ok();
    assert_eq!(answers(), ["v1"; 3]);

    let fewest = fewest_answers_during(|| {
        daemon.apply("web", &service("v2", true), &[]).ok();
        until("one instance is updated", || daemon.job("web")["rollout"]["updated"] == 1);
        daemon.restart();
        daemon.wait_until_ready();
        assert_has(&daemon.apply("web", &service("v2", true), WAIT).ok(), "web is unchanged.");
        assert_eq!(answers(), ["v2"; 3]);

        let bad = daemon.apply("web", &service("v3", false), WAIT);
        assert_eq!(bad.status, 1);
        assert_has(&bad.err, "has stopped: instance 0 failed its health check on agent");
        assert_eq!(answers(), ["v2"; 2]);

        daemon.run(&[&["job", "rollback", "web"], WAIT].concat()).ok();
        assert_eq!(answers(), ["v2"; 3]);
    });
    assert_eq!(fewest, 2);
    // The two instances that the bad version never reached have been replaced only once.
    assert_eq!(daemon.job("web").to_string().matches(r#""instance":2"#).count(), 2);
}

#[test]
#[ignore = "needs real Mesos"]
fn a_stateful_job_keeps_its_data_and_a_hung_task_is_replaced_after_its_grace() {
    let (cluster, scratch) = (Cluster::start(&["2*cpus:2"], &[]), Scratch::new());
    let daemon = Daemon::start(&cluster.leader, &["--role=web", "--principal=ops"]);
    let hang = scratch.path("hang");
    // The task takes longer to stop than the 3 s that Mesos allows by default.
    let database = |word: &str, shutdown_seconds: u32| {
        format!(
            "command = \"rm -f {hang}; echo {word} >> data/log; cat data/log; \
             trap 'sleep {shutdown_seconds}; echo flushed >> data/log; exit' TERM; sleep 600 & wait\";;\
             restart = 'always';;kill_grace = '20s';;update.min_healthy = 0;;\
             health = {{ command = 'test $HAGGLE_JOB = db && test ! -e {hang}', interval = '500ms', max_failures = 4 }};;\
             policy = {{ reserve = true, volume = {{ size = 64, path = 'data' }} }}"
        )
    };
    let output = || daemon.run(&["job", "logs", "db"]).ok();
    daemon.apply("db", &database("one", 4), WAIT).ok();
    until("it has started", || output() == "one\n");
    let reservations = daemon.run(&["reservation", "list", "--json"]).json();

    daemon.apply("db", &format!("{};;cpus = 2", database("two", 0)), &[]).fails(
        1,
        "cannot follow this change: instance 0 needs 2 cpus and its reservation on agent",
    );
    daemon.apply("db", &database("two", 0), WAIT).ok();
    until("it has its data", || output() == "one\nflushed\ntwo\n");
    assert_eq!(daemon.run(&["reservation", "list", "--json"]).json(), reservations);

    scratch.write("hang", "");
    until("it shows as unhealthy", || daemon.job("db")["tasks"]["unhealthy"] == 1);
    let job = eventually("it has been replaced", || {
        Some(daemon.job("db")).filter(|job| job["attempts"][2]["healthy"] == true)
    });
    assert_eq!(job["attempts"][1]["message"], "killed for failing its health check");
}
