//! Who asked for CUDA tracing, and how it ends. CUPTI has one client in a process, and its buffer
//! callbacks take no context, so this state is static.

use std::fmt::Display;
use std::path::Path;
use std::sync::OnceLock;
use std::time::Duration;

use portable_atomic::{AtomicBool, Ordering};

use super::cupti::ANOTHER_PROFILER;
use super::tracer::Tracer;
use super::{TraceMode, callbacks, flusher};
use crate::config::Setting;
use crate::gpu::nvidia::driver::Driver;
use crate::gpu::vendor::Tracing;
use crate::gpu::{Failure, Problem, Result, Sink};
use crate::os::lock::Lock;
use crate::os::memory;
use crate::os::output::say;

pub(super) const SETTING: &str = "ACCMON_CUDA";

pub const TRACING: Tracing = Tracing {
    start_if_asked,
    labels_are_used: || _ = open_tracer().map(Tracer::watch_launches),
    stop,
    forked,
};

const TOO_LATE: Failure = Failure::plain(
    Problem::WrongTraceMode,
    "whole-graph mode must start before CUDA does: CUPTI crashes on graphs older than it",
);
const OTHER_MODE: Failure = Failure::plain(
    Problem::WrongTraceMode,
    "tracing has already started in the other mode",
);

pub(super) static TRACER: OnceLock<Tracer> = OnceLock::new();
/// Held while CUPTI is being switched, and never taken by its callbacks.
static CONTROL: Lock<TraceControl> = Lock::new(TraceControl {
    mode: None,
    starts: 0,
    for_whole_run: false,
});
static REPORTS_KERNELS: AtomicBool = AtomicBool::new(false);
static ATTACHED: AtomicBool = AtomicBool::new(false);
/// After exit, a fork or a fatal error of CUPTI's, it is never called again.
static CLOSED: AtomicBool = AtomicBool::new(false);

struct TraceControl {
    /// Set once CUPTI is ours.
    mode: Option<TraceMode>,
    /// Calls to [`start`] that have not been ended.
    starts: u64,
    for_whole_run: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Asker {
    Program,
    Setting,
    /// CUDA is starting, so it has no graphs yet and must not be called.
    Injection,
}

/// Whether CUPTI will report a CUDA kernel that is launched now.
pub fn reports_kernels() -> bool {
    REPORTS_KERNELS.load(Ordering::Relaxed)
}

pub(super) fn open_tracer() -> Option<&'static Tracer> {
    TRACER.get().filter(|_| !CLOSED.load(Ordering::Acquire))
}

/// Says whether it was open.
pub(super) fn close() -> bool {
    REPORTS_KERNELS.store(false, Ordering::Relaxed);
    ATTACHED.store(false, Ordering::Relaxed);
    !CLOSED.swap(true, Ordering::AcqRel)
}

pub(super) fn report_unavailable(sink: &dyn Sink, cause: &dyn Display) {
    sink.report_unavailable("", "CUPTI", cause);
}

/// Whether the program has initialised CUDA, and so may have graphs already.
fn cuda_has_started() -> bool {
    Driver::loaded().is_some_and(|driver| driver.has_started())
}

pub fn start(sink: &'static dyn Sink, mode: TraceMode) -> Result<()> {
    start_for(sink, Asker::Program, mode)
}

fn start_for(sink: &'static dyn Sink, asker: Asker, mode: TraceMode) -> Result<()> {
    if CLOSED.load(Ordering::Acquire) {
        return Err(Failure::unavailable(
            "tracing has ended with a fork, an exit or a fault in CUPTI",
        ));
    }
    let mut control = CONTROL
        .lock()
        .ok_or_else(|| Failure::unavailable("tracing is starting"))?;
    let tracer = match (control.mode, TRACER.get()) {
        (Some(current), _) if current != mode => return Err(OTHER_MODE),
        (Some(_), Some(tracer)) => tracer,
        _ if mode == TraceMode::WholeGraphs && asker != Asker::Injection && cuda_has_started() => {
            return Err(TOO_LATE);
        }
        _ => attach(sink, asker, mode).inspect_err(|failure| report_unavailable(sink, failure))?,
    };
    control.mode = Some(mode);
    if !reports_kernels() {
        (tracer.start_work()).inspect_err(|failure| report_unavailable(sink, failure))?;
        REPORTS_KERNELS.store(true, Ordering::Relaxed);
    }
    control.starts += u64::from(asker == Asker::Program);
    control.for_whole_run |= asker != Asker::Program;
    Ok(())
}

fn attach(sink: &'static dyn Sink, asker: Asker, mode: TraceMode) -> Result<&'static Tracer> {
    // The profiler that the program runs under has yet to claim CUPTI, and must find it free.
    if asker != Asker::Injection && injection_is_ours() == Some(false) && !cuda_has_started() {
        return Err(ANOTHER_PROFILER);
    }
    if !memory::has_headroom(16 << 20) {
        return Err(Failure::unavailable("no memory to load CUPTI"));
    }
    let tracer = match TRACER.get() {
        Some(tracer) => tracer,
        None => {
            let loaded = Tracer::load(sink)?;
            TRACER.get_or_init(|| loaded)
        }
    };
    flusher::start()?;
    tracer.attach(mode, callbacks::CALLBACKS)?;
    flusher::flush_steadily_and_at_exit();
    ATTACHED.store(true, Ordering::Relaxed);
    Ok(tracer)
}

/// Ends one [`start`]. Memory is still followed, since a missed free would never be put right.
pub fn end() {
    const PATIENCE: Duration = Duration::from_secs(1);
    let Some(tracer) = open_tracer() else { return };
    let Some(mut control) = CONTROL.lock().filter(|control| control.starts > 0) else {
        return;
    };
    control.starts -= 1;
    flusher::flush(PATIENCE);
    if control.starts == 0 && !control.for_whole_run {
        REPORTS_KERNELS.store(false, Ordering::Relaxed);
        tracer.stop_work();
    }
}

/// Waits until the work launched so far has been reported. False if `patience` ran out first.
pub fn flush(patience: Duration) -> bool {
    !ATTACHED.load(Ordering::Relaxed) || flusher::flush(patience)
}

/// Starts for the whole run, or says why not.
fn start_or_say(sink: &'static dyn Sink, asker: Asker, mode: TraceMode) {
    match start_for(sink, asker, mode) {
        Ok(()) => {}
        Err(failure) if failure.is(Problem::WrongTraceMode) => {
            let (other, traced) = match mode {
                TraceMode::Kernels => (TraceMode::WholeGraphs, "whole graphs"),
                TraceMode::WholeGraphs => (TraceMode::Kernels, "kernels"),
            };
            say(format_args!(
                "{SETTING}: {failure}; tracing {traced} instead"
            ));
            start_or_say(sink, asker, other);
        }
        Err(failure) => say(format_args!(
            "{SETTING}: CUDA tracing is unavailable: {failure}"
        )),
    }
}

fn mode_in(setting: &Setting) -> Option<TraceMode> {
    setting.parse(TraceMode::parse).flatten()
}

/// Whether the library that CUDA loads as it starts is ours, if there is one.
fn injection_is_ours() -> Option<bool> {
    let path = Setting::read("CUDA_INJECTION64_PATH")?;
    let name = Path::new(path.value()).file_name().unwrap_or_default();
    Some(name.to_string_lossy().contains("accmon"))
}

fn start_if_asked(sink: &'static dyn Sink) {
    if let Some(setting) = Setting::read(SETTING)
        && injection_is_ours() != Some(true)
        && let Some(mode) = mode_in(&setting)
    {
        start_or_say(sink, Asker::Setting, mode);
    }
}

/// CUDA is starting, and has loaded the library that `CUDA_INJECTION64_PATH` names.
pub fn start_as_injection(sink: &'static dyn Sink) {
    let mode = Setting::read(SETTING).map_or(Some(TraceMode::Kernels), |setting| mode_in(&setting));
    if let Some(mode) = mode {
        start_or_say(sink, Asker::Injection, mode);
    }
}

/// CUPTI may be gone by now, so the last flush was made by an exit handler.
fn stop() {
    if let Some(tracer) = TRACER.get()
        && close()
    {
        tracer.finish();
    }
}

/// A child of a process that had not attached may still trace by itself.
fn forked() {
    if TRACER.get().is_some() || CONTROL.lock_within(Duration::ZERO).is_none() {
        close();
    }
}
