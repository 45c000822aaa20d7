//! The events of one context, and who holds each.

use std::collections::VecDeque;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::vendor::{ContextKey, Handle, Vendor};
use super::{Failure, Result, prefetch};

/// For each context. This also bounds the timings that can be pending.
pub const MOST_EVENTS: u32 = 65_536;
/// How much of the vendor's object behind a handle is fetched ahead of its use: a CUDA event's size.
const EVENT_LINES: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Holder {
    /// Free, or timing work. Not telling them apart keeps launches off the slots' cache lines.
    Cache,
    Caller {
        lease: u64,
    },
    /// The device may still touch it, so it is never handed out again.
    Retired,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Event {
    pub handle: Handle,
    slot: u32,
    shelf: u32,
}

struct Slot {
    event: Event,
    holder: Holder,
}

/// The free events with one set of flags, oldest first, so that a stale handle is seldom a live one.
struct Shelf {
    flags: u32,
    free: VecDeque<Event>,
}

#[derive(Default)]
pub struct Inventory {
    slots: Vec<Slot>,
    by_handle: FxHashMap<Handle, u32>,
    shelves: Vec<Shelf>,
    /// Each with its slots.
    pools: Vec<(Handle, Range<usize>)>,
    out: usize,
}

impl Inventory {
    pub fn out(&self) -> usize {
        self.out
    }

    pub fn find(&self, handle: Handle) -> Option<(Event, Holder)> {
        let slot = &self.slots[*self.by_handle.get(&handle)? as usize];
        Some((slot.event, slot.holder))
    }

    #[inline(always)]
    fn free(&mut self, flags: u32) -> Option<&mut VecDeque<Event>> {
        let shelf = self.shelves.iter_mut().find(|shelf| shelf.flags == flags)?;
        Some(&mut shelf.free)
    }

    /// Two events for the cache itself to hold, or none.
    #[inline(always)]
    pub fn take_pair(&mut self, flags: u32) -> Option<[Event; 2]> {
        let free = self.free(flags).filter(|free| free.len() >= 2)?;
        let pair = [free.pop_front()?, free.pop_front()?];
        if free.len() > 8 {
            prefetch(free[0].handle.pointer(), EVENT_LINES);
            prefetch(free[1].handle.pointer(), EVENT_LINES);
            prefetch(&free[8], 1);
        }
        self.out += 2;
        Some(pair)
    }

    pub fn take(&mut self, flags: u32, holder: Holder) -> Option<Event> {
        let event = self.free(flags)?.pop_front()?;
        if holder != Holder::Cache {
            self.slots[event.slot as usize].holder = holder;
        }
        self.out += 1;
        Some(event)
    }

    /// `holder` is `Cache` or `Retired`.
    pub fn put_back(&mut self, event: Event, holder: Holder) {
        self.slots[event.slot as usize].holder = holder;
        self.out -= 1;
        if holder == Holder::Cache {
            self.shelves[event.shelf as usize].free.push_back(event);
        }
    }

    /// Puts back events of one shelf that the cache itself held, without touching their slots.
    pub fn restock(&mut self, events: &[Event]) {
        if let Some(first) = events.first() {
            self.shelves[first.shelf as usize].free.extend(events);
            self.out -= events.len();
        }
    }

    /// Adds a pool of up to `wanted` events, or leaves everything as it was.
    #[cold]
    pub fn grow(
        &mut self,
        vendor: &dyn Vendor,
        context: ContextKey,
        flags: u32,
        wanted: u32,
    ) -> Result<()> {
        let count = wanted.min(MOST_EVENTS - self.slots.len() as u32);
        if count == 0 {
            return Err(Failure::OverLimit("GPU events in a context"));
        }
        let first = self.slots.len();
        let known = self.shelves.iter().position(|shelf| shelf.flags == flags);
        let shelf = known.unwrap_or(self.shelves.len());
        // Room for every event to come back, so that a release never allocates.
        let mut free = VecDeque::new();
        free.try_reserve_exact(first + count as usize)?;
        self.slots.try_reserve(count as usize)?;
        self.by_handle.try_reserve(count as usize)?;
        self.shelves.try_reserve(1)?;
        self.pools.try_reserve(1)?;
        vendor.within(context, &mut || {
            let pool = vendor.create_pool(context, flags, count)?;
            let made = (0..count).try_for_each(|index| {
                let event = Event {
                    handle: vendor.create_event(pool, index, flags)?,
                    slot: first as u32 + index,
                    shelf: shelf as u32,
                };
                self.slots.push(Slot {
                    event,
                    holder: Holder::Cache,
                });
                Ok(())
            });
            if made.is_ok() {
                self.pools.push((pool, first..self.slots.len()));
            } else {
                _ = destroy_pool(vendor, context, pool, &self.slots[first..]);
                self.slots.truncate(first);
            }
            made
        })?;
        for &Slot { event, .. } in &self.slots[first..] {
            self.by_handle.insert(event.handle, event.slot);
            free.push_back(event);
        }
        match self.shelves.get_mut(shelf) {
            Some(empty) => empty.free = free,
            None => self.shelves.push(Shelf { flags, free }),
        }
        Ok(())
    }

    /// Goes on after a failure, and returns the first.
    pub fn destroy(self, vendor: &dyn Vendor, context: ContextKey) -> Result<()> {
        vendor.within(context, &mut || {
            let mut outcome = Ok(());
            for (pool, slots) in &self.pools {
                let slots = &self.slots[slots.clone()];
                outcome = outcome.and(destroy_pool(vendor, context, *pool, slots));
            }
            outcome
        })
    }
}

/// Events die before their pool, so a pool stays if one of its events does.
fn destroy_pool(
    vendor: &dyn Vendor,
    context: ContextKey,
    pool: Handle,
    slots: &[Slot],
) -> Result<()> {
    let mut outcome = Ok(());
    for slot in slots {
        // The harvester may be here while the program ends the context.
        if !vendor.is_alive(context) {
            return Ok(());
        }
        outcome = outcome.and(vendor.destroy_event(slot.event.handle));
    }
    outcome.and_then(|()| vendor.destroy_pool(pool))
}
