//! GPU trace.

pub(super) fn diagnose() -> Vec<super::Diagnosis> {
    Vec::new()
}
