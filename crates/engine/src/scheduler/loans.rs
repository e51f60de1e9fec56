//! Reserving and releasing on the offers of frameworks behind the gateway.
//!
//! The holdings are the scheduler's whichever offer they were made on, so they outlive a framework,
//! and a pool's total holds however many frameworks share its role.

use std::collections::BTreeSet;
use std::sync::Arc;

use haggle_mesos::Offer;
use haggle_mesos::proto::OfferId;
use haggle_mesos::proto::offer::Operation;

use super::{RoundState, Scheduler};
use crate::round::Proposal;
use crate::{Decision, Snapshot, Timestamp};

/// A framework's offers, for the reservation policies to see first.
#[derive(Debug)]
pub struct Loan {
    pub(crate) offers: Vec<Offer>,
    /// The framework's principal, which Mesos wants on whatever is reserved through it.
    pub(crate) principal: Option<String>,
    /// The policies that may reserve on them.
    pub(crate) policies: Vec<Arc<str>>,
}

/// Each offer of a [`Loan`], and what is to be done on it.
pub type Repayment = Vec<(OfferId, Vec<Operation>)>;

/// The loan that a round is about.
pub(super) struct Borrowed {
    number: u64,
    principal: Option<String>,
    repayment: Repayment,
}

impl Scheduler {
    /// Takes a loan. Its repayment comes in an [`Output`](super::Output), under the caller's `number`.
    pub fn borrow(&mut self, number: u64, loan: Loan) {
        self.loans.push_back((number, loan));
    }

    /// The roles in which frameworks should lend their offers.
    pub fn wanted_roles(&self) -> BTreeSet<String> {
        self.holdings.wanted_roles(self.framework.paused).map(str::to_owned).collect()
    }

    /// A round over the oldest loan, in which no job takes part.
    pub(super) fn poll_loan(&mut self, now: Timestamp) -> Option<Snapshot> {
        let (number, Loan { offers, principal, policies }) = self.loans.pop_front()?;
        let (mut repayment, mut spare) = (Repayment::new(), Vec::new());
        for offer in offers {
            match self.pending_operations(now, &offer) {
                none if none.is_empty() => spare.push(offer),
                operations => self.repay(now, offer, operations, &mut repayment),
            }
        }
        self.borrowed = Some(Borrowed { number, principal, repayment });
        self.round = RoundState::UnderWay;
        let mut holdings = self.holdings_snapshot(now, false);
        holdings.appetites.retain(|(policy, _)| policies.contains(policy));
        Some(Snapshot {
            now,
            policies: self.policies.clone(),
            streaks: vec![0; spare.len()],
            offers: spare,
            pending_jobs: Vec::new(),
            holdings,
            ports: None,
        })
    }

    pub(super) fn settle_loan(
        &mut self,
        now: Timestamp,
        mut borrowed: Borrowed,
        offers: Vec<Offer>,
        proposals: Vec<Proposal>,
    ) {
        let mut operations = vec![Vec::new(); offers.len()];
        for proposal in proposals {
            if let Some((offer, operations)) =
                offers.get(proposal.offer).zip(operations.get_mut(proposal.offer))
            {
                operations.extend(self.reserve(
                    now,
                    offer,
                    proposal,
                    borrowed.principal.as_deref(),
                ));
            }
        }
        for (offer, operations) in offers.into_iter().zip(operations) {
            self.repay(now, offer, operations, &mut borrowed.repayment);
        }
        self.output.repayments.push((borrowed.number, borrowed.repayment));
    }

    fn repay(
        &mut self,
        now: Timestamp,
        offer: Offer,
        operations: Vec<Operation>,
        repayment: &mut Repayment,
    ) {
        repayment.push((offer.id().clone(), operations.clone()));
        if !operations.is_empty() {
            self.output.decisions.push(Decision::converted(
                now,
                offer,
                operations,
                self.policies.clone(),
            ));
        }
    }
}
