//! Strangers' policies in a running daemon: what is refused, what is contained, and quarantine.

use serde_json::{Value, json};

use crate::support::hostile::{compiler_trap, constraint, importing};
use crate::support::process::{Daemon, Simulated, request};
use crate::support::{assert_has, rogue, until};

fn quarantined(daemon: &Daemon) -> Vec<Value> {
    daemon.run(&["status", "--json"]).json()["quarantined"].as_array().unwrap().clone()
}

fn memory_kib(daemon: &Daemon, field: &str) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", daemon.child.id())).unwrap();
    status.split(field).nth(1).unwrap().split_whitespace().next().unwrap().parse().unwrap()
}

#[test]
fn hostile_components_are_refused_or_contained_while_tasks_run_on() {
    let master = Simulated::start(&["a cpus:4;mem:4096"]);
    let daemon = Daemon::start(&master.address, &[]);
    daemon.submit("bystander", "command = 'serve'").ok();
    until("it runs", || master.running() == 1);
    let set = |bytes: &[u8], flags: &[&str]| {
        daemon.run(
            &[&["policy", "set", "constraint", &daemon.scratch.write("it.wasm", bytes)], flags]
                .concat(),
        )
    };
    let own = |body: &str, more: &str| constraint("1.0.0", body, more);

    for (bytes, words) in [
        (own("", "(func $start (loop br 0)) (start $start)"), "it ran out of fuel"),
        (own("", "(table 4000000000 funcref)"), "limits.memory_mib"),
        (constraint("2.0.0", "", ""), "does not export what its manifest says"),
        (importing("wasi:filesystem/preopens@0.2.0"), "can import nothing but"),
        (importing("wasi:sockets/tcp@0.2.0"), "can import nothing but"),
    ] {
        set(&bytes, &[]).fails(2, words);
    }
    let slow = own("", &compiler_trap());
    set(&slow, &["--limits", r#"{"compile_seconds": 1, "compile_mib": 8192}"#])
        .fails(2, "limits.compile_seconds");
    set(&slow, &["--limits", r#"{"compile_mib": 64}"#]).fails(2, "limits.compile_mib");

    let store = |address: u32, value: u32| {
        format!("(i32.store (i32.const {address}) (i32.const {value})) ")
    };
    let one_verdict = store(64, 256) + &store(68, 1);
    let aliased = "(loop (i64.store offset=4096 (local.get $i) (i64.const 0x100000_00100000)) \
        (br_if 0 (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 8))) (i32.const 800000))))";
    let rogue = std::fs::read(rogue()).unwrap();
    let acting = |act: &str| (rogue.clone(), json!({"act": act}).to_string());
    let plain = |body: &str| (own(body, ""), "{}".to_owned());
    let cases = [
        (acting("loop"), "it ran out of fuel"),
        (acting("recurse"), "call stack exhausted"),
        (acting("allocate"), "limits.memory_mib"),
        (acting("flood"), "over 1000 log lines"),
        (acting("huge"), "its answer is too large"),
        (acting("bad-score"), "the score NaN"),
        (
            plain("(loop (drop (table.grow $t (ref.null func) (i32.const 1000000))) br 0)"),
            "limits.",
        ),
        (
            plain(&format!("{one_verdict} {} {} {aliased}", store(72, 4096), store(76, 100_000))),
            "its answer is too large",
        ),
        (plain(&(store(64, 256) + &store(68, 2))), "2 verdicts for 1 candidates"),
        (plain(&(store(64, 4_194_296) + &store(68, 9))), "out of bounds"),
        (plain(&(one_verdict.clone() + &store(256, 1) + &store(264, 7))), "it named reason 7 of 0"),
    ];
    for (number, ((bytes, settings), words)) in cases.into_iter().enumerate() {
        set(&bytes, &["--settings", &settings]).ok();
        let name = format!("job{number}");
        daemon.submit(&name, "command = 'serve'").ok();
        until(&format!("{name} has a reason"), || daemon.job(&name)["why"] != json!([]));
        assert_has(&daemon.job(&name)["why"].to_string(), words);
        daemon.run(&["job", "delete", &name]).ok();
    }
    until("every offer is answered", || master.master.lock().unwrap().outstanding_offers() == 0);
    assert_eq!((master.running(), master.master.lock().unwrap().tasks().count()), (1, 1));
    let peak = memory_kib(&daemon, "VmHWM:");
    println!("{peak} KiB at the most");
    assert!(peak < 400_000);
}

#[test]
fn a_policy_that_keeps_faulting_is_replaced_by_the_last_good_one() {
    let master = Simulated::start(&["a cpus:4;mem:4096"]);
    let mut daemon = Daemon::start(&master.address, &[]);
    daemon.run(&["policy", "set", "partition", &rogue(), "--settings", r#"{"act": "panic"}"#]).ok();
    daemon.submit("job", "command = 'serve'").ok();
    until("the job runs after all", || master.running() == 1);
    daemon.restart();
    daemon.wait_until_ready();
    assert_eq!(
        (&daemon.policy("partition")["name"], &quarantined(&daemon)[0]["fell_back"]),
        (&json!("offer-order"), &json!(true))
    );
    assert_has(&daemon.run(&["policy", "list"]).ok(), "the rogue was told to");
    assert_has(
        &request("GET", &format!("{}/metrics", daemon.url), &[], "").1,
        "haggle_policies_quarantined 1",
    );
    let history = daemon.run(&["policy", "history", "--json"]).json();
    assert_eq!(
        [&history[0]["action"], &history[1]["action"], &history[1]["who"]],
        ["set", "quarantine", "haggle"]
    );
    assert!(history[0]["who"].as_str().unwrap().ends_with(" at 127.0.0.1"));
}

#[test]
fn a_constraint_that_keeps_faulting_fails_closed_rather_than_being_dropped() {
    let master = Simulated::start(&["a cpus:4;mem:4096"]);
    let daemon = Daemon::start(&master.address, &[]);
    daemon
        .run(&["policy", "set", "constraint", &rogue(), "--settings", r#"{"act": "panic"}"#])
        .ok();
    daemon.submit("job", "command = 'serve'").ok();
    until("it is in quarantine", || daemon.job("job")["why"].to_string().contains("in quarantine"));
    assert_eq!((&quarantined(&daemon)[0]["fell_back"], master.running()), (&json!(false), 0));
    daemon.submit("later", "command = 'serve'").ok();
    daemon.run(&["policy", "rollback", "constraint"]).ok();
    until("both run", || master.running() == 2);
    assert!(quarantined(&daemon).is_empty());
}

#[test]
fn neither_one_job_nor_one_agent_gets_a_policy_quarantined() {
    let master = Simulated::start(&[
        "a cpus:4;mem:4096",
        "b cpus:4;mem:4096",
        "odd cpus:4;mem:4096 act:panic",
    ]);
    let daemon = Daemon::start(&master.address, &[]);
    daemon.run(&["policy", "set", "constraint", &rogue()]).ok();
    daemon.submit("poison", "command = 'serve';;policy.act = 'panic'").ok();
    until("it has faulted for a while", || {
        daemon.policy("constraint")["cost"]["faults"].as_u64() > Some(5)
    });
    daemon.submit("sound", "command = 'serve'").ok();
    until("the other job runs", || master.running() == 1);
    assert!(quarantined(&daemon).is_empty());
}

#[test]
fn a_thousand_swaps_under_load_each_take_effect_and_leave_memory_level() {
    let master = Simulated::start(&["a cpus:4;mem:4096", "b cpus:4;mem:4096"]);
    let daemon = Daemon::start(&master.address, &[]);
    daemon.submit("huge", "command = 'serve';;cpus = 64").ok();
    let swap = |number: u64| {
        // Offers come straight back, and every other swap changes only a setting.
        let body = match number % 4 {
            3 => {
                json!({"policies": ["spark-decline"], "settings": {"spark.mesos.rejectOfferDuration": "0s"}})
            }
            _ => {
                json!({"policies": ["backoff"], "settings": {"initial": "0s", "max": format!("{number}ms")}})
            }
        };
        let (status, list) =
            request("PUT", &format!("{}/v1/policies/decline", daemon.url), &[], &body.to_string());
        assert_eq!(status, 200, "{list}");
        assert_has(&list, &body["settings"].to_string());
    };
    (0..200).for_each(swap);
    let before = memory_kib(&daemon, "VmRSS:");
    (200..1001).for_each(swap);
    let after = memory_kib(&daemon, "VmRSS:");
    println!("{before} KiB after 200 swaps, {after} KiB after 1,001");
    // The allocator gives memory back in steps of about 10 MB. One instance lost a swap would be far more.
    assert!(after < before + 25_000, "{before} KiB grew to {after}");
    until("the last one decides", || {
        daemon.decisions().last().unwrap().to_string().contains("1000ms")
    });
}
