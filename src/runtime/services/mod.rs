//! The parts of the runtime that have threads or vendor state of their own.

pub mod accelerate;
pub mod gpus;
pub mod heap;
mod libtorch;
mod metrics;
pub(super) mod recording;
pub mod resident;
pub mod stacks;
pub mod tracy;

pub use super::lifecycle::exit::finish;

/// Each reads its own settings, and does nothing unless they ask for it.
pub fn start() {
    recording::ancestry::note_use();
    tracy::start_if_asked();
    metrics::start_if_asked();
    gpus::start_if_asked();
    heap::start_if_asked();
    libtorch::start_if_asked(heap::is_on());
    resident::start_if_asked(heap::is_on());
}

/// At exit, before the reports are made. Sources stop before the views that they feed.
pub fn stop() {
    resident::stop();
    libtorch::stop();
    gpus::stop();
    metrics::stop();
    recording::stop();
    tracy::stop();
}

/// At a forked child's first call, since most children only `exec`.
pub fn start_in_child() {
    let is_daemon = recording::ancestry::is_daemon();
    recording::ancestry::note_use();
    recording::start_in_child(is_daemon);
    if is_daemon {
        metrics::start_in_daemon();
    }
}

/// In a forked child, where their threads are gone and their locks may be held for ever.
pub fn forked() {
    accelerate::forked();
    resident::forked();
    gpus::forked();
    metrics::forked();
    recording::ancestry::forked();
    tracy::forked();
}
