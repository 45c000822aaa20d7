//! The memory API from C, read back through the JSON snapshot and stderr.

mod support;

use serde_json::{Value, json};
use support::{case, command, pool, release_program, run, run_with_snapshot};

const SOURCE: &str = "core/hooks.c";

fn snapshot_of(name: &str) -> Value {
    run_with_snapshot(&mut case(SOURCE, name)).1
}

/// Live bytes, live blocks, peak bytes and total bytes.
fn totals(snapshot: &Value, name: &str) -> [i64; 4] {
    ["live_bytes", "live_blocks", "peak_bytes", "total_bytes"]
        .map(|key| pool(snapshot, name)[key].as_i64().unwrap())
}

fn anomalies(snapshot: &Value) -> Value {
    let all = snapshot["anomalies"].as_object().unwrap().clone();
    all.into_iter().filter(|(_, count)| count != 0).collect()
}

#[test]
fn each_hook_moves_its_counters_and_its_pool() {
    let snapshot = snapshot_of("every_hook");
    assert_eq!(snapshot["format"], 1);
    assert_eq!(
        snapshot["counters"],
        json!({
            "total_bytes_allocated_local": 8001,
            "total_bytes_allocated_remote": 1_234_000,
            "total_bytes_copied_to_remote": 7,
            "total_bytes_copied_from_remote": 30_009,
            "total_bytes_evicted_from_remote": 34_000,
            "num_remote_gcs": 1,
            "num_evictions": 2,
        })
    );
    assert_eq!(totals(&snapshot, "local"), [8000, 1, 8001, 8001]);
    assert_eq!(
        totals(&snapshot, "gpu0"),
        [200_000, 2, 1_234_000, 1_234_000]
    );
    assert_eq!(totals(&snapshot, "nursery"), [60, 1, 560, 560]);
    assert_eq!(pool(&snapshot, "gpu0")["holders"][0]["label"], "weights");
    assert_eq!(anomalies(&snapshot), json!({}));
}

#[test]
fn misuse_is_counted_and_warned_of_a_few_times_only_when_a_view_is_on() {
    let (finished, snapshot) = run_with_snapshot(&mut case(SOURCE, "misuse"));
    assert_eq!(
        anomalies(&snapshot),
        json!({"unmatched_frees": 1002, "double_allocs": 1, "bad_arguments": 12})
    );
    assert_eq!(totals(&snapshot, "gpu0"), [30, 1, 100, 130]);
    assert_eq!(snapshot["pools"].as_array().unwrap().len(), 1);
    let counters = snapshot["counters"].as_object().unwrap();
    assert_eq!(
        counters
            .values()
            .map(|count| count.as_i64().unwrap())
            .sum::<i64>(),
        130 + 5 + 5 + 1
    );
    assert_eq!(
        finished.stderr.lines().count(),
        1 + 3 + 3,
        "{}",
        finished.stderr
    );
    assert!(
        finished
            .stderr
            .contains("0x10 was freed in other\\u{1b}[2J")
    );
    assert_eq!(run(&mut case(SOURCE, "misuse")).ok().stderr, "");
}

#[test]
fn a_counter_that_the_caller_overwrites_is_the_true_value() {
    let snapshot = snapshot_of("counters_are_the_symbols");
    assert_eq!(snapshot["counters"]["total_bytes_allocated_local"], -1000);
}

#[test]
fn names_are_compared_by_content_and_stay_text() {
    let (finished, snapshot) =
        run_with_snapshot(case(SOURCE, "names_are_compared_by_content").env("ACCMON_STATS", "1"));
    assert_eq!(anomalies(&snapshot), json!({}));
    for name in ["gpu", "gpu0", "gpu01", "gpu0123", "gpu01234"] {
        assert_eq!(totals(&snapshot, name), [0, 0, 2, 2 * 4286]);
    }
    assert_eq!(totals(&snapshot, "")[3], 2 * 4285);
    assert_eq!(
        pool(&snapshot, "\"\\\n\x1b[31m\\xff")["holders"][0]["label"],
        "</script>\\xfe"
    );
    assert!(
        finished.stderr.contains("\"\\\\n\\u{1b}[31m\\xff "),
        "{}",
        finished.stderr
    );
}

#[test]
fn totals_are_exact_with_many_threads() {
    let snapshot = snapshot_of("threads");
    let [live, blocks, peak, total] = totals(&snapshot, "gpu0");
    assert_eq!((live, blocks, total), (8000, 800, 4_000_000));
    assert!((8010..=8080).contains(&peak), "{peak}");
    assert_eq!(
        snapshot["counters"]["total_bytes_allocated_remote"],
        4_400_000
    );
    assert_eq!(anomalies(&snapshot), json!({}));
}

#[test]
fn handles_nurseries_clearing_and_the_drivers_figure() {
    const GIB: i64 = 1 << 30;
    let (finished, snapshot) = run_with_snapshot(case(SOURCE, "handles").env("ACCMON_STATS", "1"));
    assert_eq!(totals(&snapshot, "gpu0"), [GIB, 1, GIB, GIB + 57]);
    assert_eq!(totals(&snapshot, "arena"), [2, 1, 20_000, 20_002]);
    assert_eq!(
        pool(&snapshot, "arena")["holders"],
        json!([{"label": "(unlabelled)", "site": null, "bytes": 2, "blocks": 1}])
    );
    let counters = &snapshot["counters"];
    assert_eq!(counters["total_bytes_allocated_local"], 3);
    assert_eq!(counters["total_bytes_allocated_remote"], GIB + 57 + 20_002);
    assert_eq!(counters["total_bytes_copied_from_remote"], 0);
    assert!(
        finished
            .stderr
            .contains("gpu0: 1.0 GiB in use, 512.0 MiB cached, 2.5 GiB unaccounted\n")
    );
    assert_eq!(snapshot["devices"][1]["unaccounted_bytes"], Value::Null);
    assert_eq!(anomalies(&snapshot), json!({}));
}

#[test]
fn a_snapshot_taken_in_the_program_is_the_one_written_at_exit() {
    let (finished, snapshot) = run_with_snapshot(&mut case(SOURCE, "snapshots"));
    assert_eq!(
        serde_json::from_str::<Value>(&finished.stdout).unwrap(),
        snapshot
    );
}

#[test]
fn scopes_nest_and_watermarks_signal() {
    assert_eq!(
        anomalies(&snapshot_of("scopes_and_watermarks")),
        json!({"bad_arguments": 2})
    );
}

#[test]
fn running_out_of_memory_names_the_largest_holders_before_an_abort() {
    let stderr = run(&mut case(SOURCE, "out_of_memory")).stderr;
    let lines: Vec<_> = stderr.lines().map(str::trim).collect();
    assert_eq!(
        lines[0],
        "accmon: out of memory in gpu0: 400.0 MiB (419,430,400 bytes) wanted, 210.0 MiB live"
    );
    assert!(lines[1].starts_with("210.0 MiB in use, 64.0 MiB cached"));
    assert_eq!(
        lines[2],
        "20.0 MiB         1 block   array 20\\n at Net.hs:20"
    );
    assert_eq!(lines[14..], ["36.0 MiB with 8 smaller holders"]);
}

#[test]
fn calls_past_a_limit_still_move_counters_and_are_owned_up_to() {
    let snapshot = snapshot_of("limits");
    assert_eq!(snapshot["pools"].as_array().unwrap().len(), 4096);
    assert_eq!(snapshot["counters"]["total_bytes_allocated_remote"], 4101);
    assert_eq!(anomalies(&snapshot), json!({"over_limit": 2 + 4}));
    assert!(
        run(&mut case(SOURCE, "limits"))
            .ok()
            .stderr
            .contains("the limit on pools is reached")
    );
}

#[test]
fn hooks_leave_errno_alone() {
    let directory = tempfile::tempdir().unwrap();
    let mut program = case(SOURCE, "errno_is_left_alone");
    let (_, snapshot) =
        run_with_snapshot(program.env("ACCMON_RECORD", directory.path().join("run")));
    assert_eq!(snapshot["anomalies"]["double_allocs"], 10_000);
}

#[test]
fn a_live_block_costs_at_most_64_bytes_and_they_are_given_back() {
    for stride in ["16", "4096"] {
        let stdout = run(command(release_program(SOURCE)).args(["footprint", "1000000", stride]))
            .ok()
            .stdout;
        let figures: Vec<i64> = stdout
            .split_whitespace()
            .map(|word| word.parse().unwrap())
            .collect();
        assert!(
            (16..=64).contains(&figures[0]) && figures[1] < 2 << 20,
            "{stdout}"
        );
    }
}
