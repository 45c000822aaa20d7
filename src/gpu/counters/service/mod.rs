//! The service's state machine.
//!
//! The mutex is never held across a vendor call. Whoever makes one holds a lease on the runs,
//! during which the state is `Locked`, or else is counted as an inquiry.

mod lease;
#[cfg(test)]
mod tests;
mod worker;

use std::collections::VecDeque;
use std::time::Duration;

use super::back_end::BackEnd;
use super::device::Device;
use super::set::Set;
use super::set_run::{CounterRecord, RecordPer, SetRun};
use super::waitable::Waitable;
use crate::gpu::{ExitHook, Failure, Problem, Result, Sink};
use crate::model::Anomaly;
use lease::{Inquiry, Lease};

/// Records that asynchronous reads have made or been promised, and that nobody has taken.
const BUFFER_RECORDS: usize = 16_384;
/// How often a deferred start looks for its runtime.
pub(super) const POLL: Duration = Duration::from_millis(10);

const DISABLED: Failure = Failure::plain(Problem::Disabled, "counting has not been started");
const ENABLED: Failure = Failure::plain(Problem::Enabled, "counting is on: stop it first");
const LOCKED: Failure = Failure::plain(Problem::Locked, "a start, stop or read is in progress");
const EXITED: Failure = Failure::plain(Problem::Exited, "the counting service has been finalised");

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ServiceState {
    Disabled,
    Enabled,
    Locked,
    Exited,
}

pub struct ServiceData {
    state: ServiceState,
    /// The lease is the worker's: a stop waits for it, and more reads may be queued.
    worker_has_lease: bool,
    /// The lease is for a start.
    starting: bool,
    /// A stop is waiting for the worker, and is next.
    stopping: bool,
    finalising: bool,
    /// Threads that are asking a vendor something without a lease.
    inquiries: usize,
    sets: Vec<Set>,
    /// Empty while they are on lease.
    runs: Vec<SetRun>,
    /// The number of records in a read.
    width: usize,
    awaited: Vec<&'static dyn BackEnd>,
    /// Why a deferred start failed, until the next start.
    late_failure: Option<Failure>,
    has_worker: bool,
    /// The tags of asynchronous reads. The one being made stays at the front until it is delivered.
    requests: VecDeque<u64>,
    buffer: VecDeque<CounterRecord>,
}

impl ServiceData {
    pub const fn new() -> Self {
        Self {
            state: ServiceState::Disabled,
            worker_has_lease: false,
            starting: false,
            stopping: false,
            finalising: false,
            inquiries: 0,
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
    fn seen(&self) -> ServiceState {
        match self.state {
            _ if self.finalising => ServiceState::Exited,
            _ if self.stopping => ServiceState::Locked,
            state => state,
        }
    }

    fn refusal(&self) -> Failure {
        match self.seen() {
            ServiceState::Disabled => DISABLED,
            ServiceState::Enabled => ENABLED,
            ServiceState::Locked => LOCKED,
            ServiceState::Exited => EXITED,
        }
    }

    fn require(&self, wanted: ServiceState) -> Result<()> {
        if self.seen() == wanted {
            Ok(())
        } else {
            Err(self.refusal())
        }
    }

    /// Enabled, or locked by nothing but work in the background.
    fn is_on(&self) -> bool {
        self.seen() == ServiceState::Enabled
            || self.worker_has_lease && !self.stopping && !self.finalising
    }
}

pub struct Service<W> {
    shared: W,
    sink: &'static dyn Sink,
    exit: &'static ExitHook,
    /// Starts a thread that calls [`Self::work`].
    spawn_worker: fn() -> std::io::Result<()>,
}

impl<W: Waitable<ServiceData>> Service<W> {
    pub const fn new(
        shared: W,
        sink: &'static dyn Sink,
        exit: &'static ExitHook,
        spawn_worker: fn() -> std::io::Result<()>,
    ) -> Self {
        Self {
            shared,
            sink,
            exit,
            spawn_worker,
        }
    }

    pub fn state(&self) -> ServiceState {
        self.shared.lock().seen()
    }

    /// Lets the caller ask vendors for their devices and counters, in any state but the last.
    pub fn inquire(&self) -> Result<Inquiry<'_, W>> {
        let mut shared = self.shared.lock();
        if shared.finalising {
            return Err(EXITED);
        }
        Ok(Inquiry::begin(self, &mut shared))
    }

    /// Replaces the set of the device that `find` gives. A failure leaves the old one.
    pub fn choose(&self, find: &dyn Fn() -> Result<&'static Device>, text: &str) -> Result<()> {
        self.shared.lock().require(ServiceState::Disabled)?;
        let inquiry = self.inquire()?;
        let set = Set::compile(find()?, text)?;
        drop(inquiry);
        let mut shared = self.shared.lock();
        shared.require(ServiceState::Disabled)?;
        match (shared.sets.iter_mut()).find(|old| std::ptr::eq(old.device, set.device)) {
            Some(old) => *old = set,
            None => shared.sets.push(set),
        }
        Ok(())
    }

    pub fn start(&self) -> Result<()> {
        let mut shared = self.shared.lock();
        shared.require(ServiceState::Disabled)?;
        shared.late_failure = None;
        let chosen = shared.sets.iter().filter(|set| !set.formulas.is_empty());
        shared.runs = chosen
            .map(|set| SetRun::new(set, self.sink))
            .collect::<Result<_, _>>()?;
        shared.width = shared.runs.iter().map(SetRun::width).sum();
        self.sink.reserve_gauges(shared.width);
        shared.starting = true;
        let mut lease = Lease::begin(self, shared, ServiceState::Disabled);
        lease.start_what_can()?;
        if lease.is_waiting() {
            self.ensure_worker(&mut self.shared.lock())?;
        }
        lease.then = ServiceState::Enabled;
        Ok(())
    }

    /// Waits until a deferred start has taken effect, and gives its failure if it did not.
    pub fn wait_for_start(&self, patience: Duration) -> Result<()> {
        let settled = |it: &ServiceData| it.finalising || it.awaited.is_empty() && !it.starting;
        let shared = self
            .shared
            .wait_until(self.shared.lock(), Some(patience), settled);
        match (shared.seen(), &shared.late_failure) {
            (ServiceState::Disabled, Some(failure)) => Err(failure.clone()),
            (ServiceState::Disabled | ServiceState::Exited, _) => Err(shared.refusal()),
            _ if settled(&shared) => Ok(()),
            _ => Err(Failure::plain(
                Problem::Timeout,
                "the start has not taken effect yet",
            )),
        }
    }

    /// Lets an asynchronous read that has begun finish, and cancels those that have not.
    pub fn stop(&self) -> Result<()> {
        let mut shared = self.shared.lock();
        if !shared.is_on() {
            return shared.require(ServiceState::Disabled);
        }
        shared.stopping = true;
        shared = self
            .shared
            .wait_until(shared, None, |it| !it.worker_has_lease);
        shared.stopping = false;
        drop(Lease::begin(self, shared, ServiceState::Disabled));
        Ok(())
    }

    /// Gives a record for each counter to `deliver`, if there is `room`. `needed` is set even if not.
    pub fn read(
        &self,
        tag: u64,
        room: usize,
        needed: &mut usize,
        deliver: &mut dyn FnMut(CounterRecord),
    ) -> Result<()> {
        let shared = self.shared.lock();
        shared.require(ServiceState::Enabled)?;
        *needed = shared.width;
        if room < shared.width {
            return Err(Failure::plain(
                Problem::ShortArray,
                "the array is too short for a record of each counter",
            ));
        }
        Lease::begin(self, shared, ServiceState::Enabled).read(tag, RecordPer::Counter, deliver);
        Ok(())
    }

    /// Gives a record for each instance of each counter. Only the read can say how many that is.
    pub fn read_instances(&self, tag: u64, deliver: &mut dyn FnMut(CounterRecord)) -> Result<()> {
        let shared = self.shared.lock();
        shared.require(ServiceState::Enabled)?;
        Lease::begin(self, shared, ServiceState::Enabled).read(tag, RecordPer::Instance, deliver);
        Ok(())
    }

    /// Queues a read. Room for its records is set aside now, so none is ever dropped.
    pub fn read_later(&self, tag: u64) -> Result<()> {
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
        deliver: &mut dyn FnMut(CounterRecord),
    ) -> Result<()> {
        let ready =
            |it: &ServiceData| it.finalising || !it.buffer.is_empty() || it.requests.is_empty();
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
    pub fn finalise(&self, patience: Option<Duration>) -> Result<()> {
        let mut shared = self.shared.lock();
        if shared.finalising && patience.is_none() {
            return Err(EXITED);
        }
        shared.finalising = true;
        if patience.is_some() {
            let kept = shared.requests.len().min(shared.worker_has_lease.into());
            self.sink.count(
                Anomaly::LostSample,
                ((shared.requests.len() - kept) * shared.width) as u64,
            );
            shared.requests.truncate(kept);
        }
        self.shared.wake_all();
        let idle = |it: &ServiceData| {
            it.state != ServiceState::Locked
                && !it.stopping
                && it.inquiries == 0
                && it.requests.is_empty()
        };
        shared = self.shared.wait_until(shared, patience, idle);
        if !idle(&shared) {
            self.sink.count(
                Anomaly::LostSample,
                (shared.requests.len() * shared.width) as u64,
            );
            return Err(Failure::plain(
                Problem::Timeout,
                "a vendor call has not returned",
            ));
        }
        shared.buffer = VecDeque::new();
        drop(Lease::begin(self, shared, ServiceState::Exited));
        Ok(())
    }

    fn ensure_worker(&self, shared: &mut ServiceData) -> Result<()> {
        if !shared.has_worker {
            (self.spawn_worker)().map_err(Failure::no_thread)?;
            shared.has_worker = true;
        }
        Ok(())
    }
}
