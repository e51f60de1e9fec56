//! Making, listing and revoking named tokens.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::{Arc, Mutex};

use haggle_api::{CreatedToken, JobLimits, NewToken, Scope, TokenView};
use haggle_formats::state;
use haggle_model::text;
use haggle_store::Batch;
use haggle_util::{RequestError, clock, lock, random_token};

use crate::actor::SchedulerHandle;
use crate::audit::{self, Action};
use crate::authenticator::{Authenticator, BOOTSTRAP, hash};
use crate::requester::{Requester, Revocation};

/// The most named tokens. Their hashes must fit in the one ZooKeeper node that standbys read them from.
const MAX_TOKENS: usize = 10_000;
/// The most bytes in a token's name. A named token is longer, so it cannot be taken for a name.
const MAX_NAME: usize = 64;
/// The most roles, users or queues that a token can be limited to.
const MAX_CHOICES: usize = 64;
/// The most bytes in one of those roles, users or queues.
const MAX_CHOICE_LENGTH: usize = 255;

/// The owner of the named tokens, while this daemon leads.
pub struct TokenManager {
    by_hash: Mutex<BTreeMap<String, NamedToken>>,
    /// Held throughout a change, so that changes happen one at a time.
    changes: tokio::sync::Mutex<()>,
    authenticator: Arc<Authenticator>,
    scheduler: SchedulerHandle,
}

#[derive(Clone)]
struct NamedToken {
    view: TokenView,
    revocation: Revocation,
}

impl TokenManager {
    /// A manager of the `stored` tokens.
    pub(crate) fn new(
        stored: BTreeMap<String, state::Token>,
        authenticator: Arc<Authenticator>,
        scheduler: SchedulerHandle,
    ) -> Self {
        let mut by_hash = BTreeMap::new();
        for (name, token) in stored {
            by_hash.insert(token.sha256.clone(), NamedToken::new(load(name, token)));
        }
        let manager = Self {
            by_hash: Mutex::new(by_hash),
            changes: tokio::sync::Mutex::default(),
            authenticator,
            scheduler,
        };
        manager.publish_hashes();
        manager
    }

    /// The tokens, by name.
    pub fn list(&self) -> Vec<TokenView> {
        let mut tokens: Vec<TokenView> =
            lock(&self.by_hash).values().map(|token| token.view.clone()).collect();
        tokens.sort_by(|one, other| one.name.cmp(&other.name));
        tokens
    }

    /// Makes a token, and stores its hash. The future must not be cancelled, or the token may be stored
    /// and not listed.
    pub async fn create(
        &self,
        request: NewToken,
        requester: &Requester,
    ) -> Result<CreatedToken, RequestError> {
        if !self.authenticator.is_enabled() {
            let why = "this daemon asks nobody for a token, so a named one would protect nothing; \
                       start it with --token-file";
            return Err(RequestError::Refused(why.to_owned()));
        }
        check(&request).map_err(RequestError::Unusable)?;
        let NewToken { name, scope, limits } = request;
        let _turn = self.changes.lock().await;
        requester.revocation.check()?;
        if self.find(&name).is_some() {
            let why =
                format!("there is already a token `{name}`; revoke it, or choose another name");
            return Err(RequestError::Refused(why));
        }
        if lock(&self.by_hash).len() >= MAX_TOKENS {
            return Err(RequestError::Refused(format!("there can be at most {MAX_TOKENS} tokens")));
        }

        let token = random_token()
            .ok_or_else(|| RequestError::Unavailable("the system has no randomness".to_owned()))?;
        let view = TokenView {
            name,
            scope,
            limits,
            created: clock::rfc3339(clock::now()),
            created_by: requester.name.as_deref().unwrap_or_default().to_owned(),
        };
        let mut batch = Batch::default();
        batch.token(&view.name, Some(&store(hash(&token), view.clone())));
        let rights = format!("scope {scope}; {}", view.limits.describe());
        let event = audit::change(
            requester,
            Action::TokenCreate,
            &view.name,
            rights.trim_end_matches("; "),
        );
        self.scheduler.store(batch, vec![event]).await?;
        lock(&self.by_hash).insert(hash(&token), NamedToken::new(view.clone()));
        self.publish_hashes();
        tracing::info!(by = requester.describe(), token = view.name, "made a token");
        Ok(CreatedToken { token, view })
    }

    /// Revokes the token with this name. Its jobs go on. The future must not be cancelled, or the token
    /// may work until the next restart.
    pub async fn revoke(
        &self,
        name: &str,
        requester: &Requester,
    ) -> Result<TokenView, RequestError> {
        let _turn = self.changes.lock().await;
        requester.revocation.check()?;
        let (hash, NamedToken { view, revocation }) =
            self.find(name).ok_or_else(|| self.no_such_token(name))?;
        let mut batch = Batch::default();
        batch.token(name, None);
        let event = audit::change(requester, Action::TokenRevoke, name, "");
        self.scheduler.store(batch, vec![event]).await?;
        lock(&self.by_hash).remove(&hash);
        revocation.revoke();
        self.publish_hashes();
        tracing::info!(by = requester.describe(), token = name, "revoked a token");
        Ok(view)
    }

    /// Whoever sends `token` from `address`. It must be the bootstrap token or a named one.
    pub fn identify(&self, token: &str, address: IpAddr) -> Result<Requester, RequestError> {
        if let Some(requester) = self.authenticator.identify_bootstrap(token, address) {
            return Ok(requester);
        }
        let named = lock(&self.by_hash).get(&hash(token)).cloned();
        let NamedToken { view, revocation } = named.ok_or_else(Authenticator::wrong_token)?;
        let TokenView { name, scope, limits, .. } = view;
        Ok(Requester {
            name: Some(name.into()),
            scope,
            limits,
            revocation,
            ..Requester::anonymous(address)
        })
    }

    /// A warning, if the state has named tokens and this daemon asks nobody for one.
    pub(crate) fn warning(&self) -> Option<String> {
        let is_unused = !self.authenticator.is_enabled() && !lock(&self.by_hash).is_empty();
        let warning = "there are named tokens, but without --token-file anyone on this machine can do everything";
        is_unused.then(|| warning.to_owned())
    }

    /// The hash and the details of the token with this name.
    fn find(&self, name: &str) -> Option<(String, NamedToken)> {
        let tokens = lock(&self.by_hash);
        let (hash, token) = tokens.iter().find(|(_, token)| token.view.name == name)?;
        Some((hash.clone(), token.clone()))
    }

    fn no_such_token(&self, name: &str) -> RequestError {
        if name == BOOTSTRAP {
            let why = "the bootstrap token cannot be revoked; change the daemon's --token-file, and send it SIGHUP";
            return RequestError::Refused(why.to_owned());
        }
        let tokens = lock(&self.by_hash);
        let suggestion =
            text::suggestion(name, tokens.values().map(|token| token.view.name.as_str()));
        RequestError::Missing(format!(
            "there is no token `{}`; {suggestion}",
            text::one_line(name, 200)
        ))
    }

    fn publish_hashes(&self) {
        self.authenticator.named.send_replace(lock(&self.by_hash).keys().cloned().collect());
    }
}

impl NamedToken {
    fn new(view: TokenView) -> Self {
        Self { view, revocation: Revocation::default() }
    }
}

/// Checks a request's name and limits.
fn check(NewToken { name, scope, limits }: &NewToken) -> Result<(), String> {
    let is_word = name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.@".contains(&byte));
    if !is_word || name.len() > MAX_NAME {
        return Err(format!(
            "name a token with up to {MAX_NAME} letters, digits, `-`, `_`, `.` and `@`, and start with a letter or a digit"
        ));
    }
    // The audit log has these names for others.
    if name == BOOTSTRAP || name == "haggle" {
        return Err(format!("the name `{name}` is reserved"));
    }
    if *scope != Scope::Submit && *limits != JobLimits::default() {
        return Err(
            "only a token of the scope `submit` can be limited to roles, users, queues or a priority"
                .to_owned(),
        );
    }
    for (key, choices) in
        [("role", &limits.roles), ("user", &limits.users), ("queue", &limits.queues)]
    {
        if choices.len() > MAX_CHOICES {
            return Err(format!("a token can be limited to at most {MAX_CHOICES} {key}s"));
        }
        let is_unusable = |choice: &&String| {
            !(1..=MAX_CHOICE_LENGTH).contains(&choice.len())
                || choice
                    .contains(|character: char| character.is_whitespace() || character.is_control())
        };
        if let Some(choice) = choices.iter().find(is_unusable) {
            return Err(format!("`{}` cannot be a {key}", text::one_line(choice, 80)));
        }
    }
    Ok(())
}

fn load(name: String, token: state::Token) -> TokenView {
    let state::Token { roles, users, queues, max_priority, created, created_by, .. } = token;
    let scope = match token.scope {
        state::Scope::Read => Scope::Read,
        state::Scope::Submit => Scope::Submit,
        state::Scope::Admin => Scope::Admin,
    };
    TokenView {
        name,
        scope,
        limits: JobLimits { roles, users, queues, max_priority },
        created,
        created_by,
    }
}

fn store(sha256: String, token: TokenView) -> state::Token {
    let TokenView {
        limits: JobLimits { roles, users, queues, max_priority },
        created,
        created_by,
        ..
    } = token;
    let scope = match token.scope {
        Scope::Read => state::Scope::Read,
        Scope::Submit => state::Scope::Submit,
        Scope::Admin => state::Scope::Admin,
    };
    state::Token { sha256, scope, roles, users, queues, max_priority, created, created_by }
}
