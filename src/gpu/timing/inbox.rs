//! Work on its way from the launching threads to the harvester.

use super::work::Work;
use super::{Failure, Result, prefetch};
use crate::os::lock::Lock;

/// Its lock is never held for longer than a push, so a launch does not wait for a harvest.
pub(super) struct Inbox(Lock<Vec<Work>>);

impl Inbox {
    pub const fn new() -> Self {
        Self(Lock::new(Vec::new()))
    }

    #[inline(always)]
    pub fn push(&self, work: &Work) -> Result<()> {
        let interrupted = Failure::Unavailable("the call interrupted another on its thread");
        let mut queued = self.0.lock().ok_or(interrupted)?;
        queued.try_reserve(1)?;
        queued.push(*work);
        prefetch(queued.as_ptr().wrapping_add(queued.len()), 3);
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.0.lock().is_some_and(|queued| queued.is_empty())
    }

    /// Takes all that is queued into `empty`, whose room is left for the next launches.
    pub fn exchange(&self, empty: &mut Vec<Work>) {
        if let Some(mut queued) = self.0.lock() {
            std::mem::swap(&mut *queued, empty);
        }
    }
}
