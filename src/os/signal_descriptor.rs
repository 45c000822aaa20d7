//! An eventfd that knows when the host has closed it, and its number belongs to something else.

use std::os::fd::{AsRawFd, FromRawFd, IntoRawFd, OwnedFd, RawFd};

use super::SavedErrno;
use super::output::above_standard_streams;

const SET_SIGNAL: libc::c_int = 10;
const GET_SIGNAL: libc::c_int = 11;
/// All eventfds have one inode, so ours are marked with a signal for I/O, which is never sent.
const MARK: libc::c_int = libc::SIGSTKFLT;

#[derive(Clone, Copy)]
pub struct SignalDescriptor(pub RawFd);

impl SignalDescriptor {
    pub fn open() -> Option<Self> {
        // SAFETY: no preconditions.
        let signal = unsafe { libc::eventfd(0, libc::EFD_CLOEXEC | libc::EFD_NONBLOCK) };
        // SAFETY: the descriptor is new, so nothing else owns it.
        let signal = (signal >= 0).then(|| unsafe { OwnedFd::from_raw_fd(signal) })?;
        let signal = above_standard_streams(signal).ok()?;
        // SAFETY: takes no pointer.
        let marked = unsafe { libc::fcntl(signal.as_raw_fd(), SET_SIGNAL, MARK) } == 0;
        marked.then(|| Self(signal.into_raw_fd()))
    }

    pub fn is_ours(self) -> bool {
        let _errno = SavedErrno::save();
        // SAFETY: takes no pointer.
        unsafe { libc::fcntl(self.0, GET_SIGNAL) == MARK }
    }

    /// Says whether it could.
    pub fn raise(self) -> bool {
        let _errno = SavedErrno::save();
        // SAFETY: takes no pointer.
        self.is_ours() && unsafe { libc::eventfd_write(self.0, 1) } == 0
    }

    /// Gives how often it had been raised.
    pub fn lower(self) -> u64 {
        let (_errno, mut count) = (SavedErrno::save(), 0);
        if self.is_ours() {
            // SAFETY: the count is valid for writes.
            unsafe { libc::eventfd_read(self.0, &mut count) };
        }
        count
    }

    /// Puts a fresh eventfd under the same number.
    pub fn renew(self) {
        if let Some(fresh) = self.is_ours().then(Self::open).flatten() {
            // SAFETY: both descriptors are ours.
            unsafe { libc::dup3(fresh.0, self.0, libc::O_CLOEXEC) };
            fresh.close();
        }
    }

    pub fn close(self) {
        if self.is_ours() {
            // SAFETY: it is ours, and is given up.
            drop(unsafe { OwnedFd::from_raw_fd(self.0) });
        }
    }
}
