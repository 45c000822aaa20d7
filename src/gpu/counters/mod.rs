//! GPU counters.

pub(super) fn diagnose() -> Vec<super::Diagnosis> {
    Vec::new()
}
