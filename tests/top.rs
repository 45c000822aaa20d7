//! `accmon top`, on programs that were started with no setting.

mod command_support;
mod support;

use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use command_support::{ACCMON, Folder, MIB, assert_has, columns};
use serde_json::{Value, json};
use support::process::{sockets, status_number};
use support::{Running, case, command, compile, library_dir, pool, program, run, spawn, wait_for};

const WATCHED: &str = "top/watched.c";

fn ready(command: &mut Command) -> (Running, String) {
    let mut running = spawn(command);
    running.wait_at("ready");
    let pid = running.child.id().to_string();
    (running, pid)
}

fn snapshot(pid: &str) -> Value {
    Folder::new().json(&["top", pid, "--format", "json"])
}

#[track_caller]
fn assert_is_filled(snapshot: &Value) {
    let gpu = pool(snapshot, "gpu0");
    let figures = json!([gpu["live_bytes"], gpu["peak_bytes"], gpu["total_bytes"]]);
    assert_eq!(figures, json!([4 * MIB, 8 * MIB, 9 * MIB]));
    let holders = json!([["weights", 3 * MIB], ["\x1b[2Jbatch", MIB]]);
    assert_eq!(columns(&gpu["holders"], &["label", "bytes"]), holders);
    assert_eq!(snapshot["counters"]["total_bytes_allocated_local"], 100);
    assert_eq!(snapshot["consistent"], true);
}

#[test]
fn a_snapshot_has_the_holders_and_leaves_the_host_alone() {
    let (running, pid) = ready(&mut case(WATCHED, "still"));
    assert_is_filled(&snapshot(&pid));
    let text = Folder::new().accmon(&["top", &pid]).ok().stdout;
    assert_has(&text, "gpu0: 4.0 MiB live");
    assert_has(&text, "\\u{1b}[2Jbatch");
    assert_eq!(status_number(running.child.id(), "Threads"), 1);
    assert!(sockets(running.child.id()).is_empty());
    running.finish().ok();
}

#[test]
fn a_holder_with_no_label_is_named_by_its_stack() {
    let (running, pid) = ready(case(WATCHED, "still").env("ACCMON_STACKS", "1"));
    let snapshot = snapshot(&pid);
    assert_is_filled(&snapshot);
    let holder = &pool(&snapshot, "local")["holders"][0];
    assert_eq!(holder["label"], "fill (from still)");
    running.finish().ok();
}

#[test]
fn the_monitor_is_found_however_it_was_linked() {
    let folder = library_dir().display().to_string();
    let shared = [
        format!("-L{folder}"),
        format!("-Wl,-rpath,{folder}"),
        "-laccmon".into(),
    ];
    let archive = support::static_link_flags(&library_dir());
    let fully_static = [archive, ["-static", "-s"].map(String::from).into()].concat();
    for (name, flags) in [("shared", &shared[..]), ("static", &fully_static)] {
        let deleted = compile(WATCHED, name, flags);
        let (_running, pid) = ready(command(&deleted).arg("still"));
        std::fs::remove_file(deleted).unwrap();
        assert_is_filled(&snapshot(&pid));
    }
}

#[test]
fn a_process_whose_first_thread_has_gone_is_read() {
    let (_running, pid) = ready(&mut case(WATCHED, "without_main_thread"));
    let stat = || std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
    wait_for("the first thread to exit", || stat().contains(") Z "));
    assert_is_filled(&snapshot(&pid));
}

#[test]
fn a_snapshot_that_says_it_is_consistent_adds_up() {
    let (_running, pid) = ready(&mut case(WATCHED, "busy"));
    let mut consistent = 0;
    wait_for("twenty consistent snapshots", || {
        let snapshot = snapshot(&pid);
        let busy = snapshot["pools"]
            .as_array()
            .unwrap()
            .iter()
            .find(|it| it["name"] == "busy");
        if let (Some(busy), true) = (busy, snapshot["consistent"] == true) {
            let holders = busy["holders"].as_array().unwrap().iter();
            let held: i64 = holders
                .map(|holder| holder["bytes"].as_i64().unwrap())
                .sum();
            let figures = json!([busy["live_bytes"], busy["live_blocks"]]);
            assert_eq!(figures, json!([held, held / 1000]));
            consistent += 1;
        }
        consistent == 20
    });
}

#[test]
fn damage_gives_a_result_or_a_cause_and_never_a_crash() {
    let mut refusals = 0;
    for seed in 0..40 {
        let rarity = [1, 4, 16, 64][seed % 4];
        let (_running, pid) =
            ready(case(WATCHED, "damaged").args([seed.to_string(), rarity.to_string()]));
        let finished = Folder::new().accmon(&["top", &pid, "--format", "json"]);
        assert!(
            !finished.stderr.contains("panicked"),
            "seed {seed}: {}",
            finished.stderr
        );
        match finished.status.code() {
            Some(0) => assert!(serde_json::from_str::<Value>(&finished.stdout).is_ok()),
            Some(2) => refusals += 1,
            other => panic!("seed {seed}: {other:?}: {}", finished.stderr),
        }
    }
    assert!(refusals >= 10, "the damage was never noticed");
}

#[test]
fn what_cannot_be_read_is_refused_with_the_cause() {
    let folder = Folder::new();
    let mut unlinked = spawn(&mut command("cat"));
    let pid = unlinked.child.id().to_string();
    let finished = folder.accmon(&["top", &pid]);
    assert_eq!(finished.status.code(), Some(2));
    // Yama keeps a test from reading a program that has not allowed it.
    assert!(
        ["not linked", "ptrace_scope"]
            .iter()
            .any(|cause| finished.stderr.contains(cause))
    );
    unlinked.child.kill().unwrap();
    let stat = || std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
    wait_for("a zombie", || stat().contains(") Z "));
    folder.refuses(&["top", &pid], "has ended");
    folder.refuses(&["top", "2000000000"], "there is no process");
    folder.refuses(&["top", "0"], "expected a process id");
}

#[test]
fn a_refusal_of_permission_names_the_cure() {
    const NOBODY: u32 = 65534;
    let (_running, pid) = ready(&mut case(WATCHED, "undumpable"));
    let folder = Folder::new();
    let mut top = command(ACCMON);
    // SAFETY: no preconditions.
    if unsafe { libc::getuid() } == 0 {
        std::fs::set_permissions(folder.path(""), PermissionsExt::from_mode(0o755)).unwrap();
        run(command("install").arg(ACCMON).arg(folder.path("accmon"))).ok();
        top = command(folder.path("accmon"));
        top.uid(NOBODY).gid(NOBODY);
    }
    let finished = run(top.args(["top", &pid]));
    assert_eq!(finished.status.code(), Some(2));
    assert_has(&finished.stderr, &format!("sudo accmon top {pid}"));
}

/// A terminal, with a tmux server of its own.
struct Pane(Folder);

impl Pane {
    fn tmux(&self, arguments: &[&str]) -> support::Finished {
        run(self
            .0
            .command("tmux", &["-f", "/dev/null", "-S", "socket"])
            .args(arguments))
    }

    fn running(line: &str) -> Self {
        let pane = Self(Folder::new());
        let line = format!("{line}; echo exit $?; exec cat");
        pane.tmux(&[
            "new-session",
            "-d",
            "-x",
            "100",
            "-y",
            "30",
            "sh",
            "-c",
            &line,
        ])
        .ok();
        pane
    }

    fn wait_for(&self, text: &str) {
        wait_for(text, || {
            self.tmux(&["capture-pane", "-p"]).stdout.contains(text)
        });
    }
}

impl Drop for Pane {
    fn drop(&mut self) {
        self.tmux(&["kill-server"]);
    }
}

#[test]
fn the_live_view_follows_the_process_and_its_keys() {
    let (mut running, pid) = ready(command(program(WATCHED)).arg("still"));
    let line = format!("'{ACCMON}' top {pid} --interval 50ms");
    let (pane, leaving) = (Pane::running(&line), Pane::running(&line));
    pane.wait_for("\\u{1b}[2Jbatch");
    running.resume();
    pane.wait_for("latecomer");
    pane.tmux(&["send-keys", "Down"]).ok();
    pane.wait_for("local: the largest 1 of 1 holders");
    leaving.wait_for("latecomer");
    leaving.tmux(&["send-keys", "q"]).ok();
    leaving.wait_for("exit 0");
    running.finish().ok();
    pane.wait_for("has ended");
    pane.wait_for("gpu0: 68.0 MiB live");
    pane.wait_for("exit 0");
}
