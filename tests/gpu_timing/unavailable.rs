//! Missing libraries, symbols and devices, in the library and in `accmon doctor`.

use std::process::Command;

use crate::rig::Rig;
use crate::support::{case, command, run, run_with_snapshot};

const UNAVAILABLE: &str = "2";
const VENDOR: &str = "3";
const BACK_ENDS: [(&str, &str, &str); 3] = [
    ("1", "CUDA", "ACCMON_CUDA_LIBRARY"),
    ("2", "HIP", "ACCMON_HIP_LIBRARY"),
    ("3", "Level Zero", "ACCMON_LEVEL_ZERO_LIBRARY"),
];

fn failing_calls(api: &str, status: &str) -> Command {
    let mut command = case("gpu_timing/unavailable.c", "every_call_fails_cleanly");
    command.args([api, status]);
    command
}

/// What the doctor says of one back end.
fn doctor(back_end: &str, prepare: impl FnOnce(&mut Command) -> &mut Command) -> String {
    let listing = run(prepare(command(env!("CARGO_BIN_EXE_accmon")).arg("doctor")))
        .ok()
        .stdout;
    let line = listing
        .lines()
        .find_map(|line| line.strip_prefix(back_end)?.strip_prefix(':'));
    line.unwrap().trim().into()
}

#[test]
fn a_missing_library_or_symbol_is_named_everywhere() {
    for (api, back_end, setting) in BACK_ENDS {
        for (library, cause) in [
            ("/missing/library.so", "/missing/library.so"),
            ("libm.so.6", "libm.so.6 has no "),
        ] {
            let (finished, snapshot) =
                run_with_snapshot(failing_calls(api, UNAVAILABLE).env(setting, library));
            assert!(finished.stdout.contains(cause), "{}", finished.stdout);
            let missing = &snapshot["unavailable"][0];
            assert_eq!(missing["what"], format!("{back_end} timing"));
            assert!(missing["cause"].as_str().unwrap().contains(cause));
            let said = doctor(back_end, |doctor| doctor.env(setting, library));
            assert!(
                said.starts_with("unavailable") && said.contains(cause),
                "{said}"
            );
        }
    }
}

#[test]
fn the_real_hip_runtime_fails_cleanly_with_no_gpu() {
    let hidden = [("HIP_VISIBLE_DEVICES", "-1")];
    let (finished, _) = run_with_snapshot(failing_calls("2", VENDOR).envs(hidden));
    assert!(finished.stdout.starts_with("hip"), "{}", finished.stdout);
    let said = doctor("HIP", |doctor| doctor.envs(hidden));
    assert!(
        said.starts_with("unavailable: hipInit returned 10") && said.contains("Device)"),
        "{said}"
    );
}

#[test]
fn the_doctor_says_why_a_library_that_loads_is_no_use() {
    let said = doctor("CUDA", |doctor| {
        Rig::Cuda.install(doctor).env("SIM_NO_DEVICE", "1")
    });
    assert_eq!(
        said,
        "unavailable: cuInit returned 100 (CUDA_ERROR_NO_DEVICE)"
    );
    let said = doctor("Level Zero", |doctor| {
        Rig::LevelZero
            .install(doctor)
            .env("ZE_ENABLE_ALT_DRIVERS", "/missing/driver.so")
    });
    assert!(
        said.starts_with("unavailable") && said.contains("finds no driver"),
        "{said}"
    );
}

#[test]
fn the_doctor_lists_usable_devices() {
    for (rig, back_end, found) in [
        (
            Rig::Cuda,
            "CUDA",
            "driver for CUDA 13.0; cuda0 is Simulated GPU",
        ),
        (
            Rig::Hip,
            "HIP",
            "HIP 6.3; hip0 is Simulated GPU, hip1 is Simulated GPU",
        ),
        (
            Rig::LevelZero,
            "Level Zero",
            "libze_loader.so.1; ze0 is Simulated GPU, ze1 is Simulated GPU",
        ),
    ] {
        assert_eq!(
            doctor(back_end, |doctor| rig.install(doctor)),
            format!("usable: {found}")
        );
    }
}
