//! The process-wide state of: gpu trace.

pub(super) fn start_if_asked() {}

pub(super) fn stop() {}

pub(super) fn forked() {}

/// CUDA has loaded a copy of the library as its injection; this runs in the copy that is in charge.
pub(super) extern "C" fn injected() {}
