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
#[expect(dead_code)]
pub struct SavedErrno(ErrnoAlone, cancellation::Uncancellable);

impl SavedErrno {
    #[must_use]
    pub fn save() -> Self {
        Self(ErrnoAlone::save(), cancellation::Uncancellable::begin())
    }
}

/// For paths that are too hot to put off cancellation. Their rare cancellation points must.
pub struct ErrnoAlone {
    place: *mut libc::c_int,
    value: libc::c_int,
}

impl ErrnoAlone {
    #[inline(always)]
    #[must_use]
    pub fn save() -> Self {
        // SAFETY: libc returns a valid pointer to this thread's errno.
        unsafe {
            let place = libc::__errno_location();
            Self {
                place,
                value: *place,
            }
        }
    }
}

impl Drop for ErrnoAlone {
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: the pointer keeps this on the thread whose errno it is.
        unsafe { *self.place = self.value }
    }
}
