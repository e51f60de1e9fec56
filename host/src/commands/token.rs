//! `haggle token`: making, listing and revoking named tokens.

use anyhow::Result;
use haggle_api::client::{ApiClient, token_path};
use haggle_api::{CreatedToken, JobLimits, NewToken, Status, TokenView};
use http::Method;
use serde_json::{Value, json};

use crate::cli::TokenCommand;
use crate::output;

const TOKENS: &str = "/v1/tokens";

pub(super) async fn run(client: &ApiClient, command: TokenCommand) -> Result<()> {
    match command {
        TokenCommand::Create { name, scope, role, user, queue, max_priority } => {
            let limits = JobLimits { roles: role, users: user, queues: queue, max_priority };
            let request = NewToken { name, scope: scope.into(), limits };
            let created: CreatedToken = client.call(Method::POST, TOKENS, &request).await?;
            output::line(&created.token)?;
            warn_of_unknown_roles(client, &created.view.limits.roles).await;
            Ok(())
        }
        TokenCommand::List { json: true } => output::json(&client.get::<Value>(TOKENS).await?),
        TokenCommand::List { json: false } => print_list(client.get(TOKENS).await?),
        TokenCommand::Revoke { name } => {
            let token: TokenView =
                client.call(Method::DELETE, &token_path(&name), &json!({})).await?;
            output::line(&format!("Revoked `{}`. Any jobs that it owns go on.", token.name))
        }
    }
}

/// Warns of each of `roles` that the daemon has not subscribed with. It may be a typo, or a role to come.
async fn warn_of_unknown_roles(client: &ApiClient, roles: &[String]) {
    let Ok(status) = client.get::<Status>("/v1/status").await else { return };
    for role in roles.iter().filter(|role| !status.roles.contains(role)) {
        output::warn(&format!("the daemon has no --role `{role}`, so no job can run in that role"));
    }
}

fn print_list(tokens: Vec<TokenView>) -> Result<()> {
    if tokens.is_empty() {
        return output::line("There are no named tokens.");
    }
    let row = |token: TokenView| {
        [
            token.name,
            token.scope.to_string(),
            token.created,
            token.created_by,
            token.limits.describe(),
        ]
    };
    output::table(["NAME", "SCOPE", "CREATED", "BY", "LIMITS"], tokens.into_iter().map(row))
}
