//! AMD's sysfs and rocprofiler-sdk.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use crate::support::{run, run_with_snapshot};
use crate::{accmon, assert_says, cause, doctor, gauge, stand_in};

fn rocprofiler() -> PathBuf {
    stand_in("fake_rocprofiler.c", "libfake-rocprofiler.so", &[])
}

/// A CPU, a GPU that a container hides, and two GPUs whose used memory is their render minor.
struct Machine(TempDir);

impl Machine {
    fn new() -> Self {
        let root = TempDir::new().unwrap();
        let write = |path: String, text: String| {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        };
        let node = |number, file| format!("class/kfd/kfd/topology/nodes/{number}/{file}");
        write(
            node(0, "properties"),
            "cpu_cores_count 8\nsimd_count 0\ndrm_render_minor 0\n".into(),
        );
        write(node(1, "name"), String::new());
        for (number, minor) in [(2, 128), (3, 129)] {
            let properties = format!(
                "simd_count 1216\nwave_front_size 64\nsimd_per_cu 4\ngfx_target_version 90010\n\
                 drm_render_minor {minor}\nunique_id {minor}\nmax_engine_clk_fcompute 2100\n"
            );
            write(node(number, "properties"), properties);
            for (file, value) in [
                ("mem_info_vram_used", minor),
                ("mem_info_vram_total", 1000),
                ("gpu_busy_percent", 42),
            ] {
                write(
                    format!("class/drm/renderD{minor}/device/{file}"),
                    format!("{value}\n"),
                );
            }
        }
        write(
            "class/drm/renderD128/device/product_name".into(),
            "Fake Instinct\n".into(),
        );
        Self(root)
    }

    fn hosting(&self, mut command: Command) -> Command {
        command
            .env("ACCMON_SYSFS", self.0.path())
            .env("ACCMON_HSA_LIBRARY", rocprofiler())
            .env("ACCMON_ROCPROFILER_LIBRARY", rocprofiler());
        command
    }

    fn case(&self, name: &str) -> Command {
        let mut command = self.hosting(crate::case("amd", name, &rocprofiler()));
        command.arg(
            self.0
                .path()
                .join("class/drm/renderD128/device/mem_info_vram_used"),
        );
        command
    }
}

#[test]
fn sysfs_needs_no_profiler() {
    run(&mut Machine::new().case("sysfs_needs_no_profiler")).ok();
}

#[test]
fn devices_have_the_numbers_that_hip_gives_them() {
    let machine = Machine::new();
    let minor = |variables: &[(&str, &str)]| {
        run(machine
            .case("which_is_hip0")
            .envs(variables.iter().copied()))
        .ok()
        .stdout
    };
    assert_eq!(minor(&[("HIP_VISIBLE_DEVICES", "1")]), "129");
    assert_eq!(
        minor(&[("ROCR_VISIBLE_DEVICES", " gpu-0000000000000081")]),
        "129"
    );
    assert_eq!(
        minor(&[("ROCR_VISIBLE_DEVICES", "GPU-0000000000000081")]),
        "129"
    );
    assert_eq!(
        minor(&[
            ("ROCR_VISIBLE_DEVICES", "1,0"),
            ("HIP_VISIBLE_DEVICES", "1")
        ]),
        "128"
    );
}

#[test]
fn rocprofiler_begins_when_hsa_loads() {
    run(&mut Machine::new().case("rocprofiler_begins_when_hsa_loads")).ok();
}

#[test]
fn rocprofiler_is_too_late_after_hsa() {
    run(&mut Machine::new().case("rocprofiler_is_too_late_after_hsa")).ok();
}

#[test]
fn a_child_forked_during_a_read_can_exit() {
    run(&mut Machine::new().case("a_child_forked_during_a_read_can_exit")).ok();
}

#[test]
fn a_later_rocprofiler_joins_after_hsa() {
    run(Machine::new()
        .case("counts_waves")
        .arg("late")
        .env("FAKE", "joins_late"))
    .ok();
}

#[test]
fn rocprofiler_may_be_another_tools() {
    run(Machine::new()
        .case("rocprofiler_is_another_tools")
        .env("FAKE", "another_tool"))
    .ok();
}

#[test]
fn counts_made_without_the_privilege_are_said_to_be_doubtful() {
    let machine = Machine::new();
    assert_eq!(run(&mut machine.case("counts_waves")).ok().stderr, "");
    let (finished, snapshot) =
        run_with_snapshot(machine.case("counts_waves").env("FAKE", "unprivileged"));
    assert_says(&finished.stderr, "hip0: without CAP_PERFMON");
    assert_says(
        cause(&snapshot, "hip0", "exact hardware counters"),
        "CAP_PERFMON",
    );
    let mut accmon = machine.hosting(accmon());
    accmon
        .env("LD_PRELOAD", rocprofiler())
        .env("FAKE", "unprivileged");
    assert_says(&doctor(&mut accmon, "rocprofiler"), "without CAP_PERFMON");
}

#[test]
fn a_hidden_gpu_is_not_locked() {
    let machine = Machine::new();
    for (visible, agents) in [("0,1", "6"), ("0", "4"), ("1", "2")] {
        let mut case = machine.case("which_are_locked");
        assert_eq!(
            run(case.env("HIP_VISIBLE_DEVICES", visible)).ok().stdout,
            agents
        );
    }
}

#[test]
fn a_suspended_gpu_is_not_lost() {
    let (_, snapshot) = run_with_snapshot(&mut Machine::new().case("a_suspended_gpu_is_not_lost"));
    assert_eq!(snapshot["anomalies"]["lost_samples"], 0);
}

#[test]
fn each_instance_has_a_record() {
    run(&mut Machine::new().case("each_instance_has_a_record")).ok();
}

#[test]
fn the_sampler_registers_before_main_and_only_for_hardware_counters() {
    let machine = Machine::new();
    let sample = |setting| run_with_snapshot(machine.case("sampled").env("ACCMON_SAMPLE", setting));
    let (finished, snapshot) = sample("1; used = memory_used_percent, used / cu_count");
    assert_eq!(finished.stdout, "0");
    assert_eq!(gauge(&snapshot, "hip1", "memory_used_bytes"), Some(129.0));
    let (finished, snapshot) = sample("1h; hip1: SQ_WAVES");
    assert_eq!(finished.stdout, "1");
    assert_eq!(gauge(&snapshot, "hip1", "SQ_WAVES"), Some(32.0 * 50.0));
}

#[test]
fn doctor_tries_both() {
    let machine = Machine::new();
    let says = |back_end| doctor(&mut machine.hosting(accmon()), back_end);
    assert_eq!(says("AMD sysfs"), "usable: Fake Instinct, gfx90a");
    assert_says(&says("rocprofiler"), "usable: 5 counters on renderD129");
}
