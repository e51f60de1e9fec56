//! What `/metrics` shows. Labels are haggle's own fixed words, never a user's.

use haggle_engine::{Decision, PolicyUsage};
use haggle_model::Counts;
use haggle_model::policy::Stage;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

type Counters<const LABELS: usize = 1> = Family<[(&'static str, &'static str); LABELS], Counter>;

pub struct Metrics {
    registry: Registry,
    pub subscribed: Gauge,
    faults: Counters,
    fuel: Counters,
    pub quarantined: Gauge,
    pub(crate) swaps: Counter,
    pub config_errors: Gauge,
    pub rounds: Histogram,
    offers: Counters<2>,
    tasks: Counter,
    instances: Family<[(&'static str, &'static str); 1], Gauge>,
    pub leader: Gauge,
    /// From an offer's arrival until its answer is handed to the connection.
    pub(crate) answers: Histogram,
    pub frameworks: Gauge,
    gateway_offers: Counters<2>,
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
            instances: Family::default(),
            leader: Gauge::default(),
            answers: Histogram::new([
                0.001, 0.002, 0.005, 0.01, 0.02, 0.03, 0.04, 0.05, 0.075, 0.1, 0.25, 1.0, 5.0,
            ]),
            frameworks: Gauge::default(),
            gateway_offers: Family::default(),
        };
        it.registry.register("subscribed", "1 while subscribed to a master", it.subscribed.clone());
        it.registry.register(
            "offers",
            "Offers answered: launched, converted, or declined for a cause",
            it.offers.clone(),
        );
        it.registry.register(
            "gateway_frameworks",
            "Frameworks on record behind the gateway",
            it.frameworks.clone(),
        );
        it.registry.register(
            "gateway_offers",
            "Offers for frameworks under a rule: shown, or declined for a cause",
            it.gateway_offers.clone(),
        );
        it.registry.register("leader", "1 while this daemon leads", it.leader.clone());
        it.registry.register(
            "instances",
            "Jobs' instances that have not ended",
            it.instances.clone(),
        );
        it.registry.register(
            "offer_answer_seconds",
            "Time from an offer's arrival until its answer is handed to the connection",
            it.answers.clone(),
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
        for stage in Stage::all() {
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
    pub fn count(&self, decisions: &[Decision]) {
        for decision in decisions {
            let family =
                if decision.gateway.is_some() { &self.gateway_offers } else { &self.offers };
            let cause = decision.cause().unwrap_or_default();
            family.get_or_create(&[("outcome", decision.outcome_name()), ("cause", cause)]).inc();
            self.tasks.inc_by(decision.outcome.as_ref().map_or(0, |tasks| tasks.len() as u64));
        }
    }

    pub(crate) fn add_usage(&self, usage: &PolicyUsage) {
        let stage = [("stage", usage.stage.name())];
        self.faults.get_or_create(&stage).inc_by(usage.faults.len() as u64);
        self.fuel.get_or_create(&stage).inc_by(usage.fuel);
    }

    pub fn render(&self) -> String {
        let mut text = String::new();
        // Writing to a string cannot fail.
        _ = prometheus_client::encoding::text::encode(&mut text, &self.registry);
        // That is OpenMetrics, where a counter is described without the `_total` of its samples.
        let counters = Vec::from_iter(
            text.lines().filter_map(|it| it.strip_prefix("# TYPE ")?.strip_suffix(" counter")),
        );
        let line = |line: &str| match line.strip_prefix("# ").and_then(|it| it.split(' ').nth(1)) {
            Some(name) if counters.contains(&name) => {
                line.replacen(name, &format!("{name}_total"), 1) + "\n"
            }
            _ => format!("{line}\n"),
        };
        text.lines().filter(|it| *it != "# EOF").map(line).collect()
    }

    pub fn set_tasks(&self, counts: Counts) {
        for (state, tasks) in [
            ("waiting", counts.waiting),
            ("retrying", counts.retrying),
            ("running", counts.running),
        ] {
            self.instances.get_or_create(&[("state", state)]).set(tasks.into());
        }
    }
}
