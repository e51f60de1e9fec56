//! `haggle agent drain`.

use anyhow::{Result, bail};
use haggle_api::client::{ApiClient, agent_path};
use haggle_api::{AgentDetails, DrainRequest};
use haggle_model::text::{count, one_line};
use haggle_util::RequestError;
use http::Method;

use super::hostname;
use super::print::describe_owner;
use crate::cli::WaitFlags;
use crate::commands::waiting;
use crate::output::{self, Progress};

pub(super) async fn run(
    client: &ApiClient,
    host: &str,
    request: &DrainRequest,
    flags: WaitFlags,
) -> Result<()> {
    let path = agent_path(host);
    let details: AgentDetails =
        client.call(Method::POST, &format!("{path}/drain"), request).await?;
    let movable = details.tasks.iter().filter(|task| task.stays_because.is_none()).count();
    output::line(&format!(
        "Draining {}: {} to move.",
        hostname(&details.agent),
        count(movable, "task")
    ))?;
    print_immovable(&details)?;
    if flags.wait {
        waiting::within(flags.timeout, wait_for_moves(client, &path, request.force, details))
            .await?;
    }
    Ok(())
}

fn print_immovable(details: &AgentDetails) -> Result<()> {
    let immovable: Vec<_> = details
        .tasks
        .iter()
        .filter_map(|task| Some((task, task.stays_because.as_ref()?)))
        .collect();
    if !immovable.is_empty() {
        output::line(&format!("{} cannot move:", count(immovable.len(), "task")))?;
    }
    for (task, why) in immovable {
        output::line(&format!(
            "  {}",
            one_line(&format!("{}: {why}", describe_owner(task)), 1000)
        ))?;
    }
    Ok(())
}

/// Waits until every task that can move is in service elsewhere. Fails if any task is left.
///
/// With `force`, it waits only until those tasks have left the host, since they may have nowhere to go.
async fn wait_for_moves(
    client: &ApiClient,
    path: &str,
    force: bool,
    mut details: AgentDetails,
) -> Result<()> {
    let name = hostname(&details.agent);
    let mut progress = Progress::new();
    while let Some(step) = present_step(&details, force) {
        progress.show(|| step);
        details = waiting::poll(client, path).await?;
        if !details.agent.cordon.as_ref().is_some_and(|cordon| cordon.drain) {
            bail!(RequestError::Refused(format!("the drain of {name} has been called off")));
        }
    }
    drop(progress);
    if !details.tasks.is_empty() {
        let tasks = count(details.tasks.len(), "task");
        bail!(RequestError::Refused(format!("{name} still has {tasks} that cannot move")));
    }
    output::line(&format!("{name} is drained."))?;
    if !details.moving.is_empty() {
        let instances = count(details.moving.len(), "instance");
        output::warn(&format!(
            "not yet in service elsewhere: {instances}; see `haggle agent show`"
        ));
    }
    Ok(())
}

/// One thing that the drain is waiting for, unless it has done all that it can.
fn present_step(details: &AgentDetails, force: bool) -> Option<String> {
    if let Some(moving) = details.moving.first().filter(|_| !force) {
        return Some(format!("{}, instance {}: {}", moving.job, moving.instance, moving.message));
    }
    let task = details.tasks.iter().find(|task| task.stays_because.is_none())?;
    Some(format!(
        "{}: {}",
        describe_owner(task),
        task.waits_because.as_deref().unwrap_or("stopping")
    ))
}
