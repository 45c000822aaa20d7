//! `accmon check`: budgets for CI.

use std::path::PathBuf;
use std::process::ExitCode;

use accmon::internal::config::parse_size;
use accmon::internal::model::text::Printable;
use accmon::internal::model::{Anomaly, Counter, Holding, PoolRole, PoolSnapshot};
use accmon::internal::views::text::number::{Grouped, Size};
use anyhow::{Result, anyhow, bail};

use crate::analysis::findings::{counted, owner, shortcoming};
use crate::analysis::replay::saturated;
use crate::analysis::summary::{PoolAnswers, Summary};
use crate::commands::inputs::Inputs;
use crate::commands::output::{self, say};

const MOST_CULPRITS: usize = 5;

#[derive(clap::Args)]
pub struct Options {
    /// Recordings; several processes share each budget
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    budgets: Budgets,
    /// Judge a recording that lacks events by those that it has
    #[arg(long)]
    allow_incomplete: bool,
}

#[derive(clap::Args)]
#[group(required = true, multiple = true)]
struct Budgets {
    /// The most that a pool may hold at once, such as gpu0=1.5GiB
    #[arg(long, value_name = "POOL=SIZE", value_parser = pool_and_size)]
    max_peak: Vec<Budget>,
    /// The most that may be live at exit: in one pool, or in each but nurseries and drivers
    #[arg(long, value_name = "[POOL=]SIZE", value_parser = size)]
    max_leak: Vec<Budget>,
    /// The most evictions: from one pool, or in all
    #[arg(long, value_name = "[POOL=]COUNT", value_parser = count)]
    max_evictions: Vec<Budget>,
}

#[derive(Clone)]
struct Budget {
    pool: Option<String>,
    limit: i64,
}

fn budget(
    text: &str,
    parse: fn(&str) -> Result<u64, &'static str>,
) -> Result<Budget, &'static str> {
    // A pool's name may have an equals sign in it.
    let (pool, limit) =
        (text.rsplit_once('=')).map_or((None, text), |(pool, limit)| (Some(pool), limit));
    Ok(Budget {
        pool: pool.map(String::from),
        limit: saturated(parse(limit)?),
    })
}

fn size(text: &str) -> Result<Budget, &'static str> {
    budget(text, parse_size)
}

fn pool_and_size(text: &str) -> Result<Budget, &'static str> {
    match text.contains('=') {
        true => size(text),
        false => Err("expected a pool and a size, such as gpu0=1.5GiB"),
    }
}

fn count(text: &str) -> Result<Budget, &'static str> {
    budget(text, |text| {
        let is_whole = !text.contains(|c: char| c.is_alphabetic() || c == '.');
        parse_size(text)
            .ok()
            .filter(|_| is_whole)
            .ok_or("expected a whole number, such as 1,000")
    })
}

struct Verdict {
    is_over: bool,
    line: String,
    culprits: Vec<String>,
}

impl Verdict {
    fn on_bytes(subject: String, bytes: i64, limit: i64, holders: &[Holding]) -> Self {
        let exact = |bytes| match bytes {
            ..1024 => counted(bytes, "byte"),
            _ => format!("{} ({} bytes)", Size(bytes), Grouped(bytes)),
        };
        let describe =
            |held: &Holding| format!("{:>10}  {}", Size(held.bytes), owner(held.label, held.site));
        Self {
            is_over: bytes > limit,
            line: format!("{subject} {}; the budget is {}", exact(bytes), exact(limit)),
            culprits: holders.iter().take(MOST_CULPRITS).map(describe).collect(),
        }
    }

    fn on_evictions<'a>(
        subject: &str,
        (evictions, limit): (i64, i64),
        pools: impl IntoIterator<Item = &'a PoolAnswers<'a>>,
    ) -> Self {
        let thrash = pools.into_iter().flat_map(|answers| &answers.thrash);
        let culprits = thrash.take(MOST_CULPRITS).map(|array| {
            format!(
                "{:>10}  {}",
                counted(array.evictions, "time"),
                owner(array.label, array.site)
            )
        });
        let had = counted(evictions, "eviction");
        Self {
            is_over: evictions > limit,
            line: format!(
                "{} had {had}; the budget is {}",
                Printable(subject),
                Grouped(limit)
            ),
            culprits: culprits.collect(),
        }
    }
}

pub fn run(options: &Options) -> Result<ExitCode> {
    let analysis = Inputs::open(&options.files)?.analyse()?;
    let summary = analysis.summary();
    let lacks_events = warn_of_gaps(&summary);
    let verdicts = judge(&options.budgets, &summary)?;
    let is_over = verdicts.iter().any(|verdict| verdict.is_over);
    let is_unproven = lacks_events && !options.allow_incomplete;
    output::write(None, |out| {
        for verdict in &verdicts {
            let word = match (verdict.is_over, is_unproven) {
                (true, _) => "OVER",
                (false, true) => "unproven",
                (false, false) => "ok",
            };
            writeln!(out, "{word}: {}", verdict.line)?;
            for culprit in verdict.culprits.iter().filter(|_| verdict.is_over) {
                writeln!(out, "  {culprit}")?;
            }
        }
        Ok(())
    })?;
    if is_unproven && !is_over {
        bail!(
            "events are missing, so the budgets cannot be vouched for; --allow-incomplete accepts that"
        );
    }
    Ok(ExitCode::from(u8::from(is_over)))
}

/// Says whether a budget could have been passed unseen.
fn warn_of_gaps(summary: &Summary) -> bool {
    for file in &summary.recordings {
        if let Some(cause) = shortcoming(file) {
            say(format_args!("{} is incomplete: {cause}", file.file));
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
}

fn judge(budgets: &Budgets, summary: &Summary) -> Result<Vec<Verdict>> {
    let pools = &summary.snapshot.pools;
    let mut verdicts = Vec::new();
    for Budget { pool, limit } in &budgets.max_peak {
        let index = find(pools, pool.as_deref().unwrap_or_default())?;
        let (pool, answers) = (&pools[index], &summary.answers[index]);
        let holders =
            (answers.before_reset.as_ref()).map_or(&answers.at_peak, |highest| &highest.holders);
        let subject = format!("{} peaked at", Printable(pool.name));
        verdicts.push(Verdict::on_bytes(
            subject,
            answers.highest_bytes(pool),
            *limit,
            holders,
        ));
    }
    for Budget { pool, limit } in &budgets.max_leak {
        let can_leak = |pool: &&PoolSnapshot| {
            matches!(PoolRole::of(pool.name), PoolRole::Local | PoolRole::Device)
        };
        let chosen: Vec<_> = match pool {
            Some(name) => vec![&pools[find(pools, name)?]],
            None => pools.iter().filter(can_leak).collect(),
        };
        anyhow::ensure!(
            !chosen.is_empty(),
            "the recording has no pool to check for leaks"
        );
        verdicts.extend(chosen.into_iter().map(|pool| {
            let subject = format!("{} ended with", Printable(pool.name));
            Verdict::on_bytes(subject, pool.live_bytes, *limit, &pool.holders)
        }));
    }
    for Budget { pool, limit } in &budgets.max_evictions {
        verdicts.push(
            match pool.as_deref().map(|name| find(pools, name)).transpose()? {
                Some(index) => {
                    let PoolSnapshot {
                        name, evictions, ..
                    } = pools[index];
                    Verdict::on_evictions(name, (evictions, *limit), [&summary.answers[index]])
                }
                None => {
                    let evictions = summary.snapshot.counters[Counter::Evictions];
                    Verdict::on_evictions("the run", (evictions, *limit), &summary.answers)
                }
            },
        );
    }
    Ok(verdicts)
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
