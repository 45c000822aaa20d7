//! What the memory hooks do: change the ledger, then tell the views. Callers move the counters.

use super::arguments::PoolArgument;
use super::{Monitor, watermarks};
use crate::ledger::{Block, Blocks, Origin};
use crate::model::text::{Decoded, Printable, format_into};
use crate::model::{Address, Anomaly, Counter, Event, HolderId, PoolId};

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

const MOST_NAME_SHOWN: usize = 200;

fn shown<'a>(buffer: &'a mut [u8], name: Option<&[u8]>) -> Printable<'a> {
    let name = Decoded(name.unwrap_or_default());
    Printable(format_into(buffer, format_args!("{name}")))
}

/// Pools are given by their bare ids.
impl Monitor {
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
        let origin = self.known_origin(origin);
        let holder = (self.ledger).holder(pool, origin, &mut |id| self.views.forget(id));
        // A block whose label cannot be kept still belongs in the pool.
        let holder = (self.accepted(holder)).unwrap_or_else(|| self.ledger.unlabelled_holder(pool));
        let admission = self.ledger.admit(pool, address, Block { holder, bytes });
        let admission = self.accepted(admission)?;
        if let Some(block) = admission.replaced {
            self.replaced(pool, address, block);
        }
        self.emit(Event::Alloc {
            holder,
            address,
            bytes,
            key,
            counted,
        });
        if admission.alarm {
            self.ledger.answer_alarm(pool, watermarks::fire);
        }
        Some(())
    }

    #[cold]
    fn replaced(&mut self, pool: PoolId, address: Address, block: Block) {
        self.emit(block.freed(address));
        let (kind, holder) = (Anomaly::DoubleAlloc, block.holder);
        self.emit(Event::Misuse {
            kind,
            pool,
            address,
            holder,
        });
        let mut name = [0; MOST_NAME_SHOWN];
        let name = shown(&mut name, self.ledger.pool_raw_name(pool));
        let address = address.0;
        self.anomaly(
            kind,
            format_args!("{address:#x} was allocated in {name} while it was still live"),
        );
    }

    /// False if the block was not live.
    pub fn free(&mut self, pool: PoolId, address: Address) -> bool {
        let block = self.ledger.release(pool, address);
        block.map(|it| self.emit(it.freed(address))).is_some()
    }

    /// Frees every block that begins in the range, and says how many there were.
    pub fn free_range(&mut self, pool: PoolId, Address(start): Address, bytes: u64) -> Option<u64> {
        let last = start.saturating_add(bytes.checked_sub(1)?);
        let addresses = self.ledger.addresses_in(pool, start, last);
        let addresses = self.accepted(addresses)?;
        addresses.iter().for_each(|&it| _ = self.free(pool, it));
        Some(addresses.len() as u64)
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
    pub(super) fn unmatched_free(&mut self, given: PoolArgument, pool: PoolId, address: Address) {
        let kind = Anomaly::UnmatchedFree;
        let spelled = match given {
            PoolArgument::Named(name) => Some(name.prefix(MOST_NAME_SHOWN)),
            PoolArgument::Local => Some(&b"local"[..]),
            _ => None,
        };
        if self.has_listeners() {
            if let (PoolId::NONE, Some(name)) = (pool, spelled) {
                self.record_text(name);
            }
            let holder = self.ledger.holder_at(address).unwrap_or_default();
            self.emit(Event::Misuse {
                kind,
                pool,
                address,
                holder,
            });
        }
        let mut name = [0; MOST_NAME_SHOWN];
        let name = shown(&mut name, spelled.or(self.ledger.pool_raw_name(pool)));
        let address = address.0;
        self.anomaly(
            kind,
            format_args!("{address:#x} was freed in {name}, where it is not live"),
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
}
