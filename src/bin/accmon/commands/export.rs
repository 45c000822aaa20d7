//! `accmon export`: recordings as Chrome trace JSON, which Perfetto opens.

use std::path::PathBuf;

use crate::commands::inputs::Inputs;
use crate::commands::output;
use crate::render::trace;

#[derive(clap::Args)]
pub struct Options {
    /// Recordings; each becomes a process of the trace
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Write to this file instead of stdout
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

pub fn run(options: &Options) -> anyhow::Result<()> {
    let inputs = Inputs::open(&options.files)?;
    let path = options
        .output
        .as_deref()
        .map(|path| inputs.spare(path))
        .transpose()?;
    // Reading everything first keeps a damaged file from leaving half a trace.
    let analysis = inputs.analyse()?;
    output::write(path, |out| {
        trace::write(out, &analysis, |index| inputs.reread(&analysis, index))
    })
}
