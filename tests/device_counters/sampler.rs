//! `ACCMON_SAMPLE`, from the setting to each view.

use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::Value;

use crate::nvidia::case;
use crate::support::tracy::Viewer;
use crate::support::{run, run_with_snapshot, spawn};
use crate::{accmon, assert_says, cause, gauge};

#[test]
fn nothing_is_sampled_unasked() {
    run(&mut case("nothing_happens_unasked")).ok();
    run(case("nothing_happens_unasked").env("ACCMON_SAMPLE", " Off\r")).ok();
}

#[test]
fn a_setting_that_makes_no_sense_gets_one_line() {
    for (setting, told) in [
        ("1ns", "expected a time"),
        ("a +* b", "a +>>>* b"),
        ("0ms", "between"),
    ] {
        let stderr = run(case("nothing_happens_unasked").env("ACCMON_SAMPLE", setting))
            .ok()
            .stderr;
        assert_eq!(stderr.lines().count(), 1, "{stderr}");
        assert_says(&stderr, "ACCMON_SAMPLE");
        assert_says(&stderr, told);
    }
}

#[test]
fn the_usual_counters_reach_the_exit_table_and_what_is_missing_is_never_zero() {
    let mut command = case("sampled");
    command
        .env("ACCMON_SAMPLE", "60ms")
        .env("ACCMON_STATS", "1")
        .env("FAKE", "power_forbidden");
    let (finished, snapshot) = run_with_snapshot(&mut command);
    assert_says(&finished.stderr, "cuda1 gpu_busy_percent: 71\n");
    assert_says(
        &finished.stderr,
        "cuda0 power_watts: unavailable (permission denied: run as root",
    );
    assert_eq!(
        gauge(&snapshot, "cuda0", "sm_occupancy_percent"),
        Some(77.0)
    );
    assert_says(
        cause(&snapshot, "cuda1", "temperature_celsius"),
        "does not provide",
    );
}

#[test]
fn an_unknown_name_is_reported_and_the_rest_is_sampled() {
    let setting = "5ms, power_watts, nope; cuda1: twice = 2 * power_watts; cuda7: sm_count";
    let (finished, snapshot) = run_with_snapshot(case("sampled").env("ACCMON_SAMPLE", setting));
    assert_says(&finished.stderr, "ACCMON_SAMPLE: cuda0 has no counter nope");
    assert_says(cause(&snapshot, "cuda1", "nope"), ">>>nope");
    assert_says(
        cause(&snapshot, "cuda7", "device counters"),
        "no device is called",
    );
    assert_eq!(gauge(&snapshot, "cuda1", "twice"), Some(503.0));
    assert_eq!(gauge(&snapshot, "cuda0", "twice"), None);
}

#[test]
fn without_a_gpu_it_says_so() {
    let mut command = case("nothing");
    let (finished, snapshot) =
        run_with_snapshot(command.env("ACCMON_SAMPLE", "1").env("FAKE", "no_driver"));
    assert_says(&finished.stderr, "ACCMON_SAMPLE: no GPU was found");
    assert_says(
        cause(&snapshot, "", "device counters"),
        "kernel driver is not loaded",
    );
}

#[test]
fn a_slow_counter_never_delays_a_fast_one_and_its_missed_turns_are_counted() {
    let setting = "2ms, pcie_sent_bytes_per_second, power_watts, pcie_received_bytes_per_second / sm_clock_mhz";
    let (_, snapshot) =
        run_with_snapshot(case("sampled_while_a_slow_counter_hangs").env("ACCMON_SAMPLE", setting));
    assert!(snapshot["anomalies"]["lost_samples"].as_u64().unwrap() >= 20);
}

#[test]
fn profiling_waits_for_cuda_and_takes_a_last_sample_before_cupti_exits() {
    let mut command = case("sampled_once_cuda_loads");
    let (_, snapshot) =
        run_with_snapshot(command.env("ACCMON_SAMPLE", "1h; cuda0: power_watts, dram_read_bytes"));
    assert_eq!(gauge(&snapshot, "cuda0", "dram_read_bytes"), Some(4096.0));
}

#[test]
fn samples_reach_prometheus_tracy_and_the_recording() {
    let directory = tempfile::tempdir().unwrap();
    let recording = directory.path().join("recording");
    let (tracy, metrics) = (
        crate::support::tracy::free_port(),
        crate::support::tracy::free_port(),
    );
    let mut command = case("sampled");
    command
        .env("ACCMON_SAMPLE", "20ms, power_watts, temperature_celsius")
        .env("ACCMON_RECORD", &recording);
    command
        .env("ACCMON_TRACY", "1")
        .env("TRACY_PORT", tracy.to_string());
    let mut program = spawn(command.env("ACCMON_METRICS", metrics.to_string()));
    program.wait_at("sampled");
    let viewer = Viewer::attach(tracy);
    viewer.wait_connected();

    let (mut socket, mut page) = (
        TcpStream::connect(("127.0.0.1", metrics)).unwrap(),
        String::new(),
    );
    socket
        .write_all(b"GET /metrics HTTP/1.1\r\nHost: localhost\r\n\r\n")
        .unwrap();
    socket.read_to_string(&mut page).unwrap();
    assert_says(
        &page,
        "accmon_device_reading{device=\"cuda1\",counter=\"power_watts\"} 251.5\n",
    );
    assert_says(
        &page,
        "accmon_unavailable{device=\"cuda1\",what=\"temperature_celsius\"",
    );

    program.finish().ok();
    let plot = viewer.finish().plot("cuda0 power_watts");
    assert!(
        !plot.is_empty() && plot.iter().all(|&watts| watts == 250.5),
        "{plot:?}"
    );

    let report = run(accmon()
        .arg("report")
        .arg(recording)
        .args(["--format", "json"]))
    .ok();
    let report: Value = serde_json::from_str(&report.stdout).unwrap();
    assert_eq!(gauge(&report, "cuda0", "power_watts"), Some(250.5));
    assert_says(
        cause(&report, "cuda1", "temperature_celsius"),
        "does not provide",
    );
}
