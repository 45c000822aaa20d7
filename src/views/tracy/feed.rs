//! The hooks' end of the Tracy view: a bounded buffer of encoded events.

use crate::ledger::{Ledger, Walk};
use crate::model::{Event, HolderId, Id};
use crate::os::memory::{Pages, try_push};
use crate::views::recording::codec::{Codec, MAX_RECORD};
use crate::views::recording::defined::DefinedIds;
use crate::views::recording::sections::Section;

/// A frame's picture. It is too large to encode, so it travels beside the events.
pub struct Image {
    pub pixels: Vec<u8>,
    pub width: u16,
    pub height: u16,
    pub offset: u8,
    pub flip: bool,
}

/// Two of these exist: hooks fill one while the forwarder empties the other.
pub struct Batch {
    bytes: Pages<u8>,
    length: usize,
    pub(super) events: u64,
    /// Each with the length that the batch had when it came.
    pub(super) images: Vec<(usize, Image)>,
    /// Every event up to this time is in this batch or an earlier one.
    pub(super) complete_until: u64,
}

impl Batch {
    const CAPACITY: usize = 16 << 20;
    const USUALLY_FULL: usize = Self::CAPACITY - 10 * MAX_RECORD;
    const MOST_IMAGES: usize = 8;

    pub fn new() -> Option<Self> {
        Some(Self {
            bytes: Pages::lazily_zeroed(Self::CAPACITY)?,
            length: 0,
            events: 0,
            images: Vec::new(),
            complete_until: 0,
        })
    }

    #[inline(always)]
    fn append(&mut self, codec: &mut Codec, time: u64, event: Event) {
        self.length += codec.encode(time, event, &mut self.bytes[self.length..]);
        self.events += u64::from(!event.is_bookkeeping());
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes[..self.length]
    }
}

/// Exists while a viewer is attached.
pub struct Feed {
    batch: Batch,
    codec: Codec,
    defined: DefinedIds,
    /// While the viewer is being told of the blocks that were live before it came. Events about
    /// blocks that the walk has yet to reach are left out: it will find them as they are then.
    replay: Option<Walk>,
    /// Once an event is missed, all are, until the forwarder restarts the feed.
    missed: u64,
}

impl Feed {
    pub fn new() -> Option<Self> {
        Some(Self {
            batch: Batch::new()?,
            codec: Codec::starting_at(0),
            defined: DefinedIds::new()?,
            replay: Some(Walk::default()),
            missed: 0,
        })
    }

    #[inline(always)]
    pub fn push(&mut self, ledger: &Ledger, time: u64, event: Event) {
        if self.replay.is_none() && self.has_room() && self.defined.cover(event) {
            self.batch.append(&mut self.codec, time, event);
        } else {
            self.push_with_care(ledger, time, event);
        }
    }

    /// For one event, with a holder, its pool, its site and all their texts.
    #[inline(always)]
    fn has_room(&self) -> bool {
        self.missed == 0 && self.batch.length < Batch::USUALLY_FULL
    }

    fn append_with_definitions(&mut self, ledger: &Ledger, time: u64, event: Event) {
        let has_room = self.has_room();
        let mut append = |event: Event| {
            self.batch.append(&mut self.codec, time, event);
            Some(())
        };
        if !(has_room
            && self
                .defined
                .ensure(event, ledger, &mut append)
                .and_then(|()| append(event))
                .is_some())
        {
            self.missed += u64::from(!event.is_bookkeeping());
        }
    }

    pub fn undefine(&mut self, id: Id) {
        self.defined.set(id, false);
    }

    #[inline(always)]
    pub fn is_defined(&self, id: Id) -> bool {
        self.defined.contains(id)
    }

    /// Whether it can have a section, or would only count events anyway.
    pub fn can_be_shared(&self) -> bool {
        self.missed > 0
            || self.replay.is_none() && self.batch.length + Section::SMALLEST <= Batch::USUALLY_FULL
    }

    /// # Safety
    /// The feed is not used mutably again before [`Self::close_section`].
    pub unsafe fn open_section(&mut self, time: u64) -> Option<Section> {
        let room = self
            .batch
            .bytes
            .get_mut(self.batch.length..Batch::USUALLY_FULL);
        // SAFETY: so the batch stays as it is.
        unsafe { Section::open(room.filter(|_| self.missed == 0)?, time) }
    }

    /// With no section, the `events` are missed.
    pub fn close_section(&mut self, section: Option<Section>, events: u64) {
        match section {
            Some(section) => {
                section.close(|used| self.batch.length += used);
                self.batch.events += events;
            }
            None => self.missed += events,
        }
    }

    #[cold]
    #[inline(never)]
    fn push_with_care(&mut self, ledger: &Ledger, time: u64, mut event: Event) {
        let is_ahead = |holder, address| {
            let walk = self.replay.zip(ledger.pool_of(holder));
            walk.is_some_and(|(walk, pool)| !walk.has_passed(pool, address))
        };
        match &mut event {
            Event::Alloc {
                holder, address, ..
            }
            | Event::Free {
                holder, address, ..
            } if is_ahead(*holder, *address) => return,
            Event::Evict {
                holder, address, ..
            } if is_ahead(*holder, *address) => {
                *holder = HolderId::NONE;
            }
            _ => {}
        }
        self.append_with_definitions(ledger, time, event);
    }

    /// False if there is no room for it.
    pub fn push_image(&mut self, image: Image) -> bool {
        let Batch { images, length, .. } = &mut self.batch;
        images.len() < Batch::MOST_IMAGES && try_push(images, (*length, image)).is_some()
    }

    /// Events that were missed, and those that wait here.
    pub fn missed_and_waiting(&self) -> (u64, u64) {
        (self.missed, self.batch.events)
    }

    /// Takes a step of the replay, then trades `spent` for the events so far.
    pub fn exchange(&mut self, ledger: &Ledger, time: u64, spent: &mut Batch) -> FeedState {
        if let Some(mut walk) = self.replay {
            let more = ledger.continue_walk(&mut walk, |event| {
                self.append_with_definitions(ledger, time, event)
            });
            self.replay = more.then_some(walk);
            if !more {
                let estimates = ledger
                    .pool_definitions()
                    .filter(|it| matches!(it, Event::Estimated { .. }));
                estimates.for_each(|event| self.append_with_definitions(ledger, time, event));
            }
        }
        (spent.length, spent.events) = (0, 0);
        std::mem::swap(&mut self.batch, spent);
        spent.complete_until = time;
        match (self.missed, self.replay) {
            (0, None) => FeedState::Live,
            (0, Some(_)) => FeedState::Replaying,
            _ => FeedState::Overflowed,
        }
    }

    /// Starts again after an overflow, with a new replay. Returns how many events were missed.
    pub fn restart(&mut self) -> u64 {
        self.replay = Some(Walk::default());
        std::mem::take(&mut self.missed)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FeedState {
    Live,
    Replaying,
    Overflowed,
}
