//! Arrays that were evicted, came back and were evicted again.

use std::cmp::Reverse;

use accmon::internal::model::{Address, Event, HolderId, TextId};
use rustc_hash::FxHashMap;

use crate::read::Names;

/// Of one pool's keyed arrays that have been evicted and are not live now.
const MOST_DORMANT: usize = 200_000;

#[derive(Clone, Copy, Default)]
pub struct History {
    /// Whose block was evicted last.
    pub holder: HolderId,
    pub evictions: u64,
    pub returns: u64,
    pub resent_bytes: u64,
    /// Evictions that no return has answered yet. A label can stand for several blocks.
    away: u64,
    thrashes: bool,
    evicted_at: u64,
}

impl History {
    fn allocated(&mut self, bytes: u64) {
        if self.away > 0 {
            self.away -= 1;
            self.returns += 1;
            self.resent_bytes = self.resent_bytes.saturating_add(bytes);
        }
    }

    fn evicted(&mut self, time: u64, holder: HolderId) {
        self.thrashes |= self.returns > 0;
        self.evictions += 1;
        self.away += 1;
        (self.holder, self.evicted_at) = (holder, time);
    }
}

/// The arrays of one pool.
#[derive(Default)]
pub struct Arrays {
    live_keys: FxHashMap<Address, u64>,
    by_key: FxHashMap<u64, History>,
    by_label: FxHashMap<TextId, History>,
    /// Evictions of blocks that had neither a key nor a label.
    pub anonymous_evictions: u64,
    /// Evicted arrays that were forgotten to bound memory.
    pub forgotten: u64,
}

impl Arrays {
    #[inline(always)]
    pub fn apply(&mut self, names: &Names, time: u64, event: &Event) {
        match *event {
            Event::Alloc {
                holder,
                bytes,
                key: 0,
                ..
            } if !self.by_label.is_empty() => {
                if let Some(history) = self.by_label.get_mut(&names.holder(holder).label) {
                    history.allocated(bytes);
                }
            }
            Event::Alloc {
                address,
                bytes,
                key: key @ 1..,
                ..
            } => {
                self.live_keys.insert(address, key);
                if let Some(history) = self.by_key.get_mut(&key) {
                    history.allocated(bytes);
                }
            }
            Event::Free { address, .. } if !self.live_keys.is_empty() => {
                if let Some(key) = self.live_keys.remove(&address) {
                    self.died(key);
                }
            }
            Event::Evict {
                holder, address, ..
            } => self.evicted(names, time, holder, address),
            Event::Clear { .. } => {
                (std::mem::take(&mut self.live_keys).into_values()).for_each(|key| self.died(key));
            }
            _ => {}
        }
    }

    /// The key may now be given to another array.
    fn died(&mut self, key: u64) {
        if self
            .by_key
            .get(&key)
            .is_some_and(|history| !history.thrashes)
        {
            self.by_key.remove(&key);
        }
    }

    fn evicted(&mut self, names: &Names, time: u64, holder: HolderId, address: Address) {
        let history = match (self.live_keys.remove(&address), names.holder(holder).label) {
            (Some(key), _) => self.by_key.entry(key).or_default(),
            (None, TextId::NONE) => return self.anonymous_evictions += 1,
            (None, label) => self.by_label.entry(label).or_default(),
        };
        history.evicted(time, holder);
        if self.by_key.len() > self.live_keys.len() + MOST_DORMANT {
            self.forget_half();
        }
    }

    /// Keeps the arrays that were evicted most and, among equals, latest.
    #[cold]
    fn forget_half(&mut self) {
        let mut arrays: Vec<_> = self.by_key.drain().collect();
        let kept = arrays.len() / 2;
        arrays.select_nth_unstable_by_key(kept, |(_, history)| {
            Reverse((history.evictions, history.evicted_at))
        });
        self.forgotten += (arrays.len() - kept) as u64;
        self.by_key.extend(arrays.into_iter().take(kept));
    }

    /// Each with its key, if it has one.
    pub fn thrashing(&self) -> impl Iterator<Item = (Option<u64>, &History)> {
        let keyed = (self.by_key.iter()).map(|(&key, history)| (Some(key), history));
        let labelled = self.by_label.values().map(|history| (None, history));
        keyed
            .chain(labelled)
            .filter(|(_, history)| history.thrashes)
    }
}
