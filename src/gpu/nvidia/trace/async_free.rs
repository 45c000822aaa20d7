//! Keeps CUPTI from crashing the program. While it records memory, CUPTI 13.0 segfaults when
//! `cuMemFreeAsync` is given a block that is from no pool, which CUDA allows. So it records no memory
//! during such a call; the free itself we follow by its callback.

use super::cupti::Cupti;
use super::records::kind;

use crate::os::lock::Lock;

pub(super) const MEMORY_KINDS: [u32; 2] = [kind::MEMORY, kind::MEMORY_POOL];

pub(super) struct AsyncFreeGuard {
    calls_under_way: Lock<u32>,
}

impl AsyncFreeGuard {
    pub fn new() -> Self {
        Self {
            calls_under_way: Lock::new(0),
        }
    }

    /// As the call begins. If this returns true, [`Self::resume_records`] must follow as it returns.
    pub fn pause_records(&self, cupti: &Cupti, address: u64) -> bool {
        if address == 0 || cupti.driver.pool_of(address).is_some() {
            return false;
        }
        let Some(mut calls) = self.calls_under_way.lock() else {
            return false;
        };
        if *calls == 0 {
            cupti.disable(&MEMORY_KINDS);
        }
        *calls += 1;
        true
    }

    /// False if memory is no longer recorded.
    pub fn resume_records(&self, cupti: &Cupti) -> bool {
        self.calls_under_way.lock().is_some_and(|mut calls| {
            *calls = calls.saturating_sub(1);
            *calls > 0 || cupti.enable(&MEMORY_KINDS).is_ok()
        })
    }
}
