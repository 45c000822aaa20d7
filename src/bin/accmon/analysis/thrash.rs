//! One pool's evicted arrays: which came back, and which of those were evicted again.

use std::cmp::Reverse;

use accmon::internal::model::{Address, Event, HolderId, TextId};
use rustc_hash::{FxHashMap, FxHashSet};

use super::arrays::{Dormant, HolderSet, MOST_DORMANT};
use super::replay::{Change, Replay};
use super::room::Room;
use crate::read::Names;

/// What tells an array from others.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Identity {
    Key(u64),
    /// With no key, a label stands for an array as long as it covers one block at a time.
    LabelAndSize(TextId, i64),
}

#[derive(Clone, Copy, Default)]
pub struct Travels {
    /// Whose block was evicted last.
    pub holder: HolderId,
    pub evictions: u64,
    pub returns: u64,
    pub resent_bytes: u64,
    absence: Option<Absence>,
    thrashes: bool,
    evicted_at: u64,
}

#[derive(Clone, Copy)]
struct Absence {
    /// A moment of the pool's `Room`.
    since: u64,
    address: Address,
    bytes: i64,
}

/// Evicted bytes of a holder that can no longer be taken to be away.
#[derive(Clone, Copy)]
pub struct Return {
    pub holder: HolderId,
    pub bytes: i64,
}

#[derive(Default)]
pub struct Evictions {
    arrays: Dormant<Identity, Travels>,
    /// Where blocks with no key were evicted from. A block that appears there may be the same one.
    vacated: FxHashMap<Address, Return>,
    /// The labels, and the sizes as powers of two, that have been seen to cover many blocks.
    crowds: FxHashSet<(TextId, u32)>,
    /// These spare most allocations a look at `arrays`.
    has_labels: bool,
    highest_key: u64,
    holders: HolderSet,
    room: Room,
    /// The highest level since the room's last moment.
    high: i64,
    /// Evictions of blocks that had neither a key nor a label.
    pub anonymous: u64,
    /// Evictions of blocks that had no key, and shared their label with others.
    pub ambiguous: u64,
    /// Evicted arrays that were forgotten to bound memory.
    pub forgotten: u64,
    pub returns: u64,
    pub resent_bytes: u64,
}

impl Evictions {
    /// Call it after the replay has made the change. `key` is the block's, or 0.
    #[inline(always)]
    pub fn apply(
        &mut self,
        names: &Names,
        replay: &Replay,
        event: &Event,
        change: Change,
        key: u64,
    ) -> Option<Return> {
        let level = replay.pools[change.pool.index()].level.now.bytes;
        let mut returned = None;
        match *event {
            Event::Alloc { address, .. } => {
                let is_known = match key {
                    0 => self.has_labels,
                    key => key <= self.highest_key,
                };
                if is_known || !self.vacated.is_empty() {
                    returned = self.arrive(names, change, address, key, level - change.bytes);
                }
            }
            Event::Free { .. } if key != 0 && self.returns > 0 => self.die(key),
            Event::Evict { address, .. } => self.evict(names, replay, change, address, key),
            _ => {}
        }
        self.high = self.high.max(level);
        returned
    }

    fn arrive(
        &mut self,
        names: &Names,
        change: Change,
        address: Address,
        key: u64,
        level_before: i64,
    ) -> Option<Return> {
        let identity = identify(names, change.holder, change.bytes, key);
        let array = identity.and_then(|identity| self.arrays.get_mut(&identity));
        let Some((absence, array)) = array.and_then(|array| Some((array.absence.take()?, array)))
        else {
            return self.vacated.remove(&address);
        };
        array.returns += 1;
        array.resent_bytes = array.resent_bytes.saturating_add(change.bytes as u64);
        self.returns += 1;
        self.resent_bytes = self.resent_bytes.saturating_add(change.bytes as u64);
        self.room
            .pass(std::mem::replace(&mut self.high, level_before));
        self.room.add(absence.since, absence.bytes);
        match key {
            0 => self.vacated.remove(&absence.address),
            _ => Some(Return {
                holder: array.holder,
                bytes: absence.bytes,
            }),
        }
    }

    /// The key may now be given to another array.
    fn die(&mut self, key: u64) {
        let identity = Identity::Key(key);
        if self
            .arrays
            .get(&identity)
            .is_some_and(|array| !array.thrashes)
        {
            self.arrays.swap_remove(&identity);
        }
    }

    fn evict(
        &mut self,
        names: &Names,
        replay: &Replay,
        change: Change,
        address: Address,
        key: u64,
    ) {
        let (holder, bytes) = (change.holder, -change.bytes);
        let since = self.room.pass(std::mem::take(&mut self.high));
        self.holders.insert(holder, || {
            let vacated = self.vacated.values().map(|block| block.holder);
            vacated.chain(self.arrays.values().map(|array| array.holder))
        });
        if key == 0 {
            if self.vacated.len() >= MOST_DORMANT {
                self.vacated.clear();
            }
            self.vacated.insert(address, Return { holder, bytes });
        }
        let Some(identity) = identify(names, holder, bytes, key) else {
            return self.anonymous += 1;
        };
        if let Identity::LabelAndSize(label, _) = identity {
            let others = replay.holders[holder.index()].level.now;
            let is_many = others.blocks > 0 && others.bytes >= bytes / 2
                || self
                    .arrays
                    .get(&identity)
                    .is_some_and(|array| array.absence.is_some());
            let crowd = (label, bytes.max(1).ilog2());
            if is_many && self.crowds.len() < MOST_DORMANT {
                self.crowds.insert(crowd);
            }
            if is_many || self.crowds.contains(&crowd) {
                self.arrays.swap_remove(&identity);
                return self.ambiguous += 1;
            }
        }
        self.has_labels |= key == 0;
        self.highest_key = self.highest_key.max(key);
        let array = self.arrays.entry(identity).or_default();
        array.thrashes |= array.returns > 0;
        array.evictions += 1;
        array.absence = Some(Absence {
            since,
            address,
            bytes,
        });
        (array.holder, array.evicted_at) = (holder, since);
        let live = replay.pools[change.pool.index()].level.now.blocks as usize;
        if self.arrays.len() > live.saturating_add(MOST_DORMANT) {
            self.forget_half();
        }
    }

    /// Keeps the arrays that were evicted most and, among equals, latest.
    #[cold]
    fn forget_half(&mut self) {
        let kept = self.arrays.len() / 2;
        self.forgotten += (self.arrays.len() - kept) as u64;
        (self.arrays).sort_unstable_by_key(|_, array| Reverse((array.evictions, array.evicted_at)));
        self.arrays.truncate(kept);
    }

    pub fn needs(&self, holder: HolderId) -> bool {
        self.holders.contains(holder)
    }

    pub fn thrashing(&self) -> impl Iterator<Item = (&Identity, &Travels)> {
        self.arrays.iter().filter(|(_, array)| array.thrashes)
    }

    /// The size at which the pool could have kept every array that came back.
    pub fn room_needed(&self) -> i64 {
        self.room.highest.max(self.high)
    }
}

fn identify(names: &Names, holder: HolderId, bytes: i64, key: u64) -> Option<Identity> {
    match (key, names.holder(holder).label) {
        (0, TextId::NONE) => None,
        (0, label) => Some(Identity::LabelAndSize(label, bytes)),
        (key, _) => Some(Identity::Key(key)),
    }
}
