//! Reading the ledger: as a snapshot, or as the events that would rebuild it.

use super::blocks::Cursor;
use super::{Holder, Ledger, Origin, Pool, saturated};
use crate::model::text::UNLABELLED;
use crate::model::{
    Address, Definitions, Event, HolderId, Holding, Id, PoolId, PoolSnapshot, TextId,
};
use crate::os::memory::try_push;

/// How many pools a reader has been told of. Other ids are defined when they are first used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Defined {
    pools: usize,
}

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

impl Ledger {
    #[inline(always)]
    pub fn has_pool(&self, pool: PoolId) -> bool {
        pool.index() < self.pools.len()
    }

    pub fn pool_name(&self, pool: PoolId) -> Option<&'static str> {
        Some(self.names.text(self.pools.get(pool.index())?.name))
    }

    pub fn pool_raw_name(&self, pool: PoolId) -> Option<&'static [u8]> {
        Some(self.pools.get(pool.index())?.raw_name.to_bytes())
    }

    pub fn describe_holder(&self, holder: HolderId) -> Option<(PoolId, Origin)> {
        (self.holders.get(holder.index())).map(|holder| (holder.pool, holder.origin))
    }

    /// Without its holders.
    pub fn pool_totals(&self, pool: PoolId) -> Option<PoolSnapshot<'static>> {
        self.pools.get(pool.index()).map(|pool| self.totals(pool))
    }

    fn totals(&self, pool: &Pool) -> PoolSnapshot<'static> {
        PoolSnapshot {
            name: self.names.text(pool.name),
            live_bytes: saturated(pool.live_bytes),
            live_blocks: pool.blocks.len() as i64,
            peak_bytes: saturated(pool.peak_bytes),
            total_bytes: saturated(pool.total_bytes),
            evictions: saturated(pool.evictions),
            evicted_bytes: saturated(pool.evicted_bytes),
            is_estimated: pool.is_estimated,
            holders: Vec::new(),
        }
    }

    pub fn holdings(&self) -> impl Iterator<Item = (PoolId, Holding<'static>)> {
        let describe = |holder: &Holder| Holding {
            label: match holder.origin.label {
                TextId::NONE => UNLABELLED,
                label => self.names.text(label),
            },
            site: self.names.call_site(holder.origin.site),
            bytes: saturated(holder.live_bytes),
            blocks: saturated(holder.live_blocks),
        };
        let live = self.holders.iter().filter(|holder| holder.live_blocks > 0);
        live.map(move |holder| (holder.pool, describe(holder)))
    }

    /// Holders are left unranked, since sorting need not hold the lock. `None` means no memory.
    pub fn pool_snapshots(&self, with_holders: bool) -> Option<Vec<PoolSnapshot<'static>>> {
        let mut pools = Vec::new();
        pools.try_reserve_exact(self.pools.len()).ok()?;
        pools.extend(self.pools.iter().map(|pool| self.totals(pool)));
        if with_holders {
            for (pool, holding) in self.holdings() {
                try_push(&mut pools[pool.index()].holders, holding)?;
            }
        }
        Some(pools)
    }

    #[inline(always)]
    pub fn has_more_than(&self, defined: &Defined) -> bool {
        self.pools.len() != defined.pools
    }

    /// The definition of the next pool that the reader lacks.
    pub fn next_definition(&self, defined: &mut Defined) -> Option<Event<'_>> {
        let definition = self.definition(Id::Pool(PoolId::at(defined.pools)))?;
        defined.pools += 1;
        Some(definition)
    }

    /// Gives a few thousand more live blocks as uncounted allocations. False once none are left.
    pub fn continue_walk(&self, walk: &mut Walk, mut emit: impl FnMut(Event<'static>)) -> bool {
        let Some(pool) = self.pools.get(walk.pool) else {
            return false;
        };
        pool.blocks.walk(&mut walk.cursor, |address, block| {
            emit(Event::Alloc {
                holder: block.holder,
                address,
                bytes: block.bytes,
                key: 0,
                counted: None,
            });
        });
        if walk.cursor.is_at_end() {
            (walk.pool, walk.cursor) = (walk.pool + 1, Cursor::default());
        }
        true
    }

    pub fn histories(&self) -> impl Iterator<Item = Event<'static>> {
        let pools = || self.pools.iter().enumerate();
        let estimated = pools().filter(|(_, pool)| pool.is_estimated);
        let estimated = estimated.map(|(index, _)| Event::Estimated {
            pool: PoolId::at(index),
        });
        estimated.chain(pools().map(|(index, pool)| Event::Inherited {
            pool: PoolId::at(index),
            peak_bytes: pool.peak_bytes,
            total_bytes: pool.total_bytes,
            evictions: pool.evictions,
            evicted_bytes: pool.evicted_bytes,
        }))
    }
}

impl Definitions for Ledger {
    fn definition(&self, id: Id) -> Option<Event<'_>> {
        Some(match id {
            Id::Text(id) => Event::Text {
                id,
                text: self.names.text(id),
            },
            Id::Pool(id) => Event::Pool {
                id,
                name: self.pools.get(id.index())?.name,
            },
            Id::Site(id) => {
                let site = self.names.sites().get(id.index())?;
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
                let (pool, Origin { label, site, stack }) = self.describe_holder(id)?;
                Event::Holder {
                    id,
                    pool,
                    label,
                    site,
                    stack,
                }
            }
        })
    }
}
