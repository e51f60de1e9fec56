//! `haggle demo --keep`: a larger cluster, and work that comes and goes.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::time::Duration;

use anyhow::Result;
use haggle_api::client::{ApiClient, job_path};
use haggle_sim::{Machine, Master};
use haggle_util::lock;
use http::Method;
use serde_json::{Value, json};

use crate::commands::job::submit;

/// How many batch jobs stay on record.
const KEPT: usize = 12;

/// Grows the cluster to so many agents, and adds a job that cannot run and a shadow.
pub(super) async fn start(client: &ApiClient, master: &Mutex<Master>, agents: u32) -> Result<()> {
    let kinds = [
        ("cpus:8;mem:16384;disk:20480", "rack:a"),
        ("cpus(batch):6;mem(batch):12288;cpus:2;mem:4096;disk:40960", "rack:b"),
        ("cpus(web):4;mem(web):8192;cpus:4;mem:8192;disk:81920", "rack:c"),
    ];
    for (number, (resources, attributes)) in (4..agents).zip(kinds.into_iter().cycle()) {
        Machine::new(&format!("node{number}"), resources, attributes)
            .into_iter()
            .for_each(|it| lock(master).add_machine(it));
    }
    submit(client, "name = 'archive'\ncommand = 'pack'\nrole = 'batch'\ndisk = '64g'\npolicy.constraints = 'rack:a,b'".to_owned()).await?;
    let chain =
        json!({"policies": ["spark-constraints", "marathon-constraints", "cel", "binpack"]});
    client.call::<Value>(Method::PUT, "/v1/policies/constraint/shadow", &chain).await.map(drop)
}

/// Submits batch jobs, for ever.
pub(super) async fn keep_up(client: &ApiClient, master: &Mutex<Master>) -> Result<()> {
    let (mut dice, mut names) = (fastrand::Rng::with_seed(1), VecDeque::new());
    for number in 1u64.. {
        let (name, seconds) = (format!("batch-{number}"), dice.u32(5..25));
        let job = json!({"name": name, "command": format!("sleep {seconds}"), "role": "batch", "instances": dice.u32(1..8), "cpus": dice.u32(1..4), "mem": 2048, "disk": 2048});
        submit(client, job.to_string()).await?;
        names.push_back(name);
        for old in names.drain(..names.len().saturating_sub(KEPT)) {
            // Someone may have deleted it already.
            _ = client.call::<Value>(Method::DELETE, &job_path(&old), &json!({})).await;
        }
        lock(master).forget_ended_tasks();
        tokio::time::sleep(Duration::from_secs(3)).await;
    }
    Ok(())
}
