//! Starting the recording that `ACCMON_RECORD` asks for.

use std::io;
use std::path::Path;

use crate::config::{FileName, Setting, parse_size};
use crate::ledger::Walk;
use crate::model::Event;
use crate::os::output::{Cause, say};
use crate::runtime::monitor::counters;
use crate::runtime::{MONITOR, Monitor};
use crate::views::recording::Recorder;

const DEFAULT_LIMIT: u64 = 4 << 30;

pub fn limit() -> u64 {
    let parse = |text: &str| match parse_size(text)? {
        ..Recorder::SMALLEST_LIMIT => Err("the limit must be at least 1KiB"),
        limit => Ok(limit),
    };
    let limit = Setting::read("ACCMON_RECORD_LIMIT").and_then(|limit| limit.parse(parse));
    limit.unwrap_or(DEFAULT_LIMIT)
}

pub fn start(name: &FileName, limit: u64) {
    let path = name.for_process(std::process::id());
    match create(&path, limit) {
        Ok(recorder) => {
            if let Some(mut monitor) = MONITOR.lock() {
                monitor.views.set_recorder(Some(recorder));
                monitor.record_the_past();
            }
        }
        Err(error) => say(format_args!(
            "ACCMON_RECORD: cannot write {path:?}: {}",
            Cause(&error)
        )),
    }
}

/// Takes `PATH`, or if that is in use `PATH.PID`, `PATH.PID.PID` and so on.
fn create(wanted: &Path, limit: u64) -> io::Result<Recorder> {
    let mut path = wanted.to_owned();
    loop {
        match Recorder::create(&path, limit) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                path.as_mut_os_string()
                    .push(format!(".{}", std::process::id()));
            }
            Ok(recorder) if path != wanted => {
                say(format_args!(
                    "ACCMON_RECORD: {wanted:?} is in use, so this program writes {path:?}"
                ));
                return Ok(recorder);
            }
            result => return result,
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
