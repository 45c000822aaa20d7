//! Stretches of a stream that many threads write at once.
//!
//! A section is a header and then *pieces*, each of which one core fills with ordinary records.
//! Merged by time, they are in an order in which the ledger could have seen them one by one.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::sync::atomic::compiler_fence;

use portable_atomic::{AtomicUsize, Ordering};

use super::codec::{Codec, MAX_PLAIN_RECORD};
use crate::model::{Event, Tag};
use crate::os::lock::Padded;

/// An open section runs to the end of what has been written.
const OPEN: u8 = 250;
const CLOSED: u8 = 251;
const PIECE: u8 = 252;

const HEADER: usize = 16;
const UNITS_AT: usize = 4;
const TIME_AT: usize = 8;
/// Pieces are multiples of this, so a reader can step over one that was taken but never begun.
const UNIT: usize = 512;
/// A core's pieces double up to this, so that a short section wastes little.
const MOST_UNITS: usize = 8;
const PIECE_HEADER: usize = 2;
/// For a change of thread, an event, and the zero that ends a piece.
const ROOM_TO_WRITE: usize = 24 + MAX_PLAIN_RECORD;

/// A section that is being written.
pub struct Section {
    start: *mut u8,
    units: usize,
    pub time: u64,
    units_taken: Padded<AtomicUsize>,
}

// SAFETY: a shared section gives each piece of its memory to one taker.
unsafe impl Sync for Section {}
// SAFETY: the memory belongs to no thread.
unsafe impl Send for Section {}

impl Section {
    /// Less room than this is not worth a section.
    pub const SMALLEST: usize = HEADER + 4 * UNIT;

    /// # Safety
    /// Nothing else touches or frees `room` until the section is closed.
    pub unsafe fn open(room: &mut [u8], time: u64) -> Option<Self> {
        let units = (room.len() >= Self::SMALLEST).then(|| (room.len() - HEADER) / UNIT)?;
        room[..TIME_AT].copy_from_slice(&u64::from(OPEN).to_le_bytes());
        room[TIME_AT..HEADER].copy_from_slice(&time.to_le_bytes());
        Some(Self {
            start: room.as_mut_ptr(),
            units,
            time,
            units_taken: Padded(AtomicUsize::new(0)),
        })
    }

    /// The bytes that it may come to fill.
    pub fn capacity(&self) -> usize {
        HEADER + self.units * UNIT
    }

    /// Every piece has been finished. `shorten` is told the length, and must make that the end of
    /// what has been written.
    pub fn close(self, shorten: impl FnOnce(usize)) {
        let units = self.units_taken.0.into_inner().min(self.units);
        // SAFETY: the header is ours until we return.
        unsafe { (self.start.add(UNITS_AT).cast::<[u8; 4]>()).write((units as u32).to_le_bytes()) };
        shorten(HEADER + units * UNIT);
        // A process that is killed before this leaves an open section that ends in the right place.
        compiler_fence(Ordering::SeqCst);
        // SAFETY: as above.
        unsafe { self.start.write(CLOSED) };
    }
}

/// What one core has of a section.
pub struct Piece {
    next: *mut u8,
    room: usize,
    units: usize,
    codec: Codec,
    thread: u32,
}

// SAFETY: the memory belongs to no thread.
unsafe impl Send for Piece {}

impl Piece {
    pub const NONE: Self = Self {
        next: std::ptr::null_mut(),
        room: 0,
        units: 0,
        codec: Codec::starting_at(0),
        thread: 0,
    };

    /// Makes room for one event without text. False if the section is full.
    #[inline(always)]
    pub fn make_room(&mut self, section: &Section) -> bool {
        self.room >= ROOM_TO_WRITE || self.move_on(section)
    }

    #[cold]
    fn move_on(&mut self, section: &Section) -> bool {
        let wanted = (2 * self.units).clamp(1, MOST_UNITS);
        // SAFETY: the section is open, since we have it.
        unsafe { self.finish() };
        let first = section.units_taken.0.fetch_add(wanted, Ordering::Relaxed);
        let units = section.units.saturating_sub(first).min(wanted);
        if units > 0 {
            // SAFETY: these units are inside the section, and the counter gave them to us alone.
            let next = unsafe {
                let start = section.start.add(HEADER + first * UNIT);
                start.cast::<[u8; 2]>().write([PIECE, units as u8]);
                start.add(PIECE_HEADER)
            };
            *self = Self {
                next,
                room: units * UNIT - PIECE_HEADER,
                units,
                codec: Codec::starting_at(section.time),
                thread: 0,
            };
        }
        units > 0
    }

    /// # Safety
    /// [`Self::make_room`] has just succeeded, and its section is still open.
    #[inline(always)]
    pub unsafe fn write(&mut self, time: u64, thread: u32, event: Event) {
        // SAFETY: the rest of the piece is ours.
        let room = unsafe { std::slice::from_raw_parts_mut(self.next, self.room) };
        let mut length = 0;
        if std::mem::replace(&mut self.thread, thread) != thread {
            length = self.codec.encode(time, Event::Thread { id: thread }, room);
        }
        length += self.codec.encode(time, event, &mut room[length..]);
        (self.next, self.room) = (self.next.wrapping_add(length), self.room - length);
    }

    /// Marks the end of the records, for memory that was not zeros.
    ///
    /// # Safety
    /// Its section, if it has one, is still open.
    pub unsafe fn finish(&mut self) {
        if self.room > 0 {
            // SAFETY: the rest of the piece is ours.
            unsafe { self.next.write(0) };
        }
        *self = Self::NONE;
    }
}

struct PieceReader {
    position: usize,
    end: usize,
    codec: Codec,
    thread: u32,
}

impl PieceReader {
    #[inline(always)]
    fn decode<'a>(&mut self, tag: Tag, stream: &'a [u8]) -> Option<Event<'a>> {
        let mut rest = stream.get(self.position..self.end)?;
        let event = self.codec.decode_tagged(tag as u8, &mut rest)?;
        self.position = self.end - rest.len();
        Some(event)
    }

    /// The time of its next event, having read any change of thread before that.
    #[inline(always)]
    fn next_time(&mut self, stream: &[u8]) -> Option<u64> {
        if stream.get(self.position) == Some(&(Tag::Thread as u8))
            && let Event::Thread { id } = self.decode(Tag::Thread, stream)?
        {
            self.thread = id;
        }
        self.codec.next_time(stream.get(self.position..self.end)?)
    }
}

/// The time of a piece's next event, and then the piece: one number, which compares without a branch.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Turn(u128);

impl Turn {
    #[inline(always)]
    fn new(time: u64, piece: usize) -> Self {
        Self(u128::from(time) << 64 | piece as u128)
    }

    #[inline(always)]
    fn time(self) -> u64 {
        (self.0 >> 64) as u64
    }

    #[inline(always)]
    fn piece(self) -> usize {
        self.0 as usize
    }
}

/// The events of one section, in order. Every call must be given the same stream.
#[derive(Default)]
pub struct SectionReader {
    pieces: Vec<PieceReader>,
    begun: BinaryHeap<Reverse<Turn>>,
    /// The pieces that have not been begun, latest first.
    waiting: Vec<Turn>,
    thread: Option<u32>,
    horizon: u64,
}

impl SectionReader {
    #[inline(always)]
    pub fn is_tag(byte: u8) -> bool {
        matches!(byte, OPEN | CLOSED)
    }

    /// Starts on the section at `start`, and gives its end. If it is open, events after `horizon`
    /// are left out. `None` if it is malformed, or there is no memory.
    pub fn begin(&mut self, stream: &[u8], start: usize, horizon: u64) -> Option<usize> {
        let header = stream.get(start..)?.first_chunk::<HEADER>()?;
        let units = u32::from_le_bytes(*header[UNITS_AT..].first_chunk()?) as usize;
        let time = u64::from_le_bytes(*header[TIME_AT..].first_chunk()?);
        let (end, horizon) = match header[0] {
            OPEN => (stream.len(), horizon),
            _ => (start + HEADER + units * UNIT, u64::MAX),
        };
        (self.thread, self.horizon) = (None, horizon);
        self.pieces.clear();
        let most_pieces = stream.get(start..end)?.len() / UNIT;
        self.pieces.try_reserve(most_pieces).ok()?;
        self.waiting.try_reserve(most_pieces).ok()?;
        self.begun.try_reserve(most_pieces).ok()?;
        let mut at = start + HEADER;
        while at + UNIT <= end {
            let length = match stream[at..at + PIECE_HEADER] {
                [0, _] => UNIT,
                [PIECE, units @ 1..=u8::MAX] if at + usize::from(units) * UNIT <= end => {
                    let length = usize::from(units) * UNIT;
                    let mut piece = PieceReader {
                        position: at + PIECE_HEADER,
                        end: at + length,
                        codec: Codec::starting_at(time),
                        thread: 0,
                    };
                    let first = piece.next_time(stream);
                    (self.waiting).extend(first.map(|time| Turn::new(time, self.pieces.len())));
                    self.pieces.push(piece);
                    length
                }
                _ => return self.fail(),
            };
            at += length;
        }
        self.waiting.sort_unstable_by_key(|&first| Reverse(first));
        self.begin_due();
        Some(end)
    }

    #[cold]
    fn fail<T>(&mut self) -> Option<T> {
        self.begun.clear();
        self.waiting.clear();
        None
    }

    #[inline(always)]
    fn begin_due(&mut self) {
        let is_due =
            |begun: &BinaryHeap<_>, first| begun.peek().is_none_or(|&Reverse(next)| first < next);
        while let Some(first) = self.waiting.pop_if(|first| is_due(&self.begun, *first)) {
            self.begun.push(Reverse(first));
        }
        if self.next_time().is_some_and(|time| time > self.horizon) {
            self.fail::<()>();
        }
    }

    /// `None` once the section has been read.
    #[inline(always)]
    pub fn next_time(&self) -> Option<u64> {
        self.begun.peek().map(|Reverse(turn)| turn.time())
    }

    /// The kind that the event at [`Self::next_time`] has, unless it is malformed.
    #[inline(always)]
    pub fn next_tag(&self, stream: &[u8]) -> Option<Tag> {
        let piece = self.pieces.get(self.begun.peek()?.0.piece())?;
        Some(if self.thread != Some(piece.thread) {
            Tag::Thread
        } else if *stream.get(piece.position)? == Tag::Alloc as u8 {
            Tag::Alloc
        } else {
            Tag::Free
        })
    }

    /// That event, given its tag. `None` if it is malformed.
    #[inline(always)]
    pub fn decode<'a>(&mut self, tag: Tag, stream: &'a [u8]) -> Option<Event<'a>> {
        let piece = self.pieces.get_mut(self.begun.peek()?.0.piece())?;
        if tag == Tag::Thread {
            self.thread = Some(piece.thread);
            return Some(Event::Thread { id: piece.thread });
        }
        let Some(event) = piece.decode(tag, stream) else {
            return self.fail();
        };
        let next = piece.next_time(stream);
        self.end_turn(next);
        Some(event)
    }

    /// Visits the Allocs and Frees that are left, piece by piece, which is several times as fast
    /// as merging them. `None` if one is malformed, or `visit` gives that.
    #[inline(always)]
    pub fn visit_out_of_order(
        &mut self,
        stream: &[u8],
        mut visit: impl FnMut(u64, Event) -> Option<()>,
    ) -> Option<()> {
        self.begun.clear();
        self.waiting.clear();
        for mut piece in self.pieces.drain(..) {
            while let Some(&tag @ 1..) = stream.get(piece.position..piece.end)?.first() {
                if tag == Tag::Alloc as u8 {
                    let event = piece.decode(Tag::Alloc, stream)?;
                    visit(piece.codec.time(), event)?;
                } else if tag == Tag::Free as u8 {
                    let event = piece.decode(Tag::Free, stream)?;
                    visit(piece.codec.time(), event)?;
                } else {
                    piece.decode(Tag::Thread, stream)?;
                }
            }
        }
        Some(())
    }

    /// `next` is the time of the same piece's next event.
    #[inline(never)]
    fn end_turn(&mut self, next: Option<u64>) {
        match (self.begun.peek_mut(), next) {
            (Some(mut turn), Some(time)) => turn.0 = Turn::new(time, turn.0.piece()),
            (Some(turn), None) => _ = PeekMut::pop(turn),
            (None, _) => {}
        }
        self.begin_due();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Address, HolderId};

    /// Three cores take uneven turns until the section is full. Gives each event's time and thread.
    fn fill(section: &Section, pieces: &mut [Piece; 3]) -> Vec<(u64, u32)> {
        let turns = (1000..).map(|time: u64| (time, (time * time / 7 % 3) as usize));
        let written = turns.map_while(|(time, core)| {
            let thread = 10 * core as u32 + (time / 300) as u32;
            let event = Event::Free {
                holder: HolderId(1),
                address: Address(time),
                bytes: 8,
            };
            pieces[core].make_room(section).then_some(())?;
            // SAFETY: there is room, and the section is open.
            unsafe { pieces[core].write(time, thread, event) };
            Some((time, thread))
        });
        written.collect()
    }

    fn read(stream: &[u8], horizon: u64) -> Vec<(u64, u32)> {
        let (mut reader, mut events, mut thread) = (SectionReader::default(), Vec::new(), 0);
        assert_eq!(reader.begin(stream, 0, horizon), Some(stream.len()));
        while let Some(time) = reader.next_time() {
            let tag = reader.next_tag(stream).unwrap();
            match reader.decode(tag, stream).unwrap() {
                Event::Thread { id } => thread = id,
                Event::Free { address, .. } if address.0 == time => events.push((time, thread)),
                other => panic!("{other:?} at {time}"),
            }
        }
        events
    }

    #[test]
    fn a_closed_section_reads_in_time_order_whatever_its_memory_held() {
        let (mut stream, mut pieces) = (vec![7; 40_000], [Piece::NONE; 3]);
        // SAFETY: the stream is left alone until the section is closed.
        let section = unsafe { Section::open(&mut stream, 900) }.unwrap();
        let written = fill(&section, &mut pieces);
        // SAFETY: the section is open.
        pieces.iter_mut().for_each(|it| unsafe { it.finish() });
        let mut length = 0;
        section.close(|used| length = used);
        assert!(written.len() > 4000);
        assert_eq!(read(&stream[..length], 0), written);
    }

    #[test]
    fn an_open_section_reads_past_a_piece_that_was_never_begun() {
        let (mut stream, mut pieces) = (vec![0; 40_000], [Piece::NONE; 3]);
        // SAFETY: the stream is left alone while the section is used.
        let section = unsafe { Section::open(&mut stream, 900) }.unwrap();
        section.units_taken.0.add(3, Ordering::Relaxed);
        let written = fill(&section, &mut pieces);
        assert_eq!(read(&stream, u64::MAX), written);
        assert_eq!(read(&stream, 1099), written[..100]);
    }
}
