//! The service's state machine.
//!
//! The mutex is never held across a vendor call. Whoever makes one holds a lease on the runs,
//! during which the state is `Locked`, or else is counted as a visitor.

mod lease;
#[cfg(test)]
mod tests;
mod worker;

use std::collections::VecDeque;
use std::time::Duration;

use super::back_end::BackEnd;
use super::device::Device;
use super::run::{Record, Run, Sink};
use super::set::Set;
use super::waitable::Waitable;
use super::{Failure, Problem};
use lease::{Lease, Visit};

/// Records that asynchronous reads have made or been promised, and that nobody has taken.
const BUFFER_RECORDS: usize = 16_384;
/// How often a deferred start looks for its runtime.
pub(super) const POLL: Duration = Duration::from_millis(10);

const DISABLED: Failure = Failure::plain(Problem::Disabled, "counting has not been started");
const ENABLED: Failure = Failure::plain(Problem::Enabled, "counting is on: stop it first");
const LOCKED: Failure = Failure::plain(Problem::Locked, "a start, stop or read is in progress");
const EXITED: Failure = Failure::plain(Problem::Exited, "the counting service has been finalised");

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Disabled,
    Enabled,
    Locked,
    Exited,
}

pub struct Shared {
    state: State,
    /// The lease is the worker's: a stop waits for it, and more reads may be queued.
    worker_has_lease: bool,
    /// The lease is for a start.
    starting: bool,
    /// A stop is waiting for the worker, and is next.
    stopping: bool,
    finalising: bool,
    /// Threads that are asking a vendor something without a lease.
    visitors: usize,
    sets: Vec<Set>,
    /// Empty while they are on lease.
    runs: Vec<Run>,
    /// The number of records in a read.
    width: usize,
    awaited: Vec<&'static dyn BackEnd>,
    /// Why a deferred start failed, until the next start.
    late_failure: Option<Failure>,
    has_worker: bool,
    /// The tags of asynchronous reads. The one being made stays at the front until it is delivered.
    requests: VecDeque<u64>,
    buffer: VecDeque<Record>,
}

impl Shared {
    pub const fn new() -> Self {
        Self {
            state: State::Disabled,
            worker_has_lease: false,
            starting: false,
            stopping: false,
            finalising: false,
            visitors: 0,
            sets: Vec::new(),
            runs: Vec::new(),
            width: 0,
            awaited: Vec::new(),
            late_failure: None,
            has_worker: false,
            requests: VecDeque::new(),
            buffer: VecDeque::new(),
        }
    }

    /// The state as callers see it.
    fn seen(&self) -> State {
        match self.state {
            _ if self.finalising => State::Exited,
            _ if self.stopping => State::Locked,
            state => state,
        }
    }

    fn refusal(&self) -> Failure {
        match self.seen() {
            State::Disabled => DISABLED,
            State::Enabled => ENABLED,
            State::Locked => LOCKED,
            State::Exited => EXITED,
        }
    }

    fn require(&self, wanted: State) -> Result<(), Failure> {
        if self.seen() == wanted {
            Ok(())
        } else {
            Err(self.refusal())
        }
    }

    /// Enabled, or locked by nothing but work in the background.
    fn is_on(&self) -> bool {
        self.seen() == State::Enabled || self.worker_has_lease && !self.stopping && !self.finalising
    }
}

pub struct Service<W> {
    shared: W,
    sink: &'static dyn Sink,
    /// Starts a thread that calls [`Self::work`].
    spawn_worker: fn() -> std::io::Result<()>,
}

impl<W: Waitable<Shared>> Service<W> {
    pub const fn new(
        shared: W,
        sink: &'static dyn Sink,
        spawn_worker: fn() -> std::io::Result<()>,
    ) -> Self {
        Self {
            shared,
            sink,
            spawn_worker,
        }
    }

    pub fn state(&self) -> State {
        self.shared.lock().seen()
    }

    /// Lets the caller ask vendors for their devices and counters, in any state but the last.
    pub fn visit(&self) -> Result<Visit<'_, W>, Failure> {
        let mut shared = self.shared.lock();
        if shared.finalising {
            return Err(EXITED);
        }
        Ok(Visit::begin(self, &mut shared))
    }

    /// Replaces the set of the device that `find` gives. A failure leaves the old one.
    pub fn choose(
        &self,
        find: &dyn Fn() -> Result<&'static Device, Failure>,
        text: &str,
    ) -> Result<(), Failure> {
        self.shared.lock().require(State::Disabled)?;
        let visit = self.visit()?;
        let set = Set::compile(find()?, text)?;
        drop(visit);
        let mut shared = self.shared.lock();
        shared.require(State::Disabled)?;
        match (shared.sets.iter_mut()).find(|old| std::ptr::eq(old.device, set.device)) {
            Some(old) => *old = set,
            None => shared.sets.push(set),
        }
        Ok(())
    }

    pub fn start(&self) -> Result<(), Failure> {
        let mut shared = self.shared.lock();
        shared.require(State::Disabled)?;
        shared.late_failure = None;
        let chosen = shared.sets.iter().filter(|set| !set.formulas.is_empty());
        shared.runs = chosen
            .map(|set| Run::new(set, self.sink))
            .collect::<Result<_, _>>()?;
        shared.width = shared.runs.iter().map(Run::width).sum();
        self.sink.reserve(shared.width);
        shared.starting = true;
        let mut lease = Lease::begin(self, shared, State::Disabled);
        lease.start_what_can()?;
        if lease.is_waiting() {
            self.ensure_worker(&mut self.shared.lock())?;
        }
        lease.then = State::Enabled;
        Ok(())
    }

    /// Waits until a deferred start has taken effect, and gives its failure if it did not.
    pub fn wait_for_start(&self, patience: Duration) -> Result<(), Failure> {
        let settled = |it: &Shared| it.finalising || it.awaited.is_empty() && !it.starting;
        let shared = self
            .shared
            .wait_until(self.shared.lock(), Some(patience), settled);
        match (shared.seen(), &shared.late_failure) {
            (State::Disabled, Some(failure)) => Err(failure.clone()),
            (State::Disabled | State::Exited, _) => Err(shared.refusal()),
            _ if settled(&shared) => Ok(()),
            _ => Err(Failure::plain(
                Problem::Timeout,
                "the start has not taken effect yet",
            )),
        }
    }

    /// Lets an asynchronous read that has begun finish, and cancels those that have not.
    pub fn stop(&self) -> Result<(), Failure> {
        let mut shared = self.shared.lock();
        if !shared.is_on() {
            return shared.require(State::Disabled);
        }
        shared.stopping = true;
        shared = self
            .shared
            .wait_until(shared, None, |it| !it.worker_has_lease);
        shared.stopping = false;
        drop(Lease::begin(self, shared, State::Disabled));
        Ok(())
    }

    /// Gives a record for each counter to `deliver`, if there is `room`. `needed` is set even if not.
    pub fn read(
        &self,
        tag: u64,
        room: usize,
        needed: &mut usize,
        deliver: &mut dyn FnMut(Record),
    ) -> Result<(), Failure> {
        let shared = self.shared.lock();
        shared.require(State::Enabled)?;
        *needed = shared.width;
        if room < shared.width {
            return Err(Failure::plain(
                Problem::ShortArray,
                "the array is too short for a record of each counter",
            ));
        }
        Lease::begin(self, shared, State::Enabled).read(tag, deliver);
        Ok(())
    }

    /// Queues a read. Room for its records is set aside now, so none is ever dropped.
    pub fn read_later(&self, tag: u64) -> Result<(), Failure> {
        const NO_MEMORY: Failure = Failure::plain(Problem::NoMemory, "no memory for the records");
        let mut shared = self.shared.lock();
        if !shared.is_on() {
            return Err(shared.refusal());
        }
        if shared.width == 0 {
            return Ok(());
        }
        let promised = (shared.requests.len() + 1) * shared.width;
        if shared.buffer.len() + promised > BUFFER_RECORDS {
            return Err(Failure::plain(
                Problem::BufferFull,
                "the buffer is full: take its records",
            ));
        }
        shared.buffer.try_reserve(promised).map_err(|_| NO_MEMORY)?;
        shared.requests.try_reserve(1).map_err(|_| NO_MEMORY)?;
        self.ensure_worker(&mut shared)?;
        shared.requests.push_back(tag);
        self.shared.wake_all();
        Ok(())
    }

    /// Takes the oldest records. If there is none but a read is on its way, waits for that.
    pub fn take(
        &self,
        room: usize,
        patience: Duration,
        deliver: &mut dyn FnMut(Record),
    ) -> Result<(), Failure> {
        let ready = |it: &Shared| it.finalising || !it.buffer.is_empty() || it.requests.is_empty();
        let mut shared = self
            .shared
            .wait_until(self.shared.lock(), Some(patience), ready);
        if shared.finalising {
            return Err(EXITED);
        }
        let count = room.min(shared.buffer.len());
        shared.buffer.drain(..count).for_each(deliver);
        Ok(())
    }

    /// Refuses new calls, waits for those in flight and for queued reads, and stops. With a
    /// `patience`, as at exit, queued reads are dropped and counted instead.
    pub fn finalise(&self, patience: Option<Duration>) -> Result<(), Failure> {
        let mut shared = self.shared.lock();
        if shared.finalising && patience.is_none() {
            return Err(EXITED);
        }
        shared.finalising = true;
        if patience.is_some() {
            let kept = shared.requests.len().min(shared.worker_has_lease.into());
            self.sink
                .count_lost(((shared.requests.len() - kept) * shared.width) as u64);
            shared.requests.truncate(kept);
        }
        self.shared.wake_all();
        let idle = |it: &Shared| {
            it.state != State::Locked && !it.stopping && it.visitors == 0 && it.requests.is_empty()
        };
        shared = self.shared.wait_until(shared, patience, idle);
        if !idle(&shared) {
            self.sink
                .count_lost((shared.requests.len() * shared.width) as u64);
            return Err(Failure::plain(
                Problem::Timeout,
                "a vendor call has not returned",
            ));
        }
        shared.buffer = VecDeque::new();
        drop(Lease::begin(self, shared, State::Exited));
        Ok(())
    }

    fn ensure_worker(&self, shared: &mut Shared) -> Result<(), Failure> {
        if !shared.has_worker {
            (self.spawn_worker)().map_err(|cause| {
                Failure::new(Problem::NoMemory, format!("cannot start a thread: {cause}"))
            })?;
            shared.has_worker = true;
        }
        Ok(())
    }
}
