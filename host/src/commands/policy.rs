//! `haggle policy`.

use std::io;
use std::path::Path;

use anyhow::Result;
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
use crate::output;
use crate::output::Progress;

pub(super) async fn run(client: &ApiClient, command: PolicyCommand) -> Result<()> {
    match command {
        PolicyCommand::List { json: true } => {
            output::json(&client.get::<Value>("/v1/policies").await?)?
        }
        PolicyCommand::List { json: false } => print_list(&client.get("/v1/policies").await?)?,
        PolicyCommand::Set { order, force } => {
            let stage = order.stage;
            print_stage(stage, &send(client, "", order, force).await?)?;
        }
        PolicyCommand::Rollback { stage, force } => {
            print_stage(stage, &post(client, stage, "rollback", force).await?)?
        }
        PolicyCommand::Promote { stage, force } => {
            print_stage(stage, &post(client, stage, "promote", force).await?)?
        }
        PolicyCommand::Shadow { order: PolicyArgs { stage, .. }, stop: true, .. } => {
            client
                .call::<PolicyList>(
                    Method::DELETE,
                    &format!("/v1/policies/{stage}/shadow"),
                    &json!({}),
                )
                .await?;
            output::line(&format!("The {stage} stage has no shadow any more."))?;
        }
        PolicyCommand::Shadow { order, json, .. } => {
            let (stage, is_new) = (order.stage, !order.policies.is_empty());
            let list = if is_new {
                send(client, "/shadow", order, false).await?
            } else {
                client.get("/v1/policies").await?
            };
            let shadow = list.shadows.into_iter().find(|shadow| shadow.stage == stage);
            match shadow.ok_or_else(|| {
                RequestError::Missing(format!(
                    "the {stage} stage has no shadow; name a policy to start one"
                ))
            })? {
                shadow if json => output::json(&shadow)?,
                shadow if is_new => output::line(&format!(
                    "Shadowing the {stage} stage with {}.\n`haggle policy shadow {stage}` reports how it compares, and `haggle policy promote {stage}` makes it live.",
                    names(&shadow.policies)
                ))?,
                shadow => print_shadow(&shadow)?,
            }
        }
        PolicyCommand::History { json: true } => {
            output::json(&client.get::<Value>("/v1/policies/history").await?)?
        }
        PolicyCommand::History { json: false } => {
            let row = |it: AuditEntry| {
                let (subject, outcome) = (it.subject(), it.outcome());
                [
                    it.time,
                    it.who,
                    it.action.to_string(),
                    subject,
                    it.before.unwrap_or_default(),
                    outcome,
                ]
            };
            output::table(
                ["TIME", "WHO", "ACTION", "WHAT", "HAD", "NOW HAS"],
                client.get::<Vec<AuditEntry>>("/v1/policies/history").await?.into_iter().map(row),
            )?;
        }
        PolicyCommand::Author(command) => super::author::run(command)?,
    }
    Ok(())
}

async fn send(
    client: &ApiClient,
    suffix: &str,
    PolicyArgs { stage, policies, settings, limits }: PolicyArgs,
    force: bool,
) -> Result<PolicyList> {
    let policies =
        policies.into_iter().filter(|name| name != "none").map(choice).collect::<Result<_>>()?;
    let swap = Swap {
        policies,
        settings: settings.unwrap_or_default(),
        limits: limits.unwrap_or_default(),
        force,
    };
    let path = format!("/v1/policies/{stage}{suffix}");
    Progress::during(
        "the daemon is compiling and checking it",
        client.call(Method::PUT, &path, &swap),
    )
    .await
}

async fn post(client: &ApiClient, stage: Stage, action: &str, force: bool) -> Result<PolicyList> {
    client.call(Method::POST, &format!("/v1/policies/{stage}/{action}"), &Force { force }).await
}

/// A file or a URL is read here and sent: the daemon opens nothing that a client names.
fn choice(policy: String) -> Result<PolicyChoice> {
    if !source::is_source(&policy) {
        return Ok(PolicyChoice::Named(policy));
    }
    let base64 = BASE64_STANDARD.encode(source::read(&policy, Path::new(""))?);
    Ok(PolicyChoice::Uploaded { file: source::without_query(&policy).to_owned(), base64 })
}

fn print_list(list: &PolicyList) -> io::Result<()> {
    let row = |it: &PolicyView| {
        let settings =
            if it.settings.is_empty() { String::new() } else { json!(it.settings).to_string() };
        [
            it.stage.to_string(),
            it.name.clone(),
            it.version.clone(),
            format!("{:.12}", it.digest),
            settings,
        ]
    };
    output::table(
        ["STAGE", "POLICY", "VERSION", "DIGEST", "SETTINGS"],
        list.policies.iter().map(row),
    )?;
    for shadow in &list.shadows {
        let Comparison { changed, decisions, .. } = shadow.report.comparison;
        output::line(&format!(
            "\nIn the shadow of {}: {}; {changed} of {decisions} decisions would change.",
            shadow.stage,
            names(&shadow.policies)
        ))?;
    }
    list.quarantined
        .iter()
        .try_for_each(|it| output::line(&format!("\nIn quarantine: {}", describe(it))))?;
    list.config_errors.iter().try_for_each(|error| output::line(&format!("\nNot applied: {error}")))
}

pub(super) fn describe(it: &Quarantine) -> String {
    let then = if it.fell_back {
        "went back to its earlier policies"
    } else {
        "fails closed until you set or roll back its policies"
    };
    format!(
        "`{}` since {}, so the {} stage {then}. Its fault: {}",
        it.policy, it.time, it.stage, it.fault
    )
}

fn print_shadow(ShadowView { stage, policies, report }: &ShadowView) -> io::Result<()> {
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
    super::comparison::print(&report.comparison, ["live", "shadow"])
}

fn print_stage(stage: Stage, list: &PolicyList) -> io::Result<()> {
    output::line(&format!(
        "The {stage} stage is now {}.",
        names(list.policies.iter().filter(|it| it.stage == stage))
    ))
}

fn names<'a>(policies: impl IntoIterator<Item = &'a PolicyView>) -> String {
    let names =
        Vec::from_iter(policies.into_iter().map(|it| format!("{} ({:.12})", it.name, it.digest)));
    if names.is_empty() { "empty".to_owned() } else { names.join(", ") }
}
