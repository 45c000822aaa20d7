//! What the cache and the timer need of a vendor.

use std::ffi::c_void;

use super::{KernelLaunch, Timer, TimingRequest};
use crate::gpu::{Failure, Result};

/// One of a vendor's objects. Only the vendor's library dereferences it.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Handle(pub(in crate::gpu) usize);

impl Handle {
    pub const NULL: Self = Self(0);

    /// # Safety
    /// The vendor's library may be given `pointer` as the kind of object that it is passed as.
    pub unsafe fn new(pointer: *const c_void) -> Self {
        Self(pointer as usize)
    }

    pub fn pointer(self) -> *mut c_void {
        self.0 as *mut c_void
    }
}

/// One life of a context: vendors reuse a dead one's handle.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ContextKey {
    pub api: u32,
    pub handle: Handle,
    pub generation: u64,
}

/// A stream or command list. Its context and device are null if the vendor can look them up.
#[derive(Clone, Copy)]
pub struct GpuQueue {
    pub handle: Handle,
    pub context: Handle,
    pub device: Handle,
}

/// Where a queue's work runs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct QueuePlace {
    pub context: ContextKey,
    /// Null unless a context can span several.
    pub device: Handle,
}

#[derive(Clone, Copy)]
pub struct DeviceClock {
    pub handle: Handle,
    pub ordinal: u32,
    pub ticks: Ticks,
}

/// A device's timer, which counts modulo `mask + 1`.
#[derive(Clone, Copy)]
pub struct Ticks {
    pub nanoseconds: f64,
    pub mask: u64,
}

impl Ticks {
    /// For vendors that hide their timer.
    pub const UNWRAPPED: Self = Self {
        nanoseconds: 1.0,
        mask: u64::MAX,
    };

    pub fn wrap_period(self) -> u64 {
        (self.mask as f64 * self.nanoseconds) as u64
    }

    pub fn forwards(self, from: u64, to: u64) -> f64 {
        (to.wrapping_sub(from) & self.mask) as f64 * self.nanoseconds
    }

    /// Negative if `to` is nearer going backwards.
    pub fn nearest(self, from: u64, to: u64) -> f64 {
        let (ahead, behind) = (self.forwards(from, to), self.forwards(to, from));
        if ahead <= behind { ahead } else { -behind }
    }
}

/// The event that says when some timed work began.
#[derive(Clone, Copy)]
pub struct StartEvent {
    pub event: Handle,
    /// The event is a mark before the work, rather than the work's own.
    pub is_mark: bool,
}

pub struct Conventions {
    /// The vendor's `accmon_gpu_api_t`.
    pub api: u32,
    /// As in `cuda0`.
    pub prefix: &'static str,
    pub queue_noun: &'static str,
    /// A lane, which is a queue as the views show it, has a number from the vendor and not a handle.
    pub numbers_lanes: bool,
    /// The flags of events that can be timed.
    pub timing_flags: u32,
    /// A queue is a stream: its work finishes in order, and a new record replaces an event's last.
    pub has_streams: bool,
}

/// No method waits for the GPU or disturbs a stream capture.
pub trait EventApi: Sync {
    fn conventions(&self) -> &'static Conventions;

    /// Gives the kernel to [`Timer::launch`], or refuses it through `request`.
    fn launch(
        &'static self,
        timer: &'static Timer,
        kernel: &KernelLaunch,
        request: &mut TimingRequest,
    ) -> Result<()>;

    /// A launch of `items` work-items, whatever the kernel's grid.
    fn launch_items(
        &'static self,
        timer: &'static Timer,
        kernel: &KernelLaunch,
        items: [u32; 3],
        request: &mut TimingRequest,
    ) -> Result<()> {
        self.launch_whole_blocks(timer, kernel, items, request)
    }

    fn launch_whole_blocks(
        &'static self,
        timer: &'static Timer,
        kernel: &KernelLaunch,
        items: [u32; 3],
        request: &mut TimingRequest,
    ) -> Result<()> {
        const PARTIAL: Failure = Failure::bad_argument(
            "`work_items` is not a whole number of blocks, and this runtime has no partial ones",
        );
        let grid = &request.unless_refused(kernel.grid_of(items).ok_or(PARTIAL))?;
        self.launch(timer, &KernelLaunch { grid, ..*kernel }, request)
    }

    /// The context that a caller means by `context`.
    fn resolve(&self, context: Handle) -> Handle {
        context
    }

    fn identify(&self, context: Handle) -> Result<ContextKey>;

    /// False only if the vendor can tell that the context is gone.
    fn is_alive(&self, _context: ContextKey) -> bool {
        true
    }

    /// Runs `call` with `context` current on this thread.
    fn within(&self, _context: ContextKey, call: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        call()
    }

    /// Null if the vendor has no pools.
    fn create_pool(&self, _context: ContextKey, _flags: u32, _count: u32) -> Result<Handle> {
        Ok(Handle::NULL)
    }

    fn destroy_pool(&self, _pool: Handle) -> Result<()> {
        Ok(())
    }

    fn create_event(&self, pool: Handle, index: u32, flags: u32) -> Result<Handle>;

    fn destroy_event(&self, event: Handle) -> Result<()>;

    fn reset_event(&self, _event: Handle) -> Result<()> {
        Ok(())
    }

    /// Whether the event needs a reset before it can be used again.
    fn is_signalled(&self, _event: Handle) -> Result<bool> {
        Ok(false)
    }

    /// What tells the queue from the vendor's others. `None` while it is being captured into a graph.
    fn lane(&self, queue: GpuQueue) -> Result<Option<u64>>;

    /// Whether no other queue ever has the same lane, so that its place can be remembered.
    fn owns_its_lane(&self, _queue: GpuQueue) -> bool {
        false
    }

    /// For a queue that has just given its lane.
    fn locate(&self, queue: GpuQueue) -> Result<QueuePlace>;

    fn describe(&self, place: QueuePlace) -> Result<DeviceClock>;

    /// Has `event` stamped when the queue's earlier work is done.
    fn mark(&self, queue: GpuQueue, event: Handle) -> Result<()>;

    /// Nanoseconds from `start` to `end`, or `None` until both have happened.
    fn duration(&self, device: DeviceClock, start: Handle, end: Handle) -> Result<Option<f64>>;

    /// Signed nanoseconds between two moments that have passed.
    fn offset(&self, device: DeviceClock, from: StartEvent, to: StartEvent) -> Result<Option<f64>> {
        self.duration(device, from.event, to.event)
    }

    /// The earliest and latest that a recent moment can be on the host's clock, if the vendor can say.
    fn host_time(&self, _device: DeviceClock, _origin: StartEvent) -> Option<(u64, u64)> {
        None
    }
}

impl GpuQueue {
    pub fn stream(handle: Handle) -> Self {
        Self {
            handle,
            context: Handle::NULL,
            device: Handle::NULL,
        }
    }
}
