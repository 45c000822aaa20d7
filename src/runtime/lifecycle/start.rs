//! Start-up: reading the settings and switching on what they ask for.

use std::panic::catch_unwind;
use std::sync::OnceLock;

use portable_atomic::{AtomicU8, AtomicU32, Ordering};

use super::{copies, exit, fork};
use crate::config::{FileName, Setting, point_out_misspellings};
use crate::os::output::say;
use crate::os::{SavedErrno, c_text, clock, image, last_thread, stderr, thread};
use crate::runtime::monitor::outputs;
use crate::runtime::services::{recording, tracy};
use crate::runtime::{MONITOR, services};

const RUNNING: u8 = 0;
const UNSTARTED: u8 = 1;
/// Started inside the dynamic loader, whose lock keeps Tracy from starting until we return.
const OWES_VIEWER_A_WAIT: u8 = 2;
/// A forked child gets its own recording at its first call, since most children only `exec`.
const FORKED: u8 = 3;

static PHASE: AtomicU8 = AtomicU8::new(UNSTARTED);
static PROCESS: AtomicU32 = AtomicU32::new(0);
static SETTINGS: OnceLock<Settings> = OnceLock::new();

pub struct Settings {
    pub started_at: u64,
    pub first_process: u32,
    pub stats: bool,
    pub json: Option<FileName>,
    record: Option<(FileName, u64)>,
}

/// `None` before start-up, and in a child that was made without the fork handlers.
pub fn settings() -> Option<&'static Settings> {
    SETTINGS
        .get()
        .filter(|_| PROCESS.load(Ordering::Relaxed) == std::process::id())
}

pub extern "C" fn on_load() {
    let _errno = SavedErrno::save();
    _ = catch_unwind(|| {
        image::pin();
        c_text::find_literals();
        stderr::remember();
        copies::publish_directory();
        last_thread::notice_end_of_main();
        copies::pass_calls_on();
        if !copies::should_stand_by() && advance(UNSTARTED, RUNNING) {
            start();
            if image::in_shared_object() {
                advance(RUNNING, OWES_VIEWER_A_WAIT);
            } else {
                tracy::hold_for_viewer();
            }
        }
    });
}

fn advance(from: u8, to: u8) -> bool {
    (PHASE.compare_exchange(from, to, Ordering::AcqRel, Ordering::Relaxed)).is_ok()
}

#[inline(always)]
pub fn is_running() -> bool {
    PHASE.load(Ordering::Relaxed) == RUNNING
}

#[inline(always)]
pub fn ensure_started() {
    if !is_running() {
        catch_up();
    }
}

/// One thread does what is owed. Others carry on meanwhile, and the views catch up with them.
#[cold]
fn catch_up() {
    let _errno = SavedErrno::save();
    match PHASE.swap(RUNNING, Ordering::AcqRel) {
        UNSTARTED => {
            start();
            tracy::hold_for_viewer();
        }
        OWES_VIEWER_A_WAIT => tracy::hold_for_viewer(),
        FORKED => {
            // The fork handler could not, if a signal handler forked in the middle of a hook.
            if let Some(mut monitor) = MONITOR.lock() {
                monitor.leave_parents_views();
            }
            if settings().is_some() {
                services::start_in_child();
            }
        }
        _ => {}
    }
}

pub fn is_standing_by() -> bool {
    PHASE.load(Ordering::Relaxed) == UNSTARTED
}

pub fn forked() {
    thread::forget_id();
    last_thread::forked();
    PROCESS.store(std::process::id(), Ordering::Relaxed);
    PHASE.store(FORKED, Ordering::Relaxed);
}

fn start() {
    let is_second = copies::announce();
    if is_second {
        say(format_args!(
            "this process uses two copies of the runtime, and each counts only its own calls; \
             the second adds .2 to the names of its files"
        ));
    }
    let file = |name| {
        let file = Setting::read(name)?.file_name()?;
        Some(file.with_suffix(if is_second { ".2" } else { "" }))
    };
    PROCESS.store(std::process::id(), Ordering::Relaxed);
    let settings = SETTINGS.get_or_init(|| Settings {
        started_at: clock::now(),
        first_process: std::process::id(),
        stats: Setting::read("ACCMON_STATS").is_some_and(|stats| stats.is_on()),
        json: file("ACCMON_JSON"),
        record: file("ACCMON_RECORD").map(|name| (name, recording::limit())),
    });
    fork::install_handlers();
    point_out_misspellings();
    if settings.stats || settings.json.is_some() {
        outputs::view_turned_on();
        exit::reserve_memory();
    }
    if let Some((name, limit)) = &settings.record {
        outputs::view_turned_on();
        recording::start(name, *limit);
    }
    services::start();
}
