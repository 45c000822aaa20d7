//! Compiles `cbits/tracy_queue.cpp` against the headers inside `tracy-client-sys`.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

const PACKAGE: &str = "tracy-client-sys-0.31.0";
const OVERRIDE: &str = "ACCMON_TRACY_SYS_DIR";
const SHARED_FLAGS: &str = "TRACY_CLIENT_SYS_CXXFLAGS";

/// What `tracy-client-sys` defines for the features in Cargo.toml. Class layouts depend on them.
const DEFINES: [&str; 15] = [
    "ENABLE",
    "FIBERS",
    "MANUAL_LIFETIME",
    "ON_DEMAND",
    "ONLY_LOCALHOST",
    "TIMER_FALLBACK",
    "NO_BROADCAST",
    "NO_CALLSTACK_INLINES",
    "NO_CODE_TRANSFER",
    "NO_CONTEXT_SWITCH",
    "NO_CRASH_HANDLER",
    "NO_SAMPLING",
    "NO_SYSTEM_TRACING",
    "NO_VERIFY",
    "NO_WAIT_STACKS",
];

pub fn compile_queue() -> Result<(), Box<dyn Error>> {
    println!("cargo:rerun-if-env-changed={OVERRIDE}");
    println!("cargo:rerun-if-env-changed={SHARED_FLAGS}");
    let package = env::var_os(OVERRIDE)
        .map(PathBuf::from)
        .or_else(in_registry_cache)
        .or_else(from_cargo_metadata)
        .ok_or(format!(
            "cannot find the source of {PACKAGE}: set {OVERRIDE} to its folder"
        ))?;
    // For the benchmark's peer.
    println!(
        "cargo:rustc-env=TRACY_SOURCE={}",
        package.join("tracy").display()
    );
    let mut build = cc::Build::new();
    for define in DEFINES {
        build.define(&format!("TRACY_{define}"), None);
    }
    for flag in env::var(SHARED_FLAGS)
        .unwrap_or_default()
        .split_whitespace()
    {
        build.flag(flag);
    }
    build
        .cpp(true)
        .std("c++11")
        .flag("-fno-access-control")
        .flag("-isystem")
        .flag(package.join("tracy"))
        .file("cbits/tracy_queue.cpp")
        .try_compile("accmon_tracy_queue")?;
    Ok(())
}

fn has_headers(package: &Path) -> bool {
    package.join("tracy/client/TracyProfiler.hpp").is_file()
}

/// The crate does not export its include path, but cargo unpacks it before it builds anything.
fn in_registry_cache() -> Option<PathBuf> {
    let home = env::var_os("CARGO_HOME")
        .map(PathBuf::from)
        .or_else(|| Some(env::home_dir()?.join(".cargo")))?;
    fs::read_dir(home.join("registry/src"))
        .ok()?
        .filter_map(|registry| Some(registry.ok()?.path().join(PACKAGE)))
        .find(|package| has_headers(package))
}

/// For vendored sources.
fn from_cargo_metadata() -> Option<PathBuf> {
    let output = Command::new(env::var_os("CARGO")?)
        .args(["metadata", "--offline", "--format-version=1"])
        .args(["--filter-platform", &env::var("TARGET").ok()?])
        .output()
        .ok()?;
    String::from_utf8_lossy(&output.stdout)
        .split('"')
        .filter_map(|string| string.strip_suffix("/Cargo.toml"))
        .map(PathBuf::from)
        .find(|package| has_headers(package))
}
