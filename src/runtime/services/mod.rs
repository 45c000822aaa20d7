//! The parts of the runtime that have threads or vendor state of their own.

pub mod device_counters;
pub mod gpu_timing;
pub mod gpu_trace;
pub mod heap;
mod metrics;
pub(super) mod recording;
pub mod resident;
pub mod stacks;
pub mod tracy;

/// Each reads its own settings, and does nothing unless they ask for it.
pub fn start() {
    tracy::start_if_asked();
    metrics::start_if_asked();
    gpu_trace::start_if_asked();
    device_counters::start_if_asked();
    heap::start_if_asked();
    resident::start_if_asked(heap::is_on());
}

/// At exit, before the reports are made. Sources stop before the views that they feed.
pub fn stop() {
    resident::stop();
    device_counters::stop();
    gpu_trace::stop();
    gpu_timing::stop();
    metrics::stop();
    tracy::stop();
}

/// In a forked child, where their threads are gone and their locks may be held for ever.
pub fn forked() {
    resident::forked();
    device_counters::forked();
    gpu_trace::forked();
    gpu_timing::forked();
    metrics::forked();
    tracy::forked();
}
