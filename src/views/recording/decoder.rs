//! The events of one window, in order. The summary, the Tracy view and the command read through this.

use super::codec::Codec;
use super::sections::SectionReader;
use crate::model::Event;

/// Every call must be given the same window: all that follows a slot's header.
pub struct WindowDecoder {
    codec: Codec,
    position: usize,
    time: u64,
    section: SectionReader,
    /// While a section is being read, where it ends. `position` is then its start.
    section_end: Option<usize>,
    horizon: u64,
}

impl WindowDecoder {
    pub fn new(codec: Codec) -> Self {
        Self {
            codec,
            position: 0,
            time: codec.time(),
            section: SectionReader::default(),
            section_end: None,
            horizon: u64::MAX,
        }
    }

    /// For a window that was copied while threads wrote in it, beginning at `time`. Of their later
    /// events it may have a free without its allocation, so those are left out.
    #[must_use]
    pub fn copied_at(self, time: u64) -> Self {
        Self {
            horizon: time,
            ..self
        }
    }

    /// Goes on to another window of the same stream.
    pub fn rewind(&mut self) {
        self.position = 0;
    }

    /// The time of the latest event.
    #[inline(always)]
    pub fn time(&self) -> u64 {
        self.time
    }

    /// How much of the window has been read.
    pub fn position(&self) -> usize {
        self.position
    }

    /// The time of the next event, if there is one.
    #[inline(always)]
    pub fn next_time(&mut self, window: &[u8]) -> Option<u64> {
        match self.is_in_section(window)? {
            true => self.section.next_time(),
            false => self.codec.next_time(window.get(self.position..)?),
        }
    }

    /// `None` where the records end, or are malformed.
    #[inline(always)]
    pub fn decode<'a>(&mut self, window: &'a [u8]) -> Option<Event<'a>> {
        if self.is_in_section(window)? {
            return self.decode_in_section(window);
        }
        let mut rest = window.get(self.position..)?;
        let event = self.codec.decode(&mut rest)?;
        (self.position, self.time) = (window.len() - rest.len(), self.codec.time());
        Some(event)
    }

    /// Whether the next event is a section's.
    #[inline(always)]
    fn is_in_section(&mut self, window: &[u8]) -> Option<bool> {
        match SectionReader::is_tag(*window.get(self.position)?) {
            true if self.section.next_time().is_some() => Some(true),
            true => self.move_among_sections(window),
            false => Some(false),
        }
    }

    #[cold]
    fn move_among_sections(&mut self, window: &[u8]) -> Option<bool> {
        loop {
            self.position = self.section_end.take().unwrap_or(self.position);
            if !SectionReader::is_tag(*window.get(self.position)?) {
                return Some(false);
            }
            self.section_end = Some(self.section.begin(window, self.position, self.horizon)?);
            if self.section.next_time().is_some() {
                return Some(true);
            }
        }
    }

    #[inline(never)]
    fn decode_in_section<'a>(&mut self, window: &'a [u8]) -> Option<Event<'a>> {
        self.time = self.section.next_time()?;
        let event = self.section.decode(window);
        self.section_end.take_if(|_| event.is_none());
        event
    }
}
