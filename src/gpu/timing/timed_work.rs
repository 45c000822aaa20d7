//! A piece of timed work, from the request to its result.

use std::time::Duration;

use super::event_pool::PooledEvent;
use super::{Handle, StartEvent};
use crate::gpu::{Failure, Problem, Result, Sink};
use crate::model::{Anomaly, GpuWorkKind, TextId};
use crate::os::c_text::CText;

/// In nanoseconds, on the host's clock.
#[derive(Clone, Copy, Debug, Default)]
pub struct GpuSpan {
    pub start: u64,
    pub duration: u64,
    pub weight: u32,
    /// The start and the end, which only a listener that asked for them may use.
    pub events: [Handle; 2],
}

/// A caller's callback: `relay` knows how to call `function` with `data`.
#[derive(Clone, Copy)]
pub struct ResultListener {
    pub relay: fn(Self, Result<GpuSpan, &Failure>),
    pub function: Handle,
    pub data: Handle,
}

#[derive(Clone, Copy)]
pub struct TimingRequest<'a> {
    pub name: CText<'a>,
    pub listener: Option<ResultListener>,
    /// Whether the time is wanted even without a listener.
    pub is_wanted: bool,
    /// False if something else reports the same work to the views.
    pub is_reported: bool,
    /// The events stay out of the cache until the listener has returned.
    pub lends_events: bool,
    pub one_in: u32,
    /// How long the calling thread waits for the result.
    pub patience: Option<Duration>,
}

impl TimingRequest<'_> {
    /// Tells the listener of a failure that ends the call before the timer sees it.
    #[inline(always)]
    pub fn unless_refused<T>(&self, step: Result<T>) -> Result<T> {
        step.inspect_err(|failure| notify(self.listener, Err(failure)))
    }
}

#[inline]
pub(super) fn notify(listener: Option<ResultListener>, outcome: Result<GpuSpan, &Failure>) {
    if let Some(listener) = listener {
        (listener.relay)(listener, outcome);
    }
}

/// Counts work that should have had a time.
#[cold]
pub(super) fn count_missed(sink: &dyn Sink, why: &Failure) {
    let anomaly = match why.problem {
        Problem::NotTimed => return,
        Problem::InvalidInterval => Anomaly::InvalidGpuTiming,
        _ => Anomaly::LostGpuTiming,
    };
    sink.complain(anomaly, format_args!("GPU work got no time: {why}"));
}

/// What becomes of the work's events. Starts are measured from an anchor, which is the start event of
/// recent work, so work that cannot give one has a reference put before it now and then.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum EventUse {
    MayAnchor,
    /// See [`super::Stamps::OwnPair`].
    CannotAnchor,
    LentToListener,
    /// One mark, which is nobody's work and is not reported.
    Reference,
}

#[derive(Clone, Copy)]
pub(super) struct TimedWork {
    pub lane: u64,
    /// `None` if it is kept from the views.
    pub name: Option<TextId>,
    pub label: TextId,
    pub kind: GpuWorkKind,
    pub event_use: EventUse,
    pub weight: u32,
    pub listener: Option<ResultListener>,
    pub start: PooledEvent,
    /// The same as `start` if one event holds both times.
    pub end: PooledEvent,
    /// A time at which it had certainly not begun.
    pub submitted: u64,
    /// The latest time at which it had certainly not ended.
    pub unfinished_at: u64,
}

impl TimedWork {
    pub fn reference(lane: u64, event: PooledEvent, now: u64) -> Self {
        Self {
            lane,
            name: None,
            label: TextId::NONE,
            kind: GpuWorkKind::Bracket,
            event_use: EventUse::Reference,
            weight: 0,
            listener: None,
            start: event,
            end: event,
            submitted: now,
            unfinished_at: 0,
        }
    }

    pub fn may_anchor(&self) -> bool {
        matches!(self.event_use, EventUse::MayAnchor | EventUse::Reference)
    }

    pub fn origin(&self) -> StartEvent {
        StartEvent {
            event: self.start.handle,
            is_mark: self.start != self.end,
        }
    }

    pub fn events(&self) -> impl Iterator<Item = PooledEvent> + use<> {
        std::iter::once(self.start).chain((self.end != self.start).then_some(self.end))
    }
}
