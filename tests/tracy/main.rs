//! The Tracy view: C programs run against Tracy's real capture tool, and its file is read back.

#[path = "../support/mod.rs"]
mod support;

mod lifecycle;
mod pools;
mod stress;
mod timeline;
mod viewers;

use std::process::Command;

use serde_json::Value;
use support::tracy::{Capture, Pool, Viewer, free_port};
use support::{Finished, Running, process};

/// One case of a program in `tests/c/tracy`, with a port of its own.
struct Program {
    command: Command,
    port: u16,
}

struct Outcome {
    capture: Capture,
    snapshot: Value,
    finished: Finished,
}

impl Program {
    fn new(source: &str, case: &str) -> Self {
        Self::of(support::case(&format!("tracy/{source}.c"), case))
    }

    fn of(mut command: Command) -> Self {
        let port = free_port();
        command
            .env("TRACY_PORT", port.to_string())
            .env("ACCMON_TRACY_WAIT", "100s");
        Self { command, port }
    }

    fn with(mut self, variable: &str, value: impl AsRef<std::ffi::OsStr>) -> Self {
        self.command.env(variable, value);
        self
    }

    fn tracy(self, mode: &str) -> Self {
        self.with("ACCMON_TRACY", mode)
    }

    fn run_until(&mut self, place: &str) -> Running {
        let mut running = support::spawn(&mut self.command);
        running.wait_at(place);
        running
    }

    /// Runs it to its end, with a viewer that attaches as soon as it can.
    fn watch(mut self) -> Outcome {
        let viewer = Viewer::attach(self.port);
        let (finished, snapshot) = support::run_with_snapshot(&mut self.command);
        Outcome {
            capture: viewer.finish(),
            snapshot,
            finished,
        }
    }
}

/// Runs a case with a viewer that is there from the start.
fn watch(source: &str, case: &str) -> Outcome {
    Program::new(source, case).tracy("wait").watch()
}

impl Outcome {
    fn dropped_events(&self) -> u64 {
        self.snapshot["anomalies"]["dropped_events"]
            .as_u64()
            .unwrap()
    }

    #[track_caller]
    fn assert_pools_match_the_ledger(&self) {
        for ledger in self.snapshot["pools"].as_array().unwrap() {
            let name = ledger["name"].as_str().unwrap();
            let empty = Pool::default();
            let shown = self.capture.pools.get(name).unwrap_or(&empty);
            assert_eq!(shown.live_bytes(), ledger["live_bytes"], "{name}");
            assert_eq!(shown.live_blocks(), ledger["live_blocks"], "{name}");
            assert_eq!(shown.total_bytes(), ledger["total_bytes"], "{name}");
        }
    }
}

/// Whether a length on Tracy's clock lies between two that the program measured on its own.
fn is_between(length: i64, least: i64, most: i64) -> bool {
    // Tracy calibrates its clock for a fifth of a second, and can be descheduled while it does.
    let slack = 20_000 + length / 10;
    (least - slack..=most + slack).contains(&length)
}

fn numbers(line: &str) -> Vec<i64> {
    line.split_whitespace()
        .map(|word| word.parse().unwrap())
        .collect()
}
