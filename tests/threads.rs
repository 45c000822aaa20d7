//! Many threads in the hooks at once: every figure stays exact, in the ledger and in a replay.

mod support;

use std::path::Path;
use std::process::Command;

use accmon::internal::views::recording::sections::SectionReader;
use serde_json::{Value, json};
use support::{command, pool, release_program, run, run_with_snapshot, spawn, wait_for};
use tempfile::TempDir;

fn case(name: &str, rounds: u32) -> Command {
    let mut case = command(release_program("core/threads.c"));
    case.args([name, &rounds.to_string()]);
    case
}

fn report(recording: &Path) -> Value {
    let mut report = command(env!("CARGO_BIN_EXE_accmon"));
    report.arg("report").arg(recording).arg("--format=json");
    serde_json::from_str(&run(&mut report).ok().stdout).unwrap()
}

/// A section begins with its tag and three zeros, and its first piece comes 16 bytes on.
fn has_sections(recording: &Path) -> bool {
    let is_section =
        |it: &[u8]| SectionReader::is_tag(it[0]) && it[1..4] == [0; 3] && it[16] == 252;
    std::fs::read(recording).is_ok_and(|bytes| bytes.windows(17).any(is_section))
}

fn holdings(list: &Value) -> Vec<(String, u64)> {
    let holding = |it: &Value| (it["label"].to_string(), it["bytes"].as_u64().unwrap());
    let mut holdings = Vec::from_iter(list.as_array().unwrap().iter().map(holding));
    holdings.sort();
    holdings
}

fn sum(list: &Value) -> u64 {
    holdings(list).iter().map(|holding| holding.1).sum()
}

fn is_clean(snapshot: &Value) -> bool {
    let anomalies = snapshot["anomalies"].as_object().unwrap();
    anomalies.values().all(|count| count == 0)
}

#[test]
fn a_replay_has_the_ledgers_totals_peaks_and_holders_with_or_without_a_gap() {
    for limit in ["1GiB", "2MiB"] {
        let folder = TempDir::new().unwrap();
        let recording = folder.path().join("run.rec");
        // Whether threads meet is up to the scheduler, and every run must be right either way.
        wait_for("threads to work in parallel", || {
            let mut program = case("churning", 300);
            program.env("ACCMON_RECORD", &recording);
            let (_, snapshot) = run_with_snapshot(program.env("ACCMON_RECORD_LIMIT", limit));
            let replayed = report(&recording);
            assert!(is_clean(&snapshot) && is_clean(&replayed), "{replayed}");
            assert_eq!(replayed["counters"], snapshot["counters"]);
            for (name, blocks) in [("gpu0", 800), ("gpu1", 400)] {
                let (found, expected) = (pool(&replayed, name), pool(&snapshot, name));
                assert_eq!(expected["live_blocks"], blocks);
                for key in ["live_bytes", "live_blocks", "peak_bytes", "total_bytes"] {
                    assert_eq!(found[key], expected[key], "{name} {key}");
                }
                assert_eq!(holdings(&found["at_exit"]), holdings(&expected["holders"]));
                assert_eq!(sum(&found["at_peak"]), expected["peak_bytes"]);
            }
            has_sections(&recording)
        });
    }
}

#[test]
fn a_recording_is_whole_while_threads_write_it_and_after_they_are_killed() {
    for _ in 0..3 {
        let folder = TempDir::new().unwrap();
        let recording = folder.path().join("run.rec");
        let mut program = case("churning_until_killed", 0);
        program.env("ACCMON_RECORD", &recording);
        let running = spawn(program.env("ACCMON_RECORD_LIMIT", "4MiB"));
        wait_for("a parallel phase", || has_sections(&recording));
        drop(running);
        let replayed = report(&recording);
        assert!(replayed["complete"] == false && is_clean(&replayed));
        let live = |name| pool(&replayed, name)["live_blocks"].as_u64().unwrap();
        assert!(live("gpu0") + live("gpu1") <= 4 * 301, "{replayed}");
    }
}

#[test]
fn a_scope_and_watermarks_see_the_one_highest_moment() {
    let (finished, snapshot) = run_with_snapshot(&mut case("one_highest_moment", 400_000));
    assert_eq!(finished.stdout, "4004\n");
    let gpu = pool(&snapshot, "gpu0");
    let total = 1_000_000 + 4 * (400_000 * 1000 + 1);
    assert_eq!(
        json!([gpu["peak_bytes"], gpu["live_bytes"], gpu["total_bytes"]]),
        json!([1_000_000, 0, total])
    );
}

#[test]
fn each_block_has_the_label_of_its_own_tasks_scope() {
    let (_, snapshot) = run_with_snapshot(&mut case("scoped", 100_000));
    let holders = pool(&snapshot, "gpu0")["holders"].as_array().unwrap();
    assert_eq!(holders.len(), 8);
    for holder in holders {
        let task: u64 = holder["label"].as_str().unwrap().parse().unwrap();
        assert_eq!(holder["bytes"], task * 50_000);
    }
}

#[test]
fn a_snapshot_in_many_steps_is_of_one_moment() {
    let (_, snapshot) = run_with_snapshot(&mut case("snapshots_add_up", 40));
    assert!(is_clean(&snapshot), "{snapshot}");
}

#[test]
fn a_child_forked_among_busy_threads_has_a_working_ledger() {
    run(&mut case("forking", 40)).ok();
}

#[test]
fn hooks_in_signal_handlers_are_tracked_or_counted_and_never_deadlock() {
    let (_, snapshot) = run_with_snapshot(&mut case("interrupted", 1000));
    let tracked = pool(&snapshot, "gpu0")["live_blocks"].as_u64().unwrap();
    let dropped = snapshot["anomalies"]["dropped_events"].as_u64().unwrap();
    // Signals that are pending together arrive as one.
    assert!((1..=1000).contains(&(tracked + dropped)), "{snapshot}");
    assert_eq!(pool(&snapshot, "gpu0")["live_bytes"], 0);
    assert_eq!(snapshot["anomalies"]["unmatched_frees"], 0);
}
