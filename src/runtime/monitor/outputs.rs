//! Which views are on, and handing events to them.

use portable_atomic::{AtomicBool, Ordering};

use crate::ledger::{Announce, Block, Ledger};
use crate::model::{Event, HolderId, Id};
use crate::os::clock::EventClock;
use crate::os::{bus_error, output, thread};
use crate::views::recording::Recorder;
use crate::views::recording::sections::{Piece, Section};
use crate::views::tracy::Feed;

static ANY_VIEW: AtomicBool = AtomicBool::new(false);
static TIMELINE: AtomicBool = AtomicBool::new(false);

/// Whether the user has asked for any output: exit tables, JSON, Tracy, a recording or metrics.
#[inline]
pub fn any_view_is_on() -> bool {
    crate::runtime::ensure_started();
    ANY_VIEW.load(Ordering::Relaxed)
}

pub fn view_turned_on() {
    ANY_VIEW.store(true, Ordering::Relaxed);
    output::follow_redirections();
}

pub fn warnings_are_wanted() -> bool {
    ANY_VIEW.load(Ordering::Relaxed)
}

/// Whether a zone, message or plot would reach anything: a recording, or an attached viewer.
#[inline]
pub fn timeline_is_on() -> bool {
    crate::runtime::ensure_started();
    TIMELINE.load(Ordering::Relaxed)
}

pub struct Views {
    listening: bool,
    clock: EventClock,
    thread: u32,
    recorder: Option<Recorder>,
    feed: Option<Feed>,
    /// During a parallel phase, the recording's and the feed's. One that is on, but has none, only
    /// counts what it misses.
    sections: [Option<Section>; 2],
    events_in_phase: u64,
}

impl Views {
    pub const fn new() -> Self {
        Self {
            listening: false,
            clock: EventClock::new(),
            thread: 0,
            recorder: None,
            feed: None,
            sections: [None, None],
            events_in_phase: 0,
        }
    }

    #[inline(always)]
    pub fn are_listening(&self) -> bool {
        self.listening
    }

    pub fn now(&mut self) -> u64 {
        self.clock.now()
    }

    pub fn recorder(&mut self) -> Option<&mut Recorder> {
        self.recorder.as_mut()
    }

    pub fn feed(&mut self) -> Option<&mut Feed> {
        self.feed.as_mut()
    }

    pub fn dropped(&self) -> u64 {
        let unseen = self.feed.as_ref().map(|feed| feed.missed_and_waiting().0);
        self.recorder.as_ref().map_or(0, Recorder::dropped) + unseen.unwrap_or(0)
    }

    pub fn set_recorder(&mut self, recorder: Option<Recorder>) {
        self.recorder = recorder;
        self.changed();
    }

    /// Returns the old feed, which is best unmapped without the lock.
    pub fn set_feed(&mut self, feed: Option<Feed>) -> Option<Feed> {
        let old = std::mem::replace(&mut self.feed, feed);
        self.changed();
        old
    }

    /// Also makes the next event say which thread it comes from.
    pub fn changed(&mut self) {
        self.thread = 0;
        self.listening = self.recorder.is_some() || self.feed.is_some();
        TIMELINE.store(self.listening, Ordering::Relaxed);
    }

    /// The id has given way, and must be defined again before its next use.
    pub fn forget(&mut self, id: Id) {
        self.recorder.iter_mut().for_each(|it| it.undefine(id));
        self.feed.iter_mut().for_each(|it| it.undefine(id));
    }

    #[inline(never)]
    pub fn publish(&mut self, ledger: &Ledger, event: Event) {
        if self.listening {
            self.deliver(ledger, event);
        }
    }

    /// [`Self::publish`], compiled in place so that the encoder is specialised to one kind of event.
    #[inline(always)]
    pub fn deliver(&mut self, ledger: &Ledger, event: Event) {
        let id = thread::id();
        if id != self.thread {
            self.change_thread(ledger, id);
        }
        let time = self.clock.now();
        if let Some(recorder) = &mut self.recorder {
            recorder.write(time, event, ledger);
        }
        if let Some(feed) = &mut self.feed {
            feed.push(ledger, time, event);
        }
    }

    #[cold]
    fn change_thread(&mut self, ledger: &Ledger, id: u32) {
        self.thread = id;
        self.publish(ledger, Event::Thread { id });
    }

    /// Writes to the recording alone.
    #[inline(never)]
    pub fn record(&mut self, ledger: &Ledger, event: Event) {
        let time = self.clock.now();
        if let Some(recorder) = &mut self.recorder {
            recorder.write(time, event, ledger);
        }
    }
}

/// What one core writes during a parallel phase.
pub(super) struct CoreWriter {
    pieces: [Piece; 2],
    clock: EventClock,
    events: u64,
    /// When to make sure again that a truncated recording would not end the host, and on which thread.
    guard: (u64, u32),
}

impl CoreWriter {
    pub const fn new() -> Self {
        Self {
            pieces: [Piece::NONE; 2],
            clock: EventClock::new(),
            events: 0,
            guard: (0, 0),
        }
    }
}

/// Has room for one event in each section.
pub(super) struct Announcer<'a, E> {
    views: &'a Views,
    writer: &'a mut CoreWriter,
    thread: u32,
    event: E,
}

impl<E: FnOnce(Block) -> Event<'static>> Announce for Announcer<'_, E> {
    #[inline(always)]
    fn time_after(&mut self, after: u64) -> u64 {
        let after = after.max(self.views.clock.latest());
        self.writer.clock.now_after(after)
    }

    #[inline(always)]
    fn announce(self, time: u64, block: Block) {
        let (writer, event) = (self.writer, (self.event)(block));
        writer.clock.pass(time);
        for (section, piece) in self.views.sections.iter().zip(&mut writer.pieces) {
            if section.is_some() {
                // SAFETY: `prepare` made room, and the section stays open while `views` is borrowed.
                unsafe { piece.write(time, self.thread, event) };
            }
        }
        writer.events += 1;
    }
}

/// Parallel phases.
impl Views {
    /// False, with nothing changed, if a view cannot take part just now.
    pub(super) fn begin_phase(&mut self) -> bool {
        if let Some(recorder) = &mut self.recorder {
            recorder.reserve(Section::SMALLEST);
        }
        let has_room =
            |it: &mut Recorder| it.has_stopped() || it.spare().len() >= Section::SMALLEST;
        if !self.recorder.as_mut().is_none_or(has_room)
            || !self.feed.as_ref().is_none_or(Feed::can_be_shared)
        {
            return false;
        }
        let time = self.clock.now();
        // SAFETY: neither is used mutably again before `end_phase`, as the lock is open until then.
        self.sections = unsafe {
            [
                self.recorder.as_mut().and_then(|it| it.open_section(time)),
                self.feed.as_mut().and_then(|it| it.open_section(time)),
            ]
        };
        true
    }

    /// Whether there is work that is best done once the other threads are running again.
    pub(super) fn have_chores(&self) -> bool {
        self.recorder.as_ref().is_some_and(Recorder::has_chores)
    }

    pub(super) fn do_chores(&self) {
        self.recorder.iter().for_each(Recorder::do_chores);
    }

    /// `None` if a section is full, or a view has not been told of `holder`.
    #[inline(always)]
    pub(super) fn prepare<'a, E>(
        &'a self,
        writer: &'a mut CoreWriter,
        holder: Option<HolderId>,
        event: E,
    ) -> Option<Announcer<'a, E>> {
        let thread = thread::id();
        let holder = Id::Holder(holder.unwrap_or_default());
        if let Some((section, recorder)) = self.sections[0].as_ref().zip(self.recorder.as_ref()) {
            if writer.guard.1 != thread || writer.guard.0 <= writer.clock.latest() {
                writer.guard = (bus_error::stand_guard(writer.clock.now()), thread);
            }
            (recorder.is_defined(holder) && writer.pieces[0].make_room(section)).then_some(())?;
        }
        if let Some((section, feed)) = self.sections[1].as_ref().zip(self.feed.as_ref()) {
            (feed.is_defined(holder) && writer.pieces[1].make_room(section)).then_some(())?;
        }
        Some(Announcer {
            views: self,
            writer,
            thread,
            event,
        })
    }

    /// # Safety
    /// The phase in which `writer` wrote has not been ended.
    pub(super) unsafe fn take_in(&mut self, writer: &mut CoreWriter) {
        if self.sections[0].is_some() {
            bus_error::stand_guard(self.clock.latest());
        }
        // SAFETY: so their sections are open.
        (writer.pieces.iter_mut()).for_each(|piece| unsafe { piece.finish() });
        self.events_in_phase += std::mem::take(&mut writer.events);
        self.clock.pass(writer.clock.latest() + 1);
    }

    pub(super) fn end_phase(&mut self, made_a_peak: bool) {
        let events = std::mem::take(&mut self.events_in_phase);
        let [recorded, fed] = std::mem::take(&mut self.sections);
        if let Some(recorder) = &mut self.recorder {
            recorder.close_section(recorded, events, made_a_peak);
        }
        if let Some(feed) = &mut self.feed {
            feed.close_section(fed, events);
        }
        self.thread = 0;
    }
}
