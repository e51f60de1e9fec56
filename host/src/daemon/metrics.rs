//! What `/metrics` shows. Labels are haggle's own fixed words, never a user's.

use haggle_engine::policy::Stage;
use haggle_engine::{Bill, Decision};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

/// Counters with one label.
type Counters = Family<[(&'static str, &'static str); 1], Counter>;

pub(crate) struct Metrics {
    registry: Registry,
    pub(crate) subscribed: Gauge,
    faults: Counters,
    fuel: Counters,
    pub(crate) quarantined: Gauge,
    pub(crate) swaps: Counter,
    pub(crate) config_errors: Gauge,
    pub(crate) rounds: Histogram,
    offers: Counters,
    tasks: Counter,
    pub(crate) frameworks: Gauge,
    passages: Counters,
}

impl Default for Metrics {
    fn default() -> Self {
        let mut it = Self {
            registry: Registry::with_prefix("haggle"),
            subscribed: Gauge::default(),
            faults: Family::default(),
            fuel: Family::default(),
            quarantined: Gauge::default(),
            swaps: Counter::default(),
            config_errors: Gauge::default(),
            rounds: Histogram::new(exponential_buckets(0.0005, 4.0, 8)),
            offers: Family::default(),
            tasks: Counter::default(),
            frameworks: Gauge::default(),
            passages: Family::default(),
        };
        it.registry.register("subscribed", "1 while subscribed to a master", it.subscribed.clone());
        it.registry.register(
            "offers",
            "Offers answered: launched, converted, or the cause of the decline",
            it.offers.clone(),
        );
        it.registry.register(
            "gateway_frameworks",
            "Frameworks on record behind the gateway",
            it.frameworks.clone(),
        );
        it.registry.register(
            "gateway_offers",
            "Offers for frameworks under a rule: shown, or the cause of hiding or refusing",
            it.passages.clone(),
        );
        it.registry.register("tasks_launched", "Tasks launched", it.tasks.clone());
        it.registry.register(
            "round_seconds",
            "Time taken to judge a round of offers",
            it.rounds.clone(),
        );
        it.registry.register(
            "policy_faults",
            "Distinct faults of policies, counted in each round",
            it.faults.clone(),
        );
        it.registry.register("policy_fuel", "Fuel that policies have burnt", it.fuel.clone());
        it.registry.register(
            "policies_quarantined",
            "Policies that were taken out of service for faulting",
            it.quarantined.clone(),
        );
        for stage in Stage::ALL {
            [&it.faults, &it.fuel]
                .into_iter()
                .for_each(|it| _ = it.get_or_create(&[("stage", stage.name())]));
        }
        it.registry.register("policy_swaps", "Swaps of a stage's policies", it.swaps.clone());
        it.registry.register(
            "config_errors",
            "Parts of the config file that are not in force",
            it.config_errors.clone(),
        );
        it
    }
}

impl Metrics {
    pub(crate) fn count(&self, decisions: &[Decision]) {
        for decision in decisions {
            let outcome = decision
                .outcome
                .as_ref()
                .map_or_else(|reason| reason.cause.code(), |_| decision.outcome_name());
            let family = if decision.passage.is_some() { &self.passages } else { &self.offers };
            family.get_or_create(&[("outcome", outcome)]).inc();
            self.tasks.inc_by(decision.outcome.as_ref().map_or(0, |tasks| tasks.len() as u64));
        }
    }

    pub(crate) fn charge(&self, bill: &Bill) {
        let stage = [("stage", bill.stage.name())];
        self.faults.get_or_create(&stage).inc_by(bill.faults.len() as u64);
        self.fuel.get_or_create(&stage).inc_by(bill.fuel);
    }

    pub(crate) fn render(&self) -> String {
        let mut text = String::new();
        // Writing to a string cannot fail.
        _ = prometheus_client::encoding::text::encode(&mut text, &self.registry);
        text
    }
}
