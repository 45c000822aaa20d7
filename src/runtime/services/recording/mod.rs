//! Starting the recording that `ACCMON_RECORD` asks for, in this process and in those it forks.

pub(super) mod ancestry;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::Duration;

use crate::config::{FileName, Setting, parse_size};
use crate::ledger::Walk;
use crate::model::Event;
use crate::os::lock::Lock;
use crate::os::memory::has_headroom;
use crate::os::output::{Cause, say};
use crate::runtime::monitor::counters;
use crate::runtime::{MONITOR, Monitor};
use crate::views::recording::layout::Layout;
use crate::views::recording::{FamilyLink, Occupant, Recorder};

const DEFAULT_LIMIT: u64 = 4 << 30;

static SETTINGS: OnceLock<(FileName, u64)> = OnceLock::new();
/// The recording of this process, if it has one, or else of its nearest ancestor that has.
static NEAREST: Lock<Option<FamilyLink>> = Lock::new(None);
/// In a forked child that records, that of the nearest ancestor.
static ANCESTOR: Lock<Option<FamilyLink>> = Lock::new(None);

fn link(place: &Lock<Option<FamilyLink>>) -> Option<FamilyLink> {
    // A thread that held the lock as the process forked will never let go.
    *place.lock_within(Duration::ZERO)?
}

fn set_link(place: &Lock<Option<FamilyLink>>, link: Option<FamilyLink>) {
    if let Some(mut place) = place.lock_within(Duration::ZERO) {
        *place = link;
    }
}

pub fn limit() -> u64 {
    let parse = |text: &str| match parse_size(text)? {
        ..Layout::SMALLEST_LIMIT => Err("the limit must be at least 1KiB"),
        limit => Ok(limit),
    };
    let limit = Setting::read("ACCMON_RECORD_LIMIT").and_then(|limit| limit.parse(parse));
    limit.unwrap_or(DEFAULT_LIMIT)
}

pub fn start(name: &FileName, limit: u64) {
    SETTINGS.get_or_init(|| (name.clone(), limit));
    let path = name.for_process(std::process::id());
    record_to(&path, name, limit, std::os::unix::process::parent_id());
}

pub fn start_in_child(is_daemon: bool) {
    let Some(&(ref name, limit)) = SETTINGS.get() else {
        return;
    };
    let (process, ancestor) = (std::process::id(), link(&NEAREST));
    let parent = ancestor.map_or_else(std::os::unix::process::parent_id, FamilyLink::process);
    let is_recorded = (name.is_per_process() || is_daemon) && has_headroom(4 << 20) && {
        let mut path = name.for_process(process);
        if !name.is_per_process() {
            path = with_process_id(&path);
            say(format_args!(
                "ACCMON_RECORD: this process is a daemon that was forked, so it writes {path:?}"
            ));
        }
        record_to(&path, name, limit, parent)
    };
    set_link(&ANCESTOR, ancestor.filter(|_| is_recorded));
    match ancestor {
        Some(ancestor) if is_recorded && is_daemon => ancestor.note_daemon(process),
        Some(ancestor) if !is_recorded && ancestor.note_unrecorded_child() => say(format_args!(
            "ACCMON_RECORD: forked child {process} is not recorded{}",
            match name.is_per_process() {
                true => "",
                false => ", nor are others like it; put %p in the name to give each a file",
            }
        )),
        _ => {}
    }
}

/// A child may have become a daemon since its first call.
pub fn stop() {
    if let Some(ancestor) = link(&ANCESTOR).filter(|_| ancestry::is_daemon()) {
        ancestor.note_daemon(std::process::id());
    }
}

fn with_process_id(path: &Path) -> PathBuf {
    let mut path = path.as_os_str().to_owned();
    path.push(format!(".{}", std::process::id()));
    path.into()
}

/// Returns whether it could.
fn record_to(wanted: &Path, name: &FileName, limit: u64, parent: u32) -> bool {
    match create(wanted, name, limit, parent) {
        Ok((recorder, path)) => {
            set_link(&NEAREST, FamilyLink::open(&path));
            MONITOR.lock().is_some_and(|mut monitor| {
                monitor.views.set_recorder(Some(recorder));
                monitor.record_the_past();
                true
            })
        }
        Err(error) => {
            say(format_args!(
                "ACCMON_RECORD: cannot write {wanted:?}: {}",
                Cause(&error)
            ));
            false
        }
    }
}

/// Takes `PATH`, or if that is occupied `PATH.PID`, `PATH.PID.2` and so on.
fn create(
    wanted: &Path,
    name: &FileName,
    limit: u64,
    parent: u32,
) -> io::Result<(Recorder, PathBuf)> {
    let (mut path, mut cause, mut occupied) = (wanted.to_owned(), None, 0);
    loop {
        match Recorder::create(&path, limit, parent)? {
            Ok(recorder) => {
                if let Some(cause) = cause {
                    say(format_args!(
                        "ACCMON_RECORD: {wanted:?} {cause}, so this program writes {path:?}"
                    ));
                }
                return Ok((recorder, path));
            }
            // Whoever asked for a file for each process looks for several anyway.
            Err(Occupant::EarlierImage) if name.is_per_process() => {}
            Err(Occupant::DeadProcess) => {
                cause = Some("is of a run that died, and cannot be moved aside")
            }
            Err(_) => cause = Some("is in use"),
        }
        occupied += 1;
        path = with_process_id(wanted);
        if occupied > 1 {
            path.as_mut_os_string().push(format!(".{occupied}"));
        }
    }
}

impl Monitor {
    /// A forked child begins with its parent's blocks and totals.
    fn record_the_past(&mut self) {
        let Self {
            ledger,
            views,
            anomalies,
            ..
        } = self;
        let mut record = |event| views.record(ledger, event);
        ledger.pool_definitions().for_each(&mut record);
        let mut walk = Walk::default();
        while ledger.continue_walk(&mut walk, &mut record) {}
        ledger.histories().for_each(&mut record);
        for (counter, value) in counters::read().iter().filter(|&(_, value)| value != 0) {
            record(Event::CounterIs { counter, value });
        }
        for (kind, count) in anomalies.counts.iter().filter(|&(_, count)| count != 0) {
            let count = count as u64;
            record(Event::Anomaly { kind, count });
        }
    }
}
