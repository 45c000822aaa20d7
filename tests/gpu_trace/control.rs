//! Starting and stopping, and every reason not to start.

use std::fs;
use std::process::Command;

use tempfile::TempDir;

use crate::rig::{Cuda, LATEST, anomalies, cause_of_unavailability, counts};
use crate::support::{self, pool, run, run_with_snapshot};

fn status_with(name: &str, value: &str) -> String {
    run(LATEST.linked("print_status").env(name, value))
        .ok()
        .stdout
}

fn doctor() -> Command {
    let mut doctor = support::command(env!("CARGO_BIN_EXE_accmon"));
    doctor.arg("doctor").env_clear();
    doctor
}

fn cupti_line(doctor: &mut Command) -> String {
    let lines = run(doctor).ok().stdout;
    lines
        .lines()
        .find(|line| line.starts_with("CUPTI"))
        .unwrap()
        .into()
}

#[test]
fn nothing_is_traced_unless_asked() {
    for (value, complains) in [("", false), ("off", false), ("everything", true)] {
        let mut program = LATEST.linked("hooks_and_driver");
        let (finished, snapshot) = run_with_snapshot(program.env("ACCMON_CUDA", value));
        assert_eq!(counts(&snapshot), []);
        assert_eq!(
            finished.stderr.matches("ACCMON_CUDA").count(),
            usize::from(complains)
        );
    }
}

#[test]
fn starts_nest_and_memory_is_followed_while_stopped() {
    let (_, snapshot) = run_with_snapshot(&mut LATEST.linked("nested_starts"));
    assert_eq!(counts(&snapshot), [("inside", 2)]);
    let driver = pool(&snapshot, "cuda0/driver");
    assert_eq!([&driver["live_bytes"], &driver["total_bytes"]], [0, 128]);
}

#[test]
fn a_program_cannot_stop_what_the_setting_started() {
    let (_, snapshot) = run_with_snapshot(LATEST.linked("nested_starts").env("ACCMON_CUDA", "1"));
    assert_eq!(
        counts(&snapshot),
        [("before", 1), ("inside", 2), ("outside", 2)]
    );
}

#[test]
fn a_flush_waits_for_running_work_and_loses_none_when_it_times_out() {
    let (_, snapshot) = run_with_snapshot(&mut LATEST.linked("flush_waits_for_work"));
    assert_eq!(anomalies(&snapshot), []);
}

#[test]
fn when_another_profiler_holds_cupti_we_say_so_and_carry_on() {
    let (finished, snapshot) =
        run_with_snapshot(LATEST.injected("work").env("TEST_CUPTI_HELD", "1"));
    assert_eq!(
        finished
            .stderr
            .matches("another profiler holds CUPTI")
            .count(),
        1
    );
    assert!(cause_of_unavailability(&snapshot).starts_with("another profiler"));
    assert_eq!(counts(&snapshot), []);

    let (_, snapshot) = run_with_snapshot(&mut LATEST.linked("start_after_another_profiler"));
    assert_eq!(counts(&snapshot), [("k", 1)]);
}

#[test]
fn versions_other_than_12_and_13_are_refused_by_name() {
    for (version, name) in [
        ("17", "CUDA 11"),
        ("140200", "CUDA 14.2"),
        ("29", "version 29,"),
    ] {
        let status = status_with("TEST_CUPTI_VERSION", version);
        assert!(
            status.starts_with("301 ") && status.contains(name),
            "{status}"
        );
    }
    for version in ["18", "28", "130000", "130501"] {
        assert!(status_with("TEST_CUPTI_VERSION", version).starts_with("0 "));
    }
}

#[test]
fn other_failures_name_their_cause() {
    for (name, value, status, cause) in [
        (
            "CUDA_INJECTION64_PATH",
            "/absent/theirs.so",
            "300 0 ",
            "another profiler",
        ),
        ("TEST_CUPTI_VERSION", "0", "3 999 ", "cuptiGetVersion"),
        (
            "TEST_CUPTI_FORBIDDEN",
            "1",
            "3 35 ",
            "INSUFFICIENT_PRIVILEGES",
        ),
        (
            "ACCMON_CUPTI_LIBRARY",
            "/absent/libcupti.so",
            "2 0 ",
            "/absent/libcupti.so",
        ),
        (
            "ACCMON_CUPTI_LIBRARY",
            "libm.so.6",
            "2 0 ",
            "has no cuptiGetVersion",
        ),
        (
            "ACCMON_CUDA_LIBRARY",
            "/absent/libcuda.so",
            "2 0 ",
            "no CUDA driver",
        ),
    ] {
        let printed = status_with(name, value);
        assert!(
            printed.starts_with(status) && printed.contains(cause),
            "{printed}"
        );
    }
}

#[test]
fn a_fatal_error_in_cupti_is_shown() {
    let (finished, snapshot) = run_with_snapshot(&mut LATEST.injected("cupti_gives_up"));
    assert!(finished.stderr.contains("out of device memory"));
    assert!(cause_of_unavailability(&snapshot).contains("out of device memory"));
    assert_eq!(anomalies(&snapshot), [("lost_gpu_timings", 1)]);
}

#[test]
fn doctor_names_the_version_or_the_cause() {
    let line = |extra: (&str, &str)| {
        let libraries = ["ACCMON_CUPTI_LIBRARY", "ACCMON_CUDA_LIBRARY"];
        cupti_line(
            doctor()
                .envs(libraries.map(|name| (name, LATEST.cupti())))
                .envs([extra]),
        )
    };
    assert!(line(("UNUSED", "")).contains(" usable: CUPTI API version 130001 of CUDA 13.0"));
    assert!(line(("TEST_CUPTI_HELD", "1")).contains(" unavailable: another profiler"));
    assert!(line(("ACCMON_CUDA_LIBRARY", "/absent")).contains(" unavailable: no CUDA driver"));
}

/// The driver here is a file of another name, so that it is not taken for a CUPTI that is loaded.
#[test]
fn cupti_is_found_in_a_python_environment_and_suits_the_driver() {
    let environment = TempDir::new().unwrap();
    let driver = environment.path().join("libcuda.so.1");
    fs::copy(LATEST.cupti(), &driver).unwrap();
    let wheels = environment
        .path()
        .join("lib/python3.12/site-packages/nvidia");
    for (major, folder) in [(12, "cuda_cupti/lib"), (13, "cu13/lib")] {
        fs::create_dir_all(wheels.join(folder)).unwrap();
        let installed = wheels.join(folder).join(format!("libcupti.so.{major}"));
        fs::copy(Cuda(major).cupti(), installed).unwrap();
    }
    for (driver_version, expected) in [("12080", "libcupti.so.12"), ("13000", "libcupti.so.13")] {
        let mut doctor = doctor();
        doctor.env("PATH", environment.path().join("bin"));
        doctor
            .env("ACCMON_CUDA_LIBRARY", &driver)
            .env("TEST_DRIVER_VERSION", driver_version);
        let line = cupti_line(&mut doctor);
        assert!(
            line.contains(" usable: ") && line.ends_with(expected),
            "{line}"
        );
    }
}
