//! Builds the test drivers, and the programs that run on them.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use crate::support::{self, Finished, library_dir, root, static_link_flags, tools_dir};

pub const MANGLED_EXT_LAUNCH: &str = "_Z24hipExtModuleLaunchKernelP18ihipModuleSymbol_tjjjjjjmP12ihipStream_tPPvS4_P11ihipEvent_tS6_j";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Rig {
    Cuda,
    /// With the extended launch under its plain symbol, as from ROCm 6.
    Hip,
    HipMangled,
    HipWithoutExtLaunch,
    LevelZero,
}

fn text(path: &Path) -> String {
    path.display().to_string()
}

/// Debian's own loader is too old to notice a leak or a use after destroy.
fn loader_dir() -> PathBuf {
    let folder = tools_dir().join("level-zero/lib");
    assert!(folder.exists(), "run scripts/setup/gpu-headers.sh");
    folder
}

impl Rig {
    fn name(self) -> &'static str {
        match self {
            Self::Cuda => "cuda",
            Self::Hip => "hip",
            Self::HipMangled => "hip-mangled",
            Self::HipWithoutExtLaunch => "hip-plain",
            Self::LevelZero => "level_zero",
        }
    }

    fn vendor(self) -> &'static str {
        self.name().split('-').next().unwrap()
    }

    fn header_flags(self) -> Vec<String> {
        match self {
            Self::Cuda => vec!["-isystem".into(), text(&tools_dir().join("cuda13/include"))],
            Self::LevelZero => vec![],
            _ => vec!["-D__HIP_PLATFORM_AMD__".into()],
        }
    }

    pub fn driver(self) -> PathBuf {
        let mut flags = self.header_flags();
        flags.extend(["-shared", "-fPIC", "-Wl,-Bsymbolic"].map(String::from));
        flags.push(text(&root().join("tests/c/gpu_timing/drivers/sim.c")));
        match self {
            Self::Hip => flags.push("-DEXT_LAUNCH=hipExtModuleLaunchKernel".into()),
            Self::HipMangled => flags.push(format!("-DEXT_LAUNCH={MANGLED_EXT_LAUNCH}")),
            _ => {}
        }
        let source = format!("gpu_timing/drivers/{}.c", self.vendor());
        support::compile(&source, &format!("{}.so", self.name()), &flags)
    }

    /// Points `command` at the test driver.
    pub fn install(self, command: &mut Command) -> &mut Command {
        match self {
            Self::Cuda => command.env("ACCMON_CUDA_LIBRARY", self.driver()),
            Self::LevelZero => command
                .env("LD_LIBRARY_PATH", loader_dir())
                .env("ZE_ENABLE_ALT_DRIVERS", self.driver())
                .env("ZE_ENABLE_VALIDATION_LAYER", "1")
                .env("ZE_ENABLE_PARAMETER_VALIDATION", "1")
                .env("ZE_ENABLE_HANDLE_LIFETIME", "1")
                .env("ZEL_ENABLE_BASIC_LEAK_CHECKER", "1"),
            _ => command.env("ACCMON_HIP_LIBRARY", self.driver()),
        }
    }

    pub fn case(self, name: &str) -> Command {
        let mut flags = self.header_flags();
        flags.push(format!("-DRIG_{}", self.vendor().to_uppercase()));
        if self == Self::LevelZero {
            flags.push("-lze_loader".into());
        }
        flags.push(text(&self.driver()));
        flags.extend(static_link_flags(&library_dir()));
        let mut command = support::command(support::compile(
            "gpu_timing/simulated.c",
            self.name(),
            &flags,
        ));
        self.install(command.arg(name));
        command
    }
}

/// The test drivers and the validation layer report a leak, but let the program succeed.
#[track_caller]
pub fn assert_no_leak(finished: &Finished) {
    let output = format!("{}{}", finished.stdout, finished.stderr);
    assert!(!output.contains("LEAK"), "{output}");
}

#[track_caller]
pub fn kernel<'a>(snapshot: &'a Value, name: &str) -> &'a Value {
    let mut kernels = snapshot["kernels"].as_array().unwrap().iter();
    (kernels.find(|kernel| kernel["name"] == name))
        .unwrap_or_else(|| panic!("no kernel {name:?}: {snapshot}"))
}

/// The timings that were lost, and those that were invalid.
pub fn losses(snapshot: &Value) -> [u64; 2] {
    ["lost_gpu_timings", "invalid_gpu_timings"]
        .map(|kind| snapshot["anomalies"][kind].as_u64().unwrap())
}
