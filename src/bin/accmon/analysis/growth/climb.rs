//! Finding a sustained rise in a history.
//!
//! A level is read in several ways: its lows, the troughs of its sawtooth and its highs, each
//! against the blocks and the bytes that were freed meanwhile. One reading that climbs is enough.

use super::Rise;
use super::history::Stretch;
use super::work::{Flow, Scope, Stamp};

/// The allocations that make a climb when nothing is freed between them.
pub const FEWEST_UNBROKEN: u64 = 12;
/// The share of a history that may be start-up, and is not held against what follows.
const START_UP: f64 = 0.15;
/// A gain must be this many times the deepest fall, or it may be noise or one more epoch.
const CLEARANCE: f64 = 4.0;

/// A rise over the stretches `first..=last`.
pub struct Climb {
    pub first: usize,
    pub last: usize,
    /// `None` if nothing was freed along the way.
    pub scope: Option<Scope>,
    /// The longest pause in it, as a share of its length.
    pub longest_wait: f64,
    pub gained_bytes: i64,
    gained_blocks: i64,
}

impl Climb {
    pub fn rise(&self, stretches: &[Stretch]) -> Rise {
        let span = &stretches[self.first..=self.last];
        let (first, last) = (&span[0], &span[span.len() - 1]);
        // With no fall, the ends are known to the byte.
        let (gained_bytes, gained_blocks, to_ns) =
            match span.windows(2).all(|pair| pair[0].high <= pair[1].low) {
                true => {
                    let blocks = last.blocks_at_high - first.blocks_at_low;
                    (last.high - first.low, blocks, last.end.time)
                }
                false => (self.gained_bytes, self.gained_blocks, last.begin_ns),
            };
        Rise {
            gained_bytes,
            gained_blocks,
            from_ns: first.begin_ns,
            to_ns,
            is_unbroken: self.scope.is_none(),
        }
    }
}

#[derive(Clone, Copy)]
struct Reading {
    stretch: usize,
    clock: f64,
    bytes: f64,
    blocks: i64,
}

#[derive(Clone, Copy, PartialEq)]
enum Edge {
    Lows,
    Troughs,
    Highs,
}

/// The most telling first.
pub fn climbs(start: &Stamp, stretches: &[Stretch]) -> Vec<Climb> {
    let Some(last) = stretches.last() else {
        return Vec::new();
    };
    let frees = |scope| (last.end.work(scope).freed).since(&start.work(scope).freed);
    let scope = match frees(Scope::Pool).blocks {
        ..4.0 => Scope::Process,
        _ => Scope::Pool,
    };
    let clocks: [fn(&Flow) -> f64; 2] = [|freed| freed.blocks, |freed| freed.bytes];
    let mut climbs = Vec::new();
    for clock in clocks {
        let clock = |stamp: &Stamp| clock(&stamp.work(scope).freed);
        let (lows, highs) = readings(start, stretches, clock);
        let (by_two, by_four) = (lowest_of(&lows, 2), lowest_of(&lows, 4));
        let (troughs, wide_troughs) = (troughs(&lows), troughs(&by_two));
        for (edge, series) in [
            (Edge::Lows, lows),
            (Edge::Troughs, troughs),
            (Edge::Lows, by_two),
            (Edge::Troughs, wide_troughs),
            (Edge::Lows, by_four),
            (Edge::Highs, highs),
        ] {
            climbs.extend(climb_amid_work(edge, series, stretches, scope));
        }
    }
    climbs.extend(unbroken_climb(stretches));
    climbs
}

fn readings(
    start: &Stamp,
    stretches: &[Stretch],
    clock: impl Fn(&Stamp) -> f64,
) -> (Vec<Reading>, Vec<Reading>) {
    let begins = std::iter::once(start).chain(stretches.iter().map(|stretch| &stretch.end));
    let both = |(index, (stretch, begin)): (usize, (&Stretch, &Stamp))| {
        let reading = |stamp, bytes: i64, blocks| Reading {
            stretch: index,
            clock: clock(stamp),
            bytes: bytes as f64,
            blocks,
        };
        let begin = match stretch.allocations {
            1 => &stretch.end,
            _ => begin,
        };
        (
            reading(begin, stretch.low, stretch.blocks_at_low),
            reading(&stretch.end, stretch.high, stretch.blocks_at_high),
        )
    };
    stretches.iter().zip(begins).enumerate().map(both).unzip()
}

fn lowest_of(series: &[Reading], width: usize) -> Vec<Reading> {
    let lowest =
        |group: &[Reading]| (group.iter().copied()).min_by(|a, b| a.bytes.total_cmp(&b.bytes));
    series.chunks_exact(width).filter_map(lowest).collect()
}

fn troughs(series: &[Reading]) -> Vec<Reading> {
    let is_trough =
        |three: &&[Reading]| three[1].bytes < three[0].bytes && three[1].bytes <= three[2].bytes;
    let troughs = series.windows(3).filter(is_trough);
    troughs.map(|three| three[1]).collect()
}

fn deepest_fall(levels: impl Iterator<Item = f64>) -> f64 {
    let fall = |(top, fall): (f64, f64), level: f64| (top.max(level), fall.max(top - level));
    levels.fold((f64::MIN, 0.0), fall).1
}

/// The level at a share of the way along the series' clock.
fn level_at(series: &[Reading], share: f64) -> f64 {
    let (first, last) = (series[0], series[series.len() - 1]);
    let clock = first.clock + share * (last.clock - first.clock);
    let pair = series.windows(2).find(|pair| pair[1].clock >= clock);
    pair.map_or(last.bytes, |pair| {
        let part = (clock - pair[0].clock) / (pair[1].clock - pair[0].clock);
        pair[0].bytes + part * (pair[1].bytes - pair[0].bytes)
    })
}

/// Where start-up ends.
fn settled(series: &[Reading]) -> usize {
    let (first, last) = (series[0].clock, series[series.len() - 1].clock);
    let clock = first + START_UP * (last - first);
    let later = series.partition_point(|reading| reading.clock <= clock);
    later.saturating_sub(1)
}

/// Cuts the series where it first comes within a hundredth of its top.
fn cut_at_top(series: &mut Vec<Reading>) -> Option<()> {
    let top = series
        .iter()
        .map(|reading| reading.bytes)
        .reduce(f64::max)?;
    series.truncate(series.iter().position(|reading| reading.bytes == top)? + 1);
    let near = top - (top - series[settled(series)].bytes) / 100.0;
    series.truncate(series.iter().position(|reading| reading.bytes >= near)? + 1);
    Some(())
}

/// The places where the series passes all earlier readings by more than a trifle.
fn records(series: &[Reading]) -> Vec<usize> {
    let gain = series[series.len() - 1].bytes - series[0].bytes;
    let least = gain / (8 * series.len()) as f64;
    let mut top = series[0].bytes;
    let is_record = |&index: &usize| {
        let is_record = series[index].bytes > top + least;
        top = top.max(series[index].bytes);
        is_record
    };
    (1..series.len()).filter(is_record).collect()
}

/// How often in a row, up to its end, the series rose by a large factor.
fn doublings(series: &[Reading]) -> usize {
    let changes = series
        .windows(2)
        .rev()
        .filter(|pair| pair[0].bytes != pair[1].bytes);
    changes
        .take_while(|pair| pair[1].bytes >= 1.4 * pair[0].bytes && pair[0].bytes > 0.0)
        .count()
}

/// A cache that is nearly full still creeps upwards, but ever more slowly.
fn keeps_pace(series: &[Reading], records: usize) -> bool {
    let rate = |from, to| (level_at(series, to) - level_at(series, from)) / (to - from);
    // Rare jumps come unevenly by chance.
    let least = if records < 12 { 0.25 } else { 0.55 };
    rate(0.5, 1.0) >= least * rate(START_UP, 0.5)
        || records >= 12 && rate(0.75, 1.0) >= 0.9 * rate(0.5, 0.75) && rate(0.5, 0.75) > 0.0
}

fn climb_amid_work(
    edge: Edge,
    mut series: Vec<Reading>,
    stretches: &[Stretch],
    scope: Scope,
) -> Option<Climb> {
    // What is allocated with no free between is one step.
    series.dedup_by(|later, kept| {
        let is_same_step = later.clock == kept.clock;
        if is_same_step && (edge != Edge::Lows || later.bytes > kept.bytes && kept.stretch == 0) {
            *kept = Reading {
                stretch: later.stretch,
                ..*later
            };
        }
        is_same_step
    });
    cut_at_top(&mut series)?;
    let body = &series[settled(&series)..];
    let (base, top) = (body[0], body[body.len() - 1]);
    let span = &stretches[series[0].stretch..=top.stretch];
    let allocations = span.iter().map(|stretch| stretch.allocations).sum::<u64>();
    let freed = |stretch: &Stretch| stretch.end.work(scope).freed;
    let frees = freed(&span[span.len() - 1]).since(&freed(&span[0])).blocks;
    let is_few_steps = allocations < 8 && frees < 10.0 * allocations as f64;

    let (gain, fall) = (
        top.bytes - base.bytes,
        deepest_fall(body.iter().map(|it| it.bytes)),
    );
    if is_few_steps || gain <= 0.0 || gain < CLEARANCE * fall {
        return None;
    }
    let late_records = records(body).len();
    let swing = stretches[top.stretch].high - stretches[top.stretch].low;
    // More blocks make a better case than larger ones, which sizes drawn at random can mimic.
    let is_sustained = match edge != Edge::Highs && top.blocks - base.blocks >= 3 {
        true if gain >= swing as f64 / 4.0 || edge == Edge::Troughs && fall == 0.0 => {
            late_records >= 3
        }
        true => late_records >= 8,
        false => late_records >= if fall == 0.0 { 9 } else { 16 },
    };
    if doublings(&series) < 4 && !(is_sustained && keeps_pace(&series, late_records)) {
        return None;
    }

    let climb = &series[foot(&series)..];
    let mut times: Vec<_> = records(climb).iter().map(|&at| climb[at].clock).collect();
    times.insert(0, climb[0].clock);
    let waits = times.windows(2).map(|pair| pair[1] - pair[0]);
    Some(Climb {
        first: climb[0].stretch,
        last: top.stretch,
        scope: Some(scope),
        longest_wait: waits.fold(0.0, f64::max) / (top.clock - climb[0].clock),
        gained_bytes: (top.bytes - climb[0].bytes) as i64,
        gained_blocks: top.blocks - climb[0].blocks,
    })
}

/// Where the climb begins: after any flat stretch, and after a start-up that was far steeper.
fn foot(series: &[Reading]) -> usize {
    let settled = settled(series);
    let (base, top) = (series[settled], series[series.len() - 1]);
    let near = base.bytes + (top.bytes - base.bytes) / 100.0;
    let flat_to = series.iter().rposition(|reading| reading.bytes <= near);
    if let Some(end) = flat_to.filter(|&end| end > settled + 1 && end + 1 < series.len()) {
        return end;
    }
    let largest_step = (series[settled..].windows(2)).map(|pair| pair[1].bytes - pair[0].bytes);
    let largest_step = largest_step.fold(0.0, f64::max);
    let is_alike =
        |pair: &&[Reading]| (0.0..=2.0 * largest_step).contains(&(pair[1].bytes - pair[0].bytes));
    settled
        - series[..=settled]
            .windows(2)
            .rev()
            .take_while(is_alike)
            .count()
}

/// A last run of allocations with next to no frees in the pool: a load, or a leak in its purest form.
fn unbroken_climb(stretches: &[Stretch]) -> Option<Climb> {
    let top = stretches.iter().map(|stretch| stretch.high).max()?;
    let last = stretches
        .iter()
        .position(|it| it.high >= top - top / 1000)?;
    let freed = |index: usize| stretches[index].end.pool.freed;
    let is_unbroken = |&first: &usize| {
        let gain = (stretches[last].high - stretches[first].low) as f64;
        stretches[first].high <= stretches[first + 1].low
            && freed(last).since(&freed(first)).bytes <= gain / 10.0
    };
    let first = (0..last).rev().take_while(is_unbroken).last()?;
    let span = &stretches[first..=last];
    let gained_bytes = stretches[last].high - stretches[first].low;
    let is_part = |stretch: &&Stretch| {
        let step = (stretch.high - stretch.low) / stretch.allocations as i64;
        step >= gained_bytes / 1000 / span.len() as i64 / stretch.allocations as i64
    };
    let steps: u64 = span.iter().filter(is_part).map(|it| it.allocations).sum();
    let earlier = stretches[..=first].iter().map(|stretch| stretch.low as f64);
    let frees = freed(last).since(&freed(first)).blocks;
    let is_climb = steps >= FEWEST_UNBROKEN
        && frees < (steps as f64 / 2.0).min(8.0)
        && gained_bytes as f64 > CLEARANCE * deepest_fall(earlier);
    is_climb.then_some(Climb {
        first,
        last,
        scope: None,
        longest_wait: 0.0,
        gained_bytes,
        gained_blocks: stretches[last].blocks_at_high - stretches[first].blocks_at_low,
    })
}
