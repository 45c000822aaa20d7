//! The process's GPU timer, counting service and tracers, and their part in start-up, fork and exit.

pub mod counting;
pub mod kept_results;
mod monitor_sink;
mod name_cache;

use std::fmt;
use std::panic::catch_unwind;
use std::sync::OnceLock;

use crate::config::Setting;
use crate::gpu::timing::Timer;
use crate::gpu::{ExitHook, Failure, Result, Sink, nvidia, vendors};
use crate::model::Anomaly;
use crate::os::SavedErrno;
use crate::runtime::lifecycle::start::ensure_started;
use monitor_sink::MonitorSink;

static TIMER: Timer = Timer::new(&MonitorSink, &TIMER_EXIT, ensure_started);
static TIMER_EXIT: ExitHook = ExitHook::new(|| TIMER.stop());

/// The sink, for a call from the host.
pub fn sink() -> &'static dyn Sink {
    ensure_started();
    &MonitorSink
}

/// Fails in a child forked after the first use of a vendor, where that does not work either.
#[inline]
pub fn timer() -> Result<&'static Timer> {
    if TIMER_EXIT.is_inherited() {
        return Err(Failure::unavailable("the GPU cannot be used after fork"));
    }
    Ok(&TIMER)
}

/// The sampling of calls that do not choose their own.
#[inline]
pub fn default_one_in() -> u32 {
    static ONE_IN: OnceLock<u32> = OnceLock::new();
    let parse = |text: &str| {
        let number = text.parse().ok().filter(|&number| number > 0);
        number.ok_or("expected a whole number from 1")
    };
    *ONE_IN.get_or_init(|| {
        let setting = Setting::read("ACCMON_GPU_ONE_IN");
        setting
            .and_then(|setting| setting.parse(parse))
            .unwrap_or(1)
    })
}

pub fn misused(detail: fmt::Arguments) {
    sink().complain(Anomaly::BadArgument, detail);
}

/// CUDA has loaded a copy of the library as its injection; this runs in the copy that is in charge.
pub(in crate::runtime) extern "C" fn injected() {
    let _errno = SavedErrno::save();
    _ = catch_unwind(super::libtorch::cuda_is_starting);
    _ = catch_unwind(|| nvidia::trace::start_as_injection(sink()));
}

pub(super) fn start_if_asked() {
    vendors::tracers().for_each(|tracer| (tracer.start_if_asked)(&MonitorSink));
    counting::start_if_asked();
}

pub(super) fn stop() {
    counting::stop();
    vendors::tracers().for_each(|tracer| (tracer.stop)());
    if TIMER_EXIT.is_claimed_here() {
        TIMER.stop();
    }
}

pub(super) fn forked() {
    counting::forked();
    vendors::tracers().for_each(|tracer| (tracer.forked)());
    TIMER_EXIT.forked();
}
