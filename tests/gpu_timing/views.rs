//! Results, followed into the exit table, the snapshot, the recording, its export and Tracy.

use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::rig::{Rig, kernel, losses};
use crate::support::tracy::{Viewer, free_port};
use crate::support::{command, run, run_with_snapshot};

pub const IMPOSSIBLE: &str = "impossible_intervals_are_marked_and_wrapped_ones_corrected";

#[track_caller]
fn assert_near(value: i64, wanted: i64) {
    assert!((value - wanted).abs() < 400, "{value} is not {wanted}");
}

pub fn overlapping_kernels(rig: Rig) {
    let directory = TempDir::new().unwrap();
    let recording = directory.path().join("run.rec");
    let mut case = rig.case("overlapping_kernels_get_true_times_off_the_launching_thread");
    let port = free_port();
    let viewer = Viewer::attach(port);
    case.env("ACCMON_STATS", "1")
        .env("ACCMON_RECORD", &recording);
    case.env("ACCMON_TRACY", "wait")
        .env("ACCMON_TRACY_WAIT", "100s")
        .env("TRACY_PORT", port.to_string());
    let (finished, snapshot) = run_with_snapshot(&mut case);
    let capture = viewer.finish();
    let report = |format| {
        let mut accmon = command(env!("CARGO_BIN_EXE_accmon"));
        run(accmon
            .arg("report")
            .arg(&recording)
            .args(["--format", format]))
        .ok()
        .stdout
    };
    let replayed: Value = serde_json::from_str(&report("json")).unwrap();
    let exported = run(command(env!("CARGO_BIN_EXE_accmon"))
        .arg("export")
        .arg(&recording));
    let exported: Value = serde_json::from_str(&exported.ok().stdout).unwrap();
    assert!(report("html").contains("even"));
    assert_eq!(losses(&snapshot), [0, 0]);

    let prefix = match rig {
        Rig::Cuda => "cuda0 stream ",
        Rig::LevelZero => "ze1 list 0x",
        _ => "hip1 stream 0x",
    };
    assert_eq!(capture.gpu_lanes.len(), 2, "{:?}", capture.gpu_lanes);
    for (name, duration) in [("even", 2_000_000), ("<odd>", 3_000_000)] {
        for row in [kernel(&snapshot, name), kernel(&replayed, name)] {
            assert_eq!(row["count"], 3);
            assert_near(row["total_ns"].as_i64().unwrap(), 3 * duration);
            assert_near(row["p99_ns"].as_i64().unwrap(), duration);
        }
        let slices = exported["traceEvents"].as_array().unwrap().iter();
        assert_eq!(slices.filter(|slice| slice["name"] == name).count(), 3);
        assert!(finished.stderr.lines().any(|line| line.ends_with(name)));
        let lane = (capture.gpu_lanes.iter())
            .find(|lane| lane.zones[0].name == name)
            .unwrap();
        assert!(lane.name.starts_with(prefix), "{}", lane.name);
        assert_eq!(lane.zones.len(), 3);
        for zone in &lane.zones {
            assert_near(zone.end - zone.start, duration);
        }
    }
}

pub fn one_in_n(rig: Rig) {
    for (option, setting) in [("64", "2"), ("0", " 64\r")] {
        let (_, snapshot) = run_with_snapshot(
            rig.case("one_in_n")
                .arg(option)
                .env("ACCMON_GPU_ONE_IN", setting),
        );
        let row = kernel(&snapshot, "sampled");
        assert_eq!([&row["count"], &row["launches"]], [10, 640]);
        assert_eq!(losses(&snapshot), [0, 0]);
    }
    let mut case = rig.case("zones_nest_and_end_once");
    let finished = run(case.env("ACCMON_GPU_ONE_IN", "0")).ok();
    assert!(
        finished
            .stderr
            .contains("ACCMON_GPU_ONE_IN=\"0\" is ignored")
    );
}

pub fn impossible_intervals(case: &mut Command, rig: Rig) {
    let (_, snapshot) = run_with_snapshot(case);
    // CUDA's timer never wraps, so the simulated one jumps between the two records.
    let valid = if rig == Rig::Cuda { 1 } else { 2 };
    assert_eq!(losses(&snapshot), [0, 5 - valid]);
    assert_eq!(kernel(&snapshot, "k")["count"], valid);
    assert_near(
        kernel(&snapshot, "k")["max_ns"].as_i64().unwrap(),
        1_000_000,
    );
}

pub fn exits(rig: Rig) {
    for (case, lost) in [
        ("exit_with_work_finished_running_and_open", 2),
        ("exit_from_a_callback", 0),
        ("exit_while_a_callback_hangs", 0),
    ] {
        let (_, snapshot) = run_with_snapshot(&mut rig.case(case));
        assert_eq!(kernel(&snapshot, "done")["count"], 1, "{case}");
        assert_eq!(losses(&snapshot), [lost, 0], "{case}");
    }
}
