//! The one thread that collects results, and delivering them.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread::Thread;
use std::time::Duration;

use portable_atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};

use super::device_timings::{DeviceTimings, FinishedWork};
use super::event_cache::{EventCache, GpuContext};
use super::timed_work::{EventUse, count_missed};
use super::{EventApi, QueuePlace, lock};
use crate::gpu::{ExitHook, Failure, Result, Sink};
use crate::model::{Anomaly, Event, TextId};
use crate::os::memory::has_headroom;
use crate::os::{clock, thread};

/// Results are this late. Each pass costs a wake-up, and takes cache lines from the launching threads.
const PAUSE: Duration = Duration::from_millis(4);
/// Waking the thread costs a launch a system call, so it polls for this long before it parks.
const LINGER: u64 = 250_000_000;
/// How long the exit waits for work that is still running, and for the thread altogether.
const EXIT_GRACE: u64 = 200_000_000;
const EXIT_PATIENCE: Duration = Duration::from_secs(1);

pub(super) struct Poller {
    devices: Mutex<Vec<Arc<DeviceTimings>>>,
    thread: OnceLock<Thread>,
    thread_token: AtomicUsize,
    /// Set a whole pass before the thread parks, so a launch either sees it or is seen by that pass.
    may_park: AtomicBool,
    /// Work that has events and no result yet.
    pending: AtomicU64,
    /// Every result of work that was queued before this time has been delivered.
    delivered_until: AtomicU64,
    /// When the exit began, or 0.
    stopped_at: AtomicU64,
    has_ended: AtomicBool,
    sink: &'static dyn Sink,
    exit: &'static ExitHook,
}

impl Poller {
    pub const fn new(sink: &'static dyn Sink, exit: &'static ExitHook) -> Self {
        Self {
            devices: Mutex::new(Vec::new()),
            thread: OnceLock::new(),
            thread_token: AtomicUsize::new(0),
            may_park: AtomicBool::new(false),
            pending: AtomicU64::new(0),
            delivered_until: AtomicU64::new(0),
            stopped_at: AtomicU64::new(0),
            has_ended: AtomicBool::new(false),
            sink,
            exit,
        }
    }

    pub fn device(
        &'static self,
        cache: &'static EventCache,
        vendor: &'static dyn EventApi,
        place: QueuePlace,
    ) -> Result<Arc<DeviceTimings>> {
        let mut devices = lock(&self.devices);
        if let Some(known) = devices.iter().find(|device| device.serves(place)) {
            return Ok(Arc::clone(known));
        }
        let context = cache.context(vendor, place.context)?;
        let clock = vendor.describe(place)?;
        if !has_headroom(1 << 20) {
            return Err(Failure::NO_MEMORY);
        }
        if self.thread.get().is_none() {
            let spawned = thread::spawn("accmon-gpu", || self.run());
            let spawned = spawned.map_err(|_| Failure::NO_MEMORY)?;
            self.thread.get_or_init(|| spawned.thread().clone());
        }
        devices.retain(|device| {
            !(device.context.is_closed() && Arc::strong_count(device) == 1 && device.is_empty())
        });
        let device = Arc::new(DeviceTimings::new(context, clock, self.sink));
        devices.push(Arc::clone(&device));
        drop(devices);
        // The vendor is initialised by now, so its exit handlers are in place.
        self.exit.run_before_present_handlers();
        Ok(device)
    }

    pub fn expect_result(&self) {
        self.pending.add(1, Ordering::Relaxed);
    }

    /// False if the exit has counted the result as lost already.
    pub fn claim_result(&self) -> bool {
        let one_fewer = |count: u64| count.checked_sub(1);
        (self
            .pending
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, one_fewer))
        .is_ok()
    }

    /// For after work has been submitted.
    pub fn notice_work(&self) {
        if self.may_park.load(Ordering::Relaxed) {
            self.wake();
        }
    }

    fn wake(&self) {
        if let Some(thread) = self.thread.get() {
            thread.unpark();
        }
    }

    pub fn has_stopped(&self) -> bool {
        self.stopped_at.load(Ordering::Relaxed) != 0
    }

    fn is_this_thread(&self) -> bool {
        self.thread_token.load(Ordering::Relaxed) == thread::token()
    }

    fn run(&self) {
        self.thread_token.store(thread::token(), Ordering::Relaxed);
        let mut last_busy = clock::now();
        let mut finished = Vec::new();
        loop {
            std::thread::sleep(PAUSE);
            let stopped_at = self.stopped_at.load(Ordering::Relaxed);
            let pass = catch_unwind(AssertUnwindSafe(|| self.pass(&mut finished)));
            let (delivered, is_idle) = pass.unwrap_or_else(|_| {
                self.sink.count(Anomaly::InternalError, 1);
                (false, true)
            });
            let now = clock::now();
            if stopped_at != 0 && (is_idle || now - stopped_at > EXIT_GRACE) {
                break;
            }
            if delivered || !is_idle {
                last_busy = now;
                self.may_park.store(false, Ordering::Relaxed);
            } else if now - last_busy > LINGER && self.may_park.swap(true, Ordering::Relaxed) {
                std::thread::park();
                last_busy = clock::now();
            }
        }
        self.thread_token.store(0, Ordering::Relaxed);
        self.has_ended.store(true, Ordering::Release);
    }

    /// Says whether anything was delivered, and whether nothing is left.
    fn pass(&self, finished: &mut Vec<FinishedWork>) -> (bool, bool) {
        let began = clock::now();
        let (mut delivered, mut oldest) = (false, u64::MAX);
        self.for_each_device(&mut |device| {
            oldest = oldest.min(device.poll_all(finished).unwrap_or(u64::MAX));
            delivered |= !finished.is_empty();
            self.deliver(device, finished);
        });
        self.delivered_until
            .store(began.min(oldest), Ordering::Release);
        (delivered, oldest == u64::MAX)
    }

    /// Holds no lock during `visit`. It goes backwards because others may remove devices
    /// meanwhile, which can then repeat one but never skip one.
    fn for_each_device(&self, visit: &mut dyn FnMut(&DeviceTimings)) {
        let count = lock(&self.devices).len();
        for index in (0..count).rev() {
            let device = lock(&self.devices).get(index).cloned();
            if let Some(device) = device {
                visit(&device);
            }
        }
    }

    pub fn for_each_device_of(
        &self,
        context: &Arc<GpuContext>,
        visit: &mut dyn FnMut(&DeviceTimings),
    ) {
        self.for_each_device(&mut |device| {
            if Arc::ptr_eq(&device.context, context) {
                visit(device);
            }
        });
    }

    /// Once the exit has begun, whatever a callback needs may have been torn down.
    pub fn deliver(&self, device: &DeviceTimings, batch: &[FinishedWork]) {
        self.report(device, batch);
        for finished in batch {
            device.notify(
                finished,
                finished.work.listener.filter(|_| !self.has_stopped()),
            );
        }
    }

    pub fn report(&self, device: &DeviceTimings, batch: &[FinishedWork]) {
        let mut lanes = [None; 13];
        let is_due =
            |it: &&FinishedWork| it.work.event_use != EventUse::Reference && self.claim_result();
        for FinishedWork { work, outcome, .. } in batch.iter().filter(is_due) {
            match (outcome, work.name) {
                (Ok(span), Some(name)) => {
                    // A prime size spreads both small numbers and aligned addresses.
                    let recent = &mut lanes[work.lane as usize % lanes.len()];
                    let lane = match *recent {
                        Some((id, lane)) if id == work.lane => lane,
                        _ => recent.insert((work.lane, self.lane(device, work.lane))).1,
                    };
                    self.sink.report(Event::GpuWork {
                        label: work.label,
                        lane,
                        name,
                        kind: work.kind,
                        start: span.start,
                        duration: span.duration,
                        weight: span.weight,
                        bytes: 0,
                        graph: 0,
                        launch: 0,
                    });
                }
                (Ok(_), None) => {}
                (Err(why), _) => count_missed(self.sink, why),
            }
        }
    }

    fn lane(&self, device: &DeviceTimings, id: u64) -> TextId {
        let conventions = device.context.vendor.conventions();
        let (prefix, noun) = (conventions.prefix, conventions.queue_noun);
        let device = device.clock.ordinal;
        if conventions.numbers_lanes {
            self.sink
                .intern_formatted(format_args!("{prefix}{device} {noun} {id}"))
        } else {
            (self.sink).intern_formatted(format_args!("{prefix}{device} {noun} {id:#x}"))
        }
    }

    /// Waits until the work that has been queued so far has had its results delivered.
    pub fn flush(&self, patience: Duration) -> Result<()> {
        if self.is_this_thread() {
            return Err(Failure::bad_argument("a timing callback cannot flush"));
        }
        let asked_at = clock::now();
        if self.thread.get().is_none() {
            return Ok(());
        }
        self.wake();
        let is_done =
            || self.delivered_until.load(Ordering::Acquire) > asked_at || self.has_stopped();
        (thread::wait_until(patience, is_done).then_some(())).ok_or(Failure::TIMEOUT)
    }

    /// Collects what has finished, counts the rest as lost, and ends the thread. The last queries are
    /// the thread's, since a vendor's thread-local state is already gone on the exiting one.
    pub fn stop(&self) {
        let stopping = (self.stopped_at).compare_exchange(
            0,
            clock::now(),
            Ordering::Relaxed,
            Ordering::Relaxed,
        );
        if stopping.is_ok() && self.thread.get().is_some() && !self.is_this_thread() {
            self.wake();
            thread::wait_until(EXIT_PATIENCE, || self.has_ended.load(Ordering::Acquire));
        }
        let lost = self.pending.swap(0, Ordering::Relaxed);
        if lost > 0 {
            self.sink.count(Anomaly::LostGpuTiming, lost);
        }
    }
}
