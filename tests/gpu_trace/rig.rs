//! Running programs on the test device, and reading what they recorded.

#[path = "../command_support/records.rs"]
mod records;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use accmon::internal::model::{Event, GpuWorkKind, TextId};
use serde_json::Value;
use tempfile::TempDir;

use crate::support::{self, compile, library_dir, static_link_flags};

/// The major version of the headers.
#[derive(Clone, Copy)]
pub struct Cuda(pub u32);

pub const LATEST: Cuda = Cuda(13);
pub const BOTH: [Cuda; 2] = [Cuda(12), LATEST];

impl Cuda {
    /// It is the driver too.
    pub fn cupti(self) -> PathBuf {
        let headers = support::tools_dir().join(format!("cuda{}/include", self.0));
        assert!(headers.exists(), "run scripts/setup/gpu-headers.sh");
        let headers = headers.display().to_string();
        let flags = [
            "tests/c/gpu_trace/device.c",
            "-shared",
            "-fPIC",
            "-isystem",
            &headers,
        ];
        let name = format!("libcupti.so.{}", self.0);
        compile("gpu_trace/strict_cupti.c", &name, &flags.map(String::from))
    }

    fn case(self, source: &str, mut flags: Vec<String>, case: &str) -> Command {
        flags.push(self.cupti().display().to_string());
        let name = format!("{source}-{}", self.0);
        let program = compile(&format!("gpu_trace/{source}.c"), &name, &flags);
        let mut command = support::command(program);
        command.arg(case).env("ACCMON_CUDA_LIBRARY", self.cupti());
        command.env_remove("CUDA_INJECTION64_PATH");
        command
    }

    pub fn unlinked(self, case: &str) -> Command {
        self.case("unlinked", Vec::new(), case)
    }

    pub fn injected(self, case: &str) -> Command {
        let mut command = self.unlinked(case);
        inject(&mut command);
        command
    }

    pub fn linked(self, case: &str) -> Command {
        self.case("linked", static_link_flags(&library_dir()), case)
    }
}

pub fn inject(command: &mut Command) -> &mut Command {
    command.env("CUDA_INJECTION64_PATH", library_dir().join("libaccmon.so"))
}

#[derive(Debug)]
pub struct Work {
    pub lane: String,
    pub name: String,
    pub label: String,
    pub kind: GpuWorkKind,
    pub start: u64,
    pub duration: u64,
    pub bytes: u64,
    pub graph: u64,
    pub launch: u64,
}

pub struct Traced {
    pub stderr: String,
    pub snapshot: Value,
    /// In order of starting.
    pub work: Vec<Work>,
}

pub fn trace(command: &mut Command) -> Traced {
    let folder = TempDir::new().unwrap();
    let recording = folder.path().join("run.rec");
    let (finished, snapshot) = support::run_with_snapshot(command.env("ACCMON_RECORD", &recording));
    Traced {
        stderr: finished.stderr,
        snapshot,
        work: recorded_work(&recording),
    }
}

pub fn recorded_work(recording: &Path) -> Vec<Work> {
    let file = fs::read(recording).unwrap();
    let (mut texts, mut work) = (std::collections::HashMap::new(), Vec::new());
    for (_, event) in records::records(&file) {
        let text = |id: TextId| String::from(texts[&id]);
        match event {
            Event::Text { id, text } => _ = texts.insert(id, text),
            Event::GpuWork {
                lane,
                name,
                label,
                kind,
                start,
                duration,
                bytes,
                graph,
                launch,
                ..
            } => {
                let (lane, name) = (text(lane), text(name));
                work.push(Work {
                    lane,
                    name,
                    label: texts.get(&label).copied().unwrap_or_default().into(),
                    kind,
                    start,
                    duration,
                    bytes,
                    graph,
                    launch,
                });
            }
            _ => {}
        }
    }
    work.sort_by_key(|work| work.start);
    work
}

/// The counts in the kernel table, by name.
pub fn counts(snapshot: &Value) -> Vec<(&str, u64)> {
    let rows = snapshot["kernels"].as_array().unwrap().iter();
    let counts: BTreeMap<_, _> = rows
        .map(|row| {
            (
                row["name"].as_str().unwrap(),
                row["count"].as_u64().unwrap(),
            )
        })
        .collect();
    counts.into_iter().collect()
}

/// Those that are not zero.
pub fn anomalies(snapshot: &Value) -> Vec<(&str, u64)> {
    let all = snapshot["anomalies"].as_object().unwrap().iter();
    all.map(|(name, count)| (name.as_str(), count.as_u64().unwrap()))
        .filter(|&(_, count)| count != 0)
        .collect()
}

#[track_caller]
pub fn cause_of_unavailability(snapshot: &Value) -> &str {
    assert_eq!(snapshot["unavailable"][0]["what"], "CUPTI");
    snapshot["unavailable"][0]["cause"].as_str().unwrap()
}
