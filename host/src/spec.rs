//! Converting between policies and the form in which the state holds them.

use haggle_engine::policy::ConfiguredPolicy;
use haggle_formats::policy::{ComponentRef, StoredPolicy};

use crate::catalog::stock_name;

/// `policy` as the state holds it.
pub(crate) fn stored_policy(policy: &ConfiguredPolicy) -> StoredPolicy {
    let code = match stock_name(&*policy.component) {
        Some(name) => ComponentRef::Stock(name.to_owned()),
        None => ComponentRef::Digest(policy.component.digest().to_owned()),
    };
    StoredPolicy::for_state(policy, code)
}
