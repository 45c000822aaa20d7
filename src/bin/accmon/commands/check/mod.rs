//! `accmon check`: budgets for CI.

mod budget;
mod measure;
mod verdict;

use std::path::PathBuf;
use std::process::ExitCode;

use accmon::internal::model::{Anomaly, PoolSnapshot};
use accmon::internal::views::text::number::Grouped;
use anyhow::{Result, anyhow, bail, ensure};

use super::inputs::Inputs;
use super::output::{self, say};
use crate::analysis::Analysis;
use crate::analysis::findings::shortcoming;
use crate::analysis::replay::saturated;
use crate::analysis::summary::Summary;
use budget::{Budget, Limit};
use measure::{Quantity, all_evictions};
use verdict::{Verdict, judge};

#[derive(clap::Args)]
pub struct CheckOptions {
    /// Recordings; several processes share each budget
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    budgets: Budgets,
    /// Judge a recording that leaves doubt by what it shows
    #[arg(long)]
    allow_incomplete: bool,
}

#[derive(clap::Args)]
#[group(required = true, multiple = true)]
struct Budgets {
    /// The most that a pool may hold at once, such as gpu0=1.5GiB
    #[arg(long, value_name = "POOL=SIZE", value_parser = budget::peak)]
    max_peak: Vec<Budget>,
    /// The most that may be kept to the end: in one pool, or in each but nurseries and drivers
    #[arg(long, value_name = "[POOL=]SIZE", value_parser = budget::size)]
    max_leak: Vec<Budget>,
    /// The most steady growth, such as 0, 64MiB or gpu0=1MiB/min: in one pool, or in each but nurseries
    #[arg(long, value_name = "[POOL=]SIZE[/TIME]", value_parser = budget::size_or_rate)]
    max_growth: Vec<Budget>,
    /// The most evictions: from one pool, or in all
    #[arg(long, value_name = "[POOL=]COUNT", value_parser = budget::count)]
    max_evictions: Vec<Budget>,
    /// An earlier run, which budgets such as +10% or gpu0=+64MiB add to; alone, it limits each peak
    #[arg(long, value_name = "FILE")]
    baseline: Vec<PathBuf>,
}

impl Budgets {
    fn list(&self) -> Result<Vec<(Quantity, Budget)>> {
        let kinds = [
            (Quantity::Peak, &self.max_peak),
            (Quantity::Leak, &self.max_leak),
            (Quantity::Growth, &self.max_growth),
            (Quantity::Evictions, &self.max_evictions),
        ];
        let mut list = Vec::new();
        for (quantity, budgets) in kinds {
            list.extend(budgets.iter().map(|budget| (quantity, budget.clone())));
        }
        if list.is_empty() {
            list.push((
                Quantity::Peak,
                Budget {
                    pool: None,
                    limit: Limit::More(0),
                },
            ));
        }
        match (
            list.iter().any(|(_, budget)| budget.limit.is_relative()),
            self.baseline.is_empty(),
        ) {
            (true, true) => bail!("a budget that begins with + needs --baseline FILE"),
            (false, false) => bail!("no budget uses the baseline: write one as +10% or +64MiB"),
            _ => Ok(list),
        }
    }
}

pub fn run(options: &CheckOptions) -> Result<ExitCode> {
    let budgets = options.budgets.list()?;
    let analyse = |files: &[PathBuf]| Inputs::open(files)?.analyse();
    let analysis = analyse(&options.files)?;
    let baseline = Some(&options.budgets.baseline[..]).filter(|files| !files.is_empty());
    let baseline = baseline.map(analyse).transpose()?;
    let (summary, baseline) = (analysis.summary(), baseline.as_ref().map(Analysis::summary));
    if baseline.as_ref().is_some_and(warn_of_gaps) && !options.allow_incomplete {
        bail!(
            "the baseline lacks events, so its figures may be too low; --allow-incomplete accepts that"
        );
    }
    let lacks_events = warn_of_gaps(&summary);

    let mut verdicts = Vec::new();
    for (quantity, budget) in &budgets {
        verdicts.extend(apply(*quantity, budget, &summary, baseline.as_ref())?);
    }
    for verdict in &mut verdicts {
        let missing = lacks_events.then(|| "events are missing".into());
        verdict.doubt = missing
            .or(verdict.doubt.take())
            .filter(|_| !options.allow_incomplete);
    }
    output::write(None, |out| {
        for verdict in &verdicts {
            match (verdict.is_over, &verdict.doubt) {
                (true, _) => writeln!(out, "OVER: {}", verdict.line)?,
                (false, Some(_)) => writeln!(out, "unproven: {}", verdict.line)?,
                (false, None) => writeln!(out, "ok: {}", verdict.line)?,
            }
            for culprit in verdict.culprits.iter().filter(|_| verdict.is_over) {
                writeln!(out, "  {culprit}")?;
            }
        }
        Ok(())
    })?;
    let is_over = verdicts.iter().any(|verdict| verdict.is_over);
    match verdicts.iter().find_map(|verdict| verdict.doubt.as_ref()) {
        Some(doubt) if !is_over => {
            bail!("the budgets cannot be vouched for: {doubt}. --allow-incomplete accepts that")
        }
        _ => Ok(ExitCode::from(u8::from(is_over))),
    }
}

/// Says whether a budget could have been passed unseen.
fn warn_of_gaps(summary: &Summary) -> bool {
    for file in &summary.recordings {
        if let Some(cause) = shortcoming(file) {
            say(format_args!("{} is incomplete: {cause}", file.file));
        }
        if file.passed_a_limit {
            say(format_args!(
                "{} may lack blocks: the program passed a limit of the monitor's",
                file.file
            ));
        }
    }
    let anomalies = &summary.snapshot.anomalies;
    for (kind, count) in anomalies.iter().filter(|&(_, count)| count != 0) {
        say(format_args!(
            "{}: {} ({})",
            kind.name(),
            Grouped(count),
            kind.meaning()
        ));
    }
    // What a file drops without having stopped was called after exit.
    let dropped_by_files = summary.recordings.iter().map(|file| file.dropped_events);
    summary.recordings.iter().any(|file| file.lacks_events())
        || anomalies[Anomaly::DroppedEvent]
            > saturated(dropped_by_files.fold(0, u64::saturating_add))
        || anomalies[Anomaly::Untracked] > 0
        || anomalies[Anomaly::InternalError] > 0
}

/// A verdict for each pool that the budget is for.
fn apply(
    quantity: Quantity,
    budget: &Budget,
    summary: &Summary,
    baseline: Option<&Summary>,
) -> Result<Vec<Verdict>> {
    let pools = &summary.snapshot.pools;
    let chosen: Vec<_> = match &budget.pool {
        Some(name) => vec![find(pools, name)?],
        None if quantity == Quantity::Evictions => {
            let earlier = baseline.map_or(0, |baseline| all_evictions(baseline).figure);
            return Ok(vec![judge(
                quantity,
                all_evictions(summary),
                budget.limit,
                earlier,
            )]);
        }
        None => (0..pools.len())
            .filter(|&index| quantity.applies_to(pools[index].name))
            .collect(),
    };
    ensure!(
        !chosen.is_empty(),
        "the recording has no pool to check for leaks, growth or peaks"
    );
    let verdict = |index: usize| {
        let earlier = baseline.and_then(|baseline| {
            let mut earlier = baseline.snapshot.pools.iter();
            let index = earlier.position(|pool| pool.name == pools[index].name)?;
            Some(quantity.measure(baseline, index).figure)
        });
        judge(
            quantity,
            quantity.measure(summary, index),
            budget.limit,
            earlier.unwrap_or(0),
        )
    };
    Ok(chosen.into_iter().map(verdict).collect())
}

fn find(pools: &[PoolSnapshot], name: &str) -> Result<usize> {
    const MOST_LISTED: usize = 20;
    let position = |name: &str| pools.iter().position(|pool| pool.name == name);
    let tidied = name.trim_start_matches('\u{feff}').trim();
    position(name).or_else(|| position(tidied)).ok_or_else(|| {
        let mut known: Vec<_> = (pools.iter().take(MOST_LISTED))
            .map(|pool| format!("{:?}", pool.name))
            .collect();
        known.extend((pools.len() > MOST_LISTED).then(|| "…".into()));
        let known = if known.is_empty() {
            "none".into()
        } else {
            known.join(", ")
        };
        anyhow!("unknown pool {tidied:?}; the recording has {known}")
    })
}
