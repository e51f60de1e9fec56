use haggle_resources::{Scalar, units};
use serde::Deserialize;

/// Thousandths of a resource, from a number or from a size such as `"8g"`, which is in MiB.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "Written")]
pub struct Amount(pub u64);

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
            Written::Number(number) => Scalar::try_from(number).map_err(|error| error.to_string()),
            Written::Size(text) => units::mebibytes(&text).map_err(|error| error.to_string()),
        };
        amount.map(|amount| Self(amount.get()))
    }
}
