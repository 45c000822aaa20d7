//! The list of vendors. Each folder has a `VENDOR`, and the `EVENTS` that time its work.

use super::counters::{CounterSource, DeviceList};
use super::timing::{EventApi, KernelLaunch, Timer, TimingRequest};
use super::vendor::{Diagnosis, Tracing, Vendor};
use super::{Failure, Result, thread_label};
use crate::model::{SiteId, TextId};
use crate::os::SavedErrno;

const UNKNOWN_API: Failure = Failure::bad_argument("unknown GPU API");

macro_rules! vendors {
    ($($folder:ident),*) => {
        const VENDORS: &[Vendor] = &[$(super::$folder::VENDOR),*];
        const COUNTER_SOURCES: &[CounterSource] = &[$(super::$folder::VENDOR.counters),*];

        /// Loads the vendor's library at its first use.
        pub fn event_api(api: u32, timer: &'static Timer) -> Result<&'static dyn EventApi> {
            $(if api == super::$folder::VENDOR.api {
                return Ok(super::$folder::EVENTS.get(timer)?);
            })*
            Err(UNKNOWN_API)
        }

        /// Does not go through [`event_api`], so that each vendor's launch is compiled in line.
        #[inline(always)]
        pub fn launch(
            api: u32,
            timer: &'static Timer,
            kernel: &KernelLaunch,
            request: &mut TimingRequest,
        ) -> Result<()> {
            $(if api == super::$folder::VENDOR.api {
                let events = request.unless_refused(super::$folder::EVENTS.get(timer))?;
                return events.launch(timer, kernel, request);
            })*
            request.unless_refused(Err(UNKNOWN_API))
        }
    };
}

vendors!(nvidia, amd, intel);

pub static DEVICES: DeviceList = DeviceList::new(COUNTER_SOURCES);

#[inline(always)]
pub fn with_api(api: u32) -> Option<&'static Vendor> {
    VENDORS.iter().find(|vendor| vendor.api == api)
}

pub fn tracers() -> impl Iterator<Item = &'static Tracing> {
    VENDORS.iter().filter_map(|vendor| vendor.tracing.as_ref())
}

/// Sets what this OS thread's GPU work and driver allocations are reported under, and returns what it was.
#[inline]
pub fn set_thread_label(label: TextId, site: SiteId) -> (TextId, SiteId) {
    thread_label::replace(label, site, || {
        let _errno = SavedErrno::save();
        _ = std::panic::catch_unwind(|| tracers().for_each(|tracer| (tracer.labels_are_used)()));
    })
}

pub fn diagnose() -> Vec<Diagnosis> {
    VENDORS
        .iter()
        .flat_map(|vendor| (vendor.diagnose)())
        .collect()
}
