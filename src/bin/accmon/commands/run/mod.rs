//! `accmon run`: records a program, and summarises the recording.

mod child;
mod cuda;
mod deaths;
mod files;
mod preload;
mod shared_library;
mod stored_names;

use std::ffi::OsString;
use std::io::{BufWriter, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use accmon::internal::config::HeapMode;
use accmon::internal::model::text::Printable;

use crate::commands::inputs::Inputs;
use crate::commands::output::{self, say};
use crate::render::{html, text};
use files::Destination;
use shared_library::SharedLibrary;

#[derive(clap::Args)]
pub struct RunOptions {
    /// Where to record; further processes add .PID [default: accmon-PROGRAM-NUMBER.rec]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Also write the HTML report
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Print no summary
    #[arg(short, long)]
    quiet: bool,
    /// Trace CUDA kernels, copies and memory, even if the program is not linked to the monitor
    #[arg(long)]
    cuda: bool,
    /// Follow the C heap, by sampling or exactly, even if the program is not linked to the monitor
    #[arg(
        long,
        value_name = "sampled|exact",
        num_args = 0..=1,
        require_equals = true,
        default_missing_value = "sampled",
        value_parser = preload::parse_mode
    )]
    heap: Option<HeapMode>,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
}

pub fn run(options: &RunOptions) -> anyhow::Result<ExitCode> {
    let program = Path::new(&options.command[0]);
    let mut command = Command::new(program);
    command.args(&options.command[1..]);
    let needs_library = options.cuda || options.heap.is_some();
    let library = needs_library.then(SharedLibrary::runtime).transpose()?;
    if let (Some(library), true) = (&library, options.cuda) {
        cuda::inject(&mut command, library)?;
    }
    let starter = (library.as_ref().zip(options.heap))
        .map(|(library, mode)| preload::follow_heap(&mut command, library, mode))
        .transpose()?;
    options
        .html
        .as_deref()
        .map(files::ensure_writable)
        .transpose()?;
    for output in options.output.iter().chain(&options.html) {
        files::ensure_spared(output, &options.command)?;
    }
    let name = options.output.clone();
    let destination = Destination::prepare(&name.unwrap_or_else(|| default_name(program)))?;
    command.env("ACCMON_RECORD", &destination.setting);

    // Without it, a check that needs to know when a killed process ended says that it cannot tell.
    let deaths = deaths::DeathWatch::start(&destination.directory);
    let status = child::supervise(&mut command);
    _ = deaths.and_then(deaths::DeathWatch::finish);
    drop((library, starter));
    let status = match status {
        Ok(status) => status,
        Err(error) => {
            say(format_args!("cannot run {program:?}: {error}"));
            if let (Some(_), Ok(mode)) = (
                options.heap,
                preload::parse_mode(&program.to_string_lossy()),
            ) {
                say(format_args!("for that mode, write --heap={}", mode.name()));
            }
            // As a shell would.
            let missing = error.kind() == ErrorKind::NotFound;
            return Ok(ExitCode::from(if missing { 127 } else { 126 }));
        }
    };
    // Whatever becomes of the summary, the exit status is the program's.
    if let Err(error) = (destination.collect()).and_then(|files| summarise(options, &files)) {
        say(format_args!("{error:#}"));
    }
    Ok(child::exit_like(status))
}

/// On stderr, since stdout is the program's.
fn summarise(options: &RunOptions, files: &[PathBuf]) -> anyhow::Result<()> {
    let cause = match (options.heap, options.cuda) {
        (Some(_), _) => "the program ignores LD_PRELOAD, as a static or set-user-id one does",
        (None, true) => "the program did not start CUDA",
        (None, false) => {
            "the program is not linked to accelerate-monitor (try --heap or, for CUDA, --cuda)"
        }
    };
    anyhow::ensure!(
        !files.is_empty(),
        "nothing was recorded: it seems that {cause}"
    );
    let analyse = || {
        let inputs = Inputs::open(files)?;
        inputs.analyse().map(|analysis| (inputs, analysis))
    };
    let analysed = (!options.quiet || options.html.is_some()).then(analyse);
    let recordings = match &analysed {
        Some(Ok((_, analysis))) if analysis.recordings.len() == files.len() => {
            &*analysis.recordings
        }
        _ => &[],
    };
    for (index, file) in files.iter().enumerate() {
        let known = recordings.get(index).map(|it| &it.outcome);
        if let Err(error) = stored_names::store(file, known) {
            say(format_args!(
                "cannot store names in {}: {error:#}",
                quoted(file)
            ));
        }
    }
    let Some((inputs, analysis)) = analysed.transpose()? else {
        return Ok(());
    };
    if !options.quiet {
        let out = &mut BufWriter::new(std::io::stderr());
        writeln!(out)?;
        text::write_findings(out, &analysis.summary())?;
        out.flush()?;
        let names: Vec<_> = files.iter().map(|file| quoted(file)).collect();
        say(format_args!(
            "for the full report: accmon report {}",
            names.join(" ")
        ));
    }
    if let Some(path) = &options.html {
        let page = html::Page::new(&analysis, |index| inputs.reread(&analysis, index))?;
        output::write(Some(inputs.spare(path)?), |out| page.write(out))?;
        if !options.quiet {
            say(format_args!("wrote {}", quoted(path)));
        }
    }
    Ok(())
}

/// So that it can be pasted into a shell.
fn quoted(path: &Path) -> String {
    let name = Printable(&path.to_string_lossy()).to_string();
    match name
        .chars()
        .all(|c| c.is_alphanumeric() || "-_./".contains(c))
    {
        true => name,
        false => format!("'{}'", name.replace('\'', r"'\''")),
    }
}

fn default_name(program: &Path) -> PathBuf {
    let name = program.file_name().unwrap_or_default().to_string_lossy();
    let plain = |c: &char| c.is_ascii_alphanumeric() || "-_".contains(*c);
    let name: String = name.chars().filter(plain).take(64).collect();
    format!("accmon-{name}-{}.rec", std::process::id()).into()
}
