//! The operating system, behind calls that are safe to make inside someone else's program.

pub mod bus_error;
pub mod c_text;
pub mod cancellation;
pub mod clock;
pub mod host;
pub mod image;
pub mod last_thread;
pub mod library;
pub mod lock;
pub mod memory;
pub mod net;
pub mod output;
pub mod signal_descriptor;
pub mod stderr;
pub mod thread;

/// Held around system calls, so that the host does not notice them. It restores `errno` when dropped,
/// since a hook may sit between the host's failed call and its check; and it puts off cancellation.
pub struct SavedErrno(libc::c_int, #[allow(dead_code)] cancellation::Uncancellable);

impl SavedErrno {
    #[must_use]
    pub fn save() -> Self {
        // SAFETY: libc returns a valid pointer to this thread's errno.
        Self(
            unsafe { *libc::__errno_location() },
            cancellation::Uncancellable::begin(),
        )
    }
}

impl Drop for SavedErrno {
    fn drop(&mut self) {
        // SAFETY: libc returns a valid pointer to this thread's errno.
        unsafe { *libc::__errno_location() = self.0 }
    }
}
