//! Gets `libaccmon.so` into the `accmon` command, since `cargo install` installs nothing else.

use std::env;
use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;

const LIBRARY: &str = "libaccmon.so";

pub fn prepare() -> Result<(), Box<dyn Error>> {
    println!("cargo:rustc-check-cfg=cfg(carries_library)");
    // A development build uses the library beside it.
    if env::var("PROFILE")? != "release" {
        return Ok(());
    }
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let library = match built_anyway(&out) {
        Some(library) => library,
        None if option_env!("CARGO_PRIMARY_PACKAGE").is_some() => build_apart(&out)?,
        // Another crate depends on the library, and no command is being built.
        None => return Ok(()),
    };
    // The assembler reads the path, and takes any byte in octal.
    let bytes = library.as_os_str().as_encoded_bytes();
    let escaped: String = bytes.iter().map(|byte| format!("\\{byte:03o}")).collect();
    println!("cargo:rustc-env=ACCMON_CARRIED_LIBRARY={escaped}");
    println!("cargo:rustc-cfg=carries_library");
    Ok(())
}

/// Cargo links the library before it compiles the command. In a checkout we know where it puts it;
/// for a package that it downloaded, the name has a hash that a build script cannot learn.
fn built_anyway(out: &Path) -> Option<PathBuf> {
    let marks = [".cargo-ok", ".cargo-checksum.json"];
    let downloaded = marks.iter().any(|mark| Path::new(mark).exists());
    let deps = out.ancestors().nth(3)?.join("deps");
    (!downloaded && deps.is_dir()).then(|| deps.join(LIBRARY))
}

fn build_apart(out: &Path) -> Result<PathBuf, Box<dyn Error>> {
    println!("cargo:rerun-if-changed=src");
    let (target, folder) = (env::var("TARGET")?, out.join("library"));
    let status = Command::new(env::var("CARGO")?)
        .args(["build", "--release", "--lib", "--no-default-features"])
        .args(["--features", super::tracy::chosen().feature])
        .args(["--target", &target, "--target-dir"])
        .arg(&folder)
        .env("CARGO_BUILD_BUILD_DIR", &folder)
        .env("CARGO_PROFILE_RELEASE_OPT_LEVEL", env::var("OPT_LEVEL")?)
        // Inherited, this would make the inner build script come here too.
        .env_remove("CARGO_FEATURE_COMMAND")
        .status()?;
    if !status.success() {
        return Err(format!("building {LIBRARY} for the command failed: {status}").into());
    }
    Ok(folder.join(target).join("release").join(LIBRARY))
}
