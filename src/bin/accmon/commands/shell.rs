//! `accmon completions` and `accmon manual`: the command's own help, for shells and for `man`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap_complete::Shell;

use super::output;

#[derive(clap::Args)]
pub struct CompletionOptions {
    shell: Shell,
}

#[derive(clap::Args)]
pub struct ManualOptions {
    /// An existing folder, such as ~/.local/share/man/man1
    folder: PathBuf,
}

pub fn completions(options: &CompletionOptions, mut command: clap::Command) -> Result<()> {
    // The generator panics if it cannot write.
    let mut script = Vec::new();
    clap_complete::generate(options.shell, &mut command, "accmon", &mut script);
    output::write(None, |out| Ok(out.write_all(&script)?))
}

pub fn manual(options: &ManualOptions, command: clap::Command) -> Result<()> {
    clap_mangen::generate_to(command, &options.folder)
        .with_context(|| format!("cannot write man pages in {:?}", options.folder))
}
