//! The ledger's pools `cudaN/driver`.

use portable_atomic::{AtomicBool, Ordering};

use super::records::block_kind;
use crate::gpu::Sink;
use crate::ledger::Origin;
use crate::model::text::format_into;
use crate::model::{Address, PoolRole, TextId};

/// Memory that has no address of its own is given one that no pointer can have.
#[derive(Default)]
pub(super) struct MadeUpAddresses(u64);

impl MadeUpAddresses {
    pub fn next(&mut self) -> u64 {
        self.0 += 1;
        1 << 63 | self.0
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
