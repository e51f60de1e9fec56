//! Parsing sizes that have a unit, such as `512m` or `2 GiB`.

use crate::Scalar;

/// The error for text that cannot be parsed as a size.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{0}` is not a size; write a number of MiB, or a number and a unit as in `512m` or `2g`")]
pub struct SizeError(String);

/// Reads a size such as `256m`, `1.5 GiB` or `2048` as MiB.
///
/// Every unit is a power of 1024, `GB` included, as in Mesos and Spark. No unit means MiB.
pub fn mebibytes(text: &str) -> Result<Scalar, SizeError> {
    let error = || SizeError(text.to_owned());
    let lower = text.trim().to_ascii_lowercase();
    let unit = lower.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
    let digits = lower.strip_suffix(unit).ok_or_else(error)?;
    let number: f64 = digits.parse().map_err(|_| error())?;
    let power = match unit.trim_start() {
        "b" => -2,
        "k" | "kb" | "ki" | "kib" => -1,
        "" | "m" | "mb" | "mi" | "mib" => 0,
        "g" | "gb" | "gi" | "gib" => 1,
        "t" | "tb" | "ti" | "tib" => 2,
        "p" | "pb" | "pi" | "pib" => 3,
        _ => return Err(error()),
    };
    Scalar::try_from(number * 1024f64.powi(power)).map_err(|_| error())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_the_usual_spellings() {
        for text in ["1536", "1536m", "1536 MB", " 1.5g ", "1.5GiB", "1.5Gi", "1572864k"] {
            assert_eq!(mebibytes(text), Ok(Scalar::whole(1536)), "{text}");
        }
    }

    #[test]
    fn refuses_malformed_and_oversized_sizes() {
        for text in ["", "g", "-1g", "1,5g", "1.2.3", "2 gigs", "1e3", "9999999999p", "１g"] {
            assert!(mebibytes(text).is_err(), "{text}");
        }
    }
}
