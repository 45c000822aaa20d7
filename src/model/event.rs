//! Everything that can happen, as the views receive it.
//!
//! The list below is also the recording format (docs/recording-format.md): the number is a
//! record's tag, and fields are stored in order. Changing or adding one needs a new format version.

use super::{Anomaly, Counter, HolderId, PoolId, SiteId, TextId};

/// A block's address. It is never dereferenced.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Address(pub u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FrameEdge {
    /// One frame ends and the next begins.
    Boundary,
    Start,
    End,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GpuWorkKind {
    Kernel,
    /// A copy or a fill.
    Copy,
    /// A whole graph launch.
    Graph,
    /// Whatever the caller put between a begin and an end.
    Bracket,
}

pub trait FieldWriter {
    fn number(&mut self, number: u64);
    fn address(&mut self, address: Address);
    fn text(&mut self, text: &str);
}

/// Each method gives `None` if the field is malformed or cut short.
pub trait FieldReader<'a> {
    fn number(&mut self) -> Option<u64>;
    fn address(&mut self) -> Option<Address>;
    fn text(&mut self) -> Option<&'a str>;
}

trait Field<'a>: Sized {
    fn write(self, to: &mut impl FieldWriter);
    fn read(from: &mut impl FieldReader<'a>) -> Option<Self>;

    #[inline(always)]
    fn text_length(self) -> usize {
        0
    }
}

macro_rules! number_fields {
    ($($type:ty: |$value:ident| $write:expr, |$number:ident| $read:expr;)*) => {$(
        impl<'a> Field<'a> for $type {
            #[inline(always)]
            fn write(self, to: &mut impl FieldWriter) {
                let $value = self;
                to.number($write);
            }

            #[inline(always)]
            fn read(from: &mut impl FieldReader<'a>) -> Option<Self> {
                let $number = from.number()?;
                $read
            }
        }
    )*};
}

#[inline(always)]
fn nth<T: Copy>(list: &[T], index: u64) -> Option<T> {
    list.get(usize::try_from(index).ok()?).copied()
}

number_fields! {
    u64: |value| value, |n| Some(n);
    u32: |value| value.into(), |n| n.try_into().ok();
    i64: |value| value as u64, |n| Some(n as i64);
    bool: |value| value.into(), |n| nth(&[false, true], n);
    // Reversed, because round numbers end in zero bytes.
    f64: |value| value.to_bits().swap_bytes(), |n| Some(f64::from_bits(n.swap_bytes()));
    TextId: |id| id.0.into(), |n| n.try_into().ok().map(Self);
    PoolId: |id| id.0.into(), |n| n.try_into().ok().map(Self);
    SiteId: |id| id.0.into(), |n| n.try_into().ok().map(Self);
    HolderId: |id| id.0.into(), |n| n.try_into().ok().map(Self);
    Counter: |kind| kind as u64, |n| nth(&Self::ALL, n);
    Anomaly: |kind| kind as u64, |n| nth(&Self::ALL, n);
    Option<Counter>: |kind| kind.map_or(0, |kind| kind as u64 + 1),
        |n| if n == 0 { Some(None) } else { nth(&Counter::ALL, n - 1).map(Some) };
    FrameEdge: |edge| edge as u64, |n| nth(&[Self::Boundary, Self::Start, Self::End], n);
    GpuWorkKind: |kind| kind as u64,
        |n| nth(&[Self::Kernel, Self::Copy, Self::Graph, Self::Bracket], n);
}

impl<'a> Field<'a> for Address {
    #[inline(always)]
    fn write(self, to: &mut impl FieldWriter) {
        to.address(self);
    }

    #[inline(always)]
    fn read(from: &mut impl FieldReader<'a>) -> Option<Self> {
        from.address()
    }
}

impl<'a> Field<'a> for &'a str {
    fn write(self, to: &mut impl FieldWriter) {
        to.text(self);
    }

    fn read(from: &mut impl FieldReader<'a>) -> Option<Self> {
        from.text()
    }

    fn text_length(self) -> usize {
        self.len()
    }
}

macro_rules! events {
    ($($(#[$doc:meta])* $tag:literal $name:ident { $($field:ident: $type:ty),* $(,)? })*) => {
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub enum Event<'a> {
            $($(#[$doc])* $name { $($field: $type),* },)*
        }

        impl<'a> Event<'a> {
            pub const MOST_FIELDS: usize = {
                let mut most = 0;
                $(
                    let fields = <[&str]>::len(&[$(stringify!($field)),*]);
                    most = if fields > most { fields } else { most };
                )*
                most
            };

            /// Writes the fields, and returns the tag.
            #[inline(always)]
            pub fn write(self, to: &mut impl FieldWriter) -> u8 {
                match self {
                    $(Self::$name { $($field),* } => {
                        $($field.write(to);)*
                        $tag
                    })*
                }
            }

            /// The bytes of text in it.
            #[inline(always)]
            pub fn text_length(self) -> usize {
                match self {
                    $(Self::$name { $($field),* } => 0 $(+ $field.text_length())*,)*
                }
            }

            #[inline(always)]
            pub fn read(tag: u8, from: &mut impl FieldReader<'a>) -> Option<Self> {
                match tag {
                    $($tag => Some(Self::$name { $($field: Field::read(from)?),* }),)*
                    _ => Self::read_version_1(tag, from),
                }
            }
        }
    };
}

events! {
    /// A definition replaces any earlier one of its id. An id of none, which only version 1 has,
    /// means the one after the highest so far.
    32 Text { id: TextId, text: &'a str }
    33 Pool { id: PoolId, name: TextId }
    34 Site { id: SiteId, name: TextId, function: TextId, file: TextId, line: u32, colour: u32 }
    35 Holder { id: HolderId, pool: PoolId, label: TextId, site: SiteId, stack: TextId }
    /// The events that follow come from this thread.
    5 Thread { id: u32 }

    /// A block enters its holder's pool, and `bytes` is added to `counted`. `key`, unless 0,
    /// identifies its array across evictions.
    6 Alloc { holder: HolderId, address: Address, bytes: u64, key: u64, counted: Option<Counter> }
    /// A live block leaves its pool.
    7 Free { holder: HolderId, address: Address, bytes: u64 }
    /// One eviction of `reported` bytes, `copied` back or not. Unless `holder` is none, a live
    /// block of `bytes` leaves its pool.
    8 Evict { holder: HolderId, address: Address, bytes: u64, reported: u64, copied: bool }
    /// Every block leaves the pool.
    9 Clear { pool: PoolId }
    /// The pool's peak becomes its live bytes.
    10 ResetPeak { pool: PoolId }
    /// The pool's history before a recording that began in a forked child.
    11 Inherited { pool: PoolId, peak_bytes: u64, total_bytes: u64, evictions: u64, evicted_bytes: u64 }
    12 Count { counter: Counter, amount: u64 }
    /// A counter's true value, which callers may also have changed directly.
    13 CounterIs { counter: Counter, value: i64 }
    14 Anomaly { kind: Anomaly, count: u64 }
    /// What the next anomaly is about. `holder` is that of the block that an allocation replaced,
    /// or for a bad free, of one that is live at `address` in another pool.
    37 Misuse { kind: Anomaly, pool: PoolId, address: Address, holder: HolderId }
    /// The pool's blocks are samples, so its figures are estimates.
    38 Estimated { pool: PoolId }
    15 OutOfMemory { pool: PoolId, bytes: u64 }
    16 Mark { name: &'a str }

    /// `task` is the green thread, or 0 if the zone belongs to the OS thread.
    17 ZoneBegin { zone: u64, site: SiteId, task: u64 }
    18 ZoneEnd { zone: u64 }
    19 ZoneText { zone: u64, text: &'a str }
    20 ZoneName { zone: u64, name: &'a str }
    21 ZoneColour { zone: u64, colour: u32 }
    22 ZoneValue { zone: u64, value: u64 }
    23 Message { colour: u32, text: &'a str }
    24 AppInfo { text: &'a str }
    25 Plot { name: TextId, value: f64 }
    26 Frame { name: TextId, edge: FrameEdge }

    /// Finished GPU work, reported after the fact. `start` is on the host's clock. It stands for
    /// `weight` launches if only one in that many is timed. `graph` and `launch` are 0 outside a graph.
    36 GpuWork {
        lane: TextId, name: TextId, kind: GpuWorkKind, start: u64, duration: u64,
        weight: u32, bytes: u64, graph: u64, launch: u64, label: TextId,
    }
    28 Sample { device: TextId, counter: TextId, value: f64 }
    /// Something cannot be measured: a counter of `device`, or with no device, a whole back end.
    29 Unavailable { device: TextId, what: TextId, cause: TextId }

    /// The CRC-32 of the bytes from the previous checksum record, or the first record, up to this one.
    30 Checksum { crc: u32 }
    /// The process exited normally.
    31 Exit {}
}

impl<'a> Event<'a> {
    /// The records that version 2 gave more fields.
    #[inline(always)]
    fn read_version_1(tag: u8, from: &mut impl FieldReader<'a>) -> Option<Self> {
        macro_rules! read {
            ($name:ident { $($stored:ident),* } $($added:ident),*) => {
                Some(Self::$name { $($stored: Field::read(from)?,)* $($added: Default::default(),)* })
            };
        }
        match tag {
            1 => read!(Text { text } id),
            2 => read!(Pool { name } id),
            3 => read!(Site { name, function, file, line, colour } id),
            4 => read!(Holder { pool, label, site } id, stack),
            27 => {
                read!(GpuWork { lane, name, kind, start, duration, weight, bytes, graph, launch } label)
            }
            _ => None,
        }
    }

    /// Whether this only gives meaning to other events, and stands for no call of the user's.
    pub fn is_bookkeeping(&self) -> bool {
        use Event::*;
        matches!(
            self,
            Text { .. }
                | Pool { .. }
                | Site { .. }
                | Holder { .. }
                | Thread { .. }
                | Inherited { .. }
                | CounterIs { .. }
                | Checksum { .. }
                | Misuse { .. }
                | Estimated { .. }
        )
    }
}
