//! Sampling resident memory, and passing on what GHC's runtime does.
//!
//! `ACCMON_RESIDENT` gives the sampler a thread. When it is on only because the C heap is followed
//! it has none, since a second thread makes malloc and every mutex slower: the heap's slow path and
//! GHC's collections call [`poll`] instead.

use std::time::Duration;

use portable_atomic::{AtomicBool, AtomicU8, AtomicU64, Ordering, Ordering::Relaxed};

use crate::config::{Setting, parse_duration, parse_switch};
use crate::model::resident::{GHC, GHC_MAJOR_GCS, GHC_UNMOVED, RESIDENT, RESIDENT_TOTAL};
use crate::model::{Event, ResidentPart};
use crate::os::output::Cause;
use crate::os::{SavedErrno, clock, thread};
use crate::runtime::boundary::guarded;
use crate::runtime::{self, Entered, MONITOR, Monitor};
use crate::sources::ghc::{self, Collection, ConfigSearch, GhcListener};
use crate::sources::resident::{self, PartBytes};

const DEFAULT_INTERVAL: Duration = Duration::from_millis(100);
const SHORTEST_INTERVAL: Duration = Duration::from_millis(1);
/// A sample walks the page tables. This many times its cost passes before the next.
const REST_PER_COST: u64 = 200;
/// The same, of its own processor time, for a program that has no sampling thread and must pause.
const WORK_PER_COST: u64 = 400;
/// Or else this, if it mostly waits.
const IDLE_REST_PER_COST: u64 = 500;
/// Two of GHC's time slices, in which a thread of Haskell finalizers gets its turn.
const FINALIZERS_TURN_NS: u64 = 40_000_000;
const NEVER: u64 = u64::MAX;

/// 0 when sampling is off.
static INTERVAL_NS: AtomicU64 = AtomicU64::new(0);
static STARTED_AT: AtomicU64 = AtomicU64::new(0);
static DUE_AT: AtomicU64 = AtomicU64::new(NEVER);
/// A poll samples once the process has used this much processor time, or else at the later time.
static EARNED_AT: AtomicU64 = AtomicU64::new(0);
static OVERDUE_AT: AtomicU64 = AtomicU64::new(0);
static HAS_THREAD: AtomicBool = AtomicBool::new(false);
static IS_SAMPLING: AtomicBool = AtomicBool::new(false);
/// A bit for each part whose cause has been given, and one for the total.
static UNAVAILABLE: AtomicU8 = AtomicU8::new(0);

static FINALIZED_AT: AtomicU64 = AtomicU64::new(NEVER);
static HASKELL_HAS_EXITED: AtomicBool = AtomicBool::new(false);

/// Directly, since a sample must not do what the host's first call owes; and with a limit, since
/// one is taken at exit.
fn monitor() -> Option<Entered> {
    MONITOR.lock_within(Duration::from_secs(1))
}

fn emit(event: Event) {
    guarded(|| monitor().map(|mut monitor| monitor.emit(event)));
}

fn parse_interval(text: &str) -> Result<Option<Duration>, &'static str> {
    match (parse_switch(text), parse_duration(text)) {
        (Ok(is_on), _) => Ok(is_on.then_some(DEFAULT_INTERVAL)),
        (_, Ok(interval)) if interval >= SHORTEST_INTERVAL => Ok(Some(interval)),
        _ => Err("expected 1, 0 or an interval of at least 1ms"),
    }
}

pub(super) fn start_if_asked(heap_is_followed: bool) {
    let setting = Setting::read("ACCMON_RESIDENT");
    let asked = setting.as_ref().and_then(|it| it.parse(parse_interval));
    let interval = asked.unwrap_or(heap_is_followed.then_some(DEFAULT_INTERVAL));
    let Some(interval) = interval else {
        // A recording needs the collections all the same, to tell leaks from garbage.
        if runtime::timeline_is_on() {
            listen(ConfigSearch::Symbol);
        }
        return;
    };
    listen(ConfigSearch::SymbolOrShape);
    let interval = u64::try_from(interval.as_nanos()).unwrap_or(NEVER);
    INTERVAL_NS.store(interval, Relaxed);
    STARTED_AT.store(clock::now(), Relaxed);
    sample();
    if let (Some(setting), Some(_)) = (setting, asked) {
        match thread::spawn("accmon-resident", sample_until_stopped) {
            Ok(_) => HAS_THREAD.store(true, Relaxed),
            Err(error) => setting.complain(format_args!("no thread: {}", Cause(&error))),
        }
    }
}

fn listen(search: ConfigSearch) {
    if ghc::listen(search, GhcListener { collected, exiting }) {
        // From this a reader learns, before the first block, that the program is in Haskell.
        finalizers_ran();
    }
}

extern "C" fn finalizers_ran() {
    emit(Event::FinalizersRan {});
}

fn sample_until_stopped() {
    while INTERVAL_NS.load(Relaxed) != 0 {
        let wait = DUE_AT.load(Relaxed).saturating_sub(clock::now());
        std::thread::sleep(Duration::from_nanos(wait).max(SHORTEST_INTERVAL));
        if clock::now() >= DUE_AT.load(Relaxed) {
            sample();
        }
    }
}

/// The last sample of a Haskell program was taken before its runtime gave everything back.
pub(super) fn stop() {
    if !HASKELL_HAS_EXITED.load(Relaxed) {
        sample_when_free();
    }
    INTERVAL_NS.store(0, Relaxed);
    DUE_AT.store(NEVER, Relaxed);
}

/// The child goes on without a thread.
pub(super) fn forked() {
    HAS_THREAD.store(false, Relaxed);
    IS_SAMPLING.store(false, Relaxed);
    UNAVAILABLE.store(0, Relaxed);
    EARNED_AT.store(0, Relaxed);
}

/// Takes a sample if one is due and no thread will. Call it with no lock held.
#[inline]
pub fn poll() {
    let due = DUE_AT.load(Relaxed);
    if due != NEVER && !HAS_THREAD.load(Relaxed) && clock::coarse_now() >= due {
        sample_if_earned(due);
    }
}

/// On a busy machine, a share of the wall clock would be a far larger share of the program's time.
#[cold]
fn sample_if_earned(due: u64) {
    let owed = EARNED_AT
        .load(Relaxed)
        .saturating_sub(resident::process_time());
    let (now, overdue) = (clock::now(), OVERDUE_AT.load(Relaxed));
    if owed == 0 || now >= overdue {
        sample();
    } else {
        _ = DUE_AT.compare_exchange(due, overdue.min(now + owed), Relaxed, Relaxed);
    }
}

/// Takes a sample that is newer than this call, unless sampling is off or another is stuck.
pub fn sample_when_free() {
    thread::wait_until(Duration::from_millis(200), sample);
}

/// False if another sample is being taken.
#[cold]
fn sample() -> bool {
    let interval = INTERVAL_NS.load(Relaxed);
    if interval == 0 {
        return true;
    }
    if IS_SAMPLING.swap(true, Ordering::Acquire) {
        return false;
    }
    let _errno = SavedErrno::save();
    let used = clock::thread_time();
    guarded(measure_and_report);
    let (cost, now) = (clock::thread_time().saturating_sub(used), clock::now());
    // A young process is sampled more often, so that a short run has a curve too.
    let age = now - STARTED_AT.load(Relaxed);
    let wait = interval.min(age / 16).max(cost * REST_PER_COST);
    DUE_AT.store(now.saturating_add(wait), Relaxed);
    EARNED_AT.store(resident::process_time() + cost * WORK_PER_COST, Relaxed);
    OVERDUE_AT.store(now + cost * IDLE_REST_PER_COST, Relaxed);
    IS_SAMPLING.store(false, Ordering::Release);
    true
}

fn measure_and_report() -> Option<()> {
    let mut latest = ghc::latest_heap();
    if let (Some(latest), true) = (&mut latest, HASKELL_HAS_EXITED.load(Relaxed)) {
        // The runtime gives its heap back.
        latest.heap_bytes = 0;
    }
    let split = resident::measure(latest);
    let monitor = &mut *monitor()?;
    if let Some(latest) = latest {
        report(monitor, GHC, GHC_MAJOR_GCS, latest.major_gcs);
        report(monitor, GHC, GHC_UNMOVED, latest.unmoved_bytes);
    }
    let parts = split.iter().flat_map(|split| split.parts);
    for (part, reading) in ResidentPart::ALL.into_iter().zip(parts) {
        if let Some(reading) = reading {
            report_reading(monitor, part as usize, part.counter(), reading);
        }
    }
    let total = split.map(|split| split.total);
    report_reading(monitor, ResidentPart::ALL.len(), RESIDENT_TOTAL, total);
    Some(())
}

fn report(monitor: &mut Monitor, device: &str, counter: &str, value: u64) {
    let event = Event::Sample {
        device: monitor.intern(device.as_bytes()),
        counter: monitor.intern(counter.as_bytes()),
        value: value as f64,
    };
    monitor.report_device_event(event);
}

/// A cause is given once, not with every sample.
fn report_reading(monitor: &mut Monitor, place: usize, counter: &str, reading: PartBytes) {
    let bit = 1 << place;
    match reading {
        Ok(bytes) => {
            UNAVAILABLE.and(!bit, Relaxed);
            report(monitor, RESIDENT, counter, bytes);
        }
        Err(cause) if UNAVAILABLE.fetch_or(bit, Relaxed) & bit == 0 => {
            let event = Event::Unavailable {
                device: monitor.intern(RESIDENT.as_bytes()),
                what: monitor.intern(counter.as_bytes()),
                cause: monitor.intern(cause.as_bytes()),
            };
            monitor.report_device_event(event);
        }
        Err(_) => {}
    }
}

/// GHC runs the C finalizers of one collection before it starts the next.
fn collected(collection: Collection) {
    let _errno = SavedErrno::save();
    let now = clock::now();
    if collection.is_major {
        FINALIZED_AT.store(now + FINALIZERS_TURN_NS, Relaxed);
        emit(Event::MajorGc {
            live_bytes: collection.heap.live_bytes,
            duration: collection.duration_ns,
        });
    } else if now >= FINALIZED_AT.load(Relaxed) {
        FINALIZED_AT.store(NEVER, Relaxed);
        finalizers_ran();
    }
    if !HASKELL_HAS_EXITED.load(Relaxed) {
        poll();
    } else if UNAVAILABLE.load(Relaxed) & (1 << ResidentPart::GhcLive as usize) != 0 {
        // This one, at shutdown, is the program's first.
        sample();
    }
}

fn exiting() {
    let _errno = SavedErrno::save();
    sample_when_free();
    HASKELL_HAS_EXITED.store(true, Relaxed);
    // Shutting down is not worth a sample, but a C program may go on afterwards.
    _ = DUE_AT.fetch_update(Relaxed, Relaxed, |due| {
        Some(due.saturating_add(1_000_000_000))
    });
    emit(Event::HaskellExit {});
    // SAFETY: the handler stays loaded, because the image is pinned. Being the newest it runs
    // first, so what other handlers free is not taken for finalizers' work.
    unsafe { libc::atexit(finalizers_ran) };
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_setting_is_a_switch_or_an_interval() {
        assert_eq!(parse_interval("On"), Ok(Some(DEFAULT_INTERVAL)));
        assert_eq!(parse_interval("0"), Ok(None));
        assert_eq!(parse_interval("2 s"), Ok(Some(Duration::from_secs(2))));
        assert!(parse_interval("10us").is_err());
        assert!(parse_interval("often").is_err());
    }
}
