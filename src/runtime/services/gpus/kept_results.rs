//! Results kept for a host that cannot be called from our thread, such as GHC's runtime, which may
//! be single-threaded or have shut down.

use std::collections::VecDeque;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::sync::Mutex;

use crate::gpu::timing::lock;
use crate::model::Anomaly;
use crate::os::output::above_standard_streams;

const MOST_RESULTS: usize = 1 << 17;

pub struct KeptResults<T>(Mutex<ResultQueue<T>>);

struct ResultQueue<T> {
    results: VecDeque<T>,
    /// Readable while there are results.
    descriptor: Option<OwnedFd>,
}

impl<T> KeptResults<T> {
    pub const fn new() -> Self {
        Self(Mutex::new(ResultQueue {
            results: VecDeque::new(),
            descriptor: None,
        }))
    }

    pub fn keep(&self, result: T) {
        let mut queue = lock(&self.0);
        if queue.results.len() >= MOST_RESULTS || queue.results.try_reserve(1).is_err() {
            return super::sink().count(Anomaly::LostGpuTiming, 1);
        }
        queue.results.push_back(result);
        if queue.results.len() == 1 {
            queue.update_descriptor();
        }
    }

    pub fn take(&self) -> Option<T> {
        let mut queue = lock(&self.0);
        let result = queue.results.pop_front()?;
        if queue.results.is_empty() {
            queue.update_descriptor();
        }
        Some(result)
    }

    pub fn descriptor(&self) -> Option<RawFd> {
        let mut queue = lock(&self.0);
        if queue.descriptor.is_none() {
            super::TIMER.claim_for_this_process();
            // SAFETY: no preconditions.
            let made = unsafe { libc::eventfd(0, libc::EFD_CLOEXEC | libc::EFD_NONBLOCK) };
            // SAFETY: the descriptor is new, so nothing else owns it.
            let made = (made >= 0).then(|| unsafe { OwnedFd::from_raw_fd(made) })?;
            queue.descriptor = above_standard_streams(made).ok();
            queue.update_descriptor();
        }
        queue.descriptor.as_ref().map(AsRawFd::as_raw_fd)
    }
}

impl<T> ResultQueue<T> {
    fn update_descriptor(&self) {
        let Some(descriptor) = self.descriptor.as_ref().map(AsRawFd::as_raw_fd) else {
            return;
        };
        let _errno = crate::os::SavedErrno::save();
        // SAFETY: the descriptor is our own eventfd, which does not block.
        unsafe {
            if self.results.is_empty() {
                libc::eventfd_read(descriptor, &mut 0);
            } else {
                libc::eventfd_write(descriptor, 1);
            }
        }
    }
}
