//! NVIDIA: CUDA events, CUPTI's tracing and PM sampling, and NVML.

mod cuda_devices;
mod cupti_search;
mod driver;
mod nvml;
mod pm_sampling;
mod timing;
pub mod trace;

use super::counters::CounterSource;
use super::timing::LazyEventApi;
use super::vendor::{Diagnosis, Vendor};
use timing::Cuda;

pub(super) const VENDOR: Vendor = Vendor {
    api: timing::CONVENTIONS.api,
    check_queue: None,
    counters: CounterSource {
        prefix: timing::CONVENTIONS.prefix,
        discover: cuda_devices::discover,
        knows: |name| nvml::knows(name) || pm_sampling::knows(name),
        prepare_profiler: || {},
    },
    diagnose,
    tracing: Some(trace::TRACING),
};

pub(super) static EVENTS: LazyEventApi<Cuda> = LazyEventApi::new("CUDA timing", Cuda::load);

fn diagnose() -> Vec<Diagnosis> {
    vec![
        Diagnosis::new(c"CUDA", timing::diagnose()),
        Diagnosis::new(c"CUPTI", trace::diagnose()),
        Diagnosis::new(nvml::NAME, nvml::diagnose()),
        Diagnosis::new(pm_sampling::NAME, pm_sampling::diagnose()),
    ]
}
