//! Remembering which device each queue is on, which spares a launch a search, a reference count and,
//! for some vendors, two calls to the driver.

use std::sync::Arc;

use super::device_timings::DeviceTimings;
use super::{EventApi, GpuQueue, QueuePlace};
use crate::gpu::Result;
use crate::os::lock::{Guard, Lock};

/// A prime spreads both small numbers and aligned addresses.
const SLOTS: usize = 61;

struct KnownQueue {
    /// The vendor, and its number for the queue.
    lane: (u32, u64),
    device: Arc<DeviceTimings>,
}

pub(super) struct QueueLookup([Lock<Option<KnownQueue>>; SLOTS]);

/// Keeps an answer alive for the length of one call. Nobody waits for a slot: a call that finds its
/// own in use, by another thread or around a callback, keeps the answer in `spare` instead.
#[derive(Default)]
pub(super) struct LookupGuard {
    slot: Option<Guard<'static, Option<KnownQueue>>>,
    spare: Option<KnownQueue>,
}

impl QueueLookup {
    pub const fn new() -> Self {
        Self([const { Lock::new(None) }; SLOTS])
    }

    /// The device of `queue`, whose lane is `lane`. `search` is asked if it is not remembered.
    #[inline(always)]
    pub fn find<'guard>(
        &'static self,
        guard: &'guard mut LookupGuard,
        vendor: &dyn EventApi,
        (queue, lane): (GpuQueue, u64),
        search: impl FnOnce(QueuePlace) -> Result<Arc<DeviceTimings>>,
    ) -> Result<&'guard Arc<DeviceTimings>> {
        guard.slot = self.0[lane as usize % SLOTS].try_lock();
        let slot = guard.slot.as_deref_mut().unwrap_or(&mut guard.spare);
        let lane = (vendor.conventions().api, lane);
        let known = match slot.take() {
            Some(known)
                if known.lane == lane
                    && vendor.owns_its_lane(queue)
                    && !known.device.context.is_closed() =>
            {
                known
            }
            other => {
                let place = vendor.locate(queue)?;
                let device = other.map(|known| known.device);
                let device = device.filter(|device| device.serves(place));
                let device = device.map_or_else(|| search(place), Ok)?;
                KnownQueue { lane, device }
            }
        };
        Ok(&slot.insert(known).device)
    }
}
