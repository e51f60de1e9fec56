//! The dashboard in Chromium, on clusters that fill up, fail and change under it. The steps and the
//! assertions are in the scenes of `tests/dashboard`, which ask these tests to stop and start processes.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use rustix::process::Signal;

use super::Cluster;
use super::insight::scene_command;
use crate::support::CACHE;
use crate::support::process::{Daemon, Scratch, Simulated, signal};
use crate::support::signing::{Signer, third_party};

/// The token that the scenes sign in with.
const TOKEN: &str = "sesame";

const TWO_TEAMS: &str = "
[stages]
queue = 'fair-share'
reservation = 'sticky'

[queues.shop]
weight = 2
guarantee = { cpus = 1, mem = '512m' }

[queues.etl]
limit = { cpus = 0.5 }
";

#[test]
#[ignore = "needs real Mesos"]
fn the_dashboard_follows_jobs_agents_and_queues_into_trouble() {
    let quick_to_lose_agents = ["--agent_ping_timeout=1secs", "--max_agent_ping_timeouts=4"];
    let cluster = Cluster::start(&["3*cpus:2;mem:1024"], &quick_to_lose_agents);
    let daemon = start_daemon(Scratch::new(), &cluster.leader, TWO_TEAMS);

    for scene in ["job", "agent", "queues", "lists", "interaction"] {
        play(scene, &daemon.url, |step| panic!("the scene asks to {step}"));
    }
    play("trouble", &daemon.url, |step| cluster.kill_agent(step.strip_prefix("kill ").unwrap()));
}

#[test]
#[ignore = "needs real Mesos"]
fn the_dashboard_warns_while_the_daemon_or_the_master_is_away_and_then_recovers() {
    let mut cluster = Cluster::start(&["cpus:2"], &[]);
    let mut daemon = start_daemon(Scratch::new(), &cluster.leader, "");
    let url = daemon.url.clone();
    // The open page can only find a restarted daemon on the same port.
    daemon.flags.retain(|flag| !flag.starts_with("--listen="));
    daemon.flags.push(format!("--listen={}", url.trim_start_matches("http://")));

    play("outages", &url, |step| match step {
        "pause the daemon" => signal(daemon.child.id(), Signal::STOP),
        "resume the daemon" => signal(daemon.child.id(), Signal::CONT),
        "stop the daemon" => daemon.stop(),
        "start the daemon" => daemon.restart(),
        "pause the master" => cluster.signal("master0", Signal::STOP),
        "resume the master" => cluster.signal("master0", Signal::CONT),
        "stop the master" => cluster.signal("master0", Signal::KILL),
        "start the master" => cluster.fail_over(),
        _ => panic!("the scene asks to {step}"),
    });
}

#[test]
#[ignore = "needs Chromium"]
fn the_dashboard_shows_signers_and_promotes_only_what_its_dialog_names() {
    let (master, scratch) = (Simulated::start(&["alpha cpus:4;mem:4096"]), Scratch::new());
    Signer::new(&scratch, "vendor.pub").write_signed(&scratch, "vendor.wasm", &third_party(1));
    let config = "trust.keys = ['vendor.pub']\nstages.decline = 'vendor'\n\
        policies.vendor.component = 'vendor.wasm'";
    let daemon = start_daemon(scratch, &master.address, config);

    play("policies", &daemon.url, |step| panic!("the scene asks to {step}"));
}

/// Starts a daemon in the role `web` that asks for [`TOKEN`], and waits until it has subscribed.
fn start_daemon(scratch: Scratch, master: &str, config: &str) -> Daemon {
    let token = scratch.write("token", TOKEN);
    let config = scratch.write("haggle.toml", config);
    let flags = ["--token-file", &token, "--config", &config, "--role=web"];
    let daemon = Daemon::spawn(scratch, master, &flags);
    daemon.wait_until_ready();
    daemon
}

/// Plays a scene that runs haggle's commands itself. Each line that it prints is a step for `perform`,
/// and the scene goes on once it has been sent a line back.
fn play(scene: &str, url: &str, mut perform: impl FnMut(&str)) {
    let mut node = scene_command(scene, url)
        .env("HAGGLE", env!("CARGO_BIN_EXE_haggle"))
        .env("HAGGLE_CACHE_DIR", CACHE)
        .env("HAGGLE_TOKEN", TOKEN)
        .env_remove("HAGGLE_CA_FILE")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut replies = node.stdin.take().unwrap();
    for step in BufReader::new(node.stdout.take().unwrap()).lines() {
        perform(&step.unwrap());
        writeln!(replies, "done").unwrap();
    }
    assert!(node.wait().unwrap().success(), "the scene `{scene}` failed");
}
