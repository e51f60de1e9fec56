//! The limits on the daemon's ports and queues, which keep anything from using up its memory or stalling it.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::Stdio;
use std::time::Duration;

use serde_json::json;

use crate::support::process::{Daemon, Scratch, Simulated, command, exchange, request};
use crate::support::{assert_has, until};

/// The flags that open the daemon's optional ports.
const EVERY_PORT: [&str; 2] = ["--spark-rest=127.0.0.1:0", "--gateway=127.0.0.1:0"];

/// The head of a request that declares a JSON body of `length` bytes. The body is never sent.
fn request_head(line: &str, headers: &str, length: u64) -> Vec<u8> {
    let json = "Content-Type: application/json";
    format!(
        "{line} HTTP/1.1\r\nHost: localhost\r\n{json}\r\n{headers}Content-Length: {length}\r\n\r\n"
    )
    .into()
}

#[test]
fn a_request_is_refused_on_sight_of_its_head() {
    let master = Simulated::start(&[]);
    let daemon = Daemon::start(&master.address, &EVERY_PORT);
    let api = &daemon.url;
    let spark = &daemon.spark_rest();
    let gateway = &daemon.gateway();
    // No route takes a huge body. The gateway takes a large one only from a subscribed framework.
    let huge = 10 << 30;
    let large = 20 << 20;
    let from_driver = "Libprocess-From: scheduler-1@127.0.0.1:1\r\n";
    for (address, line, headers, length, status) in [
        (api, "POST /v1/jobs", "", huge, 413),
        (api, "PUT /v1/policies/decline", "", huge, 413),
        (api, "POST /v1/nothing", "", large, 404),
        (spark, "POST /v1/submissions/create", "", huge, 413),
        (spark, "POST /v1/nothing", "", large, 400),
        (gateway, "POST /api/v1/scheduler", "", huge, 413),
        (gateway, "POST /api/v1/scheduler", "", large, 413),
        (gateway, "POST /api/v1/scheduler", "Mesos-Stream-Id: guess\r\n", large, 400),
        (gateway, "POST /nothing", "", large, 404),
        (gateway, "POST /master/mesos.scheduler.Call", from_driver, huge, 413),
        (gateway, "POST /master/mesos.scheduler.Call", from_driver, large, 413),
        (gateway, "POST /master/mesos.scheduler.Call", "", large, 400),
    ] {
        let answer = exchange(address, &request_head(line, headers, length));
        assert!(answer.starts_with(&format!("HTTP/1.1 {status}")), "{line} {headers}: {answer}");
    }
}

#[test]
fn large_settings_are_refused_before_they_are_parsed() {
    let master = Simulated::start(&[]);
    let daemon = Daemon::start(&master.address, &[]);
    let url = format!("{}/v1/policies/decline", daemon.url);
    let zeros = "0,".repeat(10 << 20);
    let settings = format!(r#"{{"policies": ["backoff"], "settings": {{"max": [{zeros}0]}}}}"#);
    let refusal = json!({"error": "`settings` is over the limit of 1 MiB"}).to_string();
    assert_eq!(request("PUT", &url, &[], &settings), (413, refusal));
    let (status, _) = request("PUT", &url, &[], &format!(r#"{{"policies": [{zeros}0]}}"#));
    assert_eq!(status, 400);
    assert!(daemon.peak_megabytes() < 300, "{} MB", daemon.peak_megabytes());
}

#[test]
fn silent_and_slow_connections_are_closed_but_not_an_unused_one_to_the_gateway() {
    let master = Simulated::start(&[]);
    let daemon = Daemon::start(&master.address, &EVERY_PORT);
    let connect = |address: &str, start: &str| {
        let mut stream = TcpStream::connect(address.trim_start_matches("http://")).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        stream.write_all(start.as_bytes()).unwrap();
        stream
    };
    let mut unused = connect(&daemon.gateway(), "");
    // The unused connection is the oldest, so a timeout that it shared would close it first.
    std::thread::sleep(Duration::from_secs(2));
    let half_a_head = "POST /api/v1/scheduler HTTP/1.1\r\n";
    for mut stream in [
        connect(&daemon.url, ""),
        connect(&daemon.spark_rest(), ""),
        connect(&daemon.url, half_a_head),
        connect(&daemon.spark_rest(), half_a_head),
        connect(&daemon.gateway(), half_a_head),
    ] {
        assert_eq!(stream.read(&mut [0; 1]).unwrap(), 0);
    }
    unused.write_all(b"GET /health HTTP/1.1\r\nConnection: close\r\n\r\n").unwrap();
    let mut answer = String::new();
    unused.read_to_string(&mut answer).unwrap();
    assert_has(&answer, "200 OK");
}

#[test]
fn a_log_that_nobody_reads_does_not_stop_the_daemon() {
    let master = Simulated::start(&["a cpus:1;mem:999"]);
    let scratch = Scratch::new();
    let flags = ["serve", "--master", &master.address, "--listen=127.0.0.1:0", "--state-dir"];
    let mut child =
        command(&flags).arg(scratch.path("state")).stderr(Stdio::piped()).spawn().unwrap();
    let mut log = BufReader::new(child.stderr.take().unwrap()).lines();
    let first_line = log.next().unwrap().unwrap();
    let (_, url) = first_line.split_once("the API is at ").unwrap();
    let daemon = Daemon { scratch, flags: Vec::new(), url: url.to_owned(), child };
    // Each job is logged with its long name. Together those lines are more than a pipe holds.
    for number in 0..500 {
        let job = json!({"name": format!("{number:0128}"), "command": "serve", "instances": 0});
        let job = crate::support::process::post("/v1/jobs", "", job.to_string().as_bytes());
        assert_has(&exchange(&daemon.url, &job), "201 Created");
    }
    daemon.submit("job", "command = 'serve'").ok();
    until("it runs", || master.running() == 1);
}

#[test]
fn rounds_that_wait_for_a_stuck_shadow_are_bounded_in_bytes() {
    let attribute = format!("padding:{}", "x".repeat(2 << 20));
    let master = Simulated::start(&[&format!("a cpus:1;mem:999 {attribute}")]);
    let daemon = Daemon::start(&master.address, &[]);
    let endless = ["--settings", r#"{"act": "loop"}"#, "--limits", r#"{"fuel": 1000000000000}"#];
    daemon
        .run(&[
            "policy",
            "set",
            "decline",
            "backoff",
            r#"--settings={"initial": "1ms", "max": "1ms"}"#,
        ])
        .ok();
    daemon
        .run(&[&["policy", "shadow", "decline", &crate::support::rogue()], &endless[..]].concat())
        .ok();
    daemon.submit("huge", "command = 'serve';;cpus = 64").ok();
    let missed = || {
        daemon.run(&["policy", "shadow", "decline", "--json"]).json()["missed"].as_u64().unwrap()
    };
    until("the shadow misses rounds", || missed() > 0);
    let (_, metrics) = request("GET", &format!("{}/metrics", daemon.url), &[], "");
    let rounds = metrics.lines().find_map(|line| line.strip_prefix("haggle_round_seconds_count "));
    let kept = rounds.unwrap().parse::<u64>().unwrap().saturating_sub(missed());
    assert!(kept < 32, "{kept} rounds of 2 MiB each were kept");
}
