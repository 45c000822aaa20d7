//! The process-wide state of CUDA tracing: who asked for it, and how it ends.

mod callbacks;
mod flusher;
mod sink;

use std::panic::catch_unwind;
use std::path::Path;
use std::sync::OnceLock;
use std::time::Duration;

use portable_atomic::{AtomicBool, Ordering};

use crate::config::Setting;
use crate::gpu::trace::{Failure, Mode, Tracer};
use crate::os::lock::Lock;
use crate::os::output::say;
use crate::os::{SavedErrno, memory};

const SETTING: &str = "ACCMON_CUDA";

static TRACER: OnceLock<Tracer> = OnceLock::new();
/// Held while CUPTI is being switched, and never taken by its callbacks.
static CONTROL: Lock<Control> = Lock::new(Control {
    mode: None,
    starts: 0,
    for_whole_run: false,
});
static REPORTS_KERNELS: AtomicBool = AtomicBool::new(false);
static ATTACHED: AtomicBool = AtomicBool::new(false);
/// After exit, a fork or a fatal error of CUPTI's, it is never called again.
static CLOSED: AtomicBool = AtomicBool::new(false);

struct Control {
    /// Set once CUPTI is ours.
    mode: Option<Mode>,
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

fn open_tracer() -> Option<&'static Tracer> {
    TRACER.get().filter(|_| !CLOSED.load(Ordering::Acquire))
}

/// Says whether it was open.
fn close() -> bool {
    REPORTS_KERNELS.store(false, Ordering::Relaxed);
    ATTACHED.store(false, Ordering::Relaxed);
    !CLOSED.swap(true, Ordering::AcqRel)
}

pub fn start(mode: Mode) -> Result<(), Failure> {
    crate::runtime::lifecycle::start::ensure_started();
    start_for(Asker::Program, mode)
}

fn start_for(asker: Asker, mode: Mode) -> Result<(), Failure> {
    let unavailable = |cause: &str| Failure::Unavailable(cause.into());
    if CLOSED.load(Ordering::Acquire) {
        return Err(unavailable(
            "tracing has ended with a fork, an exit or a fault in CUPTI",
        ));
    }
    let mut control = CONTROL
        .lock()
        .ok_or_else(|| unavailable("tracing is starting"))?;
    let tracer = match (control.mode, TRACER.get()) {
        (Some(current), _) if current != mode => return Err(Failure::OtherMode),
        (Some(_), Some(tracer)) => tracer,
        _ if mode == Mode::WholeGraphs
            && asker != Asker::Injection
            && Tracer::cuda_has_started() =>
        {
            return Err(Failure::TooLate);
        }
        _ => attach(asker, mode).inspect_err(|failure| sink::unavailable(failure))?,
    };
    control.mode = Some(mode);
    if !reports_kernels() {
        (tracer.start_work()).inspect_err(|failure| sink::unavailable(failure))?;
        REPORTS_KERNELS.store(true, Ordering::Relaxed);
    }
    control.starts += u64::from(asker == Asker::Program);
    control.for_whole_run |= asker != Asker::Program;
    Ok(())
}

fn attach(asker: Asker, mode: Mode) -> Result<&'static Tracer, Failure> {
    // The profiler that the program runs under has yet to claim CUPTI, and must find it free.
    if asker != Asker::Injection
        && injection_is_ours() == Some(false)
        && !Tracer::cuda_has_started()
    {
        return Err(Failure::AnotherProfiler);
    }
    if !memory::has_headroom(16 << 20) {
        return Err(Failure::Unavailable("no memory to load CUPTI".into()));
    }
    let tracer = match TRACER.get() {
        Some(tracer) => tracer,
        None => {
            let loaded = Tracer::load(&sink::ToMonitor)?;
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
fn start_or_say(asker: Asker, mode: Mode) {
    match start_for(asker, mode) {
        Ok(()) => {}
        Err(failure @ (Failure::TooLate | Failure::OtherMode)) => {
            let (other, traced) = match mode {
                Mode::Kernels => (Mode::WholeGraphs, "whole graphs"),
                Mode::WholeGraphs => (Mode::Kernels, "kernels"),
            };
            say(format_args!(
                "{SETTING}: {failure}; tracing {traced} instead"
            ));
            start_or_say(asker, other);
        }
        Err(failure) => say(format_args!(
            "{SETTING}: CUDA tracing is unavailable: {failure}"
        )),
    }
}

fn mode_in(setting: &Setting) -> Option<Mode> {
    setting.parse(Mode::parse).flatten()
}

/// Whether the library that CUDA loads as it starts is ours, if there is one.
fn injection_is_ours() -> Option<bool> {
    let path = Setting::read("CUDA_INJECTION64_PATH")?;
    let name = Path::new(path.value()).file_name().unwrap_or_default();
    Some(name.to_string_lossy().contains("accmon"))
}

pub fn start_if_asked() {
    if let Some(setting) = Setting::read(SETTING)
        && injection_is_ours() != Some(true)
        && let Some(mode) = mode_in(&setting)
    {
        start_or_say(Asker::Setting, mode);
    }
}

/// CUDA has loaded a copy of the library as its injection; this runs in the copy that is in charge.
pub extern "C" fn injected() {
    let _errno = SavedErrno::save();
    _ = catch_unwind(|| {
        crate::runtime::lifecycle::start::ensure_started();
        let mode = Setting::read(SETTING).map_or(Some(Mode::Kernels), |setting| mode_in(&setting));
        if let Some(mode) = mode {
            start_or_say(Asker::Injection, mode);
        }
    });
}

/// CUPTI may be gone by now, so the last flush was made by an exit handler.
pub fn stop() {
    if let Some(tracer) = TRACER.get()
        && close()
    {
        tracer.finish();
    }
}

/// A child of a process that had not attached may still trace by itself.
pub fn forked() {
    if TRACER.get().is_some() || CONTROL.lock_within(Duration::ZERO).is_none() {
        close();
    }
}
