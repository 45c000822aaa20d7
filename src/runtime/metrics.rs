//! The process-wide state of: metrics.

pub(super) fn start_if_asked() {}

pub(super) fn stop() {}

pub(super) fn forked() {}
