//! Tracing all that a CUDA device does, through CUPTI's activity records.

#[allow(dead_code)]
pub(crate) mod library;

pub(super) fn diagnose() -> Vec<super::Diagnosis> {
    Vec::new()
}
