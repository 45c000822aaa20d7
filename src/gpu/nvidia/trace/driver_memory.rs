//! What the driver has handed out, kept in step with the pools `cudaN/driver`.

use rustc_hash::FxHashMap;

use super::records::MemoryChange;
use crate::gpu::Sink;
use crate::model::text::format_into;
use crate::model::{Address, Anomaly, Event, PoolRole, TextId};
use crate::os::clock;
use crate::os::memory::try_push;

const MOST_WAITING: usize = 1 << 18;
const LONGEST_CALL_NS: u64 = 5_000_000_000;
const MOST_POOLS: usize = 1024;

/// Memory that has no address of its own is given one that no pointer can have.
#[derive(Default)]
pub(super) struct MadeUpAddresses(u64);

impl MadeUpAddresses {
    pub fn next(&mut self) -> u64 {
        self.0 += 1;
        1 << 63 | self.0
    }
}

struct DriverBlock {
    device: u32,
    context: u32,
    allocated_at: u64,
}

/// A stream-ordered pool. What it takes from the device counts, whether or not it is in use.
struct DriverPool {
    /// `None` once it is destroyed, which frees its number.
    handle: Option<u64>,
    device: u32,
    /// The address and size of each step that it grew by.
    steps: Vec<(u64, u64)>,
    bytes: u64,
    /// The device and counter of its gauge.
    gauge: (TextId, TextId),
}

#[derive(Default)]
pub(super) struct DriverMemory {
    /// With their times and order of arrival. Each thread's records come in buffers of its own, so
    /// a free may arrive before its allocation.
    waiting: Vec<(u64, u64, MemoryChange)>,
    arrivals: u64,
    /// When each recent call on virtual memory began, by its correlation id and size.
    followed_elsewhere: FxHashMap<(u32, u64), u64>,
    blocks: FxHashMap<u64, DriverBlock>,
    pools: Vec<DriverPool>,
    /// The device, size and address of each piece.
    graph_memory: Vec<(u32, u64, u64)>,
    pub addresses: MadeUpAddresses,
}

impl DriverMemory {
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
        (self.followed_elsewhere.len() < MOST_WAITING).then_some(())?;
        self.followed_elsewhere.try_reserve(1).ok()?;
        self.followed_elsewhere.insert((correlation, bytes), now);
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
        (self.followed_elsewhere).retain(|_, began| *began >= oldest_needed);
    }

    fn apply(&mut self, time: u64, change: MemoryChange, sink: &dyn Sink) -> Option<()> {
        match change {
            MemoryChange::Allocated {
                correlation: Some(correlation),
                bytes,
                ..
            } if self.followed_elsewhere.contains_key(&(correlation, bytes)) => {}
            MemoryChange::Allocated {
                device,
                context,
                address,
                bytes,
                label,
                ..
            } => {
                self.blocks.try_reserve(1).ok()?;
                let block = DriverBlock {
                    device,
                    context,
                    allocated_at: time,
                };
                // The driver never hands out a live address, so that block's free went unreported.
                if let Some(old) = self.blocks.insert(address, block) {
                    free(sink, old.device, Address(address));
                }
                allocate(sink, device, Address(address), bytes, label);
            }
            MemoryChange::Freed { address } => {
                // Otherwise the block is older than tracing, or has been replaced already.
                if let Some(block) = self.blocks.get(&address)
                    && block.allocated_at <= time
                {
                    free(sink, block.device, Address(address));
                    self.blocks.remove(&address);
                }
            }
            MemoryChange::GraphMemoryGrew { device, bytes } => {
                let address = self.addresses.next();
                try_push(&mut self.graph_memory, (device, bytes, address))?;
                allocate(sink, device, Address(address), bytes, "graph memory");
            }
            MemoryChange::GraphMemoryShrank { device, bytes } => {
                let mut pieces = self.graph_memory.iter();
                if let Some(at) = pieces.rposition(|piece| (piece.0, piece.1) == (device, bytes)) {
                    free(sink, device, Address(self.graph_memory.swap_remove(at).2));
                }
            }
            MemoryChange::ContextDestroyed { context } => self.blocks.retain(|&address, block| {
                if block.context == context {
                    free(sink, block.device, Address(address));
                }
                block.context != context
            }),
            MemoryChange::PoolIs {
                device,
                pool,
                bytes,
                used_bytes,
            } => match self.find_pool(Some(pool)) {
                Some(index) => self.resize(index, bytes, used_bytes, sink)?,
                None if bytes == 0 => {}
                None => {
                    let index = self.add_pool(pool, device, sink)?;
                    self.resize(index, bytes, used_bytes, sink)?;
                }
            },
            MemoryChange::PoolDestroyed { pool } => {
                if let Some(index) = self.find_pool(Some(pool)) {
                    self.pools[index].handle = None;
                    self.resize(index, 0, 0, sink)?;
                }
            }
        }
        Some(())
    }

    fn find_pool(&self, handle: Option<u64>) -> Option<usize> {
        self.pools.iter().position(|pool| pool.handle == handle)
    }

    fn add_pool(&mut self, handle: u64, device: u32, sink: &dyn Sink) -> Option<usize> {
        let index = self.find_pool(None).unwrap_or(self.pools.len());
        let number = (index < MOST_POOLS).then_some(index + 1)?;
        let pool = DriverPool {
            handle: Some(handle),
            device,
            steps: Vec::new(),
            bytes: 0,
            gauge: (
                sink.intern_formatted(format_args!("cuda{device}")),
                sink.intern_formatted(format_args!("memory_pool_{number}_used_bytes")),
            ),
        };
        match self.pools.get_mut(index) {
            Some(destroyed) => *destroyed = pool,
            None => try_push(&mut self.pools, pool)?,
        }
        Some(index)
    }

    fn resize(&mut self, index: usize, bytes: u64, used: u64, sink: &dyn Sink) -> Option<()> {
        let pool = &mut self.pools[index];
        while pool.bytes > bytes {
            let (address, step) = pool.steps.pop()?;
            free(sink, pool.device, Address(address));
            pool.bytes -= step;
        }
        if pool.bytes < bytes {
            let (address, step) = (self.addresses.next(), bytes - pool.bytes);
            try_push(&mut pool.steps, (address, step))?;
            let mut label = [0; 32];
            let label = format_into(&mut label, format_args!("memory pool {}", index + 1));
            allocate(sink, pool.device, Address(address), step, label);
            pool.bytes = bytes;
        }
        let (device, counter) = pool.gauge;
        sink.report(Event::Sample {
            device,
            counter,
            value: used as f64,
        });
        Some(())
    }
}

fn pool_name(buffer: &mut [u8; 32], device: u32) -> &str {
    format_into(
        buffer,
        format_args!("cuda{device}{}", PoolRole::DRIVER_SUFFIX),
    )
}

fn allocate(sink: &dyn Sink, device: u32, address: Address, bytes: u64, label: &str) {
    sink.allocate(pool_name(&mut [0; 32], device), address, bytes, label);
}

fn free(sink: &dyn Sink, device: u32, address: Address) {
    sink.free(pool_name(&mut [0; 32], device), address);
}
