//! `accmon run`, `check` and `export`, and how the command behaves in a shell.

mod command_support;
mod support;

use std::os::unix::process::ExitStatusExt;

use accmon::internal::model::Event;
use command_support::forge::Forge;
use command_support::{ACCMON, Folder, REPLAY, SCENARIOS, assert_has, columns, fixture};
use serde_json::{Value, json};
use support::{Finished, Running, pool};

fn program(source: &str) -> String {
    support::program(source).display().to_string()
}

/// In the script, `$0` is the command.
fn shell(folder: &Folder, script: &str) -> Finished {
    support::run(&mut folder.command("sh", &["-c", script, ACCMON]))
}

#[test]
fn run_summarises_on_stderr_and_passes_on_the_exit_status() {
    let folder = Folder::new();
    let finished = folder.accmon(&[
        "run",
        "--html",
        "page.html",
        "--",
        &program(REPLAY),
        "exits_with",
        "42",
    ]);
    assert_eq!(finished.status.code(), Some(42));
    assert_eq!(finished.stdout, "the program's own output\n");
    assert_has(&finished.stderr, "4.0 KiB  kept");
    let name = finished
        .stderr
        .split("accmon report ")
        .nth(1)
        .unwrap()
        .lines()
        .next()
        .unwrap();
    assert_eq!(
        pool(&folder.json(&["report", name, "-f", "json"]), "gpu0")["live_bytes"],
        4096
    );
    assert!(folder.read("page.html").starts_with(b"<!DOCTYPE html>"));
}

#[test]
fn run_summarises_an_abort_and_then_dies_of_it() {
    let finished = Folder::new().accmon(&["run", &program(SCENARIOS), "abort_when_full"]);
    assert_eq!(finished.status.signal(), Some(libc::SIGABRT));
    assert_has(&finished.stderr, "gpu0 ran out of memory");
}

/// With the program's process id.
fn waiting_for_signals(folder: &Folder) -> (Running, String) {
    let mut running =
        support::spawn(&mut folder.command(ACCMON, &["run", &program(REPLAY), "handles_signals"]));
    running.wait_at("ready");
    let id = running.stdout().split(' ').next().unwrap().into();
    (running, id)
}

#[test]
fn run_passes_on_signals() {
    let folder = Folder::new();
    for signal in [libc::SIGTERM, libc::SIGUSR1, libc::SIGINT] {
        // SAFETY: no preconditions. A shell ignores SIGINT in a background job, and `run` keeps that.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
        let (running, _) = waiting_for_signals(&folder);
        // SAFETY: the process is our child, and has not been reaped.
        unsafe { libc::kill(running.child.id() as i32, signal) };
        assert_eq!(running.finish().status.code(), Some(signal));
    }
    let (running, id) = waiting_for_signals(&folder);
    drop(running);
    support::wait_for("SIGKILL to reach the program", || {
        std::fs::read_to_string(format!("/proc/{id}/stat"))
            .map_or(true, |stat| stat.contains(") Z "))
    });
}

#[test]
fn run_keeps_every_process_of_a_script_that_changes_directory() {
    let folder = Folder::new();
    let script = r#"cd /; "$0" hold gpu0 1 first </dev/null; "$0" hold gpu0 2 second </dev/null"#;
    for name in ["run.rec", "each-%p.rec"] {
        let summary = folder
            .accmon(&["run", "-o", name, "sh", "-c", script, &program(SCENARIOS)])
            .ok()
            .stderr;
        assert_has(&summary, "2 recordings");
        assert_has(&summary, "2 B  second\n         1 B  first");
    }
    assert_eq!(
        pool(&folder.report(), "gpu0")["at_exit"][0]["label"],
        "first"
    );
}

#[test]
fn run_says_why_it_has_nothing_to_show() {
    let folder = Folder::holding(&fixture());
    assert_has(
        &folder.accmon(&["run", "-o", "run.rec", "true"]).ok().stderr,
        "not linked",
    );
    assert!(
        !folder.path("run.rec").exists(),
        "the previous run's file would pass for this one's"
    );
    assert_eq!(folder.accmon(&["run", "./absent"]).status.code(), Some(127));
    folder.refuses(
        &["run", "-o", "absent/run.rec", "echo", "ran"],
        "cannot write",
    );
    folder.refuses(
        &["run", "--html", "absent/page.html", "echo", "ran"],
        "cannot write",
    );
}

#[test]
fn check_exits_0_within_a_budget_and_1_over_it() {
    let folder = Folder::with("thrash");
    for (flag, within, over) in [
        ("--max-peak", "gpu0=891289600", "gpu0=891,289,599"),
        ("--max-peak", "gpu0=1.5GiB", "gpu0=512 mb"),
        ("--max-peak", "\u{feff} gpu0 = 850 MiB\r", "gpu0=850MB"),
        ("--max-leak", "gpu0=50M", "gpu0=0"),
        ("--max-leak", "50 mib", "49.9MiB"),
        ("--max-evictions", "12", "11"),
        ("--max-evictions", "gpu0=1,000", "gpu0=0"),
    ] {
        assert!(
            folder
                .accmon(&["check", "run.rec", flag, within])
                .ok()
                .stdout
                .starts_with("ok: ")
        );
        let finished = folder.accmon(&["check", "run.rec", flag, within, flag, over]);
        assert_eq!(finished.status.code(), Some(1), "{flag} {over}");
        assert_has(
            &finished.stdout,
            if flag == "--max-leak" {
                "weights"
            } else {
                "xs"
            },
        );
    }
}

#[test]
fn check_exits_2_for_a_bad_call_or_file() {
    let folder = Folder::with("thrash");
    for (flag, budget, cause) in [
        (
            "--max-peak",
            "gpu1=1",
            "unknown pool \"gpu1\"; the recording has \"gpu0\"",
        ),
        ("--max-leak", "GPU0=1", "unknown pool"),
        ("--max-evictions", "=1", "unknown pool"),
        ("--max-peak", "gpu0", "expected a pool and a size"),
        ("--max-peak", "gpu0=1,5GiB", "decimals"),
        ("--max-peak", "gpu0=-1", "expected a size"),
        ("--max-evictions", "1.5", "whole number"),
    ] {
        folder.refuses(&["check", "run.rec", flag, budget], cause);
    }
    folder.refuses(&["check", "run.rec"], "--max-peak");
    let file = folder.read("run.rec");
    folder.write("run.rec", &file[..file.len() / 2]);
    let finished = folder.accmon(&["check", "run.rec", "--max-peak", "gpu0=1TiB"]);
    assert_eq!(finished.status.code(), Some(2));
    assert_has(&finished.stderr, "cut off");
}

#[test]
fn export_puts_zones_and_kernels_where_they_nest() {
    let mut forge = Forge::new();
    let [outer, inner, late, green] =
        ["outer", "inner", "late", "green"].map(|name| forge.site(name, "", 0));
    for (time, event) in [
        (
            1,
            Event::ZoneBegin {
                zone: 1,
                site: outer,
                task: 0,
            },
        ),
        (
            2,
            Event::ZoneBegin {
                zone: 2,
                site: inner,
                task: 0,
            },
        ),
        (
            3,
            Event::ZoneBegin {
                zone: 3,
                site: green,
                task: 9,
            },
        ),
        (4, Event::ZoneEnd { zone: 2 }),
        (
            5,
            Event::ZoneBegin {
                zone: 4,
                site: late,
                task: 0,
            },
        ),
        (6, Event::ZoneEnd { zone: 1 }),
        (7, Event::Thread { id: 7 }),
        (8, Event::ZoneEnd { zone: 3 }),
    ] {
        forge.now = time * 1000;
        forge.put(event);
    }
    for (name, begin) in [("first", 0), ("beside", 1000), ("after", 2000)] {
        forge.kernel("cuda0 stream 7", name, (begin, 2000), (1, 1));
    }
    let folder = Folder::holding(&forge.exit());
    let trace = folder.json(&["export", "run.rec"]);
    let events = trace["traceEvents"].as_array().unwrap();
    let track = |tid: &Value| {
        let naming = events
            .iter()
            .find(|event| event["name"] == "thread_name" && event["tid"] == *tid);
        naming.map_or(tid.clone(), |event| event["args"]["name"].clone())
    };
    let slices = events.iter().filter(|event| event["ph"] != "M");
    let slices = slices.map(|event| {
        json!([
            event["ph"],
            event["name"],
            event["ts"],
            event["dur"],
            track(&event["tid"])
        ])
    });
    assert_eq!(
        Value::from_iter(slices),
        json!([
            ["X", "inner", 2.0, 2.0, 4242],
            ["b", "outer", 1.0, null, 0],
            ["e", "outer", 6.0, null, 0],
            ["X", "green", 3.0, 5.0, "green thread 9"],
            ["X", "first", 0.0, 2.0, "cuda0 stream 7"],
            ["X", "beside", 1.0, 2.0, "cuda0 stream 7 +1"],
            ["X", "after", 2.0, 2.0, "cuda0 stream 7"],
            ["X", "late", 5.0, 3.0, 4242],
        ])
    );
    let report = folder.report();
    assert_eq!(
        columns(&report["zones"], &["name", "total_ns"]),
        json!([["green", 5000], ["outer", 5000], ["inner", 2000]])
    );
    assert_eq!(
        columns(&report["unfinished_zones"], &["name"]),
        json!([["late"]])
    );
}

#[test]
fn export_has_levels_evictions_and_collections() {
    let trace = Folder::with("thrash").json(&["export", "run.rec"]);
    let named = |name: &'static str| {
        trace["traceEvents"]
            .as_array()
            .unwrap()
            .iter()
            .filter(move |event| event["name"] == name)
    };
    assert_eq!(
        named("gpu0")
            .filter_map(|event| event["args"]["bytes"].as_i64())
            .max(),
        Some(850 << 20)
    );
    assert_eq!(
        (named("eviction").count(), named("remote GC").count()),
        (12, 2)
    );
}

#[test]
fn pipes_work_and_write_errors_are_reported() {
    let folder = Folder::with("thrash");
    assert_has(
        &shell(&folder, r#"cat run.rec | "$0" report - --format HTML"#)
            .ok()
            .stdout,
        "3 arrays thrash",
    );
    assert_eq!(
        shell(&folder, r#""$0" report run.rec -f html | true"#)
            .ok()
            .stderr,
        ""
    );
    let full = shell(&folder, r#""$0" report run.rec >/dev/full"#);
    assert_eq!(full.status.code(), Some(2));
    assert_has(&full.stderr, "No space left");
    folder.refuses(
        &["report", "run.rec", "-o", "./run.rec"],
        "the recording itself",
    );
}

#[test]
fn the_command_does_not_record_over_its_own_input() {
    let folder = Folder::holding(&fixture());
    shell(&folder, r#"ACCMON_RECORD=run.rec "$0" report run.rec"#).ok();
    assert_eq!(folder.read("run.rec"), fixture());
}

#[test]
fn a_long_read_shows_progress_on_a_terminal_only() {
    let mut forge = Forge::new();
    let text = "x".repeat(4000);
    (0..5000).for_each(|_| {
        forge.put(Event::Message {
            colour: 0,
            text: &text,
        })
    });
    let folder = Folder::holding(&forge.exit());
    assert_eq!(folder.accmon(&["report", "run.rec"]).ok().stderr, "");
    let on_terminal = shell(
        &folder,
        r#"TERM=xterm script -qec "'$0' report run.rec" /dev/null"#,
    );
    assert_has(&on_terminal.ok().stdout, "reading ");
}

#[test]
fn doctor_has_a_line_for_each_back_end() {
    let lines = Folder::new().accmon(&["doctor"]).ok().stdout;
    let names: Vec<_> = lines
        .lines()
        .map(|line| line.split(':').next().unwrap())
        .collect();
    assert!(
        names.starts_with(&["CUDA", "CUPTI", "NVML", "HIP", "rocprofiler", "Level Zero"]),
        "{lines}"
    );
    assert!(
        lines
            .lines()
            .all(|line| line.contains(" usable: ") || line.contains(" unavailable: "))
    );
}
