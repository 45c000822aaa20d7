//! Why a call failed.

use std::borrow::Cow;
use std::fmt::Display;

use crate::model::text::Printable;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Problem {
    Disabled,
    Enabled,
    Locked,
    Exited,
    UnknownDevice,
    UnknownCounter,
    BadExpression,
    ShortArray,
    BufferFull,
    BadArgument,
    OverLimit,
    Unavailable,
    Vendor,
    NoMemory,
    Timeout,
}

#[derive(Clone, Debug)]
pub struct Failure {
    pub problem: Problem,
    pub message: Cow<'static, str>,
    pub vendor_code: i32,
    /// Where in the set the mistake is, in bytes.
    pub offset: Option<usize>,
}

impl Failure {
    /// This does not allocate, so reads may use it.
    pub const fn plain(problem: Problem, message: &'static str) -> Self {
        Self {
            problem,
            message: Cow::Borrowed(message),
            vendor_code: 0,
            offset: None,
        }
    }

    pub fn new(problem: Problem, message: String) -> Self {
        Self {
            message: message.into(),
            ..Self::plain(problem, "")
        }
    }

    pub fn unavailable(message: String) -> Self {
        Self::new(Problem::Unavailable, message)
    }

    pub fn unknown(counter: &str) -> Self {
        Self::new(
            Problem::UnknownCounter,
            format!("no counter is called {counter}"),
        )
    }

    /// A vendor's error. With a `cure` it is the machine's set-up that is at fault.
    pub fn of_vendor(call: &str, code: i32, meaning: &str, cure: Option<&str>) -> Self {
        let failed = format!("{call} failed: {meaning} ({code})");
        let failure = match cure {
            Some(cure) => Self::unavailable(format!("{cure}; {failed}")),
            None => Self::new(Problem::Vendor, failed),
        };
        Self {
            vendor_code: code,
            ..failure
        }
    }

    /// Adds the column of `offset` in `text`, and the text around it with the place marked.
    pub fn pointing_at(self, text: &str, offset: usize) -> Self {
        const CONTEXT: usize = 30;
        let (before, after) = text.split_at_checked(offset).unwrap_or((text, ""));
        let column = before.chars().count() + 1;
        let from = (before.char_indices().nth_back(CONTEXT)).map_or(0, |(at, _)| at);
        let to = (after.char_indices().nth(CONTEXT)).map_or(after.len(), |(at, _)| at);
        let (before, after) = (Printable(&before[from..]), Printable(&after[..to]));
        Self {
            message: format!("{}, at column {column}: {before}>>>{after}", self.message).into(),
            offset: Some(offset),
            ..self
        }
    }
}

impl Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.message)
    }
}

impl From<Failure> for String {
    fn from(failure: Failure) -> Self {
        failure.message.into_owned()
    }
}
