//! Any properties file is refused, or makes jobs, without a panic.
#![no_main]

use haggle_spark::{Dispatcher, Properties};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Ok(properties) = Properties::parse(text) else { return };
    properties.warnings().for_each(drop);
    for job in [haggle_spark::coarse(&properties), haggle_spark::fine(&properties, 2)]
        .into_iter()
        .flatten()
    {
        assert!(job.placement.needs.iter().all(|need| !need.to_string().is_empty()));
    }
    _ = Dispatcher::new(properties);
});
