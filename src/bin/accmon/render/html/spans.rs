//! Things that happen at a time or last a while, with neighbours merged when there are too many.

use std::collections::BTreeMap;

use serde_derive::Serialize;

#[derive(Clone, Copy, Default)]
pub struct Occurrence {
    pub begin: u64,
    pub end: u64,
    /// Bytes, or busy time.
    pub amount: u64,
    pub name: u32,
    pub graph: u64,
    pub launch: u64,
}

impl Occurrence {
    pub fn at(time: u64, amount: u64, name: u32) -> Self {
        Self {
            begin: time,
            end: time,
            amount,
            name,
            ..Self::default()
        }
    }
}

/// Begin, end, count and amount; then the name, graph and launch of the largest occurrence.
#[derive(Serialize)]
pub struct Span(u64, u64, u64, u64, u32, u64, u64);

struct Merged {
    whole: Occurrence,
    count: u64,
    largest: u64,
}

/// Occurrences merge if they are in the same share of the time and the same share of their number.
pub struct Spans {
    share_ns: u64,
    share_count: u64,
    /// With this many spans, only time parts them further.
    most_by_count: usize,
    seen: u64,
    merged: BTreeMap<(u64, u64), Merged>,
}

impl Spans {
    pub fn new(count: u64, duration_ns: u64, shares: u64) -> Self {
        let (share_ns, share_count) = (duration_ns / shares + 1, count.div_ceil(shares).max(1));
        Self {
            share_ns,
            share_count,
            most_by_count: 2 * shares as usize,
            seen: 0,
            merged: BTreeMap::new(),
        }
    }

    pub fn add(&mut self, next: Occurrence) {
        let key = (next.begin / self.share_ns, self.seen / self.share_count);
        // The count can be wrong, since a program may overwrite a counter.
        self.seen += u64::from(self.merged.len() < self.most_by_count);
        let nothing = Merged {
            whole: Occurrence { amount: 0, ..next },
            count: 0,
            largest: 0,
        };
        let Merged {
            whole,
            count,
            largest,
        } = self.merged.entry(key).or_insert(nothing);
        *whole = Occurrence {
            begin: whole.begin.min(next.begin),
            end: whole.end.max(next.end),
            amount: whole.amount.saturating_add(next.amount),
            ..if next.amount > *largest { next } else { *whole }
        };
        (*count, *largest) = (*count + 1, next.amount.max(*largest));
    }

    /// In order of time. `number` gives a name's place in the page's list of names.
    pub fn finish(self, mut number: impl FnMut(u32) -> u32) -> Vec<Span> {
        let span = |Merged { whole, count, .. }| {
            Span(
                whole.begin,
                whole.end,
                count,
                whole.amount,
                number(whole.name),
                whole.graph,
                whole.launch,
            )
        };
        let mut spans: Vec<_> = self.merged.into_values().map(span).collect();
        spans.sort_by_key(|span| span.0);
        spans
    }
}
