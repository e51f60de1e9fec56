//! [`Remainder`]: what is left of an offer while [`Slice`]s are taken from it.

use crate::Amount;

/// Part of one offered resource.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Slice {
    /// The resource's position in the offer.
    pub index: usize,
    /// How much of the resource the slice takes.
    pub amount: Amount,
}

/// What is left of each resource of an offer. A resource that is used up stays in the list as an
/// empty amount, so the positions of the others never change.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Remainder(Vec<Amount>);

/// Why a slice cannot be taken.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TakeError {
    /// The index is past the end of the offer.
    #[error("the offer has no resource {0}")]
    NoSuchResource(usize),
    /// The slice's amount is more than is left of the resource, or has a different form.
    #[error("it takes {wanted} where {left} is left")]
    NotThere {
        /// The slice's amount.
        wanted: Amount,
        /// What the resource had left.
        left: Amount,
    },
}

impl Remainder {
    /// What is left of each resource, in the offer's order.
    pub fn amounts(&self) -> &[Amount] {
        &self.0
    }

    /// Whether everything has been taken.
    pub fn is_empty(&self) -> bool {
        self.0.iter().all(Amount::is_empty)
    }

    /// Subtracts `slice` from the resource that it refers to. On an error, nothing changes.
    pub fn take(&mut self, slice: &Slice) -> Result<(), TakeError> {
        let left = self.0.get_mut(slice.index).ok_or(TakeError::NoSuchResource(slice.index))?;
        *left = left.checked_sub(&slice.amount).ok_or_else(|| TakeError::NotThere {
            wanted: slice.amount.clone(),
            left: left.clone(),
        })?;
        Ok(())
    }
}

impl FromIterator<Amount> for Remainder {
    fn from_iter<I: IntoIterator<Item = Amount>>(amounts: I) -> Self {
        Self(amounts.into_iter().collect())
    }
}
