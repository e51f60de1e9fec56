//! Every route, with every scope, with another's job and with no token.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::support::assert_has;
use crate::support::process::{Daemon, Simulated, request};
use crate::support::secured::BOOTSTRAP;

/// What each route needs. `owner` is a `submit` token that owns the job, or an admin.
const TABLE: &str = "
    GET    /                               none
    GET    /dashboard/main.js              none
    GET    /openapi.json                   none
    GET    /healthz                        none
    GET    /readyz                         none
    GET    /metrics                        read
    GET    /v1/status                      read
    GET    /v1/overview                    read
    GET    /v1/agents                      read
    GET    /v1/agents/{host}               read
    GET    /v1/decisions                   read
    GET    /v1/timeline                    read
    GET    /v1/jobs                        read
    GET    /v1/jobs/{name}                 read
    GET    /v1/jobs/{name}/status          read
    GET    /v1/jobs/{name}/why             read
    GET    /v1/frameworks                  read
    GET    /v1/frameworks/{name}/why       read
    GET    /v1/queues                      read
    GET    /v1/reservations                read
    GET    /v1/policies                    read
    GET    /v1/policies/history            read
    POST   /v1/jobs                        submit
    PUT    /v1/jobs/{name}                 owner
    POST   /v1/jobs/{name}/rollback        owner
    POST   /v1/jobs/{name}/restart         owner
    GET    /v1/jobs/{name}/logs            owner
    POST   /v1/jobs/{name}/scale           owner
    POST   /v1/jobs/{name}/kill            owner
    DELETE /v1/jobs/{name}                 owner
    POST   /v1/agents/{host}/cordon        admin
    POST   /v1/agents/{host}/drain         admin
    POST   /v1/agents/{host}/uncordon      admin
    POST   /v1/reservations/{key}/release  admin
    PUT    /v1/policies/{stage}            admin
    POST   /v1/policies/{stage}/rollback   admin
    PUT    /v1/policies/{stage}/shadow     admin
    DELETE /v1/policies/{stage}/shadow     admin
    POST   /v1/policies/{stage}/promote    admin
    PUT    /v1/policy-data/{name}          admin
    DELETE /v1/policy-data/{name}          admin
    GET    /v1/backup                      admin
    GET    /v1/tokens                      admin
    POST   /v1/tokens                      admin
    DELETE /v1/tokens/{name}               admin
    GET    /v1/audit                       admin
    POST   /v1/pause                       admin
    POST   /v1/resume                      admin
    POST   /v1/renew                       admin
    POST   /v1/teardown                    admin
";

/// The needs, each of which includes those before it.
const NEEDS: [&str; 5] = ["none", "read", "submit", "owner", "admin"];

fn rank(need: &str) -> usize {
    NEEDS.iter().position(|known| *known == need).unwrap()
}

fn table() -> impl Iterator<Item = [&'static str; 3]> {
    TABLE.trim().lines().map(|line| line.split_whitespace().collect::<Vec<_>>().try_into().unwrap())
}

#[test]
fn every_route_lets_in_exactly_those_whom_the_table_names() {
    let master = Simulated::start(&["a cpus:64;mem:65536"]);
    let daemon = Daemon::secured(&master.address, &[]);
    let owner = daemon.token("alice --scope submit");
    let revoked = daemon.token("gone --scope admin");
    daemon.run_as(BOOTSTRAP, &["token", "revoke", "gone"]).ok();
    let callers = [
        ("none", None),
        ("none", Some("wrong".to_owned())),
        ("none", Some(revoked)),
        ("read", Some(daemon.token("monitor --scope read"))),
        ("submit", Some(daemon.token("bob --scope submit"))),
        ("owner", Some(owner.clone())),
        ("admin", Some(daemon.token("root --scope admin"))),
        ("admin", Some(BOOTSTRAP.to_owned())),
    ];

    let mut serial = 0;
    for [method, route, need] in table() {
        for (has, token) in &callers {
            serial += 1;
            let job = format!("job{serial}");
            let file = format!("name = '{job}'\ncommand = 'c'\ninstances = 0");
            if route.starts_with("/v1/jobs/") {
                assert_eq!(daemon.request_as(&owner, "POST", "/v1/jobs", &file).0, 201);
            }
            let body = match route {
                "/v1/jobs" => file,
                "/v1/jobs/{name}" if method == "PUT" => file.replace("= 0", "= 1"),
                "/v1/jobs/{name}/scale" => r#"{"instances": 1}"#.to_owned(),
                _ => String::new(),
            };
            let path = route
                .replace("{name}", &job)
                .replace("{stage}", "decline")
                .replace("{key}", "k")
                .replace("{host}", "a");
            let (status, answer) = match token {
                Some(token) => daemon.request_as(token, method, &path, &body),
                None => request(method, &format!("{}{path}", daemon.url), &[], &body),
            };

            let case = format!("{method} {path} by `{has}`: {status} {answer:.200}");
            if rank(has) < rank(need) {
                assert_eq!(status, if *has == "none" { 401 } else { 403 }, "{case}");
                if need == "owner" {
                    let job = daemon.secured_job(&job);
                    assert_eq!(
                        (&job["state"], &job["instances"]),
                        (&"idle".into(), &0.into()),
                        "{case}"
                    );
                }
            } else if route.starts_with("/v1/jobs") && route.ends_with("/rollback") {
                assert_has(&answer, "has no earlier version");
            } else if route.ends_with("/logs") {
                assert_has(&answer, "has had no task yet");
            } else if route.starts_with("/v1/jobs")
                || route.starts_with("/v1/agents")
                || (method == "GET" && !route.contains('{'))
            {
                assert!(status == 200 || status == 201, "{case}");
            } else {
                assert!([200, 400, 404, 409].contains(&status), "{case}");
            }
        }
    }
}

#[test]
fn the_table_has_every_route_that_is_described_and_any_other_is_refused() {
    let master = Simulated::start(&[]);
    let daemon = Daemon::secured(&master.address, &[]);
    let (_, description) = request("GET", &format!("{}/openapi.json", daemon.url), &[], "");
    let description: Value = serde_json::from_str(&description).unwrap();
    let mut described = BTreeSet::new();
    for (path, operations) in description["paths"].as_object().unwrap() {
        for (method, operation) in operations.as_object().unwrap() {
            let scope = operation["x-scope"].as_str().unwrap_or("none");
            described.insert(format!("{} {path} {scope}", method.to_uppercase()));
        }
    }
    // The dashboard and the description itself are not described.
    let listed = table().skip(3).map(|row| row.join(" ").replace("owner", "submit"));
    assert_eq!(described, listed.collect());

    for (method, path, status) in [
        ("GET", "/v1/secrets", 404),
        ("GET", "/v1//jobs", 404),
        ("PATCH", "/v1/jobs", 405),
        ("POST", "/healthz", 405),
    ] {
        assert_eq!(
            request(method, &format!("{}{path}", daemon.url), &[], "").0,
            401,
            "{method} {path}"
        );
        assert_eq!(daemon.request_as(BOOTSTRAP, method, path, "").0, status, "{method} {path}");
    }
    // A HEAD runs the handler of a GET.
    let reader = daemon.token("monitor --scope read");
    assert_eq!(daemon.request_as(&reader, "HEAD", "/v1/backup", "").0, 403);
    assert_eq!(daemon.request_as(&reader, "HEAD", "/metrics", "").0, 200);
}
