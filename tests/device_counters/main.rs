//! The device counting service and its sampler, on stand-ins for the vendors' libraries.

mod amd;
mod intel;
mod nvidia;
mod sampler;
mod service;
#[path = "../support/mod.rs"]
mod support;

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

/// Builds a shared library from `tests/c/device_counters/SOURCE`.
fn stand_in(source: &str, name: &str, flags: &[&str]) -> PathBuf {
    let headers = support::tools_dir().join("cuda13/include");
    let common = ["-shared", "-fPIC", "-isystem", headers.to_str().unwrap()];
    let flags: Vec<_> = common
        .iter()
        .chain(flags)
        .map(|it| it.to_string())
        .collect();
    support::compile(&format!("device_counters/{source}"), name, &flags)
}

/// A command that finds no real GPU, whatever the machine has.
fn without_gpus(program: impl AsRef<Path>) -> Command {
    let mut command = support::command(program.as_ref());
    for vendor in ["CUDA", "CUPTI", "NVML", "HIP", "ROCPROFILER", "LEVEL_ZERO"] {
        command.env(
            format!("ACCMON_{vendor}_LIBRARY"),
            "/nonexistent/library.so",
        );
    }
    for name in ["CUDA", "HIP", "ROCR"] {
        command.env_remove(format!("{name}_VISIBLE_DEVICES"));
    }
    command
        .env_remove("ZES_ENABLE_SYSMAN")
        .env("ACCMON_SYSFS", "/nonexistent");
    command
}

/// A case of a test program that is linked to `library`, so that it can work its controls.
fn case(source: &str, name: &str, library: &Path) -> Command {
    let mut flags = support::static_link_flags(&support::library_dir());
    flags.push(library.display().to_string());
    let program = format!("{source}-{}", library.file_stem().unwrap().display());
    let mut command = without_gpus(support::compile(
        &format!("device_counters/{source}.c"),
        &program,
        &flags,
    ));
    command.arg(name);
    command
}

fn accmon() -> Command {
    without_gpus(env!("CARGO_BIN_EXE_accmon"))
}

/// What `accmon doctor` says after the name of a back end.
fn doctor(command: &mut Command, back_end: &str) -> String {
    let lines = support::run(command.arg("doctor")).ok().stdout;
    let line = lines
        .lines()
        .find_map(|line| line.strip_prefix(back_end)?.strip_prefix(':'));
    line.unwrap_or_else(|| panic!("{lines}")).trim().into()
}

fn row<'a>(
    snapshot: &'a Value,
    table: &str,
    key: &str,
    device: &str,
    name: &str,
) -> Option<&'a Value> {
    let mut rows = snapshot[table].as_array().unwrap().iter();
    rows.find(|row| row["device"] == device && row[key] == name)
}

fn gauge(snapshot: &Value, device: &str, counter: &str) -> Option<f64> {
    row(snapshot, "gauges", "counter", device, counter)?["value"].as_f64()
}

#[track_caller]
fn cause<'a>(snapshot: &'a Value, device: &str, what: &str) -> &'a str {
    assert_eq!(gauge(snapshot, device, what), None);
    let row = row(snapshot, "unavailable", "what", device, what);
    row.unwrap_or_else(|| panic!("{snapshot}"))["cause"]
        .as_str()
        .unwrap()
}

#[track_caller]
fn assert_says(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in {text:?}");
}

/// Makes a test of each C case whose own checks are all that it needs.
macro_rules! cases {
    ($command:expr; $($name:ident,)*) => {$(
        #[test]
        fn $name() {
            crate::support::run(&mut $command(stringify!($name))).ok();
        }
    )*};
}
use cases;

#[test]
fn doctor_says_why_each_back_end_is_unavailable() {
    for (back_end, cause) in [
        ("NVML", "ACCMON_NVML_LIBRARY"),
        ("PM sampling", "ACCMON_CUDA_LIBRARY"),
        ("rocprofiler", "ACCMON_ROCPROFILER_LIBRARY"),
        ("AMD sysfs", "amdgpu is not loaded"),
        ("Sysman", "ACCMON_LEVEL_ZERO_LIBRARY"),
    ] {
        let line = doctor(&mut accmon(), back_end);
        assert!(line.starts_with("unavailable"), "{line}");
        assert_says(&line, cause);
    }
}
