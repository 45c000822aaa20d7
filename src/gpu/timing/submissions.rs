//! Work on its way from the launching threads to the poller.

use super::prefetch;
use super::timed_work::TimedWork;
use crate::gpu::{Failure, Problem, Result};
use crate::os::lock::Lock;

/// Its lock is never held for longer than a push, so a launch does not wait for the poller.
pub(super) struct Submissions(Lock<Vec<TimedWork>>);

impl Submissions {
    pub const fn new() -> Self {
        Self(Lock::new(Vec::new()))
    }

    #[inline(always)]
    pub fn push(&self, work: &TimedWork) -> Result<()> {
        const INTERRUPTED: Failure = Failure::plain(
            Problem::Unavailable,
            "the call interrupted another on its thread",
        );
        let mut queued = self.0.lock().ok_or(INTERRUPTED)?;
        queued.try_reserve(1)?;
        queued.push(*work);
        prefetch(queued.as_ptr().wrapping_add(queued.len()), 3);
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.0.lock().is_some_and(|queued| queued.is_empty())
    }

    /// Takes all that is queued into `empty`, whose room is left for the next launches.
    pub fn exchange(&self, empty: &mut Vec<TimedWork>) {
        if let Some(mut queued) = self.0.lock() {
            std::mem::swap(&mut *queued, empty);
        }
    }
}
