//! Turning records and driver calls into events. Nothing here calls CUPTI.

use super::calls::Call;
use super::driver_memory::DriverMemory;
use super::graphs::Graphs;
use super::launch_labels::LaunchLabels;
use super::records::{Activity, TracedWork, What};
use super::stream_pools::StreamPools;
use super::virtual_memory::{VirtualChange, VirtualMemory};
use super::work_names::WorkNames;
use crate::gpu::Sink;
use crate::ledger::Origin;
use crate::model::{Anomaly, Event, GpuWorkKind, TextId};

pub(super) struct Collector {
    sink: &'static dyn Sink,
    names: WorkNames,
    graphs: Graphs,
    memory: DriverMemory,
    virtual_memory: VirtualMemory,
}

impl Collector {
    pub fn new(sink: &'static dyn Sink) -> Self {
        Self {
            sink,
            names: WorkNames::default(),
            graphs: Graphs::default(),
            memory: DriverMemory::default(),
            virtual_memory: VirtualMemory::default(),
        }
    }

    pub fn record(&mut self, record: Activity, labels: &LaunchLabels) {
        match record {
            Activity::Work(work) => self.work(labels.of(work.correlation), work),
            Activity::Memory { time, change } => self.memory.push(time, change, self.sink),
        }
    }

    fn work(&mut self, label: TextId, work: TracedWork) {
        let sink = self.sink;
        let call = self.graphs.call(work.correlation);
        // It was still running at exit, or CUPTI had no device memory for its times.
        if work.start == 0 || work.end == 0 {
            return sink.count(Anomaly::LostGpuTiming, 1);
        }
        if work.end <= work.start {
            return sink.count(Anomaly::InvalidGpuTiming, 1);
        }
        let (graph, launch) = match work.graph {
            0 => (0, 0),
            id => (self.graphs.number(id, call), call),
        };
        let (kind, name, bytes) = match work.what {
            What::Kernel { mangled } => (GpuWorkKind::Kernel, self.names.work(mangled, sink), 0),
            What::Transfer { name, bytes } => {
                (GpuWorkKind::Copy, self.names.work(name, sink), bytes)
            }
            What::Graph => (GpuWorkKind::Graph, self.names.graph(graph, sink), 0),
        };
        sink.report(Event::GpuWork {
            label,
            lane: self.names.lane(work.device, work.stream, sink),
            name,
            kind,
            start: work.start,
            duration: work.end - work.start,
            weight: 1,
            bytes,
            graph,
            launch,
        });
    }

    /// `origin` is the caller's, if the call allocates.
    pub fn call(&mut self, call: Call, origin: Origin, now: u64) {
        let (sink, memory) = (self.sink, &mut self.memory);
        let mut is_tracked = true;
        match call {
            Call::ContextDestroyed { context } => {
                self.graphs.context_destroyed(context, now);
                memory.context_destroyed(context, now, sink);
            }
            Call::GraphMade {
                id,
                correlation,
                context,
            } => {
                let made = self.graphs.made(id, correlation, context, now);
                if made.is_none() {
                    sink.count(Anomaly::OverLimit, 1);
                }
            }
            Call::GraphDestroyed { id } => self.graphs.destroyed(id, now),
            Call::Allocated { block, began } => {
                is_tracked = memory.allocated(block, origin, began, now, sink).is_some()
            }
            Call::ModuleLoaded(block) => {
                is_tracked = memory.add(block, origin, now, sink).is_some()
            }
            Call::ModuleUnloaded { address } => _ = memory.remove(address, now, sink),
            Call::AllocatedUnknownSize => is_tracked = false,
            Call::PoolDestroyed { handle, began } => {
                _ = memory.pools.measured(handle, 0, began, origin, sink)
            }
            Call::Freed { address, at } => memory.freed(address, at, sink),
            Call::VirtualMemoryBegins { correlation, bytes } => {
                is_tracked = memory.leave_out(correlation, bytes, now).is_some()
            }
            Call::VirtualMemory(call) => {
                let address = memory.pools.addresses.next();
                let mut changed = |change| match change {
                    VirtualChange::Created(block) => {
                        is_tracked = memory.add(block, origin, now, sink).is_some()
                    }
                    VirtualChange::Gone { address } => _ = memory.remove(address, now, sink),
                };
                let is_followed =
                    (self.virtual_memory.follow(call, address, &mut changed)).is_some();
                is_tracked &= is_followed;
            }
            _ => {}
        }
        sink.count(Anomaly::Untracked, (!is_tracked).into());
    }

    pub fn stream_pools(&mut self) -> &mut StreamPools {
        &mut self.memory.pools
    }

    /// Every record older than `settled` has arrived.
    pub fn settle(&mut self, settled: u64) {
        self.memory.apply_until(settled, self.sink);
        self.graphs.forget_destroyed(settled);
    }
}
