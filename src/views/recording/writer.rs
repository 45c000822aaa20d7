//! Writes events, with the definitions that they need, and decides what happens when room runs out.

use std::fmt;
use std::io;
use std::path::Path;

use super::codec::{MAX_PLAIN_RECORD, MAX_TEXT};
use super::defined::DefinedIds;
use super::file::{Occupant, RecordingFile};
use super::header::{self, Header, Stop};
use super::layout::{Layout, SlotHeader};
use super::sections::Section;
use super::slots::FileSlots;
use super::summary::Summariser;
use super::window::Window;
use crate::model::{Anomaly, Counters, Definitions, Event, Id};
use crate::os::lock::SpinLock;
use crate::os::output::{Cause, say};
use crate::os::{SavedErrno, bus_error, clock};

/// For the numbers of one more record, and then the counters and the exit record.
const KEPT_FREE: usize = 3 * MAX_PLAIN_RECORD;
const ENDED: usize = usize::MAX / 2;

pub struct Recorder {
    window: Window,
    /// A record fits if the window has more room than this and its text. Never, after the end.
    kept_free: usize,
    /// When to make sure again that a truncated file would not end the host.
    guard_due: u64,
    defined: DefinedIds,
    /// Changes whenever definitions are forgotten.
    epoch: u64,
    slots: FileSlots,
    summariser: SpinLock<Summariser>,
    has_told_of_gap: bool,
    /// Threads have written this window in parallel, so they need not wait for the next one's chores.
    is_shared: bool,
    has_chores: bool,
    stop: Option<Stop>,
    dropped: u64,
}

// SAFETY: a shared reference only reads, but for chores, which have their own locks.
unsafe impl Sync for Recorder {}

impl Recorder {
    /// `limit` is the most that the file may hold, and at least [`Layout::SMALLEST_LIMIT`].
    pub fn create(path: &Path, limit: u64, parent: u32) -> io::Result<Result<Self, Occupant>> {
        let defined = DefinedIds::new().ok_or(io::Error::from_raw_os_error(libc::ENOMEM))?;
        let file = match RecordingFile::create(path)? {
            Ok(file) => file,
            Err(occupant) => return Ok(Err(occupant)),
        };
        let layout = Layout::for_limit(limit);
        let header = Header {
            process: std::process::id(),
            parent,
            start: clock::now(),
            unix_start: clock::unix_now(),
            layout: Some(layout),
            ..Header::default()
        };
        let (slots, window) = FileSlots::new(file, header, layout)?;
        Ok(Ok(Self {
            window,
            kept_free: KEPT_FREE,
            guard_due: 0,
            defined,
            epoch: 0,
            slots,
            summariser: SpinLock::new(Summariser::new(layout)),
            has_told_of_gap: false,
            is_shared: false,
            has_chores: false,
            stop: None,
            dropped: 0,
        }))
    }

    pub fn dropped(&self) -> u64 {
        self.dropped
    }

    /// Whether events are only counted from now on.
    #[inline(always)]
    pub fn has_stopped(&self) -> bool {
        self.kept_free == ENDED
    }

    pub fn count_dropped(&mut self, events: u64) {
        bus_error::stand_guard(clock::now());
        self.dropped += events;
        self.slots.note_losses(self.stop, self.dropped);
    }

    /// Whether a record may use `id` as things stand. It may always free a block.
    #[inline(always)]
    pub fn is_defined(&self, id: Id) -> bool {
        self.defined.contains(id)
    }

    /// The id has given way, and will mean something else when it is next used.
    pub fn undefine(&mut self, id: Id) {
        self.defined.set(id, false);
    }

    /// The zeroed room that is left in the window, for others to write in.
    pub fn spare(&mut self) -> &mut [u8] {
        let length = self.window.room().saturating_sub(self.kept_free);
        &mut self.window.spare()[..length]
    }

    /// Gives all of [`Self::spare`] to a section.
    ///
    /// # Safety
    /// The recorder is not used mutably again before [`Self::close_section`].
    pub unsafe fn open_section(&mut self, time: u64) -> Option<Section> {
        // SAFETY: so the window stays as it is.
        let section = unsafe { Section::open(self.spare(), time) }?;
        self.window.advance(section.capacity());
        Some(section)
    }

    pub fn has_chores(&self) -> bool {
        self.has_chores
    }

    /// What a new window leaves to one of the threads that share a section, while the others write.
    pub fn do_chores(&self) {
        self.slots.get_ready();
        if let Some(mut summariser) = self.summariser.try_lock() {
            summariser.catch_up(&self.slots, self.window.number());
        }
    }

    /// With no section, the `events` are missed.
    pub fn close_section(&mut self, section: Option<Section>, events: u64, made_a_peak: bool) {
        if made_a_peak {
            self.summariser.get_mut().below_peaks_from = self.window.number() + 1;
        }
        match section {
            Some(section) => {
                let capacity = section.capacity();
                (self.is_shared, self.has_chores) = (true, false);
                section.close(|used| self.window.retreat(capacity - used));
            }
            None => self.count_dropped(events),
        }
    }

    /// Moves to a new window unless [`Self::spare`] has `bytes`. It may have fewer even then.
    pub fn reserve(&mut self, bytes: usize) {
        let _errno = SavedErrno::save();
        bus_error::stand_guard(clock::now());
        self.make_room(bytes.min(self.longest_text()), true);
    }

    #[inline(always)]
    pub fn write(&mut self, time: u64, event: Event, names: &impl Definitions) {
        if let Event::Thread { .. } = event {
            bus_error::stand_guard(time);
        }
        let is_usual = event.defines().is_none() && !matches!(event, Event::OutOfMemory { .. });
        if is_usual
            && self.fits(event.text_length())
            && time < self.guard_due
            && self.defined.cover(event)
        {
            self.window.append(time, event);
        } else {
            self.write_with_care(time, event, names);
        }
    }

    #[inline(always)]
    fn fits(&self, text_length: usize) -> bool {
        self.window.room() > self.kept_free + text_length
    }

    #[cold]
    #[inline(never)]
    fn write_with_care(&mut self, time: u64, event: Event, names: &dyn Definitions) {
        let _errno = SavedErrno::save();
        self.guard_due = bus_error::stand_guard(time);
        if let Event::OutOfMemory { .. } = event {
            self.slots.note_out_of_memory();
        }
        let epoch = self.epoch;
        let mut written = self.try_write(time, event, names, true);
        if written.is_none() && self.epoch != epoch {
            written = self.try_write(time, event, names, false);
        }
        if written.is_none() {
            // Definitions and thread changes only serve other events.
            self.dropped += u64::from(!event.is_bookkeeping());
            self.slots.note_losses(self.stop, self.dropped);
        }
    }

    /// Fails if the recording ends, or if a new epoch begins and definitions may be missing again.
    fn try_write(
        &mut self,
        time: u64,
        mut event: Event,
        names: &dyn Definitions,
        may_forget: bool,
    ) -> Option<()> {
        if self.has_stopped() {
            return None;
        }
        if !self.defined.cover(event) {
            event.try_for_each_use(|id| match self.is_defined(id) {
                true => Some(()),
                false => self.try_write(time, names.definition(id)?, names, may_forget),
            })?;
        }
        if event.text_length() > self.longest_text() {
            event.cut_text(self.longest_text());
            let (kind, count) = (Anomaly::OverLimit, 1);
            self.try_write(time, Event::Anomaly { kind, count }, names, may_forget)?;
        }
        let epoch = self.epoch;
        self.make_room(event.text_length(), may_forget);
        if self.has_stopped() || self.epoch != epoch {
            return None;
        }
        self.append(time, event);
        if let Some(id) = event.defines() {
            self.defined.set(id, true);
        }
        Some(())
    }

    /// One copy of the general encoder serves all the rare paths.
    #[inline(never)]
    fn append(&mut self, time: u64, event: Event) {
        self.window.append(time, event);
    }

    /// What fits in any empty slot.
    fn longest_text(&self) -> usize {
        let taken = header::SIZE + SlotHeader::SIZE + KEPT_FREE + 1;
        MAX_TEXT.min(self.slots.layout.slot_bytes as usize - taken)
    }

    /// Ends the recording if it cannot.
    fn make_room(&mut self, text_length: usize, may_forget: bool) {
        while !self.has_stopped() && !self.fits(text_length) {
            let moved = if self.slots.was_truncated() {
                let cause = "the file was truncated or its disk failed";
                return self.stop(Stop::WriteError, cause);
            } else if self.slots.can_grow(&self.window) {
                self.slots.grow(&mut self.window)
            } else if self.slots.has_room() {
                self.move_on(may_forget)
            } else {
                let cause = self.summariser.get_mut().excuse();
                return self.stop(Stop::SizeLimit, cause);
            };
            self.has_chores = std::mem::take(&mut self.is_shared);
            if let Some(error) = moved.err().filter(|_| !self.fits(text_length)) {
                return self.stop(Stop::WriteError, Cause(&error));
            }
        }
    }

    fn move_on(&mut self, may_forget: bool) -> io::Result<()> {
        self.slots.move_on(&mut self.window, self.is_shared)?;
        let open = self.window.number();
        if may_forget && self.summariser.get_mut().plan(open) {
            self.defined.forget_all_but_pools();
            self.epoch += 1;
        }
        (self.summariser.get_mut()).work(&mut self.slots, open, self.is_shared);
        if self.slots.has_gap() && !std::mem::replace(&mut self.has_told_of_gap, true) {
            say(format_args!(
                "ACCMON_RECORD has reached its limit (ACCMON_RECORD_LIMIT): it now keeps the \
                 beginning, a summary of the middle and the newest events"
            ));
        }
        Ok(())
    }

    fn stop(&mut self, stop: Stop, cause: impl fmt::Display) {
        (self.kept_free, self.stop) = (ENDED, Some(stop));
        self.slots.note_losses(self.stop, self.dropped);
        say(format_args!(
            "ACCMON_RECORD stopped: {cause}; further events are counted as dropped"
        ));
    }

    /// Ends the file as that of a process that exited normally. Later events count as dropped.
    pub fn finish(&mut self, time: u64, counters: &Counters) {
        bus_error::stand_guard(time);
        self.kept_free = ENDED;
        for (counter, value) in counters.iter() {
            self.append(time, Event::CounterIs { counter, value });
        }
        self.append(time, Event::Exit {});
        let was_truncated = self.slots.was_truncated();
        self.slots.close(&mut self.window);
        if was_truncated && self.stop.is_none() {
            say(format_args!(
                "ACCMON_RECORD is lost: the file was truncated or its disk failed"
            ));
        }
        if self.dropped > 0 {
            say(format_args!("ACCMON_RECORD lacks {} events", self.dropped));
        }
    }
}
