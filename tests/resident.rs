//! Where a C program's resident memory is. `scripts/tests/resident.sh` has GHC's side.

mod command_support;
mod support;

use command_support::{Folder, MIB, assert_has};
use serde_json::Value;
use support::process::status_number;
use support::{case, run_with_snapshot, spawn};

const PARTS: &str = "resident/parts.c";

fn gauges(snapshot: &Value) -> Vec<(&str, i64)> {
    let all = snapshot["gauges"].as_array().unwrap().iter();
    all.filter(|gauge| gauge["device"] == "resident")
        .map(|gauge| {
            (
                gauge["counter"].as_str().unwrap(),
                gauge["value"].as_f64().unwrap() as i64,
            )
        })
        .collect()
}

#[test]
fn each_way_of_using_memory_lands_in_its_own_part() {
    for (name, expected) in [
        ("small_blocks", "c_in_use_bytes"),
        ("large_block", "c_in_use_bytes"),
        ("another_arena", "c_in_use_bytes"),
        ("untouched", "c_in_use_bytes"),
        ("holes", "c_slack_bytes"),
        ("file", "files_bytes"),
        ("mapping", "other_bytes"),
    ] {
        let (_, snapshot) = run_with_snapshot(case(PARTS, name).env("ACCMON_RESIDENT", "1"));
        let mut parts = gauges(&snapshot);
        let (last, total) = parts.pop().unwrap();
        assert_eq!(
            (last, parts.len()),
            ("total_bytes", 4),
            "a C program has no GHC parts"
        );
        assert_eq!(parts.iter().map(|(_, bytes)| bytes).sum::<i64>(), total);
        for (part, bytes) in parts {
            let range = if part == expected {
                62 * MIB..80 * MIB
            } else {
                0..16 * MIB
            };
            assert!(range.contains(&bytes), "{name}: {part} is {bytes}");
        }
    }
}

#[test]
fn only_its_own_setting_gives_the_sampler_a_thread() {
    for (settings, threads, is_sampled) in [
        (&[][..], 1, false),
        (&[("ACCMON_RESIDENT", " 20 MS\r")], 2, true),
        (&[("ACCMON_HEAP", "sampled")], 1, true),
        (
            &[("ACCMON_HEAP", "sampled"), ("ACCMON_RESIDENT", "0")],
            1,
            false,
        ),
    ] {
        let folder = Folder::new();
        let mut command = case(PARTS, "passing");
        command.envs(settings.iter().copied());
        let mut running = spawn(command.env("ACCMON_JSON", folder.path("end.json")));
        running.wait_at("full");
        assert_eq!(
            status_number(running.child.id(), "Threads"),
            threads,
            "{settings:?}"
        );
        running.finish().ok();
        let snapshot = support::read_json(&folder.path("end.json"));
        assert_eq!(!gauges(&snapshot).is_empty(), is_sampled, "{settings:?}");
    }
}

#[test]
fn a_senseless_interval_gets_one_line() {
    let finished = support::run(case(PARTS, "mapping").env("ACCMON_RESIDENT", "often")).ok();
    assert_has(&finished.stderr, "ACCMON_RESIDENT=\"often\" is ignored");
    assert_eq!(finished.stderr.lines().count(), 1);
}

#[test]
fn the_report_says_which_part_grew() {
    for (name, finding) in [
        ("passing", "most of all in C blocks in use"),
        ("file", "most of all in mapped files"),
        ("mapping", "most of all in neither"),
    ] {
        let folder = Folder::new();
        support::run(
            folder
                .recorded(PARTS, name, "run.rec")
                .env("ACCMON_RESIDENT", "1"),
        )
        .ok();
        let words: Vec<_> = folder.text().split_whitespace().map(String::from).collect();
        assert_has(&words.join(" "), finding);
    }
}
