//! The C heap, stacks and their export, on real programs.

#[path = "../command_support/mod.rs"]
mod command_support;
#[path = "../support/mod.rs"]
mod support;

mod c_programs;
mod export;
mod haskell_programs;

use std::path::Path;

use command_support::Folder;
use support::Finished;

/// `accmon run` with `flag`, into run.rec.
fn record(folder: &Folder, flag: &str, program: &Path, arguments: &[&str]) -> Finished {
    let run = [
        "run",
        flag,
        "-o",
        "run.rec",
        "--",
        program.to_str().unwrap(),
    ];
    folder.accmon(&[&run, arguments].concat())
}

/// Each stack, outermost frame first and beginning with its pool, and its bytes.
struct Folded(Vec<(Vec<String>, i64)>);

impl Folded {
    fn of(folder: &Folder, arguments: &[&str]) -> Self {
        let export = folder.accmon(&[&["export", "--format", "folded"], arguments].concat());
        let line = |line: &str| {
            let (frames, bytes) = line.rsplit_once(' ').unwrap();
            let frames = frames.split(';').map(String::from).collect();
            (frames, bytes.parse().unwrap())
        };
        Self(export.ok().stdout.lines().map(line).collect())
    }

    fn at_end(folder: &Folder) -> Self {
        Self::of(folder, &["run.rec", "--at", "end"])
    }

    /// The bytes of the stacks that have these frames, one directly after the other.
    fn under(&self, frames: &[&str]) -> i64 {
        let has_them = |stack: &[String]| stack.windows(frames.len()).any(|part| part == frames);
        (self.0.iter().filter(|it| has_them(&it.0)).map(|it| it.1)).sum()
    }

    #[track_caller]
    fn assert_holds(&self, expected: &[(&str, i64)]) {
        for &(frames, bytes) in expected {
            let found = self.under(&frames.split(';').collect::<Vec<_>>());
            assert_eq!(found, bytes, "{frames} in {:#?}", self.0);
        }
    }
}

#[track_caller]
fn assert_no_anomaly(report: &serde_json::Value) {
    let anomalies = report["anomalies"].as_object().unwrap();
    assert!(anomalies.values().all(|it| it == 0), "{anomalies:?}");
}
