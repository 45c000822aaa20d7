//! The pools `cudaN/driver`.

use serde_json::Value;

use crate::rig::{BOTH, Cuda, LATEST, anomalies};
use crate::support::{command, pool, run, run_with_snapshot};

fn snapshot_of(cuda: Cuda, case: &str) -> Value {
    let (_, snapshot) = run_with_snapshot(&mut cuda.injected(case));
    assert_eq!(anomalies(&snapshot), []);
    snapshot
}

fn live_peak_total(pool: &Value) -> [u64; 3] {
    ["live_bytes", "peak_bytes", "total_bytes"].map(|key| pool[key].as_u64().unwrap())
}

fn holders(pool: &Value) -> Vec<(&str, u64)> {
    (pool["holders"].as_array().unwrap().iter())
        .map(|held| {
            (
                held["label"].as_str().unwrap(),
                held["bytes"].as_u64().unwrap(),
            )
        })
        .collect()
}

#[test]
fn blocks_are_labelled_by_kind_and_die_with_their_context() {
    for cuda in BOTH {
        let snapshot = snapshot_of(cuda, "memory_kinds");
        let kinds = [
            // It is named after its stack instead.
            (holders(pool(&snapshot, "cuda0/driver"))[0].0, 100),
            ("arrays", 20),
            ("managed memory", 3),
            ("static variables", 1),
        ];
        assert_eq!(holders(pool(&snapshot, "cuda0/driver")), kinds);
        assert_eq!(
            live_peak_total(pool(&snapshot, "cuda1/driver")),
            [70, 600, 670]
        );
    }
}

#[test]
fn the_peak_is_exact_when_frees_arrive_before_their_allocations() {
    for arguments in [&[][..], &["by records alone"]] {
        let (_, snapshot) =
            run_with_snapshot(LATEST.injected("frees_arrive_first").args(arguments));
        assert_eq!(anomalies(&snapshot), []);
        assert_eq!(
            live_peak_total(pool(&snapshot, "cuda0/driver")),
            [0, 64, 6400]
        );
    }
}

#[test]
fn memory_that_a_pool_gave_back_is_not_counted_beside_the_block_made_of_it() {
    let snapshot = snapshot_of(LATEST, "pool_gives_way_to_a_block");
    assert_eq!(
        live_peak_total(pool(&snapshot, "cuda0/driver")),
        [300, 300, 600]
    );
}

#[test]
fn a_program_that_dies_at_once_has_every_block_with_its_caller() {
    let folder = tempfile::tempdir().unwrap();
    let recording = folder.path().join("run.rec");
    for cuda in BOTH {
        let stderr = run(cuda
            .injected("fill_and_die")
            .env("ACCMON_RECORD", &recording))
        .stderr;
        let heading = "out of memory in cuda0/driver: 4.0 KiB (4,096 bytes) wanted";
        assert_eq!(stderr.matches(heading).count(), 1, "{stderr}");
        let mut report = command(env!("CARGO_BIN_EXE_accmon"));
        report
            .arg("report")
            .arg(&recording)
            .args(["--format", "json"]);
        let report: Value = serde_json::from_str(&run(&mut report).ok().stdout).unwrap();
        assert_eq!(report["complete"], false);
        let held_by = |function: &str| -> u64 {
            let is_caller = |frame: &Value| frame["function"] == function;
            (pool(&report, "cuda0/driver")["at_exit"]
                .as_array()
                .unwrap()
                .iter())
            .filter(|held| {
                held["stack"]
                    .as_array()
                    .is_some_and(|it| it.iter().any(is_caller))
            })
            .map(|held| held["bytes"].as_u64().unwrap())
            .sum()
        };
        assert_eq!(held_by("load_weights"), 9000, "{report}");
        assert_eq!(
            held_by("make_the_rest"),
            3 * 512 + 7 + 20 + 27 * 4 + 320 + 500 + (64 + 16 + 4) + 640 + 3000
        );
        std::fs::remove_file(&recording).unwrap();
    }
}

#[test]
fn a_program_that_expects_failures_gets_no_report_of_them() {
    assert_eq!(run(&mut LATEST.linked("expected_failures")).ok().stderr, "");
}

#[test]
fn a_stream_ordered_pool_counts_for_what_it_has_taken_from_the_device() {
    for (cuda, can_measure) in BOTH.into_iter().flat_map(|it| [(it, true), (it, false)]) {
        let mut program = cuda.injected("stream_ordered_pools");
        if !can_measure {
            program.env("TEST_POOLS_UNMEASURED", "1");
        }
        let (_, snapshot) = run_with_snapshot(&mut program);
        assert_eq!(anomalies(&snapshot), []);
        let driver = pool(&snapshot, "cuda0/driver");
        assert_eq!(live_peak_total(driver), [40, 192, 200]);
        // A destroyed pool's number is free once its record has arrived.
        let last = if can_measure { 3 } else { 2 };
        assert_eq!(
            holders(driver),
            [("memory pool 1", 32), (&*format!("memory pool {last}"), 8)]
        );
        let used: Vec<_> = (snapshot["gauges"].as_array().unwrap().iter())
            .map(|gauge| {
                (
                    gauge["counter"].as_str().unwrap(),
                    gauge["value"].as_f64().unwrap(),
                )
            })
            .collect();
        assert_eq!(used[0], ("memory_pool_1_used_bytes", 20.0));
        assert_eq!(
            used[last - 1],
            (&*format!("memory_pool_{last}_used_bytes"), 5.0)
        );
    }
}

#[test]
fn graph_memory_is_measured_in_the_calls_that_change_it() {
    let (finished, snapshot) = run_with_snapshot(&mut LATEST.injected("graph_memory"));
    assert_eq!(anomalies(&snapshot), []);
    let failure = "out of memory in cuda0/driver: 96 B live";
    assert!(finished.stderr.contains(failure), "{}", finished.stderr);
    let driver = pool(&snapshot, "cuda0/driver");
    assert_eq!(live_peak_total(driver)[..2], [96, 128]);
    assert_eq!(holders(driver), [("graph memory", 96)]);
}

#[test]
fn virtual_memory_lives_until_its_last_handle_and_mapping_are_gone() {
    for cuda in BOTH {
        let snapshot = snapshot_of(cuda, "virtual_memory");
        let driver = pool(&snapshot, "cuda0/driver");
        assert_eq!(live_peak_total(driver), [600, 700, 705]);
        assert_eq!(holders(driver), [("virtual memory", 600)]);
    }
}

#[test]
fn in_use_cached_and_unaccounted_stand_apart_and_no_counter_moves_twice() {
    let mut program = LATEST.linked("hooks_and_driver");
    let (_, snapshot) = run_with_snapshot(program.env("ACCMON_CUDA", "1"));
    let split = ["in_use_bytes", "cached_bytes", "unaccounted_bytes"];
    assert_eq!(
        split.map(|key| &snapshot["devices"][0][key]),
        [1000, 500, 2500]
    );
    assert_eq!(snapshot["counters"]["total_bytes_allocated_remote"], 1000);
    assert_eq!(snapshot["counters"]["total_bytes_copied_to_remote"], 1000);
}
