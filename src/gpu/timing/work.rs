//! A piece of timed work, from the request to its result.

use std::fmt;
use std::time::Duration;

use super::inventory::Event;
use super::vendor::Origin;
use super::{Failure, Handle, Result};
use crate::model::{self, Anomaly, GpuWorkKind, TextId};
use crate::os::c_text::CText;

/// Where results go. The timer may hold its own locks, so no method calls back into it.
pub trait Sink: Sync {
    fn name(&self, name: CText) -> TextId;
    fn lane(&self, name: fmt::Arguments) -> TextId;
    fn report(&self, work: model::Event);
    /// Whether any view shows when work began, and not just how long it took.
    fn shows_starts(&self) -> bool;
    /// Counts work that should have had a time.
    fn missed(&self, why: Failure);
    fn count(&self, anomaly: Anomaly, count: u64);
    fn misused(&self, detail: &str);
    /// The timer has begun to use another device, so its vendor is initialised.
    fn device_added(&self);
}

/// In nanoseconds, on the host's clock.
#[derive(Clone, Copy, Debug, Default)]
pub struct Span {
    pub start: u64,
    pub duration: u64,
    pub weight: u32,
}

/// A caller's callback: `relay` knows how to call `function` with `data`.
#[derive(Clone, Copy)]
pub struct Listener {
    pub relay: fn(Self, Result<Span>),
    pub function: Handle,
    pub data: Handle,
}

#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub name: CText<'a>,
    pub listener: Option<Listener>,
    /// Whether the time is wanted even without a listener.
    pub is_wanted: bool,
    /// False if something else reports the same work to the views.
    pub is_reported: bool,
    pub one_in: u32,
    /// How long the calling thread waits for the result.
    pub patience: Option<Duration>,
}

impl Request<'_> {
    /// Tells the listener of a failure that ends the call before the timer sees it.
    #[inline(always)]
    pub fn unless_refused<T>(&self, step: Result<T>) -> Result<T> {
        step.inspect_err(|&failure| notify(self.listener, Err(failure)))
    }
}

#[inline]
pub(super) fn notify(listener: Option<Listener>, outcome: Result<Span>) {
    if let Some(listener) = listener {
        (listener.relay)(listener, outcome);
    }
}

#[derive(Clone, Copy)]
pub(super) struct Work {
    pub lane: u64,
    /// `None` if it is kept from the views.
    pub name: Option<TextId>,
    pub kind: GpuWorkKind,
    pub weight: u32,
    pub listener: Option<Listener>,
    pub start: Event,
    /// The same as `start` if one event holds both times.
    pub end: Event,
    /// A time at which it had certainly not begun.
    pub submitted: u64,
    /// The latest time at which it had certainly not ended.
    pub unfinished_at: u64,
}

impl Work {
    pub fn origin(&self) -> Origin {
        Origin {
            event: self.start.handle,
            is_mark: self.start != self.end,
        }
    }

    pub fn events(&self) -> impl Iterator<Item = Event> + use<> {
        std::iter::once(self.start).chain((self.end != self.start).then_some(self.end))
    }
}
