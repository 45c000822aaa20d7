//! Waiting for a viewer, and viewers of other versions.

use std::fs;
use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::time::{Duration, Instant};

use crate::support::tracy::Viewer;
use crate::support::{run, wait_for};
use crate::{Program, process};

const PROTOCOL_MISMATCH: u8 = 2;

/// Greets the program as a viewer does, and returns its answer.
fn greet(port: u16, protocol: u32) -> u8 {
    let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).unwrap();
    stream.write_all(b"TracyPrf").unwrap();
    stream.write_all(&protocol.to_ne_bytes()).unwrap();
    let mut answer = [0];
    stream.read_exact(&mut answer).unwrap();
    answer[0]
}

/// A slow machine only lowers it.
fn wake_ups_a_second(pid: u32) -> f64 {
    let sleeps = || -> u64 {
        let threads = fs::read_dir(format!("/proc/{pid}/task")).unwrap();
        threads
            .map(|it| it.unwrap().file_name().to_str().unwrap().parse().unwrap())
            .map(|thread| process::status_number(thread, "voluntary_ctxt_switches"))
            .sum()
    };
    let (began, before) = (Instant::now(), sleeps());
    std::thread::sleep(Duration::from_secs(1));
    (sleeps() - before) as f64 / began.elapsed().as_secs_f64()
}

#[test]
fn it_sleeps_until_the_first_viewer_and_seldom_wakes_after() {
    let mut program = Program::new("lifecycle", "idle").tracy("1");
    let running = program.run_until("running");
    let pid = running.child.id();
    wait_for("it to sleep", || wake_ups_a_second(pid) == 0.0);
    Viewer::attach(program.port).detach();
    wait_for("it to doze", || wake_ups_a_second(pid) < 10.0);
}

#[test]
fn each_wrong_version_gets_one_line_and_the_right_one_still_connects() {
    let mut program = Program::new("lifecycle", "idle").tracy("1");
    let running = program.run_until("running");
    drop(TcpStream::connect((Ipv4Addr::LOCALHOST, program.port)));
    for protocol in [74, 74, 76, 69] {
        assert_eq!(greet(program.port, protocol), PROTOCOL_MISMATCH);
    }
    let viewer = Viewer::attach(program.port);
    viewer.wait_connected();
    let stderr = running.finish().ok().stderr;
    assert_eq!(viewer.finish().pool("gpu0").live_bytes(), 5);
    let lines: Vec<_> = stderr.lines().collect();
    let expected = [
        "Tracy 0.12 cannot connect: use Tracy 0.15, or rebuild with tracy-0-12 (",
        "Tracy 0.13 cannot connect: use Tracy 0.15, or rebuild with tracy-0-13 (",
        "protocol 69 cannot connect: use Tracy 0.15",
    ];
    assert_eq!(lines.len(), expected.len(), "{stderr}");
    for (line, part) in lines.iter().zip(expected) {
        assert!(line.contains(part), "{line}");
    }
}

#[test]
fn a_child_keeps_the_hosts_own_socket_on_the_same_port() {
    run(&mut Program::new("lifecycle", "same_port_elsewhere").command).ok();
}
