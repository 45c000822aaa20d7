//! The monitor: the ledger, the views that are on, and the ways in for hooks.

pub(super) mod anomalies;
pub mod arguments;
pub mod counters;
mod device_tables;
pub mod hooks;
mod memory;
mod naming;
pub(super) mod outputs;
mod watermarks;

use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::ledger::{Ledger, Origin};
use crate::model::{Event, PoolId, PoolSnapshot, Snapshot, TextId};
use anomalies::AnomalyLog;
use device_tables::DeviceTables;
pub use memory::Allocation;
use outputs::Views;

pub struct Monitor {
    pub ledger: Ledger,
    /// None until a hook has allocated in it.
    pub local_pool: PoolId,
    pub views: Views,
    pub anomalies: AnomalyLog,
    pub task_origins: FxHashMap<u64, Origin>,
    pub devices: DeviceTables,
    pub app_info: Vec<TextId>,
    zones_begun: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Detail {
    Totals,
    WithHolders,
}

impl Monitor {
    pub const fn new() -> Self {
        Self {
            ledger: Ledger::new(),
            local_pool: PoolId::NONE,
            views: Views::new(),
            anomalies: AnomalyLog::new(),
            task_origins: FxHashMap::with_hasher(FxBuildHasher),
            devices: DeviceTables::new(),
            app_info: Vec::new(),
            zones_begun: 0,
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

    /// The counters and anomalies alone, which need no memory.
    pub fn bare_snapshot(&self) -> Snapshot<'static> {
        Snapshot {
            counters: counters::read(),
            anomalies: self.anomaly_counts(),
            ..Snapshot::default()
        }
    }

    /// Unsorted, so that the lock is held briefly; [`rank`] finishes it.
    pub fn unranked_snapshot(&self, detail: Detail) -> Option<Snapshot<'static>> {
        let mut snapshot = self.bare_snapshot();
        snapshot.pools = self.ledger.pool_snapshots(detail == Detail::WithHolders)?;
        self.devices.add_to(&mut snapshot, &self.ledger)?;
        Some(snapshot)
    }
}

pub fn rank(snapshot: &mut Snapshot) {
    snapshot
        .pools
        .iter_mut()
        .for_each(PoolSnapshot::rank_holders);
    (snapshot.kernels)
        .sort_unstable_by_key(|kernel| (std::cmp::Reverse(kernel.total_ns), kernel.name));
    (snapshot.gauges).sort_unstable_by_key(|gauge| (gauge.device, gauge.counter));
    (snapshot.unavailable).sort_unstable_by_key(|missing| (missing.device, missing.what));
}

/// The state between two hooks. `None` if there is no memory for it.
pub fn snapshot(detail: Detail) -> Option<Snapshot<'static>> {
    let mut snapshot = crate::runtime::MONITOR.lock()?.unranked_snapshot(detail)?;
    rank(&mut snapshot);
    Some(snapshot)
}
