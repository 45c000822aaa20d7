//! The operating system, behind calls that are safe to make inside someone else's program.

pub mod biased;
pub mod bus_error;
pub mod c_text;
pub mod clock;
pub mod host;
pub mod image;
pub mod last_thread;
pub mod library;
pub mod lock;
pub mod memory;
pub mod net;
pub mod output;
pub mod thread;

/// Restores `errno` when dropped: a hook may sit between the host's failed call and its check.
pub struct SavedErrno(libc::c_int);

impl SavedErrno {
    #[must_use]
    pub fn save() -> Self {
        // SAFETY: libc returns a valid pointer to this thread's errno.
        Self(unsafe { *libc::__errno_location() })
    }
}

impl Drop for SavedErrno {
    fn drop(&mut self) {
        // SAFETY: libc returns a valid pointer to this thread's errno.
        unsafe { *libc::__errno_location() = self.0 }
    }
}
