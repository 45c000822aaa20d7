//! Real programs at the size limit.

use accmon::internal::views::recording::header::Header;
use serde_json::{Value, json};

use crate::assert_extends;
use crate::command_support::{Folder, MIB, REPLAY, assert_has, columns};
use crate::support::{self, Finished, Running, pool};

const SOURCE: &str = "recording/limit.c";

fn run(folder: &Folder, call: &[&str], limit: usize) -> (Finished, Value) {
    let mut program = folder.recorded(SOURCE, call[0], "run.rec");
    program.env("ACCMON_RECORD_LIMIT", limit.to_string());
    let result = support::run_with_snapshot(program.args(&call[1..]));
    assert!(folder.read("run.rec").len() <= limit);
    result
}

#[test]
fn the_beginning_the_end_and_every_peak_outlast_the_limit() {
    for limit in [16 << 10, 200_000] {
        let folder = Folder::new();
        let (finished, snapshot) = run(&folder, &["late_trouble"], limit);
        assert_eq!(finished.stderr.matches("has reached its limit").count(), 1);
        let report = folder.report();
        assert_extends(&report, &snapshot, "");
        assert_eq!(report["complete"], true);
        assert_eq!(
            columns(&report["marks"], &["name"]),
            json!([["beginning"], ["end"]])
        );
        let holders = |list: &Value| columns(list, &["label", "bytes"]);
        assert_eq!(
            holders(&pool(&report, "local")["at_peak"]),
            json!([["spike", 77 * MIB]])
        );
        assert_eq!(
            holders(&pool(&report, "gpu0")["out_of_memory"]["holders"]),
            json!([["oversized request", 8192 * MIB], ["weights", 900 * MIB]])
        );
        let check = |budget| {
            folder
                .accmon(&["check", "run.rec", "--max-peak", budget])
                .status
                .code()
        };
        assert_eq!(
            (check("local=77MiB"), check("local=76MiB")),
            (Some(0), Some(1))
        );
        for call in [&["export"][..], &["report", "-f", "html"]] {
            folder.accmon(&[call, &["run.rec"]].concat()).ok();
        }
    }
}

#[test]
fn names_that_hold_nothing_take_no_room_in_a_summary() {
    let folder = Folder::new();
    let (_, snapshot) = run(&folder, &["new_labels", "30000", "100"], 64 << 10);
    let report = folder.report();
    assert_extends(&report, &snapshot, "");
    assert_has(&pool(&report, "gpu0")["at_exit"].to_string(), "batch 29999");
}

#[test]
fn with_more_holders_than_a_summary_can_name_the_largest_and_the_newest_keep_theirs() {
    let folder = Folder::new();
    let (_, snapshot) = run(&folder, &["many_leaks", "20000"], 64 << 10);
    let report = folder.report();
    assert_eq!(report["recordings"][0]["gap"]["lost_names"], true);
    let gpu = pool(&report, "gpu0");
    for key in ["live_bytes", "live_blocks", "peak_bytes", "total_bytes"] {
        assert_eq!(gpu[key], pool(&snapshot, "gpu0")[key]);
    }
    assert_eq!(gpu["at_exit"][0]["label"], "request 3000");
    assert_has(&gpu["at_exit"][1].to_string(), "names were lost");
    assert_has(&gpu["at_exit"].to_string(), "request 19999");
    folder.accmon(&["report", "run.rec", "-f", "html"]).ok();
}

#[test]
fn a_limit_too_small_for_any_summary_stops_the_recording_and_says_why() {
    for (limit, cause) in [(1024, "16KiB or more"), (32 << 10, "so many pools")] {
        let folder = Folder::new();
        let (finished, snapshot) = run(&folder, &["many_pools"], limit);
        assert_has(&finished.stderr, cause);
        let report = folder.report();
        let pools = report["pools"].as_array().unwrap();
        let kept = pools.iter().filter(|pool| pool["live_blocks"] == 1).count();
        assert_eq!(report["anomalies"]["dropped_events"], 4000 - kept);
        assert_eq!(report["counters"], snapshot["counters"]);
        assert_eq!(report["recordings"][0]["stopped"], "size_limit");
    }
}

#[test]
fn a_name_too_long_for_a_slot_is_cut_and_counted() {
    let folder = Folder::new();
    run(&folder, &["long_label"], 32 << 10);
    let report = folder.report();
    let label = pool(&report, "gpu0")["at_exit"][0]["label"]
        .as_str()
        .unwrap();
    assert!((400..1024).contains(&label.len()), "{label}");
    assert_eq!(report["anomalies"]["over_limit"], 1);
}

/// With the smallest slots, most of its time goes to moving windows and writing summaries.
fn lapping(folder: &Folder) -> Running {
    let mut program = folder.recorded(REPLAY, "until_killed", "run.rec");
    let running = support::spawn(program.env("ACCMON_RECORD_LIMIT", "16KiB"));
    support::wait_for("a gap", || running.stdout().lines().count() > 3);
    running
}

#[test]
fn every_hook_that_returned_survives_a_kill_past_the_limit() {
    for _ in 0..40 {
        let folder = Folder::new();
        let mut running = lapping(&folder);
        running.child.kill().unwrap();
        let stdout = running.finish().stdout;
        let returned: i64 = stdout.lines().last().unwrap().parse().unwrap();
        assert!(Header::parse(&folder.read("run.rec")).unwrap().newest > 16);
        let report = folder.report();
        let recorded = pool(&report, "gpu0")["total_bytes"].as_i64().unwrap();
        assert!(
            (returned..=returned + 1000).contains(&recorded),
            "{recorded} of {returned}"
        );
        assert_eq!(report["recordings"][0]["ending"], "died");
    }
}

#[test]
fn a_process_that_keeps_overwriting_its_file_can_be_reported_on() {
    let folder = Folder::new();
    let running = lapping(&folder);
    for _ in 0..5 {
        let returned = 1000 * running.stdout().lines().count() as i64;
        let report = folder.report();
        assert_eq!(report["recordings"][0]["ending"], "still_running");
        assert!(pool(&report, "gpu0")["total_bytes"].as_i64().unwrap() >= returned);
        folder.accmon(&["report", "run.rec", "-f", "html"]).ok();
    }
}
