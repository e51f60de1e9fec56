//! What the tests stand on.

pub(crate) mod framework;
pub(crate) mod hostile;
pub(crate) mod process;
pub(crate) mod registry;
pub(crate) mod secured;
pub(crate) mod signing;
pub(crate) mod storm;
pub(crate) mod tls;
pub(crate) mod world;

use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use haggle_catalog::{Catalog, Overrides};
use haggle_input::config::Config;
use haggle_model::policy::Policies;
use haggle_sandbox::Sandbox;

/// Where compiled components are kept, for every test and every process that one starts.
pub(crate) const CACHE: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/compiled");

pub(crate) fn tests_folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests").canonicalize().unwrap()
}

pub(crate) fn fixture(path: &str) -> String {
    tests_folder().join("fixtures").join(path).to_str().unwrap().to_owned()
}

/// The path of the component that misbehaves on request.
pub(crate) fn rogue() -> String {
    fixture("components/rogue.wasm")
}

pub(crate) fn catalog(config: &str) -> Catalog {
    static SANDBOX: LazyLock<Arc<Sandbox>> = LazyLock::new(|| {
        Arc::new(Sandbox::new(env!("CARGO_BIN_EXE_haggle").into(), [CACHE.into()]).unwrap())
    });
    let config = Config::parse(&config.replace("ROGUE", &rogue())).unwrap();
    Catalog::new(SANDBOX.clone(), config, Default::default())
}

/// The policies of a config file, in which `ROGUE` stands for that component's path.
pub(crate) fn policies(config: &str) -> Arc<Policies> {
    Arc::new(catalog(config).policies(&Overrides::default()).unwrap())
}

/// Tries until there is an answer. The limit only keeps a failure from hanging.
#[track_caller]
pub(crate) fn eventually<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(answer) = attempt() {
            return answer;
        }
        assert!(start.elapsed() < Duration::from_secs(150), "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(50));
    }
}

#[track_caller]
pub(crate) fn until(what: &str, mut holds: impl FnMut() -> bool) {
    eventually(what, || holds().then_some(()));
}

#[track_caller]
pub(crate) fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "`{part}` is not in:\n{text}");
}

/// The value of one `series`, such as `up{job="a"}`, in Prometheus' text.
#[track_caller]
pub(crate) fn metric(text: &str, series: &str) -> f64 {
    let value = text.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' '));
    value.unwrap_or_else(|| panic!("`{series}` is not in:\n{text}")).parse().unwrap()
}

/// A CEL expression that takes more fuel than one call has by default.
pub(crate) fn endless_cel() -> String {
    let items: Vec<u32> = (0..30).collect();
    format!("{items:?}.all(a, {items:?}.all(b, {items:?}.all(c, a + b + c >= 0)))")
}
