//! `haggle policy`: listing, swapping and shadowing the daemon's policies. The subcommands that need
//! no daemon are in `author`.

use std::path::Path;

use anyhow::{Result, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use haggle_api::client::ApiClient;
use haggle_api::{
    AuditEntry, Comparison, Force, PolicyChoice, PolicyList, PolicyView, Quarantine, ShadowView,
    Swap,
};
use haggle_input::source;
use haggle_model::policy::Stage;
use haggle_util::RequestError;
use http::Method;
use serde_json::{Value, json};

use crate::cli::{PolicyArgs, PolicyCommand};
use crate::output::{self, Progress};

pub(super) async fn run(client: &ApiClient, command: PolicyCommand) -> Result<()> {
    match command {
        PolicyCommand::List { json: true } => {
            output::json(&client.get::<Value>("/v1/policies").await?)
        }
        PolicyCommand::List { json: false } => print_list(&client.get("/v1/policies").await?),
        PolicyCommand::Set { arguments, force } => {
            let stage = arguments.stage;
            let list = put(client, &format!("/v1/policies/{stage}"), arguments, force).await?;
            print_stage(stage, &list)
        }
        PolicyCommand::Rollback { stage, force } => change(client, stage, "rollback", force).await,
        PolicyCommand::Promote { stage, force } => change(client, stage, "promote", force).await,
        PolicyCommand::Shadow { arguments, stop: true, .. } => {
            stop_shadow(client, arguments.stage).await
        }
        PolicyCommand::Shadow { arguments, json, .. } if arguments.policies.is_empty() => {
            let shadow = find_shadow(client.get("/v1/policies").await?, arguments.stage)?;
            if json { output::json(&shadow) } else { print_shadow(&shadow) }
        }
        PolicyCommand::Shadow { arguments, json, .. } => {
            start_shadow(client, arguments, json).await
        }
        PolicyCommand::History { json: true } => {
            output::json(&client.get::<Value>("/v1/policies/history").await?)
        }
        PolicyCommand::History { json: false } => {
            print_history(client.get("/v1/policies/history").await?)
        }
        PolicyCommand::Author(command) => super::author::run(command),
    }
}

/// Says which policy is in quarantine, what became of its stage, and what the policy's fault was.
pub(super) fn describe_quarantine(quarantine: &Quarantine) -> String {
    let Quarantine { policy, time, stage, fault, .. } = quarantine;
    let consequence = if quarantine.fell_back {
        "went back to its earlier policies"
    } else {
        "fails closed until you set or roll back its policies"
    };
    format!("`{policy}` since {time}, so the {stage} stage {consequence}. Its fault: {fault}")
}

/// Sends a stage's new policies to `path`, which is that of the live stage or of its shadow.
async fn put(
    client: &ApiClient,
    path: &str,
    arguments: PolicyArgs,
    force: bool,
) -> Result<PolicyList> {
    let names = arguments.policies.into_iter().filter(|name| name != "none");
    let swap = Swap {
        policies: names.map(policy_choice).collect::<Result<_>>()?,
        settings: arguments.settings.unwrap_or_default(),
        limits: arguments.limits.unwrap_or_default(),
        force,
    };
    let request = client.call(Method::PUT, path, &swap);
    Progress::during("the daemon is compiling and checking it", request).await
}

/// Turns a POLICY argument into what the API takes. A file or a URL is read here and uploaded,
/// because the daemon opens nothing that a client names.
fn policy_choice(policy: String) -> Result<PolicyChoice> {
    if !source::is_source(&policy) {
        return Ok(PolicyChoice::Named(policy));
    }
    let base64 = BASE64_STANDARD.encode(source::read(&policy, Path::new(""))?);
    Ok(PolicyChoice::Uploaded { file: source::without_query(&policy).to_owned(), base64 })
}

/// Posts to the stage's endpoint `action`, and prints the policies that the stage then has.
async fn change(client: &ApiClient, stage: Stage, action: &str, force: bool) -> Result<()> {
    let path = format!("/v1/policies/{stage}/{action}");
    print_stage(stage, &client.call(Method::POST, &path, &Force { force }).await?)
}

async fn start_shadow(client: &ApiClient, arguments: PolicyArgs, json: bool) -> Result<()> {
    let stage = arguments.stage;
    let list = put(client, &format!("/v1/policies/{stage}/shadow"), arguments, false).await?;
    let shadow = find_shadow(list, stage)?;
    if json {
        return output::json(&shadow);
    }
    output::line(&format!(
        "Shadowing the {stage} stage with {}.\n`haggle policy shadow {stage}` reports how it \
         compares, and `haggle policy promote {stage}` makes it live.",
        names(&shadow.policies)
    ))
}

async fn stop_shadow(client: &ApiClient, stage: Stage) -> Result<()> {
    let path = format!("/v1/policies/{stage}/shadow");
    client.call::<PolicyList>(Method::DELETE, &path, &json!({})).await?;
    output::line(&format!("The {stage} stage has no shadow any more."))
}

fn find_shadow(list: PolicyList, stage: Stage) -> Result<ShadowView> {
    let Some(shadow) = list.shadows.into_iter().find(|shadow| shadow.stage == stage) else {
        let message = format!("the {stage} stage has no shadow; name a policy to start one");
        bail!(RequestError::Missing(message));
    };
    Ok(shadow)
}

fn print_list(list: &PolicyList) -> Result<()> {
    let row = |policy: &PolicyView| {
        let PolicyView { stage, name, version, digest, settings, .. } = policy;
        let settings =
            if settings.is_empty() { String::new() } else { json!(settings).to_string() };
        [stage.to_string(), name.clone(), version.clone(), format!("{digest:.12}"), settings]
    };
    let header = ["STAGE", "POLICY", "VERSION", "DIGEST", "SETTINGS"];
    output::table(header, list.policies.iter().map(row))?;
    for shadow in &list.shadows {
        let Comparison { changed, decisions, .. } = shadow.report.comparison;
        output::line(&format!(
            "\nIn the shadow of {}: {}; {changed} of {decisions} decisions would change.",
            shadow.stage,
            names(&shadow.policies)
        ))?;
    }
    for quarantine in &list.quarantined {
        output::line(&format!("\nIn quarantine: {}", describe_quarantine(quarantine)))?;
    }
    for error in &list.config_errors {
        output::line(&format!("\nNot applied: {error}"))?;
    }
    Ok(())
}

fn print_history(entries: Vec<AuditEntry>) -> Result<()> {
    let row = |entry: AuditEntry| {
        let subject = entry.subject();
        let outcome = entry.outcome();
        let before = entry.before.unwrap_or_default();
        [entry.time, entry.who, entry.action.to_string(), subject, before, outcome]
    };
    output::table(["TIME", "WHO", "ACTION", "WHAT", "HAD", "NOW HAS"], entries.into_iter().map(row))
}

fn print_shadow(ShadowView { stage, policies, report }: &ShadowView) -> Result<()> {
    output::line(&format!("In the shadow of {stage} since {}: {}", report.since, names(policies)))?;
    output::line(&format!(
        "It has burnt {} fuel, where the live policies burnt {}.",
        report.shadow_fuel, report.live_fuel
    ))?;
    if report.comparison.rounds == 0 {
        return output::line(
            "There has been no round yet: offers come only while work waits, or for a framework.",
        );
    }
    super::comparison::print(&report.comparison, "live", "shadow")
}

fn print_stage(stage: Stage, list: &PolicyList) -> Result<()> {
    let policies = list.policies.iter().filter(|policy| policy.stage == stage);
    output::line(&format!("The {stage} stage is now {}.", names(policies)))
}

/// Lists policies by name and short digest, or says `empty`.
fn names<'a>(policies: impl IntoIterator<Item = &'a PolicyView>) -> String {
    let describe = |policy: &PolicyView| format!("{} ({:.12})", policy.name, policy.digest);
    let names: Vec<String> = policies.into_iter().map(describe).collect();
    if names.is_empty() { "empty".to_owned() } else { names.join(", ") }
}
