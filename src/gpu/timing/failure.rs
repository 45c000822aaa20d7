//! Why a call failed, or why work has no time.

use std::collections::TryReserveError;
use std::fmt;

pub type Result<T, E = Failure> = std::result::Result<T, E>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    BadArgument(&'static str),
    Unavailable(&'static str),
    Vendor {
        call: &'static str,
        code: i32,
    },
    OverLimit(&'static str),
    NoMemory,
    Timeout,
    ForeignEvent,
    NotHeld,
    StillSignalled,
    EventsOut(usize),
    Releasing,
    ContextGone,
    /// Left untimed on purpose: not sampled, not wanted, or captured into a graph.
    NotTimed,
    InvalidInterval,
}

/// Every vendor reports success as 0.
#[inline]
pub fn check(call: &'static str, code: i32) -> Result<()> {
    match code {
        0 => Ok(()),
        _ => Err(Failure::Vendor { call, code }),
    }
}

impl Failure {
    pub fn has_code(self, wanted: i32) -> bool {
        matches!(self, Self::Vendor { code, .. } if code == wanted)
    }
}

impl From<TryReserveError> for Failure {
    fn from(_: TryReserveError) -> Self {
        Self::NoMemory
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::BadArgument(cause) | Self::Unavailable(cause) => f.write_str(cause),
            // Level Zero's codes are listed in hexadecimal.
            Self::Vendor { call, code } if code > 0xffff => write!(f, "{call} returned {code:#x}"),
            Self::Vendor { call, code } => write!(f, "{call} returned {code}"),
            Self::OverLimit(things) => write!(f, "the limit on {things} is reached"),
            Self::NoMemory => f.write_str("out of memory"),
            Self::Timeout => f.write_str("the GPU did not finish in time"),
            Self::ForeignEvent => {
                f.write_str("the event is not the cache's, or its context is gone")
            }
            Self::NotHeld => f.write_str("the event has been released already"),
            Self::StillSignalled => f.write_str("the event is still signalled: reset it first"),
            Self::EventsOut(count) => write!(
                f,
                "events still out: {count}; the context is released when they return"
            ),
            Self::Releasing => f.write_str("the context is being released"),
            Self::ContextGone => f.write_str("the context is gone"),
            Self::NotTimed => f.write_str("the work was not timed"),
            Self::InvalidInterval => f.write_str("the device's timer gave an impossible interval"),
        }
    }
}
