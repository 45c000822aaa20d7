//! Remembering which station serves each queue, which spares a launch the search, a reference count
//! and, on CUDA, two calls to the driver.

use std::sync::Arc;

use super::Result;
use super::station::Station;
use super::vendor::{Api, Place, Queue, Vendor};
use crate::os::lock::{Guard, Lock};

/// A prime spreads both small numbers and aligned addresses.
const SLOTS: usize = 61;

struct Route {
    lane: (Api, u64),
    station: Arc<Station>,
}

pub(super) struct Routes([Lock<Option<Route>>; SLOTS]);

/// Keeps a route for the length of one call. Nobody waits for a slot: a call that finds its own in
/// use, by another thread or around a callback, makes a route that is then thrown away.
#[derive(Default)]
pub(super) struct Pass {
    slot: Option<Guard<'static, Option<Route>>>,
    spare: Option<Route>,
}

impl Routes {
    pub const fn new() -> Self {
        Self([const { Lock::new(None) }; SLOTS])
    }

    /// The station of `queue`, whose lane is `lane`. `search` is asked if it is not remembered.
    #[inline(always)]
    pub fn follow<'pass>(
        &'static self,
        pass: &'pass mut Pass,
        vendor: &dyn Vendor,
        (queue, lane): (Queue, u64),
        search: impl FnOnce(Place) -> Result<Arc<Station>>,
    ) -> Result<&'pass Arc<Station>> {
        pass.slot = self.0[lane as usize % SLOTS].try_lock();
        let slot = pass.slot.as_deref_mut().unwrap_or(&mut pass.spare);
        let lane = (vendor.conventions().api, lane);
        let route = match slot.take() {
            Some(route)
                if route.lane == lane
                    && vendor.owns_its_lane(queue)
                    && !route.station.context.is_closed() =>
            {
                route
            }
            other => {
                let place = vendor.locate(queue)?;
                let known = other.map(|route| route.station);
                let known = known.filter(|station| station.serves(place));
                let station = known.map_or_else(|| search(place), Ok)?;
                Route { lane, station }
            }
        };
        Ok(&slot.insert(route).station)
    }
}
