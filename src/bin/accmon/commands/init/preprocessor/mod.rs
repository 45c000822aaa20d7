//! The preprocessor that GHC runs on each module of Accelerate: `accmon FILE INPUT OUTPUT FLAG`.

mod editor;
mod modules;
mod tokens;

use std::ffi::OsString;
use std::fs;

use anyhow::{Context, Result, ensure};

const FLAG: &str = "--wrap-accelerate=";

/// Changes whenever the output might.
fn fingerprint() -> String {
    let mut files: Vec<_> = modules::WRAPPERS.files().collect();
    files.sort_by_key(|file| file.path());
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(include_bytes!("editor.rs"));
    hasher.update(include_bytes!("modules.rs"));
    hasher.update(include_bytes!("tokens.rs"));
    files.iter().for_each(|file| hasher.update(file.contents()));
    format!("{:08x}", hasher.finalize())
}

/// The options that make GHC run `program` as the preprocessor. GHC does not recompile a module when
/// its preprocessor changes, but it does when a macro does.
pub fn ghc_options(program: &str) -> String {
    let version = fingerprint();
    format!("-F -pgmF {program} -optF{FLAG}{version} -optP-DACCMON_WRAPPERS_{version}")
}

/// `None` unless GHC is the caller. It puts the option last, where clap would not look for it.
pub fn run_if_asked(arguments: &[OsString]) -> Option<Result<()>> {
    let [_, file, input, output, flag] = arguments else {
        return None;
    };
    let version = flag.to_str()?.strip_prefix(FLAG)?;
    Some(run(&file.to_string_lossy(), input, output, version))
}

fn run(file: &str, input: &OsString, output: &OsString, version: &str) -> Result<()> {
    ensure!(
        version == fingerprint(),
        "this project was set up by another version of accmon: run `accmon init` again"
    );
    let source = fs::read(input).with_context(|| format!("cannot read {input:?}"))?;
    let source = String::from_utf8_lossy(&source);
    let rewritten =
        modules::rewrite(file, source.trim_start_matches('\u{feff}')).map_err(|cause| {
            anyhow::anyhow!(
                "this Accelerate cannot be monitored, because of {file}: {cause}. accmon knows \
             accelerate and accelerate-llvm 1.4; `accmon init --undo` builds without it"
            )
        })?;
    fs::write(output, rewritten).with_context(|| format!("cannot write {output:?}"))
}
