//! The event cache: free events for each context of each vendor.

use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

use portable_atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering};

use super::inventory::{Event, Holder, Inventory};
use super::vendor::{ContextKey, Conventions, Handle, Vendor};
use super::{Failure, Result, Sink, lock};
use crate::os::lock::Padded;
use crate::os::memory::has_headroom;

const MOST_CONTEXTS: usize = 256;

pub struct EventCache {
    contexts: Mutex<Vec<Arc<Context>>>,
    pool_events: AtomicU32,
    leases: AtomicU64,
    sink: &'static dyn Sink,
}

pub(super) struct Context {
    pub vendor: &'static dyn Vendor,
    pub key: ContextKey,
    cache: &'static EventCache,
    /// `None` once the context is released or gone. Every launch writes it, and every poll reads the rest.
    inventory: Padded<Mutex<Option<Inventory>>>,
    /// These two change only under that lock, and may be read without it.
    releasing: AtomicBool,
    closed: AtomicBool,
    destruction: OnceLock<Result<()>>,
}

impl EventCache {
    pub(super) const fn new(sink: &'static dyn Sink) -> Self {
        Self {
            contexts: Mutex::new(Vec::new()),
            pool_events: AtomicU32::new(1024),
            leases: AtomicU64::new(1),
            sink,
        }
    }

    pub fn set_pool_size(&self, events: u32) {
        self.pool_events.store(events, Ordering::Relaxed);
    }

    /// An unsignalled event, and the lease that tells this loan of it from any other.
    pub fn get(
        &'static self,
        vendor: &'static dyn Vendor,
        context: Handle,
        flags: u32,
    ) -> Result<(Handle, u64)> {
        let context = self.context(vendor, vendor.identify(vendor.resolve(context))?)?;
        let lease = self.leases.fetch_add(1, Ordering::Relaxed);
        let [event, _] = context.take(flags, Holder::Caller { lease }, false)?;
        Ok((event.handle, lease))
    }

    pub fn is_ours(&self, event: Handle) -> bool {
        self.owner(event).is_some()
    }

    pub fn reset(&self, event: Handle, lease: u64) -> Result<()> {
        self.with_lent(event, lease, &mut |context, _, _| {
            context.vendor.reset_event(event)
        })
    }

    pub fn release(&self, event: Handle, lease: u64) -> Result<()> {
        self.with_lent(event, lease, &mut |context, inventory, event| {
            context.put_back(inventory, event, Holder::Cache)
        })
    }

    /// Refuses one of our events that is not fit to be signalled. Foreign ones pass.
    pub fn check_ready_to_signal(&self, event: Handle) -> Result<()> {
        let checked = self.with_lent(event, 0, &mut |context, _, _| {
            if context.vendor.is_signalled(event)? {
                return Err(Failure::StillSignalled);
            }
            Ok(())
        });
        match checked {
            Err(Failure::ForeignEvent) => Ok(()),
            other => other,
        }
    }

    /// A `lease` of 0 matches any loan to a caller.
    fn with_lent(&self, event: Handle, lease: u64, call: LentCall) -> Result<()> {
        let context = self.owner(event).ok_or(Failure::ForeignEvent)?;
        let mut inventory = lock(&context.inventory.0);
        match inventory.as_ref().and_then(|events| events.find(event)) {
            Some((event, Holder::Caller { lease: current })) if lease == 0 || lease == current => {
                call(&context, &mut inventory, event)
            }
            Some(_) => Err(Failure::NotHeld),
            None => Err(Failure::ForeignEvent),
        }
    }

    fn owner(&self, event: Handle) -> Option<Arc<Context>> {
        let contexts = lock(&self.contexts);
        let owns = |context: &&Arc<Context>| {
            let inventory = context.lock_if_listed(event);
            inventory.is_some_and(|mut inventory| context.check_alive(&mut inventory))
        };
        contexts.iter().find(owns).cloned()
    }

    pub(super) fn existing(&self, vendor: &dyn Vendor, handle: Handle) -> Option<Arc<Context>> {
        let (api, handle) = (vendor.conventions().api, vendor.resolve(handle));
        let contexts = lock(&self.contexts);
        let mut open = contexts.iter().filter(|context| !context.is_closed());
        open.find(|context| context.key.api == api && context.key.handle == handle)
            .cloned()
    }

    pub(super) fn context(
        &'static self,
        vendor: &'static dyn Vendor,
        key: ContextKey,
    ) -> Result<Arc<Context>> {
        let mut contexts = lock(&self.contexts);
        let mut open = contexts.iter().filter(|context| !context.is_closed());
        if let Some(known) = open.find(|context| context.key == key) {
            return Ok(Arc::clone(known));
        }
        contexts.retain(|context| context.check_alive(&mut lock(&context.inventory.0)));
        if contexts.len() >= MOST_CONTEXTS {
            return Err(Failure::OverLimit("GPU contexts"));
        }
        if !has_headroom(1 << 20) {
            return Err(Failure::NoMemory);
        }
        let context = Arc::new(Context {
            vendor,
            key,
            cache: self,
            inventory: Padded(Mutex::new(Some(Inventory::default()))),
            releasing: AtomicBool::new(false),
            closed: AtomicBool::new(false),
            destruction: OnceLock::new(),
        });
        contexts.push(Arc::clone(&context));
        Ok(context)
    }
}

type LentCall<'a> = &'a mut dyn FnMut(&Context, &mut Option<Inventory>, Event) -> Result<()>;

impl Context {
    pub fn is_closed(&self) -> bool {
        self.closed.load(Ordering::Relaxed)
    }

    pub fn is_releasing(&self) -> bool {
        self.releasing.load(Ordering::Relaxed)
    }

    /// Asked just before each use of an event from a thread that the program does not control.
    pub fn is_alive(&self) -> bool {
        !self.is_closed() && self.vendor.is_alive(self.key)
    }

    /// Drops every event without a call to the vendor.
    pub fn forget(&self) {
        self.close(&mut lock(&self.inventory.0));
    }

    fn close(&self, inventory: &mut Option<Inventory>) -> Option<Inventory> {
        self.closed.store(true, Ordering::Relaxed);
        inventory.take()
    }

    fn check_alive(&self, inventory: &mut Option<Inventory>) -> bool {
        let alive = self.is_alive();
        if !alive {
            self.close(inventory);
        }
        alive
    }

    fn lock_if_listed(&self, event: Handle) -> Option<MutexGuard<'_, Option<Inventory>>> {
        let inventory = lock(&self.inventory.0);
        inventory.as_ref()?.find(event)?;
        Some(inventory)
    }

    /// For timing work: two events if `pair`, or else the same one twice.
    #[inline(always)]
    pub fn take_for_timing(&self, conventions: &Conventions, pair: bool) -> Result<[Event; 2]> {
        let flags = conventions.timing_flags;
        if pair
            && conventions.has_streams
            && let Some(inventory) = lock(&self.inventory.0).as_mut()
            && !self.is_releasing()
            && let Some(ready) = inventory.take_pair(flags)
        {
            return Ok(ready);
        }
        self.take(flags, Holder::Cache, pair)
    }

    /// Checks each event, and grows if need be.
    #[inline(never)]
    fn take(&self, flags: u32, holder: Holder, pair: bool) -> Result<[Event; 2]> {
        let mut inventory = lock(&self.inventory.0);
        let inventory = inventory.as_mut().ok_or(Failure::ContextGone)?;
        if self.is_releasing() {
            return Err(Failure::Releasing);
        }
        let first = self.take_one(inventory, flags, holder)?;
        if !pair {
            return Ok([first; 2]);
        }
        let second = self.take_one(inventory, flags, holder);
        second
            .map(|second| [first, second])
            .inspect_err(|_| inventory.put_back(first, Holder::Cache))
    }

    fn take_one(&self, inventory: &mut Inventory, flags: u32, holder: Holder) -> Result<Event> {
        let mut has_grown = false;
        loop {
            let Some(event) = inventory.take(flags, holder) else {
                if std::mem::replace(&mut has_grown, true) {
                    return Err(Failure::StillSignalled);
                }
                let count = self.cache.pool_events.load(Ordering::Relaxed);
                inventory.grow(self.vendor, self.key, flags, count)?;
                continue;
            };
            match self.vendor.is_signalled(event.handle) {
                Ok(false) => return Ok(event),
                // Its last holder is still using it, and may do so again.
                Ok(true) => {
                    inventory.put_back(event, Holder::Retired);
                    (self.cache.sink).misused("a GPU event was signalled after its release");
                }
                Err(failure) => {
                    inventory.put_back(event, Holder::Cache);
                    return Err(failure);
                }
            }
        }
    }

    /// Returns the timer's events. `holder` is `Cache` or `Retired`.
    pub fn give_back(&self, mut events: impl Iterator<Item = Event>, holder: Holder) {
        // Launches want the same lock, so it is taken for one gathered piece at a time.
        const PIECE: usize = 64;
        while let Some(first) = events.next() {
            let mut piece = [first; PIECE];
            let rest = piece[1..].iter_mut().zip(&mut events);
            let count = 1 + rest.map(|(place, event)| *place = event).count();
            self.give_back_piece(&piece[..count], holder);
        }
    }

    fn give_back_piece(&self, events: &[Event], holder: Holder) {
        let need_no_reset = holder == Holder::Cache && self.vendor.conventions().has_streams;
        let mut inventory = lock(&self.inventory.0);
        match inventory.as_mut() {
            Some(inventory) if need_no_reset && !self.is_releasing() => inventory.restock(events),
            _ => {
                for &event in events {
                    _ = self.put_back(&mut inventory, event, holder);
                }
            }
        }
    }

    fn put_back(
        &self,
        inventory: &mut Option<Inventory>,
        event: Event,
        holder: Holder,
    ) -> Result<()> {
        let Some(events) = inventory else {
            return Ok(());
        };
        let reset = match holder {
            Holder::Cache => self.vendor.reset_event(event.handle),
            _ => Ok(()),
        };
        events.put_back(event, reset.map_or(Holder::Retired, |()| holder));
        if self.is_releasing() && events.out() == 0 {
            return reset.and(self.destroy(inventory));
        }
        reset
    }

    /// From now on no event is handed out, and the last to return destroys them all.
    pub fn begin_release(&self) {
        let _inventory = lock(&self.inventory.0);
        self.releasing.store(true, Ordering::Relaxed);
    }

    /// Destroys the events if none is out, and says how that went, whoever did it.
    pub fn release(&self) -> Result<()> {
        let mut inventory = lock(&self.inventory.0);
        self.check_alive(&mut inventory);
        match inventory.as_ref().map_or(0, Inventory::out) {
            0 => self.destroy(&mut inventory),
            out => Err(Failure::EventsOut(out)),
        }
    }

    fn destroy(&self, inventory: &mut Option<Inventory>) -> Result<()> {
        let alive = self.is_alive();
        *self
            .destruction
            .get_or_init(|| match self.close(inventory) {
                Some(events) if alive => events.destroy(self.vendor, self.key),
                _ => Ok(()),
            })
    }
}
