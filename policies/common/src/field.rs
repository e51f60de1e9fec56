//! Asking for no more of a field than whether an agent has it.

use haggle_sdk::{Field, Interest};

/// Adds to `interest` what shows whether an agent has a value for `field`. Every agent has a hostname,
/// and asking for that would make all the agents look different.
pub fn presence_of(field: &Field, interest: Interest) -> Interest {
    if *field == Field::Hostname { interest } else { interest.field(field) }
}
