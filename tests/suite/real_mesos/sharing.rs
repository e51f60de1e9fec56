//! Queues, fair share and preemption against a real master. The counts are the master's own.

use std::collections::BTreeSet;
use std::process::Command;

use serde_json::{Value, json};

use super::gateway::gateway;
use super::{Background, Cluster, rig, rig_home};
use crate::support::process::{Daemon, Ran, Scratch};
use crate::support::{assert_has, fixture, until};

const AGENTS: [&str; 1] = ["2*cpus:4;mem:8192"];
const CONFIG: &str = "
    stages = { queue = 'fair-share', preemption = 'reclaim' }
    policies.reclaim.settings.after = '2s'
    queues = { etl = {}, ml.guarantee.cpus = 3 }";
const FLOOD: &str = "queue = 'etl';;cpus = 1;;instances = 8;;preemptible = true";
const TRAIN: &str = "queue = 'ml';;cpus = 1;;instances = 8;;command = 'sleep 600'";

impl Background {
    /// A pymesos framework that fills every offer with tasks of one cpu, which run for so many seconds.
    fn greedy(master: &str, name: &str, seconds: &str) -> Self {
        let mut python = Command::new("/usr/bin/python3");
        python.args(["-B", &fixture("frameworks/greedy_pymesos.py"), master, name, seconds]);
        Self::start(python.env("PYTHONPATH", format!("{}/frameworks", rig_home())))
    }
}

impl Cluster {
    fn counts(&self) -> (usize, usize) {
        (self.running("flood").len(), self.running("train").len())
    }

    /// The tasks that the master has been asked to kill.
    fn kill_requests(&self) -> BTreeSet<String> {
        let log = self.master_log();
        let ids = log.split("Processing KILL call for task '").skip(1);
        ids.map(|rest| rest.split('\'').next().unwrap().to_owned()).collect()
    }
}

#[test]
#[ignore = "needs real Mesos"]
fn a_queue_borrows_the_whole_cluster_and_gives_back_exactly_anothers_guarantee() {
    let cluster = Cluster::start(&AGENTS, &[]);
    let daemon = Daemon::with_config(Scratch::new(), &cluster.leader, CONFIG);
    daemon.submit("flood", &format!("{FLOOD};;command = 'sleep 600'")).ok();
    until("it has the whole cluster", || cluster.counts() == (8, 0));
    daemon.submit("train", TRAIN).ok();
    until("the guarantee is met", || cluster.counts() == (5, 3));
    until("the others have waited for five times `after`", || {
        daemon.queue("ml")["longest_wait_seconds"].as_f64() > Some(10.0)
    });
    assert_eq!((cluster.counts(), cluster.metric("messages_kill_task")), ((5, 3), 3.0));
    assert_eq!(daemon.queue("ml")["share"], json!(0.375));

    daemon.run(&["job", "kill", "train"]).ok();
    until("it has the whole cluster again", || cluster.counts() == (8, 0));
}

#[test]
#[ignore = "needs real Mesos"]
fn a_sigkill_during_a_preemption_kills_nothing_twice_and_loses_no_job() {
    let cluster = Cluster::start(&AGENTS, &[]);
    let mut daemon = Daemon::with_config(Scratch::new(), &cluster.leader, CONFIG);
    // These tasks ignore SIGTERM, so each takes its whole grace period to end.
    daemon.submit("flood", &format!("{FLOOD};;command = \"trap '' TERM; sleep 600\"")).ok();
    until("it has the whole cluster", || cluster.counts() == (8, 0));
    daemon.submit("train", TRAIN).ok();
    until("a kill has been sent", || !cluster.kill_requests().is_empty());
    daemon.kill();
    assert_eq!(
        (cluster.metric("tasks_killed"), cluster.counts().1),
        (0.0, 0),
        "the preemption is over"
    );
    daemon.restart();

    until("the guarantee is met", || cluster.counts() == (5, 3));
    until("the others have waited for five times `after`", || {
        daemon.queue("ml")["longest_wait_seconds"].as_f64() > Some(10.0)
    });
    assert_eq!(
        (cluster.counts(), cluster.metric("tasks_killed"), cluster.kill_requests().len()),
        ((5, 3), 3.0, 3)
    );
    assert_eq!(
        daemon.job("flood").to_string().matches(r#""preempted_for":{"job":"train""#).count(),
        3
    );
    daemon.run(&["job", "kill", "train"]).ok();
    until("every instance runs again", || cluster.counts() == (8, 0));
}

#[test]
#[ignore = "needs real Mesos"]
fn a_large_job_starts_under_a_stream_of_small_tasks_with_nothing_killed() {
    let cluster = Cluster::start(&AGENTS, &[]);
    let daemon = Daemon::with_config(Scratch::new(), &cluster.leader, CONFIG);
    // The run times differ, so the tasks of an agent do not all end at once by chance.
    let command = "sleep $((2 + $$ % 3)).$(($$ % 10))";
    daemon.submit("stream", &format!("cpus = 1;;instances = 1000;;command = \"{command}\"")).ok();
    until("the stream flows", || cluster.metric("tasks_finished") >= 8.0);
    daemon.submit("large", "cpus = 4;;priority = 100;;command = 'sleep 600'").ok();
    until("it runs", || cluster.running("large").len() == 1);
    assert_has(&daemon.log(), r#"keeping an agent job="large""#);
    assert!(daemon.queue("default")["waiting"].as_u64() > Some(900));
    until("the stream goes on beside it", || cluster.running("stream").len() == 4);
    assert_eq!(cluster.metric("messages_kill_task"), 0.0);
}

#[test]
#[ignore = "needs real Mesos"]
fn spark_and_nine_other_frameworks_never_pass_their_queues_limit() {
    let cluster = Cluster::start(&["4*cpus:4;mem:8192"], &[]);
    let (daemon, address) =
        gateway(&cluster.leader, "queues.ml.limit.cpus = 4\n[[framework]]\nqueue = 'ml'", &[]);
    let environment = Ran::of(rig().arg("spark-env")).ok();
    let pi = "--conf spark.executor.cores=1 --conf spark.cores.max=16 \"$SPARK_HOME/examples/src/main/python/pi.py\" 2";
    let line = format!("{environment}\nexec spark-submit --master mesos://{address} {pi}");
    let mut spark = Background::start(Command::new("bash").args(["-c", &line]));
    let others: Vec<_> = (0..9)
        .map(|number| Background::greedy(&address, &format!("greedy{number}"), "1"))
        .collect();

    let mut peak = 0.0_f64;
    let mut most_frameworks = 0;
    until("Spark has its result, and each of the others has run a task", || {
        let frameworks = cluster.guests("frameworks");
        let cpus = |framework: &Value| framework["used_resources"]["cpus"].as_f64().unwrap();
        peak = peak.max(frameworks.iter().map(cpus).sum());
        most_frameworks = most_frameworks.max(frameworks.len());
        assert!(peak <= 4.0, "{peak} cpus are in use");
        spark.out().contains("Pi is roughly 3.1")
            && others.iter().all(|other| other.out().contains("TASK_FINISHED"))
    });
    spark.succeeds();
    assert_eq!((peak, most_frameworks), (4.0, 10));
    assert!(others.iter().all(|other| !other.out().contains("TASK_ERROR")));
    assert_eq!(daemon.queue("ml")["limit"], json!({"cpus": 4}));
}

#[test]
#[ignore = "needs real Mesos"]
fn a_frameworks_tasks_give_way_and_it_does_not_take_the_room_back() {
    let cluster = Cluster::start(&AGENTS, &[]);
    let config = format!("{CONFIG}\n[[framework]]\nqueue = 'etl'\npreemptible = true");
    let (daemon, address) = gateway(&cluster.leader, &config, &[]);
    let greedy = Background::greedy(&address, "greedy", "600");
    until("it has the whole cluster", || cluster.running("greedy").len() == 8);
    daemon.submit("train", "queue = 'ml';;cpus = 3;;command = 'sleep 600'").ok();
    until("the job runs", || cluster.running("train").len() == 1);
    assert_eq!((cluster.running("greedy").len(), cluster.kill_requests().len()), (5, 3));
    assert_eq!(greedy.out().matches("TASK_KILLED").count(), 3);
}
