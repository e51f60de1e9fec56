//! Memory, the host's and the guests' together, while agents come and go in virtual time.
//!
//! Of 200 agents, 20 are replaced every second by ones with names, attributes and sizes of their own.
//! Each is offered once a second to waiting jobs, under policies that take an interest in all of that.

use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use haggle_catalog::{Catalog, sandbox};
use haggle_engine::{Planner, Scheduler, SchedulerState};
use haggle_input::config::Config;
use haggle_input::job;
use haggle_mesos::call;
use haggle_mesos::proto::FrameworkInfo;
use haggle_model::Timestamp;
use haggle_sim::{Machine, Master};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const CONFIG: &str =
    "stages.constraint = ['spark-constraints', 'marathon-constraints', 'cel', 'binpack']";
const WAITING: [&str; 3] = [
    "policy.constraints = 'serial:none'",
    "policy.placement = [['hostname', 'LIKE', 'none']]",
    "policy.where = 'agent.id == \"none\" && agent.free.mem > 0.0'",
];

fn main() -> Result<ExitCode> {
    if std::env::args().len() > 1 {
        // The sandbox runs this program as its compiler.
        return Ok(haggle::main());
    }
    let catalog = Catalog {
        sandbox: sandbox(None)?,
        config: Config::parse(CONFIG)?,
        properties: Default::default(),
    };
    let config = haggle_engine::Config { roles: vec!["*".to_owned()], ..Default::default() };
    let mut scheduler =
        Scheduler::new(config, Arc::new(catalog.policies(&[])?), SchedulerState::default());
    for (number, keys) in WAITING.iter().enumerate() {
        scheduler.submit(
            Timestamp(0),
            job::parse(&format!("name = 'j{number}'\ncommand = 'c'\n{keys}"))?,
        )?;
    }
    let (mut planner, mut decisions, mut samples) = (Planner::default(), 0, Vec::new());
    for second in 0..=6 * 3600 {
        // A master of its own for each second, so that the simulator remembers nothing.
        let machine = |n| {
            Machine::new(
                &format!("host{n}"),
                &format!("cpus:8;mem:{}", 1000 + n),
                &format!("serial:s{n}"),
            )
        };
        let machines: Option<Vec<_>> = (second * 20..second * 20 + 200).map(machine).collect();
        let (mut master, now) =
            (Master::new(machines.context("a bad machine")?), Timestamp(second * 1000));
        let framework = FrameworkInfo { id: None, ..scheduler.framework_info() };
        master.handle_call(now.0, call::subscribe(framework));
        for event in master.poll(now.0).into_iter().filter(|it| second == 0 || it.offers.is_some())
        {
            scheduler.handle_event(now, event);
        }
        if let Some(snapshot) = scheduler.poll_round(now) {
            let plan = planner.plan(snapshot);
            ensure!(
                plan.policy_usage().iter().all(|usage| usage.faults.is_empty()),
                "a policy faulted at {second} s"
            );
            scheduler.handle_plan(now, plan);
        }
        decisions += scheduler.poll_output(now).decisions.len();
        samples.push(resident_kib()? / 1000);
        if second > 0 && second % 3600 == 0 {
            let (mean, most) =
                (samples.iter().sum::<u64>() / samples.len() as u64, samples.drain(..).max());
            println!(
                "hour {}, {decisions} decisions: {mean} MB on average, {} at most",
                second / 3600,
                most.unwrap_or(0)
            );
        }
    }
    ensure!(decisions > 0, "nothing was offered");
    Ok(ExitCode::SUCCESS)
}

fn resident_kib() -> Result<u64> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let amount = status.split("VmRSS:").nth(1).and_then(|rest| rest.split_whitespace().next());
    Ok(amount.context("no VmRSS")?.parse()?)
}
