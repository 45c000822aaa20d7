//! The process-wide state of: gpu timing.

pub(super) fn stop() {}

pub(super) fn forked() {}
