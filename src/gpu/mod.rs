//! GPU back ends. `timing` and `counters` are generic over small traits, which each vendor's folder
//! implements.

#[macro_use]
mod functions;

pub(crate) mod amd;
pub mod counters;
pub(crate) mod intel;
pub mod nvidia;
pub mod timing;
mod vendors;

pub use nvidia::trace;

/// What `accmon doctor` says of one back end.
pub struct Diagnosis {
    pub back_end: &'static str,
    /// What was found, or why the back end is unavailable.
    pub finding: Result<String, String>,
}

pub fn diagnose() -> Vec<Diagnosis> {
    use nvidia::{nvml, pm_sampling};
    let timing = [
        (
            "CUDA",
            nvidia::timing::Cuda::load().and_then(|it| it.survey()),
        ),
        ("HIP", amd::hip::Hip::load().and_then(|it| it.survey())),
        (
            "Level Zero",
            intel::level_zero::LevelZero::load().and_then(|it| it.survey()),
        ),
    ];
    let trace = nvidia::trace::diagnose();
    let counters = [
        (nvml::NAME, nvml::diagnose()),
        (pm_sampling::NAME, pm_sampling::diagnose()),
        (amd::rocprofiler::NAME, amd::rocprofiler::diagnose()),
        (amd::sysfs::NAME, amd::sysfs::diagnose()),
        (intel::sysman::NAME, intel::sysman::diagnose()),
    ];
    let counters = counters.map(|(name, finding)| (name.to_str().unwrap_or_default(), finding));
    let diagnosis = |(back_end, finding)| Diagnosis { back_end, finding };
    (timing.map(diagnosis).into_iter())
        .chain(trace)
        .chain(counters.map(diagnosis))
        .collect()
}
