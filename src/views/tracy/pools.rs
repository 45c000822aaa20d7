//! Memory events, in the forms that a viewer accepts.

use std::rc::Rc;

use super::queue::{Name, Queue, Stamp};
use crate::model::Address;

/// A viewer ignores frees of address 0, so a block there is shown at this one.
const STAND_IN_FOR_ZERO: u64 = 0x8000_0000_0000_0000;
/// Sizes have 48 bits.
const LARGEST: u64 = (1 << 48) - 1;

pub struct ShownPool {
    pub text: Rc<str>,
    /// `None` for the pool that the viewer's Memory window opens on.
    name: Option<Name>,
    /// Discarding a pool that the viewer has not heard of would skew its clock.
    is_known: bool,
    /// Which real address is being shown at the stand-in.
    standing_in: Option<Address>,
}

impl ShownPool {
    pub fn new(text: Rc<str>, name: Option<Name>) -> Self {
        Self {
            text,
            name,
            is_known: false,
            standing_in: None,
        }
    }

    /// False if the block cannot be shown as it is.
    #[inline]
    pub fn alloc(&mut self, queue: &mut Queue, at: Stamp, address: Address, bytes: u64) -> bool {
        let mut shown = address.0;
        if matches!(shown, 0 | STAND_IN_FOR_ZERO) {
            if self.standing_in.is_some() {
                return false;
            }
            (shown, self.standing_in) = (STAND_IN_FOR_ZERO, Some(address));
        }
        self.is_known = true;
        queue.alloc(at, self.name, shown, bytes.min(LARGEST));
        bytes <= LARGEST
    }

    #[inline]
    pub fn free(&mut self, queue: &mut Queue, at: Stamp, address: Address) {
        if !matches!(address.0, 0 | STAND_IN_FOR_ZERO) {
            queue.free(at, self.name, address.0);
        } else if self
            .standing_in
            .take_if(|shown| *shown == address)
            .is_some()
        {
            queue.free(at, self.name, STAND_IN_FOR_ZERO);
        }
    }

    pub fn clear(&mut self, queue: &mut Queue, at: Stamp) {
        self.standing_in = None;
        if self.is_known {
            queue.discard(at, self.name);
        }
    }
}
