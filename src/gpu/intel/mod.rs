//! Intel: Level Zero's events, and its Sysman counters.

mod level_zero;
mod sysman;

use super::counters::CounterSource;
use super::loader::Loader;
use super::timing::LazyEventApi;
use super::vendor::{Diagnosis, Vendor};
pub(crate) use level_zero::{Append, LevelZero};

const LOADER: Loader = Loader {
    setting: "ACCMON_LEVEL_ZERO_LIBRARY",
    names: &["libze_loader.so.1"],
};

pub(super) const VENDOR: Vendor = Vendor {
    api: level_zero::CONVENTIONS.api,
    check_queue: Some(level_zero::check_queue),
    counters: CounterSource {
        prefix: level_zero::CONVENTIONS.prefix,
        discover: sysman::discover,
        knows: |_| false,
        prepare_profiler: || {},
    },
    diagnose,
    tracing: None,
};

pub(crate) static EVENTS: LazyEventApi<LevelZero> =
    LazyEventApi::new("Level Zero timing", LevelZero::load);

fn diagnose() -> Vec<Diagnosis> {
    vec![
        Diagnosis::new(c"Level Zero", LevelZero::load().and_then(|it| it.survey())),
        Diagnosis::new(sysman::NAME, sysman::diagnose()),
    ]
}
