//! `haggle policy`.

use std::io;
use std::path::Path;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use haggle_engine::policy::Stage;
use haggle_sandbox::MAX_COMPONENT;
use http::Method;
use serde_json::{Value, json};

use crate::api::views::{PolicyChoice, PolicyList, PolicyView, Rollback, Swap};
use crate::cli::PolicyCommand;
use crate::remote::Remote;
use crate::{catalog, input, output};

pub(super) async fn run(remote: &Remote, command: PolicyCommand) -> Result<()> {
    match command {
        PolicyCommand::List { json: true } => {
            output::json(&remote.get::<Value>("/v1/policies").await?)?
        }
        PolicyCommand::List { json: false } => print_list(&remote.get("/v1/policies").await?)?,
        PolicyCommand::Set { stage, policies, settings, force } => {
            let policies = policies
                .into_iter()
                .filter(|name| name != "none")
                .map(choice)
                .collect::<Result<_>>()?;
            let swap = Swap { policies, settings: settings.unwrap_or_default(), force };
            print_stage(
                stage,
                &remote.call(Method::PUT, &format!("/v1/policies/{stage}"), &swap).await?,
            )?;
        }
        PolicyCommand::Rollback { stage, force } => {
            let path = format!("/v1/policies/{stage}/rollback");
            print_stage(stage, &remote.call(Method::POST, &path, &Rollback { force }).await?)?;
        }
    }
    Ok(())
}

/// A file is read here and sent: the daemon opens no path that a client names.
fn choice(policy: String) -> Result<PolicyChoice> {
    if !catalog::is_path(&policy) {
        return Ok(PolicyChoice::Named(policy));
    }
    let base64 = BASE64_STANDARD.encode(input::read(Path::new(&policy), MAX_COMPONENT)?);
    Ok(PolicyChoice::Uploaded { file: policy, base64 })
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
    list.errors.iter().try_for_each(|error| output::line(&format!("\nNot applied: {error}")))
}

fn print_stage(stage: Stage, list: &PolicyList) -> io::Result<()> {
    let serving = list.policies.iter().filter(|policy| policy.stage == stage);
    let names: Vec<String> =
        serving.map(|policy| format!("{} ({:.12})", policy.name, policy.digest)).collect();
    output::line(&format!(
        "The {stage} stage is now {}.",
        if names.is_empty() { "empty".to_owned() } else { names.join(", ") }
    ))
}
