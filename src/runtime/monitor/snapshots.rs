//! Snapshots and reports that are read after the lock is let go, while names go on giving way.

use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use super::{Monitor, counters};
use crate::ledger::{Census, Loan};
use crate::model::{Event, PoolId, PoolRole, PoolSnapshot, Snapshot, device_memory};
use crate::os::memory::has_headroom;
use crate::os::thread;
use crate::runtime::MONITOR;
use crate::views::text::out_of_memory::{MOST_HOLDERS, OutOfMemoryReport};

/// For another thread's snapshot of a large ledger.
const PATIENCE: Duration = Duration::from_secs(20);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Detail {
    Totals,
    /// Its strings last for good as far as the limits allow, as the C ABI promises.
    WithHolders,
}

/// Returns a loan when dropped.
struct Borrowed(Loan);

impl Drop for Borrowed {
    fn drop(&mut self) {
        while !self.0.is_empty()
            && let Some(mut monitor) = MONITOR.lock()
        {
            // SAFETY: whatever holds the strings is being dropped.
            unsafe { monitor.ledger.take_back(&mut self.0) };
            if !self.0.is_empty() {
                monitor.let_others_in();
            }
        }
    }
}

pub struct KeptSnapshot {
    snapshot: Snapshot<'static>,
    loans: Vec<Arc<Borrowed>>,
}

impl KeptSnapshot {
    pub fn get(&self) -> &Snapshot<'_> {
        &self.snapshot
    }

    pub fn consume<T>(mut self, reader: impl FnOnce(&mut Snapshot) -> T) -> T {
        reader(&mut self.snapshot)
    }

    /// `None` if there is no memory for it.
    pub fn since(&self, earlier: &Self) -> Option<Self> {
        let mut loans = Vec::new();
        (loans.try_reserve(self.loans.len() + earlier.loans.len())).ok()?;
        loans.extend(self.loans.iter().chain(&earlier.loans).cloned());
        let snapshot = self.snapshot.since(&earlier.snapshot)?;
        Some(Self { snapshot, loans })
    }
}

/// The state between two hooks. `None` if there is no memory for it.
pub fn snapshot(detail: Detail) -> Option<KeptSnapshot> {
    let mut entered = MONITOR.lock()?;
    if detail == Detail::WithHolders && !entered.ledger.can_pause_census() {
        drop(entered);
        let mut turn = None;
        thread::wait_until(PATIENCE, || {
            turn = MONITOR.lock().filter(|it| it.ledger.can_pause_census());
            turn.is_some()
        });
        entered = turn?;
    }
    let (mut snapshot, mut census) = entered.begin_snapshot(detail)?;
    entered.ledger.continue_census(&mut census);
    if !census.is_complete() {
        entered.ledger.pause_census(census);
        census = loop {
            entered.let_others_in();
            entered = MONITOR.lock()?;
            if let Some(census) = entered.ledger.resume_census() {
                break census;
            }
        };
    }
    drop(entered);
    let loan = Borrowed(std::mem::take(&mut census.loan));
    snapshot.pools = census.take_pools()?;
    rank(&mut snapshot);
    let loans = match loan.0.is_empty() {
        true => Vec::new(),
        false => has_headroom(1 << 20).then(|| vec![Arc::new(loan)])?,
    };
    Some(KeptSnapshot { snapshot, loans })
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

/// To be written, and dropped, once the lock is let go.
pub struct KeptOutOfMemory {
    report: OutOfMemoryReport<'static>,
    _loan: Borrowed,
}

impl KeptOutOfMemory {
    pub fn write(&self, out: &mut impl Write) -> io::Result<()> {
        self.report.write(out)
    }
}

impl Monitor {
    /// The counters and anomalies alone, which need no memory.
    pub fn bare_snapshot(&self) -> Snapshot<'static> {
        Snapshot {
            counters: counters::read(),
            anomalies: self.anomaly_counts(),
            pools_given_way: self.ledger.pools_given_way() as i64,
            ..Snapshot::default()
        }
    }

    fn begin_snapshot(&mut self, detail: Detail) -> Option<(Snapshot<'static>, Census)> {
        let mut snapshot = self.bare_snapshot();
        self.devices.add_to(&mut snapshot, &self.ledger)?;
        let census = match detail {
            Detail::Totals => self.ledger.begin_census(false, Loan::default()),
            Detail::WithHolders => self.ledger.begin_census(true, Loan::for_good()),
        };
        Some((snapshot, census?))
    }

    /// For the exit: made in one go, and its names are kept for ever. [`rank`] finishes it.
    pub fn unranked_snapshot(&mut self, detail: Detail) -> Option<Snapshot<'static>> {
        let (mut snapshot, mut census) = self.begin_snapshot(detail)?;
        while !census.is_complete() {
            self.ledger.continue_census(&mut census);
        }
        snapshot.pools = census.take_pools()?;
        Some(snapshot)
    }

    /// Marks the views, and returns the report.
    pub fn out_of_memory(&mut self, pool: PoolId, bytes: u64) -> Option<KeptOutOfMemory> {
        self.emit_with_counters(Event::OutOfMemory { pool, bytes });
        let (ledger, mut loan) = (&mut self.ledger, Loan::default());
        let totals = ledger.lend_totals(pool, &mut loan)?;
        let device = match PoolRole::of(totals.name) {
            PoolRole::Nursery(Some(device)) | PoolRole::Driver(device) => device,
            _ => totals.name,
        };
        let pools = ledger.all_totals().unwrap_or_default();
        let memory = device_memory(&pools).find(|memory| memory.device == device);
        let memory = memory.map(|memory| memory.of_device(device));
        let (largest, holders) = ledger.largest_holders::<MOST_HOLDERS>(pool);
        let largest = largest.map(|holder| Some(ledger.lend_holding(holder, &mut loan)?.1));
        Some(KeptOutOfMemory {
            report: OutOfMemoryReport {
                pool: totals,
                wanted: bytes as i64,
                memory,
                largest,
                holders,
            },
            _loan: Borrowed(loan),
        })
    }
}
