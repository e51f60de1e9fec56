//! Counting one policy's fuel over a round, and charging each call to the job that it is about.
//!
//! A call's *overrun* is the fuel that it uses beyond what `limits.fuel_per_item` gives for its items.
//! The allowances here are in *units* of `limits.fuel`, so raising a policy's limits raises them too.

use foldhash::HashMap;
use haggle_model::JobName;
use haggle_model::policy::{ConfiguredPolicy, Fault, FuelUsed, Limits, PolicyMessage};

/// How far a job may overrun in one turn of a bounded round. It is enough for two calls that run out of
/// fuel, so that one odd agent does not end the turn.
const BOUNDED_TURN_UNITS: u64 = 3;

/// In a short turn, a job may use one unit divided by this.
const SHORT_TURNS_PER_UNIT: u64 = 4;

/// In a bounded round, placing so many tasks earns a job one more unit.
const TASKS_PER_UNIT: u64 = 16;

/// How far a job may overrun for each of its tasks in a round that is not bounded.
const UNBOUNDED_TURN_UNITS: u64 = 16;

/// One job's share of a bounded round, besides `limits.fuel_per_item` for each offer.
const SHARE_UNITS: u64 = 8;

/// How far the calls that are about no one job may overrun in a round.
const OUTSIDE_TURNS_UNITS: u64 = 64;

/// The overrun that a fault is charged, to pay for starting a new instance.
const RESTART_FUEL: u64 = 100_000;

/// About how much fuel a new instance takes to read one byte of its data. A fault is charged this for each
/// byte, besides [`RESTART_FUEL`].
const RESTART_FUEL_PER_DATA_BYTE: u64 = 50;

/// What one policy has used in one round.
pub(crate) struct FuelMeter {
    /// `limits.fuel`, but at least what a restart is charged.
    unit: u64,
    /// `limits.fuel_per_item` for each of the round's offers.
    for_offers: u64,
    is_bounded: bool,
    /// All the fuel that the policy has used.
    used: u64,
    /// The part of `used` that counts against the round's bound.
    charged: u64,
    overrun_outside_turns: u64,
    turn: Option<Turn>,
    /// What has been charged so far to each job whose turn is to go on later.
    interrupted: HashMap<JobName, FuelUsed>,
}

/// What the policy has used on the job whose turn it is.
struct Turn {
    job: JobName,
    /// How many tasks the job has placed in this turn.
    tasks: u64,
    is_short: bool,
    charged: FuelUsed,
    /// The fault of the last call in this turn that had one.
    last_fault: Option<Fault>,
    /// Whether a call was not made, since the job had used up its fuel.
    was_refused: bool,
}

/// A turn in which a call was not made, since the job had used up its fuel.
pub(crate) struct SpentTurn {
    /// The fault, which names the policy and the job.
    pub(crate) message: PolicyMessage,
    /// Whether one of the calls that were made has faulted.
    pub(crate) has_faulted: bool,
}

impl FuelMeter {
    /// A meter for a round of `offer_count` offers.
    pub(super) fn new(limits: Limits, offer_count: usize, is_bounded: bool) -> Self {
        Self {
            unit: limits.fuel.max(RESTART_FUEL),
            for_offers: limits.fuel_per_item.saturating_mul(offer_count as u64),
            is_bounded,
            used: 0,
            charged: 0,
            overrun_outside_turns: 0,
            turn: None,
            interrupted: HashMap::default(),
        }
    }

    pub(crate) fn used(&self) -> u64 {
        self.used
    }

    /// Charges the calls that follow to `job`.
    pub(crate) fn begin_turn(&mut self, job: &JobName) {
        let earlier = if self.interrupted.is_empty() { None } else { self.interrupted.remove(job) };
        self.turn = Some(Turn {
            job: job.clone(),
            tasks: 0,
            is_short: false,
            charged: earlier.unwrap_or_default(),
            last_fault: None,
            was_refused: false,
        });
    }

    /// Notes that the job's next turn goes on from the current one, and gets no fresh allowance.
    pub(crate) fn carry_over_turn(&mut self) {
        if let Some(turn) = self.turn.as_ref().filter(|turn| turn.charged.total > 0) {
            self.interrupted.insert(turn.job.clone(), turn.charged);
        }
    }

    /// Gives the current turn little fuel, so that it hardly delays the round.
    pub(crate) fn shorten_turn(&mut self) {
        if let Some(turn) = &mut self.turn {
            turn.is_short = true;
        }
    }

    /// Notes how many tasks the job has placed in its turn so far.
    pub(crate) fn set_tasks(&mut self, tasks: u32) {
        if let Some(turn) = &mut self.turn {
            turn.tasks = tasks.into();
        }
    }

    /// Ends the turn, and says whether the job has lacked fuel in it.
    pub(crate) fn end_turn(&mut self, policy: &ConfiguredPolicy) -> Option<SpentTurn> {
        let Turn { job, last_fault, was_refused, .. } = self.turn.take()?;
        if !was_refused {
            return None;
        }
        let has_faulted = last_fault.is_some();
        let fault = match last_fault {
            Some(fault) => Fault::JobFuelSpentAfterFault(job, Box::new(fault)),
            None => Fault::JobFuelSpent(job),
        };
        Some(SpentTurn { message: policy.message(&fault.to_string()), has_faulted })
    }

    /// Fails if there is no fuel for one more call.
    pub(super) fn allow_call(&mut self) -> Result<(), Fault> {
        let Some(turn) = &mut self.turn else {
            let is_spent = self.overrun_outside_turns / OUTSIDE_TURNS_UNITS > self.unit;
            return if is_spent { Err(Fault::RoundFuelSpent) } else { Ok(()) };
        };
        let FuelUsed { total, overrun } = turn.charged;
        let is_spent = if turn.is_short {
            total > self.unit / SHORT_TURNS_PER_UNIT
        } else if self.is_bounded {
            let allowance =
                self.unit.saturating_mul(BOUNDED_TURN_UNITS + turn.tasks / TASKS_PER_UNIT);
            overrun > allowance || total > allowance.saturating_add(self.for_offers)
        } else {
            overrun > self.unit.saturating_mul(UNBOUNDED_TURN_UNITS * (1 + turn.tasks))
        };
        if is_spent {
            turn.was_refused = true;
            return Err(Fault::JobFuelSpent(turn.job.clone()));
        }
        Ok(())
    }

    /// Whether a call has been refused in the current turn.
    pub(crate) fn has_turn_lacked_fuel(&self) -> bool {
        self.turn.as_ref().is_some_and(|turn| turn.was_refused)
    }

    /// Whether the job whose turn it is has used its share of the round.
    pub(crate) fn has_turn_used_share(&self) -> bool {
        self.turn.as_ref().is_some_and(|turn| turn.charged.total > self.share())
    }

    /// Whether all the jobs together have used more than so many `shares`.
    pub(crate) fn has_used_shares(&self, shares: u64) -> bool {
        self.charged > self.share().saturating_mul(shares)
    }

    /// Counts the fuel of a question, or of putting a job.
    pub(super) fn charge(&mut self, fuel: FuelUsed) {
        self.used = self.used.saturating_add(fuel.total);
        self.add(fuel);
    }

    /// Counts the fuel of putting agents and kinds. They serve every job, so only the overrun is charged.
    pub(super) fn charge_overrun(&mut self, fuel: FuelUsed) {
        self.used = self.used.saturating_add(fuel.total);
        self.add(FuelUsed { total: fuel.overrun, ..fuel });
    }

    /// Counts the fuel of starting an instance or giving it its data. No job is charged for that, unless
    /// its fault has [made it necessary](Self::charge_fault).
    pub(super) fn count_start(&mut self, fuel: FuelUsed) {
        self.used = self.used.saturating_add(fuel.total);
    }

    /// Charges for replacing an instance that has had `fault`, and that had `data_size` bytes of data.
    pub(super) fn charge_fault(&mut self, fault: &Fault, data_size: usize) {
        let for_data = data_size as u64 * RESTART_FUEL_PER_DATA_BYTE;
        let fuel = RESTART_FUEL + for_data.min(self.unit.saturating_mul(UNBOUNDED_TURN_UNITS));
        self.add(FuelUsed { total: fuel, overrun: fuel });
        if let Some(turn) = &mut self.turn {
            turn.last_fault = Some(fault.clone());
        }
    }

    fn add(&mut self, fuel: FuelUsed) {
        self.charged = self.charged.saturating_add(fuel.total);
        let overrun = match &mut self.turn {
            Some(turn) => {
                turn.charged.total = turn.charged.total.saturating_add(fuel.total);
                &mut turn.charged.overrun
            }
            None => &mut self.overrun_outside_turns,
        };
        *overrun = overrun.saturating_add(fuel.overrun);
    }

    fn share(&self) -> u64 {
        self.unit.saturating_mul(SHARE_UNITS).saturating_add(self.for_offers)
    }
}
