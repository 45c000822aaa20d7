//! Turning records and driver calls into events. Nothing here calls CUPTI.

use super::calls::Call;
use super::driver_memory::DriverMemory;
use super::graphs::Graphs;
use super::records::{Activity, MemoryChange, TracedWork, What};
use super::virtual_memory::VirtualMemory;
use super::work_names::WorkNames;
use crate::gpu::Sink;
use crate::model::{Anomaly, Event, GpuWorkKind};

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

    pub fn record(&mut self, record: Activity) {
        match record {
            Activity::Work(work) => self.work(work),
            Activity::Memory { time, change } => self.memory.push(time, change, self.sink),
        }
    }

    fn work(&mut self, work: TracedWork) {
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
            label: Default::default(),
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

    pub fn call(&mut self, call: Call, now: u64) {
        let sink = self.sink;
        match call {
            Call::ContextDestroyed { context } => {
                self.graphs.context_destroyed(context, now);
                (self.memory).push(now, MemoryChange::ContextDestroyed { context }, sink);
            }
            Call::GraphMade {
                id,
                correlation,
                context,
            } => {
                if self.graphs.made(id, correlation, context, now).is_none() {
                    sink.count(Anomaly::OverLimit, 1);
                }
            }
            Call::GraphDestroyed { id } => self.graphs.destroyed(id, now),
            Call::Freed { address, at } => {
                self.memory.push(at, MemoryChange::Freed { address }, sink);
            }
            Call::VirtualMemoryBegins { correlation, bytes } => {
                if self.memory.leave_out(correlation, bytes, now).is_none() {
                    sink.count(Anomaly::Untracked, 1);
                }
            }
            Call::VirtualMemory(call) => {
                let address = self.memory.addresses.next();
                let mut changed = |change| self.memory.push(now, change, sink);
                if (self.virtual_memory.follow(call, address, &mut changed)).is_none() {
                    sink.count(Anomaly::Untracked, 1);
                }
            }
            Call::ContextCreated | Call::GaveUp { .. } => {}
        }
    }

    /// Every record older than `settled` has arrived.
    pub fn settle(&mut self, settled: u64) {
        self.memory.apply_until(settled, self.sink);
        self.graphs.forget_destroyed(settled);
    }
}
