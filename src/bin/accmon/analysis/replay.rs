//! One process's ledger, rebuilt from its events. A free carries its block's size and holder, so
//! there is no table of blocks.

use std::ops::{AddAssign, Neg};

use accmon::internal::model::{
    Address, Anomalies, Counters, Event, HolderId, Holding, PoolId, PoolRole, PoolSnapshot,
    Snapshot,
};

use crate::read::{Damage, Names};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Amount {
    pub bytes: i64,
    pub blocks: i64,
}

impl Amount {
    pub fn block(bytes: i64) -> Self {
        Self { bytes, blocks: 1 }
    }
}

impl AddAssign for Amount {
    #[inline(always)]
    fn add_assign(&mut self, other: Self) {
        self.bytes = self.bytes.saturating_add(other.bytes);
        self.blocks = self.blocks.saturating_add(other.blocks);
    }
}

impl Neg for Amount {
    type Output = Self;

    #[inline(always)]
    fn neg(self) -> Self {
        Self {
            bytes: self.bytes.saturating_neg(),
            blocks: self.blocks.saturating_neg(),
        }
    }
}

/// A moment whose holders a pool can list afterwards.
///
/// Noting one is constant time: a holder saves its amount when it first changes after the moment.
#[derive(Clone, Copy)]
pub enum Moment {
    /// The ledger's peak, which the program can reset.
    Peak,
    /// Noted by the owner of the replay, who knows over what it wants the highest level.
    Highest,
    OutOfMemory,
    /// Where a rise began. One is kept with the highest level while the other moves on.
    EvenTrough,
    OddTrough,
}

const MOMENTS: usize = 5;

#[derive(Clone, Default)]
pub struct Level {
    pub now: Amount,
    pub highest: i64,
}

impl Level {
    #[inline(always)]
    fn add(&mut self, bytes: i64, blocks: i64) {
        self.now.bytes += bytes;
        self.now.blocks = self.now.blocks.saturating_add(blocks);
        self.highest = self.highest.max(self.now.bytes);
    }
}

#[derive(Clone, Default)]
pub struct HolderLevel {
    pub level: Level,
    pub pool: PoolId,
    /// Where it is in its pool's list.
    place: u32,
    /// The pool's epoch when this last changed.
    epoch: u64,
    saved: [Amount; MOMENTS],
    is_touched: bool,
}

#[derive(Clone, Default)]
pub struct ReplayedPool {
    /// False for an id that stands for no pool now.
    pub is_defined: bool,
    pub level: Level,
    pub peak_bytes: i64,
    /// `None` if the peak was reached before this process was forked.
    pub peak_time: Option<u64>,
    pub total_bytes: i64,
    pub evictions: i64,
    pub evicted_bytes: i64,
    pub changes: u64,
    pub is_estimated: bool,
    pub holders: Vec<HolderId>,
    /// Holders that have changed since the pool was last cleared.
    touched: Vec<HolderId>,
    epoch: u64,
    moments: [u64; MOMENTS],
}

impl ReplayedPool {
    pub fn note(&mut self, moment: Moment) {
        self.epoch += 1;
        self.moments[moment as usize] = self.epoch;
    }

    pub fn has_run_out(&self) -> bool {
        self.moments[Moment::OutOfMemory as usize] > 0
    }

    fn set_peak(&mut self, time: u64) {
        (self.peak_bytes, self.peak_time) = (self.level.now.bytes, Some(time));
        self.note(Moment::Peak);
    }
}

/// A pool's live bytes have moved by `bytes`.
#[derive(Clone, Copy)]
pub struct Change {
    pub pool: PoolId,
    /// None if the pool was cleared.
    pub holder: HolderId,
    pub bytes: i64,
    pub blocks: i64,
}

#[derive(Clone, Default)]
pub struct Replay {
    pub counters: Counters,
    pub anomalies: Anomalies,
    pub pools: Vec<ReplayedPool>,
    pub holders: Vec<HolderLevel>,
}

pub fn saturated(number: u64) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

/// The place for an id, which the reader may give out in any order.
pub fn slot<T: Default>(list: &mut Vec<T>, index: usize) -> &mut T {
    if list.len() <= index {
        list.resize_with(index + 1, T::default);
    }
    &mut list[index]
}

impl Replay {
    #[inline(always)]
    pub fn apply(&mut self, time: u64, event: &Event) -> Result<Option<Change>, Damage> {
        self.counters.follow(event);
        match *event {
            Event::Alloc { holder, bytes, .. } => {
                return self.admit(time, holder, bytes, 1).map(Some);
            }
            Event::Held {
                holder,
                bytes,
                blocks,
            } => {
                return self.admit(time, holder, bytes, saturated(blocks)).map(Some);
            }
            Event::Free { holder, bytes, .. } => return self.release(holder, bytes).map(Some),
            Event::Evict { holder, bytes, .. } if holder != HolderId::NONE => {
                return self.evict(holder, bytes).map(Some);
            }
            Event::Clear { pool } => return Ok(Some(self.clear(pool))),
            Event::Pool { id, .. } => {
                *slot(&mut self.pools, id.index()) = ReplayedPool {
                    peak_time: Some(time),
                    is_defined: true,
                    ..ReplayedPool::default()
                };
            }
            Event::Holder { id, pool, .. } => {
                let holders = &mut self.pools[pool.index()].holders;
                let place = holders.len() as u32;
                holders.push(id);
                *slot(&mut self.holders, id.index()) = HolderLevel {
                    pool,
                    place,
                    ..HolderLevel::default()
                };
            }
            Event::Estimated { pool } => self.pools[pool.index()].is_estimated = true,
            Event::ResetPeak { pool } => self.pools[pool.index()].set_peak(time),
            Event::OutOfMemory { pool, .. } => self.pools[pool.index()].note(Moment::OutOfMemory),
            Event::Inherited {
                pool,
                peak_bytes,
                total_bytes,
                evictions,
                evicted_bytes,
            } => {
                let pool = &mut self.pools[pool.index()];
                if saturated(peak_bytes) > pool.peak_bytes {
                    (pool.peak_bytes, pool.peak_time) = (saturated(peak_bytes), None);
                }
                pool.total_bytes = saturated(total_bytes);
                pool.evictions = saturated(evictions);
                pool.evicted_bytes = saturated(evicted_bytes);
            }
            Event::Anomaly { kind, count } => {
                self.anomalies[kind] = self.anomalies[kind].saturating_add_unsigned(count);
            }
            _ => {}
        }
        Ok(None)
    }

    #[inline(always)]
    fn admit(
        &mut self,
        time: u64,
        id: HolderId,
        bytes: u64,
        blocks: i64,
    ) -> Result<Change, Damage> {
        let live = self.pools[self.holders[id.index()].pool.index()].level.now;
        if live.bytes.checked_add_unsigned(bytes).is_none() {
            return Err(Damage("a pool holds more bytes than can be counted"));
        }
        let change = self.change(id, bytes as i64, blocks);
        let pool = &mut self.pools[change.pool.index()];
        pool.total_bytes = pool.total_bytes.saturating_add(change.bytes);
        if pool.level.now.bytes > pool.peak_bytes {
            pool.set_peak(time);
        }
        Ok(change)
    }

    #[inline(always)]
    fn release(&mut self, id: HolderId, bytes: u64) -> Result<Change, Damage> {
        let held = self.holders[id.index()].level.now;
        if held.blocks == 0 || bytes > held.bytes as u64 {
            return Err(Damage("a block that was never allocated is freed"));
        }
        Ok(self.change(id, -(bytes as i64), -1))
    }

    fn evict(&mut self, id: HolderId, bytes: u64) -> Result<Change, Damage> {
        let change = self.release(id, bytes)?;
        let pool = &mut self.pools[change.pool.index()];
        pool.evictions = pool.evictions.saturating_add(1);
        pool.evicted_bytes = pool.evicted_bytes.saturating_add_unsigned(bytes);
        Ok(change)
    }

    fn clear(&mut self, pool: PoolId) -> Change {
        let live = self.pools[pool.index()].level.now;
        self.pools[pool.index()].changes += 1;
        for id in std::mem::take(&mut self.pools[pool.index()].touched) {
            let holder = &self.holders[id.index()];
            // A forgotten holder's id may have gone to another pool.
            if holder.pool == pool {
                let held = holder.level.now;
                self.change(id, -held.bytes, -held.blocks);
                self.holders[id.index()].is_touched = false;
            }
        }
        Change {
            pool,
            holder: HolderId::NONE,
            bytes: -live.bytes,
            blocks: -live.blocks,
        }
    }

    /// Takes a holder that has nothing out of its pool's lists, so that its id can be used again.
    pub fn forget(&mut self, id: HolderId) {
        let holder = std::mem::take(&mut self.holders[id.index()]);
        let Some(pool) = self.pools.get_mut(holder.pool.index()) else {
            return;
        };
        pool.holders.swap_remove(holder.place as usize);
        if let Some(moved) = pool.holders.get(holder.place as usize) {
            self.holders[moved.index()].place = holder.place;
        }
        if pool.touched.len() > 2 * pool.holders.len() {
            pool.touched.clone_from(&pool.holders);
            pool.touched
                .retain(|id| self.holders[id.index()].is_touched);
        }
    }

    #[inline(always)]
    fn change(&mut self, id: HolderId, bytes: i64, blocks: i64) -> Change {
        let holder = &mut self.holders[id.index()];
        let pool = &mut self.pools[holder.pool.index()];
        if holder.epoch != pool.epoch {
            for (saved, &moment) in holder.saved.iter_mut().zip(&pool.moments) {
                if holder.epoch < moment {
                    *saved = holder.level.now;
                }
            }
            holder.epoch = pool.epoch;
        }
        if !std::mem::replace(&mut holder.is_touched, true) {
            pool.touched.push(id);
        }
        holder.level.add(bytes, blocks);
        pool.level.add(bytes, blocks);
        pool.changes += 1;
        Change {
            pool: holder.pool,
            holder: id,
            bytes,
            blocks,
        }
    }

    /// Every holder that has blocks in the pool is among these.
    pub fn touched(&self, pool: PoolId) -> &[HolderId] {
        &self.pools[pool.index()].touched
    }

    /// What the holder had at the moment or, without one, has now.
    pub fn amount(&self, id: HolderId, moment: Option<Moment>) -> Amount {
        let holder = &self.holders[id.index()];
        let moments = &self.pools[holder.pool.index()].moments;
        match moment.map(|moment| moment as usize) {
            Some(moment) if holder.epoch >= moments[moment] => holder.saved[moment],
            _ => holder.level.now,
        }
    }

    /// Who held the pool at the moment or, without one, who holds it now.
    pub fn amounts(
        &self,
        pool: PoolId,
        moment: Option<Moment>,
    ) -> impl Iterator<Item = (HolderId, Amount)> {
        let holders = self.pools[pool.index()].holders.iter();
        let amounts = holders.map(move |&id| (id, self.amount(id, moment)));
        amounts.filter(|(_, amount)| *amount != Amount::default())
    }

    /// Unranked.
    pub fn holdings<'a>(
        &self,
        names: &'a Names,
        pool: PoolId,
        moment: Option<Moment>,
    ) -> impl Iterator<Item = Holding<'a>> {
        (self.amounts(pool, moment)).map(|(id, held)| names.holding(id, held.bytes, held.blocks))
    }

    pub fn defined_pools(&self) -> impl Iterator<Item = (PoolId, &ReplayedPool)> {
        let pools = self
            .pools
            .iter()
            .enumerate()
            .filter(|(_, pool)| pool.is_defined);
        pools.map(|(index, pool)| (PoolId::at(index), pool))
    }

    pub fn snapshot<'a>(&self, names: &'a Names) -> Snapshot<'a> {
        let describe = |(id, pool): (PoolId, &ReplayedPool)| PoolSnapshot {
            is_estimated: pool.is_estimated,
            name: names.pool(id),
            live_bytes: pool.level.now.bytes,
            live_blocks: pool.level.now.blocks,
            peak_bytes: pool.peak_bytes,
            total_bytes: pool.total_bytes,
            evictions: pool.evictions,
            evicted_bytes: pool.evicted_bytes,
            holders: ranked(self.holdings(names, id, None)),
        };
        Snapshot {
            counters: self.counters,
            anomalies: self.anomalies,
            pools: self.defined_pools().map(describe).collect(),
            ..Snapshot::default()
        }
    }
}

/// Merged by label and site, largest first.
pub fn ranked<'a>(holdings: impl IntoIterator<Item = Holding<'a>>) -> Vec<Holding<'a>> {
    let mut pool = PoolSnapshot {
        holders: holdings.into_iter().collect(),
        ..PoolSnapshot::default()
    };
    pool.rank_holders();
    pool.holders
}

/// A total that a driver or a cache reports is updated by freeing one block and allocating another; it never was zero.
#[inline(always)]
pub fn is_half_of_a_level(names: &Names, event: &Event) -> bool {
    let Event::Free {
        holder,
        address: Address(0),
        ..
    } = *event
    else {
        return false;
    };
    matches!(
        PoolRole::of(names.pool(names.holder(holder).pool)),
        PoolRole::Driver(_) | PoolRole::Nursery(Some(_))
    )
}
