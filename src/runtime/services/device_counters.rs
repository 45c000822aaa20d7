//! The process's counting service and sampler, and their way into the views.

use std::panic::catch_unwind;
use std::time::{Duration, Instant};

use portable_atomic::{AtomicBool, AtomicU32, Ordering};

use crate::config::Setting;
use crate::gpu::counters::{
    Failure, Name, Problem, Request, Sampler, Service, Shared, Signalled, Sink,
};
use crate::model::{Anomaly, Event, TextId};
use crate::os::thread;
use crate::runtime::MONITOR;
use crate::runtime::lifecycle::start;

pub type Counting = Service<Signalled<Shared>>;

static SERVICE: Counting = Service::new(Signalled::new(Shared::new()), &Views, spawn_worker);
static SAMPLER: Sampler = Sampler::new(&Views);
static IS_USED: AtomicBool = AtomicBool::new(false);
static IS_FORKED: AtomicBool = AtomicBool::new(false);
static IS_EXITING: AtomicBool = AtomicBool::new(false);
/// Steps of profilers' set-ups that are under way.
static SET_UPS: AtomicU32 = AtomicU32::new(0);

/// Long enough for a profiler's set-up.
const PROFILER_PATIENCE: Duration = Duration::from_secs(5);

fn spawn_worker() -> std::io::Result<()> {
    thread::spawn("accmon-counters", || SERVICE.work()).map(drop)
}

/// The service, for a call from the host.
pub fn service() -> Result<&'static Counting, Failure> {
    if IS_FORKED.load(Ordering::Relaxed) {
        return Err(Failure::plain(
            Problem::Exited,
            "device counters belong to the parent of this forked process",
        ));
    }
    start::ensure_started();
    IS_USED.store(true, Ordering::SeqCst);
    Ok(&SERVICE)
}

pub fn start_if_asked() {
    if let Some(Some(request)) =
        Setting::read("ACCMON_SAMPLE").and_then(|it| it.parse(Request::parse))
    {
        IS_USED.store(true, Ordering::SeqCst);
        watch_for_exit();
        SAMPLER.start(request);
    }
}

pub fn stop() {
    stop_within(Duration::from_secs(1));
}

/// A child that was made without the fork handlers has no settings.
fn is_ours() -> bool {
    !IS_FORKED.load(Ordering::Relaxed) && start::settings().is_some()
}

fn stop_within(patience: Duration) {
    static HAS_STOPPED: AtomicBool = AtomicBool::new(false);
    IS_EXITING.store(true, Ordering::SeqCst);
    if is_ours() && !HAS_STOPPED.swap(true, Ordering::SeqCst) {
        let start = Instant::now();
        SAMPLER.stop(patience);
        _ = SERVICE.finalise(Some(patience.saturating_sub(start.elapsed())));
    }
}

/// A child of a process that has not counted yet is free to.
pub fn forked() {
    if IS_USED.load(Ordering::SeqCst) {
        IS_FORKED.store(true, Ordering::Relaxed);
    }
}

/// It takes the monitor's lock directly: our own threads must not do what the host's first call owes.
struct Views;

impl Sink for Views {
    fn intern(&self, text: &str) -> Option<Name> {
        let mut monitor = MONITOR.lock()?;
        let id = monitor.intern(text.as_bytes());
        let name = Name {
            id,
            text: monitor.ledger.names.text(id),
        };
        (id != TextId::NONE || text.is_empty()).then_some(name)
    }

    fn reserve(&self, counters: usize) {
        if let Some(mut monitor) = MONITOR.lock() {
            monitor.reserve_gauges(counters);
        }
    }

    fn report(&self, event: Event) {
        match MONITOR.lock() {
            Some(mut monitor) => monitor.report_device_event(event),
            None => crate::runtime::note_unseen(Anomaly::LostSample),
        }
    }

    fn count_lost(&self, records: u64) {
        if records > 0
            && let Some(mut monitor) = MONITOR.lock()
        {
            monitor.count_anomalies(Anomaly::LostSample, records);
        }
    }

    fn set_up_profiler(&self, step: &mut dyn FnMut()) {
        SET_UPS.add(1, Ordering::SeqCst);
        if !IS_EXITING.load(Ordering::SeqCst) {
            stop_before_present_handlers();
            step();
            stop_before_present_handlers();
        }
        SET_UPS.sub(1, Ordering::SeqCst);
    }
}

/// Exit handlers run newest first, and all before [`stop`].
fn stop_before_present_handlers() {
    const MOST_HANDLERS: u32 = 256;
    static HANDLERS: AtomicU32 = AtomicU32::new(0);
    extern "C" fn at_exit() {
        _ = catch_unwind(|| stop_within(PROFILER_PATIENCE));
    }
    if HANDLERS.load(Ordering::Relaxed) < MOST_HANDLERS {
        HANDLERS.add(1, Ordering::Relaxed);
        // SAFETY: the handler stays loaded, because the image is pinned.
        unsafe { libc::atexit(at_exit) };
    }
}

/// A set-up that is under way has registered handlers newer than any of ours, which would destroy
/// what it is using. Only the exiting thread's locals are destroyed before those.
struct ExitWatch;

impl Drop for ExitWatch {
    fn drop(&mut self) {
        IS_EXITING.store(true, Ordering::SeqCst);
        if is_ours() {
            thread::wait_until(PROFILER_PATIENCE, || SET_UPS.load(Ordering::SeqCst) == 0);
        }
    }
}

/// Only on the main thread, since the end of any other is not the end of the program.
pub fn watch_for_exit() {
    thread_local!(static WATCH: ExitWatch = const { ExitWatch });
    if thread::id() == std::process::id() {
        _ = WATCH.try_with(|_| ());
    }
}
