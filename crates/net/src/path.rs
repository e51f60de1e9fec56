//! Escaping text for use in a URL.

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

/// Percent-encodes `text` for use as one segment of a path, or as a value in a query.
///
/// URL parsers resolve the segments `.` and `..` even when they are percent-encoded, so whoever sends
/// the request must still take care of those two.
pub fn segment(text: &str) -> String {
    utf8_percent_encode(text, NON_ALPHANUMERIC).to_string()
}
