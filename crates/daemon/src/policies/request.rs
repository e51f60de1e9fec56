//! The policies that an operator asks for, and making a chain of them.

use std::sync::Arc;

use haggle_catalog::Catalog;
use haggle_engine::check_policy;
use haggle_input::config::raised;
use haggle_model::policy::{Chain, ConfiguredPolicy};
use haggle_model::{Options, text};
use haggle_util::RequestError;
use serde_json::Value;

/// The policies that an operator asks for, for one stage.
pub struct SetPolicies {
    /// The policies, in order.
    pub policies: Vec<PolicyArg>,
    /// Settings, each of which goes to those of the policies that take it.
    pub settings: Options,
    /// Limits that replace each policy's own.
    pub limits: Options,
}

/// One policy that an operator asks for.
pub enum PolicyArg {
    /// A stock policy, or one that the config file names.
    Named(String),
    /// A component that the operator has sent.
    Uploaded {
        /// The name of its file, for error messages.
        file: String,
        /// The component.
        bytes: Vec<u8>,
    },
}

impl SetPolicies {
    /// Loads and starts the policies. This may run the compiler, so it blocks.
    pub(super) fn into_chain(self, catalog: &Catalog) -> Result<Chain, RequestError> {
        let mut policies = Vec::new();
        for argument in self.policies {
            policies.push(argument.load(catalog)?);
        }
        for policy in &mut policies {
            policy.limits = raised(policy.limits, &self.limits).map_err(RequestError::unusable)?;
        }
        for (key, value) in &self.settings {
            add_setting(&mut policies, key, value)?;
        }
        let chain: Chain = policies.into_iter().map(Arc::new).collect();
        for policy in &chain {
            check_policy(policy)?;
        }
        Ok(chain)
    }
}

impl PolicyArg {
    fn load(self, catalog: &Catalog) -> Result<ConfiguredPolicy, RequestError> {
        match self {
            Self::Named(name) => {
                catalog.policy(&catalog.written_name(&name)).map_err(RequestError::unusable)
            }
            Self::Uploaded { file, bytes } => match catalog.sandbox.load(&bytes) {
                Ok(component) => Ok(catalog.bare(component)),
                Err(error) => {
                    Err(RequestError::Unusable(format!("{}: {error}", text::one_line(&file, 200))))
                }
            },
        }
    }
}

/// Gives a setting to each of `policies` that takes it. At least one must.
fn add_setting(
    policies: &mut [ConfiguredPolicy],
    key: &str,
    value: &Value,
) -> Result<(), RequestError> {
    let mut is_taken = false;
    for policy in policies.iter_mut() {
        if policy.component.manifest().settings.contains_key(key) {
            policy.settings.insert(key.to_owned(), value.clone());
            is_taken = true;
        }
    }
    if is_taken {
        return Ok(());
    }
    let known = policies.iter().flat_map(|policy| policy.component.manifest().settings.keys());
    let suggestion = text::suggestion(key, known.map(String::as_str));
    let key = text::one_line(key, 128);
    Err(RequestError::Unusable(format!("no policy here has the setting `{key}`; {suggestion}")))
}
