//! What the driver keeps for graphs' allocation nodes. It takes that as a graph is launched or
//! uploaded, and gives it back when it is asked to, or another allocation needs it.

use portable_atomic::{AtomicU64, Ordering};

use super::driver_pool::{GrowingMemory, MadeUpAddresses};
use crate::gpu::Sink;
use crate::gpu::nvidia::driver::Driver;
use crate::ledger::Origin;
use crate::model::Anomaly;
use crate::os::lock::Lock;

const MOST_DEVICES: usize = u64::BITS as usize;

pub(super) struct GraphMemory {
    /// A bit for each device that the program uses, and for each that has such memory.
    in_use: AtomicU64,
    holding: AtomicU64,
    /// Held from a measurement until the ledger has it.
    kept: Lock<([GrowingMemory; MOST_DEVICES], MadeUpAddresses)>,
}

impl GraphMemory {
    pub fn new() -> Self {
        let devices = std::array::from_fn(|_| GrowingMemory::default());
        Self {
            in_use: AtomicU64::new(0),
            holding: AtomicU64::new(0),
            kept: Lock::new((devices, MadeUpAddresses::OF_GRAPHS)),
        }
    }

    pub fn device_is_used(&self, device: u32) {
        (self.in_use).or(1u64.checked_shl(device).unwrap_or(0), Ordering::Relaxed);
    }

    /// Inside a call on a graph, whose caller holds any growth.
    pub fn may_have_grown(&self, driver: &Driver, sink: &dyn Sink) {
        let devices = self.in_use.load(Ordering::Relaxed);
        // A stack costs more than a launch, so it is taken only for growth.
        if !self.measure(devices, None, driver, sink) {
            self.measure(devices, Some(sink.caller()), driver, sink);
        }
    }

    /// Inside any other allocation.
    pub fn may_have_shrunk(&self, driver: &Driver, sink: &dyn Sink) {
        self.measure(self.holding.load(Ordering::Relaxed), None, driver, sink);
    }

    /// False if it has grown, and there is nobody to hold that.
    fn measure(&self, devices: u64, by: Option<Origin>, driver: &Driver, sink: &dyn Sink) -> bool {
        let Some(mut kept) = (devices != 0).then(|| self.kept.lock()).flatten() else {
            return true;
        };
        let ((all, addresses), mut is_done) = (&mut *kept, true);
        for device in (0..=devices.ilog2()).filter(|device| devices >> device & 1 != 0) {
            let memory = &mut all[device as usize];
            match driver.graph_bytes(device) {
                Some(bytes) if bytes > memory.bytes() && by.is_none() => is_done = false,
                Some(bytes) if bytes != memory.bytes() => {
                    self.holding.or(1 << device, Ordering::Relaxed);
                    let (origin, kind) = (by.unwrap_or_default(), "graph memory");
                    let resized = memory.resize(sink, device, bytes, kind, origin, addresses);
                    sink.count(Anomaly::Untracked, resized.is_none().into());
                }
                _ => {}
            }
        }
        is_done
    }
}
