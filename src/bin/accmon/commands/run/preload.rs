//! `accmon run --heap`: has the dynamic loader put the runtime into a program and its children.

use std::env;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;

use accmon::internal::config::HeapMode;
use object::read::elf::{FileHeader, ProgramHeader};
use object::{Endianness, ReadCache, elf};

use super::shared_library::SharedLibrary;
use crate::commands::output::say;

pub fn parse_mode(text: &str) -> Result<HeapMode, &'static str> {
    (HeapMode::parse(text).ok().flatten()).ok_or("expected sampled or exact")
}

/// The result must be kept until the program has ended.
pub fn follow_heap(
    command: &mut Command,
    runtime: &SharedLibrary,
    mode: HeapMode,
) -> anyhow::Result<SharedLibrary> {
    let program = command.get_program();
    if locate(program).is_some_and(|path| is_static(&path) == Some(true)) {
        say(format_args!(
            "the C heap of {program:?} cannot be followed: it is statically linked"
        ));
    }
    command.env("ACCMON_HEAP", mode.name());
    let starter = SharedLibrary::early_start()?;
    let libraries = [starter.path.as_os_str(), runtime.path.as_os_str()].join(":".as_ref());
    extend(command, "LD_PRELOAD", &libraries);
    // AddressSanitizer would otherwise refuse to start, since it is not loaded first.
    extend(command, "ASAN_OPTIONS", "verify_asan_link_order=0".as_ref());
    Ok(starter)
}

fn extend(command: &mut Command, variable: &str, item: &OsStr) {
    let earlier = env::var_os(variable).filter(|earlier| !earlier.is_empty());
    let items: Vec<OsString> = earlier.into_iter().chain([item.into()]).collect();
    command.env(variable, items.join(":".as_ref()));
}

fn locate(program: &OsStr) -> Option<PathBuf> {
    let is_path = program.as_encoded_bytes().contains(&b'/');
    let folders = if is_path {
        ".".into()
    } else {
        env::var_os("PATH")?
    };
    (env::split_paths(&folders).map(|folder| folder.join(program))).find(|path| path.is_file())
}

/// `None` for a script, or anything else that is not a 64-bit executable.
fn is_static(path: &Path) -> Option<bool> {
    let file = &ReadCache::new(File::open(path).ok()?);
    let header = elf::FileHeader64::<Endianness>::parse(file).ok()?;
    let order = header.endian().ok()?;
    let segments = header.program_headers(order, file).ok()?;
    Some(segments.iter().all(|it| it.p_type(order) != elf::PT_INTERP))
}
