//! The figures of one or two configs side by side, each with its spread between seeds.

use std::collections::BTreeSet;

use haggle_model::QueueName;
use serde::Serialize;

use crate::forecast::{Forecast, Fractions, QueueResult};
use crate::runs::Forecasts;
use crate::units::Unit;

/// One figure of a queue: its path in the queue's JSON, its name in words, its unit and its value.
type QueueFigure = (&'static str, &'static str, Unit, fn(&QueueResult) -> f64);

const QUEUE_FIGURES: [QueueFigure; 8] = [
    ("tasks_started", "tasks started", Unit::Count, |queue| queue.tasks_started as f64),
    ("tasks_waiting", "tasks left waiting", Unit::Count, |queue| queue.tasks_waiting as f64),
    ("preemptions", "tasks preempted", Unit::Count, |queue| queue.preemptions as f64),
    ("used.cpus", "cpus used, mean", Unit::Count, |queue| {
        queue.used.get("cpus").map_or(0.0, |cpus| cpus.to_f64())
    }),
    ("share", "share, mean", Unit::Fraction, |queue| queue.share),
    ("share_at_end", "share at the end", Unit::Fraction, |queue| queue.share_at_end),
    ("wait_seconds.mean", "wait, mean", Unit::Seconds, |queue| queue.wait_seconds.mean),
    ("wait_seconds.max", "wait, longest", Unit::Seconds, |queue| queue.wait_seconds.max),
];

/// The figures of one config, or of two.
#[derive(Debug, Serialize)]
pub struct Comparison {
    /// How many seeds each config was run under.
    pub seeds: usize,
    /// The figures, in the order in which they are shown.
    pub figures: Vec<Figure>,
}

/// One figure under each config.
#[derive(Debug, Serialize)]
pub struct Figure {
    /// The figure's path in a forecast's JSON, such as `wait_seconds.mean`.
    pub figure: String,
    /// The figure's name in words.
    #[serde(skip)]
    pub label: String,
    #[serde(skip)]
    unit: Unit,
    /// The figure under the first config.
    pub config: Spread,
    /// The figure under the second config, if there is one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub against: Option<Spread>,
    /// Whether the two means differ by no more than their margins together. It takes two configs and at
    /// least two seeds to tell.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub within_spread: Option<bool>,
}

/// One figure of one config, over all the seeds.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Spread {
    mean: f64,
    /// Two standard errors of the mean.
    margin: f64,
    min: f64,
    max: f64,
}

/// Gathers the figures of a [`Comparison`].
struct Builder<'a> {
    config: &'a Forecasts,
    against: Option<&'a Forecasts>,
    figures: Vec<Figure>,
}

impl Comparison {
    /// The figures of `config`, beside those of `against` if that is given.
    pub fn new(config: &Forecasts, against: Option<&Forecasts>) -> Self {
        let mut builder = Builder { config, against, figures: Vec::new() };
        builder.add("tasks_started", "Tasks started", Unit::Count, |run| run.tasks_started as f64);
        builder.add("tasks_waiting", "Tasks left waiting", Unit::Count, |run| {
            run.tasks_waiting as f64
        });
        builder.add_unless_zero("tasks_refused", "Tasks refused", Unit::Count, |run| {
            run.tasks_refused as f64
        });
        builder.add("makespan_seconds", "Makespan", Unit::Seconds, |run| run.makespan_seconds);
        if builder.runs().any(|run| run.tasks_started > 0) {
            builder
                .add("wait_seconds.mean", "Wait, mean", Unit::Seconds, |run| run.wait_seconds.mean);
            builder
                .add("wait_seconds.p50", "Wait, median", Unit::Seconds, |run| run.wait_seconds.p50);
            builder.add("wait_seconds.p95", "Wait, 95th percentile", Unit::Seconds, |run| {
                run.wait_seconds.p95
            });
            builder.add("wait_seconds.max", "Wait, longest", Unit::Seconds, |run| {
                run.wait_seconds.max
            });
        }
        builder.add_by_resource("utilization", "used, mean", |run| &run.utilization);
        builder.add_by_resource("peak_utilization", "used, peak", |run| &run.peak_utilization);
        builder.add_by_resource("stranded", "stranded, mean", |run| &run.stranded);
        builder
            .add_by_resource("stranded_at_end", "stranded at the end", |run| &run.stranded_at_end);
        builder.add_unless_zero("preemptions", "Tasks preempted", Unit::Count, |run| {
            run.preemptions as f64
        });
        builder.add_queues();
        builder.add("offers", "Offers", Unit::Count, |run| run.offers as f64);
        builder.add("declines", "Offers declined", Unit::Count, |run| run.declines as f64);
        builder.add("faults", "Policy faults", Unit::Count, |run| run.faults as f64);
        builder.add("fuel", "Policy fuel", Unit::Fuel, |run| run.fuel as f64);
        Self { seeds: config.all().count(), figures: builder.figures }
    }

    /// A sentence on how to read the figures, if there were several seeds or configs.
    pub fn legend(&self) -> Option<String> {
        let has_two_configs = self.figures.iter().any(|figure| figure.against.is_some());
        match (self.seeds, has_two_configs) {
            (1, false) => None,
            (1, true) => Some("With one seed, a difference may be chance.".to_owned()),
            (seeds, _) => {
                Some(format!("Each figure is the mean over {seeds} seeds ± two standard errors."))
            }
        }
    }
}

impl Figure {
    /// The figure under each config, as in `12.4 s ± 0.3 s`.
    pub fn cells(&self) -> Vec<String> {
        let cell = |Spread { mean, margin, .. }| {
            if margin > 0.0 {
                format!("{} ± {}", self.unit.show(mean), self.unit.show(margin))
            } else {
                self.unit.show(mean)
            }
        };
        [self.config].into_iter().chain(self.against).map(cell).collect()
    }

    /// How the second config differs from the first, as in `-23%` or `+2%, within the spread`.
    pub fn difference(&self) -> Option<String> {
        let (first, second) = (self.config.mean, self.against?.mean);
        if first == second {
            return Some("none".to_owned());
        }
        let sign = if second > first { '+' } else { '-' };
        let size = (second - first).abs();
        let size = match self.unit {
            Unit::Fraction => format!("{:.1} points", 100.0 * size),
            unit if first == 0.0 => unit.show(size),
            _ => Unit::Fraction.show(size / first),
        };
        let caveat = if self.within_spread == Some(true) { ", within the spread" } else { "" };
        Some(format!("{sign}{size}{caveat}"))
    }
}

impl Spread {
    fn of(forecasts: &Forecasts, figure: impl Fn(&Forecast) -> f64) -> Self {
        let values: Vec<f64> = forecasts.all().map(figure).collect();
        let min = values.iter().copied().fold(f64::INFINITY, f64::min);
        let max = values.iter().copied().fold(0.0, f64::max);
        if min >= max {
            return Self { mean: max, margin: 0.0, min: max, max };
        }
        let count = values.len() as f64;
        let mean = values.iter().sum::<f64>() / count;
        let variance =
            values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / (count - 1.0);
        Self { mean, margin: 2.0 * (variance / count).sqrt(), min, max }
    }
}

impl Builder<'_> {
    fn add(&mut self, path: &str, label: &str, unit: Unit, figure: impl Fn(&Forecast) -> f64) {
        let config = Spread::of(self.config, &figure);
        let against = self.against.map(|forecasts| Spread::of(forecasts, &figure));
        let within_spread = match against {
            Some(against) if !self.config.further.is_empty() => {
                Some((config.mean - against.mean).abs() <= config.margin + against.margin)
            }
            _ => None,
        };
        self.figures.push(Figure {
            figure: path.to_owned(),
            label: label.to_owned(),
            unit,
            config,
            against,
            within_spread,
        });
    }

    fn add_unless_zero(
        &mut self,
        path: &str,
        label: &str,
        unit: Unit,
        figure: impl Fn(&Forecast) -> f64,
    ) {
        if self.runs().any(|run| figure(run) > 0.0) {
            self.add(path, label, unit, figure);
        }
    }

    /// Adds a figure for each resource of which `fractions` has more than none in some run.
    fn add_by_resource(&mut self, path: &str, label: &str, fractions: fn(&Forecast) -> &Fractions) {
        let names: BTreeSet<String> =
            self.runs().flat_map(|run| fractions(run).keys().cloned()).collect();
        for name in names {
            let figure = |run: &Forecast| fractions(run).get(&name).copied().unwrap_or(0.0);
            self.add_unless_zero(
                &format!("{path}.{name}"),
                &format!("{name} {label}"),
                Unit::Fraction,
                figure,
            );
        }
    }

    /// Adds the figures of each queue that has work in some run, if there are several such queues.
    fn add_queues(&mut self) {
        let queues = self.runs().flat_map(|run| &run.queues);
        let with_work =
            queues.filter(|(_, queue)| queue.tasks_started > 0 || queue.tasks_waiting > 0);
        let names: BTreeSet<QueueName> = with_work.map(|(name, _)| name.clone()).collect();
        if names.len() < 2 {
            return;
        }
        for name in names {
            for (path, label, unit, figure) in QUEUE_FIGURES {
                self.add_unless_zero(
                    &format!("queues.{name}.{path}"),
                    &format!("Queue {name}: {label}"),
                    unit,
                    |run| run.queues.get(&name).map_or(0.0, figure),
                );
            }
        }
    }

    fn runs(&self) -> impl Iterator<Item = &Forecast> {
        [self.config].into_iter().chain(self.against).flat_map(Forecasts::all)
    }
}
