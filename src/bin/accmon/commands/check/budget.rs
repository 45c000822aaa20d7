//! Budgets as they are typed: `gpu0=1.5GiB`, `+10%`, `1MiB/min`.

use accmon::internal::config::parse_size;

use crate::analysis::replay::saturated;

#[derive(Clone, Copy)]
pub enum Limit {
    Absolute(i64),
    /// So much, or so many percent, more than the baseline has.
    More(i64),
    PercentMore(f64),
    BytesPerSecond(f64),
}

#[derive(Clone)]
pub struct Budget {
    pub pool: Option<String>,
    pub limit: Limit,
}

impl Limit {
    pub fn is_relative(self) -> bool {
        matches!(self, Self::More(_) | Self::PercentMore(_))
    }
}

type Parsed<T> = Result<T, &'static str>;

fn budget(text: &str, number: fn(&str) -> Parsed<u64>) -> Parsed<Budget> {
    // A pool's name may have an equals sign in it.
    let (pool, limit) =
        (text.rsplit_once('=')).map_or((None, text), |(pool, limit)| (Some(pool), limit));
    let limit = limit.trim_start_matches('\u{feff}').trim();
    let limit = match (limit.strip_prefix('+'), limit.ends_with('%')) {
        (Some(more), true) => {
            let percent = more.trim_end_matches('%').trim().parse().ok();
            let percent = percent.filter(|percent: &f64| percent.is_finite() && *percent >= 0.0);
            Limit::PercentMore(percent.ok_or("expected a percentage, such as +2.5%")?)
        }
        (None, true) => return Err("a percentage is added to the baseline: write it as +10%"),
        (Some(more), false) => Limit::More(saturated(number(more)?)),
        (None, false) => Limit::Absolute(saturated(number(limit)?)),
    };
    Ok(Budget {
        pool: pool.map(String::from),
        limit,
    })
}

pub fn size(text: &str) -> Parsed<Budget> {
    budget(text, parse_size)
}

/// Only a relative one can suit every pool.
pub fn peak(text: &str) -> Parsed<Budget> {
    match text.contains(['=', '+', '%']) {
        true => size(text),
        false => Err("expected a pool and a size, such as gpu0=1.5GiB"),
    }
}

pub fn size_or_rate(text: &str) -> Parsed<Budget> {
    let Some((amount, unit)) = text
        .rsplit_once('/')
        .filter(|(_, unit)| !unit.contains('='))
    else {
        return size(text);
    };
    let seconds = match unit.trim().to_lowercase().as_str() {
        "s" | "sec" | "second" => 1.0,
        "min" | "minute" => 60.0,
        "h" | "hr" | "hour" => 3600.0,
        "d" | "day" => 86_400.0,
        _ => return Err("expected a rate per s, min, h or day, such as 1MiB/min"),
    };
    match size(amount)? {
        Budget {
            pool,
            limit: Limit::Absolute(bytes),
        } => Ok(Budget {
            pool,
            limit: Limit::BytesPerSecond(bytes as f64 / seconds),
        }),
        _ => Err("a rate cannot be relative to the baseline"),
    }
}

pub fn count(text: &str) -> Parsed<Budget> {
    budget(text, |text| {
        let is_whole = !text.contains(|c: char| c.is_alphabetic() || c == '.');
        parse_size(text)
            .ok()
            .filter(|_| is_whole)
            .ok_or("expected a whole number, such as 1,000")
    })
}
