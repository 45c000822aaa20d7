//! What the memory hooks do: change the ledger, then tell the views. Callers move the counters.

use super::watermarks;
use crate::ledger::{Block, Blocks, Origin};
use crate::model::text::{Decoded, Printable, format_into};
use crate::model::{Address, Anomaly, Counter, Event, HolderId, PoolId, PoolRole, device_memory};
use crate::runtime::Monitor;
use crate::views::text::out_of_memory::OutOfMemory;

#[derive(Clone, Copy)]
pub struct Allocation {
    pub address: Address,
    /// At most `i64::MAX`.
    pub bytes: u64,
    pub origin: Origin,
    pub key: u64,
    /// The counter that the caller has added `bytes` to.
    pub counted: Option<Counter>,
}

impl Allocation {
    /// An unlabelled block that moves no counter.
    #[inline(always)]
    pub fn plain(address: Address, bytes: u64) -> Self {
        Self {
            address,
            bytes,
            origin: Origin::default(),
            key: 0,
            counted: None,
        }
    }
}

impl Monitor {
    /// The usual case of [`Self::allocate`], which cannot panic. It returns the block's holder, and
    /// leaves [`Self::announce_alloc`] to the caller. `None` means that nothing has changed.
    #[inline(always)]
    pub fn allocate_quickly(&mut self, pool: PoolId, allocation: Allocation) -> Option<HolderId> {
        let holder = self.ledger.recall_holder(pool, allocation.origin)?;
        let block = Block {
            holder,
            bytes: allocation.bytes,
        };
        self.ledger
            .admit_quickly(pool, allocation.address, block)
            .then_some(holder)
    }

    #[inline(always)]
    pub fn announce_alloc(
        &mut self,
        holder: HolderId,
        address: Address,
        bytes: u64,
        key: u64,
        counted: Option<Counter>,
    ) {
        self.views.deliver(
            &self.ledger,
            Event::Alloc {
                holder,
                address,
                bytes,
                key,
                counted,
            },
        );
    }

    #[inline(always)]
    pub fn announce_free(&mut self, address: Address, Block { holder, bytes }: Block) {
        self.views.deliver(
            &self.ledger,
            Event::Free {
                holder,
                address,
                bytes,
            },
        );
    }

    /// `pool` is `None` if it could not be made, which has been counted.
    pub fn allocate(&mut self, pool: Option<PoolId>, allocation: Allocation) {
        let tracked = pool.and_then(|pool| self.admit(pool, allocation));
        if let (None, Some(counter)) = (tracked, allocation.counted) {
            let amount = allocation.bytes;
            self.emit(Event::Count { counter, amount });
        }
    }

    fn admit(&mut self, pool: PoolId, allocation: Allocation) -> Option<()> {
        let Allocation {
            address,
            bytes,
            origin,
            key,
            counted,
        } = allocation;
        let holder = self.ledger.holder(pool, origin);
        // A block whose label cannot be kept still belongs in the pool.
        let holder = (self.accepted(holder)).unwrap_or_else(|| self.ledger.unlabelled_holder(pool));
        let admission = self.ledger.admit(pool, address, Block { holder, bytes });
        let admission = self.accepted(admission)?;
        if let Some(block) = admission.replaced {
            self.replaced(pool, address, block);
        }
        if self.has_listeners() {
            self.announce_alloc(holder, address, bytes, key, counted);
        }
        if admission.alarm {
            self.ledger.answer_alarm(pool, watermarks::fire);
        }
        Some(())
    }

    #[cold]
    fn replaced(&mut self, pool: PoolId, address: Address, Block { holder, bytes }: Block) {
        self.emit(Event::Free {
            holder,
            address,
            bytes,
        });
        self.emit(Event::Misuse {
            kind: Anomaly::DoubleAlloc,
            pool,
            address,
            holder,
        });
        let name = Printable(self.ledger.pool_name(pool).unwrap_or_default());
        self.anomaly(
            Anomaly::DoubleAlloc,
            format_args!(
                "{:#x} was allocated in {name} while it was still live",
                address.0
            ),
        );
    }

    /// False if the block was not live; the caller then calls [`Self::unmatched_free`].
    pub fn free(&mut self, pool: PoolId, address: Address) -> bool {
        let Some(block) = self.ledger.release(pool, address) else {
            return false;
        };
        if self.has_listeners() {
            self.announce_free(address, block);
        }
        true
    }

    /// False if the block was not live; the caller then calls [`Self::unmatched_free`].
    pub fn evict(&mut self, pool: PoolId, address: Address, reported: u64, copied: bool) -> bool {
        let block = self.ledger.evict(pool, address);
        let (holder, bytes) =
            block.map_or((HolderId::NONE, 0), |block| (block.holder, block.bytes));
        self.emit(Event::Evict {
            holder,
            address,
            bytes,
            reported,
            copied,
        });
        block.is_some()
    }

    #[cold]
    pub fn unmatched_free(&mut self, pool_name: &[u8], address: Address) {
        let mut name = [0; 200];
        let name = Printable(format_into(
            &mut name,
            format_args!("{}", Decoded(pool_name)),
        ));
        self.anomaly(
            Anomaly::UnmatchedFree,
            format_args!("{:#x} was freed in {name}, where it is not live", address.0),
        );
    }

    /// Drop the result after letting go of the lock.
    #[must_use]
    pub fn clear(&mut self, pool: PoolId) -> Option<Blocks> {
        let blocks = self.ledger.clear(pool);
        let blocks = self.accepted(blocks)?;
        self.emit(Event::Clear { pool });
        Some(blocks)
    }

    #[allow(dead_code)]
    pub fn mark_estimated(&mut self, pool: PoolId) {
        let marked = self.ledger.mark_estimated(pool);
        if self.accepted(marked).is_some() {
            self.emit(Event::Estimated { pool });
        }
    }

    pub fn reset_peak(&mut self, pool: PoolId) {
        let reset = self.ledger.reset_peak(pool);
        if self.accepted(reset).is_some() {
            self.emit(Event::ResetPeak { pool });
        }
    }

    /// Makes a pool hold one block of `bytes`, for a source that knows a total but not its blocks.
    pub fn set_level(&mut self, pool: PoolId, bytes: u64) {
        const LEVEL: Address = Address(0);
        let totals = self.ledger.pool_totals(pool);
        if totals.is_none_or(|totals| totals.live_blocks != 1 || totals.live_bytes as u64 != bytes)
        {
            self.free(pool, LEVEL);
            self.allocate(Some(pool), Allocation::plain(LEVEL, bytes));
        }
    }

    /// Marks the views, and returns the report to print once the lock is let go.
    pub fn out_of_memory(&mut self, pool: PoolId, bytes: u64) -> Option<OutOfMemory<'static>> {
        self.emit_with_counters(Event::OutOfMemory { pool, bytes });
        let totals = self.ledger.pool_totals(pool)?;
        let device = match PoolRole::of(totals.name) {
            PoolRole::Nursery(Some(device)) | PoolRole::Driver(device) => device,
            _ => totals.name,
        };
        let pools = self.ledger.pool_snapshots(false).unwrap_or_default();
        let memory = device_memory(&pools).find(|memory| memory.device == device);
        let holdings = self.ledger.holdings().filter(|(owner, _)| *owner == pool);
        Some(OutOfMemory::new(
            totals,
            bytes as i64,
            memory,
            holdings.map(|(_, held)| held),
        ))
    }
}
