//! What the hooks cost, each figure beside its peer in the same run. `scripts/bench` runs this.
//! Arguments pick sections: `pairs`, `recording`, `viewer`, `scale`, `idle`.

#[path = "../tests/support/mod.rs"]
mod support;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use support::tracy::{Viewer, free_port};
use support::{
    command, compile, lean_link_flags, library_dir, read_json, run, spawn, static_link_flags,
};

const TURNS: usize = 9;

fn linked(source: &str, name: &str, extra: &[&str]) -> PathBuf {
    let mut flags = static_link_flags(&library_dir());
    flags.extend(["-O2"].iter().chain(extra).map(|flag| flag.to_string()));
    compile(&format!("../../benches/{source}"), name, &flags)
}

fn pairs(arguments: &str) -> Command {
    let mut pairs = command(linked("pairs.c", "pairs", &[]));
    pairs.args(arguments.split(' '));
    pairs
}

/// The same driver on an ordinary Tracy client, with nothing of ours.
fn raw_tracy(arguments: &str) -> Command {
    let object = Path::new(env!("CARGO_TARGET_TMPDIR")).join("raw-tracy.o");
    let settings = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/raw_tracy.h");
    let flags = [
        "-O2",
        "-include",
        settings,
        "-isystem",
        env!("TRACY_SOURCE"),
    ];
    let mut flags = flags.map(String::from).to_vec();
    if !object.exists() {
        let source = Path::new(env!("TRACY_SOURCE")).join("TracyClient.cpp");
        run(Command::new("c++")
            .args(&flags)
            .arg("-c")
            .arg(source)
            .arg("-o")
            .arg(&object))
        .ok();
    }
    flags.extend(
        [
            object.to_str().unwrap(),
            "-lstdc++",
            "-lpthread",
            "-ldl",
            "-lm",
        ]
        .map(String::from),
    );
    let mut peer = command(compile("../../benches/pairs.c", "raw-tracy", &flags));
    peer.args(arguments.split(' '));
    peer
}

fn number_in(stdout: &str) -> f64 {
    stdout.lines().find_map(|line| line.parse().ok()).unwrap()
}

fn figure(command: &mut Command) -> f64 {
    number_in(&run(command).ok().stdout)
}

fn median(mut figures: Vec<f64>) -> f64 {
    figures.sort_by(f64::total_cmp);
    figures[figures.len() / 2]
}

/// Takes turns, so that a change in the machine's mood hits both sides. A busy hyperthread beside
/// ours slows a hook more than a locked add, so the best turn is shown as well as the median.
fn compare(
    case: &str,
    peer_name: &str,
    mut ours: impl FnMut() -> f64,
    mut peer: impl FnMut() -> f64,
) {
    let (ours, peer): (Vec<_>, Vec<_>) = (0..TURNS).map(|_| (ours(), peer())).unzip();
    let best = |figures: &[f64]| figures.iter().copied().fold(f64::INFINITY, f64::min);
    let show = |ours: f64, peer: f64| format!("{ours:6.1} / {peer:5.1} ns = {:5.2}", ours / peer);
    let best = show(best(&ours), best(&peer));
    let median = show(median(ours), median(peer));
    println!("{case:42} best {best}  median {median}  beside {peer_name}");
}

fn beside_adds(case: &str, threads: u32, ours: impl FnMut() -> f64) {
    let adds = || figure(&mut pairs(&format!("adds {threads} 1000 500000")));
    compare(case, "two locked adds", ours, adds);
}

fn with_no_view() {
    for (case, threads, arguments) in [
        ("by name, 1,000 live", 1, "name 1 1000 500000"),
        (
            "by name, 1,000 live, random addresses",
            1,
            "name 1 1000 500000 scattered",
        ),
        ("by handle, 1,000 live", 1, "handle 1 1000 500000"),
        (
            "by name with a label, 1,000 live",
            1,
            "labelled 1 1000 500000",
        ),
        ("by name, 1,000 live, 2 threads", 2, "name 2 1000 500000"),
        ("by name, a million live", 1, "name 1 1000000 500000"),
        (
            "by name, a million live, random addresses",
            1,
            "name 1 1000000 500000 scattered",
        ),
    ] {
        beside_adds(case, threads, || figure(&mut pairs(arguments)));
    }
}

fn recording(directory: &Path) {
    let file = directory.join("recording");
    let recorded = || figure(pairs("name 1 1000 500000").env("ACCMON_RECORD", &file));
    beside_adds("recording", 1, recorded);
    let events = 2 * 9 * 500_000 + 1000;
    println!(
        "{:42} {:.1} bytes an event",
        "recording",
        fs::metadata(&file).unwrap().len() as f64 / f64::from(events)
    );
    let heaptrack = || {
        let (mut bare, mut traced) = (pairs("malloc 1 0 20000"), command("heaptrack"));
        traced
            .arg("-o")
            .arg(directory.join("heaptrack"))
            .arg(bare.get_program())
            .args(bare.get_args());
        figure(&mut traced) - figure(&mut bare)
    };
    compare("recording", "what heaptrack adds", recorded, heaptrack);
}

fn watched(mut program: Command) -> f64 {
    let port = free_port();
    let viewer = Viewer::attach(port);
    let time = figure(program.env("TRACY_PORT", port.to_string()));
    viewer.finish();
    time
}

fn with_a_viewer(directory: &Path) {
    let json = directory.join("snapshot.json");
    for threads in [1, 2] {
        let arguments = format!("name {threads} 1000 {}", 200_000 / threads);
        let ours = || {
            let mut program = pairs(&arguments);
            program
                .env("ACCMON_TRACY", "wait")
                .env("ACCMON_JSON", &json);
            let time = watched(program);
            assert_eq!(read_json(&json)["anomalies"]["dropped_events"], 0);
            time
        };
        compare(
            &format!("viewer attached, threads: {threads}"),
            "raw Tracy",
            ours,
            || watched(raw_tracy(&arguments)),
        );
    }
}

fn at_scale() {
    for blocks in ["1000000", "10000000"] {
        let stdout = run(support::case("core/hooks.c", "footprint").args([blocks, "256"]))
            .ok()
            .stdout;
        let (most, kept) = stdout.trim().split_once(' ').unwrap();
        println!("{blocks} blocks: at most {most} bytes each; {kept} bytes in all once freed");
    }
    let program = linked("long_runs.c", "long-runs", &[]);
    let growing = figure(command(&program).arg("pause_while_growing"));
    println!("longest hook while growing to 10 million blocks and back: {growing:.2} ms");
    let port = free_port();
    let mut attaching = command(&program);
    attaching
        .arg("pause_while_attaching")
        .env("ACCMON_TRACY", "1");
    let mut running = spawn(attaching.env("TRACY_PORT", port.to_string()));
    running.wait_at("filled");
    running.resume();
    let viewer = Viewer::attach(port);
    let longest = number_in(&running.finish().ok().stdout);
    viewer.finish();
    println!("longest pair while a viewer attaches to a million blocks: {longest:.2} ms");
}

fn linked_but_idle() {
    let cost = |program: PathBuf| {
        let start_up = (0..300).map(|_| {
            let start = Instant::now();
            assert!(command(&program).status().unwrap().success());
            start.elapsed().as_secs_f64() * 1e3
        });
        (
            median(start_up.collect()),
            fs::metadata(&program).unwrap().len() as f64 / 1e6,
        )
    };
    let bare = cost(compile("../../benches/idle.c", "bare", &["-s".into()]));
    for (name, mut flags) in [
        ("lean", lean_link_flags(&library_dir())),
        ("plain", static_link_flags(&library_dir())),
    ] {
        flags.extend(["-DLINKED", "-s"].map(String::from));
        let (time, size) = cost(compile("../../benches/idle.c", name, &flags));
        println!(
            "linked but idle, {name} link line: {:+.2} ms of start-up, {:+.2} MB",
            time - bare.0,
            size - bare.1
        );
    }
}

fn main() {
    let directory = tempfile::tempdir().unwrap();
    let wanted: Vec<_> = std::env::args()
        .skip(1)
        .filter(|word| !word.starts_with('-'))
        .collect();
    let sections: [(&str, &dyn Fn()); 5] = [
        ("pairs", &with_no_view),
        ("recording", &|| recording(directory.path())),
        ("viewer", &|| with_a_viewer(directory.path())),
        ("scale", &at_scale),
        ("idle", &linked_but_idle),
    ];
    for (name, section) in sections {
        if wanted.is_empty() || wanted.iter().any(|word| word == name) {
            section();
        }
    }
}
