//! A vendor's library, loaded at its first use.

use std::sync::OnceLock;

use super::Timer;
use crate::gpu::{Failure, Result};

pub struct LazyEventApi<V> {
    /// What the views call it if it is unavailable.
    name: &'static str,
    load: fn() -> Result<V>,
    outcome: OnceLock<Result<V>>,
}

impl<V> LazyEventApi<V> {
    pub const fn new(name: &'static str, load: fn() -> Result<V>) -> Self {
        Self {
            name,
            load,
            outcome: OnceLock::new(),
        }
    }

    #[inline]
    pub fn get(&'static self, timer: &Timer) -> Result<&'static V> {
        let load = || {
            timer.claim_for_this_process();
            (self.load)().inspect_err(|cause| timer.sink.report_unavailable("", self.name, cause))
        };
        self.outcome
            .get_or_init(load)
            .as_ref()
            .map_err(Failure::repeated)
    }
}
