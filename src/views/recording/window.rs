//! The slot that is being filled with events. It is mapped, so each record is in the kernel's hands
//! as soon as it is written, with no system call, buffer or thread.

use std::io;

use super::codec::Codec;
use super::file::RecordingFile;
use super::layout::{Content, SlotHeader};
use crate::model::Event;
use crate::os::bus_error::{self, Range};
use crate::os::memory::{Pages, page_size};

pub struct Window {
    pages: Pages<u8>,
    /// Where in the file `pages` begins.
    offset: u64,
    /// Where in `pages` the records begin, and where the next one goes.
    first: usize,
    position: usize,
    codec: Codec,
    header: SlotHeader,
}

impl Window {
    /// Begins a slot at `start`. `pages` are the mapping of its place, which holds only zeros.
    pub fn open(
        file: &RecordingFile,
        (start, pages): (u64, Pages<u8>),
        number: u64,
        time: u64,
    ) -> io::Result<Self> {
        let header = SlotHeader {
            number,
            content: Content::Events,
            time,
            length: 0,
            crc: None,
        };
        file.write(start, &header.to_bytes())?;
        let offset = start - start % page_size() as u64;
        let first = (start - offset) as usize + SlotHeader::SIZE;
        Ok(Self {
            pages,
            offset,
            first,
            position: first,
            codec: Codec::starting_at(time),
            header,
        })
    }

    /// Must be called before anything is stored in the window.
    pub fn protect(&self) {
        bus_error::protect(Range::Window, &*self.pages);
    }

    pub fn grow(&mut self, file: &RecordingFile, end: u64) -> io::Result<()> {
        self.pages = file.map(self.offset..end)?;
        self.protect();
        Ok(())
    }

    pub fn number(&self) -> u64 {
        self.header.number
    }

    pub fn time(&self) -> u64 {
        self.codec.time()
    }

    /// Where in the file the records end.
    pub fn written_to(&self) -> u64 {
        self.offset + self.position as u64
    }

    /// Where in the file the window ends.
    pub fn end(&self) -> u64 {
        self.offset + self.pages.len() as u64
    }

    #[inline(always)]
    pub fn room(&self) -> usize {
        self.pages.len() - self.position
    }

    #[inline(always)]
    pub fn spare(&mut self) -> &mut [u8] {
        &mut self.pages[self.position..]
    }

    #[inline(always)]
    pub fn append(&mut self, time: u64, event: Event) {
        let length = (self.codec).encode(time, event, &mut self.pages[self.position..]);
        self.advance(length);
    }

    /// The length in the header is how a reader tells a lost end from a killed process.
    #[inline(always)]
    pub fn advance(&mut self, bytes: usize) {
        self.position += bytes;
        let length = (self.position - self.first) as u32;
        let field = self.first - SlotHeader::SIZE + SlotHeader::LENGTH_AT;
        // SAFETY: the slot's header is in the mapping, at a multiple of 8. One store cannot be torn.
        unsafe {
            (self.pages.as_mut_ptr().add(field).cast::<u32>()).write_volatile(length.to_le())
        };
    }

    /// Takes back room that was never written in.
    pub fn retreat(&mut self, bytes: usize) {
        self.position -= bytes;
        self.advance(0);
    }

    pub fn seal(&mut self) {
        let sealed = self.header.sealing(&self.pages[self.first..self.position]);
        sealed.store_seal(&mut self.pages[self.first - SlotHeader::SIZE..]);
    }
}
