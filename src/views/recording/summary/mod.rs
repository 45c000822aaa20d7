//! Summaries, which let the middle of a recording be overwritten.
//!
//! Once the file is a third full, sealed slots are folded into a [`Digest`] of all that has
//! happened. Now and then that is written into slots of its own, and then the slots before it can
//! go. The work is done a little at a time, whenever a window is full. Folding only reads the
//! file, so while threads work in parallel one of them does it, and the others go on.

mod definition;
mod digest;
mod draft;
mod trial;

use super::codec::Codec;
use super::decoder::WindowDecoder;
use super::layout::{Content, Layout, SlotHeader};
use super::slots::FileSlots;
use crate::os::memory::{Pages, has_headroom};
use digest::Digest;
use draft::Draft;
use trial::Trial;

/// Slots folded or written for each window of events. All but one go to catching up.
const STEPS: usize = 3;
/// Holders that a trial looks at in one step, unless the file would run out of slots meanwhile.
const TRIAL_STEP: usize = 1 << 14;
/// Folding a slot allocates at most this many times its size, in small pieces that cannot fail.
const GROWTH: usize = 32;

pub struct Summariser {
    layout: Layout,
    /// The first slot that has not been folded.
    next: u64,
    /// The slot that the next summary leads up to. It uses no earlier definition but of pools and
    /// of holders that have blocks.
    planned: Option<u64>,
    plan_from: u64,
    steps_owed: usize,
    /// No section in this slot, or a later one, has made a peak.
    pub below_peaks_from: u64,
    /// Never freed: a forked child would copy every page of it to do so.
    state: Option<&'static mut State>,
    lacks_memory: bool,
    has_failed: bool,
}

struct State {
    digest: Digest,
    /// While there is either, the digest does not change.
    trial: Option<Trial>,
    draft: Option<Draft>,
    buffer: Pages<u8>,
}

// SAFETY: every `Rc` that shares a count with one in here is in here too.
unsafe impl Send for State {}

impl Summariser {
    pub fn new(layout: Layout) -> Self {
        Self {
            layout,
            next: 0,
            planned: None,
            plan_from: (layout.slots / 3).into(),
            steps_owed: 0,
            below_peaks_from: 0,
            state: None,
            lacks_memory: false,
            has_failed: false,
        }
    }

    /// Says whether a summary will lead up to the window that has just been opened.
    pub fn plan(&mut self, open: u64) -> bool {
        let is_due = self.planned.is_none() && open >= self.plan_from;
        if is_due {
            self.planned = Some(open);
            self.plan_from = open + (self.layout.reused() / 8).max(2);
        }
        is_due
    }

    /// Call it for each new window. If `is_shared`, folding is left to [`Self::catch_up`] while
    /// the file has plenty of room; what that has not done by the next window is done then.
    pub fn work(&mut self, slots: &mut FileSlots, open: u64, is_shared: bool) {
        self.steps_owed = self.steps_owed.min(STEPS) + STEPS;
        let put_off = STEPS * usize::from(is_shared && slots.is_half_free());
        while (self.steps_owed > put_off || self.is_writing()) && self.begin_step(open) {
            let stepped = match self.is_writing() {
                true => self.write(slots),
                false => self.fold(slots),
            };
            self.has_failed = stepped.is_none();
        }
    }

    pub fn catch_up(&mut self, slots: &FileSlots, open: u64) {
        while !self.is_writing() && self.begin_step(open) {
            self.has_failed = self.fold(slots).is_none();
        }
    }

    fn is_writing(&self) -> bool {
        self.planned == Some(self.next)
    }

    /// Says whether a step is owed and can be taken.
    fn begin_step(&mut self, open: u64) -> bool {
        let is_begun = self.planned.is_some() || self.state.is_some();
        let is_waiting = self.next == open && !self.is_writing();
        if self.steps_owed == 0 || !is_begun || is_waiting || self.has_failed {
            self.steps_owed = 0;
            return false;
        }
        self.steps_owed -= 1;
        self.lacks_memory = !has_headroom(GROWTH * self.layout.slot_bytes as usize + (1 << 20));
        !self.lacks_memory
    }

    /// Why there was no summary in time.
    pub fn excuse(&self) -> &'static str {
        if self.layout.reused() == 0 {
            "it has reached its limit (ACCMON_RECORD_LIMIT), and only one of 16KiB or more keeps the newest events"
        } else if !self.has_failed && !self.lacks_memory {
            "it has reached its limit (ACCMON_RECORD_LIMIT), which is too small for a summary of so many pools"
        } else {
            "it has reached its limit (ACCMON_RECORD_LIMIT), and its middle could not be summarised for lack of memory or disk"
        }
    }

    fn fold(&mut self, slots: &FileSlots) -> Option<()> {
        let state = match &mut self.state {
            Some(state) => state,
            none => none.insert(Box::leak(Box::new(State {
                digest: Digest::default(),
                trial: None,
                draft: None,
                buffer: Pages::lazily_zeroed(self.layout.slot_bytes as usize)?,
            }))),
        };
        slots.read_ahead(self.next + STEPS as u64);
        state.fold(slots, self.next, self.next >= self.below_peaks_from)?;
        self.next += 1;
        if self.next == u64::from(self.layout.kept) {
            state.digest.begin_gap();
        }
        Some(())
    }

    fn write(&mut self, slots: &mut FileSlots) -> Option<()> {
        if slots.has_room() && self.state.as_mut()?.write_part(slots, self.next)? {
            slots.release_before(self.next);
            self.planned = None;
        }
        Some(())
    }
}

impl State {
    fn fold(&mut self, slots: &FileSlots, number: u64, is_below_peaks: bool) -> Option<()> {
        let (header, window) = slots.read(number, &mut self.buffer)?;
        if header.content != Content::Events {
            return Some(());
        }
        let mut decoder = WindowDecoder::new(Codec::starting_at(header.time));
        loop {
            if is_below_peaks && let Some(section) = decoder.section(window) {
                self.digest.apply_below_peaks(section, window)?;
                continue;
            }
            let common = decoder.visit_if_common(
                window,
                #[inline(always)]
                |time, event| self.digest.apply(time, event),
            );
            if let Some(applied) = common {
                applied?;
            } else if let Some(event) = decoder.decode(window) {
                self.digest.apply(decoder.time(), event)?;
            } else {
                return (decoder.position() == window.len()).then_some(());
            }
        }
    }

    /// Returns whether that was the last part.
    fn write_part(&mut self, slots: &mut FileSlots, resumes: u64) -> Option<bool> {
        let (digest, room) = (&self.digest, self.buffer.len() - SlotHeader::SIZE);
        let is_first = self.draft.is_none();
        let draft = match &mut self.draft {
            Some(draft) => draft,
            none => {
                // Two summaries and the events beside them must fit in the file at once.
                let most_slots = slots.layout.reused() as usize / 4;
                let mut trial = self.trial.take().or_else(|| Trial::new(digest, 0))?;
                let steps = TRIAL_STEP.max(2 * digest.size() / most_slots);
                let Some(smallest_named) = trial.advance(digest, most_slots * room, steps)? else {
                    self.trial = Some(trial);
                    return Some(false);
                };
                none.insert(Draft::new(digest, smallest_named)?)
            }
        };
        let (part, is_last) = draft.next_part(&self.digest, room)?;
        let header = SlotHeader {
            number: 0,
            content: Content::Summary {
                resumes,
                is_first,
                is_last,
            },
            time: self.digest.gap_start,
            length: 0,
            crc: None,
        };
        slots.add(header, part).ok()?;
        if is_last {
            self.draft = None;
        }
        Some(is_last)
    }
}
