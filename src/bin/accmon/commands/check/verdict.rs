//! Holding a measurement to a limit.

use accmon::internal::views::text::number::{Grouped, Size};

use super::budget::Limit;
use super::measure::{Measurement, Quantity};
use crate::analysis::findings::counted;

pub struct Verdict {
    pub is_over: bool,
    /// Why a figure within the budget does not prove that it was kept.
    pub doubt: Option<String>,
    pub line: String,
    pub culprits: Vec<String>,
}

fn exact(bytes: i64) -> String {
    match bytes {
        ..1024 => counted(bytes, "byte"),
        _ => format!("{} ({} bytes)", Size(bytes), Grouped(bytes)),
    }
}

/// `baseline` is the same figure of the baseline, or 0 if that has no such pool.
pub fn judge(quantity: Quantity, measured: Measurement, limit: Limit, baseline: i64) -> Verdict {
    let (most, basis) = match limit {
        Limit::Absolute(most) => (most, None),
        Limit::More(more) => (baseline.saturating_add(more), Some(baseline)),
        Limit::PercentMore(percent) => (
            baseline.saturating_add((baseline as f64 * percent / 100.0) as i64),
            Some(baseline),
        ),
        Limit::BytesPerSecond(most) => return judge_rate(measured, most),
    };
    let show = |number| match quantity {
        Quantity::Evictions => Grouped(number).to_string(),
        _ => exact(number),
    };
    let figure = match quantity {
        Quantity::Evictions => counted(measured.figure, "eviction"),
        _ if measured.is_estimate => format!("an estimated {}", Size(measured.figure)),
        _ => exact(measured.figure),
    };
    let basis = basis.map_or(String::new(), |figure| {
        format!(", and the baseline's figure {}", show(figure))
    });
    let mut doubts = measured.doubts.into_iter();
    Verdict {
        is_over: measured.figure > most,
        doubt: doubts
            .find(|&(possible, _)| possible > most)
            .map(|(_, cause)| cause),
        line: format!(
            "{} {figure}; the budget is {}{basis}",
            measured.subject,
            show(most)
        ),
        culprits: measured.culprits,
    }
}

fn judge_rate(measured: Measurement, most: f64) -> Verdict {
    let show = |rate: f64| match rate {
        ..1024.0 if rate > 0.0 => format!("{}/h", Size((rate * 3600.0).round() as i64)),
        _ => format!("{}/s", Size(rate as i64)),
    };
    let (rate, line) = match (measured.figure, measured.bytes_per_second) {
        (0, _) => (0.0, show(0.0)),
        (_, Some(rate)) => (rate, show(rate)),
        (bytes, None) => (f64::INFINITY, format!("{} at once", Size(bytes))),
    };
    let estimated = if measured.is_estimate {
        "an estimated "
    } else {
        ""
    };
    // Sampling blurs an amount, and says nothing of how fast it came.
    let mut doubts = measured.doubts.into_iter().take(1);
    Verdict {
        is_over: rate > most,
        doubt: doubts
            .find(|&(possible, _)| possible > measured.figure)
            .map(|(_, cause)| cause),
        line: format!(
            "{} {estimated}{line}; the budget is {}",
            measured.subject,
            show(most)
        ),
        culprits: measured.culprits,
    }
}
