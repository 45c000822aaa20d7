//! The slots of the file that is being written.
//!
//! A slot is made ready first, and then one store to the file's header makes it the newest. Readers
//! ignore the place of the next slot, so a kill at any instant leaves a whole file.

use std::io;

use portable_atomic::{AtomicU64, Ordering};

use super::file::RecordingFile;
use super::header::{self, Header, Stop};
use super::layout::{Layout, SlotHeader};
use super::window::Window;
use crate::os::bus_error::{self, Range};
use crate::os::lock::SpinLock;
use crate::os::memory::Pages;

pub struct FileSlots {
    pub layout: Layout,
    file: RecordingFile,
    header: Pages<u8>,
    newest: u64,
    /// The slots before this are kept ones, or are in a summary that is whole in the file.
    needed_from: u64,
    aside: SpinLock<Aside>,
}

/// Lets the mapping and unmapping be done while other threads write.
#[derive(Default)]
struct Aside {
    /// The place of the slot after the newest, zeroed and mapped.
    next: Option<Pages<u8>>,
    sealed: Option<Window>,
}

impl FileSlots {
    /// The first window is small, since most processes record little.
    pub fn new(file: RecordingFile, header: Header, layout: Layout) -> io::Result<(Self, Window)> {
        file.extend(Layout::SMALLEST_LIMIT)?;
        let place = header::SIZE as u64..Layout::SMALLEST_LIMIT;
        let window = Window::open(&file, (place.start, file.map(place)?), 0, header.start)?;
        file.write(0, &header.to_bytes())?;
        let slots = Self {
            layout,
            header: file.map(0..header::SIZE as u64)?,
            file,
            newest: 0,
            needed_from: layout.kept.into(),
            aside: SpinLock::new(Aside::default()),
        };
        bus_error::protect(Range::Header, &*slots.header);
        window.protect();
        Ok((slots, window))
    }

    /// Whether another slot can be begun without overwriting one that is needed.
    pub fn has_room(&self) -> bool {
        self.layout.reused() > 0 && self.layout.oldest(self.newest + 1) <= self.needed_from
    }

    /// Whether half of the slots that are used in turn could be begun.
    pub fn is_half_free(&self) -> bool {
        self.newest < self.needed_from + self.layout.reused() / 2
    }

    pub fn has_gap(&self) -> bool {
        self.layout.oldest(self.newest) > u64::from(self.layout.kept)
    }

    pub fn was_truncated(&self) -> bool {
        bus_error::has_struck() || self.file.has_shrunk()
    }

    pub fn can_grow(&self, window: &Window) -> bool {
        window.end() < self.layout.place(window.number()).end
    }

    /// Takes as much more of the window's slot as can be had, even if it returns an error.
    pub fn grow(&mut self, window: &mut Window) -> io::Result<()> {
        let end = (8 * window.end()).min(self.layout.place(window.number()).end);
        let extended = self.file.extend(end);
        let end = end.min(self.file.length());
        if end > window.end() {
            window.grow(&self.file, end)?;
        }
        extended
    }

    fn map_next(&self) -> io::Result<Pages<u8>> {
        let place = self.layout.place(self.newest + 1);
        self.file.write_zeros(place.clone())?;
        self.file.map(place)
    }

    /// Does ahead of time what it can of [`Self::move_on`], which will meet any error again.
    pub fn get_ready(&self) {
        if let Some(mut aside) = self.aside.try_lock() {
            aside.sealed = None;
            if aside.next.is_none() && self.has_room() && !self.was_truncated() {
                aside.next = self.map_next().ok();
            }
        }
    }

    /// Seals `window`, and puts a new one in its place. After an error it is still open.
    /// If `is_shared`, [`Self::get_ready`] is expected soon.
    pub fn move_on(&mut self, window: &mut Window, is_shared: bool) -> io::Result<()> {
        let number = self.newest + 1;
        let pages = (self.aside.get_mut().next.take()).map_or_else(|| self.map_next(), Ok)?;
        let start = self.layout.place(number).start;
        let next = Window::open(&self.file, (start, pages), number, window.time())?;
        window.seal();
        let sealed = std::mem::replace(window, next);
        window.protect();
        self.set_newest(number);
        self.aside.get_mut().sealed = is_shared.then_some(sealed);
        Ok(())
    }

    /// Adds a sealed slot, whatever the number in `header`.
    pub fn add(&mut self, mut header: SlotHeader, records: &[u8]) -> io::Result<()> {
        (header.number, self.aside.get_mut().next) = (self.newest + 1, None);
        let place = self.layout.place(header.number);
        self.file.extend(place.end)?;
        (self.file).write(place.start, &header.sealing(records).to_bytes())?;
        (self.file).write(place.start + SlotHeader::SIZE as u64, records)?;
        self.set_newest(header.number);
        Ok(())
    }

    /// Lets the slots before `number` be overwritten.
    pub fn release_before(&mut self, number: u64) {
        self.needed_from = number;
    }

    /// Reads a sealed slot, into a buffer of a slot's size. `None` if it is not as it was written.
    pub fn read<'a>(&self, number: u64, buffer: &'a mut [u8]) -> Option<(SlotHeader, &'a [u8])> {
        let place = self.layout.place(number);
        let bytes = buffer.get_mut(..(place.end - place.start) as usize)?;
        self.file.read(place.start, bytes).ok()?;
        let header = SlotHeader::parse(bytes).filter(|header| header.number == number)?;
        let records = bytes[SlotHeader::SIZE..].get(..header.length as usize)?;
        (header.crc == Some(header.checksum(records))).then_some((header, records))
    }

    /// Asks for a slot that may have been written months ago.
    pub fn read_ahead(&self, number: u64) {
        if number < self.newest {
            self.file.read_ahead(self.layout.place(number));
        }
    }

    fn store(&mut self, at: usize, value: u64) {
        // SAFETY: the field is in the mapping, at a multiple of 8.
        let field = unsafe { AtomicU64::from_ptr(self.header[at..at + 8].as_mut_ptr().cast()) };
        field.store(value.to_le(), Ordering::Release);
    }

    fn set_newest(&mut self, number: u64) {
        self.newest = number;
        self.store(header::NEWEST_AT, number);
    }

    pub fn note_losses(&mut self, stop: Option<Stop>, dropped: u64) {
        self.header[header::STOP_AT] = stop.map_or(0, |stop| stop as u8);
        self.store(header::DROPPED_AT, dropped);
    }

    pub fn note_out_of_memory(&mut self) {
        self.header[header::OUT_OF_MEMORY_AT] = 1;
    }

    /// Seals the last window, and cuts off the zeros after it if nothing else follows.
    pub fn close(&mut self, window: &mut Window) {
        window.seal();
        self.header[header::EXITED_AT] = 1;
        let is_last = window.number() == self.newest && self.newest < u64::from(self.layout.slots);
        if is_last && !self.was_truncated() {
            // Zeros that cannot be cut off are harmless to readers.
            _ = self.file.truncate(window.written_to());
        }
    }
}

impl Drop for FileSlots {
    fn drop(&mut self) {
        bus_error::forget();
    }
}
