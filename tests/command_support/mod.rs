//! Runs the `accmon` command on recordings that C programs, or the tests themselves, have made.

// Each test crate uses a different part of this.
#![allow(dead_code)]

pub mod browser;
pub mod forge;

use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::support::{self, Finished};

pub const ACCMON: &str = env!("CARGO_BIN_EXE_accmon");
pub const SCENARIOS: &str = "recording/scenarios.c";
pub const REPLAY: &str = "recording/replay.c";
pub const MIB: i64 = 1 << 20;

/// The folder that a test works in.
pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// With a recording of the scenario, called `run.rec`.
    pub fn with(scenario: &str) -> Self {
        let folder = Self::new();
        support::run(&mut folder.recorded(SCENARIOS, scenario, "run.rec"));
        folder
    }

    pub fn holding(recording: &[u8]) -> Self {
        let folder = Self::new();
        folder.write("run.rec", recording);
        folder
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    pub fn write(&self, name: &str, bytes: &[u8]) {
        std::fs::write(self.path(name), bytes).unwrap();
    }

    pub fn recorded(&self, source: &str, case: &str, name: &str) -> Command {
        let mut command = support::case(source, case);
        command.current_dir(&self.0).env("ACCMON_RECORD", name);
        command
    }

    pub fn command(&self, program: &str, arguments: &[&str]) -> Command {
        let mut command = support::command(program);
        command.current_dir(&self.0).args(arguments);
        command
    }

    pub fn accmon(&self, arguments: &[&str]) -> Finished {
        support::run(&mut self.command(ACCMON, arguments))
    }

    #[track_caller]
    pub fn json(&self, arguments: &[&str]) -> Value {
        serde_json::from_str(&self.accmon(arguments).ok().stdout).unwrap()
    }

    #[track_caller]
    pub fn report(&self) -> Value {
        self.json(&["report", "run.rec", "--format", "json"])
    }

    #[track_caller]
    pub fn text(&self) -> String {
        self.accmon(&["report", "run.rec"]).ok().stdout
    }

    /// The call must exit 2, print no result, and name the cause.
    #[track_caller]
    pub fn refuses(&self, arguments: &[&str], cause: &str) {
        let finished = self.accmon(arguments);
        assert_eq!(finished.status.code(), Some(2), "{}", finished.stderr);
        assert_eq!(finished.stdout, "");
        assert_has(&finished.stderr, cause);
    }
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in:\n{text}");
}

/// The given fields of each object in a list.
#[track_caller]
pub fn columns(list: &Value, fields: &[&str]) -> Value {
    let row = |item: &Value| Value::from_iter(fields.iter().map(|&field| item[field].clone()));
    list.as_array().unwrap().iter().map(row).collect()
}

pub fn fixture() -> Vec<u8> {
    std::fs::read(support::root().join("tests/fixtures/version-1.rec")).unwrap()
}
