//! `haggle agent`.

use crate::support::process::{Daemon, Simulated};
use crate::support::{assert_has, until};

const AGENTS: [&str; 2] = ["alpha cpus:8;mem:8192 rack:a", "bravo cpus:2;mem:8192 rack:b"];

#[test]
fn a_drain_leaves_alone_what_no_other_agent_can_take_unless_it_is_forced() {
    let master = Simulated::start(&AGENTS);
    let mut daemon = Daemon::start(&master.address, &[]);
    daemon
        .run(&["agent", "cordon", "brave"])
        .fails(1, "there is no agent `brave`; did you mean `bravo`?");
    daemon.run(&["agent", "cordon", "bravo"]).ok();
    for (name, keys) in [
        ("free", "cpus = 1.5"),
        ("second", "cpus = 1.5"),
        ("pinned", "policy.constraints = 'rack:a'"),
        ("large", "cpus = 4"),
    ] {
        daemon
            .submit(
                name,
                &format!("command = 'c';;restart = 'always';;update.min_healthy = 0;;{keys}"),
            )
            .ok();
        daemon.wait_for(name, "running");
    }
    assert_has(
        &daemon.run(&["agent", "drain", "alpha"]).ok(),
        "free, instance 0: no other agent can take it: none is active and uncordoned",
    );
    assert_eq!(daemon.run(&["agent", "uncordon", "bravo"]).ok(), "Uncordoned bravo.\n");
    assert_eq!(daemon.run(&["agent", "uncordon", "bravo"]).ok(), "bravo was not cordoned.\n");

    let drain =
        daemon.run(&["agent", "drain", "alpha", "--reason=new disk", "--wait", "--timeout=2m"]);
    assert_eq!(
        drain.out,
        "Draining alpha: 1 task to move.\n3 tasks cannot move:\n  \
         second, instance 0: no other agent can take it: needs 1.5 cpus and the largest offer has 0.5 left\n  \
         pinned, instance 0: no other agent can take it: needs `rack:a` (spark-constraints)\n  \
         large, instance 0: no other agent can take it: needs 4 cpus and the largest offer has 2\n"
    );
    assert_eq!(
        (drain.status, drain.err.as_str()),
        (1, "error: alpha still has 3 tasks that cannot move\n")
    );

    daemon.restart();
    daemon.wait_until_ready();
    let alpha = daemon.run(&["agent", "show", "alpha"]).ok();
    for part in ["state       draining", "reason      new disk", "cannot move: no other agent"] {
        assert_has(&alpha, part);
    }
    assert_has(&daemon.run(&["agent", "show", "bravo"]).ok(), "free, instance 0");

    let forced = daemon.run(&["agent", "drain", "alpha", "--force", "--wait", "--timeout=2m"]);
    assert_has(&forced.err, "not yet in service elsewhere: 3 instances");
    assert_has(&forced.ok(), "alpha is drained.");
    assert_has(&daemon.run(&["agent", "list"]).ok(), "alpha  drained");
    until("the job says why it waits", || {
        daemon
            .run(&["job", "why", "pinned"])
            .ok()
            .contains("1 agent: the agent is cordoned\n      on alpha")
    });
    assert_eq!(daemon.run(&["audit"]).ok().matches("agent.drain").count(), 3);
}
