//! Which views are on, and handing events to them.

use portable_atomic::{AtomicBool, Ordering};

use crate::ledger::{Defined, Ledger};
use crate::model::Event;
use crate::os::clock::EventClock;
use crate::os::thread;
use crate::views::recording::Recorder;
use crate::views::tracy::Feed;

static ANY_VIEW: AtomicBool = AtomicBool::new(false);
static TIMELINE: AtomicBool = AtomicBool::new(false);

/// Whether the user has asked for any output: exit tables, JSON, Tracy, a recording or metrics.
#[inline]
pub fn any_view_is_on() -> bool {
    crate::runtime::lifecycle::start::ensure_started();
    ANY_VIEW.load(Ordering::Relaxed)
}

pub fn view_turned_on() {
    ANY_VIEW.store(true, Ordering::Relaxed);
}

pub fn warnings_are_wanted() -> bool {
    ANY_VIEW.load(Ordering::Relaxed)
}

/// Whether a zone, message or plot would reach anything: a recording, or an attached viewer.
#[inline]
pub fn timeline_is_on() -> bool {
    crate::runtime::lifecycle::start::ensure_started();
    TIMELINE.load(Ordering::Relaxed)
}

pub struct Views {
    listening: bool,
    clock: EventClock,
    thread: u32,
    recording: Option<(Recorder, Defined)>,
    feed: Option<Feed>,
}

impl Views {
    pub const fn new() -> Self {
        Self {
            listening: false,
            clock: EventClock::new(),
            thread: 0,
            recording: None,
            feed: None,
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
        self.recording.as_mut().map(|(recorder, _)| recorder)
    }

    pub fn feed(&mut self) -> Option<&mut Feed> {
        self.feed.as_mut()
    }

    pub fn dropped(&self) -> u64 {
        let unrecorded = self
            .recording
            .as_ref()
            .map(|(recorder, _)| recorder.dropped());
        let unseen = self.feed.as_ref().map(|feed| feed.missed_and_waiting().0);
        unrecorded.unwrap_or(0) + unseen.unwrap_or(0)
    }

    pub fn set_recorder(&mut self, recorder: Option<Recorder>) {
        self.recording = recorder.map(|recorder| (recorder, Defined::default()));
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
        self.listening = self.recording.is_some() || self.feed.is_some();
        TIMELINE.store(self.listening, Ordering::Relaxed);
    }

    #[inline(never)]
    pub fn publish(&mut self, ledger: &Ledger, event: Event) {
        self.deliver(ledger, event);
    }

    /// [`Self::publish`], compiled in place so that the encoder is specialised to one kind of event.
    #[inline(always)]
    pub fn deliver(&mut self, ledger: &Ledger, event: Event) {
        let id = thread::id();
        if id != self.thread {
            self.change_thread(ledger, id);
        }
        let time = self.clock.now();
        if let Some((recorder, defined)) = &mut self.recording {
            if ledger.has_more_than(defined) {
                define(recorder, ledger, defined, time);
            }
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
    pub fn record(&mut self, ledger: &Ledger, event: Event) {
        let time = self.clock.now();
        if let Some((recorder, defined)) = &mut self.recording {
            define(recorder, ledger, defined, time);
            write(recorder, ledger, time, event);
        }
    }
}

#[cold]
fn define(recorder: &mut Recorder, ledger: &Ledger, defined: &mut Defined, time: u64) {
    while let Some(definition) = ledger.next_definition(defined) {
        write(recorder, ledger, time, definition);
    }
}

/// One copy of the general encoder serves all the rare paths.
#[inline(never)]
fn write(recorder: &mut Recorder, ledger: &Ledger, time: u64, event: Event) {
    recorder.write(time, event, ledger);
}
