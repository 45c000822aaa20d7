//! In plain words: which part of resident memory grew, what survived collections, and what only
//! waited for one.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use accmon::internal::model::text::Printable;
use accmon::internal::model::{HolderId, PoolId, ResidentPart};
use accmon::internal::views::text::number::{Elapsed, Size};

use super::Resident;
use super::parts::Breakdown;
use super::survival::Lifetimes;
use crate::analysis::replay::{Amount, Replay, saturated};
use crate::read::Names;

/// Less than this is no finding.
const NOTABLE_BYTES: i64 = 16 << 20;
/// A few blocks that go after a collection may be a coincidence, and are no pile.
const NOTABLE_BLOCKS: i64 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Topic {
    Resident,
    Survived,
    Garbage,
}

#[derive(Clone, Copy)]
pub enum Subject {
    Part(ResidentPart),
    Holder(HolderId),
}

pub struct Explanation {
    pub topic: Topic,
    /// Whole sentences, with the cure.
    pub text: String,
    /// Bytes, and whose they are, largest first.
    pub rows: Vec<(i64, Subject)>,
    /// The holders' rows are of different moments, so a sum of some may exceed this.
    pub most_at_once: i64,
}

#[derive(Clone, Copy)]
struct PoolName<'a> {
    name: Printable<'a>,
    is_estimated: bool,
}

impl PoolName<'_> {
    fn share(self, size: Size) -> String {
        let mark = if self.is_estimated { "~" } else { "" };
        format!("{mark}{size} in {}", self.name)
    }
}

type Holders = [(HolderId, Lifetimes)];

impl Resident {
    pub fn explain(&self, names: &Names, replay: &Replay) -> Vec<Explanation> {
        let mut pools = BTreeMap::<PoolId, Vec<_>>::new();
        // A small holder's name may have given way.
        let named = self.survival.holders().filter(|it| names.has_holder(it.0));
        for (id, history) in named {
            pools
                .entry(names.holder(id).pool)
                .or_default()
                .push((id, history));
        }
        let mut found = Vec::new();
        for (pool, holders) in &mut pools {
            holders.sort_by_key(|(id, _)| id.0);
            let whole = self.survival.pool(*pool);
            let name = PoolName {
                name: Printable(names.pool(*pool)),
                is_estimated: replay.pools[pool.index()].is_estimated,
            };
            found.extend(survivors(name, &whole, holders));
            found.extend(garbage(name, &whole, holders).or_else(|| uncollected(name, holders)));
        }
        let points = self.parts.points();
        found.extend(self.parts.peak().and_then(|peak| growth(&points, &peak)));
        found
    }
}

/// The sum of the holders' shares, which is at most the pool's own figure, and a row for each.
fn shares(
    holders: &Holders,
    at_most: i64,
    share: impl Fn(&Lifetimes) -> Option<Amount>,
) -> Option<(Size, Vec<(i64, Subject)>)> {
    let (mut rows, mut bytes, mut blocks) = (Vec::new(), 0i64, 0);
    for (id, history) in holders {
        if let Some(amount) = share(history).filter(|amount| amount.bytes > 0) {
            (bytes, blocks) = (bytes.saturating_add(amount.bytes), blocks + amount.blocks);
            rows.push((amount.bytes, Subject::Holder(*id)));
        }
    }
    rows.sort_by_key(|&(bytes, _)| Reverse(bytes));
    let bytes = bytes.min(at_most);
    (bytes >= NOTABLE_BYTES && blocks >= NOTABLE_BLOCKS).then_some((Size(bytes), rows))
}

/// Only blocks that a finalizer freed in the end: a collection has no say over the others.
fn survivors(pool: PoolName, whole: &Lifetimes, holders: &Holders) -> Option<Explanation> {
    let (size, rows) = shares(holders, whole.most_survived.bytes, |history| {
        let survived = history.most_survived;
        // The newest blocks of a healthy loop are in use during each collection.
        let is_kept = survived.bytes > history.most_waited.bytes / 2;
        (is_kept && history.finalized_bytes >= survived.bytes / 2).then_some(survived)
    })?;
    let share = pool.share(size);
    Some(Explanation {
        topic: Topic::Survived,
        text: format!(
            "{share} survived a major GC, so the program still referred to it, and more \
             collections would not help. If it is not needed, look for the thunk, cache or list \
             that keeps it: force the result, or release it explicitly."
        ),
        rows,
        most_at_once: size.0,
    })
}

const COLLECT_OR_RELEASE: &str = "Foreign memory does not make GHC collect: release it explicitly \
    (bracket, finalizeForeignPtr), or collect at a limit (withWatermark POOL BYTES performGC).";

fn garbage(pool: PoolName, whole: &Lifetimes, holders: &Holders) -> Option<Explanation> {
    let (size, rows) = shares(holders, whole.most_garbage().bytes, |history| {
        let waited = history.most_garbage();
        let is_most_of_it = waited.bytes
            >= history
                .most_survived
                .bytes
                .max(history.never_collected.bytes / 4);
        is_most_of_it.then_some(waited)
    })?;
    let share = pool.share(size);
    Some(Explanation {
        topic: Topic::Garbage,
        text: format!(
            "At least {share} at a time was garbage that only waited for a finalizer: \
             nothing referred to it when a collection came. {COLLECT_OR_RELEASE}"
        ),
        rows,
        most_at_once: size.0,
    })
}

fn uncollected(pool: PoolName, holders: &Holders) -> Option<Explanation> {
    let (size, rows) = shares(holders, i64::MAX, |history| {
        // If its earlier blocks survived, these would have too.
        let pile = history.never_collected;
        (history.most_survived.bytes < pile.bytes / 64).then_some(pile)
    })?;
    let share = pool.share(size);
    Some(Explanation {
        topic: Topic::Garbage,
        text: format!(
            "{share} waited for a finalizer until exit, because no major GC ran after it \
             was allocated. All of it that the program had dropped was only garbage. \
             {COLLECT_OR_RELEASE}"
        ),
        rows,
        most_at_once: size.0,
    })
}

fn growth(points: &[Breakdown], peak: &Breakdown) -> Option<Explanation> {
    let first = points.first()?;
    let rise = |from: u64, to: u64| saturated(to) - saturated(from);
    let part_rise = |part: ResidentPart| {
        let [from, to] = [first, peak].map(|point| point.bytes[part as usize].unwrap_or(0));
        rise(from, to)
    };
    let mut parts = ResidentPart::ALL;
    parts.sort_by_key(|&part| Reverse(part_rise(part)));
    let total = rise(first.total, peak.total);
    let rows = (parts
        .into_iter()
        .filter(|&part| part_rise(part) > total / 100))
    .map(|part| (part_rise(part), Subject::Part(part)));
    let [from, to] = [first, peak].map(|point| Size(saturated(point.total)));
    (total >= NOTABLE_BYTES).then(|| Explanation {
        topic: Topic::Resident,
        most_at_once: i64::MAX,
        text: format!(
            "Resident memory grew from {from} to {to} in {}, most of all in {} By part, estimated:",
            Elapsed(peak.time),
            advice(parts[0], points, peak)
        ),
        rows: rows.collect(),
    })
}

/// A program that frees everything as it ends is at its peak still, but fragmentation was not the cause.
fn is_slack_only_at_the_end(points: &[Breakdown], peak: &Breakdown) -> bool {
    let slack = |point: &Breakdown| point.bytes[ResidentPart::CSlack as usize].unwrap_or(0);
    matches!(points, [.., before, last] if last == peak && slack(before) < slack(last) / 2)
}

fn advice(part: ResidentPart, points: &[Breakdown], peak: &Breakdown) -> &'static str {
    let live = peak.bytes[ResidentPart::GhcLive as usize].unwrap_or(0);
    match part {
        ResidentPart::GhcLive if peak.unmoved > live / 2 => {
            "GHC's own heap, in pinned and large objects. One small ByteString keeps its whole \
             4 KiB block, which a heap profile may not show: keep small values as ShortByteString."
        }
        ResidentPart::GhcLive => "GHC's own heap, as live data. +RTS -hT says of what type.",
        ResidentPart::GhcSlack => {
            "GHC's own heap, as slack: the nursery, room to copy live data, and fragments. Try a \
             smaller +RTS -A or -F, or -c; freed pages still count without --disable-delayed-os-memory-return."
        }
        ResidentPart::CInUse => "C blocks in use. The pool malloc (accmon run --heap) says whose.",
        ResidentPart::CSlack if is_slack_only_at_the_end(points, peak) => {
            "C blocks that were freed only at the end, and so show as slack. The pool malloc \
             (accmon run --heap) says whose they were."
        }
        ResidentPart::CSlack => {
            "the C allocator's slack: memory that was freed and not given back. Try malloc_trim(0), \
             or MALLOC_ARENA_MAX=2."
        }
        ResidentPart::Files => {
            "mapped files and shared memory. The kernel can drop clean pages of files."
        }
        ResidentPart::Other => {
            "neither GHC's heap nor malloc's, as far as they can be told: look at stacks, other \
             allocators and anonymous mappings."
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn said_of(in_use_and_slack: &[(u64, u64)]) -> String {
        let point = |(&(in_use, slack), time): (&(u64, u64), u64)| {
            let mut point = Breakdown {
                time,
                total: (in_use + slack) << 20,
                ..Breakdown::default()
            };
            point.bytes[ResidentPart::CInUse as usize] = Some(in_use << 20);
            point.bytes[ResidentPart::CSlack as usize] = Some(slack << 20);
            point
        };
        let points: Vec<_> = in_use_and_slack.iter().zip(0..).map(point).collect();
        growth(&points, points.last().unwrap()).unwrap().text
    }

    #[test]
    fn what_is_freed_at_the_end_is_not_blamed_on_the_allocator() {
        let tidy = said_of(&[(1, 0), (80, 1), (2, 98)]);
        assert!(tidy.contains("freed only at the end"), "{tidy}");
        let fragmented = said_of(&[(1, 0), (2, 80), (2, 98)]);
        assert!(fragmented.contains("malloc_trim"), "{fragmented}");
    }
}
