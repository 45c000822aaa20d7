//! The ways in which a hook can name its pool and say where its block comes from.

use crate::ledger::Origin;
use crate::model::{Address, PoolId, limits};
use crate::os::c_text::CText;
use crate::runtime::Monitor;

/// How a hook names its pool.
pub trait PoolArgument: Copy {
    /// False for a null name or a zero handle.
    #[inline(always)]
    fn is_given(self) -> bool {
        true
    }

    /// False for a handle that was never given out.
    #[inline(always)]
    fn is_valid(self, _: &Monitor) -> bool {
        true
    }

    /// Cheap and unable to panic, but it may not know.
    fn recall(self, monitor: &mut Monitor) -> Option<PoolId>;
    fn find(self, monitor: &mut Monitor) -> PoolId;
    fn find_or_make(self, monitor: &mut Monitor) -> Option<PoolId>;
    fn report_unmatched(self, monitor: &mut Monitor, address: Address);
}

impl PoolArgument for Option<CText<'_>> {
    #[inline(always)]
    fn is_given(self) -> bool {
        self.is_some()
    }

    #[inline(always)]
    fn recall(self, monitor: &mut Monitor) -> Option<PoolId> {
        monitor.ledger.recall_pool(self?)
    }

    #[inline(always)]
    fn find(self, monitor: &mut Monitor) -> PoolId {
        self.and_then(|name| monitor.ledger.find_pool(name))
            .unwrap_or_default()
    }

    #[inline(always)]
    fn find_or_make(self, monitor: &mut Monitor) -> Option<PoolId> {
        monitor.pool(self?)
    }

    fn report_unmatched(self, monitor: &mut Monitor, address: Address) {
        let name = self.map_or(&[][..], |name| name.prefix(limits::NAME_BYTES));
        monitor.unmatched_free(name, address);
    }
}

impl PoolArgument for PoolId {
    #[inline(always)]
    fn is_given(self) -> bool {
        self != Self::NONE
    }

    #[inline(always)]
    fn is_valid(self, monitor: &Monitor) -> bool {
        monitor.ledger.has_pool(self)
    }

    #[inline(always)]
    fn recall(self, _: &mut Monitor) -> Option<PoolId> {
        Some(self)
    }

    #[inline(always)]
    fn find(self, _: &mut Monitor) -> PoolId {
        self
    }

    #[inline(always)]
    fn find_or_make(self, _: &mut Monitor) -> Option<PoolId> {
        Some(self)
    }

    fn report_unmatched(self, monitor: &mut Monitor, address: Address) {
        let name = monitor.ledger.pool_raw_name(self).unwrap_or_default();
        monitor.unmatched_free(name, address);
    }
}

/// The pool "local", whose hooks are the busiest: its id is kept, so its name is not compared.
#[derive(Clone, Copy)]
pub struct Local;

impl PoolArgument for Local {
    #[inline(always)]
    fn recall(self, monitor: &mut Monitor) -> Option<PoolId> {
        Some(monitor.local_pool)
    }

    fn find(self, monitor: &mut Monitor) -> PoolId {
        Some(CText::from(c"local")).find(monitor)
    }

    fn find_or_make(self, monitor: &mut Monitor) -> Option<PoolId> {
        monitor.local_pool = monitor.pool(c"local".into())?;
        Some(monitor.local_pool)
    }

    fn report_unmatched(self, monitor: &mut Monitor, address: Address) {
        monitor.unmatched_free(b"local", address);
    }
}

/// Where an allocation comes from.
pub trait Provenance: Copy {
    /// Cheap and unable to panic, but it may not know.
    fn recall(self, monitor: &mut Monitor) -> Option<Origin>;

    fn find(self, monitor: &mut Monitor) -> Origin {
        self.recall(monitor).unwrap_or_default()
    }

    #[inline(always)]
    fn key(self) -> u64 {
        0
    }
}

#[derive(Clone, Copy)]
pub struct Anonymous;

impl Provenance for Anonymous {
    #[inline(always)]
    fn recall(self, _: &mut Monitor) -> Option<Origin> {
        Some(Origin::default())
    }
}

#[derive(Clone, Copy)]
pub struct Labelled<'a>(pub Option<CText<'a>>);

impl Provenance for Labelled<'_> {
    #[inline(always)]
    fn recall(self, monitor: &mut Monitor) -> Option<Origin> {
        let label = monitor.ledger.names.recall(self.0?)?;
        Some(Origin {
            label,
            ..Origin::default()
        })
    }

    fn find(self, monitor: &mut Monitor) -> Origin {
        Origin {
            label: monitor.intern_c(self.0),
            ..Origin::default()
        }
    }
}

/// What the caller knows, completed from the scope of a green thread.
#[derive(Clone, Copy, Default)]
pub struct InTask {
    pub task: u64,
    pub origin: Origin,
    pub key: u64,
}

impl Provenance for InTask {
    #[inline(always)]
    fn recall(self, monitor: &mut Monitor) -> Option<Origin> {
        Some(monitor.within_task(self.task, self.origin))
    }

    #[inline(always)]
    fn key(self) -> u64 {
        self.key
    }
}
