//! libtorch's tensors, against a library that reports as libc10 does. `scripts/torch` runs real PyTorch.

mod support;

use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};
use support::{case, compile, pool, run_with_snapshot};

const MIB: i64 = 1 << 20;

/// The file's name is what is recognised, so each build has a folder.
fn library(build: &str, flags: &[&str]) -> PathBuf {
    let flags = flags
        .iter()
        .chain(&["-shared", "-fPIC"])
        .map(|&it| it.into());
    let built = compile("libtorch/c10.c", build, &flags.collect::<Vec<_>>());
    let folder = built.with_extension("folder");
    std::fs::create_dir_all(&folder).unwrap();
    _ = std::os::unix::fs::symlink(built, folder.join("libc10.so"));
    folder.join("libc10.so")
}

/// With libc10 there from the start, as in a program that uses hasktorch.
fn linked(name: &str, library: PathBuf) -> Command {
    let mut command = case("libtorch/tensors.c", name);
    command.arg(&library).env("LD_PRELOAD", library);
    command
}

fn causes(snapshot: &Value) -> String {
    snapshot["unavailable"].to_string()
}

#[track_caller]
fn assert_every_tensor_is_seen(command: &mut Command) -> Value {
    let (finished, snapshot) = run_with_snapshot(command);
    let figures = |name| {
        let pool = pool(&snapshot, name);
        json!([pool["live_bytes"], pool["live_blocks"], pool["peak_bytes"]])
    };
    assert_eq!(figures("local"), json!([3 * MIB, 1, 5 * MIB]));
    assert_eq!(figures("cuda1"), json!([2 * MIB, 1, 10 * MIB]));
    let mut devices = snapshot["devices"].as_array().unwrap().iter();
    let device = devices.find(|device| device["name"] == "cuda1").unwrap();
    assert_eq!(device["cached_bytes"], 18 * MIB);
    assert!(
        finished.stderr.contains("out of memory in cuda1: 19.0 MiB"),
        "{}",
        finished.stderr
    );
    assert!(!finished.stderr.contains("unknown size"));
    assert_eq!(snapshot["anomalies"]["unmatched_frees"], 0);
    assert!(
        !causes(&snapshot).contains("libtorch"),
        "{}",
        causes(&snapshot)
    );
    snapshot
}

#[test]
fn a_setting_follows_a_libtorch_that_is_linked_and_its_profiler_still_works() {
    for (build, flags) in [
        ("lazy", ["-Wl,-z,lazy"]),
        ("bound", ["-Wl,-z,now,-z,relro"]),
    ] {
        let mut command = linked("tensors", library(build, &flags));
        assert_every_tensor_is_seen(command.env("ACCMON_TORCH", "1"));
    }
}

#[test]
fn following_the_heap_finds_one_that_is_loaded_later_and_counts_no_tensor_twice() {
    for mode in ["sampled", "exact"] {
        let mut command = case("libtorch/tensors.c", "tensors");
        command.arg(library("plain", &[])).env("ACCMON_HEAP", mode);
        let snapshot = assert_every_tensor_is_seen(&mut command);
        if mode == "exact" {
            assert!(pool(&snapshot, "malloc")["live_bytes"].as_i64().unwrap() < MIB);
        }
    }
}

#[test]
fn it_is_off_until_asked_for() {
    let (finished, snapshot) = run_with_snapshot(&mut linked("tensors", library("plain", &[])));
    assert_eq!((&snapshot["pools"], &*finished.stderr), (&json!([]), ""));
}

#[test]
fn a_libtorch_that_cannot_be_heard_is_unavailable() {
    let renamed = library("renamed", &["-DUSAGE_NAME=\"_ZN3c1011reportUsageEv\""]);
    let self_bound = library("self-bound", &["-Wl,-Bsymbolic"]);
    for (library, cause) in [
        (renamed, "not recognised"),
        (self_bound, "reported no tensor"),
    ] {
        let (_, snapshot) = run_with_snapshot(linked("tensors", library).env("ACCMON_TORCH", "1"));
        assert_eq!(snapshot["pools"], json!([]));
        assert!(causes(&snapshot).contains(cause), "{}", causes(&snapshot));
    }
    let mut late = case("libtorch/tensors.c", "idle");
    let (_, snapshot) = run_with_snapshot(late.arg(library("plain", &[])).env("ACCMON_TORCH", "1"));
    assert!(
        causes(&snapshot).contains("add --heap"),
        "{}",
        causes(&snapshot)
    );
}
