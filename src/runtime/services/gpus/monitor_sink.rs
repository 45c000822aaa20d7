//! Handing what GPU back ends measure to the monitor.

use std::fmt;

use super::name_cache;
use crate::gpu::{Interned, Sink};
use crate::model::{Address, Anomaly, Event, TextId};
use crate::os::c_text::CText;
use crate::runtime::{Allocation, MONITOR, Monitor, note_unseen, timeline_is_on};

pub(super) struct MonitorSink;

/// Unlike `enter`, this never does start-up's work, which may wait for a viewer.
fn with_monitor<T: Default>(call: impl FnOnce(&mut Monitor) -> T) -> T {
    let Some(mut monitor) = MONITOR.lock() else {
        note_unseen(Anomaly::DroppedEvent);
        return T::default();
    };
    call(&mut monitor)
}

impl Sink for MonitorSink {
    fn intern(&self, text: &[u8]) -> Interned {
        with_monitor(|monitor| {
            let id = monitor.intern(text);
            let text = monitor.ledger.names.text(id);
            Interned { id, text }
        })
    }

    fn launch_name(&self, name: CText) -> TextId {
        name_cache::id(name)
    }

    fn report(&self, event: Event) {
        with_monitor(|monitor| monitor.report_device_event(event));
    }

    fn shows_starts(&self) -> bool {
        timeline_is_on()
    }

    fn reserve_gauges(&self, count: usize) {
        with_monitor(|monitor| monitor.reserve_gauges(count));
    }

    fn count(&self, anomaly: Anomaly, count: u64) {
        if count > 0 {
            with_monitor(|monitor| monitor.count_anomalies(anomaly, count));
        }
    }

    fn count_unseen(&self, anomaly: Anomaly) {
        note_unseen(anomaly);
    }

    fn complain(&self, anomaly: Anomaly, detail: fmt::Arguments) {
        with_monitor(|monitor| monitor.anomaly(anomaly, detail));
    }

    fn allocate(&self, pool: &str, address: Address, bytes: u64, label: &str) {
        with_monitor(|monitor| {
            let mut block = Allocation::plain(address, bytes.min(i64::MAX as u64));
            block.origin.label = monitor.intern(label.as_bytes());
            let pool = monitor.pool_named(pool.as_bytes());
            monitor.allocate(pool, block);
        });
    }

    fn free(&self, pool: &str, address: Address) {
        with_monitor(|monitor| {
            (monitor.pool_named(pool.as_bytes())).map(|pool| monitor.free(pool, address))
        });
    }
}
