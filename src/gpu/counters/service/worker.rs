//! The service's one thread, which completes deferred starts and makes asynchronous reads.

use super::super::set_run::RecordPer;
use super::super::waitable::Waitable;
use super::lease::{Inquiry, Lease};
use super::{POLL, Service, ServiceData, ServiceState};

impl<W: Waitable<ServiceData>> Service<W> {
    /// Returns when the service has exited.
    pub fn work(&self) {
        let mut records = Vec::new();
        let mut runtime_has_loaded = false;
        let mut shared = self.shared.lock();
        while shared.state != ServiceState::Exited {
            if !runtime_has_loaded && !shared.awaited.is_empty() && !shared.finalising {
                let awaited = shared.awaited.clone();
                let inquiry = Inquiry::begin(self, &mut shared);
                drop(shared);
                runtime_has_loaded = awaited.iter().any(|back_end| back_end.runtime_is_loaded());
                drop(inquiry);
                shared = self.shared.lock();
            }
            let is_free = shared.state == ServiceState::Enabled && !shared.stopping;
            if is_free && runtime_has_loaded && !shared.finalising {
                runtime_has_loaded = false;
                if !shared.awaited.is_empty() {
                    shared.starting = true;
                    shared.worker_has_lease = true;
                    let mut lease = Lease::begin(self, shared, ServiceState::Disabled);
                    match lease.start_what_can() {
                        Ok(()) => lease.then = ServiceState::Enabled,
                        Err(failure) => self.shared.lock().late_failure = Some(failure),
                    }
                    drop(lease);
                    shared = self.shared.lock();
                }
            } else if is_free && let Some(&tag) = shared.requests.front() {
                shared.worker_has_lease = true;
                let mut lease = Lease::begin(self, shared, ServiceState::Disabled);
                lease.read(tag, RecordPer::Counter, &mut |record| records.push(record));
                lease.then = ServiceState::Enabled;
                shared = self.shared.lock();
                shared.requests.pop_front();
                shared.buffer.extend(records.drain(..));
                drop(shared);
                drop(lease);
                shared = self.shared.lock();
            } else if shared.state != ServiceState::Exited {
                let patience = (!shared.awaited.is_empty()).then_some(POLL);
                shared = self.shared.wait(shared, patience);
            }
        }
    }
}
