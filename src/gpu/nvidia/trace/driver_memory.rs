//! What the driver has handed out, kept in step with the ledger.
//!
//! A block enters and leaves inside its call, where the caller is known. CUPTI's records come later,
//! and add the memory that has no such call, such as `__managed__` variables.

use rustc_hash::FxHashMap;

use super::driver_pool;
use super::records::{MemoryChange, NewBlock};
use super::stream_pools::StreamPools;
use crate::gpu::Sink;
use crate::ledger::Origin;
use crate::model::Anomaly;
use crate::os::clock;
use crate::os::memory::try_push;

const MOST_WAITING: usize = 1 << 18;
const LONGEST_CALL_NS: u64 = 5_000_000_000;

struct DriverBlock {
    device: u32,
    context: u32,
    allocated_at: u64,
}

#[derive(Default)]
pub(super) struct DriverMemory {
    /// With their times and order of arrival. Each thread's records come in buffers of its own, so
    /// a free may arrive before its allocation.
    waiting: Vec<(u64, u64, MemoryChange)>,
    arrivals: u64,
    /// When a call last returned each address. A record of it that is no newer is not news.
    returned_at: FxHashMap<u64, u64>,
    /// When each recent call on virtual memory began, by its correlation id and size.
    virtual_calls: FxHashMap<(u32, u64), u64>,
    blocks: FxHashMap<u64, DriverBlock>,
    pub pools: StreamPools,
}

/// A method gives `None` if there is no room to follow the change.
impl DriverMemory {
    /// Inside a call that began at `began`, and has made the block.
    pub fn allocated(
        &mut self,
        block: NewBlock,
        origin: Origin,
        began: u64,
        now: u64,
        sink: &dyn Sink,
    ) -> Option<()> {
        let live = self.blocks.get(&block.address);
        // The call has lasted so long that its record was no longer held back.
        if live.is_some_and(|live| {
            live.allocated_at >= began
                && self.returned_at.get(&block.address) != Some(&live.allocated_at)
        }) {
            return Some(());
        }
        if self.returned_at.len() >= MOST_WAITING {
            self.apply_until(u64::MAX, sink);
        }
        self.returned_at.try_reserve(1).ok()?;
        self.returned_at.insert(block.address, now);
        self.add(block, origin, now, sink)
    }

    /// Inside a call that began at `began`. By now the address may be another thread's.
    pub fn freed(&mut self, address: u64, began: u64, sink: &dyn Sink) {
        if !self.remove(address, began, sink) {
            // The record of its allocation may be on its way.
            self.push(began, MemoryChange::Freed { address }, sink);
        }
    }

    pub fn context_destroyed(&mut self, context: u32, now: u64, sink: &dyn Sink) {
        self.remove_all_of(context, now, sink);
        self.push(now, MemoryChange::ContextDestroyed { context }, sink);
    }

    /// Keeps a change until all those before it have arrived.
    pub fn push(&mut self, time: u64, change: MemoryChange, sink: &dyn Sink) {
        self.arrivals += 1;
        if try_push(&mut self.waiting, (time, self.arrivals, change)).is_none() {
            sink.count(Anomaly::Untracked, 1);
        }
        if self.waiting.len() >= MOST_WAITING {
            self.apply_until(u64::MAX, sink);
        }
    }

    /// Leaves out an allocation that CUPTI records for this call.
    pub fn leave_out(&mut self, correlation: u32, bytes: u64, now: u64) -> Option<()> {
        (self.virtual_calls.len() < MOST_WAITING).then_some(())?;
        self.virtual_calls.try_reserve(1).ok()?;
        self.virtual_calls.insert((correlation, bytes), now);
        Some(())
    }

    /// Every record older than `settled` has arrived.
    pub fn apply_until(&mut self, settled: u64, sink: &dyn Sink) {
        let mut waiting = std::mem::take(&mut self.waiting);
        waiting.sort_unstable_by_key(|&(time, arrival, _)| (time, arrival));
        let due = waiting.partition_point(|&(time, ..)| time <= settled);
        for (time, _, change) in waiting.drain(..due) {
            if self.apply(time, change, sink).is_none() {
                sink.count(Anomaly::Untracked, 1);
            }
        }
        self.waiting = waiting;
        let oldest_needed = settled.min(clock::now()).saturating_sub(LONGEST_CALL_NS);
        self.virtual_calls
            .retain(|_, began| *began >= oldest_needed);
        // A live block's record may be held back by a running kernel for any length of time.
        let blocks = &self.blocks;
        (self.returned_at)
            .retain(|address, at| *at >= oldest_needed || blocks.contains_key(address));
    }

    fn apply(&mut self, time: u64, change: MemoryChange, sink: &dyn Sink) -> Option<()> {
        match change {
            MemoryChange::Allocated { block, correlation } => {
                let is_known = self.virtual_calls.contains_key(&(correlation, block.bytes))
                    || (self.returned_at.get(&block.address)).is_some_and(|&at| time <= at);
                if !is_known {
                    self.add(block, Origin::default(), time, sink)?;
                }
            }
            MemoryChange::Freed { address } => _ = self.remove(address, time, sink),
            MemoryChange::ContextDestroyed { context } => self.remove_all_of(context, time, sink),
            MemoryChange::PoolIs(pool) => self.pools.recorded(time, pool, sink)?,
            MemoryChange::PoolDestroyed { pool } => self.pools.destroyed(time, pool, sink)?,
        }
        Some(())
    }

    pub fn add(&mut self, new: NewBlock, origin: Origin, time: u64, sink: &dyn Sink) -> Option<()> {
        self.blocks.try_reserve(1).ok()?;
        let block = DriverBlock {
            device: new.device,
            context: new.context,
            allocated_at: time,
        };
        // The driver never hands out a live address, so that block has been freed.
        if let Some(old) = self.blocks.insert(new.address, block) {
            driver_pool::free(sink, old.device, new.address);
        }
        driver_pool::allocate(sink, new.device, new.address, new.bytes, new.kind, origin);
        Some(())
    }

    /// False if the block is older than tracing, has not arrived, or has been replaced since `time`.
    pub fn remove(&mut self, address: u64, time: u64, sink: &dyn Sink) -> bool {
        let Some(block) = (self.blocks.get(&address)).filter(|it| it.allocated_at <= time) else {
            return false;
        };
        driver_pool::free(sink, block.device, address);
        self.blocks.remove(&address).is_some()
    }

    fn remove_all_of(&mut self, context: u32, time: u64, sink: &dyn Sink) {
        self.blocks.retain(|&address, block| {
            let dies = block.context == context && block.allocated_at <= time;
            if dies {
                driver_pool::free(sink, block.device, address);
            }
            !dies
        });
    }
}
