//! Finding a sustained rise in a history.
//!
//! A level is read in several ways: its lows, the troughs of its sawtooth and its highs, each
//! against the blocks and the bytes that were freed meanwhile. One reading that climbs is enough.

use super::Rise;
use super::history::Stretch;
use super::readings::{
    Reading, START_UP, deepest_fall, floor, highs, level_at, lowest_of, lows, records, settled,
    to_near_top, troughs,
};
use super::work::{Flow, Scope, WorkStamp};

/// The allocations that make a climb when nothing is freed between them.
pub const FEWEST_UNBROKEN: u64 = 12;
/// With fewer rises than this, a climb must be spread over much other work.
const FEWEST_STEPS: usize = 8;
/// A gain must be this many times the deepest fall, or it may be noise or one more epoch.
const CLEARANCE: f64 = 4.0;

/// A shorter time may be mostly the scheduler's doing.
const LONG_NS: u64 = 200_000_000;

/// A rise over the stretches `first..=last`.
pub struct Climb {
    pub first: usize,
    pub last: usize,
    /// `None` if little or nothing was freed along the way.
    pub scope: Option<Scope>,
    /// The longest pause in it, as a share of its length.
    pub longest_wait: f64,
    pub gained_bytes: i64,
    gained_blocks: i64,
}

impl Climb {
    fn along(series: &[Reading], scope: Scope) -> Self {
        let (foot, top) = (series[0], series[series.len() - 1]);
        let rises: Vec<_> = [foot].into_iter().chain(records(series)).collect();
        let waits = rises.windows(2).map(|pair| pair[1].clock - pair[0].clock);
        Self {
            first: foot.stretch,
            last: top.stretch,
            scope: Some(scope),
            longest_wait: waits.fold(0.0, f64::max) / (top.clock - foot.clock),
            gained_bytes: (top.bytes - foot.bytes) as i64,
            gained_blocks: top.blocks - foot.blocks,
        }
    }

    /// One that no clock of frees measures: from the first stretch's low to the last one's high.
    fn across(stretches: &[Stretch], first: usize, last: usize) -> Self {
        let (foot, top) = (&stretches[first], &stretches[last]);
        Self {
            first,
            last,
            scope: None,
            longest_wait: 0.0,
            gained_bytes: top.high - foot.low,
            gained_blocks: top.blocks_at_high - foot.blocks_at_low,
        }
    }

    pub fn rise(&self, stretches: &[Stretch]) -> Rise {
        let first = &stretches[self.first];
        let rising = stretches[self.first..]
            .windows(2)
            .take_while(|pair| pair[0].high <= pair[1].low);
        let mut rise = Rise {
            gained_bytes: self.gained_bytes,
            gained_blocks: self.gained_blocks,
            from_ns: first.begin_ns,
            to_ns: stretches[self.last].begin_ns,
            is_unbroken: self.scope.is_none(),
            follows_work: first.end.pool.freed.bytes > self.gained_bytes as f64,
        };
        // With no fall, the ends are known to the byte.
        if let Some(last) = Some(self.first + rising.count()).filter(|&last| last >= self.last) {
            rise.gained_bytes = stretches[last].high - first.low;
            rise.gained_blocks = stretches[last].blocks_at_high - first.blocks_at_low;
            rise.to_ns = stretches[last].end.time;
        }
        rise
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Edge {
    Lows,
    Troughs,
    Highs,
}

/// The finest reading that climbs amid other work, and then any climb with few frees or none.
pub fn climbs(start: &WorkStamp, stretches: &[Stretch]) -> impl Iterator<Item = Climb> + use<> {
    let frees = stretches
        .last()
        .map(|last| last.end.pool.freed.since(&start.pool.freed).blocks);
    let scope = if frees < Some(4.0) {
        Scope::Process
    } else {
        Scope::Pool
    };
    let clocks: [fn(&Flow) -> f64; 2] = [|freed| freed.blocks, |freed| freed.bytes];
    let amid_work = clocks.into_iter().find_map(|clock| {
        let clock = |stamp: &WorkStamp| clock(&stamp.work(scope).freed);
        let (lows, highs) = (lows(start, stretches, clock), highs(stretches, clock));
        let (by_two, by_four) = (lowest_of(&lows, 2), lowest_of(&lows, 4));
        let steady = |edge, series: &[Reading]| steady_climb(edge, series, stretches, scope);
        (steady(Edge::Lows, &lows))
            .or_else(|| steady(Edge::Troughs, &troughs(&lows)))
            .or_else(|| steady(Edge::Lows, &by_two))
            .or_else(|| steady(Edge::Troughs, &troughs(&by_two)))
            .or_else(|| steady(Edge::Lows, &by_four))
            .or_else(|| steady(Edge::Highs, &highs))
            .or_else(|| doubling_climb(&highs, stretches, scope))
    });
    (amid_work.into_iter())
        .chain(thinly_freed_climb(stretches))
        .chain(unbroken_climb(stretches))
}

/// Whether the series rose in nearly every one of a handful of steps.
fn is_a_few_steps(series: &[Reading], rises: usize, stretches: &[Stretch], scope: Scope) -> bool {
    let span = &stretches[series[0].stretch..=series[series.len() - 1].stretch];
    let allocations = span.iter().map(|stretch| stretch.allocations).sum::<u64>();
    let rounds = span[span.len() - 1].end.work(scope).rounds - span[0].end.work(scope).rounds;
    // In a longer history, one reading can stand for several steps.
    let blocks = (series[series.len() - 1].blocks - series[0].blocks).max(0) as u64;
    let is_coarse =
        allocations > span.len() as u64 && blocks.min(rounds) >= 2 * FEWEST_STEPS as u64;
    !is_coarse
        && rises < FEWEST_STEPS - 1
        && rounds < 8 * rises as u64
        && allocations < 20 * rises as u64
}

/// A cache that is nearly full still creeps upwards, but ever more slowly.
fn keeps_pace(series: &[Reading], blocks_gained: i64) -> bool {
    let rate = |from, to| (level_at(series, to) - level_at(series, from)) / (to - from);
    // Rare jumps come unevenly by chance.
    let least = if (3..10).contains(&blocks_gained) {
        0.25
    } else {
        0.55
    };
    let later = [rate(0.4, 0.6), rate(0.6, 0.8), rate(0.8, 1.0)];
    let is_even_later = later
        .iter()
        .all(|&rate| rate > 0.85 * later[0] && rate < 1.2 * later[0]);
    rate(0.5, 1.0) >= least * rate(START_UP, 0.5) || is_even_later && blocks_gained >= 30
}

fn steady_climb(
    edge: Edge,
    series: &[Reading],
    stretches: &[Stretch],
    scope: Scope,
) -> Option<Climb> {
    let series = to_near_top(series)?;
    let body = &series[settled(series)..];
    let (base, top) = (body[0], body[body.len() - 1]);
    let (gain, fall) = (
        top.bytes - base.bytes,
        deepest_fall(body.iter().map(|it| it.bytes)),
    );
    if gain <= 0.0 || gain < CLEARANCE * fall {
        return None;
    }
    let (rises, blocks_gained) = (records(body).len(), top.blocks - base.blocks);
    let swing = (stretches[top.stretch].high - stretches[top.stretch].low) as f64;
    let stands_out = fall == 0.0 && (gain >= swing / 4.0 || edge == Edge::Troughs);
    // More blocks make a better case than larger ones, which sizes drawn at random can mimic.
    let is_sustained = match edge != Edge::Highs && blocks_gained >= 3 {
        true if rises >= FEWEST_STEPS => true,
        true => rises >= 3 && stands_out && gain >= 0.6 * (top.bytes - series[1].bytes),
        false => rises >= if fall == 0.0 { 9 } else { 16 },
    };
    let climb = &series[foot(series)..];
    let is_climb = is_sustained
        && keeps_pace(series, blocks_gained)
        && !is_a_few_steps(climb, records(climb).len(), stretches, scope);
    is_climb.then(|| Climb::along(climb, scope))
}

/// A buffer that is replaced by one much larger, again and again.
fn doubling_climb(highs: &[Reading], stretches: &[Stretch], scope: Scope) -> Option<Climb> {
    let floor = floor(highs);
    let (start, top) = (*floor.first()?, *floor.last()?);
    let (mut first, mut doublings, mut later_step) =
        (floor.len() - 1, 0, 1.3 * (top.bytes - start.bytes));
    for index in (1..floor.len()).rev() {
        let step = floor[index].bytes - floor[index - 1].bytes;
        if step <= later_step / 8.0 {
            continue;
        } else if 1.3 * step > later_step {
            break;
        }
        (first, doublings, later_step) = (index - 1, doublings + 1, step);
    }
    // Chance can make a few at the very end, but not over the whole history.
    let foot = floor[first];
    let is_spread = foot.clock - start.clock < (top.clock - start.clock) / 4.0
        && top.bytes >= 4.0 * (foot.bytes - start.bytes);
    let climb = &floor[first..];
    let above_start = |series: &[Reading]| {
        series
            .iter()
            .map(|it| (it.bytes - start.bytes).abs())
            .sum::<f64>()
    };
    let is_close = above_start(climb) >= 0.7 * above_start(&highs[first..floor.len()]);
    let is_climb = (doublings >= FEWEST_STEPS || doublings >= 4 && is_spread)
        && is_close
        && !is_a_few_steps(climb, doublings, stretches, scope);
    is_climb.then(|| Climb::along(climb, scope))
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

/// With nothing freed, only kernels, marks or time can show that a rise was over early on.
fn paced_foot(span: &[Stretch]) -> Option<usize> {
    let (first, last) = (&span[0].end, &span[span.len() - 1].end);
    let allocations = span.iter().map(|stretch| stretch.allocations).sum::<u64>();
    let is_active = last.activities - first.activities >= 4 * allocations;
    let series = match is_active {
        true => highs(span, |stamp| stamp.activities as f64),
        false if last.time - first.time > LONG_NS => highs(span, |stamp| stamp.time as f64),
        false => return Some(0),
    };
    let body = &series[settled(&series)..];
    let rate = |from, to| (level_at(&series, to) - level_at(&series, from)) / (to - from);
    let is_paced = body.len() > 3 && rate(0.5, 1.0) >= 0.25 * rate(START_UP, 0.5);
    let is_long = body.len() as u64 > FEWEST_UNBROKEN;
    is_paced.then(|| {
        if is_active && is_long {
            series[foot(&series)].stretch
        } else {
            0
        }
    })
}

fn first_at_top(stretches: &[Stretch]) -> Option<usize> {
    let top = stretches.iter().map(|stretch| stretch.high).max()?;
    stretches.iter().position(|it| it.high >= top - top / 1000)
}

/// A rise that kept most of the pool's blocks, as in a sampled heap. There are frees all along it,
/// but too few and too uneven to be its clock.
fn thinly_freed_climb(stretches: &[Stretch]) -> Option<Climb> {
    let last = first_at_top(stretches)?;
    let first = paced_foot(&stretches[..=last])?;
    let span = &stretches[first..=last];
    let (foot, middle, top) = (&span[0], &span[span.len() / 2], &stretches[last]);
    let climb = Climb::across(stretches, first, last);
    let (gained_bytes, gained_blocks) = (climb.gained_bytes, climb.gained_blocks);
    let [early, all] = [middle, top].map(|it| it.end.pool.freed.since(&foot.end.pool.freed));
    let is_climb = gained_blocks >= 2 * FEWEST_UNBROKEN as i64
        && early.blocks > all.blocks / 8.0
        && all.blocks <= 0.6 * gained_blocks as f64
        && all.bytes <= 0.6 * gained_bytes as f64
        && gained_bytes as f64 > CLEARANCE * deepest_fall(span.iter().map(|it| it.low as f64))
        && keeps_pace(
            &highs(span, |stamp| stamp.pool.allocated.blocks),
            gained_blocks,
        );
    is_climb.then_some(climb)
}

/// A last run of allocations with next to no frees in the pool: a load, or a leak in its purest form.
fn unbroken_climb(stretches: &[Stretch]) -> Option<Climb> {
    let last = first_at_top(stretches)?;
    let freed = |index: usize| stretches[index].end.pool.freed;
    let is_unbroken = |&first: &usize| {
        let gain = (stretches[last].high - stretches[first].low) as f64;
        stretches[first].high <= stretches[first + 1].low
            && freed(last).since(&freed(first)).bytes <= gain / 10.0
    };
    let first = (0..last).rev().take_while(is_unbroken).last()?;
    let first = paced_foot(&stretches[first..=last])? + first;
    let span = &stretches[first..=last];
    let climb = Climb::across(stretches, first, last);
    let gained_bytes = climb.gained_bytes;
    let is_part = |stretch: &&Stretch| {
        let step = (stretch.high - stretch.low) / stretch.allocations as i64;
        step >= gained_bytes / 1000 / span.len() as i64 / stretch.allocations as i64
    };
    let steps: u64 = span
        .iter()
        .filter(is_part)
        .map(Stretch::blocks_gained)
        .sum();
    let earlier = stretches[..=first].iter().map(|stretch| stretch.low as f64);
    let frees = freed(last).since(&freed(first));
    // A collector frees each step's scalars in bursts, too rarely to measure the climb by.
    let are_crumbs = frees.blocks <= 4.0 * steps as f64 && frees.bytes < gained_bytes as f64 / 1e3;
    let block = |stretch: &Stretch| (stretch.high - stretch.low) / stretch.blocks_gained() as i64;
    let is_one_block = span.iter().any(|it| block(it) > gained_bytes / 4 * 3);
    let is_climb = steps >= FEWEST_UNBROKEN
        && !is_one_block
        && (frees.blocks < (steps as f64 / 2.0).min(8.0) || are_crumbs)
        && gained_bytes as f64 > CLEARANCE * deepest_fall(earlier);
    is_climb.then_some(climb)
}
