//! What the service needs from a vendor.

use std::ffi::CStr;

use crate::gpu::{Failure, Problem, Result};

/// One vendor library's view of one device.
pub trait BackEnd: Sync {
    fn name(&self) -> &'static CStr;

    /// The counters that are known without waking a profiler.
    fn counters(&self) -> &[DeviceCounter];

    /// The profiler's own counters. Asking wakes it.
    fn profiler_counters(&self) -> Result<&[DeviceCounter]> {
        Ok(&[])
    }

    /// What to do with a name that [`Self::counters`] lacks.
    fn claim(&self, _name: &str) -> Claim {
        Claim::None
    }

    /// Whether the program has started the GPU runtime that this back end depends on.
    fn runtime_is_loaded(&self) -> bool {
        true
    }

    /// Whether [`Self::start`] may come first, the vendor then beginning when the runtime loads.
    fn defers_by_itself(&self) -> bool {
        false
    }

    /// Loads the libraries that [`Self::start`] will use. That reports any failure.
    fn load(&self) {}

    /// Starts counting. Dropping the session stops it.
    fn start(&'static self, counters: &[&str]) -> Result<Box<dyn CounterSession>>;
}

pub trait CounterSession: Send {
    /// Gives a reading for each counter, in the order of the start. It must not allocate.
    fn read(&mut self, readings: &mut [CounterReading]);

    /// The parts that a counter's latest reading is the sum of, each with the vendor's id for it.
    fn instances(&self, _counter: usize, _visit: &mut dyn FnMut(u64, f64)) {}

    /// Why the readings may be wrong although they have values.
    fn doubt(&self) -> Option<&'static str> {
        None
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Claim {
    None,
    /// Look among the profiler's counters, unless the name is well known to be another back end's.
    IfListed,
    /// The same, but if they cannot be listed yet, leave the check to the start.
    Provisional,
}

#[derive(Clone, Copy)]
pub struct DeviceCounter {
    pub name: &'static CStr,
    pub description: &'static CStr,
    pub kind: CounterKind,
    pub pace: Pace,
}

#[derive(Clone, Copy)]
pub enum CounterKind {
    /// The value now, or over the recent past.
    Level,
    /// The sum since the start.
    Total,
    Constant(f64),
    Derived(&'static str),
}

/// What a reading costs. The sampler has a thread for each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pace {
    Microseconds,
    Milliseconds,
    TensOfMilliseconds,
    /// A device has one profiler, which takes one session. It is the last, so that every counter
    /// that depends on it is sampled by the same thread.
    Profiler,
}

impl DeviceCounter {
    pub const fn new(name: &'static CStr, kind: CounterKind, description: &'static CStr) -> Self {
        Self {
            name,
            description,
            kind,
            pace: Pace::Microseconds,
        }
    }

    pub const fn at(self, pace: Pace) -> Self {
        Self { pace, ..self }
    }

    pub fn name(&self) -> &'static str {
        self.name.to_str().unwrap_or_default()
    }

    /// The place of `name`. Case matters only between names that differ in nothing else.
    pub fn position(counters: &[Self], name: &str) -> Option<usize> {
        let names = || counters.iter().map(|counter| counter.name.to_bytes());
        (names().position(|it| it == name.as_bytes()))
            .or_else(|| names().position(|it| it.eq_ignore_ascii_case(name.as_bytes())))
    }

    /// The place of each of `names`.
    pub fn positions(counters: &[Self], names: &[&str]) -> Result<Vec<usize>> {
        let place = |name: &&str| {
            Self::position(counters, name).ok_or_else(|| {
                Failure::new(
                    Problem::UnknownCounter,
                    format!("no counter is called {name}"),
                )
            })
        };
        names.iter().map(place).collect()
    }
}

pub type CounterReading = Result<f64, Missing>;

/// Why a reading has no value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Missing {
    pub cause: MissingCause,
    pub vendor_code: i32,
}

macro_rules! causes {
    ($($name:ident $text:literal,)*) => {
        /// A closed list, so that a read can report one without allocating.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum MissingCause { $($name,)* }

        impl MissingCause {
            pub const ALL: [Self; [$(Self::$name,)*].len()] = [$(Self::$name,)*];

            pub fn text(self) -> &'static CStr {
                match self { $(Self::$name => $text,)* }
            }
        }
    };
}

causes! {
    Waiting c"counting begins when the program starts the GPU's runtime",
    TooEarly c"no whole interval has been measured yet",
    Undefined c"the expression divides by zero or overflows",
    Cancelled c"counting stopped before the read was made",
    NotSupported c"this device or driver does not provide it",
    NoPermission c"permission denied: run as root, or with CAP_PERFMON and in the render group",
    Asleep c"the device is suspended, as an idle one may be, or is being reset",
    SharedMemory c"an integrated GPU has no memory of its own",
    DeviceLost c"the device no longer answers",
    Overflow c"a hardware buffer or counter overflowed, so the total is unknown until the next start",
    Failed c"the vendor's library failed to read it",
}

impl MissingCause {
    pub fn with_code(self, vendor_code: i32) -> Missing {
        Missing {
            cause: self,
            vendor_code,
        }
    }

    /// Whether a value existed and did not reach us.
    pub fn is_a_loss(self) -> bool {
        matches!(self, Self::DeviceLost | Self::Overflow | Self::Failed)
    }
}

impl From<MissingCause> for Missing {
    fn from(cause: MissingCause) -> Self {
        cause.with_code(0)
    }
}
