//! The events of one window, in order. The summary and the command both read through this.

use super::codec::Codec;
use crate::model::Event;

/// Every call must be given the same window: all that follows a slot's header.
pub struct WindowDecoder {
    codec: Codec,
    position: usize,
}

impl WindowDecoder {
    pub fn new(codec: Codec) -> Self {
        Self { codec, position: 0 }
    }

    /// The time of the latest event.
    #[inline(always)]
    pub fn time(&self) -> u64 {
        self.codec.time()
    }

    /// How much of the window has been read.
    pub fn position(&self) -> usize {
        self.position
    }

    /// The time of the next event, if there is one.
    #[inline(always)]
    pub fn next_time(&mut self, window: &[u8]) -> Option<u64> {
        self.codec.next_time(window.get(self.position..)?)
    }

    /// `None` where the records end, or are malformed.
    #[inline(always)]
    pub fn decode<'a>(&mut self, window: &'a [u8]) -> Option<Event<'a>> {
        let mut rest = window.get(self.position..)?;
        let event = self.codec.decode(&mut rest)?;
        self.position = window.len() - rest.len();
        Some(event)
    }
}
