//! The event cache: free events for each context of each vendor.

use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

use portable_atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering};

use super::event_pool::{EventPool, EventUser, PooledEvent};
use super::{ContextKey, Conventions, EventApi, Handle, lock};
use crate::gpu::{Failure, Problem, Result, Sink};
use crate::model::Anomaly;
use crate::os::lock::Padded;
use crate::os::memory::has_headroom;

const MOST_CONTEXTS: usize = 256;

pub struct EventCache {
    contexts: Mutex<Vec<Arc<GpuContext>>>,
    pool_events: AtomicU32,
    leases: AtomicU64,
    sink: &'static dyn Sink,
}

pub(super) struct GpuContext {
    pub vendor: &'static dyn EventApi,
    pub key: ContextKey,
    cache: &'static EventCache,
    /// `None` once the context is released or gone. Padded, since every launch writes it while
    /// the poller reads the other fields.
    events: Padded<Mutex<Option<EventPool>>>,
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
        vendor: &'static dyn EventApi,
        context: Handle,
        flags: u32,
    ) -> Result<(Handle, u64)> {
        let context = self.context(vendor, vendor.identify(vendor.resolve(context))?)?;
        let lease = self.leases.fetch_add(1, Ordering::Relaxed);
        let [event, _] = context.take(flags, EventUser::Caller { lease }, false)?;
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
        self.with_lent(event, lease, &mut |context, events, event| {
            context.put_back(events, event, EventUser::Cache)
        })
    }

    /// Refuses one of our events that is not fit to be signalled. Foreign ones pass.
    pub fn check_ready_to_signal(&self, event: Handle) -> Result<()> {
        let checked = self.with_lent(event, 0, &mut |context, _, _| {
            if context.vendor.is_signalled(event)? {
                return Err(Failure::STILL_SIGNALLED);
            }
            Ok(())
        });
        match checked {
            Err(failure) if failure.is(Problem::ForeignEvent) => Ok(()),
            other => other,
        }
    }

    /// A `lease` of 0 matches any loan to a caller.
    fn with_lent(&self, event: Handle, lease: u64, call: LentCall) -> Result<()> {
        let context = self.owner(event).ok_or(Failure::FOREIGN_EVENT)?;
        let mut events = lock(&context.events.0);
        match events.as_ref().and_then(|events| events.find(event)) {
            Some((event, EventUser::Caller { lease: current }))
                if lease == 0 || lease == current =>
            {
                call(&context, &mut events, event)
            }
            Some(_) => Err(Failure::NOT_HELD),
            None => Err(Failure::FOREIGN_EVENT),
        }
    }

    fn owner(&self, event: Handle) -> Option<Arc<GpuContext>> {
        let contexts = lock(&self.contexts);
        let owns = |context: &&Arc<GpuContext>| {
            let events = context.lock_if_listed(event);
            events.is_some_and(|mut events| context.check_alive(&mut events))
        };
        contexts.iter().find(owns).cloned()
    }

    pub(super) fn existing(
        &self,
        vendor: &dyn EventApi,
        handle: Handle,
    ) -> Option<Arc<GpuContext>> {
        let (api, handle) = (vendor.conventions().api, vendor.resolve(handle));
        let contexts = lock(&self.contexts);
        let mut open = contexts.iter().filter(|context| !context.is_closed());
        open.find(|context| context.key.api == api && context.key.handle == handle)
            .cloned()
    }

    pub(super) fn context(
        &'static self,
        vendor: &'static dyn EventApi,
        key: ContextKey,
    ) -> Result<Arc<GpuContext>> {
        let mut contexts = lock(&self.contexts);
        let mut open = contexts.iter().filter(|context| !context.is_closed());
        if let Some(known) = open.find(|context| context.key == key) {
            return Ok(Arc::clone(known));
        }
        contexts.retain(|context| context.check_alive(&mut lock(&context.events.0)));
        if contexts.len() >= MOST_CONTEXTS {
            return Err(Failure::plain(
                Problem::OverLimit,
                "the limit on GPU contexts is reached",
            ));
        }
        if !has_headroom(1 << 20) {
            return Err(Failure::NO_MEMORY);
        }
        let context = Arc::new(GpuContext {
            vendor,
            key,
            cache: self,
            events: Padded(Mutex::new(Some(EventPool::default()))),
            releasing: AtomicBool::new(false),
            closed: AtomicBool::new(false),
            destruction: OnceLock::new(),
        });
        contexts.push(Arc::clone(&context));
        Ok(context)
    }
}

type LentCall<'a> =
    &'a mut dyn FnMut(&GpuContext, &mut Option<EventPool>, PooledEvent) -> Result<()>;

impl GpuContext {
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
        self.close(&mut lock(&self.events.0));
    }

    fn close(&self, events: &mut Option<EventPool>) -> Option<EventPool> {
        self.closed.store(true, Ordering::Relaxed);
        events.take()
    }

    fn check_alive(&self, events: &mut Option<EventPool>) -> bool {
        let alive = self.is_alive();
        if !alive {
            self.close(events);
        }
        alive
    }

    fn lock_if_listed(&self, event: Handle) -> Option<MutexGuard<'_, Option<EventPool>>> {
        let events = lock(&self.events.0);
        events.as_ref()?.find(event)?;
        Some(events)
    }

    /// For timing work: two events if `pair`, or else the same one twice.
    #[inline(always)]
    pub fn take_for_timing(
        &self,
        conventions: &Conventions,
        pair: bool,
    ) -> Result<[PooledEvent; 2]> {
        let flags = conventions.timing_flags;
        if pair
            && conventions.has_streams
            && let Some(events) = lock(&self.events.0).as_mut()
            && !self.is_releasing()
            && let Some(ready) = events.take_pair(flags)
        {
            return Ok(ready);
        }
        self.take(flags, EventUser::Cache, pair)
    }

    /// Checks each event, and grows if need be.
    #[inline(never)]
    fn take(&self, flags: u32, user: EventUser, pair: bool) -> Result<[PooledEvent; 2]> {
        let mut events = lock(&self.events.0);
        let events = events.as_mut().ok_or(Failure::CONTEXT_GONE)?;
        if self.is_releasing() {
            return Err(Failure::RELEASING);
        }
        let first = self.take_one(events, flags, user)?;
        if !pair {
            return Ok([first; 2]);
        }
        let second = self.take_one(events, flags, user);
        second
            .map(|second| [first, second])
            .inspect_err(|_| events.put_back(first, EventUser::Cache))
    }

    fn take_one(&self, events: &mut EventPool, flags: u32, user: EventUser) -> Result<PooledEvent> {
        let mut has_grown = false;
        loop {
            let Some(event) = events.take(flags, user) else {
                if std::mem::replace(&mut has_grown, true) {
                    return Err(Failure::STILL_SIGNALLED);
                }
                let count = self.cache.pool_events.load(Ordering::Relaxed);
                events.grow(self.vendor, self.key, flags, count)?;
                continue;
            };
            match self.vendor.is_signalled(event.handle) {
                Ok(false) => return Ok(event),
                // Its last user is still using it, and may do so again.
                Ok(true) => {
                    events.put_back(event, EventUser::Retired);
                    let detail = format_args!("a GPU event was signalled after its release");
                    self.cache.sink.complain(Anomaly::BadArgument, detail);
                }
                Err(failure) => {
                    events.put_back(event, EventUser::Cache);
                    return Err(failure);
                }
            }
        }
    }

    /// Returns the timer's events. `user` is `Cache` or `Retired`.
    pub fn give_back(&self, mut events: impl Iterator<Item = PooledEvent>, user: EventUser) {
        // Launches want the same lock, so it is taken for one gathered piece at a time.
        const PIECE: usize = 64;
        while let Some(first) = events.next() {
            let mut piece = [first; PIECE];
            let rest = piece[1..].iter_mut().zip(&mut events);
            let count = 1 + rest.map(|(place, event)| *place = event).count();
            self.give_back_piece(&piece[..count], user);
        }
    }

    fn give_back_piece(&self, piece: &[PooledEvent], user: EventUser) {
        let need_no_reset = user == EventUser::Cache && self.vendor.conventions().has_streams;
        let mut events = lock(&self.events.0);
        match events.as_mut() {
            Some(pool) if need_no_reset && !self.is_releasing() => pool.put_back_all(piece),
            _ => {
                for &event in piece {
                    _ = self.put_back(&mut events, event, user);
                }
            }
        }
    }

    fn put_back(
        &self,
        events: &mut Option<EventPool>,
        event: PooledEvent,
        user: EventUser,
    ) -> Result<()> {
        let Some(pool) = events else {
            return Ok(());
        };
        let reset = match user {
            EventUser::Cache => self.vendor.reset_event(event.handle),
            _ => Ok(()),
        };
        pool.put_back(
            event,
            if reset.is_ok() {
                user
            } else {
                EventUser::Retired
            },
        );
        if self.is_releasing() && pool.out() == 0 {
            return reset.and(self.destroy(events));
        }
        reset
    }

    /// From now on no event is handed out, and the last to return destroys them all.
    pub fn begin_release(&self) {
        let _inventory = lock(&self.events.0);
        self.releasing.store(true, Ordering::Relaxed);
    }

    /// Destroys the events if none is out, and says how that went, whoever did it.
    pub fn release(&self) -> Result<()> {
        let mut events = lock(&self.events.0);
        self.check_alive(&mut events);
        match events.as_ref().map_or(0, EventPool::out) {
            0 => self.destroy(&mut events),
            out => Err(Failure::events_out(out)),
        }
    }

    fn destroy(&self, events: &mut Option<EventPool>) -> Result<()> {
        let alive = self.is_alive();
        self.destruction
            .get_or_init(|| match self.close(events) {
                Some(events) if alive => events.destroy(self.vendor, self.key),
                _ => Ok(()),
            })
            .clone()
    }
}
