//! `accmon run`: records a program, and summarises the recording.

mod child;
mod files;

use std::ffi::OsString;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use files::Destination;

#[derive(clap::Args)]
pub struct Options {
    /// Where to record; further processes add .PID [default: accmon-PROGRAM-NUMBER.rec]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Trace CUDA kernels, copies and memory, even if the program is not linked to the monitor
    #[arg(long)]
    cuda: bool,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
}

pub fn run(options: &Options) -> anyhow::Result<ExitCode> {
    let program = Path::new(&options.command[0]);
    let mut command = Command::new(program);
    command.args(&options.command[1..]);
    let injection = (options.cuda.then(|| crate::cuda::inject(&mut command))).transpose()?;
    let name = options.output.clone();
    let destination = Destination::prepare(&name.unwrap_or_else(|| default_name(program)))?;
    command.env("ACCMON_RECORD", &destination.setting);

    let status = child::supervise(&mut command);
    let _ = { injection };
    let status = match status {
        Ok(status) => status,
        Err(error) => {
            eprintln!("accmon: cannot run {program:?}: {error}");
            // As a shell would.
            let missing = error.kind() == ErrorKind::NotFound;
            return Ok(ExitCode::from(if missing { 127 } else { 126 }));
        }
    };
    for path in destination.collect()? {
        eprintln!("accmon: recorded {path:?}");
    }
    Ok(child::exit_like(status))
}

fn default_name(program: &Path) -> PathBuf {
    let name = program.file_name().unwrap_or_default().to_string_lossy();
    let plain = |c: &char| c.is_ascii_alphanumeric() || "-_".contains(*c);
    let name: String = name.chars().filter(plain).take(64).collect();
    format!("accmon-{name}-{}.rec", std::process::id()).into()
}
