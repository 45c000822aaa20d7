//! `accmon top`: the ledger of a running process, read from outside it.

mod note;
mod overview;
mod refusal;
mod screen;
mod target;

use std::io::{IsTerminal, Write};
use std::time::Duration;

use accmon::internal::config::parse_duration;
use accmon::internal::model::Snapshot;
use anyhow::Result;
use serde_derive::Serialize;

use super::output;
use overview::Overview;
use target::{LedgerReading, WatchedProcess};

#[derive(clap::Args)]
pub struct TopOptions {
    /// A process that is linked to the monitor. It needs no setting
    #[arg(value_parser = parse_pid)]
    pid: i32,
    /// Print one snapshot [default: a live view on a terminal, else text]
    #[arg(short, long, value_enum, ignore_case = true)]
    format: Option<TopFormat>,
    /// How often the live view reads the process
    #[arg(short, long, value_name = "TIME", default_value = "1s", value_parser = parse_interval)]
    interval: Duration,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum TopFormat {
    Text,
    Json,
}

fn parse_pid(text: &str) -> Result<i32, &'static str> {
    let pid = text.trim().parse().ok().filter(|&pid| pid > 0);
    pid.ok_or("expected a process id")
}

fn parse_interval(text: &str) -> Result<Duration, &'static str> {
    let range = Duration::from_millis(50)..=Duration::from_secs(3600);
    let interval = Some(parse_duration(text.trim())?).filter(|it| range.contains(it));
    interval.ok_or("the interval must be from 50ms to 1h")
}

pub fn run(options: &TopOptions) -> Result<()> {
    let target = WatchedProcess::open(options.pid)?;
    let first = target.read()?;
    let last = match options.format {
        Some(TopFormat::Json) => {
            return output::write(None, |out| write_json(out, &target, &first));
        }
        None if std::io::stdout().is_terminal() => {
            screen::watch(&target, &first, options.interval)?
        }
        _ => Some(Overview::new(&first, None)),
    };
    last.map_or(Ok(()), |overview| {
        output::write(None, |out| Ok(overview.write(out, &target)?))
    })
}

fn write_json(out: &mut dyn Write, target: &WatchedProcess, reading: &LedgerReading) -> Result<()> {
    #[derive(Serialize)]
    struct Inspected<'a> {
        #[serde(flatten)]
        snapshot: Snapshot<'a>,
        pid: i32,
        consistent: bool,
    }
    let inspected = Inspected {
        snapshot: reading.snapshot(),
        pid: target.pid,
        consistent: reading.is_consistent(),
    };
    serde_json::to_writer_pretty(&mut *out, &inspected)?;
    Ok(writeln!(out)?)
}
