//! A history as a series of levels against a clock, and what can be measured of such a series.

use super::history::Stretch;
use super::work::WorkStamp;

/// The share of a history that may be start-up, and is not held against what follows.
pub const START_UP: f64 = 0.15;

#[derive(Clone, Copy)]
pub struct Reading {
    pub stretch: usize,
    pub clock: f64,
    pub bytes: f64,
    pub blocks: i64,
}

/// A stretch with no free in it, or a last one that has just begun, may have missed the bottom of
/// a step, and is left out.
pub fn lows(
    start: &WorkStamp,
    stretches: &[Stretch],
    clock: impl Fn(&WorkStamp) -> f64,
) -> Vec<Reading> {
    let whole = match stretches {
        [.., before, last] if 2 * last.allocations <= before.allocations => stretches.len() - 1,
        _ => stretches.len(),
    };
    let has_free = |index: usize| clock(&stretches[index].end) > clock(&stretches[index - 1].end);
    let is_telling = |&index: &usize| has_free(index.max(1).min(stretches.len() - 1));
    let reading = |index: usize| {
        let stretch = &stretches[index];
        let begin = match (stretch.allocations, index) {
            (1, _) => &stretch.end,
            (_, 0) => start,
            _ => &stretches[index - 1].end,
        };
        Reading {
            stretch: index,
            clock: clock(begin),
            bytes: stretch.low as f64,
            blocks: stretch.blocks_at_low,
        }
    };
    match stretches.len() {
        ..2 => Vec::new(),
        _ => (0..whole).filter(is_telling).map(reading).collect(),
    }
}

/// One for each run of allocations that no free divides.
pub fn highs(stretches: &[Stretch], clock: impl Fn(&WorkStamp) -> f64) -> Vec<Reading> {
    let reading = |(index, stretch): (usize, &Stretch)| Reading {
        stretch: index,
        clock: clock(&stretch.end),
        bytes: stretch.high as f64,
        blocks: stretch.blocks_at_high,
    };
    let all: Vec<_> = stretches.iter().enumerate().map(reading).collect();
    let runs = all.chunk_by(|earlier, later| earlier.clock == later.clock);
    runs.filter_map(|run| run.iter().copied().max_by(by_level))
        .collect()
}

fn by_level(one: &Reading, other: &Reading) -> std::cmp::Ordering {
    one.bytes.total_cmp(&other.bytes)
}

pub fn lowest_of(series: &[Reading], width: usize) -> Vec<Reading> {
    let lowest = |group: &[Reading]| group.iter().copied().min_by(by_level);
    series.chunks_exact(width).filter_map(lowest).collect()
}

pub fn troughs(series: &[Reading]) -> Vec<Reading> {
    let is_trough =
        |three: &&[Reading]| three[1].bytes < three[0].bytes && three[1].bytes <= three[2].bytes;
    series
        .windows(3)
        .filter(is_trough)
        .map(|three| three[1])
        .collect()
}

/// Up to its top, with each reading lowered to the least of those after it.
pub fn floor(series: &[Reading]) -> Vec<Reading> {
    let mut floor = to_top(series).to_vec();
    for index in (1..floor.len()).rev() {
        floor[index - 1].bytes = floor[index - 1].bytes.min(floor[index].bytes);
    }
    floor
}

fn to_top(series: &[Reading]) -> &[Reading] {
    let top = series
        .iter()
        .enumerate()
        .rev()
        .max_by(|one, other| by_level(one.1, other.1));
    top.map_or(series, |(index, _)| &series[..=index])
}

/// Up to where it first comes within a hundredth of its top.
pub fn to_near_top(series: &[Reading]) -> Option<&[Reading]> {
    let series = to_top(series);
    let top = series.last()?.bytes;
    let near = top - (top - series[settled(series)].bytes) / 100.0;
    Some(&series[..=series.iter().position(|reading| reading.bytes >= near)?])
}

/// Where start-up ends.
pub fn settled(series: &[Reading]) -> usize {
    let (first, last) = (series[0].clock, series[series.len() - 1].clock);
    let clock = first + START_UP * (last - first);
    series
        .partition_point(|reading| reading.clock <= clock)
        .saturating_sub(1)
}

pub fn deepest_fall(levels: impl Iterator<Item = f64>) -> f64 {
    let fall = |(top, fall): (f64, f64), level: f64| (top.max(level), fall.max(top - level));
    levels.fold((f64::MIN, 0.0), fall).1
}

/// The level at a share of the way along the series' clock.
pub fn level_at(series: &[Reading], share: f64) -> f64 {
    let (first, last) = (series[0], series[series.len() - 1]);
    let clock = first.clock + share * (last.clock - first.clock);
    let pair = series.windows(2).find(|pair| pair[1].clock > clock);
    pair.map_or(last.bytes, |pair| {
        let part = (clock - pair[0].clock) / (pair[1].clock - pair[0].clock);
        pair[0].bytes + part * (pair[1].bytes - pair[0].bytes)
    })
}

/// The readings that pass all earlier ones by more than a trifle.
pub fn records(series: &[Reading]) -> Vec<Reading> {
    let gain = series[series.len() - 1].bytes - series[0].bytes;
    let least = gain / (8 * series.len()) as f64;
    let mut top = series[0].bytes;
    let is_record = |reading: &Reading| {
        let is_record = reading.bytes > top + least;
        top = top.max(reading.bytes);
        is_record
    };
    series[1..].iter().copied().filter(is_record).collect()
}
