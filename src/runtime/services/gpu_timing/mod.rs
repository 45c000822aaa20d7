//! The process's one GPU timer, its vendors' libraries, and its part in fork and exit.

pub mod mailbox;
mod names;

use std::fmt;
use std::panic::catch_unwind;
use std::sync::OnceLock;

use portable_atomic::{AtomicBool, AtomicU32, Ordering};

use crate::config::Setting;
use crate::gpu::timing::cuda::Cuda;
use crate::gpu::timing::hip::Hip;
use crate::gpu::timing::level_zero::LevelZero;
use crate::gpu::timing::{Failure, Result, Sink, Timer};
use crate::model::text::format_into;
use crate::model::{Anomaly, Event, TextId};
use crate::os::c_text::CText;
use crate::runtime::enter;

static TIMER: Timer = Timer::new(&Views);
/// The process that first used a vendor or the mailbox's descriptor, or 0.
static USER: AtomicU32 = AtomicU32::new(0);
static IS_ORPHANED: AtomicBool = AtomicBool::new(false);

/// Fails in a child forked after the first use of a vendor, where that does not work either.
#[inline]
pub fn timer() -> Result<&'static Timer> {
    if IS_ORPHANED.load(Ordering::Relaxed) {
        return Err(Failure::Unavailable("the GPU cannot be used after fork"));
    }
    Ok(&TIMER)
}

/// From now on there is state that a forked child must not touch.
fn claim_for_this_process() {
    crate::runtime::lifecycle::start::ensure_started();
    USER.store(std::process::id(), Ordering::Relaxed);
}

/// A vendor's library, loaded at its first use.
pub struct Loaded<V> {
    name: &'static str,
    load: fn() -> Result<V, String>,
    outcome: OnceLock<Result<V, String>>,
}

pub static CUDA: Loaded<Cuda> = Loaded::new("CUDA timing", Cuda::load);
pub static HIP: Loaded<Hip> = Loaded::new("HIP timing", Hip::load);
pub static LEVEL_ZERO: Loaded<LevelZero> = Loaded::new("Level Zero timing", LevelZero::load);

impl<V> Loaded<V> {
    const fn new(name: &'static str, load: fn() -> Result<V, String>) -> Self {
        Self {
            name,
            load,
            outcome: OnceLock::new(),
        }
    }

    #[inline]
    pub fn get(&'static self) -> Result<&'static V> {
        timer()?;
        let load = || {
            claim_for_this_process();
            (self.load)().inspect_err(|cause| report_unavailable(self.name, cause))
        };
        let outcome = self.outcome.get_or_init(load).as_ref();
        outcome.map_err(|cause| Failure::Unavailable(cause))
    }
}

fn report_unavailable(what: &str, cause: &str) {
    if let Some(mut monitor) = enter() {
        let event = Event::Unavailable {
            device: TextId::NONE,
            what: monitor.intern(what.as_bytes()),
            cause: monitor.intern(cause.as_bytes()),
        };
        monitor.report_device_event(event);
    }
}

/// The sampling of calls that do not choose their own.
#[inline]
pub fn default_one_in() -> u32 {
    static ONE_IN: OnceLock<u32> = OnceLock::new();
    let parse = |text: &str| {
        let number = text.parse().ok().filter(|&number| number > 0);
        number.ok_or("expected a whole number from 1")
    };
    *ONE_IN.get_or_init(|| {
        let setting = Setting::read("ACCMON_GPU_ONE_IN");
        setting
            .and_then(|setting| setting.parse(parse))
            .unwrap_or(1)
    })
}

pub fn stop() {
    if USER.load(Ordering::Relaxed) == std::process::id() {
        TIMER.stop();
    }
}

pub fn forked() {
    IS_ORPHANED.store(USER.load(Ordering::Relaxed) != 0, Ordering::Relaxed);
}

pub fn misused(detail: fmt::Arguments) {
    if let Some(mut monitor) = enter() {
        monitor.anomaly(Anomaly::BadArgument, detail);
    }
}

struct Views;

impl Sink for Views {
    fn name(&self, name: CText) -> TextId {
        names::id(name)
    }

    fn lane(&self, name: fmt::Arguments) -> TextId {
        let mut buffer = [0; 64];
        let name = format_into(&mut buffer, name);
        enter().map_or(TextId::NONE, |mut monitor| monitor.intern(name.as_bytes()))
    }

    fn report(&self, work: Event) {
        if let Some(mut monitor) = enter() {
            monitor.report_device_event(work);
        }
    }

    fn shows_starts(&self) -> bool {
        crate::runtime::timeline_is_on()
    }

    fn missed(&self, why: Failure) {
        let kind = match why {
            Failure::InvalidInterval => Anomaly::InvalidGpuTiming,
            _ => Anomaly::LostGpuTiming,
        };
        if let Some(mut monitor) = enter() {
            monitor.anomaly(kind, format_args!("GPU work got no time: {why}"));
        }
    }

    fn count(&self, anomaly: Anomaly, count: u64) {
        if let Some(mut monitor) = enter() {
            monitor.count_anomalies(anomaly, count);
        }
    }

    fn misused(&self, detail: &str) {
        misused(format_args!("{detail}"));
    }

    /// Vendors shut down in exit handlers, which run newest first and before the library's own
    /// exit. So the last harvest needs a handler that is newer than theirs.
    fn device_added(&self) {
        const MOST_HANDLERS: u32 = 16;
        static HANDLERS: AtomicU32 = AtomicU32::new(0);
        extern "C" fn on_exit() {
            _ = catch_unwind(stop);
        }
        if HANDLERS.fetch_add(1, Ordering::Relaxed) < MOST_HANDLERS {
            // SAFETY: the handler stays loaded, because the image is pinned.
            unsafe { libc::atexit(on_exit) };
        }
    }
}
