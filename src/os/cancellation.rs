//! Putting off `pthread_cancel`, which would unwind through our frames at the next system call.

use std::ffi::c_int;

unsafe extern "C" {
    fn pthread_setcancelstate(state: c_int, previous: *mut c_int) -> c_int;
}

/// A request that comes meanwhile takes effect at the host's next cancellation point.
pub struct Uncancellable {
    previous: c_int,
}

impl Uncancellable {
    const DISABLED: c_int = 1;

    #[inline]
    #[must_use]
    pub fn begin() -> Self {
        let mut previous = Self::DISABLED;
        // SAFETY: `previous` is valid for writes.
        unsafe { pthread_setcancelstate(Self::DISABLED, &mut previous) };
        Self { previous }
    }
}

impl Drop for Uncancellable {
    #[inline]
    fn drop(&mut self) {
        if self.previous != Self::DISABLED {
            // SAFETY: the same, and it is the state that the thread had.
            unsafe { pthread_setcancelstate(self.previous, &mut self.previous) };
        }
    }
}
