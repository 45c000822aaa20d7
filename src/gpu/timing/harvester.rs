//! The one thread that collects results, and delivering them.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread::Thread;
use std::time::Duration;

use portable_atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};

use super::cache::{Context, EventCache};
use super::station::{Finished, Station};
use super::vendor::{Place, Vendor};
use super::work::notify;
use super::{Failure, Result, Sink, lock};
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

pub(super) struct Harvester {
    stations: Mutex<Vec<Arc<Station>>>,
    thread: OnceLock<Thread>,
    token: AtomicUsize,
    /// Set a whole pass before the thread parks, so a launch either sees it or is seen by that pass.
    may_park: AtomicBool,
    /// Work that has events and no result yet.
    pending: AtomicU64,
    /// Every result of work that was queued before this time has been delivered.
    horizon: AtomicU64,
    /// When the exit began, or 0.
    stopped_at: AtomicU64,
    has_ended: AtomicBool,
    sink: &'static dyn Sink,
}

impl Harvester {
    pub const fn new(sink: &'static dyn Sink) -> Self {
        Self {
            stations: Mutex::new(Vec::new()),
            thread: OnceLock::new(),
            token: AtomicUsize::new(0),
            may_park: AtomicBool::new(false),
            pending: AtomicU64::new(0),
            horizon: AtomicU64::new(0),
            stopped_at: AtomicU64::new(0),
            has_ended: AtomicBool::new(false),
            sink,
        }
    }

    pub fn station(
        &'static self,
        cache: &'static EventCache,
        vendor: &'static dyn Vendor,
        place: Place,
    ) -> Result<Arc<Station>> {
        let mut stations = lock(&self.stations);
        if let Some(known) = stations.iter().find(|station| station.serves(place)) {
            return Ok(Arc::clone(known));
        }
        let context = cache.context(vendor, place.context)?;
        let device = vendor.describe(place)?;
        if !has_headroom(1 << 20) {
            return Err(Failure::NoMemory);
        }
        if self.thread.get().is_none() {
            let spawned = thread::spawn("accmon-gpu", || self.run());
            let spawned = spawned.map_err(|_| Failure::NoMemory)?;
            self.thread.get_or_init(|| spawned.thread().clone());
        }
        stations.retain(|station| {
            !(station.context.is_closed() && Arc::strong_count(station) == 1 && station.is_empty())
        });
        let station = Arc::new(Station::new(context, device, self.sink));
        stations.push(Arc::clone(&station));
        drop(stations);
        self.sink.device_added();
        Ok(station)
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

    /// For after a push to an inbox.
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
        self.token.load(Ordering::Relaxed) == thread::token()
    }

    fn run(&self) {
        self.token.store(thread::token(), Ordering::Relaxed);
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
        self.token.store(0, Ordering::Relaxed);
        self.has_ended.store(true, Ordering::Release);
    }

    /// Says whether anything was delivered, and whether nothing is left.
    fn pass(&self, finished: &mut Vec<Finished>) -> (bool, bool) {
        let began = clock::now();
        let (mut delivered, mut oldest) = (false, u64::MAX);
        self.for_each_station(&mut |station| {
            oldest = oldest.min(station.harvest(finished).unwrap_or(u64::MAX));
            delivered |= !finished.is_empty();
            self.deliver(station, finished);
        });
        self.horizon.store(began.min(oldest), Ordering::Release);
        (delivered, oldest == u64::MAX)
    }

    /// Holds no lock during `visit`. It goes backwards because others may remove stations
    /// meanwhile, which can then repeat one but never skip one.
    fn for_each_station(&self, visit: &mut dyn FnMut(&Station)) {
        let count = lock(&self.stations).len();
        for index in (0..count).rev() {
            let station = lock(&self.stations).get(index).cloned();
            if let Some(station) = station {
                visit(&station);
            }
        }
    }

    pub fn for_each_station_of(&self, context: &Arc<Context>, visit: &mut dyn FnMut(&Station)) {
        self.for_each_station(&mut |station| {
            if Arc::ptr_eq(&station.context, context) {
                visit(station);
            }
        });
    }

    /// Once the exit has begun, whatever a callback needs may have been torn down.
    pub fn deliver(&self, station: &Station, batch: &[Finished]) {
        self.report(station, batch);
        for finished in batch.iter().take_while(|_| !self.has_stopped()) {
            notify(finished.work.listener, finished.outcome);
        }
    }

    pub fn report(&self, station: &Station, batch: &[Finished]) {
        let mut lanes = [None; 13];
        for Finished { work, outcome, .. } in batch.iter().filter(|_| self.claim_result()) {
            match (*outcome, work.name) {
                (Ok(span), Some(name)) => {
                    // A prime size spreads both small numbers and aligned addresses.
                    let recent = &mut lanes[work.lane as usize % lanes.len()];
                    let lane = match *recent {
                        Some((id, lane)) if id == work.lane => lane,
                        _ => recent.insert((work.lane, self.lane(station, work.lane))).1,
                    };
                    self.sink.report(Event::GpuWork {
                        label: Default::default(),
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
                (Err(why), _) => self.sink.missed(why),
            }
        }
    }

    fn lane(&self, station: &Station, id: u64) -> TextId {
        let conventions = station.context.vendor.conventions();
        let (prefix, noun) = (conventions.prefix, conventions.queue_noun);
        let device = station.device.ordinal;
        if conventions.numbers_lanes {
            self.sink.lane(format_args!("{prefix}{device} {noun} {id}"))
        } else {
            (self.sink).lane(format_args!("{prefix}{device} {noun} {id:#x}"))
        }
    }

    /// Waits until the work that has been queued so far has had its results delivered.
    pub fn flush(&self, patience: Duration) -> Result<()> {
        if self.is_this_thread() {
            return Err(Failure::BadArgument("a timing callback cannot flush"));
        }
        let asked_at = clock::now();
        if self.thread.get().is_none() {
            return Ok(());
        }
        self.wake();
        let is_done = || self.horizon.load(Ordering::Acquire) > asked_at || self.has_stopped();
        (thread::wait_until(patience, is_done).then_some(())).ok_or(Failure::Timeout)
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
