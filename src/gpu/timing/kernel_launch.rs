//! A launch, as the timer sees it.

use super::Handle;
use crate::gpu::Result;

/// Who stamps the events around a launch.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stamps {
    /// The timer marks the queue before and after.
    Marks,
    /// The launch takes a start and an end event. Between events of two such launches, the vendor
    /// gives the length of the second and not the time between them.
    OwnPair,
    /// The launch takes one event, which holds both times.
    OwnSingle,
}

pub trait Launch {
    fn stamps(&self) -> Stamps;

    /// `events` are the start and the end, if the launch is timed and stamps its own.
    fn submit(&self, events: Option<[Handle; 2]>) -> Result<()>;
}

/// A kernel to launch on a stream.
#[derive(Clone, Copy)]
pub struct KernelLaunch<'a> {
    pub function: Handle,
    pub grid: &'a [u32; 3],
    pub block: &'a [u32; 3],
    pub shared_bytes: u32,
    pub stream: Handle,
    pub arguments: Arguments,
}

impl KernelLaunch<'_> {
    /// The grid that has exactly `items` work-items, if there is one.
    pub fn grid_of(&self, items: [u32; 3]) -> Option<[u32; 3]> {
        let along = |axis: usize| {
            (items[axis].checked_rem(self.block[axis])? == 0)
                .then(|| items[axis] / self.block[axis])
        };
        Some([along(0)?, along(1)?, along(2)?])
    }
}

#[derive(Clone, Copy)]
pub enum Arguments {
    /// An array with a pointer to each argument, or null for none.
    Pointers(Handle),
    Buffer {
        start: Handle,
        bytes: usize,
    },
}

impl Arguments {
    /// Gives `launch` its `kernelParams` and `extra`. Vendors end `extra` with different markers.
    #[inline(always)]
    pub(in crate::gpu) fn pass<T>(
        self,
        end: usize,
        launch: impl FnOnce(Handle, *const usize) -> T,
    ) -> T {
        const BUFFER_POINTER: usize = 1;
        const BUFFER_SIZE: usize = 2;
        match self {
            Self::Pointers(pointers) => launch(pointers, std::ptr::null()),
            Self::Buffer { start, bytes } => {
                let size = &raw const bytes as usize;
                let extra = [BUFFER_POINTER, start.0, BUFFER_SIZE, size, end];
                launch(Handle::NULL, extra.as_ptr())
            }
        }
    }
}
