//! Guards the hot path by instruction count, which unlike time is the same on every run.

#![cfg(target_arch = "x86_64")]

mod support;

use std::path::Path;

use support::{command, compile, release_dir, run, static_link_flags};

/// Two runs of different lengths, so that start-up and warm-up cancel out.
fn per_pair(way: &str, live: &str, option: &str) -> u64 {
    const ROUNDS: u64 = 9;
    let flags = [static_link_flags(&release_dir()), vec!["-O2".into()]].concat();
    let program = compile("../../benches/pairs.c", "pairs", &flags);
    let directory = tempfile::tempdir().unwrap();
    let count = |pairs: u64| -> u64 {
        let mut valgrind = command("valgrind");
        valgrind
            .current_dir(&directory)
            .arg("--tool=callgrind")
            .arg(&program);
        valgrind.args([way, "1", live, &pairs.to_string(), option]);
        let recording = option == "recording";
        valgrind.envs(recording.then_some(("ACCMON_RECORD", Path::new("recording"))));
        let stderr = run(&mut valgrind).ok().stderr;
        let (_, collected) = stderr.split_once("Collected : ").unwrap();
        collected.lines().next().unwrap().parse().unwrap()
    };
    (count(20_000) - count(10_000)) / (ROUNDS * 10_000)
}

/// Budgets are 10 to 15% above what x86-64 takes, the driver's own loop included.
#[test]
fn an_alloc_and_free_pair_stays_within_its_budget() {
    for (way, live, option, budget) in [
        ("name", "1000", "", 355),
        ("handle", "1000", "", 350),
        ("labelled", "1000", "", 440),
        ("name", "100000", "", 585),
        ("name", "1000", "recording", 740),
    ] {
        let taken = per_pair(way, live, option);
        println!("{way}, {live} live {option}: {taken}");
        assert!(
            (100..=budget).contains(&taken),
            "{way}, {live} live, {option}: {taken}"
        );
    }
}
