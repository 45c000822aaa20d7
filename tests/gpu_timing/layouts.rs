//! The structs and constants that we declare, against the vendors' headers. CUDA and HIP pass no struct.

use std::fmt::Write;
use std::mem::offset_of;
use std::process::Command;

use tempfile::TempDir;

use crate::rig::MANGLED_EXT_LAUNCH;
use crate::support::{root, run, tools_dir};

#[allow(dead_code)]
#[path = "../../src/gpu/intel/level_zero/ze_layout.rs"]
mod ze;

fn assert_compiles(header: &str, flag: &str, claims: &[String]) {
    let mut source = format!("#include <stddef.h>\n#include <{header}>\n");
    for claim in claims {
        writeln!(source, "_Static_assert({claim}, \"\");").unwrap();
    }
    let directory = TempDir::new().unwrap();
    let path = directory.path().join("claims.c");
    std::fs::write(&path, source).unwrap();
    run(Command::new("cc").args(["-fsyntax-only", flag]).arg(path)).ok();
}

/// For each `const NAME: _ = VALUE;` of the source files, the claim that the vendor's constant is VALUE.
fn constants(files: &[&str], rename: impl Fn(&str) -> String) -> Vec<String> {
    let read = |file| std::fs::read_to_string(root().join("src/gpu").join(file)).unwrap();
    let source: String = files.iter().map(read).collect();
    let claims: Vec<_> = (source.lines())
        .filter_map(|line| {
            line.trim_start_matches("pub ")
                .strip_prefix("const ")?
                .strip_suffix(';')?
                .split_once(':')
        })
        .map(|(name, rest)| {
            let value = rest
                .split_once("= ")
                .unwrap()
                .1
                .replace('_', "")
                .replace("Handle", "");
            format!("(long)({}) == {value}", rename(name))
        })
        .collect();
    assert!(claims.len() >= 5);
    claims
}

#[test]
fn level_zero_structs_and_constants_match_its_header() {
    let mut claims = constants(&["intel/level_zero/ze_layout.rs"], str::to_owned);
    macro_rules! layout {
        ($($name:ident { $($field:ident)* })*) => {$(
            let name = stringify!($name);
            claims.push(format!("sizeof({name}) == {}", size_of::<ze::$name>()));
            claims.push(format!("_Alignof({name}) == {}", align_of::<ze::$name>()));
            $(claims.push(format!("offsetof({name}, {}) == {}", stringify!($field), offset_of!(ze::$name, $field)));)*
        )*};
    }
    layout! {
        ze_event_pool_desc_t { stype pNext flags count }
        ze_event_desc_t { stype pNext index signal wait }
        ze_group_count_t { groupCountX groupCountY groupCountZ }
        ze_kernel_timestamp_data_t { kernelStart kernelEnd }
        ze_kernel_timestamp_result_t { global context }
        ze_device_properties_t { stype pNext timerResolution timestampValidBits kernelTimestampValidBits uuid name }
    }
    assert_compiles("level_zero/ze_api.h", "-Wall", &claims);
}

#[test]
fn cuda_constants_match_its_headers() {
    let claims = constants(
        &["nvidia/timing/cuda_api.rs", "timing/streams.rs"],
        |name| {
            let prefix = if name.starts_with("ERROR") {
                "CUDA"
            } else {
                "CU"
            };
            format!("{prefix}_{name}")
        },
    );
    for version in ["cuda12", "cuda13"] {
        let headers = tools_dir().join(version).join("include");
        assert_compiles("cuda.h", &format!("-I{}", headers.display()), &claims);
    }
}

#[test]
fn hip_constants_and_the_mangled_symbol_match_the_real_runtime() {
    let claims = constants(
        &["amd/hip/hip_api.rs", "timing/streams.rs"],
        |name| match name {
            "LAUNCH_PARAM_END" => format!("HIP_{name}"),
            _ => (name.split('_')).fold("hip".into(), |camel, word| {
                camel + &word[..1] + &word[1..].to_lowercase()
            }),
        },
    );
    assert_compiles("hip/hip_runtime_api.h", "-D__HIP_PLATFORM_AMD__", &claims);
    let runtime = run(Command::new("cc").arg("-print-file-name=libamdhip64.so"))
        .ok()
        .stdout;
    let symbols = run(Command::new("nm").args(["-D", runtime.trim()]))
        .ok()
        .stdout;
    assert!(symbols.contains(MANGLED_EXT_LAUNCH) || symbols.contains(" hipExtModuleLaunchKernel"));
}
