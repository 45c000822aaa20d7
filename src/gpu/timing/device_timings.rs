//! The pending work of one device in one context, and turning it into results.

use std::sync::{Arc, Mutex};

use portable_atomic::{AtomicU64, Ordering};
use rustc_hash::FxHashSet;

use super::alignment::{Alignment, Observation};
use super::event_cache::GpuContext;
use super::event_pool::{EventUser, PooledEvent};
use super::submissions::Submissions;
use super::timed_work::{EventUse, ResultListener, TimedWork, notify};
use super::{DeviceClock, GpuQueue, GpuSpan, QueuePlace, StartEvent, lock};
use crate::gpu::{Failure, Problem, Result, Sink};
use crate::os::clock;

/// Offsets come as `float` milliseconds, which this far from the anchor are good to a microsecond.
const REACH: u64 = 16_000_000_000;

/// Work that cannot give an anchor gets a reference this often. The count is for a host that queues
/// more work in a moment than the device does within the reach.
const REFERENCE_NS: u64 = 1_000_000_000;
const REFERENCE_LAUNCHES: u64 = 256;

pub(super) struct DeviceTimings {
    pub context: Arc<GpuContext>,
    pub clock: DeviceClock,
    pub submissions: Submissions,
    /// Held around every query, so that whoever takes it knows that none is in flight.
    state: Mutex<PollState>,
    next_reference_at: AtomicU64,
    launches_without_anchor: AtomicU64,
    sink: &'static dyn Sink,
}

#[derive(Default)]
struct PollState {
    /// Just taken from the submissions. It stays here only while `waiting` cannot grow.
    arrived: Vec<TimedWork>,
    waiting: Vec<TimedWork>,
    busy_lanes: FxHashSet<u64>,
    anchor: Option<Anchor>,
}

/// The start of recent work, whose event is kept so that later starts can be measured from it.
#[derive(Clone, Copy)]
struct Anchor {
    event: PooledEvent,
    origin: StartEvent,
    /// From the event to the moment that `alignment` places, which is the latest start seen.
    lead: i64,
    alignment: Alignment,
}

pub(super) struct FinishedWork {
    pub work: TimedWork,
    /// `start` is at first only the earliest that it can be.
    pub outcome: Result<GpuSpan>,
    /// When a poll found it finished.
    seen_at: u64,
    /// From the anchor to its start.
    offset: Option<i64>,
}

impl DeviceTimings {
    pub fn new(context: Arc<GpuContext>, clock: DeviceClock, sink: &'static dyn Sink) -> Self {
        Self {
            context,
            clock,
            submissions: Submissions::new(),
            state: Mutex::default(),
            next_reference_at: AtomicU64::new(0),
            launches_without_anchor: AtomicU64::new(0),
            sink,
        }
    }

    #[inline]
    pub fn serves(&self, place: QueuePlace) -> bool {
        self.context.key == place.context
            && self.clock.handle == place.device
            && !self.context.is_closed()
    }

    /// Before work that cannot give an anchor: marks its queue, if that is due. A failure only leaves
    /// starts less exact.
    #[inline(never)]
    pub fn add_reference(&self, queue: GpuQueue, lane: u64) {
        let (now, vendor) = (clock::now(), self.context.vendor);
        let launches = self.launches_without_anchor.fetch_add(1, Ordering::Relaxed);
        if now < self.next_reference_at.load(Ordering::Relaxed)
            && !launches.is_multiple_of(REFERENCE_LAUNCHES)
        {
            return;
        }
        let Ok([event, _]) = self.context.take_for_timing(vendor.conventions(), false) else {
            return;
        };
        let reference = TimedWork::reference(lane, event, now);
        match (vendor.mark(queue, event.handle)).and_then(|()| self.submissions.push(&reference)) {
            Ok(()) => self
                .next_reference_at
                .store(now + REFERENCE_NS, Ordering::Relaxed),
            Err(_) => self.discard(&reference),
        }
    }

    /// Tells the listener, and then takes back the events that it was lent.
    pub fn notify(&self, finished: &FinishedWork, listener: Option<ResultListener>) {
        notify(listener, finished.outcome.as_ref().copied());
        if finished.lends_events() {
            self.context
                .give_back(finished.work.events(), EventUser::Cache);
        }
    }

    pub fn is_empty(&self) -> bool {
        let state = lock(&self.state);
        state.waiting.is_empty() && state.arrived.is_empty() && self.submissions.is_empty()
    }

    /// Fills `finished` with the work that is over, and says when the oldest of the rest was submitted.
    pub fn poll_all(&self, finished: &mut Vec<FinishedWork>) -> Option<u64> {
        finished.clear();
        let state = &mut *lock(&self.state);
        let room =
            (state.admit(&self.submissions)).and_then(|count| Ok(finished.try_reserve(count)?));
        if room.is_err() {
            return Some(0);
        }
        let in_order = self.context.vendor.conventions().has_streams;
        state.busy_lanes.clear();
        state.waiting.retain_mut(|work| {
            if state.busy_lanes.contains(&work.lane) {
                return true;
            }
            let Some(over) = self.poll(work) else {
                // Later work on the same stream cannot have finished either.
                if in_order && state.busy_lanes.try_reserve(1).is_ok() {
                    state.busy_lanes.insert(work.lane);
                }
                return true;
            };
            finished.push(over);
            false
        });
        self.conclude(state, finished);
        if self.context.is_closed() && state.waiting.is_empty() {
            // The queue lookup may keep this alive for long, so its buffers go now.
            *state = PollState::default();
        }
        state.waiting.iter().map(|work| work.submitted).min()
    }

    /// Polls work that its own thread is waiting for.
    pub fn finish(&self, work: &mut TimedWork) -> Option<FinishedWork> {
        let state = &mut *lock(&self.state);
        let mut finished = [self.poll(work)?];
        self.conclude(state, &mut finished);
        finished.into_iter().next()
    }

    /// Gives back the events of work that will not be polled, some of which may be in a queue.
    pub fn discard(&self, work: &TimedWork) {
        let can_be_reused = self.context.vendor.conventions().has_streams;
        let user = if can_be_reused {
            EventUser::Cache
        } else {
            EventUser::Retired
        };
        self.context.give_back(work.events(), user);
    }

    fn poll(&self, work: &mut TimedWork) -> Option<FinishedWork> {
        let asked_at = clock::now();
        let (vendor, start, end) = (self.context.vendor, work.start.handle, work.end.handle);
        let duration = (self.check_alive()).and_then(|()| vendor.duration(self.clock, start, end));
        let Some(duration) = duration.transpose() else {
            work.unfinished_at = asked_at;
            return None;
        };
        let seen_at = clock::now();
        // A query that raced the end of the context fails with a code of the vendor's.
        let duration = duration.or_else(|failure| self.check_alive().and(Err(failure)));
        let outcome = duration.and_then(|duration| {
            let duration = match work.event_use {
                EventUse::Reference => 0,
                _ => self.validate(duration, seen_at - work.submitted)?,
            };
            Ok(GpuSpan {
                start: (work.unfinished_at.saturating_sub(duration)).max(work.submitted),
                duration,
                weight: work.weight,
                events: [start, end],
            })
        });
        Some(FinishedWork {
            work: *work,
            outcome,
            seen_at,
            offset: None,
        })
    }

    fn check_alive(&self) -> Result<()> {
        if self.context.is_alive() {
            return Ok(());
        }
        self.context.forget();
        Err(Failure::CONTEXT_GONE)
    }

    /// Refuses an interval that is not positive, that is longer than the host waited for it, or in
    /// which the timer could have wrapped once more than it shows.
    fn validate(&self, nanoseconds: f64, waited: u64) -> Result<u64> {
        const SLACK: u64 = 1_000_000;
        let duration = nanoseconds.round() as u64;
        let is_possible = (1..=waited + waited / 100 + SLACK).contains(&duration);
        let is_ambiguous = duration.saturating_add(self.clock.ticks.wrap_period()) <= waited;
        (is_possible && !is_ambiguous)
            .then_some(duration)
            .ok_or(Failure::INVALID_INTERVAL)
    }

    /// Puts a batch on the host's clock, and gives its events back.
    fn conclude(&self, state: &mut PollState, batch: &mut [FinishedWork]) {
        // Placing a start takes a second query.
        let is_read = |each: &FinishedWork| each.work.listener.is_some();
        let anchor = if self.sink.shows_starts() || batch.iter().any(is_read) {
            self.align(state.anchor, batch)
        } else {
            state.anchor
        };
        let anchor = anchor.filter(|_| !self.context.is_releasing());
        let kept = anchor.map(|anchor| anchor.event);
        let over = batch.iter().filter(|it| it.is_over() && !it.lends_events());
        let events = over.flat_map(|over| over.work.events());
        (self.context).give_back(
            events.filter(|&event| Some(event) != kept),
            EventUser::Cache,
        );
        for failed in batch.iter().filter(|finished| !finished.is_over()) {
            self.discard(&failed.work);
        }
        let old = std::mem::replace(&mut state.anchor, anchor).map(|anchor| anchor.event);
        if old != kept {
            self.context.give_back(old.into_iter(), EventUser::Cache);
        }
    }

    /// Corrects the starts in `batch`, and returns the anchor for the next.
    fn align(&self, previous: Option<Anchor>, batch: &mut [FinishedWork]) -> Option<Anchor> {
        let starts = || (batch.iter()).filter_map(|each| Some((each.span()?.start, each.work)));
        let Some(recent) = starts().map(|(start, _)| start).max() else {
            return previous;
        };
        let reach = REACH.min(self.clock.ticks.wrap_period() / 4);
        let previous = previous
            .filter(|old| recent.abs_diff((old.alignment.anchor - old.lead) as u64) < reach);
        let (mut event, mut origin, mut lead) = match previous {
            Some(old) => (old.event, old.origin, old.lead),
            None => {
                let (_, work) = (starts().filter(|(_, work)| work.may_anchor()))
                    .max_by_key(|&(start, _)| start)?;
                (work.start, work.origin(), 0)
            }
        };
        for each in batch.iter_mut() {
            if each.span().is_some_and(|span| recent - span.start < reach) {
                each.offset = self.offset(origin, each.work.origin()).map(|it| it - lead);
            }
        }
        let offsets = batch
            .iter()
            .filter_map(|each| Some((each.offset?, each.work)));
        let (offset, newest) = offsets.clone().max_by_key(|&(offset, _)| offset)?;
        match (offsets.filter(|(_, work)| work.may_anchor())).max_by_key(|&(offset, _)| offset) {
            Some((at, work)) => (event, origin, lead) = (work.start, work.origin(), offset - at),
            None => lead += offset,
        }
        let told = (self.context.is_alive())
            .then(|| self.context.vendor.host_time(self.clock, newest.origin()))
            .flatten();
        let observations = (batch.iter())
            .filter_map(|each| each.observation(told.filter(|_| each.work.start == newest.start)));
        let alignment = Alignment::fit(previous.map(|old| old.alignment), observations)?;
        for each in batch {
            if let (Ok(span), Some(offset)) = (&mut each.outcome, each.offset) {
                span.start = (alignment.anchor + offset).max(each.work.submitted as i64) as u64;
            }
        }
        Some(Anchor {
            event,
            origin,
            lead,
            alignment: alignment.moved_by(offset),
        })
    }

    fn offset(&self, from: StartEvent, to: StartEvent) -> Option<i64> {
        if from.event == to.event {
            return Some(0);
        }
        self.check_alive().ok()?;
        let offset = self.context.vendor.offset(self.clock, from, to).ok()??;
        (offset.abs() < 4.0 * REACH as f64).then_some(offset as i64)
    }
}

impl PollState {
    /// Adds newly submitted work to what is waiting, and says how much that is.
    fn admit(&mut self, submissions: &Submissions) -> Result<usize> {
        self.append_arrived()?;
        submissions.exchange(&mut self.arrived);
        self.append_arrived()?;
        Ok(self.waiting.len())
    }

    fn append_arrived(&mut self) -> Result<()> {
        self.waiting.try_reserve(self.arrived.len())?;
        self.waiting.append(&mut self.arrived);
        Ok(())
    }
}

impl FinishedWork {
    /// Whether the device is done with its events.
    fn is_over(&self) -> bool {
        (self.outcome.as_ref().err()).is_none_or(|why| why.is(Problem::InvalidInterval))
    }

    fn lends_events(&self) -> bool {
        self.work.event_use == EventUse::LentToListener && self.outcome.is_ok()
    }

    fn span(&self) -> Option<GpuSpan> {
        self.outcome.as_ref().ok().copied()
    }

    /// `told` are the vendor's bounds on the start, which are believed if they are possible.
    fn observation(&self, told: Option<(u64, u64)>) -> Option<Observation> {
        let span = self.span()?;
        let seen = (span.start, self.seen_at.saturating_sub(span.duration));
        let both = told.map(|told| (told.0.max(seen.0), told.1.min(seen.1)));
        let (earliest, latest) = both.filter(|both| both.0 <= both.1).unwrap_or(seen);
        Some(Observation {
            offset: self.offset?,
            duration: span.duration as i64,
            earliest: earliest as i64,
            latest: latest as i64,
        })
    }
}
