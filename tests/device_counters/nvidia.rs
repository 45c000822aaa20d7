//! NVML with GPM, and PM sampling.

use std::path::PathBuf;
use std::process::Command;

use crate::support::{run, run_with_snapshot};
use crate::{accmon, assert_says, cases, cause, doctor, stand_in};

fn nvml() -> PathBuf {
    stand_in("fake_nvml.c", "libfake-nvml.so", &[])
}

fn with_stand_ins(mut command: Command) -> Command {
    stand_in(
        "fake_nvperf.c",
        "libnvperf_host.so",
        &["-Wl,-soname,libnvperf_host.so"],
    );
    let cupti = stand_in(
        "fake_pm_sampling.cpp",
        "libfake-pm-sampling.so",
        &[nvml().to_str().unwrap()],
    );
    command
        .env("ACCMON_NVML_LIBRARY", nvml())
        .env("ACCMON_CUDA_LIBRARY", nvml());
    command.env("ACCMON_CUPTI_LIBRARY", cupti);
    command
}

pub fn case_of(source: &str, name: &str) -> Command {
    with_stand_ins(crate::case(source, name, &nvml()))
}

pub fn case(name: &str) -> Command {
    case_of("nvidia", name)
}

cases! { case;
    nvml_units,
    gpm_waits_for_a_whole_window,
    a_counter_without_a_value_spoils_only_what_uses_it,
    pm_sampling_is_emptied_between_reads_and_admits_an_overflow,
    a_start_before_cuda_takes_effect_when_it_loads,
    a_stop_withdraws_a_deferred_start,
    a_deferred_start_that_fails_leaves_it_disabled,
}

#[test]
fn devices_have_the_numbers_that_cuda_gives_them() {
    let power = |name, value| run(case("which_is_cuda0").env(name, value)).ok().stdout;
    assert_eq!(power("CUDA_VISIBLE_DEVICES", "0,1"), "250.5");
    assert_eq!(power("CUDA_VISIBLE_DEVICES", "1"), "251.5");
    assert_eq!(power("CUDA_VISIBLE_DEVICES", "GPU-a1"), "251.5");
    assert_eq!(power("FAKE", "cuda_reversed"), "251.5");
}

#[test]
fn pm_sampling_adds_up_every_sample_of_the_right_device() {
    for order in ["", "cuda_reversed"] {
        run(case("pm_sampling_adds_up_every_sample_of_the_right_device").env("FAKE", order)).ok();
    }
}

#[test]
fn a_failed_start_gives_the_cause_and_the_cure_and_leaves_nothing_open() {
    for (fake, counter, status, told) in [
        (
            "pm_forbidden",
            "dram_read_bytes",
            "2 ",
            "NVreg_RestrictProfilingToAdminUsers=0",
        ),
        (
            "pm_bad_config",
            "dram_read_bytes",
            "3 ",
            "cuptiPmSamplingSetConfig failed",
        ),
        (
            "",
            "lts__second_pass.sum+dram_read_bytes",
            "2 ",
            "need 2 passes",
        ),
    ] {
        let mut command = case("a_failed_start_leaves_it_disabled");
        let (finished, snapshot) = run_with_snapshot(command.arg(counter).env("FAKE", fake));
        assert!(finished.stdout.starts_with(status), "{}", finished.stdout);
        assert_says(&finished.stdout, told);
        assert_says(cause(&snapshot, "cuda1", counter), told);
    }
}

#[test]
fn exit_lets_a_set_up_finish_before_the_handlers_that_it_has_registered() {
    let slow = || {
        let mut command = case("exit_during_the_set_up");
        command.env("FAKE", "slow_set_up");
        command
    };
    run(slow().env("ACCMON_SAMPLE", "cuda0: dram_read_bytes")).ok();
    run(slow().arg("dram_read_bytes")).ok();
}

#[test]
fn doctor_tries_nvml_and_pm_sampling() {
    let says = |fake, back_end| {
        doctor(
            with_stand_ins(accmon()).env("FAKE", format!("may_init {fake}")),
            back_end,
        )
    };
    assert_eq!(
        says("", "NVML"),
        "usable: Fake 0 with GPM, Fake 1 without GPM"
    );
    assert_says(&says("", "PM sampling"), "usable: 10 counters on Fake 0");
    assert_says(
        &says("no_driver", "NVML"),
        "unavailable: NVIDIA's kernel driver is not loaded",
    );
    assert_says(
        &says("pm_forbidden", "PM sampling"),
        "unavailable: permission denied",
    );
}
