//! `haggle demo`: the real daemon and the real components, on a simulated cluster.
//!
//! It talks to the daemon through the API, as an operator would, and shows what the master has.

mod workload;

use std::net::SocketAddr;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Parser;
use haggle_api::JobSummary;
use haggle_api::client::ApiClient;
use haggle_model::ReasonCount;
use haggle_model::policy::Stage;
use haggle_model::text::count;
use haggle_sim::{Machine, Master, Task};
use haggle_util::RequestError;
use tokio::net::TcpListener;

use super::serve::Started;
use super::{job, policy};
use crate::cli::{PolicyArgs, PolicyCommand, Serve, Server};
use crate::output;
use crate::output::line;

/// Each agent's hostname, resources and attributes.
const AGENTS: [[&str; 3]; 4] = [
    ["alpha", "cpus(web):2;mem(web):2048;ports(web):31000-31009;cpus:2;mem:4096", "rack:a"],
    ["bravo", "cpus(web):2;mem(web):2048;ports(web):31000-31009;cpus:2;mem:4096", "rack:b"],
    ["charlie", "cpus(batch):1;mem(batch):1024;cpus:3;mem:8192", "rack:b"],
    ["delta", "cpus:4;mem:8192", "rack:c"],
];

const CONFIG: &str = "[stages]\npartition = 'reserved-only'\n";

/// Each job's file, and what it says in words.
const JOBS: [[&str; 2]; 2] = [
    [
        "name = 'web'\ncommand = 'serve'\nrole = 'web'\ninstances = 2\ncpus = 1.5\nmem = '1g'\nports = [0]",
        "web: 2 instances of 1.5 cpus, 1 GiB and a port, in role web",
    ],
    [
        "name = 'etl'\ncommand = 'crunch'\nrole = 'batch'\ninstances = 2\ncpus = 2.5\nmem = '2g'\n\
         policy.constraints = 'rack:b,c'",
        "etl: 2 instances of 2.5 cpus and 2 GiB, in role batch, on rack b or c",
    ],
];

pub(super) async fn run(listen: SocketAddr, keep: Option<u32>) -> Result<()> {
    line(
        "This cluster is simulated, and no task really runs. The daemon and its policies are real.\n",
    )?;
    output::table(
        ["AGENT", "RESOURCES (ROLE RESERVED FOR)", "ATTRIBUTES"],
        AGENTS.map(|agent| agent.map(str::to_owned)),
    )?;

    let machines =
        AGENTS.map(|[name, resources, attributes]| Machine::new(name, resources, attributes));
    let master = Arc::new(Mutex::new(Master::new(machines.into_iter().flatten())));
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let master_address = listener.local_addr()?.to_string();
    tokio::spawn(haggle_sim::serve(listener, master.clone()));

    let folder = tempfile::tempdir().context("cannot make a temporary folder")?;
    let (config, state) = (folder.path().join("haggle.toml"), folder.path().join("state"));
    std::fs::write(&config, CONFIG)?;
    let flags = [
        "serve",
        "--master",
        &master_address,
        &format!("--listen={listen}"),
        "--user=demo",
        "--role=web",
        "--role=batch",
    ];
    let paths =
        ["--config".as_ref(), config.as_os_str(), "--state-dir".as_ref(), state.as_os_str()];
    let daemon = Started::new(Serve::try_parse_from(
        flags.map(std::ffi::OsStr::new).into_iter().chain(paths),
    )?)
    .await?;
    let server = Server { server: format!("http://{}", daemon.api), token_file: None };

    let tour = async {
        let client = server.client()?;
        tour(&client, &master).await?;
        if let Some(agents) = keep {
            workload::start(&client, &master, agents).await?;
            let url = &server.server;
            line(&format!(
                "\nStill running with work flowing, until Ctrl-C. The dashboard is at {url}/\nIn another shell:\n"
            ))?;
            line(&format!(
                "    export HAGGLE_SERVER={url}\n    haggle job why archive\n    haggle policy shadow constraint"
            ))?;
            workload::keep_up(&client, &master).await?;
        }
        anyhow::Ok(())
    };
    tokio::select! {
        result = daemon.run() => result,
        result = tour => result,
    }
}

async fn tour(client: &ApiClient, master: &Mutex<Master>) -> Result<()> {
    wait(async || client.get::<Vec<JobSummary>>("/v1/jobs").await.ok()).await?;
    line(
        "\n1. The partition policy is reserved-only: a task may take only what is reserved for its role.",
    )?;
    line("   Two jobs arrive.\n")?;
    for [file, words] in JOBS {
        job::submit(client, file.to_owned()).await?;
        line(&format!("   {words}"))?;
    }
    let jobs =
        wait_for(client, master, |job| job.counts.waiting == 0 || !job.why.is_empty()).await?;
    let before = show(master, &jobs, &[])?;

    line(
        "\n2. Swap the policy, with no restart:\n\n   $ haggle policy set partition reserved-first",
    )?;
    let policies = vec!["reserved-first".to_owned()];
    policy::run(
        client,
        PolicyCommand::Set {
            order: PolicyArgs { stage: Stage::Partition, policies, settings: None, limits: None },
            force: false,
        },
    )
    .await?;
    let jobs = wait_for(client, master, |job| job.counts.waiting == 0).await?;
    let after = show(master, &jobs, &before)?;

    let (new, kept) = (count(after.len() - before.len(), "task"), count(before.len(), "task"));
    line(&format!(
        "\nWhat changed: {new} that had been waiting now run, on reserved resources first and"
    ))?;
    Ok(line(&format!("unreserved ones for the rest. The {kept} from before were not touched."))?)
}

/// Prints the master's tasks and why jobs wait, and gives the tasks.
fn show(master: &Mutex<Master>, jobs: &[JobSummary], before: &[Task]) -> Result<Vec<Task>> {
    let tasks = running(master);
    let row = |Task { info, .. }: &Task| {
        let is_new = before.iter().all(|old| old.info.task_id != info.task_id);
        [
            info.name.to_string(),
            info.agent_id.to_string(),
            haggle_mesos::spell(&info.resources),
            if is_new { "new" } else { "" }.to_owned(),
        ]
    };
    line("")?;
    output::table(["TASK", "AGENT", "TAKES", ""], tasks.iter().map(row))?;
    for job in jobs.iter().filter(|job| job.counts.waiting > 0) {
        line(&format!("\n{} waits:", job.name))?;
        job::print_why(&job.why)?;
    }
    Ok(tasks)
}

fn running(master: &Mutex<Master>) -> Vec<Task> {
    master
        .lock()
        .unwrap_or_else(PoisonError::into_inner)
        .tasks()
        .filter(|task| task.is_running())
        .cloned()
        .collect()
}

/// Waits until every job is `settled`, and the master has all the tasks that were launched.
async fn wait_for(
    client: &ApiClient,
    master: &Mutex<Master>,
    settled: impl Fn(&JobSummary) -> bool,
) -> Result<Vec<JobSummary>> {
    wait(async || {
        let jobs: Vec<JobSummary> = client.get("/v1/jobs").await.ok()?;
        let launched: u32 = jobs.iter().map(|job| job.counts.running).sum();
        let explained = |job: &JobSummary| {
            let is_obstacle = |step: &ReasonCount| step.cause != "fits";
            job.counts.waiting == 0
                || (job.why.iter().all(is_obstacle)
                    && job.why.iter().map(|step| step.offers).sum::<u32>() == AGENTS.len() as u32)
        };
        (jobs.iter().all(|job| settled(job) && explained(job))
            && running(master).len() == launched as usize)
            .then_some(jobs)
    })
    .await
}

async fn wait<T>(mut attempt: impl AsyncFnMut() -> Option<T>) -> Result<T> {
    for _ in 0..1200 {
        if let Some(done) = attempt().await {
            return Ok(done);
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    Err(RequestError::Unavailable("the demo made no progress for a minute".to_owned()).into())
}
