//! The events of one window, in order. The summary, the Tracy view and the command read through this.

use super::codec::Codec;
use super::sections::SectionReader;
use crate::model::{Event, Tag};

/// Every call must be given the same window: all that follows a slot's header.
pub struct WindowDecoder {
    codec: Codec,
    position: usize,
    time: u64,
    section: SectionReader,
    /// While a section is being read, where it ends. `position` is then its start.
    section_end: Option<usize>,
    /// The section at `position` has a bad record, so nothing more is read.
    is_malformed: bool,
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
            is_malformed: false,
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
        (self.position, self.section_end, self.is_malformed) = (0, None, false);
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
    #[inline(never)]
    pub fn decode<'a>(&mut self, window: &'a [u8]) -> Option<Event<'a>> {
        let common = self.visit_if_common(window, |_, event| event);
        common.or_else(|| self.decode_outside_sections(window, Codec::decode))
    }

    /// Gives the next event and its time to `visit`, if it is an Alloc, a Free or a Thread.
    ///
    /// Those are nearly all events. `visit` is compiled for each, and so is rid of the others' branches.
    #[inline(always)]
    pub fn visit_if_common<'a, T>(
        &mut self,
        window: &'a [u8],
        visit: impl FnOnce(u64, Event<'a>) -> T,
    ) -> Option<T> {
        macro_rules! visit {
            ($tag:ident) => {{
                let event = self.decode_common(Tag::$tag, window)?;
                Some(visit(self.time, event))
            }};
        }
        match self.next_common_tag(window)? {
            Tag::Alloc => visit!(Alloc),
            Tag::Free => visit!(Free),
            _ => visit!(Thread),
        }
    }

    /// The section that the next event is in, if it is in one.
    #[inline(always)]
    pub fn section(&mut self, window: &[u8]) -> Option<&mut SectionReader> {
        self.is_in_section(window)?.then_some(&mut self.section)
    }

    #[inline(always)]
    fn next_common_tag(&mut self, window: &[u8]) -> Option<Tag> {
        if self.is_in_section(window)? {
            return self.section.next_tag(window);
        }
        let first = *window.get(self.position)?;
        let common = [Tag::Alloc, Tag::Free, Tag::Thread];
        common.into_iter().find(|&tag| tag as u8 == first)
    }

    #[inline(always)]
    fn decode_common<'a>(&mut self, tag: Tag, window: &'a [u8]) -> Option<Event<'a>> {
        let Some(time) = self.section.next_time() else {
            return self.decode_outside_sections(
                window,
                #[inline(always)]
                |codec, rest| codec.decode_tagged(tag as u8, rest),
            );
        };
        self.time = time;
        let event = self.section.decode(tag, window);
        if event.is_none() {
            self.is_malformed = true;
        }
        event
    }

    #[inline(always)]
    fn decode_outside_sections<'a>(
        &mut self,
        window: &'a [u8],
        decode: impl FnOnce(&mut Codec, &mut &'a [u8]) -> Option<Event<'a>>,
    ) -> Option<Event<'a>> {
        let mut rest = window.get(self.position..)?;
        let event = decode(&mut self.codec, &mut rest)?;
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
        if self.is_malformed {
            return None;
        }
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
}
