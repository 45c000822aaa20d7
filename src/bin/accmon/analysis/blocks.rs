//! The live blocks by address. Only a second reading has them, since few recordings need them.

use accmon::internal::model::{Address, Event, HolderId, PoolId};
use rustc_hash::FxHashMap;

use super::replay::slot;
use crate::read::Names;

const MOST_BLOCKS: usize = 3_000_000;

#[derive(Clone, Copy)]
pub struct LiveBlock {
    pub holder: HolderId,
    pub bytes: u64,
}

#[derive(Default)]
struct PoolBlocks {
    blocks: FxHashMap<Address, LiveBlock>,
    /// Some are missing: there were too many, or a gap in the recording hides their addresses.
    is_partial: bool,
}

#[derive(Default)]
pub struct LiveBlocks {
    pools: Vec<PoolBlocks>,
    count: usize,
}

impl LiveBlocks {
    #[inline(always)]
    pub fn apply(&mut self, names: &Names, event: &Event) {
        let pool_of = |holder| names.holder(holder).pool.index();
        match *event {
            Event::Alloc {
                holder,
                address,
                bytes,
                ..
            } if self.count < MOST_BLOCKS => {
                let blocks = &mut slot(&mut self.pools, pool_of(holder)).blocks;
                self.count += usize::from(
                    blocks
                        .insert(address, LiveBlock { holder, bytes })
                        .is_none(),
                );
            }
            Event::Alloc { holder, .. } | Event::Held { holder, .. } => {
                slot(&mut self.pools, pool_of(holder)).is_partial = true;
            }
            Event::Free {
                holder, address, ..
            }
            | Event::Evict {
                holder, address, ..
            } if holder != HolderId::NONE => {
                let blocks = &mut slot(&mut self.pools, pool_of(holder)).blocks;
                self.count -= usize::from(blocks.remove(&address).is_some());
            }
            Event::Clear { pool } | Event::Pool { id: pool, .. } => {
                self.count -= std::mem::take(slot(&mut self.pools, pool.index()))
                    .blocks
                    .len();
            }
            _ => {}
        }
    }

    pub fn count(&self) -> usize {
        self.count
    }

    /// The block that begins at the address, in whichever pool.
    pub fn at(&self, address: Address) -> Option<LiveBlock> {
        self.pools
            .iter()
            .find_map(|pool| pool.blocks.get(&address))
            .copied()
    }

    /// The pool's block that the address is inside, and how far.
    pub fn around(&self, pool: PoolId, address: Address) -> Option<(u64, LiveBlock)> {
        let blocks = self.pools.get(pool.index())?.blocks.iter();
        let offsets =
            blocks.filter_map(|(start, &block)| Some((address.0.checked_sub(start.0)?, block)));
        let mut inside = offsets.filter(|(offset, block)| *offset < block.bytes);
        // Blocks that overlap have handles, not addresses.
        inside.next().filter(|_| inside.next().is_none())
    }

    /// The address and size of each of the pool's blocks, if all are known.
    pub fn extents(&self, pool: PoolId) -> Option<Vec<(u64, u64)>> {
        let pool = self
            .pools
            .get(pool.index())
            .filter(|pool| !pool.is_partial)?;
        Some(
            pool.blocks
                .iter()
                .map(|(start, block)| (start.0, block.bytes))
                .collect(),
        )
    }
}
