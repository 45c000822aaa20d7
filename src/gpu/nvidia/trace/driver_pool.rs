//! The ledger's pools `cudaN/driver`.

use portable_atomic::{AtomicBool, Ordering};

use super::records::block_kind;
use crate::gpu::Sink;
use crate::ledger::Origin;
use crate::model::text::format_into;
use crate::model::{Address, PoolRole, TextId};
use crate::os::memory::try_push;

/// Memory that has no address of its own is given one that no pointer can have.
#[derive(Default)]
pub(super) struct MadeUpAddresses(u64);

impl MadeUpAddresses {
    /// A second series, which the first never reaches.
    pub const OF_GRAPHS: Self = Self(1 << 61);

    pub fn next(&mut self) -> u64 {
        self.0 += 1;
        1 << 63 | self.0
    }
}

/// Memory of which only the size is known. Each step that it grew by is a block.
#[derive(Default)]
pub(super) struct GrowingMemory {
    /// The address and size of each, and who made it grow.
    steps: Vec<(u64, u64, Origin)>,
    bytes: u64,
}

impl GrowingMemory {
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// `None` if there is no room to follow the change.
    pub fn resize(
        &mut self,
        sink: &dyn Sink,
        device: u32,
        bytes: u64,
        kind: &str,
        mut origin: Origin,
        addresses: &mut MadeUpAddresses,
    ) -> Option<()> {
        while self.bytes > bytes {
            let (address, step, grown_by) = self.steps.pop()?;
            free(sink, device, address);
            self.bytes -= step;
            // What is left of this step is still its caller's.
            origin = grown_by;
        }
        if self.bytes < bytes {
            let (address, step) = (addresses.next(), bytes - self.bytes);
            try_push(&mut self.steps, (address, step, origin))?;
            allocate(sink, device, address, step, kind, origin);
            self.bytes = bytes;
        }
        Some(())
    }
}

fn name(buffer: &mut [u8; 32], device: u32) -> &str {
    format_into(
        buffer,
        format_args!("cuda{device}{}", PoolRole::DRIVER_SUFFIX),
    )
}

pub(super) fn allocate(
    sink: &dyn Sink,
    device: u32,
    address: u64,
    bytes: u64,
    kind: &str,
    origin: Origin,
) {
    // Reports name a block after its stack unless it has a label, and this one would say less.
    let kind = if kind == block_kind::DEVICE && origin.stack != TextId::NONE {
        ""
    } else {
        kind
    };
    sink.allocate(
        name(&mut [0; 32], device),
        Address(address),
        bytes,
        kind,
        origin,
    );
}

pub(super) fn free(sink: &dyn Sink, device: u32, address: u64) {
    sink.free(name(&mut [0; 32], device), Address(address));
}

static FAILURES_ARE_EXPECTED: AtomicBool = AtomicBool::new(false);

/// The program fails allocations in its ordinary course, and says itself when memory has run out.
pub fn expect_failures() {
    FAILURES_ARE_EXPECTED.store(true, Ordering::Relaxed);
}

pub(super) fn out_of_memory(sink: &dyn Sink, device: u32, bytes: u64) {
    if !FAILURES_ARE_EXPECTED.load(Ordering::Relaxed) {
        sink.out_of_memory(name(&mut [0; 32], device), bytes);
    }
}
