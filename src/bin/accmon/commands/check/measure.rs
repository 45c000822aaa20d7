//! The figure that each kind of budget limits, and how sure it is.

use accmon::internal::model::text::Printable;
use accmon::internal::model::{Counter, PoolRole, PoolSnapshot, limits};
use accmon::internal::views::text::number::Size;

use crate::analysis::findings::{amount, counted, rate};
use crate::analysis::summary::{HolderShare, PoolAnswers, Summary, total};

const MOST_CULPRITS: usize = 5;

#[derive(Clone, Copy, PartialEq)]
pub enum Quantity {
    Peak,
    Leak,
    Growth,
    Evictions,
}

#[derive(Default)]
pub struct Measurement {
    /// The start of a sentence that the figure ends.
    pub subject: String,
    pub figure: i64,
    pub is_estimate: bool,
    pub bytes_per_second: Option<f64>,
    /// How high the true figure may be, and why that is not known.
    pub doubts: Vec<(i64, String)>,
    pub culprits: Vec<String>,
}

fn rows(pool: &PoolSnapshot, shares: &[HolderShare]) -> Vec<String> {
    let row = |share: &HolderShare| format!("{:>10}  {}", amount(pool, share.bytes), share.owner);
    shares.iter().take(MOST_CULPRITS).map(row).collect()
}

fn thrashers<'a>(pools: impl IntoIterator<Item = &'a PoolAnswers<'a>>) -> Vec<String> {
    let arrays = pools
        .into_iter()
        .flat_map(|answers| &answers.thrash)
        .take(MOST_CULPRITS);
    arrays
        .map(|array| format!("{:>10}  {}", counted(array.evictions, "time"), array.owner))
        .collect()
}

pub fn all_evictions(summary: &Summary) -> Measurement {
    Measurement {
        subject: "the run had".into(),
        figure: summary.snapshot.counters[Counter::Evictions],
        culprits: thrashers(&summary.answers),
        ..Measurement::default()
    }
}

impl Quantity {
    /// Whether a budget that names no pool is for this one.
    pub fn applies_to(self, pool: &str) -> bool {
        match PoolRole::of(pool) {
            PoolRole::Nursery(_) => false,
            PoolRole::Driver(_) => self != Self::Leak,
            _ => true,
        }
    }

    pub fn measure(self, summary: &Summary, index: usize) -> Measurement {
        let (pool, answers) = (&summary.snapshot.pools[index], &summary.answers[index]);
        let (verb, mut measurement) = match self {
            Self::Peak => ("peaked at", peak(summary, pool, answers)),
            Self::Leak => ("ended with", leak(pool, answers)),
            Self::Growth => ("grew steadily by", growth(pool, answers)),
            Self::Evictions => {
                let culprits = thrashers([answers]);
                (
                    "had",
                    Measurement {
                        figure: pool.evictions,
                        culprits,
                        ..Measurement::default()
                    },
                )
            }
        };
        measurement.subject = format!("{} {verb}", Printable(pool.name));
        let has_lost_pools = summary
            .recordings
            .iter()
            .any(|file| file.gap.is_some_and(|gap| gap.pools > 0));
        if has_lost_pools && matches!(self, Self::Peak | Self::Evictions) {
            let cause =
                "the past of some pools was lost in the recording's gap; raise ACCMON_RECORD_LIMIT";
            measurement.doubts.push((i64::MAX, cause.into()));
        }
        if pool.is_estimated && self != Self::Evictions {
            // Three standard deviations of a count of samples.
            let sample = limits::HEAP_SAMPLE_BYTES as f64;
            let error = 3.0 * ((measurement.figure as f64).max(sample) * sample).sqrt();
            let cause = "the estimate is too near the budget to tell; use --heap=exact";
            measurement.doubts.push((
                measurement.figure.saturating_add(error as i64),
                cause.into(),
            ));
            measurement.is_estimate = true;
        }
        measurement
    }
}

fn peak(summary: &Summary, pool: &PoolSnapshot, answers: &PoolAnswers) -> Measurement {
    let overlap = answers.peak_bytes_at_most.map(|most| {
        let cause = "the recordings do not show whether the processes held their memory at once; \
                     `accmon run` notes when a killed process ended";
        (most, format!("it may have reached {}: {cause}", Size(most)))
    });
    let forgotten = (
        summary.forgotten_peak_bytes,
        "there were too many pools to keep each one's past".into(),
    );
    Measurement {
        figure: answers.highest_bytes(pool),
        doubts: overlap.into_iter().chain([forgotten]).collect(),
        culprits: rows(pool, answers.at_highest()),
        ..Measurement::default()
    }
}

fn leak(pool: &PoolSnapshot, answers: &PoolAnswers) -> Measurement {
    let kept = answers.kept_to_the_end();
    let untested = &answers.left_to_ghc.untested;
    let doubt = untested.first().map(|first| {
        let cause = format!(
            "{} more ({}{}) was left for GHC to finalize at exit, and no major GC had tested whether the program \
             still kept it; call performMajorGC twice before main ends",
            Size(total(untested)),
            first.owner,
            if untested.len() > 1 { " and others" } else { "" },
        );
        (total(&kept).saturating_add(total(untested)), cause)
    });
    Measurement {
        figure: total(&kept),
        doubts: doubt.into_iter().collect(),
        culprits: rows(pool, &kept),
        ..Measurement::default()
    }
}

fn growth(pool: &PoolSnapshot, answers: &PoolAnswers) -> Measurement {
    let (gain, unjudged) = (answers.pool_growth.gain, answers.pool_growth.unjudged_bytes);
    let cause = format!(
        "it rose by {} in too few steps to tell a trend; run it for longer",
        Size(unjudged)
    );
    let culprits = answers.growth.iter().take(MOST_CULPRITS).map(|growth| {
        let rate = rate(&growth.gain).map_or(String::new(), |rate| format!(", {rate}"));
        format!(
            "{:>10}  {}{rate}",
            amount(pool, growth.gain.gained_bytes),
            growth.owner
        )
    });
    Measurement {
        figure: gain.gained_bytes,
        bytes_per_second: gain.bytes_per_second,
        doubts: vec![(gain.gained_bytes.saturating_add(unjudged), cause)],
        culprits: culprits.collect(),
        ..Measurement::default()
    }
}
