//! Why a GPU call failed, or why work has no time.

use std::borrow::Cow;
use std::collections::TryReserveError;
use std::fmt;

use crate::model::text::Printable;

pub type Result<T, E = Failure> = std::result::Result<T, E>;

/// Each has a status in the C ABI.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Problem {
    BadArgument,
    Unavailable,
    Vendor,
    OverLimit,
    NoMemory,
    Timeout,

    ForeignEvent,
    EventReleased,
    StillSignalled,
    EventsOut,
    ContextGone,
    NotTimed,
    InvalidInterval,

    Disabled,
    Enabled,
    Locked,
    Exited,
    UnknownDevice,
    UnknownCounter,
    BadExpression,
    ShortArray,
    BufferFull,

    AnotherProfiler,
    UnknownVersion,
    WrongTraceMode,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    pub problem: Problem,
    pub vendor_code: i32,
    /// Where the mistake is in the user's text, in bytes.
    pub offset: Option<u16>,
    wording: Wording,
}

/// Launches and reads must fail without allocating, so their messages are put together when shown.
#[derive(Clone, Debug, PartialEq, Eq)]
enum Wording {
    Text(Cow<'static, str>),
    /// The function that returned the vendor's code.
    Call(&'static str),
    EventsOut(usize),
}

/// Every vendor reports success as 0.
#[inline]
pub fn check(call: &'static str, code: i32) -> Result<()> {
    match code {
        0 => Ok(()),
        _ => Err(Failure::worded(Problem::Vendor, code, Wording::Call(call))),
    }
}

impl Failure {
    pub const NO_MEMORY: Self = Self::plain(Problem::NoMemory, "out of memory");
    pub const TIMEOUT: Self = Self::plain(Problem::Timeout, "the GPU did not finish in time");
    pub const FOREIGN_EVENT: Self = Self::plain(
        Problem::ForeignEvent,
        "the event is not the cache's, or its context is gone",
    );
    pub const NOT_HELD: Self = Self::plain(
        Problem::EventReleased,
        "the event has been released already",
    );
    pub const STILL_SIGNALLED: Self = Self::plain(
        Problem::StillSignalled,
        "the event is still signalled: reset it first",
    );
    pub const RELEASING: Self = Self::plain(Problem::EventsOut, "the context is being released");
    pub const CONTEXT_GONE: Self = Self::plain(Problem::ContextGone, "the context is gone");
    /// Left untimed on purpose: not sampled, not wanted, or captured into a graph.
    pub const NOT_TIMED: Self = Self::plain(Problem::NotTimed, "the work was not timed");
    pub const INVALID_INTERVAL: Self = Self::plain(
        Problem::InvalidInterval,
        "the device's timer gave an impossible interval",
    );

    const fn worded(problem: Problem, vendor_code: i32, wording: Wording) -> Self {
        Self {
            problem,
            vendor_code,
            offset: None,
            wording,
        }
    }

    pub const fn plain(problem: Problem, message: &'static str) -> Self {
        Self::worded(problem, 0, Wording::Text(Cow::Borrowed(message)))
    }

    pub fn new(problem: Problem, message: impl Into<Cow<'static, str>>) -> Self {
        Self::worded(problem, 0, Wording::Text(message.into()))
    }

    pub const fn bad_argument(message: &'static str) -> Self {
        Self::plain(Problem::BadArgument, message)
    }

    pub fn unavailable(message: impl Into<Cow<'static, str>>) -> Self {
        Self::new(Problem::Unavailable, message)
    }

    pub fn no_thread(cause: std::io::Error) -> Self {
        Self::new(Problem::NoMemory, format!("cannot start a thread: {cause}"))
    }

    pub const fn events_out(count: usize) -> Self {
        Self::worded(Problem::EventsOut, 0, Wording::EventsOut(count))
    }

    /// A vendor's error. With a `cure` it is the machine's set-up that is at fault.
    pub fn of_vendor(call: &str, code: i32, meaning: &str, cure: Option<&str>) -> Self {
        let failed = format!("{call} failed: {meaning} ({code})");
        let (problem, message) = match cure {
            Some(cure) => (Problem::Unavailable, format!("{cure}; {failed}")),
            None => (Problem::Vendor, failed),
        };
        Self::worded(problem, code, Wording::Text(message.into()))
    }

    #[inline]
    pub fn is(&self, problem: Problem) -> bool {
        self.problem == problem
    }

    #[inline]
    pub fn has_code(&self, code: i32) -> bool {
        self.is(Problem::Vendor) && self.vendor_code == code
    }

    /// The same failure, with a message that is made from the old one.
    pub fn reworded(self, reword: impl FnOnce(&Self) -> String) -> Self {
        let wording = Wording::Text(reword(&self).into());
        Self { wording, ..self }
    }

    /// A copy that allocates nothing.
    pub fn repeated(&'static self) -> Self {
        let wording = match &self.wording {
            Wording::Text(text) => Wording::Text(Cow::Borrowed(text)),
            other => other.clone(),
        };
        Self { wording, ..*self }
    }

    /// Adds the column of `offset` in `text`, and the text around it with the place marked.
    pub fn pointing_at(mut self, text: &str, offset: usize) -> Self {
        const CONTEXT: usize = 30;
        let (before, after) = text.split_at_checked(offset).unwrap_or((text, ""));
        let column = before.chars().count() + 1;
        let from = (before.char_indices().nth_back(CONTEXT)).map_or(0, |(at, _)| at);
        let to = (after.char_indices().nth(CONTEXT)).map_or(after.len(), |(at, _)| at);
        let (before, after) = (Printable(&before[from..]), Printable(&after[..to]));
        self.offset = offset.try_into().ok();
        self.reworded(|it| format!("{it}, at column {column}: {before}>>>{after}"))
    }
}

impl From<TryReserveError> for Failure {
    fn from(_: TryReserveError) -> Self {
        Self::NO_MEMORY
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let code = self.vendor_code;
        match &self.wording {
            Wording::Text(text) => f.write_str(text),
            // Codes this large are listed in hexadecimal in their headers.
            Wording::Call(call) if code > 0xffff => write!(f, "{call} returned {code:#x}"),
            Wording::Call(call) => write!(f, "{call} returned {code}"),
            Wording::EventsOut(count) => write!(
                f,
                "events still out: {count}; the context is released when they return"
            ),
        }
    }
}
