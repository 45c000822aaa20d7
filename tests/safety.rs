//! Whatever the host does, it runs on, and what is lost is counted.

mod support;

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use accmon::internal::views::recording::header::Header;
use serde_json::Value;
use support::tracy::free_port;
use support::{
    Finished, case, command, compile, library_dir, pool, program, read_json, run, static_link_flags,
};
use tempfile::TempDir;

const SOURCE: &str = "core/safety.c";

/// A run with the exit tables, the JSON snapshot and a recording all switched on.
struct Watched {
    directory: TempDir,
    finished: Finished,
}

impl Watched {
    fn run(command: &mut Command, suffix: &str) -> Self {
        let directory = TempDir::new().unwrap();
        command.current_dir(&directory).env("ACCMON_STATS", "1");
        command
            .env("ACCMON_JSON", format!("json{suffix}"))
            .env("ACCMON_RECORD", format!("record{suffix}"));
        Self {
            finished: run(command).ok(),
            directory,
        }
    }

    fn case(name: &str) -> Self {
        Self::run(&mut case(SOURCE, name), "")
    }

    fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    fn snapshot(&self) -> Value {
        read_json(&self.path("json"))
    }

    fn dropped(&self) -> i64 {
        self.snapshot()["anomalies"]["dropped_events"]
            .as_i64()
            .unwrap()
    }
}

fn replayed(recording: &Path) -> Value {
    let mut report = command(env!("CARGO_BIN_EXE_accmon"));
    report
        .arg("report")
        .arg(recording)
        .args(["--format", "json"]);
    serde_json::from_str(&run(&mut report).ok().stdout).unwrap()
}

#[track_caller]
fn assert_agree(recording: &Path, snapshot: &Value) {
    let replayed = replayed(recording);
    assert_eq!(replayed["complete"], true);
    assert_eq!(replayed["counters"], snapshot["counters"]);
    for expected in snapshot["pools"].as_array().unwrap() {
        let found = pool(&replayed, expected["name"].as_str().unwrap());
        for key in ["live_bytes", "live_blocks", "peak_bytes", "total_bytes"] {
            assert_eq!(found[key], expected[key], "{key}");
        }
    }
}

#[test]
fn nothing_is_opened_or_started_until_asked() {
    let directory = TempDir::new().unwrap();
    let finished = run(case(SOURCE, "idle").current_dir(&directory)).ok();
    let own: Vec<_> = finished
        .stdout
        .lines()
        .filter(|line| !line.starts_with("inherited"))
        .collect();
    assert_eq!((own, &*finished.stderr), (vec!["thread"], ""));
    assert_eq!(fs::read_dir(&directory).unwrap().count(), 0);
}

#[test]
fn exit_is_safe_while_other_threads_are_in_hooks() {
    for _ in 0..5 {
        let watched = Watched::case("exit_during_churn");
        assert_agree(&watched.path("record"), &watched.snapshot());
    }
}

#[test]
fn children_forked_during_churn_have_a_working_ledger_and_leave_the_parents_files_alone() {
    // One thread becomes the lock's favourite; three fight over it.
    for threads in ["1", "3"] {
        let watched = Watched::run(case(SOURCE, "fork_storm").arg(threads), "");
        let snapshot = watched.snapshot();
        assert_eq!(snapshot["pools"].as_array().unwrap().len(), 1);
        assert_agree(&watched.path("record"), &snapshot);
        assert_eq!(fs::read_dir(&watched.directory).unwrap().count(), 2);
    }
}

/// The child prints its id as it exits, after our exit hook has run.
fn outlive_parent(directory: &TempDir, suffix: &str) -> String {
    let mut program = case(SOURCE, "child_outlives_parent");
    program
        .current_dir(directory)
        .env("ACCMON_JSON", format!("json{suffix}"));
    let output = program
        .env("ACCMON_RECORD", format!("record{suffix}"))
        .output()
        .unwrap();
    String::from_utf8(output.stdout).unwrap().trim().into()
}

#[test]
fn a_child_that_outlives_its_parent_does_not_overwrite_its_files() {
    let directory = TempDir::new().unwrap();
    outlive_parent(&directory, "");
    let snapshot = read_json(&directory.path().join("json"));
    assert_eq!(pool(&snapshot, "gpu0")["total_bytes"], 100);
    assert_agree(&directory.path().join("record"), &snapshot);
}

#[test]
fn with_percent_p_a_child_gets_files_of_its_own_that_begin_with_what_it_inherited() {
    let directory = TempDir::new().unwrap();
    let child = outlive_parent(&directory, ".%p");
    let snapshot = read_json(&directory.path().join(format!("json.{child}")));
    assert_eq!(pool(&snapshot, "gpu0")["peak_bytes"], 164);
    assert_eq!(snapshot["anomalies"]["unmatched_frees"], 0);
    assert_agree(&directory.path().join(format!("record.{child}")), &snapshot);
    assert_eq!(fs::read_dir(&directory).unwrap().count(), 4);
}

#[test]
fn a_program_that_is_run_with_the_same_settings_records_beside_its_parent() {
    let watched = Watched::case("run_another");
    assert_agree(&watched.path("record"), &watched.snapshot());
    let stdout = &watched.finished.stdout;
    assert!(
        !stdout.contains("/record\n"),
        "the parent's recording was inherited"
    );
    let childs = replayed(&watched.path(&format!("record.{}", stdout.lines().last().unwrap())));
    assert_eq!(pool(&childs, "gpu0")["total_bytes"], 64 * 20_000);
}

#[test]
fn exec_keeps_the_recording_from_before_it() {
    let watched = Watched::case("become_another");
    let before = replayed(&watched.path("record"));
    assert_eq!(
        (&pool(&before, "before")["live_bytes"], &before["complete"]),
        (&100.into(), &false.into())
    );
    let process = Header::parse(&fs::read(watched.path("record")).unwrap())
        .unwrap()
        .process;
    assert_agree(
        &watched.path(&format!("record.{process}")),
        &watched.snapshot(),
    );
}

#[test]
fn hooks_work_before_start_up_in_destructors_and_after_the_exit_hook() {
    let watched = Watched::run(
        case(SOURCE, "hooks_at_odd_times").env("EARLY_HOOK", "1"),
        "",
    );
    assert_eq!(pool(&watched.snapshot(), "local")["live_bytes"], 1112);
    assert_agree(&watched.path("record"), &watched.snapshot());
    assert_eq!(watched.finished.stdout, "still counting: 640\n");
    assert_eq!(
        Header::parse(&fs::read(watched.path("record")).unwrap())
            .unwrap()
            .dropped,
        20
    );
}

#[test]
fn a_hook_that_interrupts_a_hook_moves_its_counter_and_is_counted() {
    let watched = Watched::case("hooks_in_a_signal_handler");
    let (calls, snapshot): (i64, _) = (
        watched.finished.stdout.trim().parse().unwrap(),
        watched.snapshot(),
    );
    assert_eq!(snapshot["counters"]["total_bytes_allocated_local"], calls);
    assert!(watched.dropped() > 0);
    assert_eq!(
        pool(&snapshot, "local")["live_bytes"],
        calls - watched.dropped()
    );
}

#[test]
fn exit_from_a_signal_handler_does_not_hang() {
    for _ in 0..5 {
        assert!(
            Watched::case("exit_in_a_signal_handler")
                .finished
                .stderr
                .contains("bytes allocated locally")
        );
    }
}

#[test]
fn a_broken_or_full_stderr_neither_kills_nor_hangs() {
    for name in ["stderr_has_no_reader", "stderr_is_full"] {
        assert_eq!(
            Watched::case(name).snapshot()["anomalies"]["unmatched_frees"],
            1
        );
    }
}

#[test]
fn with_stderr_closed_the_hosts_messages_do_not_land_in_the_recording() {
    let mut shell = command("sh");
    shell
        .args(["-c", "exec \"$0\" writes_to_stderr 2>&-"])
        .arg(program(SOURCE));
    let watched = Watched::run(&mut shell, "");
    assert_agree(&watched.path("record"), &watched.snapshot());
}

#[test]
fn a_descriptor_that_the_host_closed_and_reused_is_left_alone() {
    let watched = Watched::run(case(SOURCE, "closes_every_descriptor").arg("own"), "");
    assert_eq!(
        fs::read_to_string(watched.path("own")).unwrap(),
        "the host's own data"
    );
    assert!(watched.dropped() > 30_000);
}

#[test]
fn a_recording_that_is_truncated_under_the_program_stops() {
    let watched = Watched::case("recording_is_truncated");
    assert!(
        watched.finished.stderr.contains("ACCMON_RECORD stopped"),
        "{}",
        watched.finished.stderr
    );
    assert!(watched.dropped() > 0);
}

#[test]
fn the_hosts_own_bus_error_still_ends_it() {
    let directory = TempDir::new().unwrap();
    let finished =
        run(case(SOURCE, "own_bus_error").env("ACCMON_RECORD", directory.path().join("record")));
    assert_eq!(finished.status.signal(), Some(libc::SIGBUS));
}

#[test]
fn a_file_that_cannot_grow_stops_the_recording_and_not_the_program() {
    for (name, cause) in [
        ("file_size_limit", "File too large"),
        ("full_disk", "No space left"),
    ] {
        let watched = Watched::case(name);
        assert!(
            watched
                .finished
                .stderr
                .contains(&format!("ACCMON_RECORD stopped: {cause}"))
        );
        let replayed = replayed(&watched.path("record"));
        assert_eq!(replayed["anomalies"]["dropped_events"], watched.dropped());
        let gpu = pool(&replayed, "gpu0");
        let kept =
            2 * gpu["total_bytes"].as_i64().unwrap() / 64 - gpu["live_blocks"].as_i64().unwrap();
        assert!(kept > 1000);
        assert_eq!(kept + watched.dropped(), 40_000);
    }
}

#[test]
fn with_no_memory_left_calls_are_counted_as_untracked() {
    let watched = Watched::case("memory_cap");
    let snapshot = watched.snapshot();
    assert_eq!(snapshot["counters"]["total_bytes_allocated_remote"], 10_000);
    assert!(snapshot["anomalies"]["untracked"].as_i64().unwrap() > 9000);
    assert!(watched.finished.stderr.contains("out of memory in gpu0"));
}

fn loader(name: &str, flags: &[String]) -> Command {
    let mut loader = command(compile("core/loader.c", name, flags));
    loader.arg(library_dir().join("libaccmon.so"));
    loader
}

#[test]
fn unloading_the_library_while_its_threads_run_keeps_one_set_of_figures() {
    let mut loader = loader("loader", &["-ldl".into(), "-lpthread".into()]);
    loader
        .arg("use")
        .env("ACCMON_TRACY", "1")
        .env("TRACY_PORT", free_port().to_string());
    let watched = Watched::run(loader.env("ACCMON_METRICS", free_port().to_string()), "");
    assert_eq!(pool(&watched.snapshot(), "local")["live_bytes"], 50);
    assert_eq!(
        watched.finished.stderr.matches("allocated locally").count(),
        1
    );
}

#[test]
fn a_second_copy_is_silent_until_it_is_used_and_then_says_so() {
    let flags = [static_link_flags(&library_dir()), vec!["-DLINKED".into()]].concat();
    let unused = Watched::run(&mut loader("linked-loader", &flags), "");
    assert!(
        !unused.finished.stderr.contains("accmon:"),
        "{}",
        unused.finished.stderr
    );
    assert_eq!(fs::read_dir(&unused.directory).unwrap().count(), 2);

    let used = Watched::run(loader("linked-loader", &flags).arg("use"), "");
    assert_eq!(
        used.finished
            .stderr
            .matches("two copies of the runtime")
            .count(),
        1
    );
    assert_eq!(pool(&used.snapshot(), "local")["live_bytes"], 1000);
    assert_eq!(
        pool(&read_json(&used.path("json.2")), "local")["live_bytes"],
        50
    );
}
