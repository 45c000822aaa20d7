//! The C test programs under memcheck, with the views on. Left out are those that starve, kill or
//! time themselves, and those that only repeat a path millions of times.

mod support;

use std::process::Command;

use support::tracy::{Viewer, free_port};
use support::{command, release_program, run};
use tempfile::TempDir;

fn memcheck(source: &str, case: &str, directory: &TempDir) -> Command {
    let mut valgrind = command("valgrind");
    valgrind.current_dir(directory).args([
        "-q",
        "--error-exitcode=1",
        "--fair-sched=yes",
        "--leak-check=full",
    ]);
    valgrind.args([
        "--errors-for-leak-kinds=definite",
        "--show-leak-kinds=definite",
    ]);
    valgrind.arg(release_program(source)).arg(case);
    valgrind.envs([
        ("ACCMON_STATS", "1"),
        ("ACCMON_JSON", "%p.json"),
        ("ACCMON_RECORD", "%p.rec"),
    ]);
    valgrind
}

fn assert_clean(source: &str, cases: &str, configure: impl Fn(&mut Command) -> Option<Viewer>) {
    for case in cases.split_whitespace() {
        let directory = TempDir::new().unwrap();
        let mut valgrind = memcheck(source, case, &directory);
        let viewer = configure(&mut valgrind);
        // A forked child's errors do not reach the exit status.
        let stderr = run(&mut valgrind).ok().stderr;
        assert!(
            !stderr.lines().any(|line| line.starts_with("==")),
            "{case}: {stderr}"
        );
        viewer.map(Viewer::finish);
    }
}

#[test]
fn the_memory_api() {
    let cases = "every_hook misuse counters_are_the_symbols names_are_compared_by_content \
                 handles snapshots scopes_and_watermarks limits";
    assert_clean("core/hooks.c", cases, |_| None);
}

#[test]
fn awkward_hosts() {
    let cases = "exit_during_churn child_outlives_parent hooks_at_odd_times stderr_has_no_reader file_size_limit";
    assert_clean("core/safety.c", cases, |_| None);
}

#[test]
fn tracy_with_a_viewer() {
    let attach = |program: &mut Command| {
        let port = free_port();
        program
            .env("ACCMON_TRACY", "wait")
            .env("ACCMON_TRACY_WAIT", "100s")
            .env("TRACY_PORT", port.to_string());
        Some(Viewer::attach(port))
    };
    assert_clean("tracy/pools.c", "every_hook misuse names cleared", attach);
    assert_clean(
        "tracy/timeline.c",
        "everything nonsense never_ended",
        attach,
    );
}

#[test]
fn the_metrics_endpoint() {
    assert_clean("metrics/served.c", "workload", |program| {
        program
            .arg("1")
            .env("ACCMON_METRICS", free_port().to_string());
        None
    });
}
