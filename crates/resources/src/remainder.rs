use crate::Amount;

/// Part of one offered resource.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Slice {
    /// The resource's position in the offer.
    pub index: usize,
    /// How much of it.
    pub amount: Amount,
}

/// What is left of each resource of an offer. Positions never shift: a spent one stays, empty.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Remainder(Vec<Amount>);

/// Why a slice cannot be taken.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TakeError {
    /// The index is past the end of the offer.
    #[error("the offer has no resource {0}")]
    NoSuchResource(usize),
    /// The amount is more than is left, or of another form.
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

    /// Takes `slice` out. On an error nothing changes.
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
