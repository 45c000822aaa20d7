//! Compiles our side of Tracy against the source inside `tracy-client-sys`.
//!
//! That crate builds Tracy 0.15 for `tracy-client`. An older version of it only supplies the source,
//! because such a Tracy takes our socket only with flags that a dependency cannot be given.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

const OVERRIDE: &str = "ACCMON_TRACY_SYS_DIR";
const SHARED_FLAGS: &str = "TRACY_CLIENT_SYS_CXXFLAGS";

pub struct Version {
    pub feature: &'static str,
    minor: &'static str,
    /// Of `tracy-client-sys`, as in Cargo.toml.
    package: &'static str,
}

const DEFAULT: Version = Version {
    feature: "",
    minor: "15",
    package: "0.31.0",
};
static OLDER: [Version; 3] = [
    Version {
        feature: "tracy-0-12",
        minor: "12",
        package: "0.26.1",
    },
    Version {
        feature: "tracy-0-13",
        minor: "13",
        package: "0.28.0",
    },
    Version {
        feature: "tracy-0-14",
        minor: "14",
        package: "0.30.0",
    },
];

/// What `tracy-client-sys` defines for the features in Cargo.toml. Class layouts depend on them.
const DEFINES: [&str; 16] = [
    "ENABLE",
    "DELAYED_INIT",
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

fn asked_for() -> Vec<&'static Version> {
    let features = env::var("CARGO_CFG_FEATURE").unwrap_or_default();
    let is_on = |version: &&Version| features.split(',').any(|name| name == version.feature);
    OLDER.iter().filter(is_on).collect()
}

pub fn chosen() -> &'static Version {
    asked_for().pop().unwrap_or(&DEFAULT)
}

pub fn compile() -> Result<(), Box<dyn Error>> {
    println!("cargo:rerun-if-env-changed={OVERRIDE}");
    println!("cargo:rerun-if-env-changed={SHARED_FLAGS}");
    println!("cargo:rustc-check-cfg=cfg(older_tracy)");
    let version = chosen();
    // Not an error, because cargo adds up the features of every dependent.
    if asked_for().len() > 1 {
        println!(
            "cargo:warning=one Tracy version fits in a build: using {}",
            version.feature
        );
    }
    let source = find_package(version)?.join("tracy");
    // For the benchmark's peer.
    println!("cargo:rustc-env=TRACY_SOURCE={}", source.display());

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
    build.cpp(true).std("c++11").flag("-isystem").flag(&source);
    (build.clone())
        .define("TRACY_MINOR_VERSION", version.minor)
        .flag("-fno-access-control")
        .warnings_into_errors(cfg!(clippy))
        .file("cbits/tracy_queue.cpp")
        .try_compile("accmon_tracy_queue")?;
    if version.minor != DEFAULT.minor {
        println!("cargo:rustc-cfg=older_tracy");
        build
            .define("socket", "tracy_socket_create")
            .define("bind", "tracy_socket_bind")
            .flag("-w")
            .file(source.join("TracyClient.cpp"))
            .try_compile("accmon_older_tracy")?;
    }
    cc::Build::new()
        .file("cbits/tracy_socket.c")
        .try_compile("accmon_tracy_socket")?;
    Ok(())
}

fn find_package(version: &Version) -> Result<PathBuf, String> {
    let folder = format!("tracy-client-sys-{}", version.package);
    env::var_os(OVERRIDE)
        .map(PathBuf::from)
        .or_else(|| in_registry_cache(&folder))
        .or_else(|| from_cargo_metadata(version))
        .ok_or(format!(
            "cannot find the source of {folder}: set {OVERRIDE} to its folder"
        ))
}

/// The crate does not export its include path, but cargo unpacks it before it builds anything.
fn in_registry_cache(folder: &str) -> Option<PathBuf> {
    let home = env::var_os("CARGO_HOME")
        .map(PathBuf::from)
        .or_else(|| Some(env::home_dir()?.join(".cargo")))?;
    fs::read_dir(home.join("registry/src"))
        .ok()?
        .filter_map(|registry| Some(registry.ok()?.path().join(folder)))
        .find(|package| package.join("tracy/client/TracyProfiler.hpp").is_file())
}

/// For vendored sources.
fn from_cargo_metadata(version: &Version) -> Option<PathBuf> {
    let output = Command::new(env::var_os("CARGO")?)
        .args(["metadata", "--offline", "--format-version=1"])
        .args(["--features", version.feature])
        .args(["--filter-platform", &env::var("TARGET").ok()?])
        .output()
        .ok()?;
    let metadata: serde_json::Value = serde_json::from_slice(&output.stdout).ok()?;
    let package = (metadata["packages"].as_array()?.iter())
        .find(|it| it["name"] == "tracy-client-sys" && it["version"] == version.package)?;
    Some(
        Path::new(package["manifest_path"].as_str()?)
            .parent()?
            .into(),
    )
}
