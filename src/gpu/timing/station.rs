//! The pending work of one device in one context, and turning it into results.

use std::sync::{Arc, Mutex};

use rustc_hash::FxHashSet;

use super::alignment::{Alignment, Sighting};
use super::cache::Context;
use super::inbox::Inbox;
use super::inventory::{Event, Holder};
use super::vendor::{Device, Origin, Place};
use super::work::Work;
use super::{Failure, Result, Sink, Span, lock};
use crate::os::clock;

/// Offsets come as `float` milliseconds, which this far from the anchor are good to a microsecond.
const REACH: u64 = 16_000_000_000;

pub(super) struct Station {
    pub context: Arc<Context>,
    pub device: Device,
    pub inbox: Inbox,
    /// Held around every query, so that whoever takes it knows that none is in flight.
    desk: Mutex<Desk>,
    sink: &'static dyn Sink,
}

#[derive(Default)]
struct Desk {
    /// From the inbox. It stays here only while there is no memory to make it wait.
    arrived: Vec<Work>,
    waiting: Vec<Work>,
    busy_lanes: FxHashSet<u64>,
    anchor: Option<Anchor>,
}

/// The start of recent work, whose event is kept so that later starts can be measured from it.
#[derive(Clone, Copy)]
struct Anchor {
    event: Event,
    origin: Origin,
    alignment: Alignment,
}

#[derive(Clone, Copy)]
pub(super) struct Finished {
    pub work: Work,
    /// `start` is at first only the earliest that it can be.
    pub outcome: Result<Span>,
    seen_at: u64,
    offset: Option<i64>,
}

impl Station {
    pub fn new(context: Arc<Context>, device: Device, sink: &'static dyn Sink) -> Self {
        Self {
            context,
            device,
            inbox: Inbox::new(),
            desk: Mutex::default(),
            sink,
        }
    }

    #[inline]
    pub fn serves(&self, place: Place) -> bool {
        self.context.key == place.context
            && self.device.handle == place.device
            && !self.context.is_closed()
    }

    pub fn is_empty(&self) -> bool {
        let desk = lock(&self.desk);
        desk.waiting.is_empty() && desk.arrived.is_empty() && self.inbox.is_empty()
    }

    /// Fills `finished` with the work that is over, and says when the oldest of the rest was submitted.
    pub fn harvest(&self, finished: &mut Vec<Finished>) -> Option<u64> {
        finished.clear();
        let desk = &mut *lock(&self.desk);
        let room = (desk.admit(&self.inbox)).and_then(|count| Ok(finished.try_reserve(count)?));
        if room.is_err() {
            return Some(0);
        }
        let in_order = self.context.vendor.conventions().has_streams;
        desk.busy_lanes.clear();
        desk.waiting.retain_mut(|work| {
            if desk.busy_lanes.contains(&work.lane) {
                return true;
            }
            let polled = self.poll(work);
            finished.extend(polled);
            if polled.is_none() && in_order && desk.busy_lanes.try_reserve(1).is_ok() {
                desk.busy_lanes.insert(work.lane);
            }
            polled.is_none()
        });
        self.settle(desk, finished);
        if self.context.is_closed() && desk.waiting.is_empty() {
            // An old route may keep the station for long, but need not keep its buffers.
            *desk = Desk::default();
        }
        desk.waiting.iter().map(|work| work.submitted).min()
    }

    /// Polls work that its own thread is waiting for.
    pub fn finish(&self, work: &mut Work) -> Option<Finished> {
        let desk = &mut *lock(&self.desk);
        let mut finished = [self.poll(work)?];
        self.settle(desk, &mut finished);
        Some(finished[0])
    }

    /// Gives back the events of work that will not be polled, some of which may be in a queue.
    pub fn discard(&self, work: &Work) {
        let can_be_reused = self.context.vendor.conventions().has_streams;
        let holder = if can_be_reused {
            Holder::Cache
        } else {
            Holder::Retired
        };
        self.context.give_back(work.events(), holder);
    }

    fn poll(&self, work: &mut Work) -> Option<Finished> {
        let asked_at = clock::now();
        let (vendor, start, end) = (self.context.vendor, work.start.handle, work.end.handle);
        let duration = (self.check_alive()).and_then(|()| vendor.duration(self.device, start, end));
        let Some(duration) = duration.transpose() else {
            work.unfinished_at = asked_at;
            return None;
        };
        let seen_at = clock::now();
        // A query that raced the end of the context fails with a code of the vendor's.
        let duration = duration.or_else(|failure| self.check_alive().and(Err(failure)));
        let outcome = duration.and_then(|duration| {
            let duration = self.validate(duration, seen_at - work.submitted)?;
            Ok(Span {
                start: (work.unfinished_at.saturating_sub(duration)).max(work.submitted),
                duration,
                weight: work.weight,
            })
        });
        Some(Finished {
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
        Err(Failure::ContextGone)
    }

    /// Refuses an interval that is not positive, that is longer than the host waited for it, or in
    /// which the timer could have wrapped once more than it shows.
    fn validate(&self, nanoseconds: f64, waited: u64) -> Result<u64> {
        const SLACK: u64 = 1_000_000;
        let duration = nanoseconds.round() as u64;
        let is_possible = (1..=waited + waited / 100 + SLACK).contains(&duration);
        let is_ambiguous = duration.saturating_add(self.device.ticks.wrap_period()) <= waited;
        (is_possible && !is_ambiguous)
            .then_some(duration)
            .ok_or(Failure::InvalidInterval)
    }

    /// Puts a batch on the host's clock, and gives its events back.
    fn settle(&self, desk: &mut Desk, batch: &mut [Finished]) {
        // Placing a start takes a second query.
        let is_read = |each: &Finished| each.work.listener.is_some();
        let anchor = if self.sink.shows_starts() || batch.iter().any(is_read) {
            self.align(desk.anchor, batch)
        } else {
            desk.anchor
        };
        let anchor = anchor.filter(|_| !self.context.is_releasing());
        let kept = anchor.map(|anchor| anchor.event);
        let over = batch.iter().filter(|finished| finished.is_over());
        let events = over.flat_map(|over| over.work.events());
        (self.context).give_back(events.filter(|&event| Some(event) != kept), Holder::Cache);
        for failed in batch.iter().filter(|finished| !finished.is_over()) {
            self.discard(&failed.work);
        }
        let old = std::mem::replace(&mut desk.anchor, anchor).map(|anchor| anchor.event);
        if old != kept {
            self.context.give_back(old.into_iter(), Holder::Cache);
        }
    }

    /// Corrects the starts in `batch`, and returns the anchor for the next.
    fn align(&self, previous: Option<Anchor>, batch: &mut [Finished]) -> Option<Anchor> {
        let starts = batch
            .iter()
            .filter_map(|each| Some((each.outcome.ok()?.start, each.work)));
        let Some((recent, recent_work)) = starts.max_by_key(|&(start, _)| start) else {
            return previous;
        };
        let reach = REACH.min(self.device.ticks.wrap_period() / 4);
        let previous = previous.filter(|old| recent.abs_diff(old.alignment.anchor as u64) < reach);
        let origin = previous.map_or(recent_work.origin(), |old| old.origin);
        for each in batch.iter_mut() {
            if each.outcome.is_ok_and(|span| recent - span.start < reach) {
                each.offset = self.offset(origin, each.work.origin());
            }
        }
        let offsets = batch
            .iter()
            .filter_map(|each| Some((each.offset?, each.work)));
        let (offset, newest) = offsets.max_by_key(|&(offset, _)| offset)?;
        let told = (self.context.is_alive())
            .then(|| self.context.vendor.host_time(self.device, newest.origin()))
            .flatten();
        let sightings = (batch.iter())
            .filter_map(|each| each.sighting(told.filter(|_| each.work.start == newest.start)));
        let alignment = Alignment::fit(previous.map(|old| old.alignment), sightings)?;
        for each in batch {
            if let (Ok(span), Some(offset)) = (&mut each.outcome, each.offset) {
                span.start = (alignment.anchor + offset).max(each.work.submitted as i64) as u64;
            }
        }
        Some(Anchor {
            event: newest.start,
            origin: newest.origin(),
            alignment: alignment.moved_by(offset),
        })
    }

    fn offset(&self, from: Origin, to: Origin) -> Option<i64> {
        if from.event == to.event {
            return Some(0);
        }
        self.check_alive().ok()?;
        let offset = self.context.vendor.offset(self.device, from, to).ok()??;
        (offset.abs() < 4.0 * REACH as f64).then_some(offset as i64)
    }
}

impl Desk {
    /// Adds the inbox's work to what is waiting, and says how much that is.
    fn admit(&mut self, inbox: &Inbox) -> Result<usize> {
        self.line_up()?;
        inbox.exchange(&mut self.arrived);
        self.line_up()?;
        Ok(self.waiting.len())
    }

    fn line_up(&mut self) -> Result<()> {
        self.waiting.try_reserve(self.arrived.len())?;
        self.waiting.append(&mut self.arrived);
        Ok(())
    }
}

impl Finished {
    /// Whether the device is done with its events.
    fn is_over(&self) -> bool {
        matches!(self.outcome, Ok(_) | Err(Failure::InvalidInterval))
    }

    /// `told` are the vendor's bounds on the start, which are believed if they are possible.
    fn sighting(&self, told: Option<(u64, u64)>) -> Option<Sighting> {
        let span = self.outcome.ok()?;
        let seen = (span.start, self.seen_at.saturating_sub(span.duration));
        let both = told.map(|told| (told.0.max(seen.0), told.1.min(seen.1)));
        let (earliest, latest) = both.filter(|both| both.0 <= both.1).unwrap_or(seen);
        Some(Sighting {
            offset: self.offset?,
            duration: span.duration as i64,
            earliest: earliest as i64,
            latest: latest as i64,
        })
    }
}
