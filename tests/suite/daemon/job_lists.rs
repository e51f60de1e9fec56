//! Filters and pages of jobs, the overview, and retention.

use serde_json::{Value, json};

use crate::support::process::{Daemon, Simulated, exchange, request};
use crate::support::{assert_has, until};

fn names(daemon: &Daemon, flags: &[&str]) -> String {
    let jobs = daemon.run(&[&["job", "list", "--json"], flags].concat()).json();
    let names: Vec<&str> =
        jobs.as_array().unwrap().iter().map(|job| job["name"].as_str().unwrap()).collect();
    names.join(" ")
}

#[test]
fn jobs_are_filtered_paged_counted_and_deleted_only_once_retention_is_turned_on() {
    let master = Simulated::start(&["a cpus:4;mem:8192"]);
    let mut daemon = Daemon::start(&master.address, &[]);
    for (name, keys, state) in [
        ("done", "command = 'sleep 0'", "finished"),
        ("bad", "command = 'false'", "failed"),
        ("Web&1", "command = 'c'", "running"),
        ("web2", "command = 'c';;cpus = 99;;instances = 2", "queued"),
    ] {
        daemon.submit(name, keys).ok();
        daemon.wait_for(name, state);
    }
    for (flags, expected) in [
        (&[][..], "done bad Web&1 web2"),
        (&["--state=failed,queued"], "bad web2"),
        (&["--active"], "Web&1 web2"),
        (&["--trouble"], "bad"),
        (&["--search=WEB running"], "Web&1"),
        (&["--search=&1"], "Web&1"),
        (&["--queue=default", "--newest", "--limit=2", "--offset=1"], "Web&1 bad"),
        (&["--owner=ci"], ""),
    ] {
        assert_eq!(names(&daemon, flags), expected, "{flags:?}");
    }
    assert_has(&daemon.run(&["job", "list", "--limit=3"]).err, "add --offset 3");
    daemon.run(&["job", "list", "--state=done"]).fails(2, "unknown state `done`");
    let page = b"GET /v1/jobs?ended=true&limit=1&other=1 HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n";
    assert_has(&exchange(&daemon.url, page), "haggle-total: 2\r\n");

    let overview = || -> Value {
        serde_json::from_str(&request("GET", &format!("{}/v1/overview", daemon.url), &[], "").1)
            .unwrap()
    };
    until("the master lists the task", || {
        overview()["cluster"]["resources"]["cpus"] == json!({"total": 4, "used": 1})
    });
    let overview = overview();
    assert_eq!(overview["jobs"], json!({"total": 4, "active": 2, "waiting": 1, "trouble": 1}));
    assert_eq!(
        (&overview["instances"]["waiting"], &overview["tasks"]["ready"]),
        (&2.into(), &1.into())
    );

    daemon.flags.push("--keep-ended-jobs-for=1ms".to_owned());
    daemon.restart();
    until("the jobs that have ended are gone", || names(&daemon, &[]) == "Web&1 web2");
}
