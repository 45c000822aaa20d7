//! AMD: HIP events, rocprofiler's counters, and the kernel driver's files.

mod hip;
mod rocprofiler;
mod sysfs;

use super::counters::CounterSource;
use super::timing::LazyEventApi;
use super::vendor::{Diagnosis, Vendor};
use hip::Hip;

pub(super) const VENDOR: Vendor = Vendor {
    api: hip::CONVENTIONS.api,
    check_queue: None,
    counters: CounterSource {
        prefix: hip::CONVENTIONS.prefix,
        discover: sysfs::discover,
        knows: sysfs::knows,
        prepare_profiler,
    },
    diagnose,
    tracing: None,
};

pub(super) static EVENTS: LazyEventApi<Hip> = LazyEventApi::new("HIP timing", Hip::load);

fn prepare_profiler() {
    if sysfs::diagnose().is_ok() {
        rocprofiler::register();
    }
}

fn diagnose() -> Vec<Diagnosis> {
    // First, since rocprofiler takes no tool once HIP has started.
    let profiler = Diagnosis::new(rocprofiler::NAME, rocprofiler::diagnose());
    vec![
        Diagnosis::new(c"HIP", Hip::load().and_then(|hip| hip.survey())),
        profiler,
        Diagnosis::new(sysfs::NAME, sysfs::diagnose()),
    ]
}
