//! Following libtorch's tensors: when to begin, and their way into the ledger.

use std::fmt::Arguments;

use portable_atomic::{AtomicBool, Ordering::Relaxed};

use super::{heap, stacks};
use crate::config::Setting;
use crate::model::text::format_into;
use crate::model::{Address, Event, PoolId, PoolRole};
use crate::os::SavedErrno;
use crate::os::output::{REPORT_PATIENCE, to_stderr};
use crate::runtime::boundary::{guarded, with_monitor};
use crate::runtime::monitor::arguments::InTask;
use crate::runtime::monitor::hooks;
use crate::runtime::{MONITOR, Monitor};
use crate::sources::libtorch::{self, Reach, TensorChange, TensorEvent};

/// Wanted, and not yet found.
static IS_AWAITED: AtomicBool = AtomicBool::new(false);
/// Found, or switched off: it is never looked for again.
static IS_SETTLED: AtomicBool = AtomicBool::new(false);
/// Found and recognised, with no tensor reported yet.
static IS_SILENT: AtomicBool = AtomicBool::new(false);

pub(super) fn start_if_asked(heap_is_followed: bool) {
    match Setting::read("ACCMON_TORCH").map(|setting| setting.is_on()) {
        Some(false) => IS_SETTLED.store(true, Relaxed),
        asked => IS_AWAITED.store(asked.unwrap_or(heap_is_followed), Relaxed),
    }
    images_changed();
}

/// A library may just have been loaded. Call it with no lock held.
pub fn images_changed() {
    if IS_AWAITED.load(Relaxed) {
        attach(Reach::Everything);
    }
}

/// CUDA is starting under our tracing, so libtorch has no tensor on a device yet.
pub fn cuda_is_starting() {
    attach(Reach::Devices);
}

fn attach(reach: Reach) {
    if IS_SETTLED.load(Relaxed) || !libtorch::is_loaded() || IS_SETTLED.swap(true, Relaxed) {
        return;
    }
    IS_AWAITED.store(false, Relaxed);
    match libtorch::listen(reach, on_tensor) {
        Err(function) => unavailable(
            "libtorch",
            format_args!("this version is not recognised: it has no c10::{function} that we know"),
        ),
        Ok(()) if reach == Reach::Devices => unavailable(
            "libtorch on the host",
            format_args!("it was running before the monitor found it; add --heap"),
        ),
        Ok(()) => IS_SILENT.store(true, Relaxed),
    }
}

/// Silence is not "no memory": a build can call its own functions in a way that we cannot hear.
pub(super) fn stop() {
    if IS_SILENT.load(Relaxed) {
        unavailable(
            "libtorch",
            format_args!("it is loaded, but it reported no tensor"),
        );
    } else if IS_AWAITED.load(Relaxed) && libtorch::is_loaded() {
        unavailable(
            "libtorch",
            format_args!("it was loaded after the monitor started; add --heap"),
        );
    }
}

fn unavailable(what: &str, cause: Arguments) {
    if let Some(mut monitor) = MONITOR.lock_within(REPORT_PATIENCE) {
        let event = Event::Unavailable {
            device: Default::default(),
            what: monitor.intern(what.as_bytes()),
            cause: monitor.intern(format_into(&mut [0; 128], cause).as_bytes()),
        };
        monitor.report_device_event(event);
    }
}

/// Bytes leave the cache before they enter the pool, and the other way about, so that the two
/// together never exceed what libtorch holds.
fn on_tensor(event: TensorEvent) {
    let _errno = SavedErrno::save();
    IS_SILENT.store(false, Relaxed);
    guarded(|| {
        let mut name = [0; 32];
        let name = format_into(&mut name, format_args!("{}", event.device)).as_bytes();
        let pool = with_monitor(|monitor| {
            let pool = monitor.pool_named(name)?;
            if let TensorChange::Freed { ptr } = event.change {
                // A block that is older than we are is no misuse.
                monitor.free(pool, Address(ptr.addr() as u64));
            }
            if let Some(bytes) = event.cached_bytes {
                set_cache(monitor, pool, bytes);
            }
            Some(pool)
        })?;
        match event.change {
            TensorChange::Made { ptr, bytes } => {
                if event.device.is_host() {
                    // Takes it out of the pool malloc, which a hook does only if given no stack.
                    heap::on_hook_alloc(ptr, bytes);
                }
                let origin = stacks::origin_here();
                hooks::alloc(
                    pool,
                    ptr,
                    bytes,
                    None,
                    InTask {
                        origin,
                        ..InTask::default()
                    },
                );
            }
            TensorChange::Refused { bytes } => {
                let report = with_monitor(|monitor| monitor.out_of_memory(pool, bytes))?;
                to_stderr(REPORT_PATIENCE, |out| report.write(out));
            }
            TensorChange::Freed { .. } => {}
        }
        Some(())
    });
}

fn set_cache(monitor: &mut Monitor, device: PoolId, bytes: u64) {
    if let Some(cache) = monitor.companion_pool(device, PoolRole::NURSERY_SUFFIX) {
        monitor.set_level(cache, bytes);
    }
}
