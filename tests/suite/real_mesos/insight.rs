//! What operators see: `job why`, the dashboard, the metrics, and a live master in `eval`.

use std::process::Command;

use serde_json::json;

use super::{Background, Cluster};
use crate::support::framework::Framework;
use crate::support::process::{Daemon, Ran, Scratch, command, haggle, request};
use crate::support::{assert_has, eventually, tests_folder, until};

const MARKUP: &str = "<img src=x onerror=alert(1)>";

/// Plays one of the scenes in `tests/dashboard` against `url`, in Chromium.
pub(super) fn drive(scene: &str, url: &str) {
    Ran::of(&mut scene_command(scene, url)).ok();
}

/// The command that plays a scene.
pub(super) fn scene_command(scene: &str, url: &str) -> Command {
    let modules = Ran::of(&mut Command::new(tests_folder().join("rigs/install-browser"))).ok();
    let mut node = Command::new("node");
    node.arg(tests_folder().join("dashboard/drive.mjs"))
        .args([scene, url])
        .env("HAGGLE_NODE_MODULES", modules);
    node
}

#[test]
#[ignore = "needs real Mesos"]
fn why_and_the_dashboard_show_both_causes_with_the_amounts() {
    let (cluster, scratch) = (
        Cluster::start(&["disk:188;cpus:4;cpus(web):2|rack:a", "2*disk:9999|rack:b"], &[]),
        Scratch::new(),
    );
    let (token, config) = (
        scratch.write("token", "sesame"),
        scratch.write("haggle.toml", "[[framework]]\nmax_cpus = 8\npolicy.constraints = 'rack:z'"),
    );
    let daemon = Daemon::start(
        &cluster.leader,
        &["--token-file", &token, "--config", &config, "--gateway=127.0.0.1:0"],
    );
    let run = |arguments: &[&str]| daemon.run(&[arguments, &["--token-file", &token]].concat());
    run(&["policy", "shadow", "decline", "backoff"]).ok();
    let job = scratch.write(
        "job.toml",
        format!("name = '{MARKUP}'\ncommand = 'true'\ndisk = 256\npolicy.constraints = 'rack:a'"),
    );
    run(&["job", "submit", &job]).ok();
    let _framework = Framework::subscribe(&daemon.gateway(), json!({"name": "etl"}));
    let causes = "  2 agents: needs `rack:a` (spark-constraints)\n      on agent1, agent2\n  \
        1 agent: needs 256 MiB of disk and the largest offer has 188\n      nearest: agent0 has 188\n";
    until("both causes show", || {
        run(&["job", "why", MARKUP]).ok().contains(&format!("{causes}The next refusal expires at"))
    });
    until("the framework's shows", || {
        run(&["job", "why", "etl"]).ok().contains("3 agents: needs `rack:z`")
    });
    assert_has(
        // A master lists its agents in no fixed order.
        &haggle(&["eval", "--offers", &format!("http://{}", cluster.leader), "--job", &job])
            .ok()
            .replace("agent2, agent1", "agent1, agent2"),
        causes,
    );

    drive("cluster", &daemon.url);
    assert_has(&run(&["policy", "history"]).ok(), "bootstrap at 127.0.0.1");
    let metrics = request(
        "GET",
        &format!("{}/metrics", daemon.url),
        &[("authorization", "Bearer sesame")],
        "",
    )
    .1;
    assert_has(&metrics, "haggle_gateway_offers_total{outcome=\"declined\",cause=\"constraint\"}");
    Ran::of(
        Command::new("sh").args([
            "-c",
            &format!("promtool check metrics < {}", scratch.write("metrics", metrics)),
        ]),
    )
    .ok();
}

#[test]
#[ignore = "needs Chromium"]
fn the_demos_dashboard_is_usable_with_five_thousand_agents() {
    let demo = Background::start(&mut command(&["demo", "--keep", "--agents=5000"]));
    let url = eventually("it says where", || {
        Some(demo.out().split_once("HAGGLE_SERVER=")?.1.split_once('\n')?.0.to_owned())
    });
    drive("crowd", &url);
}
