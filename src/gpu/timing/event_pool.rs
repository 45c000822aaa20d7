//! The events of one context, and who holds each.

use std::collections::VecDeque;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::{ContextKey, EventApi, Handle, prefetch};
use crate::gpu::{Failure, Problem, Result};

/// For each context. This also bounds the timings that can be pending.
pub const MOST_EVENTS: u32 = 65_536;
/// How much of the vendor's object behind a handle is fetched ahead of its use: the size of the largest seen.
const EVENT_LINES: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventUser {
    /// Free, or timing work. Not telling the two apart spares a launch a write to the event's slot.
    Cache,
    Caller {
        lease: u64,
    },
    /// The device may still touch it, so it is never handed out again.
    Retired,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct PooledEvent {
    pub handle: Handle,
    slot: u32,
    list: u32,
}

struct EventEntry {
    event: PooledEvent,
    user: EventUser,
}

/// The free events with one set of flags, oldest first, so that a stale handle is seldom a live one.
struct FreeList {
    flags: u32,
    free: VecDeque<PooledEvent>,
}

#[derive(Default)]
pub struct EventPool {
    slots: Vec<EventEntry>,
    by_handle: FxHashMap<Handle, u32>,
    free_lists: Vec<FreeList>,
    /// The vendor's own pools, each with the slots of its events.
    pools: Vec<(Handle, Range<usize>)>,
    /// Events that are lent or are timing work.
    out: usize,
}

impl EventPool {
    pub fn out(&self) -> usize {
        self.out
    }

    pub fn find(&self, handle: Handle) -> Option<(PooledEvent, EventUser)> {
        let slot = &self.slots[*self.by_handle.get(&handle)? as usize];
        Some((slot.event, slot.user))
    }

    #[inline(always)]
    fn free(&mut self, flags: u32) -> Option<&mut VecDeque<PooledEvent>> {
        let list = self
            .free_lists
            .iter_mut()
            .find(|list| list.flags == flags)?;
        Some(&mut list.free)
    }

    /// Two events for the cache itself to hold, or none.
    #[inline(always)]
    pub fn take_pair(&mut self, flags: u32) -> Option<[PooledEvent; 2]> {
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

    pub fn take(&mut self, flags: u32, user: EventUser) -> Option<PooledEvent> {
        let event = self.free(flags)?.pop_front()?;
        if user != EventUser::Cache {
            self.slots[event.slot as usize].user = user;
        }
        self.out += 1;
        Some(event)
    }

    /// `user` is `Cache` or `Retired`.
    pub fn put_back(&mut self, event: PooledEvent, user: EventUser) {
        self.slots[event.slot as usize].user = user;
        self.out -= 1;
        if user == EventUser::Cache {
            self.free_lists[event.list as usize].free.push_back(event);
        }
    }

    /// Puts back events of one list that the cache itself held, without touching their slots.
    pub fn put_back_all(&mut self, events: &[PooledEvent]) {
        if let Some(first) = events.first() {
            self.free_lists[first.list as usize].free.extend(events);
            self.out -= events.len();
        }
    }

    /// Adds a pool of up to `wanted` events, or leaves everything as it was.
    #[cold]
    pub fn grow(
        &mut self,
        vendor: &dyn EventApi,
        context: ContextKey,
        flags: u32,
        wanted: u32,
    ) -> Result<()> {
        let count = wanted.min(MOST_EVENTS - self.slots.len() as u32);
        if count == 0 {
            return Err(Failure::plain(
                Problem::OverLimit,
                "the limit on GPU events in a context is reached",
            ));
        }
        let first = self.slots.len();
        let known = self.free_lists.iter().position(|list| list.flags == flags);
        let list = known.unwrap_or(self.free_lists.len());
        // Room for every event to come back, so that a release never allocates.
        let mut free = VecDeque::new();
        free.try_reserve_exact(first + count as usize)?;
        self.slots.try_reserve(count as usize)?;
        self.by_handle.try_reserve(count as usize)?;
        self.free_lists.try_reserve(1)?;
        self.pools.try_reserve(1)?;
        vendor.within(context, &mut || {
            let pool = vendor.create_pool(context, flags, count)?;
            let made = (0..count).try_for_each(|index| {
                let event = PooledEvent {
                    handle: vendor.create_event(pool, index, flags)?,
                    slot: first as u32 + index,
                    list: list as u32,
                };
                self.slots.push(EventEntry {
                    event,
                    user: EventUser::Cache,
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
        for &EventEntry { event, .. } in &self.slots[first..] {
            self.by_handle.insert(event.handle, event.slot);
            free.push_back(event);
        }
        match self.free_lists.get_mut(list) {
            Some(empty) => empty.free = free,
            None => self.free_lists.push(FreeList { flags, free }),
        }
        Ok(())
    }

    /// Goes on after a failure, and returns the first.
    pub fn destroy(self, vendor: &dyn EventApi, context: ContextKey) -> Result<()> {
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
    vendor: &dyn EventApi,
    context: ContextKey,
    pool: Handle,
    slots: &[EventEntry],
) -> Result<()> {
    let mut outcome = Ok(());
    for slot in slots {
        // The poller may be here while the program ends the context.
        if !vendor.is_alive(context) {
            return Ok(());
        }
        outcome = outcome.and(vendor.destroy_event(slot.event.handle));
    }
    outcome.and_then(|()| vendor.destroy_pool(pool))
}
