//! What one core has done to totals during a phase.

use super::credit::Borrowing;
use super::{HOLDERS, POOLS};
use crate::ledger::blocks::Stride;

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
    pub fn add(&mut self, id: u32, bytes: u64, blocks: u64) {
        self.id = id.into();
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
    pub(super) borrowing: Borrowing,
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
            borrowing: Borrowing::NONE,
            strides: [Stride::NONE; 2],
            hooks: 0,
            hooks_at_peak: 0,
            ends_phase: false,
        }
    }
}
