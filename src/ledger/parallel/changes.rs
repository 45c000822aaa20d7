//! What one core has done to totals during a phase.

use super::{CALM, HOLDERS, LONGEST_PHASE, POOLS};
use crate::ledger::blocks::Stride;
use crate::model::{HolderId, PoolId};

/// Sums wrap, so that they can be negative.
#[derive(Clone, Copy)]
#[repr(C)]
pub(in crate::ledger) struct Delta {
    /// Of the pool or holder; 0 if there is no change.
    pub id: u64,
    pub bytes: u64,
    pub blocks: u64,
    pub total_bytes: u64,
    /// The most live bytes that an allocation left in the pool, if that was above its ceiling.
    pub highest: u64,
}

impl Delta {
    pub const NONE: Self = Self {
        id: 0,
        bytes: 0,
        blocks: 0,
        total_bytes: 0,
        highest: 0,
    };

    #[inline(always)]
    pub fn add(&mut self, bytes: u64, blocks: u64) {
        self.bytes = self.bytes.wrapping_add(bytes);
        self.blocks = self.blocks.wrapping_add(blocks);
    }
}

/// What one core has done in a phase.
pub struct Changes {
    pub(in crate::ledger) pools: [Delta; POOLS],
    /// Each at its id modulo the length. One that is displaced goes straight to its holder.
    pub(in crate::ledger) holders: [Delta; HOLDERS],
    /// A bit for each of the above that is in use, or for each pool that lacked credit.
    pub(super) pools_used: u64,
    pub(super) holders_used: u64,
    pub(super) pools_dry: u64,
    /// The account to borrow credit from first.
    pub(super) lender: u8,
    /// Of allocations, and of frees.
    pub(super) strides: [Stride; 2],
    pub hooks: u32,
    /// The same, when it last saw a new peak.
    pub(super) hooks_at_peak: u32,
    /// The caller must end the phase before its hook returns.
    pub ends_phase: bool,
}

impl Changes {
    pub const fn new() -> Self {
        Self {
            pools: [Delta::NONE; POOLS],
            holders: [Delta::NONE; HOLDERS],
            pools_used: 0,
            holders_used: 0,
            pools_dry: 0,
            lender: 0,
            strides: [Stride::NONE; 2],
            hooks: 0,
            hooks_at_peak: 0,
            ends_phase: false,
        }
    }

    #[inline(always)]
    pub(super) fn begin_pool(&mut self, place: usize, id: PoolId) {
        if self.pools[place].id == 0 {
            self.pools[place].id = id.0.into();
            self.pools_used |= 1 << place;
        }
    }

    /// Gives the change that it displaces.
    pub(super) fn begin_holder(&mut self, id: HolderId) -> Delta {
        self.holders_used |= 1 << (id.0 as usize % HOLDERS);
        let id_alone = Delta {
            id: id.0.into(),
            ..Delta::NONE
        };
        std::mem::replace(self.of_holder(id), id_alone)
    }

    /// Another holder's, until this one has begun.
    #[inline(always)]
    pub(super) fn of_holder(&mut self, id: HolderId) -> &mut Delta {
        &mut self.holders[id.0 as usize % HOLDERS]
    }

    /// The pool and the holder have begun.
    #[inline(always)]
    pub(super) fn note(&mut self, place: usize, holder: HolderId, bytes: u64, blocks: u64) {
        self.of_holder(holder).add(bytes, blocks);
        self.pools[place].add(bytes, blocks);
        self.hooks += 1;
        if self.hooks >= LONGEST_PHASE {
            self.ends_phase = true;
        }
    }

    pub fn has_lacked_credit(&self) -> bool {
        self.pools_dry != 0
    }

    /// Whether it has seen no peak for so long that credit would pay.
    #[inline(always)]
    pub(super) fn is_calm(&self) -> bool {
        self.hooks - self.hooks_at_peak >= 2 * CALM
    }
}
