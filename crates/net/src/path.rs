//! Putting text into the path of a URL.

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

/// `text` as one part of a route.
pub fn segment(text: &str) -> String {
    utf8_percent_encode(text, NON_ALPHANUMERIC).to_string()
}
