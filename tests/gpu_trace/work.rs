//! Kernels and copies: what they are called, where they go, and that none is silently lost.

use std::collections::BTreeSet;
use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};

use accmon::internal::model::GpuWorkKind::{Copy, Kernel};
use accmon::internal::os::clock;
use tempfile::TempDir;

use crate::rig::{BOTH, LATEST, anomalies, counts, recorded_work, trace};
use crate::support::tracy::{Viewer, free_port};
use crate::support::{pool, run, run_with_snapshot, spawn, wait_for};
use crate::timing_rig::Rig;

const SAXPY: &str = "void saxpy<float>(int, float, float*)";

#[test]
fn kernels_and_copies_are_read_from_the_records_of_both_versions() {
    for cuda in BOTH {
        let before = clock::now();
        let traced = trace(&mut cuda.injected("work"));
        let during = before..clock::now();
        let seen: Vec<_> = (traced.work.iter())
            .map(|work| {
                (
                    &*work.lane,
                    &*work.name,
                    work.kind,
                    work.duration,
                    work.bytes,
                )
            })
            .collect();
        let (first, second) = ("cuda0 stream 7", "cuda1 stream 13");
        let expected = [
            (first, SAXPY, Kernel, 2000, 0),
            (first, SAXPY, Kernel, 4000, 0),
            (first, "[copy host to device]", Copy, 500, 100),
            (first, "[copy device to host]", Copy, 500, 200),
            (second, "f", Kernel, 3000, 0),
            (second, "[copy within device]", Copy, 500, 300),
            (second, "[copy between devices]", Copy, 500, 400),
            (second, "[fill]", Copy, 500, 500),
        ];
        assert_eq!(seen, expected);
        assert_eq!(counts(&traced.snapshot), [("f", 1), (SAXPY, 2)]);
        assert!(traced.work.iter().all(|work| during.contains(&work.start)));
        assert!(
            traced
                .work
                .iter()
                .all(|work| (work.graph, work.launch) == (0, 0))
        );
        assert_eq!((anomalies(&traced.snapshot), &*traced.stderr), (vec![], ""));
    }
}

#[test]
fn work_and_blocks_carry_the_label_of_the_thread_that_made_them() {
    for arguments in [&[][..], &["labelled before tracing"]] {
        let traced = trace(LATEST.linked("labels").args(arguments));
        let seen: Vec<_> = (traced.work.iter())
            .map(|work| (&*work.name, &*work.label))
            .collect();
        let expected = [
            ("before", ""),
            ("inside", "solve"),
            ("[copy host to device]", "solve"),
            ("[fill]", "solve"),
            ("elsewhere", ""),
            ("by line", "Main.hs:12"),
            ("made up", ""),
            ("after", ""),
        ];
        assert_eq!(seen, expected);
        assert_eq!(
            pool(&traced.snapshot, "cuda0/driver")["holders"][0]["label"],
            "solve"
        );
    }
}

#[test]
fn odd_names_stay_distinct_even_when_their_memory_is_reused() {
    let folder = TempDir::new().unwrap();
    let recording = folder.path().join("run.rec");
    let mut program = spawn(
        LATEST
            .injected("odd_names")
            .env("ACCMON_RECORD", &recording),
    );
    program.wait_at("first");
    wait_for("the first kernels", || recorded_work(&recording).len() == 5);
    assert_eq!(program.finish().ok().stderr, "");
    let names: Vec<_> = (recorded_work(&recording).into_iter().map(|work| work.name)).collect();
    assert_eq!(names[..2], ["[unnamed kernel]", "_Znot mangled\x1b[2J"]);
    assert!(names[2].starts_with("kkk") && names[2].len() == 4096 && names[2] != names[3]);
    assert_eq!(names[4..], ["first", "second"]);
}

#[test]
fn impossible_times_are_counted_and_never_averaged_in() {
    let (_, snapshot) = run_with_snapshot(&mut LATEST.injected("impossible_times"));
    assert_eq!(counts(&snapshot), [("k", 1)]);
    assert_eq!(anomalies(&snapshot), [("invalid_gpu_timings", 2)]);
}

#[test]
fn endless_streams_share_a_lane() {
    let work = trace(&mut LATEST.injected("many_streams")).work;
    let lanes: BTreeSet<_> = work.iter().map(|work| &*work.lane).collect();
    assert_eq!((work.len(), lanes.len()), (3000, 1025));
    assert!(lanes.contains("cuda0 later streams"));
}

#[test]
fn work_that_is_running_or_launched_during_exit_arrives() {
    let (_, snapshot) = run_with_snapshot(&mut LATEST.injected("exit_while_running"));
    assert_eq!(counts(&snapshot), [("late", 1), ("slow", 1)]);
    assert_eq!(anomalies(&snapshot), []);
    let mut program = LATEST.linked("launch_in_an_older_exit_handler");
    let (_, snapshot) = run_with_snapshot(program.env("ACCMON_CUDA", "1"));
    assert_eq!(counts(&snapshot), [("late", 1)]);
}

#[test]
fn a_kernel_that_never_ends_is_counted_as_lost_and_takes_nothing_with_it() {
    let (_, snapshot) = run_with_snapshot(&mut LATEST.injected("exit_while_stuck"));
    assert_eq!(counts(&snapshot), [("done", 1)]);
    assert_eq!(snapshot["pools"][0]["live_bytes"], 64);
    assert_eq!(anomalies(&snapshot), [("lost_gpu_timings", 1)]);
}

#[test]
fn a_cupti_that_hangs_does_not_hang_the_exit() {
    let (_, snapshot) = run_with_snapshot(&mut LATEST.injected("exit_while_cupti_hangs"));
    assert_eq!(anomalies(&snapshot), [("lost_gpu_timings", 1)]);
}

#[test]
fn buffers_are_bounded_and_every_dropped_record_is_counted() {
    const LAUNCHES: u64 = 1_400_000;
    let (_, snapshot) = run_with_snapshot(LATEST.injected("flood").arg(LAUNCHES.to_string()));
    let arrived = counts(&snapshot)[0].1;
    assert!((1_000_000..LAUNCHES).contains(&arrived), "{arrived}");
    assert_eq!(
        anomalies(&snapshot),
        [("lost_gpu_timings", LAUNCHES - arrived)]
    );
}

#[test]
fn a_forked_child_leaves_cupti_to_its_parent() {
    let (_, snapshot) = run_with_snapshot(&mut LATEST.injected("forks"));
    assert_eq!(counts(&snapshot), [("after", 1), ("before", 1)]);
}

#[test]
fn what_a_forked_child_launches_is_counted_as_lost() {
    let finished = run(LATEST.injected("child_launches").env("ACCMON_STATS", "1")).ok();
    assert_eq!(finished.stderr.matches("lost_gpu_timings: 1 ").count(), 1);
}

/// The test CUPTI does not see the timer's test driver, so any row here would be a second count.
#[test]
fn a_timed_launch_is_left_to_cupti_while_it_traces() {
    for (tracing, rows) in [("0", 1), ("1", 0)] {
        let mut program = Rig::Cuda.case("a_wait_that_times_out_still_reaches_the_views");
        program.env("ACCMON_CUPTI_LIBRARY", LATEST.cupti());
        let (_, snapshot) = run_with_snapshot(program.env("ACCMON_CUDA", tracing));
        assert_eq!(counts(&snapshot).len(), rows);
    }
}

#[test]
fn the_exit_table_lists_kernels_and_the_driver_pool() {
    let table = run(LATEST.injected("work").env("ACCMON_STATS", "1"))
        .ok()
        .stderr;
    let row = |name| table.lines().find(|line| line.contains(name)).unwrap();
    assert!(row(SAXPY).trim_start().starts_with("2 "), "{table}");
    assert!(row("cuda1/driver").contains("4,096"), "{table}");
}

#[test]
fn metrics_show_records_while_the_program_is_idle() {
    let port = free_port();
    let mut program = spawn(
        LATEST
            .injected("live")
            .env("ACCMON_METRICS", port.to_string()),
    );
    program.wait_at("launched");
    wait_for("the kernel and its memory", || {
        let mut page = String::new();
        let mut server = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).unwrap();
        server.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
        server.read_to_string(&mut page).unwrap();
        page.contains("\"live()\"") && page.contains("\"cuda0/driver\"} 4096")
    });
    program.finish().ok();
}

#[test]
fn tracy_gets_a_lane_for_each_stream_and_the_driver_pool() {
    let port = free_port();
    let mut command = LATEST.injected("work");
    command
        .env("ACCMON_TRACY", "wait")
        .env("TRACY_PORT", port.to_string());
    let program = spawn(&mut command);
    let capture = Viewer::attach(port).finish();
    program.finish().ok();
    let zones_on = |stream: &str| {
        let lanes = capture
            .gpu_lanes
            .iter()
            .filter(|lane| lane.name.starts_with(stream));
        lanes.flat_map(|lane| &lane.zones).collect::<Vec<_>>()
    };
    assert_eq!(
        (
            zones_on("cuda0 stream 7").len(),
            zones_on("cuda1 stream 13").len()
        ),
        (4, 4)
    );
    assert_eq!(zones_on("cuda0 stream 7")[0].name, SAXPY);
    assert_eq!(capture.pools["cuda1/driver"].blocks[0].bytes, 4096);
}
