//! One process's use of CUPTI: attaching, taking in what it delivers, and flushing.

use std::ffi::{CStr, c_void};

use std::time::Duration;

use portable_atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};

use super::TraceMode;
use super::async_free::{AsyncFreeGuard, MEMORY_KINDS};
use super::buffers::Buffers;
use super::calls::{self, Call};
use super::collector::Collector;
use super::cupti::{Callbacks, Cupti, CuptiHandle};
use super::driver_pool;
use super::graph_memory::GraphMemory;
use super::launch_labels::{LAUNCHING, LaunchLabels};
use super::records::{self, Activity, What, kind};
use super::stream_pools::MOST_POOLS;
use super::virtual_memory::VirtualMemoryCall;
use crate::gpu::{Result, Sink, thread_label};
use crate::ledger::Origin;
use crate::model::Anomaly;
use crate::os::clock;
use crate::os::lock::Lock;
use crate::os::memory::try_push;

const WORK: [u32; 4] = [
    kind::CONCURRENT_KERNEL,
    kind::COPY,
    kind::PEER_COPY,
    kind::FILL,
];
/// A kernel that never ends keeps its buffer for ever, but must not freeze the memory figures.
const LONGEST_HOLD_NS: u64 = 30_000_000_000;
const LOCK_PATIENCE: Duration = Duration::from_millis(500);

/// What the owner of a [`Tracer`] must act on.
pub(crate) enum Notice<'a> {
    ContextCreated,
    /// CUPTI has detached itself, and must not be called again.
    GaveUp(&'a CStr),
}

pub(crate) struct Tracer {
    cupti: Cupti,
    async_free: AsyncFreeGuard,
    pub sink: &'static dyn Sink,
    /// Apart from the collector, so that a launch never waits while records are read.
    buffers: Lock<Buffers>,
    collector: Lock<Collector>,
    /// When each allocation that has not returned began. Its record waits, or the block would enter
    /// with no stack.
    allocating_since: Lock<Vec<u64>>,
    labels: LaunchLabels,
    /// The stream-ordered pools that may be measured. Held meanwhile, so that none is destroyed.
    pool_handles: Lock<Vec<usize>>,
    graph_memory: GraphMemory,
    /// 0 until CUPTI is ours.
    subscriber: AtomicUsize,
    /// Whole-graph records come even while stopped. Those that start in this span are left out.
    stopped: [AtomicU64; 2],
    /// Until CUDA is in use there is nothing to flush, and the program may still fork.
    in_use: AtomicBool,
    settled: AtomicU64,
}

impl Tracer {
    pub fn load(sink: &'static dyn Sink) -> Result<Self> {
        let cupti = Cupti::load()?;
        Ok(Self {
            cupti,
            async_free: AsyncFreeGuard::new(),
            sink,
            buffers: Lock::new(Buffers::default()),
            collector: Lock::new(Collector::new(sink)),
            allocating_since: Lock::new(Vec::new()),
            labels: LaunchLabels::new(),
            pool_handles: Lock::new(Vec::new()),
            graph_memory: GraphMemory::new(),
            subscriber: AtomicUsize::new(0),
            stopped: [0, 0].map(AtomicU64::new),
            in_use: AtomicBool::new(false),
            settled: AtomicU64::new(0),
        })
    }

    /// Claims CUPTI for good and follows memory from now on; or fails and leaves CUPTI free.
    pub fn attach(&self, mode: TraceMode, callbacks: Callbacks) -> Result<()> {
        let subscriber = self.cupti.subscribe(callbacks)?;
        (self.configure(subscriber, mode, callbacks))
            .inspect_err(|_| self.cupti.unsubscribe(subscriber))?;
        self.subscriber.store(subscriber, Ordering::SeqCst);
        if thread_label::is_used() {
            self.watch_launches();
        }
        Ok(())
    }

    /// From now on, work gets the label of the thread that launched it.
    pub fn watch_launches(&self) {
        let subscriber = self.subscriber.load(Ordering::SeqCst);
        if subscriber != 0 {
            for id in self.cupti.callbacks_named(calls::DRIVER, &LAUNCHING) {
                _ = self.cupti.watch(subscriber, calls::DRIVER, id);
            }
        }
    }

    fn configure(&self, subscriber: CuptiHandle, mode: TraceMode, to: Callbacks) -> Result<()> {
        self.cupti.register(to)?;
        for (domain, id) in calls::needed() {
            self.cupti.watch(subscriber, domain, id)?;
        }
        let (domain, id) = calls::GIVING_UP;
        _ = self.cupti.watch(subscriber, domain, id);
        self.cupti.enable(match mode {
            TraceMode::Kernels => &MEMORY_KINDS,
            // It could not be enabled again once graphs exist, so it stays on.
            TraceMode::WholeGraphs => &[kind::MEMORY, kind::MEMORY_POOL, kind::GRAPH],
        })
    }

    pub fn start_work(&self) -> Result<()> {
        self.cupti.enable(&WORK)?;
        self.stopped[1].store(clock::now(), Ordering::Relaxed);
        Ok(())
    }

    pub fn stop_work(&self) {
        self.stopped[0].store(clock::now(), Ordering::Relaxed);
        self.stopped[1].store(u64::MAX, Ordering::Relaxed);
        self.cupti.disable(&WORK);
    }

    pub fn lend_buffer(&self) -> Option<(*mut u8, usize)> {
        self.in_use.store(true, Ordering::Relaxed);
        self.buffers.lock()?.lend(clock::now())
    }

    /// # Safety
    /// CUPTI has just returned `buffer`, with `valid` bytes of records.
    pub unsafe fn take_buffer(&self, buffer: *mut u8, valid: usize) {
        if !(self.buffers.lock()).is_some_and(|buffers| buffers.is_lent(buffer)) {
            return;
        }
        let take = |record| {
            // SAFETY: the caller vouches for the buffer, so the record is whole until we return.
            if let Some(record) = unsafe { records::decode(record) } {
                self.take_record(record);
            }
        };
        // SAFETY: the caller vouches for the buffer.
        if valid > 0 && !unsafe { self.cupti.for_each_record(buffer, valid, take) } {
            self.sink.count(Anomaly::LostGpuTiming, 1);
        }
        if let Some(mut buffers) = self.buffers.lock() {
            buffers.take_back(buffer);
        }
    }

    /// The lock is taken for each record, so that it is never held while CUPTI runs.
    fn take_record(&self, record: Activity) {
        let [from, until] = self.stopped.each_ref().map(|at| at.load(Ordering::Relaxed));
        if let Activity::Work(work) = &record
            && matches!(work.what, What::Graph)
            && (from..until).contains(&work.start)
            && from != 0
        {
            return;
        }
        match self.collector.lock() {
            Some(mut collector) => collector.record(record, &self.labels),
            None => self.sink.count(Anomaly::LostGpuTiming, 1),
        }
    }

    /// # Safety
    /// These are the arguments of a CUPTI callback that does not return during `'a`.
    pub unsafe fn follow<'a>(
        &self,
        domain: u32,
        id: u32,
        data: *const c_void,
    ) -> Option<Notice<'a>> {
        // SAFETY: the caller vouches for the arguments.
        let (call, returning, on_graph) = unsafe {
            (
                calls::decode(&self.cupti, &self.async_free, domain, id, data),
                calls::returning_allocation(domain, id, data),
                calls::returning_graph_call(domain, id, data),
            )
        };
        if let Some(context) = on_graph {
            if let Some(device) = (context != 0)
                .then(|| self.cupti.device_of(context))
                .flatten()
            {
                self.graph_memory.device_is_used(device);
            }
            self.graph_memory
                .may_have_grown(&self.cupti.driver, self.sink);
        }
        let notice = call.and_then(|call| self.act_on(call));
        if let Some(began) = returning
            && let Some(mut calls) = self.allocating_since.lock()
            && let Some(place) = calls.iter().position(|&it| it == began)
        {
            calls.swap_remove(place);
        }
        notice
    }

    fn act_on<'a>(&self, call: Call<'a>) -> Option<Notice<'a>> {
        match call {
            Call::AllocationBegins { at } => try_push(&mut *self.allocating_since.lock()?, at)?,
            Call::GaveUp { message } => return Some(Notice::GaveUp(message)),
            Call::ContextCreated { device } => {
                device.inspect(|&device| self.graph_memory.device_is_used(device));
                self.in_use.store(true, Ordering::Relaxed);
                return Some(Notice::ContextCreated);
            }
            Call::Launch { .. } if !thread_label::is_used() => {}
            Call::Launch { correlation } => self
                .labels
                .note(correlation, thread_label::of_work(self.sink)),
            Call::AllocatedFromPool { address } => self.follow_pool_of(address),
            Call::PoolTrimmed => self.measure_pools(Origin::default()),
            Call::PoolEnds { handle } => self.pool_handles.lock()?.retain(|&it| it != handle),
            Call::OutOfMemory { device, bytes } => {
                self.measure_pools(Origin::default());
                driver_pool::out_of_memory(self.sink, device, bytes);
            }
            call @ (Call::Allocated { .. }
            | Call::VirtualMemory(VirtualMemoryCall::Create { .. })) => {
                // A pool may have just given back the memory that this block is made of.
                self.measure_pools(Origin::default());
                let origin = self.sink.caller();
                self.collector.lock()?.call(call, origin, clock::now());
            }
            Call::ModuleLoaded(_) => {
                // It outlasts the scope of whichever launch first needed it.
                let origin = Origin {
                    stack: self.sink.caller().stack,
                    ..Origin::default()
                };
                self.collector.lock()?.call(call, origin, clock::now());
            }
            call => (self.collector.lock()?).call(call, Origin::default(), clock::now()),
        }
        None
    }

    /// If the driver cannot say how large the block's pool is, that is left to the records.
    fn follow_pool_of(&self, address: u64) {
        let driver = &self.cupti.driver;
        let found = || {
            let (handle, device) = (driver.pool_of(address)?, driver.device_of(address)?);
            let bytes = driver.pool_bytes(handle)?;
            let mut handles = self.pool_handles.lock()?;
            if !handles.contains(&handle) && handles.len() < MOST_POOLS {
                try_push(&mut handles, handle)?;
            }
            let mut collector = self.collector.lock()?;
            Some(bytes > (collector.stream_pools()).used(handle, device, address, self.sink)?)
        };
        match found() {
            Some(true) => self.measure_pools(self.sink.caller()),
            // Taking a stack costs more than the allocation did, so it is kept for growth.
            Some(false) => self.measure_pools(Origin::default()),
            None => {}
        }
    }

    fn measure_pools(&self, grown_by: Origin) {
        self.graph_memory
            .may_have_shrunk(&self.cupti.driver, self.sink);
        for &handle in self.pool_handles.lock().iter().flat_map(|it| it.iter()) {
            let now = clock::now();
            if let Some(bytes) = self.cupti.driver.pool_bytes(handle)
                && let Some(mut collector) = self.collector.lock()
                && (collector
                    .stream_pools()
                    .measured(handle, bytes, now, grown_by, self.sink))
                .is_none()
            {
                self.sink.count(Anomaly::Untracked, 1);
            }
        }
    }

    /// Takes in whatever has finished. If `forced`, unfinished work is given up as lost.
    pub fn flush(&self, forced: bool) {
        let began = clock::now();
        if self.in_use.load(Ordering::Relaxed) {
            self.cupti.flush(forced);
            (self.sink).count(Anomaly::LostGpuTiming, self.cupti.take_dropped());
        }
        let oldest = (self.buffers.lock()).and_then(|buffers| buffers.oldest_loan());
        let settled = began.min(oldest.unwrap_or(began));
        let overdue = began.saturating_sub(LONGEST_HOLD_NS);
        let allocating_since = self.allocating_since.lock().and_then(|mut calls| {
            // A thread may have been cancelled inside its call.
            calls.retain(|&since| since > overdue);
            calls.iter().copied().min()
        });
        if let Some(mut collector) = self.collector.lock() {
            let held = allocating_since.map_or(settled, |since| settled.min(since - 1));
            collector.settle(held.max(overdue));
        }
        self.settled.store(settled, Ordering::Release);
    }

    /// Everything from before this time has reached the sink.
    pub fn settled(&self) -> u64 {
        self.settled.load(Ordering::Acquire)
    }

    pub fn buffers_out(&self) -> usize {
        (self.buffers.lock_within(LOCK_PATIENCE)).map_or(0, |buffers| buffers.lent_count())
    }

    /// Ends without calling CUPTI. Each buffer that it still has held a record at least.
    pub fn finish(&self) {
        if let Some(mut collector) = self.collector.lock_within(LOCK_PATIENCE) {
            collector.settle(u64::MAX);
        }
        (self.sink).count(Anomaly::LostGpuTiming, self.buffers_out() as u64);
    }
}
