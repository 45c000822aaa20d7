//! The `accmon` command.

mod cuda;
mod doctor;
mod run;

use std::process::ExitCode;

use clap::Parser;

/// Tells the runtime that is linked into this command not to act on `ACCMON_*` settings.
#[unsafe(export_name = "accmon_ignores_settings")]
#[used]
static IGNORES_SETTINGS: u8 = 1;

/// The exit status for a bad call or file. clap uses it too.
const TROUBLE: u8 = 2;

/// Records a program's memory pools and GPU work, and says what filled, leaked or thrashed.
#[derive(Parser)]
#[command(name = "accmon", version)]
enum Command {
    /// Record a program and summarise the recording
    Run(run::Options),
    /// Say which GPU back ends are usable here, and why the others are not
    Doctor,
}

fn main() -> ExitCode {
    let result = match Command::parse() {
        Command::Run(options) => run::run(&options),
        Command::Doctor => doctor::run(),
    };
    result.unwrap_or_else(|error| {
        eprintln!("accmon: {error:#}");
        ExitCode::from(TROUBLE)
    })
}
