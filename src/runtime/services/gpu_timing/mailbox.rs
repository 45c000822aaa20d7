//! Results kept for a host that cannot be called from our thread, such as GHC's runtime, which may
//! be single-threaded or have shut down.

use std::collections::VecDeque;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::sync::Mutex;

use crate::gpu::timing::{Sink, lock};
use crate::model::Anomaly;
use crate::os::output::above_standard_streams;

const MOST_LETTERS: usize = 1 << 17;

pub struct Mailbox<T>(Mutex<Contents<T>>);

struct Contents<T> {
    letters: VecDeque<T>,
    /// Readable while there are letters.
    flag: Option<OwnedFd>,
}

impl<T> Mailbox<T> {
    pub const fn new() -> Self {
        Self(Mutex::new(Contents {
            letters: VecDeque::new(),
            flag: None,
        }))
    }

    pub fn post(&self, letter: T) {
        let mut contents = lock(&self.0);
        if contents.letters.len() >= MOST_LETTERS || contents.letters.try_reserve(1).is_err() {
            return super::Views.count(Anomaly::LostGpuTiming, 1);
        }
        contents.letters.push_back(letter);
        if contents.letters.len() == 1 {
            contents.update_flag();
        }
    }

    pub fn take(&self) -> Option<T> {
        let mut contents = lock(&self.0);
        let letter = contents.letters.pop_front()?;
        if contents.letters.is_empty() {
            contents.update_flag();
        }
        Some(letter)
    }

    pub fn descriptor(&self) -> Option<RawFd> {
        let mut contents = lock(&self.0);
        if contents.flag.is_none() {
            super::claim_for_this_process();
            // SAFETY: no preconditions.
            let made = unsafe { libc::eventfd(0, libc::EFD_CLOEXEC | libc::EFD_NONBLOCK) };
            // SAFETY: the descriptor is new, so nothing else owns it.
            let made = (made >= 0).then(|| unsafe { OwnedFd::from_raw_fd(made) })?;
            contents.flag = above_standard_streams(made).ok();
            contents.update_flag();
        }
        contents.flag.as_ref().map(AsRawFd::as_raw_fd)
    }
}

impl<T> Contents<T> {
    fn update_flag(&self) {
        let Some(flag) = self.flag.as_ref().map(AsRawFd::as_raw_fd) else {
            return;
        };
        let _errno = crate::os::SavedErrno::save();
        // SAFETY: the descriptor is our own eventfd, which does not block.
        unsafe {
            if self.letters.is_empty() {
                libc::eventfd_read(flag, &mut 0);
            } else {
                libc::eventfd_write(flag, 1);
            }
        }
    }
}
