//! Names, sites and pools that hold nothing give way, so that a late leak still has its name.

mod support;

use std::process::Command;

use serde_json::{Value, json};
use support::{command, pool, release_program, run, run_with_snapshot};
use tempfile::TempDir;

fn case(arguments: &[&str]) -> Command {
    let mut case = command(release_program("core/new_names.c"));
    case.args(arguments);
    case
}

fn labels(holders: &Value) -> Value {
    let holders = holders.as_array().unwrap().iter();
    holders
        .map(|it| json!([it["label"], it["bytes"]]))
        .collect()
}

#[track_caller]
fn assert_names_the_late_leak(snapshot: &Value, holders: &str) {
    assert_eq!(pool(snapshot, "gpu0")[holders][0]["label"], "kv-cache");
    let late = &pool(snapshot, "late pool")[holders][0];
    assert_eq!(
        json!([late["label"], late["site"]["file"], late["site"]["line"]]),
        json!(["late label", "late.c", 42])
    );
}

/// Gives the snapshot, and the report of the recording.
fn recorded(arguments: &[&str]) -> (Value, Value) {
    let folder = TempDir::new().unwrap();
    let recording = folder.path().join("run.rec");
    let (_, snapshot) = run_with_snapshot(case(arguments).env("ACCMON_RECORD", &recording));
    let mut report = command(env!("CARGO_BIN_EXE_accmon"));
    report.arg("report").arg(&recording).arg("--format=json");
    let report = serde_json::from_str(&run(&mut report).ok().stdout).unwrap();
    assert_names_the_late_leak(&snapshot, "holders");
    assert_names_the_late_leak(&report, "at_exit");
    (snapshot, report)
}

#[test]
fn ever_new_labels_and_zones_take_no_more_memory() {
    let (snapshot, report) = recorded(&["labels", "250000"]);
    assert_eq!(snapshot["anomalies"]["over_limit"], 0);
    let expected = json!([["kv-cache", 8 << 20], ["from the start", 5]]);
    assert_eq!(labels(&pool(&snapshot, "gpu0")["holders"]), expected);
    assert_eq!(labels(&pool(&report, "gpu0")["at_exit"]), expected);
}

#[test]
fn handles_in_use_outlive_a_flood_and_a_stale_one_names_nothing() {
    let (_, snapshot) = run_with_snapshot(&mut case(&["handles"]));
    assert_names_the_late_leak(&snapshot, "holders");
    assert_eq!(
        labels(&pool(&snapshot, "gpu0")["holders"]),
        json!([
            ["kv-cache", 8 << 20],
            ["(unlabelled)", 3],
            ["batch 110000", 2],
            ["first", 1]
        ])
    );
    let anomalies = &snapshot["anomalies"];
    assert_eq!(anomalies["bad_arguments"], 2);
    assert_eq!(anomalies["over_limit"], 0);
}

#[test]
fn empty_pools_give_way_and_are_counted() {
    let (snapshot, report) = recorded(&["pools"]);
    assert_eq!(snapshot["anomalies"]["over_limit"], 0);
    assert_eq!(snapshot["pools"].as_array().unwrap().len(), 4096);
    assert_eq!(snapshot["pools_given_way"], 20_002 - 4096);
    for figures in [&snapshot, &report] {
        assert_eq!(pool(figures, "arena 5000")["live_bytes"], 64);
        assert_eq!(pool(figures, "gpu0")["live_bytes"], (8 << 20) + 1);
    }
}

#[test]
fn names_are_to_be_had_again_once_a_flood_has_gone() {
    let (_, snapshot) = run_with_snapshot(&mut case(&["after_a_flood"]));
    assert_names_the_late_leak(&snapshot, "holders");
    assert_eq!(snapshot["anomalies"]["over_limit"], 10_001);
}

#[test]
fn an_arena_frees_the_blocks_that_begin_in_a_range() {
    let (_, snapshot) = run_with_snapshot(&mut case(&["arena_rewinds"]));
    assert_eq!(pool(&snapshot, "arena")["live_bytes"], (10_000 - 90) * 100);
    assert_eq!(snapshot["anomalies"]["unmatched_frees"], 0);
}
