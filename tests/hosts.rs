//! Hosts that cancel threads, jump out of hooks, forbid system calls, close descriptors or misspell.

mod support;

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use support::{case, pool, root, run, run_with_snapshot};
use tempfile::TempDir;

const SOURCE: &str = "core/hosts.c";

#[test]
fn a_thread_is_never_cancelled_inside_a_call() {
    run(&mut case(SOURCE, "cancelled")).ok();
    let folder = TempDir::new().unwrap();
    let mut recorded = case(SOURCE, "cancelled");
    recorded.env("ACCMON_RECORD", folder.path().join("run.rec"));
    let (_, snapshot) = run_with_snapshot(recorded.env("ACCMON_RECORD_LIMIT", "1MiB"));
    assert_eq!(pool(&snapshot, "gpu0")["total_bytes"], 4 * 50_000 * 64);
    assert_eq!(snapshot["counters"]["num_remote_gcs"], 4);
}

#[test]
fn a_jump_out_of_a_hook_hangs_nobody_and_is_owned_up_to() {
    let (finished, snapshot) = run_with_snapshot(&mut case(SOURCE, "jumps_out_of_hooks"));
    assert!(finished.stderr.contains("pools are unavailable"));
    assert!(snapshot["anomalies"]["dropped_events"].as_u64() > Some(0));
}

#[test]
fn a_child_forked_from_a_signal_handler_finishes_its_hook() {
    run(&mut case(SOURCE, "forks_in_a_signal_handler")).ok();
}

#[test]
fn hooks_need_no_unusual_system_call() {
    run(&mut case(SOURCE, "in_a_sandbox")).ok();
}

#[test]
fn descriptors_that_the_host_has_reused_are_left_alone() {
    for stats in ["", "1"] {
        let folder = TempDir::new().unwrap();
        let mut program = case(SOURCE, "closes_every_descriptor");
        run(program.current_dir(&folder).env("ACCMON_STATS", stats)).ok();
        let files = fs::read_dir(&folder).unwrap();
        let texts = Vec::from_iter(files.map(|it| fs::read_to_string(it.unwrap().path()).unwrap()));
        assert!(texts.len() > 3 && texts.iter().all(|text| text == "DATA"));
    }
}

#[test]
fn a_redirected_stderr_gets_only_what_was_asked_for() {
    let log = |stats| {
        let folder = TempDir::new().unwrap();
        let mut program = case(SOURCE, "redirects_stderr");
        run(program.current_dir(&folder).env("ACCMON_STATS", stats)).ok();
        fs::read_to_string(folder.path().join("log")).unwrap()
    };
    assert_eq!(log(""), "");
    let log = log("1");
    assert!(log.contains("the limit on") && log.contains("bytes allocated locally"));
}

#[test]
fn a_misspelt_setting_gets_one_line() {
    let stderr = run(case(SOURCE, "cancelled").env("ACCMON_RECROD", "x")).stderr;
    let lines = Vec::from_iter(stderr.lines().filter(|it| it.contains("ACCMON_")));
    let expected = "accmon: ACCMON_RECROD is not a setting; the nearest is ACCMON_RECORD";
    assert_eq!(lines, [expected]);
}

#[test]
fn no_variable_that_the_project_reads_is_called_a_misspelling() {
    let mut grep = Command::new("grep");
    let read = r#"(?<=")ACCMON_[A-Z0-9_]+(?=")|(?<=\$\{)ACCMON_[A-Z0-9_]+"#;
    grep.args(["-rohP", "--exclude=spelling.rs", read]);
    let places = ["src", "build", "scripts", "haskell/Setup.hs"];
    let found = run(grep.args(places).current_dir(root())).ok().stdout;
    let names = BTreeSet::from_iter(found.lines());
    assert!(names.contains("ACCMON_RECORD_LIMIT"));
    let mut program = case(SOURCE, "in_a_sandbox");
    program.envs(names.iter().map(|name| (name, "")));
    assert_eq!(run(&mut program).stderr, "");
}
