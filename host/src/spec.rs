//! A mounted policy as the state and recordings hold it.

use std::sync::Arc;

use anyhow::Result;
use haggle_engine::policy::{Component, Limits, Mount, Options, masked};
use serde::{Deserialize, Serialize, Serializer};
use serde_json::json;

use crate::catalog::stock_name;

/// A [`Mount`], with a reference in place of its component.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Spec {
    name: Arc<str>,
    code: Code,
    settings: Options,
    weight: f64,
    soft: bool,
    #[serde(serialize_with = "unless_default")]
    limits: Limits,
    quarantined: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Code {
    /// By name, so that a new haggle brings its fixes with it.
    Stock(String),
    /// A component that is stored beside it.
    Digest(String),
}

impl Spec {
    /// For the state.
    pub(crate) fn of(mount: &Mount) -> Self {
        let Mount { name, component, settings, weight, soft, limits, quarantined } = mount.clone();
        let code = match stock_name(&*component) {
            Some(name) => Code::Stock(name.to_owned()),
            None => Code::Digest(component.digest().to_owned()),
        };
        Self { name, code, settings, weight, soft, limits, quarantined }
    }

    /// For a recording, which must run the very same code, and keeps no secrets.
    pub(crate) fn recorded(mount: &Mount) -> Self {
        let code = Code::Digest(mount.component.digest().to_owned());
        Self { code, settings: masked(&mount.settings), ..Self::of(mount) }
    }

    pub(crate) fn mount(
        self,
        find: impl Fn(&Code) -> Result<Arc<dyn Component>>,
    ) -> Result<Arc<Mount>> {
        let Self { name, code, settings, weight, soft, limits, quarantined } = self;
        Ok(Arc::new(Mount {
            name,
            component: find(&code)?,
            settings,
            weight,
            soft,
            limits,
            quarantined,
        }))
    }
}

/// If defaults were stored, a haggle that raises one would take that for an edit of the config file,
/// and undo what `policy set` has done since.
fn unless_default<S: Serializer>(limits: &Limits, out: S) -> Result<S::Ok, S::Error> {
    let (own, defaults) = (json!(limits), json!(Limits::default()));
    let entries = own.as_object().into_iter().flatten();
    out.collect_map(entries.filter(|(key, value)| defaults.get(key) != Some(value)))
}
