//! `accmon run --cuda`, and CUDA's injection into a program that is linked as well.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::rig::{LATEST, counts, inject, recorded_work};
use crate::support::{self, Finished, library_dir, run, run_with_snapshot};

/// A folder with a copy of the command in it, and nothing else.
struct Installation(TempDir);

impl Installation {
    fn of(command: &Path) -> Self {
        let folder = TempDir::new().unwrap();
        // By another process: a file that we had open for writing could not be run while a
        // sibling test was between its fork and its exec.
        run(Command::new("cp").arg(command).arg(folder.path())).ok();
        fs::create_dir(folder.path().join("tmp")).unwrap();
        Self(folder)
    }

    fn for_development() -> Self {
        let installation = Self::of(Path::new(env!("CARGO_BIN_EXE_accmon")));
        fs::copy(
            library_dir().join("libaccmon.so"),
            installation.file("libaccmon.so"),
        )
        .unwrap();
        installation
    }

    fn file(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn trace_work(&self, settings: &[(&str, &str)]) -> Finished {
        let program = LATEST.unlinked("work");
        let mut accmon = support::command(self.file("accmon"));
        accmon
            .args(["run", "--cuda", "--output"])
            .arg(self.file("run.rec"))
            .arg("--");
        accmon.arg(program.get_program()).args(program.get_args());
        accmon
            .env("ACCMON_CUDA_LIBRARY", LATEST.cupti())
            .env("TMPDIR", self.file("tmp"));
        run(accmon.envs(settings.iter().copied()))
    }

    fn recorded_count(&self) -> usize {
        recorded_work(&self.file("run.rec")).len()
    }
}

fn release_command() -> PathBuf {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--release", "--quiet"]);
    // What cargo sets for a test would make it rebuild crates whose scripts watch those names.
    for (name, _) in std::env::vars() {
        if name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_") {
            cargo.env_remove(name);
        }
    }
    assert!(
        cargo
            .current_dir(support::root())
            .status()
            .unwrap()
            .success()
    );
    library_dir().join("../../release/accmon")
}

#[test]
fn the_flag_traces_a_program_that_was_never_linked_whatever_the_setting_says() {
    let installation = Installation::for_development();
    installation.trace_work(&[("ACCMON_CUDA", "0")]).ok();
    assert_eq!(installation.recorded_count(), 8);
    let refused = installation.trace_work(&[("ACCMON_CUDA", "everything")]);
    assert!(!refused.status.success() && refused.stderr.contains("whole-graphs"));
}

#[test]
fn an_installed_command_carries_the_library_and_cleans_it_away() {
    let installation = Installation::of(&release_command());
    fs::write(installation.file("libaccmon.so"), "of another version").unwrap();
    installation.trace_work(&[]).ok();
    assert_eq!(installation.recorded_count(), 8);
    assert_eq!(fs::read_dir(installation.file("tmp")).unwrap().count(), 0);
}

#[test]
fn another_profilers_injection_is_left_in_place() {
    let installation = Installation::for_development();
    let mut accmon = support::command(installation.file("accmon"));
    accmon
        .current_dir(installation.file("tmp"))
        .env("CUDA_INJECTION64_PATH", "/absent/theirs.so");
    let finished = run(accmon.args(["run", "--cuda", "--", "printenv", "CUDA_INJECTION64_PATH"]));
    assert_eq!(finished.stdout, "/absent/theirs.so\n");
    assert!(finished.stderr.contains("another profiler"));
}

#[test]
fn a_linked_program_that_is_injected_too_has_one_runtime() {
    for setting in ["", "1", "whole-graphs"] {
        let mut program = LATEST.linked("hooks_and_driver");
        program.env("ACCMON_STATS", "1").env("ACCMON_CUDA", setting);
        let (finished, snapshot) = run_with_snapshot(inject(&mut program));
        assert_eq!(counts(&snapshot), [("k", 1)]);
        assert_eq!(snapshot["devices"][0]["unaccounted_bytes"], 2500);
        assert_eq!(
            finished.stderr.matches("bytes allocated locally").count(),
            1
        );
        assert!(!finished.stderr.contains("accmon:"), "{}", finished.stderr);
    }
}
