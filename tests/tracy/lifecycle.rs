//! Switching Tracy on, its port, and what happens at `fork`, `exec` and exit.

use std::net::{Ipv4Addr, TcpListener};

use crate::support::tracy::Viewer;
use crate::support::{self, run, wait_for};
use crate::{Program, process, watch};

fn idle() -> Program {
    Program::new("lifecycle", "idle")
}

#[test]
fn there_is_no_thread_or_socket_until_it_is_asked_for() {
    for mut program in [idle(), idle().tracy("0"), idle().tracy(" Off\r")] {
        let running = program.run_until("running");
        assert_eq!(process::status_number(running.child.id(), "Threads"), 1);
        assert!(process::sockets(running.child.id()).is_empty());
        assert_eq!(running.finish().ok().stderr, "");
    }
}

#[test]
fn its_only_sockets_are_a_loopback_listener_and_the_viewers() {
    let mut program = idle().tracy("\u{feff} WAIT\r");
    let _viewer = Viewer::attach(program.port);
    let running = program.run_until("running");
    let pid = running.child.id();
    assert_eq!(
        process::listening(pid),
        [(Ipv4Addr::LOCALHOST, program.port).into()]
    );
    assert_eq!(
        process::sockets(pid).len(),
        2,
        "a broadcast would need a third"
    );
    assert!(running.finish().ok().stdout.starts_with("connected 1\n"));
}

#[test]
fn a_setting_chooses_another_address() {
    let mut program = idle().tracy("1").with("ACCMON_TRACY_BIND", "127.0.0.2");
    let running = program.run_until("running");
    let wanted = (Ipv4Addr::new(127, 0, 0, 2), program.port);
    assert_eq!(process::listening(running.child.id()), [wanted.into()]);
}

#[test]
fn a_bad_setting_gets_one_line_and_never_widens_the_address() {
    for (variable, value) in [
        ("ACCMON_TRACY", "maybe"),
        ("ACCMON_TRACY_BIND", "everywhere"),
    ] {
        let running = idle().tracy("1").with(variable, value).run_until("running");
        assert!(
            process::listening(running.child.id())
                .iter()
                .all(|it| it.ip().is_loopback())
        );
        let stderr = running.finish().ok().stderr;
        assert!(
            stderr.lines().count() == 1 && stderr.contains(&format!("{variable}=")),
            "{stderr}"
        );
    }
}

#[test]
fn waiting_for_a_viewer_is_bounded() {
    let mut program = idle().tracy("wait").with("ACCMON_TRACY_WAIT", "50 ms");
    let finished = run(&mut program.command).ok();
    assert!(finished.stdout.starts_with("connected 0\n"));
    assert!(
        finished
            .stderr
            .contains(&format!("no viewer came to port {}", program.port))
    );
}

#[test]
fn a_busy_port_gets_one_line_and_no_wait() {
    let mut program = Program::new("lifecycle", "refused_start").tracy("wait");
    let _occupant = TcpListener::bind((Ipv4Addr::LOCALHOST, program.port)).unwrap();
    let stderr = run(&mut program.command).ok().stderr;
    assert_eq!(stderr.lines().count(), 1, "{stderr}");
    assert!(
        stderr.contains("ACCMON_TRACY") && stderr.contains("in use"),
        "{stderr}"
    );
}

#[test]
fn the_last_events_before_exit_arrive() {
    let outcome = watch("lifecycle", "burst_then_exit");
    assert_eq!(outcome.capture.pool("gpu0").live_bytes(), 1_200_000);
    assert_eq!(
        outcome.capture.plot("total_bytes_allocated_remote").last(),
        Some(&1_200_000.0)
    );
    assert_eq!(outcome.finished.stderr, "");
}

#[test]
fn exit_while_other_threads_emit_ends_the_session_in_order() {
    let outcome = watch("lifecycle", "exit_while_emitting");
    assert!(
        !outcome.finished.stderr.contains("stopped reading"),
        "{}",
        outcome.finished.stderr
    );
    let verdict = outcome.capture.messages.last();
    if verdict.is_none_or(|message| !message.text.contains("pools are wrong")) {
        assert_eq!(outcome.capture.pool("gpu0").live_bytes(), 5);
    }
    assert!(outcome.capture.zones.iter().all(|zone| zone.end.is_some()));
}

#[test]
fn a_viewer_that_is_killed_does_not_harm_the_program() {
    let mut program = idle().tracy("wait");
    let viewer = Viewer::attach(program.port);
    let running = program.run_until("running");
    drop(viewer);
    assert_eq!(running.finish().ok().stderr, "");
}

#[test]
fn children_forked_during_start_up_or_while_emitting_stay_out_of_the_session() {
    let outcome = Program::new("lifecycle", "forks").tracy("1").watch();
    assert_eq!(outcome.capture.pool("gpu0").live_bytes(), 11);
    assert!(!outcome.capture.pools.contains_key("child"));
    assert!(outcome.capture.messages.is_empty());
}

#[test]
fn a_child_that_outlives_its_parent_keeps_neither_the_port_nor_the_viewer() {
    let mut program = Program::new("lifecycle", "orphan").tracy("wait");
    let viewer = Viewer::attach(program.port);
    let mut parent = program.run_until("attached");
    viewer.wait_connected();
    parent.resume();
    wait_for("the parent to end", || {
        parent.child.try_wait().unwrap().is_some() && parent.stdout().contains("orphaned")
    });
    viewer.finish();
    TcpListener::bind((Ipv4Addr::LOCALHOST, program.port)).unwrap();
}

#[test]
fn other_programs_inherit_none_of_tracys_descriptors() {
    let without_tracy = run(&mut Program::new("lifecycle", "spawns").command).ok();
    assert_eq!(
        watch("lifecycle", "spawns").finished.stdout,
        without_tracy.stdout
    );
}

#[test]
fn writes_to_a_closed_stderr_do_not_reach_the_viewer() {
    let outcome = Program::new("lifecycle", "closed_stderr").watch();
    assert_eq!(outcome.capture.pool("gpu0").live_blocks(), 1000);
}

#[test]
fn events_wait_while_memory_is_out() {
    let outcome = watch("lifecycle", "memory_cap");
    assert_eq!(outcome.capture.messages_with("under the cap").len(), 50_000);
    outcome.assert_pools_match_the_ledger();
}

#[test]
fn the_session_outlives_dlclose() {
    let mut command = support::command(support::compile(
        "tracy/unloading.c",
        "unloading",
        &["-ldl".into()],
    ));
    command.arg(support::library_dir().join("libaccmon.so"));
    let outcome = Program::of(command).tracy("wait").watch();
    assert_eq!(outcome.capture.pool("gpu0").live_bytes(), 30);
}
