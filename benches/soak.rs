//! Ten minutes of mixed work with every view on, while viewers come and go and metrics are scraped.
//! It fails unless memory is flat.

#[path = "../tests/support/mod.rs"]
mod support;

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::thread::sleep;
use std::time::Duration;

use support::tracy::{Viewer, free_port};
use support::{command, compile, library_dir, read_json, spawn, static_link_flags};

const ROUNDS: usize = 40;
const HALF_ROUND: Duration = Duration::from_millis(7500);
const MOST_GROWTH_KIB: u64 = 512;

fn scrape(port: u16) {
    let mut connection = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).unwrap();
    connection
        .write_all(b"GET /metrics HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n")
        .unwrap();
    let mut page = String::new();
    connection.read_to_string(&mut page).unwrap();
    assert!(page.contains("gpu0"), "{page}");
}

fn main() {
    let directory = tempfile::tempdir().unwrap();
    let (tracy, metrics) = (free_port(), free_port());
    let mut program = command(compile(
        "../../benches/long_runs.c",
        "long-runs",
        &static_link_flags(&library_dir()),
    ));
    program
        .arg("soak")
        .current_dir(&directory)
        .envs([("ACCMON_JSON", "snapshot"), ("ACCMON_RECORD", "recording")]);
    program
        .env("ACCMON_TRACY", "1")
        .env("TRACY_PORT", tracy.to_string());
    let mut running = spawn(program.env("ACCMON_METRICS", metrics.to_string()));
    running.wait_at("running");
    let round = |_| {
        let viewer = Viewer::attach(tracy);
        sleep(HALF_ROUND);
        // Anonymous memory only: how much of the recording's window is resident comes and goes.
        let resident = support::process::status_number(running.child.id(), "RssAnon");
        viewer.detach();
        scrape(metrics);
        sleep(HALF_ROUND);
        println!("{resident} KiB");
        resident
    };
    let resident: Vec<_> = (0..ROUNDS).map(round).collect();
    running.finish().ok();
    let snapshot = read_json(&directory.path().join("snapshot"));
    println!("{}\n{}", snapshot["counters"], snapshot["anomalies"]);
    let (early, late) = resident.split_at(ROUNDS / 2);
    assert!(late.iter().max() <= early.iter().map(|kib| kib + MOST_GROWTH_KIB).max().as_ref());
}
