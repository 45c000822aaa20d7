//! `accmon run --cuda`: has the CUDA driver load the runtime into a program.

use std::process::Command;

use anyhow::Context;

/// Kept until the program has ended.
pub struct Injection;

pub fn inject(command: &mut Command) -> anyhow::Result<Injection> {
    let library = std::env::current_exe()?.with_file_name("libaccmon.so");
    let library = (library.canonicalize()).with_context(|| format!("--cuda needs {library:?}"))?;
    command.env("CUDA_INJECTION64_PATH", library);
    Ok(Injection)
}
