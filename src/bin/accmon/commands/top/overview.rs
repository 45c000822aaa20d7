//! One reading as rows for people, with rates since the one before. Its text is safe to print.

use std::io::{self, Write};
use std::time::Instant;

use accmon::internal::model::text::{Printable, UNLABELLED};
use accmon::internal::model::{Counter, Counters, Holding, PoolSnapshot};
use accmon::internal::views::text::number::{Grouped, Size};

use super::target::{LedgerReading, WatchedProcess};

const MOST_HOLDERS: usize = 500;
const MOST_HOLDERS_IN_TEXT: usize = 10;
const MOST_LEVELS: usize = 512;

pub const POOL_COLUMNS: [&str; 7] = [
    "live",
    "blocks",
    "peak",
    "growth/s",
    "allocated/s",
    "evictions/s",
    "pool",
];
pub const HOLDER_COLUMNS: [&str; 4] = ["live", "blocks", "growth/s", "holder"];
pub const INCONSISTENT: &str =
    "not consistent: the ledger changed while it was read, or is damaged";

pub struct Overview {
    time: Instant,
    counters: Counters,
    pub is_consistent: bool,
    /// In order of first use, so that rows keep their places.
    pub pools: Vec<PoolLine>,
    /// Copies, and misuse.
    pub notes: Vec<String>,
}

pub struct PoolLine {
    pub name: String,
    pub cells: [String; POOL_COLUMNS.len()],
    /// Live bytes at each reading, oldest first.
    pub levels: Vec<u64>,
    pub holders: Vec<HolderLine>,
    pub holder_count: usize,
    /// Live bytes, total bytes and evictions.
    figures: [i64; 3],
}

pub struct HolderLine {
    pub cells: [String; HOLDER_COLUMNS.len()],
    bytes: i64,
}

/// The seconds since the previous overview. With none there is no rate, which is not a rate of 0.
#[derive(Clone, Copy)]
struct RateInterval(Option<f64>);

impl RateInterval {
    fn rate(self, before: Option<i64>, now: i64, show: fn(i64) -> String) -> String {
        let rate = |(seconds, before): (f64, i64)| {
            (now.saturating_sub(before) as f64 / seconds).round() as i64
        };
        self.0.zip(before).map(rate).map_or("-".into(), show)
    }
}

fn size(bytes: i64) -> String {
    Size(bytes).to_string()
}

fn growth(bytes: i64) -> String {
    format!("{}{}", if bytes > 0 { "+" } else { "" }, Size(bytes))
}

fn count(number: i64) -> String {
    Grouped(number).to_string()
}

fn holder_name(holding: &Holding) -> String {
    match holding.site {
        Some(site) if holding.label == UNLABELLED => site.to_string(),
        Some(site) => format!("{} at {site}", Printable(holding.label)),
        None => Printable(holding.label).to_string(),
    }
}

impl PoolLine {
    fn new(pool: &PoolSnapshot, previous: Option<&Self>, span: RateInterval) -> Self {
        let figures = [pool.live_bytes, pool.total_bytes, pool.evictions];
        let rate = |at: usize, show| {
            span.rate(
                Some(previous.map_or(0, |it| it.figures[at])),
                figures[at],
                show,
            )
        };
        let holder = |holding: &Holding| {
            let name = holder_name(holding);
            let mut known = previous.iter().flat_map(|previous| &previous.holders);
            // One that was too small to be listed is unknown, not new.
            let is_new = previous.is_none_or(|it| it.holder_count == it.holders.len());
            let before = known.find(|row| row.cells[3] == name).map(|row| row.bytes);
            let rate = span.rate(before.or(is_new.then_some(0)), holding.bytes, growth);
            HolderLine {
                cells: [size(holding.bytes), count(holding.blocks), rate, name],
                bytes: holding.bytes,
            }
        };
        let earlier = previous.map_or(&[][..], |previous| &previous.levels);
        let mut levels = earlier[earlier.len().saturating_sub(MOST_LEVELS)..].to_vec();
        levels.push(pool.live_bytes.max(0) as u64);
        let estimated = if pool.is_estimated {
            " (estimated)"
        } else {
            ""
        };
        Self {
            name: pool.name.into(),
            cells: [
                size(pool.live_bytes),
                count(pool.live_blocks),
                size(pool.peak_bytes),
                rate(0, growth),
                rate(1, size),
                rate(2, count),
                format!("{}{estimated}", Printable(pool.name)),
            ],
            levels,
            holders: pool.holders.iter().take(MOST_HOLDERS).map(holder).collect(),
            holder_count: pool.holders.len(),
            figures,
        }
    }
}

impl Overview {
    pub fn new(reading: &LedgerReading, previous: Option<&Self>) -> Self {
        let snapshot = reading.snapshot();
        let span =
            RateInterval(previous.map(|previous| (reading.time - previous.time).as_secs_f64()));
        let known: rustc_hash::FxHashMap<_, _> = (previous.iter().flat_map(|it| &it.pools))
            .map(|row| (&*row.name, row))
            .collect();
        let row = |pool: &PoolSnapshot| PoolLine::new(pool, known.get(pool.name).copied(), span);
        let mut notes = Vec::new();
        for (counter, way) in [
            (Counter::CopiedToRemote, "to"),
            (Counter::CopiedFromRemote, "from"),
        ] {
            let (total, before) = (
                snapshot.counters[counter],
                previous.map(|it| it.counters[counter]),
            );
            if total != 0 {
                let rate = span.rate(before, total, size);
                notes.push(format!("copied {way} devices: {} ({rate}/s)", Size(total)));
            }
        }
        let anomalies = snapshot.anomalies.iter().filter(|&(_, count)| count != 0);
        notes.extend(anomalies.map(|(kind, count)| format!("{}: {}", kind.name(), Grouped(count))));
        Self {
            time: reading.time,
            counters: snapshot.counters,
            is_consistent: reading.is_consistent(),
            pools: snapshot.pools.iter().map(row).collect(),
            notes,
        }
    }

    pub fn write(&self, out: &mut dyn Write, target: &WatchedProcess) -> io::Result<()> {
        match self.is_consistent {
            true => writeln!(out, "{target}")?,
            false => writeln!(out, "{target}, {INCONSISTENT}")?,
        }
        if self.pools.is_empty() {
            writeln!(out, "It has reported no allocation.")?;
        }
        for pool in &self.pools {
            let [live, blocks, peak, .., name] = &pool.cells;
            writeln!(out, "\n{name}: {live} live, blocks {blocks}, peak {peak}")?;
            for holder in pool.holders.iter().take(MOST_HOLDERS_IN_TEXT) {
                let [live, blocks, _, name] = &holder.cells;
                writeln!(out, "{live:>12} {blocks:>11}  {name}")?;
            }
            if pool.holder_count > MOST_HOLDERS_IN_TEXT {
                let others = count((pool.holder_count - MOST_HOLDERS_IN_TEXT) as i64);
                writeln!(out, "  and {others} more, which --format json lists")?;
            }
        }
        self.notes
            .iter()
            .try_for_each(|note| writeln!(out, "{note}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pool(
        live_bytes: i64,
        total_bytes: i64,
        held: &[(&'static str, i64)],
    ) -> PoolSnapshot<'static> {
        let holding = |&(label, bytes)| Holding {
            label,
            site: None,
            bytes,
            blocks: 1,
        };
        PoolSnapshot {
            name: "gpu\x1b0",
            live_bytes,
            total_bytes,
            holders: held.iter().map(holding).collect(),
            ..PoolSnapshot::default()
        }
    }

    #[test]
    fn rates_need_two_readings() {
        let first = PoolLine::new(&pool(100, 100, &[("old", 100)]), None, RateInterval(None));
        assert_eq!(first.cells[3..], ["-", "-", "-", "gpu\\u{1b}0"]);
        let later = pool(300, 1100, &[("new", 240), ("old", 60)]);
        let second = PoolLine::new(&later, Some(&first), RateInterval(Some(2.0)));
        assert_eq!(second.cells[3..6], ["+100 B", "500 B", "0"]);
        let rates: Vec<_> = second.holders.iter().map(|row| &row.cells[2]).collect();
        assert_eq!(rates, ["+120 B", "-20 B"]);
        assert_eq!(second.levels, [100, 300]);
    }
}
