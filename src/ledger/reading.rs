//! Reading the ledger while it is held: as totals, or as the events that would rebuild it.

use portable_atomic::Ordering::Relaxed;

use super::blocks::Cursor;
use super::{Block, Ledger, Origin, Pool, Refusal, saturated};
use crate::model::{Address, Definitions, Event, HolderId, Id, PoolId, PoolSnapshot};
use crate::os::memory::try_push;

/// A walk over every live block, between whose steps the ledger may change.
#[derive(Clone, Copy, Debug, Default)]
pub struct Walk {
    pool: usize,
    cursor: Cursor,
}

impl Walk {
    pub fn has_passed(&self, pool: PoolId, address: Address) -> bool {
        pool.index() < self.pool || pool.index() == self.pool && self.cursor.has_passed(address)
    }
}

impl Pool {
    pub(super) fn totals<'a>(&self, name: &'a str) -> PoolSnapshot<'a> {
        PoolSnapshot {
            name,
            live_bytes: saturated(self.live_bytes),
            live_blocks: self.blocks.len() as i64,
            peak_bytes: saturated(self.peak_bytes),
            total_bytes: saturated(self.total_bytes),
            evictions: saturated(self.evictions),
            evicted_bytes: saturated(self.evicted_bytes),
            is_estimated: self.is_estimated,
            holders: Vec::new(),
        }
    }
}

impl Block {
    #[inline(always)]
    pub fn freed(self, address: Address) -> Event<'static> {
        let Self { holder, bytes } = self;
        Event::Free {
            holder,
            address,
            bytes,
        }
    }
}

impl Definitions for Ledger {
    fn definition(&self, id: Id) -> Option<Event<'_>> {
        Some(match id {
            Id::Text(id) => {
                let text = self.names.peek_raw(id).map(|_| self.names.peek(id))?;
                Event::Text { id, text }
            }
            Id::Pool(id) => {
                let name = self.pool(id)?.name;
                Event::Pool { id, name }
            }
            Id::Site(id) => {
                let site = self.names.site(id)?;
                Event::Site {
                    id,
                    name: site.name,
                    function: site.function,
                    file: site.file,
                    line: site.line,
                    colour: site.colour,
                }
            }
            Id::Holder(id) => {
                let holder = &self.holders.get(id.0)?.value;
                let Origin { label, site, stack } = holder.origin;
                Event::Holder {
                    id,
                    pool: holder.pool,
                    label,
                    site,
                    stack,
                }
            }
        })
    }
}

impl Ledger {
    fn pool(&self, id: PoolId) -> Option<&Pool> {
        Some(&self.pools.get(id.0)?.value)
    }

    pub fn pool_name(&self, pool: PoolId) -> Option<&str> {
        Some(self.names.peek(self.pool(pool)?.name))
    }

    pub fn pool_raw_name(&self, pool: PoolId) -> Option<&[u8]> {
        Some(self.pool(pool)?.raw_name.to_bytes())
    }

    pub fn pool_of(&self, holder: HolderId) -> Option<PoolId> {
        Some(self.holders.get(holder.0)?.value.pool)
    }

    /// Pools that held nothing and made room for others, so that their totals are gone.
    pub fn pools_given_way(&self) -> u64 {
        self.upkeep.pools_given_way
    }

    /// Without its holders.
    pub fn pool_totals(&self, pool: PoolId) -> Option<PoolSnapshot<'_>> {
        self.pool(pool)
            .map(|it| it.totals(self.names.peek(it.name)))
    }

    /// `None` means no memory.
    pub fn all_totals(&self) -> Option<Vec<PoolSnapshot<'_>>> {
        let mut pools = Vec::new();
        pools.try_reserve_exact(self.pools.occupied()).ok()?;
        pools.extend((self.pools.iter()).map(|(_, it)| it.totals(self.names.peek(it.name))));
        Some(pools)
    }

    /// The pool's largest holders, then none; and how many hold anything.
    pub fn largest_holders<const N: usize>(&self, pool: PoolId) -> ([HolderId; N], usize) {
        let (mut largest, mut count) = ([None; N], 0);
        for (id, holder) in self.holders.iter() {
            if holder.pool == pool && holder.live_blocks.load(Relaxed) > 0 {
                count += 1;
                let bytes = holder.live_bytes.load(Relaxed);
                let rank = largest.partition_point(|it| it.is_some_and(|(most, _)| most >= bytes));
                if rank < N {
                    largest[rank..].rotate_right(1);
                    largest[rank] = Some((bytes, HolderId(id)));
                }
            }
        }
        (largest.map(|it| it.unwrap_or_default().1), count)
    }

    /// Who holds a block at `address`, in one of the first few pools.
    pub fn holder_at(&self, address: Address) -> Option<HolderId> {
        const POOLS_SEARCHED: usize = 64;
        let mut pools = self.pools.iter().take(POOLS_SEARCHED);
        pools.find_map(|(_, pool)| Some(pool.blocks.get(address)?.holder))
    }

    /// The blocks that begin from `first` to `last`.
    pub fn addresses_in(&self, id: PoolId, first: u64, last: u64) -> Result<Vec<Address>, Refusal> {
        let mut addresses = Some(Vec::new());
        (self.pool(id).ok_or(Refusal::Handle)?.blocks).visit_range(first, last, |address| {
            addresses.take_if(|addresses| try_push(addresses, address).is_none());
        });
        addresses.ok_or(Refusal::NoMemory)
    }

    /// Gives a few thousand more live blocks as uncounted allocations. False once none are left.
    pub fn continue_walk(&self, walk: &mut Walk, mut emit: impl FnMut(Event<'static>)) -> bool {
        const ENOUGH: usize = 1024;
        let mut effort = 0;
        while effort < ENOUGH && walk.pool < self.pools.highest() as usize {
            let pool = self.pool(PoolId::at(walk.pool));
            if let Some(pool) = pool {
                pool.blocks.walk(&mut walk.cursor, |address, block| {
                    effort += 1;
                    emit(Event::Alloc {
                        holder: block.holder,
                        address,
                        bytes: block.bytes,
                        key: 0,
                        counted: None,
                    });
                });
            }
            if pool.is_none() || walk.cursor.is_at_end() {
                (walk.pool, walk.cursor) = (walk.pool + 1, Cursor::default());
            }
            effort += 16;
        }
        effort > 0
    }

    /// Each pool's definition, and whether it is an estimate.
    pub fn pool_definitions(&self) -> impl Iterator<Item = Event<'static>> {
        self.pools.iter().flat_map(|(id, it)| {
            let (id, name) = (PoolId(id), it.name);
            let estimated = it.is_estimated.then_some(Event::Estimated { pool: id });
            [Event::Pool { id, name }].into_iter().chain(estimated)
        })
    }

    pub fn histories(&self) -> impl Iterator<Item = Event<'static>> {
        self.pools.iter().map(|(id, pool)| Event::Inherited {
            pool: PoolId(id),
            peak_bytes: pool.peak_bytes,
            total_bytes: pool.total_bytes,
            evictions: pool.evictions,
            evicted_bytes: pool.evicted_bytes,
        })
    }
}
