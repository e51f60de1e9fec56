//! The question and the answer of the partition stage. The reservation stage uses them too.

use haggle_resources::{Amount, Slice};

use crate::policy::KindHandle;

/// What is free of one offered resource, shown to a policy because it can serve a need.
#[derive(Clone, Copy, Debug)]
pub struct Source<'a> {
    /// The position of that need among the call's needs.
    pub need: usize,
    /// The kind of the resource.
    pub kind: KindHandle,
    /// The amount that is free.
    pub free: &'a Amount,
}

/// The slices that a policy proposes, or its reason for proposing none. A slice's index is a
/// position among the call's sources.
pub type SliceAnswer = Result<Vec<Slice>, String>;
