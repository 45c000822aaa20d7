//! Follows arrays by their keys, so that one that comes back after an eviction keeps its name.

use std::cmp::Reverse;

use accmon::internal::model::{Address, Event, HolderId, TextId};
use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::replay::slot;
use crate::read::Names;

/// Of one pool's arrays that have been evicted and are not live now.
pub const MOST_DORMANT: usize = 200_000;

/// Most are only ever added, and side by side they cost no miss to main memory.
pub type Dormant<K, V> = IndexMap<K, V, FxBuildHasher>;

struct Evicted {
    holder: HolderId,
    bytes: u64,
    time: u64,
}

#[derive(Default)]
struct PoolKeys {
    live: FxHashMap<Address, (u64, HolderId)>,
    evicted: Dormant<u64, Evicted>,
    /// Keys are often serial numbers, so this spares most new arrays a look at `evicted`.
    highest_evicted: u64,
}

#[derive(Default)]
pub struct Arrays {
    pools: Vec<PoolKeys>,
    /// The key of the block that the latest event was about, or 0.
    pub key: u64,
    /// How many blocks were given back their array's name.
    pub renamed: u64,
    named: HolderSet,
}

/// The holders that a table may refer to. It is rebuilt from the table once it is far too large.
#[derive(Default)]
pub struct HolderSet {
    holders: FxHashSet<HolderId>,
    rebuilt_with: usize,
}

impl HolderSet {
    pub fn insert<I: Iterator<Item = HolderId>>(
        &mut self,
        holder: HolderId,
        all: impl FnOnce() -> I,
    ) {
        if self.holders.len() > 2 * self.rebuilt_with + 16_384 {
            self.holders = all().collect();
            self.rebuilt_with = self.holders.len();
        }
        self.holders.insert(holder);
    }

    pub fn contains(&self, holder: HolderId) -> bool {
        self.holders.contains(&holder)
    }
}

impl Arrays {
    /// The event, with the holder that its array first had.
    #[inline(always)]
    pub fn rename<'a>(&mut self, names: &Names, time: u64, mut event: Event<'a>) -> Event<'a> {
        self.key = 0;
        match &mut event {
            Event::Alloc {
                holder,
                address,
                bytes,
                key: key @ 1..,
                ..
            } => {
                self.arrive(names, holder, *address, *bytes, *key);
            }
            Event::Free {
                holder, address, ..
            } if !self.pools.is_empty() => self.leave(names, holder, *address),
            Event::Evict {
                holder,
                address,
                bytes,
                ..
            } if *holder != HolderId::NONE => {
                self.leave(names, holder, *address);
                if self.key != 0 {
                    self.remember(
                        names,
                        Evicted {
                            holder: *holder,
                            bytes: *bytes,
                            time,
                        },
                    );
                }
            }
            Event::Clear { pool } | Event::Pool { id: pool, .. } => {
                if let Some(keys) = self.pools.get_mut(pool.index()) {
                    keys.live = FxHashMap::default();
                }
            }
            _ => {}
        }
        event
    }

    #[inline(always)]
    fn arrive(
        &mut self,
        names: &Names,
        holder: &mut HolderId,
        address: Address,
        bytes: u64,
        key: u64,
    ) {
        let keys = slot(&mut self.pools, names.holder(*holder).pool.index());
        if key <= keys.highest_evicted
            && let Some(earlier) = keys.evicted.swap_remove(&key)
            && earlier.holder != *holder
        {
            let is_labelled = |id| names.holder(id).label != TextId::NONE;
            // With another size and a label of its own, it is a new array that was given an old key.
            let keeps_name = match is_labelled(*holder) {
                true => is_labelled(earlier.holder) && earlier.bytes == bytes,
                false => is_labelled(earlier.holder) || earlier.bytes == bytes,
            };
            if keeps_name {
                *holder = earlier.holder;
                self.renamed += 1;
            }
        }
        keys.live.insert(address, (key, *holder));
        self.key = key;
    }

    #[inline(always)]
    fn leave(&mut self, names: &Names, holder: &mut HolderId, address: Address) {
        let keys = self.pools.get_mut(names.holder(*holder).pool.index());
        if let Some(keys) = keys.filter(|keys| !keys.live.is_empty())
            && let Some(live) = keys.live.remove(&address)
        {
            (self.key, *holder) = live;
        }
    }

    fn remember(&mut self, names: &Names, array: Evicted) {
        let holder = array.holder;
        let keys = &mut self.pools[names.holder(holder).pool.index()];
        keys.highest_evicted = keys.highest_evicted.max(self.key);
        let evicted = &mut keys.evicted;
        evicted.insert(self.key, array);
        if evicted.len() > MOST_DORMANT {
            evicted.sort_unstable_by_key(|_, array| Reverse(array.time));
            evicted.truncate(MOST_DORMANT / 2);
        }
        self.named.insert(holder, || {
            self.pools.iter().flat_map(|keys| {
                let live = keys.live.values().map(|&(_, holder)| holder);
                live.chain(keys.evicted.values().map(|array| array.holder))
            })
        });
    }

    /// Whether an array may still be given this holder's name.
    pub fn needs(&self, holder: HolderId) -> bool {
        self.named.contains(holder)
    }
}
