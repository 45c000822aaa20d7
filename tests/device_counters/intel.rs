//! Level Zero Sysman.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::{run, tools_dir};
use crate::{accmon, assert_says, doctor, stand_in};

const LIBRARY: &str = "ACCMON_LEVEL_ZERO_LIBRARY";

fn loader() -> PathBuf {
    stand_in("fake_sysman.c", "libfake-sysman.so", &[])
}

fn case(name: &str, loader: &Path) -> Command {
    let mut command = crate::case("intel", name, loader);
    command.env(LIBRARY, loader);
    command
}

#[test]
fn tiles_are_added_up() {
    run(&mut case("tiles_are_added_up", &loader())).ok();
}

#[test]
fn an_old_loader_works_through_the_core_if_the_user_enables_it() {
    let old = stand_in("fake_sysman.c", "libfake-old-sysman.so", &["-DOLD_LOADER"]);
    assert_says(
        &run(&mut case("no_device", &old)).ok().stdout,
        "set ZES_ENABLE_SYSMAN=1",
    );
    run(case("tiles_are_added_up", &old).env("ZES_ENABLE_SYSMAN", "1")).ok();
}

#[test]
fn the_core_is_used_only_if_sysman_cannot_start_alone() {
    for card in ["newer_card", "core_came_first"] {
        let settings = [("ZES_ENABLE_SYSMAN", "1"), ("FAKE", card)];
        run(case("tiles_are_added_up", &loader()).envs(settings)).ok();
    }
}

#[test]
fn memory_that_is_all_free_is_believed_only_with_the_privilege() {
    let used = |kernel| {
        run(case("print_used", &loader()).env("FAKE", kernel))
            .ok()
            .stdout
    };
    assert_eq!(used("all_free"), "0 ");
    assert_says(&used("unprivileged"), "nan permission denied");
}

#[test]
fn the_real_loader_without_a_driver_says_so() {
    let mut command = case("no_device", &loader());
    command
        .env_remove(LIBRARY)
        .env("LD_LIBRARY_PATH", tools_dir().join("level-zero/lib"));
    let finished = run(command.env("ZE_ENABLE_ALT_DRIVERS", "/nonexistent/driver.so")).ok();
    assert_says(&finished.stdout, "zesInit gave");
}

#[test]
fn doctor_names_the_devices() {
    assert_eq!(
        doctor(accmon().env(LIBRARY, loader()), "Sysman"),
        "usable: Fake Max, Fake Iris (memory: an integrated GPU has no memory of its own)"
    );
}
