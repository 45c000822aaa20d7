//! Where everything that a back end measures goes.

use std::fmt;

use crate::ledger::Origin;
use crate::model::text::format_into;
use crate::model::{Address, Anomaly, Event, SiteId, TextId};
use crate::os::c_text::CText;

/// A text that lives as long as the process, and is followed by a NUL.
#[derive(Clone, Copy, Default)]
pub struct Interned {
    pub id: TextId,
    pub text: &'static str,
}

/// Back ends may hold their own locks, so no method calls back into them, or calls a vendor.
pub trait Sink: Sync {
    /// The id is none if the text is empty or cannot be kept.
    fn intern(&self, text: &[u8]) -> Interned;

    /// For a launching thread: a name that has been seen before takes no lock that `report` holds.
    fn launch_name(&self, name: CText) -> TextId {
        self.intern(name.prefix(crate::model::limits::NAME_BYTES + 1))
            .id
    }

    fn report(&self, event: Event);

    /// Whether any view shows when work began, and not just how long it took.
    fn shows_starts(&self) -> bool;

    /// Makes room for this many more gauges, so that reporting them allocates nothing.
    fn reserve_gauges(&self, count: usize);

    fn count(&self, anomaly: Anomaly, count: u64);

    /// Counts one without taking a lock, as after a panic or a fork.
    fn count_unseen(&self, anomaly: Anomaly) {
        self.count(anomaly, 1);
    }

    /// Counts one, and gives the user the detail.
    fn complain(&self, anomaly: Anomaly, detail: fmt::Arguments);

    /// The site as `file:line`.
    fn site_text(&self, site: SiteId) -> TextId;

    /// The stack, label and site of the present call. No lock may be held.
    fn caller(&self) -> Origin;

    /// `kind` is the label if `origin` has none.
    fn allocate(&self, pool: &str, address: Address, bytes: u64, kind: &str, origin: Origin);

    /// An allocation has failed. No lock may be held.
    fn out_of_memory(&self, pool: &str, bytes: u64);

    fn free(&self, pool: &str, address: Address);

    /// For a name of at most 64 bytes.
    fn intern_formatted(&self, name: fmt::Arguments) -> TextId {
        self.intern(format_into(&mut [0; 64], name).as_bytes()).id
    }

    /// Shows in every view why something is not measured. With no `device`, it is a whole back end.
    fn report_unavailable(&self, device: &str, what: &str, cause: &dyn fmt::Display) {
        let mut buffer = [0; 2048];
        let cause = format_into(&mut buffer, format_args!("{cause}"));
        let [device, what, cause] = [device, what, cause].map(|it| self.intern(it.as_bytes()).id);
        self.report(Event::Unavailable {
            device,
            what,
            cause,
        });
    }
}
