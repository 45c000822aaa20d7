//! The two ways to be in flight. Each ends when it is dropped, even by a panic.

use super::super::set_run::{CounterRecord, RecordPer, SetRun};
use super::super::waitable::Waitable;
use super::{Service, ServiceData, ServiceState};
use crate::gpu::Result;
use crate::model::Anomaly;

/// The runs, taken out of the service, which is `Locked` meanwhile.
pub struct Lease<'a, W: Waitable<ServiceData>> {
    service: &'a Service<W>,
    runs: Vec<SetRun>,
    /// The state that follows. Any but `Enabled` stops the runs.
    pub then: ServiceState,
}

impl<'a, W: Waitable<ServiceData>> Lease<'a, W> {
    pub fn begin(service: &'a Service<W>, mut shared: W::Guard<'_>, then: ServiceState) -> Self {
        shared.state = ServiceState::Locked;
        let runs = std::mem::take(&mut shared.runs);
        Self {
            service,
            runs,
            then,
        }
    }

    pub fn start_what_can(&mut self) -> Result<()> {
        self.runs
            .iter_mut()
            .try_for_each(|run| run.start_what_can(self.service.exit))?;
        self.service.shared.lock().awaited = self.runs.iter().flat_map(SetRun::awaited).collect();
        Ok(())
    }

    pub fn is_waiting(&self) -> bool {
        self.runs.iter().any(|run| run.awaited().next().is_some())
    }

    pub fn read(&mut self, tag: u64, per: RecordPer, deliver: &mut dyn FnMut(CounterRecord)) {
        self.runs
            .iter_mut()
            .for_each(|run| run.read(tag, per, deliver));
    }
}

impl<W: Waitable<ServiceData>> Drop for Lease<'_, W> {
    fn drop(&mut self) {
        let goes_on = self.then == ServiceState::Enabled;
        if !goes_on {
            self.runs.iter_mut().for_each(SetRun::stop);
        }
        let mut shared = self.service.shared.lock();
        if goes_on {
            shared.runs = std::mem::take(&mut self.runs);
        } else {
            shared.awaited.clear();
            (self.service.sink).count(
                Anomaly::LostSample,
                (shared.requests.len() * shared.width) as u64,
            );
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
pub struct Inquiry<'a, W: Waitable<ServiceData>>(&'a Service<W>);

impl<'a, W: Waitable<ServiceData>> Inquiry<'a, W> {
    pub(super) fn begin(service: &'a Service<W>, shared: &mut ServiceData) -> Self {
        shared.inquiries += 1;
        Self(service)
    }
}

impl<W: Waitable<ServiceData>> Drop for Inquiry<'_, W> {
    fn drop(&mut self) {
        self.0.shared.lock().inquiries -= 1;
        self.0.shared.wake_all();
    }
}
