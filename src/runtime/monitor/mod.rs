//! The monitor: the ledger, the views that are on, and the ways in for hooks.

pub(super) mod anomalies;
pub mod arguments;
pub mod counters;
mod crowding;
mod device_tables;
mod entering;
pub mod hooks;
mod memory;
mod naming;
pub(super) mod outputs;
mod parallel;
mod scopes;
mod snapshots;
mod watermarks;

use crate::ledger::{Guesses, Ledger};
use crate::model::{Event, PoolId, TextId};
use anomalies::AnomalyLog;
use arguments::Lookup;
use crowding::Crowding;
use device_tables::DeviceTables;
pub use memory::Allocation;
use outputs::Views;
pub(super) use parallel::PerCore;
use scopes::TaskScopes;
pub(super) use snapshots::rank;
pub use snapshots::{Detail, KeptSnapshot, snapshot};

pub struct Monitor {
    pub ledger: Ledger,
    guesses: Guesses,
    /// None until a hook has allocated in it.
    local_pool: PoolId,
    pub views: Views,
    pub anomalies: AnomalyLog,
    scopes: TaskScopes,
    devices: DeviceTables,
    pub app_info: Vec<TextId>,
    zones_begun: u64,
    crowding: Crowding,
}

impl Monitor {
    pub const fn new() -> Self {
        Self {
            ledger: Ledger::new(),
            guesses: Guesses::new(),
            local_pool: PoolId::NONE,
            views: Views::new(),
            anomalies: AnomalyLog::new(),
            scopes: TaskScopes::new(),
            devices: DeviceTables::new(),
            app_info: Vec::new(),
            zones_begun: 0,
            crowding: Crowding::new(),
        }
    }

    #[inline(always)]
    fn lookup(&mut self) -> Lookup<'_> {
        Lookup {
            ledger: &self.ledger,
            local_pool: self.local_pool,
            guesses: &mut self.guesses,
        }
    }

    /// Sends an event to the views that are on.
    #[inline(always)]
    pub fn emit(&mut self, event: Event) {
        if self.views.are_listening() {
            self.views.publish(&self.ledger, event);
        }
    }

    #[inline(always)]
    pub fn has_listeners(&self) -> bool {
        self.views.are_listening()
    }

    /// Emits an event that a reader will want to see the counters beside.
    pub fn emit_with_counters(&mut self, event: Event) {
        for (counter, value) in counters::read().iter() {
            self.emit(Event::CounterIs { counter, value });
        }
        self.emit(event);
    }

    pub fn next_zone(&mut self) -> u64 {
        self.zones_begun += 1;
        self.zones_begun
    }
}
