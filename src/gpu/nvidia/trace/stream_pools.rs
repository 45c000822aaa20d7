//! Stream-ordered pools (`cudaMallocAsync`). What one has taken from the device counts, whether or
//! not it is in use.
//!
//! Its size is measured inside each allocation call. CUPTI's records come later, and add what
//! happens between those calls, such as a trim.

use super::driver_pool::{GrowingMemory, MadeUpAddresses};
use crate::gpu::Sink;
use crate::ledger::Origin;
use crate::model::text::format_into;
use crate::model::{Event, TextId};
use crate::os::memory::try_push;

pub(super) const MOST_POOLS: usize = 1024;
const MOST_UNMATCHED: usize = 4096;

/// What a record says of a pool.
#[derive(Clone, Copy)]
pub(super) struct RecordedPool {
    pub device: u32,
    pub id: u64,
    pub bytes: u64,
    pub used_bytes: u64,
    /// The block whose allocation or free was recorded.
    pub block: Option<u64>,
}

/// With neither a handle nor an id, it has been destroyed, which frees its number.
#[derive(Default)]
struct StreamPool {
    handle: Option<usize>,
    /// Records do not give the handle. A block that both sides have seen pairs the two.
    id: Option<u64>,
    unmatched_blocks: Vec<u64>,
    measured_at: u64,
    device: u32,
    memory: GrowingMemory,
    /// The device and counter of its gauge.
    gauge: (TextId, TextId),
}

#[derive(Default)]
pub(super) struct StreamPools {
    pools: Vec<StreamPool>,
    pub addresses: MadeUpAddresses,
}

/// A method gives `None` if there is no room to follow the change.
impl StreamPools {
    fn with_handle(&self, handle: usize) -> Option<usize> {
        self.pools
            .iter()
            .position(|pool| pool.handle == Some(handle))
    }

    fn with_id(&self, id: u64) -> Option<usize> {
        self.pools.iter().position(|pool| pool.id == Some(id))
    }

    /// A block has been allocated from the pool. Gives the pool's size until now.
    pub fn used(&mut self, handle: usize, device: u32, block: u64, sink: &dyn Sink) -> Option<u64> {
        let index = self
            .with_handle(handle)
            .or_else(|| self.add(device, sink))?;
        let pool = &mut self.pools[index];
        pool.handle = Some(handle);
        if pool.id.is_none() && pool.unmatched_blocks.len() < MOST_UNMATCHED {
            try_push(&mut pool.unmatched_blocks, block)?;
        }
        Some(pool.memory.bytes())
    }

    pub fn measured(
        &mut self,
        handle: usize,
        bytes: u64,
        now: u64,
        origin: Origin,
        sink: &dyn Sink,
    ) -> Option<()> {
        let Some(index) = self.with_handle(handle) else {
            return Some(());
        };
        self.pools[index].measured_at = now;
        self.resize(index, bytes, origin, sink)
    }

    pub fn recorded(&mut self, time: u64, record: RecordedPool, sink: &dyn Sink) -> Option<()> {
        let has_block = |pool: &StreamPool| {
            record
                .block
                .is_some_and(|it| pool.unmatched_blocks.contains(&it))
        };
        let index = match (
            self.pools.iter().position(has_block),
            self.with_id(record.id),
        ) {
            (Some(measured), Some(twin)) => {
                self.remove(twin, sink)?;
                measured
            }
            (Some(index), None) | (None, Some(index)) => index,
            (None, None) if record.bytes == 0 => return Some(()),
            (None, None) => self.add(record.device, sink)?,
        };
        let pool = &mut self.pools[index];
        pool.id = Some(record.id);
        pool.unmatched_blocks = Vec::new();
        let gauge = pool.gauge;
        if time > pool.measured_at {
            self.resize(index, record.bytes, Origin::default(), sink)?;
        }
        report_use(gauge, record.used_bytes, sink);
        Some(())
    }

    pub fn destroyed(&mut self, time: u64, id: u64, sink: &dyn Sink) -> Option<()> {
        match self.with_id(id) {
            // A new pool has had the same handle since.
            Some(index) if time < self.pools[index].measured_at => self.pools[index].id = None,
            Some(index) => self.remove(index, sink)?,
            None => {}
        }
        Some(())
    }

    fn add(&mut self, device: u32, sink: &dyn Sink) -> Option<usize> {
        let is_destroyed = |pool: &StreamPool| pool.handle.is_none() && pool.id.is_none();
        let index = (self.pools.iter().position(is_destroyed)).unwrap_or(self.pools.len());
        let number = (index < MOST_POOLS).then_some(index + 1)?;
        let pool = StreamPool {
            device,
            gauge: (
                sink.intern_formatted(format_args!("cuda{device}")),
                sink.intern_formatted(format_args!("memory_pool_{number}_used_bytes")),
            ),
            ..StreamPool::default()
        };
        match self.pools.get_mut(index) {
            Some(destroyed) => *destroyed = pool,
            None => try_push(&mut self.pools, pool)?,
        }
        Some(index)
    }

    fn remove(&mut self, index: usize, sink: &dyn Sink) -> Option<()> {
        self.resize(index, 0, Origin::default(), sink)?;
        report_use(std::mem::take(&mut self.pools[index]).gauge, 0, sink);
        Some(())
    }

    fn resize(&mut self, index: usize, bytes: u64, origin: Origin, sink: &dyn Sink) -> Option<()> {
        let pool = &mut self.pools[index];
        if pool.memory.bytes() == bytes {
            return Some(());
        }
        let mut kind = [0; 32];
        let kind = format_into(&mut kind, format_args!("memory pool {}", index + 1));
        (pool.memory).resize(sink, pool.device, bytes, kind, origin, &mut self.addresses)
    }
}

fn report_use((device, counter): (TextId, TextId), bytes: u64, sink: &dyn Sink) {
    let value = bytes as f64;
    sink.report(Event::Sample {
        device,
        counter,
        value,
    });
}
