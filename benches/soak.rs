//! Long runs, which fail unless memory is flat. With no argument it makes both.
//!
//! - `views`: ten minutes of mixed work with every view on, while viewers come and go and metrics
//!   are scraped.
//! - `labels [EVENTS]`: a billion events with ever-new labels and a 64 MiB limit, ended by SIGKILL.

#[path = "../tests/support/mod.rs"]
mod support;

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::thread::sleep;
use std::time::Duration;

use support::tracy::{Viewer, free_port};
use support::{command, compile, library_dir, pool, read_json, run, spawn, static_link_flags};

const ROUNDS: usize = 40;
const HALF_ROUND: Duration = Duration::from_millis(7500);
const MOST_GROWTH_KIB: u64 = 512;
const LIMIT: u64 = 64 << 20;

fn scrape(port: u16) {
    let mut connection = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).unwrap();
    connection
        .write_all(b"GET /metrics HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n")
        .unwrap();
    let mut page = String::new();
    connection.read_to_string(&mut page).unwrap();
    assert!(page.contains("gpu0"), "{page}");
}

fn views() {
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
    assert_flat(&resident);
}

fn assert_flat(resident: &[u64]) {
    let (early, late) = resident.split_at(ROUNDS / 2);
    assert!(late.iter().max() <= early.iter().map(|kib| kib + MOST_GROWTH_KIB).max().as_ref());
}

fn labels(events: u64) {
    let directory = tempfile::tempdir().unwrap();
    let recording = directory.path().join("recording");
    let mut program = support::case("recording/limit.c", "soak");
    program.args([events.to_string(), ROUNDS.to_string()]);
    program.env("ACCMON_RECORD", &recording);
    let mut running = spawn(program.env("ACCMON_RECORD_LIMIT", LIMIT.to_string()));
    let round = |round| {
        running.wait_at(&format!("leak {round}"));
        let resident = support::process::status_number(running.child.id(), "RssAnon");
        let on_disk = recording.metadata().unwrap().len();
        println!("{resident} KiB resident, {on_disk} bytes on disk");
        assert!(on_disk <= LIMIT);
        running.resume();
        resident
    };
    let resident: Vec<_> = (1..=ROUNDS).map(round).collect();
    // The kill comes in the middle of more work.
    sleep(Duration::from_millis(50));
    drop(running);

    let report = |format| {
        let mut accmon = command(env!("CARGO_BIN_EXE_accmon"));
        run(accmon
            .arg("report")
            .arg(&recording)
            .args(["--format", format]))
        .ok()
        .stdout
    };
    let text = report("text");
    println!("{text}");
    assert!(text.contains(&format!("leak {ROUNDS}")));
    let report: serde_json::Value = serde_json::from_str(&report("json")).unwrap();
    let (gpu, file) = (pool(&report, "gpu0"), &report["recordings"][0]);
    assert!(
        file["ending"] == "died" && file["stopped"].is_null(),
        "{file}"
    );
    assert!(gpu["total_bytes"].as_u64().unwrap() > (1 << 40) + 128 * events);
    assert_eq!(gpu["at_peak"][0]["label"], "spike");
    for (held, round) in gpu["at_exit"]
        .as_array()
        .unwrap()
        .iter()
        .zip((1..=ROUNDS).rev())
    {
        assert!(
            held["label"] == format!("leak {round}") && held["bytes"] == round << 20,
            "{held}"
        );
    }
    assert_flat(&resident);
}

fn main() {
    let arguments: Vec<_> = std::env::args()
        .skip(1)
        .filter(|it| it != "--bench")
        .collect();
    let wants = |name| arguments.first().is_none_or(|first| first == name);
    assert!(
        wants("views") || wants("labels"),
        "expected `views` or `labels [EVENTS]`"
    );
    if wants("views") {
        views();
    }
    if wants("labels") {
        labels(
            arguments
                .get(1)
                .map_or(1_000_000_000, |events| events.parse().unwrap()),
        );
    }
}
