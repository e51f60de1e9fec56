//! Cordons and drains, and what `framework why` says of offers that a framework declines.

use serde_json::json;

use super::Cluster;
use super::deploys::{AGENTS, WAIT, answers, fewest_answers_during, service};
use crate::support::framework::{Framework, task};
use crate::support::process::Daemon;
use crate::support::{assert_has, until};

#[test]
#[ignore = "needs real Mesos"]
fn a_drain_empties_an_agent_under_a_polling_client_and_a_framework_is_kept_off_it() {
    let cluster = Cluster::start(&AGENTS, &[]);
    let daemon = Daemon::start(&cluster.leader, &["--gateway=127.0.0.1:0"]);
    let agent = |command: &str, hostname: &str| daemon.run(&["agent", command, hostname]).ok();
    agent("cordon", "agent1");
    agent("cordon", "agent2");
    let by_tcp = service("v1", true).replace("http = '/health'", "tcp = true");
    daemon.apply("web", &by_tcp, WAIT).ok();
    daemon.submit("once", "command = 'sleep 600';;cpus = 0.1").ok();
    until("agent0 has all four", || cluster.agents()[0]["used_resources"]["cpus"] == 1.6);
    agent("uncordon", "agent1");

    let fewest = fewest_answers_during(|| {
        let drain = daemon.run(&[&["agent", "drain", "agent0"], WAIT].concat());
        assert_has(
            &drain.out,
            "3 tasks to move.\n1 task cannot move:\n  once, instance 0: its job has `restart",
        );
        assert_eq!(drain.status, 1);
    });
    assert_eq!((fewest, answers().len()), (2, 3));
    daemon.run(&["job", "kill", "once"]).ok();
    assert_has(
        &daemon.run(&[&["agent", "drain", "agent0"], WAIT].concat()).ok(),
        "agent0 is drained.",
    );
    assert_eq!(cluster.agents()[0]["used_resources"]["cpus"], 0.0);

    // No rule matches this framework. It declines what is left of agent1, and is not shown the other two.
    let mut framework = Framework::subscribe(&daemon.gateway(), json!({"name": "spark"}));
    let offers = framework.offers();
    assert_eq!((offers.len(), &offers[0]["hostname"]), (1, &json!("agent1")));
    framework.call(
        "DECLINE",
        json!({"offer_ids": [offers[0]["id"]], "filters": {"refuse_seconds": 600}}),
    );
    let why = || daemon.run(&["framework", "why", "spark"]).ok();
    until("it says so", || why().contains("It declines offers itself"));
    assert_has(
        &why(),
        "1 agent: the framework itself declined the offer, which had at most 0.5 cpus and 3712 MiB of mem",
    );

    agent("uncordon", "agent0");
    let offer = loop {
        if let Some(offer) =
            framework.offers().into_iter().find(|offer| offer["hostname"] == "agent0")
        {
            break offer;
        }
    };
    framework.launch(&offer, &[task(&offer, "executor", 1.0)]);
    until("a drain names the framework's task", || {
        agent("drain", "agent0")
            .contains("the framework spark (task executor): only its framework can move it")
    });
}
