//! The two ways to be in flight. Each ends when it is dropped, even by a panic.

use super::super::run::{Record, Run};
use super::super::waitable::Waitable;
use super::{Failure, Service, Shared, State};

/// The runs, taken out of the service, which is `Locked` meanwhile.
pub struct Lease<'a, W: Waitable<Shared>> {
    service: &'a Service<W>,
    runs: Vec<Run>,
    /// The state that follows. Any but `Enabled` stops the runs.
    pub then: State,
}

impl<'a, W: Waitable<Shared>> Lease<'a, W> {
    pub fn begin(service: &'a Service<W>, mut shared: W::Guard<'_>, then: State) -> Self {
        shared.state = State::Locked;
        let runs = std::mem::take(&mut shared.runs);
        Self {
            service,
            runs,
            then,
        }
    }

    pub fn start_what_can(&mut self) -> Result<(), Failure> {
        self.runs.iter_mut().try_for_each(Run::start_what_can)?;
        self.service.shared.lock().awaited = self.runs.iter().flat_map(Run::awaited).collect();
        Ok(())
    }

    pub fn is_waiting(&self) -> bool {
        self.runs.iter().any(|run| run.awaited().next().is_some())
    }

    pub fn read(&mut self, tag: u64, deliver: &mut dyn FnMut(Record)) {
        self.runs.iter_mut().for_each(|run| run.read(tag, deliver));
    }
}

impl<W: Waitable<Shared>> Drop for Lease<'_, W> {
    fn drop(&mut self) {
        let goes_on = self.then == State::Enabled;
        if !goes_on {
            self.runs.iter_mut().for_each(Run::stop);
        }
        let mut shared = self.service.shared.lock();
        if goes_on {
            shared.runs = std::mem::take(&mut self.runs);
        } else {
            shared.awaited.clear();
            (self.service.sink).count_lost((shared.requests.len() * shared.width) as u64);
            while let Some(tag) = shared.requests.pop_front() {
                (shared.buffer).extend(self.runs.iter().flat_map(|run| run.cancelled(tag)));
            }
        }
        shared.state = self.then;
        shared.starting = false;
        shared.worker_has_lease = false;
        self.service.shared.wake_all();
    }
}

/// Keeps the service from exiting while a thread asks a vendor something.
pub struct Visit<'a, W: Waitable<Shared>>(&'a Service<W>);

impl<'a, W: Waitable<Shared>> Visit<'a, W> {
    pub(super) fn begin(service: &'a Service<W>, shared: &mut Shared) -> Self {
        shared.visitors += 1;
        Self(service)
    }
}

impl<W: Waitable<Shared>> Drop for Visit<'_, W> {
    fn drop(&mut self) {
        self.0.shared.lock().visitors -= 1;
        self.0.shared.wake_all();
    }
}
