//! Memory from `cuMemCreate`, which CUPTI does not always record. It lives until its handle has
//! been released and its last mapping is gone, in either order.

use rustc_hash::FxHashMap;

use super::records::{NewBlock, block_kind};

pub(super) enum VirtualChange {
    Created(NewBlock),
    Gone { address: u64 },
}

#[derive(Clone, Copy)]
pub(super) enum VirtualMemoryCall {
    Create {
        handle: u64,
        device: u32,
        bytes: u64,
    },
    Release {
        handle: u64,
    },
    Map {
        handle: u64,
        start: u64,
    },
    Unmap {
        start: u64,
        bytes: u64,
    },
    /// Gives one more reference to the memory that is mapped at `address`.
    Retain {
        handle: u64,
        address: u64,
    },
}

/// Blocks are known by made-up addresses, since a handle may be reused while its memory is mapped.
#[derive(Default)]
pub(super) struct VirtualMemory {
    references: FxHashMap<u64, u64>,
    /// The block of each handle, and how many releases the handle is owed.
    handles: FxHashMap<u64, (u64, u64)>,
    /// The start and block of each mapping, in order. Memory that we do not count has no block.
    mappings: Vec<(u64, Option<u64>)>,
}

impl VirtualMemory {
    /// `None` if there is no memory to follow the call.
    pub fn follow(
        &mut self,
        call: VirtualMemoryCall,
        spare_address: u64,
        changed: &mut dyn FnMut(VirtualChange),
    ) -> Option<()> {
        /// Such memory belongs to no context, and outlives them all.
        const NO_CONTEXT: u32 = u32::MAX;
        self.references.try_reserve(1).ok()?;
        self.handles.try_reserve(1).ok()?;
        self.mappings.try_reserve(1).ok()?;
        match call {
            VirtualMemoryCall::Create {
                handle,
                device,
                bytes,
            } => {
                self.references.insert(spare_address, 1);
                self.handles.insert(handle, (spare_address, 1));
                changed(VirtualChange::Created(NewBlock {
                    device,
                    context: NO_CONTEXT,
                    address: spare_address,
                    bytes,
                    kind: block_kind::VIRTUAL,
                }));
            }
            VirtualMemoryCall::Release { handle } => {
                if let Some((block, owed)) = self.handles.remove(&handle) {
                    if owed > 1 {
                        self.handles.insert(handle, (block, owed - 1));
                    }
                    self.let_go(block, changed);
                }
            }
            VirtualMemoryCall::Map { handle, start } => {
                let block = self.handles.get(&handle).map(|&(block, _)| block);
                self.mappings
                    .insert(self.mapped_below(start), (start, block));
                if let Some(block) = block {
                    *self.references.get_mut(&block)? += 1;
                }
            }
            VirtualMemoryCall::Unmap { start, bytes } => {
                let range =
                    self.mapped_below(start)..self.mapped_below(start.saturating_add(bytes));
                for index in range.clone() {
                    if let Some(block) = self.mappings[index].1 {
                        self.let_go(block, changed);
                    }
                }
                self.mappings.drain(range);
            }
            VirtualMemoryCall::Retain { handle, address } => {
                let up_to = self.mapped_below(address.saturating_add(1));
                if let Some(&(_, Some(block))) = self.mappings[..up_to].last() {
                    *self.references.get_mut(&block)? += 1;
                    self.handles.entry(handle).or_insert((block, 0)).1 += 1;
                }
            }
        }
        Some(())
    }

    fn mapped_below(&self, address: u64) -> usize {
        self.mappings.partition_point(|&(start, _)| start < address)
    }

    fn let_go(&mut self, block: u64, changed: &mut dyn FnMut(VirtualChange)) {
        match self.references.get_mut(&block) {
            Some(references @ 2..) => *references -= 1,
            _ => {
                self.references.remove(&block);
                changed(VirtualChange::Gone { address: block });
            }
        }
    }
}
