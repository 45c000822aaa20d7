//! Feeds one process's changes to the histories of its pools and owners.

use accmon::internal::model::{Event, HolderId, PoolId, PoolRole};

use super::growth::{History, HistoryStep, Rise, Work, WorkStamp};
use super::owners::{Owners, Trend};
use super::replay::{Amount, Change, is_half_of_a_level, slot};
use super::thrash::Return;
use crate::read::Names;

const SHORTEST_PAUSE_NS: u64 = 200_000;

#[derive(Default)]
struct PoolTrend {
    trend: Trend,
    work: Work,
    /// A nursery's traffic repeats its device's.
    is_nursery: bool,
    /// The size of a total that was just freed in order to be reported anew.
    replaced_total: Option<i64>,
}

#[derive(Default)]
pub struct Trends {
    pub owners: Owners,
    pools: Vec<PoolTrend>,
    work: Work,
    pub activities: u64,
    pauses: u64,
    last_allocation: u64,
    /// While the recording restates what is live, which is none of the program's doing.
    pub is_paused: bool,
}

impl Trends {
    pub fn define_pool(&mut self, id: PoolId, name: &str) {
        *slot(&mut self.pools, id.index()) = PoolTrend {
            is_nursery: matches!(PoolRole::of(name), PoolRole::Nursery(_)),
            ..PoolTrend::default()
        };
    }

    /// The change is to one holder. `returned` is what the pool's evictions made of it.
    #[inline(always)]
    pub fn apply(
        &mut self,
        names: &Names,
        time: u64,
        event: &Event,
        change: Change,
        returned: Option<Return>,
    ) {
        let Change {
            pool,
            holder,
            bytes,
            blocks,
        } = change;
        let amount = Amount { bytes, blocks };
        match *event {
            _ if self.is_paused => {}
            Event::Alloc { .. } => self.allocate(time, change, returned),
            Event::Free { .. } if is_half_of_a_level(names, event) => {
                self.pools[pool.index()].replaced_total = Some(-bytes);
            }
            Event::Free { .. } => self.count(pool, |work| work.free(-bytes, 1)),
            _ => self.send_away(pool, holder, -amount),
        }
        self.pools[pool.index()].trend.live += amount;
        let owner = self.owners.of(holder);
        owner.trend.live += amount;
        if owner.trend.live.bytes > owner.peak_bytes {
            (owner.peak_bytes, owner.peak_time) = (owner.trend.live.bytes, time);
        }
    }

    /// Call it for each of a pool's holders before the pool is cleared.
    pub fn clear(&mut self, pool: PoolId, holder: HolderId, held: Amount) {
        if !self.is_paused {
            self.count(pool, |work| work.free(held.bytes, held.blocks));
        }
        self.pools[pool.index()].trend.live += -held;
        self.owners.of(holder).trend.live += -held;
    }

    #[inline(always)]
    fn count(&mut self, pool: PoolId, add: impl Fn(&mut Work)) {
        let pool = &mut self.pools[pool.index()];
        add(&mut pool.work);
        if !pool.is_nursery {
            add(&mut self.work);
        }
    }

    fn send_away(&mut self, pool: PoolId, holder: HolderId, amount: Amount) {
        self.pools[pool.index()].trend.away += amount;
        self.owners.of(holder).trend.away += amount;
    }

    #[inline(always)]
    fn allocate(&mut self, time: u64, change: Change, returned: Option<Return>) {
        let Change {
            pool,
            holder,
            bytes,
            ..
        } = change;
        let waited = time.saturating_sub(std::mem::replace(&mut self.last_allocation, time));
        self.pauses += u64::from(waited >= SHORTEST_PAUSE_NS);
        let replaced = self.pools[pool.index()].replaced_total.take();
        let kept = replaced.unwrap_or(0).min(bytes);
        let total = &mut self.owners.of(holder).total_bytes;
        *total = total.saturating_add(bytes);
        if replaced.is_none() {
            self.count(pool, |work| work.allocate(bytes));
        }
        if let Some(back) = returned {
            self.send_away(
                pool,
                back.holder,
                Amount {
                    bytes: -back.bytes,
                    blocks: -1,
                },
            );
            if back.holder == holder {
                return;
            }
        }
        let step = |trend: &Trend| {
            let step = trend.step(bytes - kept);
            HistoryStep {
                bytes_before: step.bytes_before.saturating_add(kept),
                ..step
            }
        };
        let PoolTrend { trend, work, .. } = &mut self.pools[pool.index()];
        let now = || WorkStamp {
            time,
            pool: *work,
            process: self.work,
            activities: self.activities,
            pauses: self.pauses,
        };
        let own = step(&self.owners.of(holder).trend);
        self.owners.record(holder, own, now);
        let whole = step(trend);
        let history = trend
            .history
            .get_or_insert_with(|| Box::new(History::new(now())));
        history.add(whole, now);
    }

    fn stamp(&self, pool: PoolId, time: u64) -> WorkStamp {
        WorkStamp {
            time,
            pool: self.pools[pool.index()].work,
            process: self.work,
            activities: self.activities,
            pauses: self.pauses,
        }
    }

    pub fn of_pool(&self, pool: PoolId) -> &Trend {
        &self.pools[pool.index()].trend
    }

    pub fn unjudged_gain(&self, pool: PoolId, trend: &Trend, end_ns: u64) -> Option<i64> {
        trend
            .history
            .as_ref()?
            .unjudged_gain(&self.stamp(pool, end_ns))
    }

    /// How a level in the pool grows, if it does, in a recording that ends at `end_ns`.
    pub fn rise(&self, pool: PoolId, trend: &Trend, end_ns: u64) -> Option<Rise> {
        let rise = trend.history.as_ref()?.rise(&self.stamp(pool, end_ns))?;
        // Nothing reports the death of an evicted block. A holder that freed the rest was streaming.
        let was_streaming = trend.live.blocks == 0 && trend.away.bytes > rise.gained_bytes / 2;
        (!was_streaming).then_some(rise)
    }
}
