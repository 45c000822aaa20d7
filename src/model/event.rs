//! Everything that can happen, as the views receive it.
//!
//! The list below is also the recording format (docs/recording-format.md): the number is a
//! record's tag, and fields are stored in order. Changing or adding one needs a new format version.

mod fields;

use fields::Field;
pub use fields::{FieldReader, FieldWriter};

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

/// An id of any kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Id {
    Text(TextId),
    Pool(PoolId),
    Site(SiteId),
    Holder(HolderId),
}

impl Id {
    pub const KINDS: usize = 4;

    /// The kind, counted from 0, and the number, which is 0 for none.
    #[inline(always)]
    pub fn split(self) -> (usize, u32) {
        match self {
            Self::Text(id) => (0, id.0),
            Self::Pool(id) => (1, id.0),
            Self::Site(id) => (2, id.0),
            Self::Holder(id) => (3, id.0),
        }
    }
}

/// Knows what the ids in use stand for.
pub trait Definitions {
    /// The Text, Pool, Site or Holder event that defines `id`.
    fn definition(&self, id: Id) -> Option<Event<'_>>;
}

macro_rules! events {
    ($($(#[$doc:meta])* $tag:literal $name:ident { $($field:ident: $type:ty),* $(,)? })*) => {
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub enum Event<'a> {
            $($(#[$doc])* $name { $($field: $type),* },)*
        }

        /// The first byte of each event's record.
        #[derive(Clone, Copy, PartialEq, Eq)]
        pub enum Tag {
            $($name = $tag,)*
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

            pub fn cut_text(&mut self, longest: usize) {
                match self {
                    $(Self::$name { $($field),* } => { $($field.cut_text(longest);)* })*
                }
            }

            /// Gives each id, in order, the number that `map` has for it. It stops if there is none.
            #[inline(always)]
            pub fn map_ids(&mut self, mut map: impl FnMut(Id) -> Option<u32>) -> Option<()> {
                match self {
                    $(Self::$name { $($field),* } => { $($field.map_id(&mut map)?;)* })*
                }
                Some(())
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
    /// The pool's totals so far, at the start of a forked child's recording or the end of a gap.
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

    /// GHC has finished a major collection, which took `duration` nanoseconds.
    39 MajorGc { live_bytes: u64, duration: u64 }
    /// The finalizers of what the last major collection found dead have had their turn.
    40 FinalizersRan {}
    /// GHC's runtime begins to shut down. One last MajorGc follows, and later frees are its finalizers'.
    41 HaskellExit {}
    /// A live block's owner was found dead, and its Haskell finalizer has yet to run. The block
    /// stays in its pool.
    42 Unreachable { pool: PoolId, address: Address }

    /// From here to GapEnd, a summary stands for `events` that the size limit left out. It omits
    /// `out_of_memory` such events, none a pool's last, and the history of `pools` that gave way.
    /// Every pool is empty as it begins.
    60 Gap { events: u64, out_of_memory: u64, pools: u64 }
    /// In a summary: blocks enter their holder's pool together, and no counter moves.
    61 Held { holder: HolderId, bytes: u64, blocks: u64 }
    /// Likewise for the smallest holders together, if a summary has no room to name them.
    65 HeldByOthers { pool: PoolId, bytes: u64, blocks: u64 }
    /// Those of them that have blocks, with ids from `first` up to the next such record's, are `pool`'s.
    66 OthersFrom { first: u32, pool: PoolId }
    62 GapEnd {}
    /// Never stored. A reader offers to forget a holder that its file no longer refers to.
    63 IdleHolder { holder: HolderId }
    /// Likewise for a pool, once its holders are forgotten.
    64 IdlePool { pool: PoolId }

    /// Version 1 only: the CRC-32 of the bytes from the previous such record, or the first record.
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

    /// The id that this defines, if it is a definition.
    #[inline(always)]
    pub fn defines(&self) -> Option<Id> {
        match *self {
            Self::Text { id, .. } => Some(Id::Text(id)),
            Self::Pool { id, .. } => Some(Id::Pool(id)),
            Self::Site { id, .. } => Some(Id::Site(id)),
            Self::Holder { id, .. } => Some(Id::Holder(id)),
            _ => None,
        }
    }

    /// Visits the ids that this refers to, until `visit` gives `None`.
    #[inline(always)]
    pub fn try_for_each_use(mut self, mut visit: impl FnMut(Id) -> Option<()>) -> Option<()> {
        let own = self.defines();
        self.map_ids(|id| {
            if Some(id) != own {
                visit(id)?;
            }
            Some(id.split().1)
        })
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
