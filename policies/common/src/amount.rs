//! Resource amounts in the settings of `pool` and the job keys of `sticky`.

use haggle_resources::{Scalar, units};
use serde::Deserialize;

/// An amount of a scalar resource, written as a number or as a size such as `"8g"`. A size is
/// converted to MiB.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "Written")]
pub struct Amount {
    /// The amount in thousandths of a unit, as the SDK counts.
    pub thousandths: u64,
}

/// An amount as the user wrote it.
#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a number, or a size such as `8g`")]
enum Written {
    Number(f64),
    Size(String),
}

impl TryFrom<Written> for Amount {
    type Error = String;

    fn try_from(written: Written) -> Result<Self, String> {
        let amount = match written {
            Written::Number(number) => {
                Scalar::try_from(number).map_err(|error| error.to_string())?
            }
            Written::Size(text) => units::mebibytes(&text).map_err(|error| error.to_string())?,
        };
        Ok(Self { thousandths: amount.get() })
    }
}
