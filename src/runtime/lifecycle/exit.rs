//! Exit: closing the views and writing the reports. Hooks keep working afterwards.

use std::ffi::{c_int, c_void};
use std::fs::OpenOptions;
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::panic::catch_unwind;
use std::path::Path;
use std::time::Duration;

use portable_atomic::{AtomicU32, Ordering};

use super::copies;
use super::start::{self, Settings};
use crate::model::{Counters, Snapshot};
use crate::os::lock::Lock;
use crate::os::memory::Pages;
use crate::os::output::{Cause, Output, REPORT_PATIENCE, say, to_stderr};
use crate::os::{SavedErrno, clock, host};
use crate::runtime::monitor::rank;
use crate::runtime::monitor::{anomalies, counters};
use crate::runtime::{Detail, MONITOR, services};
use crate::views::text::{exit_report, write_json};

const LOCK_PATIENCE: Duration = Duration::from_secs(2);

/// Given back at exit, so that a program that ran out of memory can still be reported on.
static RESERVE: Lock<Option<Pages<u8>>> = Lock::new(None);

pub fn reserve_memory() {
    if let Some(mut reserve) = RESERVE.lock() {
        *reserve = Pages::lazily_zeroed(4 << 20);
    }
}

/// The process that has reported, so that a forked child still may.
static FINISHED: AtomicU32 = AtomicU32::new(0);

pub extern "C" fn finish() {
    stop_services(report);
}

/// Libraries' destructors come after ours. If the C heap is followed the report waits for them, or
/// what they free would look like a leak.
pub extern "C" fn on_exit() {
    unsafe extern "C" {
        fn __cxa_atexit(
            handler: extern "C" fn(*mut c_void),
            argument: *mut c_void,
            owner: *mut c_void,
        ) -> c_int;
    }
    extern "C" fn report_last(_: *mut c_void) {
        let _errno = SavedErrno::save();
        _ = catch_unwind(|| start::settings().map(report));
    }
    stop_services(|settings| {
        let none = std::ptr::null_mut();
        // SAFETY: the image is pinned. A handler with no owner runs once all destructors have.
        if !services::heap::is_on() || unsafe { __cxa_atexit(report_last, none, none) } != 0 {
            report(settings);
        }
    });
}

fn stop_services(then: fn(&Settings)) {
    if FINISHED.swap(std::process::id(), Ordering::Relaxed) == std::process::id() {
        return;
    }
    let _errno = SavedErrno::save();
    _ = catch_unwind(|| {
        let unused = counters::read() == Counters::default() || copies::shares_counters();
        if start::is_standing_by() && unused {
            return;
        }
        start::ensure_started();
        if let Some(settings) = start::settings() {
            drop(
                RESERVE
                    .lock_within(Duration::ZERO)
                    .and_then(|mut reserve| reserve.take()),
            );
            services::stop();
            then(settings);
        }
    });
}

fn report(settings: &Settings) {
    services::heap::stop();
    let snapshot = final_snapshot(settings.stats || settings.json.is_some());
    if copies::counters_are_duplicated() {
        say(format_args!(
            "this process has two sets of counters: does it define only some of the seven, or load \
             a library that defines them?"
        ));
    }
    if settings.stats || host::accelerate_wants_gc_stats() && !host::accelerate_prints_gc_stats() {
        let seconds = host::accelerate_elapsed_seconds()
            .unwrap_or_else(|| (clock::now() - settings.started_at) as f64 / 1e9);
        to_stderr(REPORT_PATIENCE, |out| {
            exit_report::write_exit_lines(out, seconds, &snapshot.counters)?;
            if settings.stats {
                exit_report::write_tables(out, &snapshot)
            } else {
                Ok(())
            }
        });
    }
    let process = std::process::id();
    let json = (settings.json.as_ref())
        .filter(|name| process == settings.first_process || name.is_per_process());
    if let Some(path) = json.map(|name| name.for_process(process))
        && let Err(error) = save_json(&path, &snapshot)
    {
        say(format_args!(
            "ACCMON_JSON: cannot write {path:?}: {}",
            Cause(&error)
        ));
    }
}

/// Ends the recording at the same instant, so that the two agree even while other threads run.
fn final_snapshot(in_full: bool) -> Snapshot<'static> {
    let Some(mut monitor) = MONITOR.lock_within(LOCK_PATIENCE) else {
        if in_full {
            say(format_args!(
                "pools are unavailable: the program exited, forked or jumped out inside a hook"
            ));
        }
        return Snapshot {
            counters: counters::read(),
            anomalies: anomalies::unseen_counts(),
            ..Snapshot::default()
        };
    };
    monitor.collect_unseen_anomalies();
    let full = in_full.then(|| {
        (monitor.unranked_snapshot(Detail::WithHolders))
            .or_else(|| monitor.unranked_snapshot(Detail::Totals))
    });
    if let Some(None) = full {
        say(format_args!(
            "pools are unavailable: no memory to list them"
        ));
    }
    let mut snapshot = full.flatten().unwrap_or_else(|| monitor.bare_snapshot());
    let time = monitor.views.now();
    if let Some(recorder) = monitor.views.recorder() {
        recorder.finish(time, &snapshot.counters);
    }
    drop(monitor);
    rank(&mut snapshot);
    snapshot
}

fn save_json(path: &Path, snapshot: &Snapshot) -> io::Result<()> {
    let file;
    // Opening these afresh would truncate what the program has written to them.
    let descriptor = match path.to_str() {
        Some("/dev/stdout") => libc::STDOUT_FILENO,
        Some("/dev/stderr") => libc::STDERR_FILENO,
        _ => {
            let mut options = OpenOptions::new();
            options.write(true).create(true).truncate(true);
            // A FIFO that nobody reads must not hold up the exit.
            file = options.custom_flags(libc::O_NONBLOCK).open(path)?;
            file.as_raw_fd()
        }
    };
    let mut out = Output::new(descriptor, REPORT_PATIENCE);
    write_json(&mut out, snapshot)?;
    out.flush()
}
