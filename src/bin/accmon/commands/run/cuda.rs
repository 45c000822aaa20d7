//! `accmon run --cuda`: has the CUDA driver load the runtime into a program.

use std::path::Path;
use std::process::Command;

use accmon::internal::config::Setting;
use accmon::internal::gpu::TraceMode;
use anyhow::bail;

use super::shared_library::{LIBRARY, SharedLibrary};

const INJECTION: &str = "CUDA_INJECTION64_PATH";
const MODE: &str = "ACCMON_CUDA";

pub fn inject(command: &mut Command, library: &SharedLibrary) -> anyhow::Result<()> {
    if let Some(other) = Setting::read_in_any_host(INJECTION)
        && !Path::new(other.value()).ends_with(LIBRARY)
    {
        eprintln!(
            "accmon: CUDA is not traced: another profiler has set {INJECTION} to {:?}",
            other.value()
        );
        return Ok(());
    }
    if let Some(setting) = Setting::read_in_any_host(MODE) {
        match TraceMode::parse(&setting.value().to_string_lossy()) {
            Ok(Some(_)) => {}
            // The flag outranks the environment.
            Ok(None) => _ = command.env_remove(MODE),
            Err(cause) => bail!("{MODE}={:?}: {cause}", setting.value()),
        }
    }
    command.env(INJECTION, &library.path);
    Ok(())
}
