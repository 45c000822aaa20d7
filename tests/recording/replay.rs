//! A recording replays to what the ledger said.

use std::os::unix::process::ExitStatusExt;

use serde_json::json;

use crate::assert_extends;
use crate::command_support::{self, Folder, REPLAY, assert_has, columns};
use crate::support::{self, pool};

#[test]
fn replay_equals_the_ledger_with_threads() {
    let folder = Folder::new();
    let (_, snapshot) =
        support::run_with_snapshot(&mut folder.recorded(REPLAY, "threads", "run.rec"));
    let report = folder.report();
    assert_extends(&report, &snapshot, "");
    assert_eq!(report["complete"], true);
    for pool in report["pools"].as_array().unwrap() {
        let at_peak = pool["at_peak"].as_array().unwrap().iter();
        assert_eq!(
            pool["peak_bytes"],
            at_peak
                .map(|held| held["bytes"].as_i64().unwrap())
                .sum::<i64>()
        );
    }
}

#[test]
fn replay_equals_the_ledger_after_sigkill_and_abort() {
    for signal in [libc::SIGKILL, libc::SIGABRT] {
        let folder = Folder::new();
        let finished = support::run(
            folder
                .recorded(REPLAY, "die", "run.rec")
                .arg(signal.to_string()),
        );
        assert_eq!(finished.status.signal(), Some(signal));
        let report = folder.report();
        assert_extends(
            &report,
            &serde_json::from_str(&finished.stdout).unwrap(),
            "",
        );
        assert_eq!(
            (&report["complete"], &report["recordings"][0]["ending"]),
            (&json!(false), &json!("died"))
        );
    }
}

#[test]
fn every_hook_that_returned_survives_a_kill_at_any_moment() {
    let folder = Folder::new();
    let mut running = support::spawn(&mut folder.recorded(REPLAY, "until_killed", "run.rec"));
    support::wait_for("some calls", || running.stdout().lines().count() > 50);
    running.child.kill().unwrap();
    let returned: i64 = running
        .finish()
        .stdout
        .lines()
        .last()
        .unwrap()
        .parse()
        .unwrap();
    let recorded = pool(&folder.report(), "gpu0")["total_bytes"]
        .as_i64()
        .unwrap();
    assert!(
        (returned..=returned + 1000).contains(&recorded),
        "{recorded} of {returned}"
    );
}

#[test]
fn a_running_process_can_be_reported_on() {
    let folder = Folder::new();
    let mut program = folder.recorded(command_support::SCENARIOS, "hold", "run.rec");
    let mut running = support::spawn(program.args(["gpu0", "77", "x"]));
    running.wait_at("holding");
    assert_has(&folder.text(), "still running");
    assert_eq!(pool(&folder.report(), "gpu0")["live_bytes"], 77);
}

#[test]
fn a_limit_or_a_full_file_drops_counted_events_and_fails_no_budget_silently() {
    for (case, limit, cause) in [
        ("bytes_one_by_one", "15KiB", "size_limit"),
        ("file_size_limit", "1GiB", "write_error"),
    ] {
        let folder = Folder::new();
        let finished = support::run(
            folder
                .recorded(REPLAY, case, "run.rec")
                .env("ACCMON_RECORD_LIMIT", limit),
        )
        .ok();
        assert_has(&finished.stderr, "ACCMON_RECORD stopped");
        let report = folder.report();
        let kept = pool(&report, "gpu0")["live_bytes"].as_i64().unwrap();
        assert!((1000..50_000).contains(&kept));
        assert_eq!(report["anomalies"]["dropped_events"], 50_000 - kept);
        assert_eq!(report["counters"]["total_bytes_allocated_remote"], 50_000);
        assert_eq!(
            (&report["complete"], &report["recordings"][0]["stopped"]),
            (&json!(false), &json!(cause))
        );

        let check =
            |more: &[&str]| folder.accmon(&[&["check", "run.rec", "--max-peak"], more].concat());
        assert_eq!(check(&["gpu0=49999"]).status.code(), Some(2));
        assert_eq!(check(&["gpu0=999"]).status.code(), Some(1));
        assert_has(
            &check(&["gpu0=49999", "--allow-incomplete"]).ok().stderr,
            "dropped",
        );
    }
}

#[test]
fn a_forked_child_replays_to_its_own_ledger_and_nothing_counts_twice() {
    let folder = Folder::new();
    let ids = support::run(
        folder
            .recorded(REPLAY, "forks", "%p")
            .env("ACCMON_JSON", "%p.json"),
    )
    .ok()
    .stdout;
    let (parent, child) = ids.trim().split_once(' ').unwrap();
    for id in [parent, child] {
        let snapshot = support::read_json(&folder.path(&format!("{id}.json")));
        assert_extends(&folder.json(&["report", id, "-f", "json"]), &snapshot, "");
    }
    let both = folder.json(&["report", parent, child, "-f", "json"]);
    assert_eq!(both["counters"]["total_bytes_allocated_remote"], 5123);
    assert_eq!(both["anomalies"]["unmatched_frees"], 1);
    assert_eq!(
        columns(&both["pools"], &["total_bytes", "evictions"]),
        json!([[5123, 1]])
    );
}
