//! The process's counting service and sampler.

use std::time::{Duration, Instant};

use portable_atomic::{AtomicBool, Ordering};

use super::monitor_sink::MonitorSink;
use crate::config::Setting;
use crate::gpu::counters::{SampleRequest, Sampler, Service, ServiceData, Signalled};
use crate::gpu::vendors::DEVICES;
use crate::gpu::{ExitHook, Failure, Problem, Result};
use crate::os::thread;
use crate::runtime::lifecycle::start::ensure_started;

pub type CountingService = Service<Signalled<ServiceData>>;

static SERVICE: CountingService = Service::new(
    Signalled::new(ServiceData::new()),
    &MonitorSink,
    &EXIT,
    spawn_worker,
);
static SAMPLER: Sampler = Sampler::new(&DEVICES, &MonitorSink, &EXIT);
static EXIT: ExitHook = ExitHook::new(|| stop_within(PROFILER_PATIENCE));

/// Long enough for a profiler's set-up.
const PROFILER_PATIENCE: Duration = Duration::from_secs(5);

fn spawn_worker() -> std::io::Result<()> {
    thread::spawn("accmon-counters", || SERVICE.work()).map(drop)
}

/// The service, for a call from the host.
pub fn service() -> Result<&'static CountingService> {
    if EXIT.is_inherited() {
        return Err(Failure::plain(
            Problem::Exited,
            "device counters belong to the parent of this forked process",
        ));
    }
    ensure_started();
    EXIT.claim();
    Ok(&SERVICE)
}

pub(super) fn start_if_asked() {
    if let Some(Some(request)) =
        Setting::read("ACCMON_SAMPLE").and_then(|it| it.parse(SampleRequest::parse))
    {
        EXIT.claim();
        watch_for_exit();
        SAMPLER.start(request);
    }
}

pub(super) fn stop() {
    if !EXIT.is_inherited() {
        stop_within(Duration::from_secs(1));
    }
}

fn stop_within(patience: Duration) {
    static HAS_STOPPED: AtomicBool = AtomicBool::new(false);
    EXIT.end_set_ups(Duration::ZERO);
    if !HAS_STOPPED.swap(true, Ordering::SeqCst) {
        let start = Instant::now();
        SAMPLER.stop(patience);
        _ = SERVICE.finalise(Some(patience.saturating_sub(start.elapsed())));
    }
}

pub(super) fn forked() {
    EXIT.forked();
}

/// A profiler's set-up that is under way has registered exit handlers newer than any of ours, which
/// would destroy what it is using. Only the exiting thread's locals are destroyed before those run.
struct ExitWatch;

impl Drop for ExitWatch {
    fn drop(&mut self) {
        EXIT.end_set_ups(PROFILER_PATIENCE);
    }
}

/// Only on the main thread, since the end of any other is not the end of the program.
pub fn watch_for_exit() {
    thread_local!(static WATCH: ExitWatch = const { ExitWatch });
    if thread::id() == std::process::id() {
        _ = WATCH.try_with(|_| ());
    }
}
