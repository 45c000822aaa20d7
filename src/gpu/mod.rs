//! GPU back ends. Each part is generic over a small trait, with a module for each vendor.

#[macro_use]
mod functions;

pub mod counters;
pub mod timing;
pub mod trace;

/// What `accmon doctor` says of one back end.
pub struct Diagnosis {
    pub back_end: &'static str,
    /// What was found, or why the back end is unavailable.
    pub finding: Result<String, String>,
}

pub fn diagnose() -> Vec<Diagnosis> {
    let parts = [timing::diagnose(), trace::diagnose(), counters::diagnose()];
    parts.into_iter().flatten().collect()
}
