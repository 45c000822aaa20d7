//! `accmon diff`: what changed between two runs, or between two marks of one.

mod marks;

use std::io::Write;
use std::path::{Path, PathBuf};

use accmon::internal::model::text::Printable;
use accmon::internal::model::{Anomalies, Counters, Holding, PoolSnapshot, Snapshot};
use accmon::internal::views::text::number::{Grouped, Size};
use anyhow::{Context, Result};
use serde_derive::Serialize;

use crate::analysis::findings::{counted, owner, shortcoming};
use crate::analysis::summary::{HolderShare, Summary};
use crate::commands::inputs::{Input, Inputs};
use crate::commands::output::{self, say};
use crate::read::Ending;
use crate::render::json::write_pretty;
pub use marks::replay_to_marks;

#[derive(clap::Args)]
pub struct DiffOptions {
    /// The earlier run, or the one that has the marks
    file: PathBuf,
    /// The later run
    #[arg(required_unless_present_any = ["from", "to"], conflicts_with_all = ["from", "to"])]
    other: Option<PathBuf>,
    /// The earlier mark; NAME#3 is the third of that name [default: the start]
    #[arg(long, value_name = "MARK")]
    from: Option<String>,
    /// The later mark [default: the end]
    #[arg(long, value_name = "MARK")]
    to: Option<String>,
    #[arg(short, long, value_enum, ignore_case = true, default_value = "text")]
    format: DiffFormat,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum DiffFormat {
    Text,
    Json,
}

struct Difference<'a> {
    from: String,
    to: String,
    change: Snapshot<'a>,
    /// Of two runs: the change in who held each of `change`'s pools at its peak.
    at_peak: Option<Snapshot<'a>>,
    complete: bool,
}

pub fn run(options: &DiffOptions) -> Result<()> {
    let show = |difference: Difference| {
        output::write(None, |out| match options.format {
            DiffFormat::Text => difference.write_text(out),
            DiffFormat::Json => difference.write_json(out),
        })
    };
    match &options.other {
        Some(other) => between_runs(&options.file, other, show),
        None => between_marks(options, show),
    }
}

fn since<'a>(later: &Snapshot<'a>, earlier: &Snapshot<'a>) -> Result<Snapshot<'a>> {
    later.since(earlier).context("out of memory")
}

fn between_runs(
    earlier: &Path,
    later: &Path,
    show: impl Fn(Difference) -> Result<()>,
) -> Result<()> {
    fn at_peak<'a>(summary: &Summary<'a>) -> Snapshot<'a> {
        let mut snapshot = summary.snapshot.clone();
        for (pool, answers) in snapshot.pools.iter_mut().zip(&summary.answers) {
            pool.holders = answers.at_peak.iter().map(HolderShare::holding).collect();
        }
        snapshot
    }
    let analyse = |path: &Path| Inputs::open(&[path.into()])?.analyse();
    let (earlier, later) = (analyse(earlier)?, analyse(later)?);
    let (earlier, later) = (earlier.summary(), later.summary());
    for file in earlier.recordings.iter().chain(&later.recordings) {
        if let Some(cause) = shortcoming(file) {
            say(format_args!("{} is incomplete: {cause}", file.file));
        }
    }
    show(Difference {
        from: earlier.recordings[0].file.into(),
        to: later.recordings[0].file.into(),
        change: since(&later.snapshot, &earlier.snapshot)?,
        at_peak: Some(since(&at_peak(&later), &at_peak(&earlier))?),
        complete: earlier.complete && later.complete,
    })
}

fn between_marks(options: &DiffOptions, show: impl Fn(Difference) -> Result<()>) -> Result<()> {
    let input = Input::open(&options.file)?;
    let (outcome, from, to) =
        replay_to_marks(&input, options.from.as_deref(), options.to.as_deref())?;
    let is_whole = outcome.ending == Ending::Exited && outcome.header.stop.is_none();
    if !is_whole {
        say(format_args!("{} is incomplete", input.name));
    }
    let name = |mark: &Option<String>, end| Printable(mark.as_deref().unwrap_or(end)).to_string();
    show(Difference {
        from: name(&options.from, "the start"),
        to: name(&options.to, "the end"),
        change: since(&to.snapshot(&outcome.names), &from.snapshot(&outcome.names))?,
        at_peak: None,
        complete: is_whole,
    })
}

fn signed(number: i64, shown: impl std::fmt::Display) -> String {
    format!("{}{shown}", if number > 0 { "+" } else { "" })
}

fn size(bytes: i64) -> String {
    signed(bytes, Size(bytes))
}

/// The largest changes first, whichever way they go.
fn write_holders(out: &mut dyn Write, heading: &str, holders: &[Holding]) -> Result<()> {
    const MOST_ROWS: usize = 20;
    let mut holders = holders.to_vec();
    holders.sort_by_key(|held| std::cmp::Reverse(held.bytes.unsigned_abs()));
    if !holders.is_empty() {
        writeln!(out, "  {heading}:")?;
    }
    for held in holders.iter().take(MOST_ROWS) {
        let (blocks, owner) = (
            signed(held.blocks, Grouped(held.blocks)),
            owner(held.label, held.site),
        );
        writeln!(
            out,
            "  {:>12} {blocks:>8} blocks  {owner}",
            size(held.bytes)
        )?;
    }
    if holders.len() > MOST_ROWS {
        writeln!(
            out,
            "    and {}, which the JSON lists",
            counted(holders.len() - MOST_ROWS, "other")
        )?;
    }
    Ok(())
}

impl Difference<'_> {
    fn at_peak(&self, pool: usize) -> Option<&[Holding<'_>]> {
        self.at_peak
            .as_ref()
            .map(|change| &change.pools[pool].holders[..])
    }

    fn write_text(&self, out: &mut dyn Write) -> Result<()> {
        writeln!(out, "From {} to {}", self.from, self.to)?;
        let mut is_same = true;
        for (index, pool) in self.change.pools.iter().enumerate() {
            let at_peak = self.at_peak(index).unwrap_or_default();
            if *pool
                == (PoolSnapshot {
                    name: pool.name,
                    is_estimated: pool.is_estimated,
                    ..PoolSnapshot::default()
                })
                && at_peak.is_empty()
            {
                continue;
            }
            is_same = false;
            let [live, peak, total] =
                [pool.live_bytes, pool.peak_bytes, pool.total_bytes].map(size);
            let (name, evictions) = (
                Printable(pool.name),
                signed(pool.evictions, Grouped(pool.evictions)),
            );
            writeln!(
                out,
                "\n{name}{}: live {live}, peak {peak}, allocated {total}, evictions {evictions}",
                if pool.is_estimated {
                    " (estimated)"
                } else {
                    ""
                }
            )?;
            write_holders(out, "at the peak", at_peak)?;
            write_holders(out, "live", &pool.holders)?;
        }
        let counters = (self.change.counters.iter()).map(|(kind, change)| (change, kind.meaning()));
        let anomalies =
            (self.change.anomalies.iter()).map(|(kind, change)| (change, kind.meaning()));
        let mut gap = "\n";
        for (change, meaning) in counters.chain(anomalies).filter(|&(change, _)| change != 0) {
            writeln!(
                out,
                "{gap}{:>18} {meaning}",
                signed(change, Grouped(change))
            )?;
            (gap, is_same) = ("", false);
        }
        if is_same {
            writeln!(out, "\nNothing changed.")?;
        }
        Ok(())
    }

    fn write_json(&self, out: &mut dyn Write) -> Result<()> {
        let pool = |(index, change)| PoolDifference {
            change,
            at_peak: self.at_peak(index),
        };
        let difference = DifferenceJson {
            format: 1,
            from: &self.from,
            to: &self.to,
            complete: self.complete,
            counters: self.change.counters,
            pools: self.change.pools.iter().enumerate().map(pool).collect(),
            anomalies: self.change.anomalies,
        };
        write_pretty(out, &difference)
    }
}

#[derive(Serialize)]
struct PoolDifference<'a> {
    #[serde(flatten)]
    change: &'a PoolSnapshot<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    at_peak: Option<&'a [Holding<'a>]>,
}

#[derive(Serialize)]
struct DifferenceJson<'a> {
    format: u32,
    from: &'a str,
    to: &'a str,
    complete: bool,
    counters: Counters,
    pools: Vec<PoolDifference<'a>>,
    anomalies: Anomalies,
}
