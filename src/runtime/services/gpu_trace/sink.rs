//! Handing traced activity to the monitor.

use std::fmt::Display;

use crate::gpu::trace::{BACK_END, Sink};
use crate::model::text::format_into;
use crate::model::{Address, Anomaly, Event, PoolId, PoolRole, TextId};
use crate::runtime::{Allocation, MONITOR, Monitor, note_unseen};

pub(super) struct ToMonitor;

/// Unlike `enter`, this never does start-up's work, which may wait for a viewer.
fn with_monitor<T: Default>(call: impl FnOnce(&mut Monitor) -> T) -> T {
    let Some(mut monitor) = MONITOR.lock() else {
        note_unseen(Anomaly::DroppedEvent);
        return T::default();
    };
    call(&mut monitor)
}

fn driver_pool(monitor: &mut Monitor, device: u32) -> Option<PoolId> {
    let name = format_args!("cuda{device}{}", PoolRole::DRIVER_SUFFIX);
    monitor.pool_named(format_into(&mut [0; 32], name).as_bytes())
}

impl Sink for ToMonitor {
    fn intern(&self, text: &[u8]) -> TextId {
        with_monitor(|monitor| monitor.intern(text))
    }

    fn report(&self, event: Event) {
        with_monitor(|monitor| monitor.report_device_event(event));
    }

    fn count(&self, kind: Anomaly, count: u64) {
        if count > 0 {
            with_monitor(|monitor| monitor.count_anomalies(kind, count));
        }
    }

    fn allocate(&self, device: u32, address: Address, bytes: u64, label: &str) {
        with_monitor(|monitor| {
            let mut block = Allocation::plain(address, bytes.min(i64::MAX as u64));
            block.origin.label = monitor.intern(label.as_bytes());
            let pool = driver_pool(monitor, device);
            monitor.allocate(pool, block);
        });
    }

    fn free(&self, device: u32, address: Address) {
        with_monitor(|monitor| {
            driver_pool(monitor, device).map(|pool| monitor.free(pool, address))
        });
    }
}

/// Shows in every view why nothing is traced.
pub(super) fn unavailable(cause: &dyn Display) {
    let mut buffer = [0; 1024];
    let cause = format_into(&mut buffer, format_args!("{cause}"));
    ToMonitor.report(Event::Unavailable {
        device: TextId::NONE,
        what: ToMonitor.intern(BACK_END.as_bytes()),
        cause: ToMonitor.intern(cause.as_bytes()),
    });
}
