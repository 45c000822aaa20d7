//! Handing what GPU back ends measure to the monitor.

use std::fmt;

use portable_atomic::{AtomicU64, Ordering};

use super::name_cache;
use crate::gpu::{Interned, Sink, thread_label};
use crate::ledger::Origin;
use crate::model::text::format_into;
use crate::model::{Address, Anomaly, Event, SiteId, TextId};
use crate::os::c_text::CText;
use crate::os::clock;
use crate::os::output::{REPORT_PATIENCE, to_stderr};
use crate::runtime::services::stacks;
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

    fn report(&self, mut event: Event) {
        with_monitor(|monitor| {
            if let Event::GpuWork { label, .. } = &mut event {
                *label = monitor.known_label(*label);
            }
            monitor.report_device_event(event);
        });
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

    fn site_text(&self, site: SiteId) -> TextId {
        with_monitor(|monitor| {
            let names = &monitor.ledger.names;
            let Some(site) = names.resolve_site(site).and_then(|it| names.call_site(it)) else {
                return TextId::NONE;
            };
            let mut buffer = [0; 512];
            let text = format_into(&mut buffer, format_args!("{}:{}", site.file, site.line));
            monitor.intern(text.as_bytes())
        })
    }

    fn caller(&self) -> Origin {
        thread_label::completed(stacks::origin_here())
    }

    fn allocate(&self, pool: &str, address: Address, bytes: u64, kind: &str, origin: Origin) {
        with_monitor(|monitor| {
            let mut block = Allocation::plain(address, bytes.min(i64::MAX as u64));
            block.origin = origin;
            if origin.label == TextId::NONE {
                block.origin.label = monitor.intern(kind.as_bytes());
            }
            let pool = monitor.pool_named(pool.as_bytes());
            monitor.allocate(pool, block);
        });
    }

    fn out_of_memory(&self, pool: &str, bytes: u64) {
        /// Allocators fail, free their caches and retry, so stderr hears of one failure in this long.
        const QUIET_NS: u64 = 60_000_000_000;
        static QUIET_UNTIL: AtomicU64 = AtomicU64::new(0);
        let report = with_monitor(|monitor| {
            let pool = monitor.pool_named(pool.as_bytes())?;
            monitor.out_of_memory(pool, bytes.min(i64::MAX as u64))
        });
        let now = clock::now();
        let begin_quiet = |until| (until <= now).then_some(now + QUIET_NS);
        if let Some(report) = report
            && (QUIET_UNTIL.fetch_update(Ordering::Relaxed, Ordering::Relaxed, begin_quiet)).is_ok()
        {
            to_stderr(REPORT_PATIENCE, |out| report.write(out));
        }
    }

    fn free(&self, pool: &str, address: Address) {
        with_monitor(|monitor| {
            (monitor.pool_named(pool.as_bytes())).map(|pool| monitor.free(pool, address))
        });
    }
}
