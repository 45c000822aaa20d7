//! The hooks' end of the Tracy view: a bounded buffer of encoded events.

use crate::ledger::{Ledger, Walk};
use crate::model::{Event, HolderId};
use crate::os::memory::{Pages, try_push};
use crate::views::recording::codec::{Codec, MAX_RECORD};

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

    pub fn bytes(&self) -> &[u8] {
        &self.bytes[..self.length]
    }
}

/// Exists while a viewer is attached.
pub struct Feed {
    batch: Batch,
    codec: Codec,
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
            replay: Some(Walk::default()),
            missed: 0,
        })
    }

    #[inline(always)]
    pub fn push(&mut self, ledger: &Ledger, time: u64, event: Event) {
        if self.replay.is_none() {
            self.append(time, event);
        } else {
            self.push_during_replay(ledger, time, event);
        }
    }

    #[inline(always)]
    fn append(&mut self, time: u64, event: Event) {
        let batch = &mut self.batch;
        if self.missed == 0 && batch.length < Batch::CAPACITY - MAX_RECORD {
            batch.length += (self.codec).encode(time, event, &mut batch.bytes[batch.length..]);
            batch.events += u64::from(!event.is_bookkeeping());
        } else {
            self.missed += u64::from(!event.is_bookkeeping());
        }
    }

    #[cold]
    #[inline(never)]
    fn push_during_replay(&mut self, ledger: &Ledger, time: u64, mut event: Event) {
        let is_ahead = |holder, address| {
            let walk = self.replay.zip(ledger.describe_holder(holder));
            walk.is_some_and(|(walk, (pool, _))| !walk.has_passed(pool, address))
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
        self.append(time, event);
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
            let more = ledger.continue_walk(&mut walk, |event| self.append(time, event));
            self.replay = more.then_some(walk);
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
