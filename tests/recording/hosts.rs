//! Restarts, forks, daemons, and the host's own use of SIGBUS.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use accmon::internal::views::recording::header::Header;
use serde_json::Value;

use crate::command_support::{ACCMON, Folder, MIB, assert_has};
use crate::support::{self, Finished, pool};

const SOURCE: &str = "recording/hosts.c";

fn run(folder: &Folder, call: &[&str]) -> Finished {
    support::run(folder.recorded(SOURCE, call[0], "run.rec").args(&call[1..]))
}

fn run_under_accmon(folder: &Folder, call: &[&str]) -> Finished {
    let program = support::program(SOURCE);
    folder.accmon(
        &[
            &["run", "-q", "-o", "run.rec", program.to_str().unwrap()],
            call,
        ]
        .concat(),
    )
}

fn files(folder: &Folder) -> Vec<String> {
    let entries = fs::read_dir(folder.path("")).unwrap();
    let mut names: Vec<_> = entries
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .collect();
    names.sort();
    names
}

fn labels(folder: &Folder) -> Vec<Value> {
    let label = |name: String| {
        pool(&folder.json(&["report", &name, "-f", "json"]), "gpu0")["at_exit"][0]["label"].clone()
    };
    files(folder).into_iter().map(label).collect()
}

fn check(folder: &Folder, files: &[&str]) -> Finished {
    folder.accmon(&[&["check", "--max-peak", "gpu0=1GiB"], files].concat())
}

#[test]
fn a_restart_keeps_the_last_three_runs_that_ended_badly() {
    for run in [run, run_under_accmon] {
        let folder = Folder::new();
        assert_eq!(run(&folder, &["ends", "a", "exit"]).stderr, "");
        assert_eq!(run(&folder, &["ends", "b", "kill"]).stderr, "");
        assert_has(&run(&folder, &["ends", "c", "oom"]).stderr, "run.rec.old1");
        run(&folder, &["ends", "d", "exit"]);
        run(&folder, &["ends", "e", "kill"]);
        assert_eq!(labels(&folder), ["e", "c", "b"]);
        run(&folder, &["ends", "f", "kill"]);
        run(&folder, &["ends", "g", "exit"]);
        assert_eq!(labels(&folder), ["g", "f", "e", "c"]);
    }
}

/// The shell's `exec` keeps its id, so the program starts with the one that the file names.
#[test]
fn a_restart_with_the_same_process_id_keeps_the_dead_run() {
    let folder = Folder::new();
    run(&folder, &["ends", "dead", "kill"]);
    let mut shell = folder.command("sh", &["-c", "read go; exec \"$0\" ends new exit"]);
    let mut shell = support::spawn(
        shell
            .arg(support::program(SOURCE))
            .env("ACCMON_RECORD", "run.%p"),
    );
    let mut file = folder.read("run.rec");
    let mut header = Header::parse(&file).unwrap();
    (header.process, header.unix_start) = (shell.child.id(), header.unix_start - 60_000_000_000);
    file.splice(..header.to_bytes().len(), header.to_bytes());
    fs::remove_file(folder.path("run.rec")).unwrap();
    folder.write(&format!("run.{}", header.process), &file);
    shell.resume();
    shell.finish().ok();
    assert_eq!(labels(&folder), ["new", "dead"]);
}

#[test]
fn run_gathers_every_image_of_a_process_without_a_word() {
    let folder = Folder::new();
    let program = support::program(SOURCE);
    let finished = folder
        .accmon(&[
            "run",
            "-o",
            "run.rec",
            program.to_str().unwrap(),
            "execs",
            "3",
        ])
        .ok();
    assert!(!finished.stderr.contains("in use"), "{}", finished.stderr);
    let names = files(&folder);
    assert_eq!(names.len(), 4);
    assert_has(
        &finished.stderr,
        &format!("accmon report {}\n", names.join(" ")),
    );
}

#[test]
fn a_process_that_calls_exec_has_not_died_and_is_judged_only_whole() {
    let folder = Folder::new();
    let program = support::program(SOURCE);
    let run = |name| {
        folder
            .accmon(&["run", "-o", name, program.to_str().unwrap(), "execs", "60"])
            .ok()
    };
    let said = run("run.rec").stderr;
    assert!(!said.contains("incomplete"), "{said}");
    let names = files(&folder);
    assert_eq!(names.len(), 61);
    let check = ["check", "--max-peak", "gpu0=1"].into_iter();
    let all: Vec<_> = check.chain(names.iter().map(String::as_str)).collect();
    assert_eq!(folder.accmon(&all).ok().stderr, "");
    let alone = folder.accmon(&["check", "--max-peak", "gpu0=1", "run.rec"]);
    assert_eq!(alone.status.code(), Some(2));
    assert_has(&alone.stderr, "the process called exec");
    let export = || {
        folder
            .accmon(&["export", "--format", "folded", "run.rec"])
            .ok()
            .stderr
    };
    assert_eq!(export(), "");
    folder.write("run.rec", &folder.read("run.rec")[..140]);
    assert_has(&export(), "incomplete");
    let said = run("run.rec").stderr;
    assert!(!said.contains("died"), "{said}");
}

#[test]
fn run_refuses_to_write_over_the_program_or_its_script() {
    let (folder, script) = (Folder::new(), b"#!/bin/sh\n");
    folder.write("train", script);
    fs::set_permissions(folder.path("train"), fs::Permissions::from_mode(0o755)).unwrap();
    std::os::unix::fs::symlink("train", folder.path("link")).unwrap();
    for flag in ["-o", "--html"] {
        folder.refuses(&["run", flag, "train", "./train"], "the program itself");
        folder.refuses(&["run", flag, "./train", "./link"], "the program itself");
        folder.refuses(&["run", flag, "train", "sh", "train"], "arguments");
    }
    let mut elsewhere = support::command(ACCMON);
    elsewhere
        .args(["run", "-o"])
        .arg(folder.path("train"))
        .arg("train");
    assert_has(
        &support::run(elsewhere.env("PATH", folder.path(""))).stderr,
        "the program itself",
    );
    assert_eq!(folder.read("train"), script);
}

#[test]
fn a_daemon_is_recorded_and_its_parents_file_alone_passes_no_check() {
    let program = support::program(SOURCE);
    for is_under_accmon in [false, true] {
        let folder = Folder::new();
        let mut running = support::spawn(&mut match is_under_accmon {
            false => folder.recorded(SOURCE, "becomes_a_daemon", "run.rec"),
            true => folder.command(
                ACCMON,
                &[
                    "run",
                    "-o",
                    "run.rec",
                    program.to_str().unwrap(),
                    "becomes_a_daemon",
                ],
            ),
        });
        support::wait_for("the parent's end", || {
            running.child.try_wait().unwrap().is_some()
        });
        support::wait_for("the daemon", || running.stdout().contains("at idle"));
        let refused = |cause| {
            let finished = check(&folder, &["run.rec"]);
            assert_eq!(finished.status.code(), Some(2));
            assert_has(&finished.stderr, cause);
        };
        refused("child is still running");

        let own = format!("run.rec.{}", running.stdout().lines().next().unwrap());
        drop(running.child.stdin.take());
        let has_exited = || {
            fs::read(folder.path(&own))
                .is_ok_and(|file| Header::parse(&file).is_ok_and(|it| it.has_exited))
        };
        support::wait_for("the daemon's end", has_exited);
        assert!(is_under_accmon || running.stderr().contains(&own));
        refused("daemon");
        assert_eq!(check(&folder, &["run.rec", &own]).status.code(), Some(1));
        let both = folder.json(&["report", "run.rec", &own, "-f", "json"]);
        assert_eq!(pool(&both, "gpu0")["total_bytes"], 8192 * MIB + 64_000);
    }
}

#[test]
fn workers_that_are_not_recorded_get_one_line_and_leave_a_check_unproven() {
    let folder = Folder::new();
    assert_eq!(run(&folder, &["has_workers", "0"]).ok().stderr, "");
    check(&folder, &["run.rec"]).ok();
    let stderr = run(&folder, &["has_workers", "1"]).ok().stderr;
    assert_eq!((stderr.lines().count(), files(&folder).len()), (1, 1));
    assert_has(&stderr, "is not recorded");
    assert_eq!(check(&folder, &["run.rec"]).status.code(), Some(2));
}

#[test]
fn truncating_the_file_ends_no_host_whatever_it_blocks_or_handles() {
    for case in [
        "truncated_while_blocked",
        "truncated_under_a_handler",
        "truncated_after_late_changes",
        "truncated_on_a_blocked_thread",
    ] {
        assert_has(&run(&Folder::new(), &[case]).ok().stderr, "truncated");
    }
}

#[test]
fn the_hosts_own_bus_errors_go_as_they_do_with_no_recording() {
    for case in [
        "one_shot_handler",
        "flags_and_masks",
        "chained_handlers",
        "handler_restores_the_earlier_action",
        "ignored",
        "blocked_and_awaited",
        "blocked_for_a_while",
    ] {
        let plain = support::run(&mut support::case(SOURCE, case));
        assert!(
            !plain.stdout.is_empty() && plain.stderr.is_empty(),
            "{case}: {}",
            plain.stderr
        );
        let recorded = run(&Folder::new(), &[case]);
        let status = |finished: &Finished| {
            (
                finished.status.code(),
                std::os::unix::process::ExitStatusExt::signal(&finished.status),
            )
        };
        assert_eq!(
            (status(&recorded), &recorded.stdout),
            (status(&plain), &plain.stdout),
            "{case}"
        );
    }
}
