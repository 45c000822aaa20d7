//! GPU timing.

pub(super) fn diagnose() -> Vec<super::Diagnosis> {
    Vec::new()
}
