//! The safe side of `cbits/tracy_queue.cpp`: one viewer's stream of back-dated events.

use std::borrow::Cow;
use std::ffi::{CStr, c_char, c_void};

use super::feed::Image;
pub use super::profiler::Profiler;
use crate::model::FrameEdge;
use crate::os::clock;

#[repr(u8)]
#[derive(Clone, Copy)]
enum ItemKind {
    Alloc,
    Free,
    Discard,
    ZoneBegin,
    ZoneEnd,
    ZoneText,
    ZoneName,
    ZoneColour,
    ZoneValue,
    Message,
    Plot,
    FrameBoundary,
    FrameStart,
    FrameEnd,
    FrameImage,
    GpuLane,
    GpuZone,
}

#[repr(C)]
struct Item {
    kind: ItemKind,
    thread: u32,
    time: i64,
    subject: *const c_void,
    number: u64,
    extra: u64,
}

unsafe extern "C" {
    fn tracy_queue_now() -> i64;
    fn tracy_queue_nanoseconds_per_tick() -> f64;
    fn tracy_queue_push(connection: u64, items: *const Item, count: usize, texts: *const u8);
}

/// Tracy's `SourceLocationData`, which is the same in every version.
#[repr(C)]
pub struct SourceLocation {
    pub name: *const c_char,
    pub function: *const c_char,
    pub file: *const c_char,
    pub line: u32,
    pub color: u32,
}

/// Tracy keeps pointers to names and locations, and asks for their contents at any later time.
pub type Name = &'static CStr;
pub type Location = &'static SourceLocation;

/// When, and on which thread or lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp {
    pub time: u64,
    pub thread: u32,
}

pub struct Queue {
    pub profiler: Profiler,
    connection: u64,
    /// The start of the session, on our clock and on Tracy's.
    origin: (u64, i64),
    /// With `FRACTION_BITS`: converting to a float and back was a third of the forwarder's work.
    ticks_per_nanosecond: u64,
    items: Vec<Item>,
    texts: Vec<u8>,
    /// Bytes pushed since Tracy was last seen to have taken everything.
    backlog: usize,
}

fn pointer(name: Option<Name>) -> *const c_void {
    name.map_or(std::ptr::null(), |name| name.as_ptr().cast())
}

/// A viewer would take one for the end of the text.
fn without_nuls(text: &str) -> Cow<'_, str> {
    if text.contains('\0') {
        text.replace('\0', "\\0").into()
    } else {
        text.into()
    }
}

impl Queue {
    /// Tracy's queues have no bound, so this is it; as much again may be in its sender's hands.
    const MOST_BACKLOG: usize = 8 << 20;
    pub const BYTES_PER_ITEM: usize = 64;
    const BATCH: usize = 1024;
    const FRACTION_BITS: u32 = 48;

    pub fn new(profiler: Profiler, connection: u64) -> Self {
        // SAFETY: Tracy has started.
        let (ticks, nanoseconds_per_tick) =
            unsafe { (tracy_queue_now(), tracy_queue_nanoseconds_per_tick()) };
        Self {
            profiler,
            connection,
            origin: (clock::now(), ticks),
            ticks_per_nanosecond: ((1u64 << Self::FRACTION_BITS) as f64 / nanoseconds_per_tick)
                as u64,
            items: Vec::with_capacity(Self::BATCH),
            texts: Vec::new(),
            backlog: 0,
        }
    }

    pub fn began_at(&self) -> u64 {
        self.origin.0
    }

    pub fn viewer_has_gone(&self) -> bool {
        self.profiler.connection() != Some(self.connection)
    }

    /// Counts memory that was handed to Tracy some other way.
    pub fn charge(&mut self, bytes: usize) {
        self.backlog += bytes;
    }

    #[inline]
    pub fn is_congested(&mut self) -> bool {
        if self.backlog > Self::MOST_BACKLOG && self.profiler.has_taken_everything() {
            self.backlog = 0;
        }
        self.backlog > Self::MOST_BACKLOG
    }

    pub fn flush(&mut self) {
        if self.items.is_empty() {
            return;
        }
        if self.profiler.has_taken_everything() {
            self.backlog = 0;
        }
        self.backlog += self.items.len() * Self::BYTES_PER_ITEM + self.texts.len();
        let (items, texts) = (&self.items, &self.texts);
        // SAFETY: Tracy has started; subjects live for ever, and text offsets are within `texts`.
        unsafe { tracy_queue_push(self.connection, items.as_ptr(), items.len(), texts.as_ptr()) };
        self.items.clear();
        self.texts.clear();
    }

    #[inline]
    fn push(&mut self, kind: ItemKind, at: Stamp, subject: *const c_void, number: u64, extra: u64) {
        let elapsed = u128::from(at.time.saturating_sub(self.origin.0));
        let ticks = (elapsed * u128::from(self.ticks_per_nanosecond)) >> Self::FRACTION_BITS;
        let time = self.origin.1 + ticks as i64;
        self.items.push(Item {
            kind,
            thread: at.thread,
            time,
            subject,
            number,
            extra,
        });
        if self.items.len() == Self::BATCH || self.texts.len() > 1 << 18 {
            self.flush();
        }
    }

    /// The length is in the low 16 bits of `number`, under the colour, and `extra` is the offset.
    fn push_text(&mut self, kind: ItemKind, at: Stamp, text: &str, colour: u32) {
        let text = without_nuls(text);
        let text = &text.as_bytes()[..text.len().min(usize::from(u16::MAX) - 1)];
        let offset = self.texts.len() as u64;
        self.texts.extend(text);
        let number = u64::from(colour & 0xff_ffff) << 16 | text.len() as u64;
        self.push(kind, at, std::ptr::null(), number, offset);
    }

    #[inline]
    pub fn alloc(&mut self, at: Stamp, pool: Option<Name>, address: u64, bytes: u64) {
        self.push(ItemKind::Alloc, at, pointer(pool), address, bytes);
    }

    #[inline]
    pub fn free(&mut self, at: Stamp, pool: Option<Name>, address: u64) {
        self.push(ItemKind::Free, at, pointer(pool), address, 0);
    }

    pub fn discard(&mut self, at: Stamp, pool: Option<Name>) {
        self.push(ItemKind::Discard, at, pointer(pool), 0, 0);
    }

    pub fn zone_begin(&mut self, at: Stamp, location: Location) {
        self.push(
            ItemKind::ZoneBegin,
            at,
            std::ptr::from_ref(location).cast(),
            0,
            0,
        );
    }

    pub fn zone_end(&mut self, at: Stamp) {
        self.push(ItemKind::ZoneEnd, at, std::ptr::null(), 0, 0);
    }

    /// Applies to the innermost open zone of `at.thread`.
    pub fn zone_note(&mut self, at: Stamp, note: &ZoneNote) {
        match note {
            ZoneNote::Text(text) => self.push_text(ItemKind::ZoneText, at, text, 0),
            ZoneNote::Name(name) => self.push_text(ItemKind::ZoneName, at, name, 0),
            ZoneNote::Colour(rgb) => {
                self.push(ItemKind::ZoneColour, at, std::ptr::null(), (*rgb).into(), 0)
            }
            ZoneNote::Value(value) => {
                self.push(ItemKind::ZoneValue, at, std::ptr::null(), *value, 0)
            }
        }
    }

    pub fn message(&mut self, at: Stamp, text: &str, colour: u32) {
        self.push_text(ItemKind::Message, at, text, colour);
    }

    pub fn plot(&mut self, at: Stamp, name: Name, value: f64) {
        self.push(ItemKind::Plot, at, pointer(Some(name)), value.to_bits(), 0);
    }

    pub fn frame(&mut self, at: Stamp, set: Option<Name>, edge: FrameEdge) {
        let kind = match edge {
            FrameEdge::Boundary => ItemKind::FrameBoundary,
            FrameEdge::Start => ItemKind::FrameStart,
            FrameEdge::End => ItemKind::FrameEnd,
        };
        self.push(kind, at, pointer(set), 0, 0);
    }

    /// `number` holds the other fields, and `extra` the offset of the pixels.
    pub fn image(&mut self, at: Stamp, image: &Image) {
        let size = u64::from(image.width) | u64::from(image.height) << 16;
        let number = size | u64::from(image.offset) << 32 | u64::from(image.flip) << 40;
        let offset = self.texts.len() as u64;
        self.texts.extend(&image.pixels);
        self.push(ItemKind::FrameImage, at, std::ptr::null(), number, offset);
    }

    /// Makes GPU context number `lane`, whose clock is ours.
    pub fn gpu_lane(&mut self, lane: u8, name: Name) {
        let at = Stamp {
            time: self.origin.0,
            thread: lane.into(),
        };
        self.push(ItemKind::GpuLane, at, pointer(Some(name)), at.time, 0);
    }

    pub fn gpu_zone(&mut self, lane: u8, location: Location, start: u64, end: u64) {
        let at = Stamp {
            time: start,
            thread: lane.into(),
        };
        self.charge(Self::BYTES_PER_ITEM);
        self.push(
            ItemKind::GpuZone,
            at,
            std::ptr::from_ref(location).cast(),
            start,
            end,
        );
    }
}

pub enum ZoneNote {
    Text(String),
    Name(String),
    Colour(u32),
    Value(u64),
}
