//! `accmon report`.

use std::path::{Path, PathBuf};

use crate::commands::inputs::Inputs;
use crate::commands::output;
use crate::render::{html, json, text};

#[derive(clap::Args)]
pub struct ReportOptions {
    /// Recordings; several processes are reported together. - is stdin
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// [default: what the output's extension says, else text]
    #[arg(short, long, value_enum, ignore_case = true)]
    format: Option<ReportFormat>,
    /// Write to this file instead of stdout
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum ReportFormat {
    Text,
    Json,
    #[value(alias = "htm")]
    Html,
}

fn format_of(path: &Path) -> Option<ReportFormat> {
    clap::ValueEnum::from_str(path.extension()?.to_str()?, true).ok()
}

pub fn run(options: &ReportOptions) -> anyhow::Result<()> {
    let inputs = Inputs::open(&options.files)?;
    let path = options
        .output
        .as_deref()
        .map(|path| inputs.spare(path))
        .transpose()?;
    let analysis = inputs.analyse()?;
    match options
        .format
        .or_else(|| format_of(path?))
        .unwrap_or(ReportFormat::Text)
    {
        ReportFormat::Text => output::write(path, |out| Ok(text::write(out, &analysis.summary())?)),
        ReportFormat::Json => output::write(path, |out| json::write(out, &analysis.summary())),
        ReportFormat::Html => {
            let page = html::Page::new(&analysis, |index| inputs.reread(&analysis, index))?;
            output::write(path, |out| page.write(out))
        }
    }
}
