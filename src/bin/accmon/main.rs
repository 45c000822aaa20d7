//! The `accmon` command.

mod analysis;
mod commands;
mod read;
mod render;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};

use commands::{check, diff, doctor, export, init, output, report, run, shell, top};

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
    /// Make a cabal project's Accelerate report to the monitor
    Init(init::InitOptions),
    /// Record a program and summarise the recording
    Run(run::RunOptions),
    /// Look at the pools and holders of a running process
    Top(top::TopOptions),
    /// Report on recordings, as text, JSON or HTML
    Report(report::ReportOptions),
    /// Compare two recordings, or two marks in one
    Diff(diff::DiffOptions),
    /// Hold recordings to budgets: exit 0 within them, 1 over, 2 for a bad call or file
    Check(check::CheckOptions),
    /// Convert recordings for Perfetto, pprof or flame graphs
    Export(export::ExportOptions),
    /// Say which GPU back ends are usable here, and why the others are not
    Doctor,
    /// Print a script that completes these commands in a shell
    Completions(shell::CompletionOptions),
    /// Write this help as man pages
    Manual(shell::ManualOptions),
}

fn execute(command: Command) -> anyhow::Result<ExitCode> {
    let succeed = |()| ExitCode::SUCCESS;
    match command {
        Command::Init(options) => init::run(&options).map(succeed),
        Command::Run(options) => run::run(&options),
        Command::Top(options) => top::run(&options).map(succeed),
        Command::Report(options) => report::run(&options).map(succeed),
        Command::Diff(options) => diff::run(&options).map(succeed),
        Command::Check(options) => check::run(&options),
        Command::Export(options) => export::run(&options).map(succeed),
        Command::Doctor => doctor::run().map(succeed),
        Command::Completions(options) => {
            shell::completions(&options, Command::command()).map(succeed)
        }
        Command::Manual(options) => shell::manual(&options, Command::command()).map(succeed),
    }
}

fn main() -> ExitCode {
    let result = match init::preprocessor::run_if_asked(&Vec::from_iter(std::env::args_os())) {
        Some(result) => result.map(|()| ExitCode::SUCCESS),
        None => execute(Command::parse()),
    };
    result.unwrap_or_else(|error| {
        output::say(format_args!("{error:#}"));
        ExitCode::from(TROUBLE)
    })
}
