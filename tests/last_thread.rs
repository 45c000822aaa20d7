//! Our threads do not keep a process alive once the host's own have ended.

mod support;

use std::os::unix::process::ExitStatusExt;
use std::process::Command;

use support::tracy::{Viewer, free_port};
use support::{Running, case, command, compile, library_dir, pool, run_with_snapshot, spawn};

const SOURCE: &str = "core/last_thread.c";
const WHOLE_RUN: &str = "at loaded\nat alone\nworker done\nexit handler\n";

fn with_servers(mut command: Command) -> Command {
    command
        .env("ACCMON_METRICS", free_port().to_string())
        .env("ACCMON_TRACY", "1")
        .env("TRACY_PORT", free_port().to_string());
    command
}

fn run_until_main_has_ended(command: &mut Command) -> Running {
    let mut running = spawn(command);
    running.resume();
    running.wait_at("alone");
    running
}

#[test]
fn the_process_exits_after_its_last_thread_and_reports() {
    let (finished, snapshot) =
        run_with_snapshot(&mut with_servers(case(SOURCE, "main_ends_first")));
    assert_eq!(finished.stdout, WHOLE_RUN);
    assert_eq!(pool(&snapshot, "gpu0")["live_bytes"], 5);
}

#[test]
fn a_viewer_gets_the_whole_session() {
    let port = free_port();
    let viewer = Viewer::attach(port);
    let mut host = case(SOURCE, "main_ends_first");
    host.env("ACCMON_TRACY", "wait")
        .env("ACCMON_TRACY_WAIT", "100s")
        .env("TRACY_PORT", port.to_string());
    let finished = run_until_main_has_ended(&mut host).finish().ok();
    assert_eq!(finished.stdout, WHOLE_RUN);
    assert_eq!(viewer.finish().pool("gpu0").live_bytes(), 5);
}

#[test]
fn so_does_one_that_loaded_the_library_on_another_thread() {
    let flags = ["-DLOADS_LIBRARY", "-ldl", "-lpthread"].map(String::from);
    let mut host = command(compile(SOURCE, "loading", &flags));
    host.arg("main_ends_first")
        .arg(library_dir().join("libaccmon.so"));
    let running = run_until_main_has_ended(&mut with_servers(host));
    assert_eq!(running.finish().ok().stdout, WHOLE_RUN);
}

#[test]
fn sigterm_still_ends_it() {
    let running = run_until_main_has_ended(&mut with_servers(case(SOURCE, "main_ends_first")));
    // SAFETY: the child has not been reaped, so the id is still its own.
    unsafe { libc::kill(running.child.id() as libc::pid_t, libc::SIGTERM) };
    assert_eq!(running.finish().status.signal(), Some(libc::SIGTERM));
}
