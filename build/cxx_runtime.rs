//! Links the C++ library into `libaccmon.so` and the command, where it is installed as an archive.
//!
//! Otherwise preloading us would bring in the system's, and a program that later loads a library
//! with a newer one of its own, as conda's have, would be given that and fail.

use std::error::Error;
use std::path::{Path, PathBuf};

const ARCHIVE: &str = "libstdc++.a";

pub fn link_statically() -> Result<(), Box<dyn Error>> {
    let mut cxx = cc::Build::new().cpp(true).try_get_compiler()?.to_command();
    let found = cxx.arg(format!("-print-file-name={ARCHIVE}")).output()?;
    let archive = PathBuf::from(String::from_utf8_lossy(&found.stdout).trim_end());
    if !archive.is_absolute() {
        return Ok(());
    }
    // A dependency asks for `-lstdc++`, so the first folder that is searched must have no other.
    let folder = Path::new(&std::env::var("OUT_DIR")?).join("cxx_runtime");
    std::fs::create_dir_all(&folder)?;
    std::fs::copy(archive, folder.join(ARCHIVE))?;
    println!("cargo:rustc-link-arg=-L{}", folder.display());
    Ok(())
}
