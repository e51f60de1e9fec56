//! Reading the body of a swap, as [`Swap`](haggle_api::Swap) writes it.
//!
//! It may be large, since it carries components. JSON can take fifty times its size once parsed, so
//! each of the other parts is measured before it is.

use std::borrow::Cow;
use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine};
use haggle_daemon::{PolicyArg, SetPolicies};
use haggle_input::MAX_DOCUMENT;
use haggle_model::Options;
use haggle_model::policy::{Policies, PolicyError};
use haggle_util::RequestError;
use serde::de::{SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, de};
use serde_json::value::RawValue;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Request<'a> {
    #[serde(borrow, deserialize_with = "chain")]
    policies: Vec<&'a RawValue>,
    #[serde(borrow)]
    settings: Option<&'a RawValue>,
    #[serde(borrow)]
    limits: Option<&'a RawValue>,
    #[serde(default)]
    force: bool,
}

#[derive(Deserialize)]
#[serde(expecting = "a name, or an object with `file` and `base64`")]
struct Upload<'a> {
    file: String,
    #[serde(borrow)]
    base64: Cow<'a, str>,
}

/// The policies that are asked for, and whether the swap is forced.
pub(super) fn parse(body: &[u8]) -> Result<(SetPolicies, bool), RequestError> {
    let text = haggle_input::decode(body).map_err(RequestError::unusable)?;
    let Request { policies, settings, limits, force } =
        serde_json::from_str(&text).map_err(RequestError::unusable)?;
    let order = SetPolicies {
        policies: policies.into_iter().map(choice).collect::<Result<_, _>>()?,
        settings: options("settings", settings)?,
        limits: options("limits", limits)?,
    };
    Ok((order, force))
}

fn choice(json: &RawValue) -> Result<PolicyArg, RequestError> {
    if json.get().starts_with('"') {
        return serde_json::from_str(json.get())
            .map(PolicyArg::Named)
            .map_err(RequestError::unusable);
    }
    let Upload { file, base64 } =
        serde_json::from_str(json.get()).map_err(RequestError::unusable)?;
    let bytes = BASE64_STANDARD.decode(&*base64).map_err(RequestError::unusable)?;
    Ok(PolicyArg::Uploaded { file, bytes })
}

fn options(key: &str, json: Option<&RawValue>) -> Result<Options, RequestError> {
    let json = json.map_or("{}", RawValue::get);
    if json.len() > MAX_DOCUMENT {
        let limit = MAX_DOCUMENT >> 20;
        return Err(RequestError::TooLarge(format!("`{key}` is over the limit of {limit} MiB")));
    }
    serde_json::from_str(json).map_err(|error| RequestError::Unusable(format!("`{key}`: {error}")))
}

/// Reads a list, and gives up as soon as it is too long for a chain.
fn chain<'a, D: Deserializer<'a>>(input: D) -> Result<Vec<&'a RawValue>, D::Error> {
    struct Chain;

    impl<'a> Visitor<'a> for Chain {
        type Value = Vec<&'a RawValue>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a list of policies")
        }

        fn visit_seq<A: SeqAccess<'a>>(self, mut list: A) -> Result<Self::Value, A::Error> {
            let mut policies = Vec::new();
            while let Some(policy) = list.next_element()? {
                if policies.len() == Policies::MAX_CHAIN {
                    return Err(de::Error::custom(PolicyError::TooMany));
                }
                policies.push(policy);
            }
            Ok(policies)
        }
    }

    input.deserialize_seq(Chain)
}
