//! Events as bytes: a tag, the time since the previous record, and the fields.
//!
//! Numbers are LEB128. An address is the zigzag-coded difference from the previous one. Text is a
//! length and UTF-8.

use std::sync::atomic::{Ordering, compiler_fence};

use crate::model::{Address, Event, FieldReader, FieldWriter, limits};
use crate::os::memory::prefetch;

/// Escaping can make a name four times as long.
pub const MAX_TEXT: usize = 4 * limits::NAME_BYTES;
/// Of a record that has no text.
pub const MAX_PLAIN_RECORD: usize = 128;
const _: () = assert!(10 * (1 + Event::MOST_FIELDS) < MAX_PLAIN_RECORD);
pub const MAX_RECORD: usize = MAX_PLAIN_RECORD + MAX_TEXT;
/// Every id in a file is below this.
pub const MOST_IDS: usize = 1 << 21;
const _: () = assert!(2 * limits::NAMES < MOST_IDS && 2 * limits::HOLDERS < MOST_IDS);

/// The state that one record leaves for the next. A stream has one at each end.
#[derive(Clone, Copy, Debug)]
pub struct Codec {
    time: u64,
    address: u64,
}

/// Writes through a pointer: checking each byte would double the cost of a record.
struct Writer<'a> {
    /// Has room for the rest of the event that is being written.
    next: *mut u8,
    address: &'a mut u64,
}

impl Writer<'_> {
    #[inline(always)]
    fn put(&mut self, bytes: &[u8]) {
        // SAFETY: `encode` has checked that there is room for the whole event.
        unsafe {
            self.next
                .copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
            self.next = self.next.add(bytes.len());
        }
    }
}

impl FieldWriter for Writer<'_> {
    #[inline(always)]
    fn number(&mut self, mut number: u64) {
        while number >= 0x80 {
            self.put(&[number as u8 | 0x80]);
            number >>= 7;
        }
        self.put(&[number as u8]);
    }

    #[inline(always)]
    fn address(&mut self, Address(address): Address) {
        let step = address.wrapping_sub(std::mem::replace(self.address, address)) as i64;
        self.number((step << 1 ^ step >> 63) as u64);
    }

    fn text(&mut self, text: &str) {
        self.number(text.len() as u64);
        self.put(text.as_bytes());
    }
}

struct RecordFields<'a> {
    bytes: &'a [u8],
    address: u64,
}

impl<'a> FieldReader<'a> for RecordFields<'a> {
    #[inline(always)]
    fn number(&mut self) -> Option<u64> {
        let mut number = 0;
        let mut shift = 0;
        while shift < 64 {
            let byte = *self.bytes.split_off_first()?;
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(number);
            }
            shift += 7;
        }
        None
    }

    #[inline(always)]
    fn address(&mut self) -> Option<Address> {
        let zigzag = self.number()?;
        let step = zigzag >> 1 ^ (zigzag & 1).wrapping_neg();
        self.address = self.address.wrapping_add(step);
        Some(Address(self.address))
    }

    fn text(&mut self) -> Option<&'a str> {
        let length = self.number().filter(|&length| length <= MAX_TEXT as u64)?;
        str::from_utf8(self.bytes.split_off(..length as usize)?).ok()
    }
}

impl Codec {
    pub const fn starting_at(time: u64) -> Self {
        Self { time, address: 0 }
    }

    /// The time of the latest record.
    pub fn time(&self) -> u64 {
        self.time
    }

    /// Writes one record at the start of `bytes`, and returns its length. There must be room for
    /// `MAX_PLAIN_RECORD` and the event's text.
    ///
    /// The tag is stored last. So in zeroed memory, a record that a signal cut short does not exist.
    #[inline(always)]
    pub fn encode(&mut self, time: u64, event: Event, bytes: &mut [u8]) -> usize {
        let start = bytes[..MAX_PLAIN_RECORD + event.text_length()].as_mut_ptr();
        // The next hook's atomic add would otherwise wait for these stores to miss.
        prefetch(start.wrapping_add(512));
        let mut writer = Writer {
            next: start.wrapping_add(1),
            address: &mut self.address,
        };
        let step = time.saturating_sub(self.time);
        self.time += step;
        writer.number(step);
        let tag = event.write(&mut writer);
        let length = writer.next.addr() - start.addr();
        compiler_fence(Ordering::Release);
        bytes[0] = tag;
        length
    }

    /// The time of the record that `bytes` begins with.
    #[inline(always)]
    pub fn next_time(&self, bytes: &[u8]) -> Option<u64> {
        let (_, bytes) = bytes.split_first().filter(|(tag, _)| **tag != 0)?;
        self.time
            .checked_add(RecordFields { bytes, address: 0 }.number()?)
    }

    /// Takes one record off the front of `bytes`. If there is no whole, valid one, nothing changes.
    #[inline(never)]
    pub fn decode<'a>(&mut self, bytes: &mut &'a [u8]) -> Option<Event<'a>> {
        self.decode_tagged(*bytes.first()?, bytes)
    }

    /// [`Self::decode`] for a record with this tag. With a constant, the event stays in registers.
    #[inline(always)]
    pub fn decode_tagged<'a>(&mut self, tag: u8, bytes: &mut &'a [u8]) -> Option<Event<'a>> {
        let mut reader = RecordFields {
            bytes: bytes.strip_prefix(&[tag])?,
            address: self.address,
        };
        let time = self.time.checked_add(reader.number()?)?;
        let event = Event::read(tag, &mut reader)?;
        (self.time, self.address, *bytes) = (time, reader.address, reader.bytes);
        Some(event)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Counter, HolderId};

    #[test]
    fn records_come_back_and_no_prefix_of_one_decodes() {
        let alloc = |address, bytes| Event::Alloc {
            holder: HolderId(300),
            address: Address(address),
            bytes,
            key: u64::MAX,
            counted: Some(Counter::AllocatedRemote),
        };
        let counter = Counter::Evictions;
        let (mut encoder, mut decoder) = (Codec::starting_at(5), Codec::starting_at(5));
        for (time, event) in [
            (5, alloc(u64::MAX, 0)),
            (900, alloc(0, i64::MAX as u64)),
            (901, alloc(1 << 63, 128)),
            (902, Event::Mark { name: "é" }),
            (u64::MAX, Event::CounterIs { counter, value: -1 }),
        ] {
            let mut buffer = [0; MAX_RECORD];
            let length = encoder.encode(time, event, &mut buffer);
            (0..length).for_each(|cut| assert_eq!(decoder.decode(&mut &buffer[..cut]), None));
            let mut rest = &buffer[..length];
            assert_eq!(decoder.decode(&mut rest), Some(event));
            assert_eq!((decoder.time(), rest.len()), (time, 0));
        }
    }
}
