//! Keeps CUPTI from crashing the program. While it records memory, CUPTI 13.0 segfaults when
//! `cuMemFreeAsync` is given a block that is from no pool, which CUDA allows. So it records no memory
//! during such a call; the free itself we follow by its callback.

use std::ffi::c_int;

use super::cupti::{Cupti, Handle};
use super::records::kind;
use crate::gpu::nvidia::driver::loaded_driver;
use crate::os::lock::Lock;

pub(super) const MEMORY_KINDS: [u32; 2] = [kind::MEMORY, kind::MEMORY_POOL];

type PointerAttributes = unsafe extern "C" fn(u32, *const u32, *const *mut Handle, u64) -> c_int;

pub(super) struct AsyncFreeShield {
    pointer_attributes: Option<PointerAttributes>,
    calls_under_way: Lock<u32>,
}

impl AsyncFreeShield {
    pub fn new() -> Self {
        // SAFETY: this is the function's type in cuda.h, for attributes that are handles.
        let function = loaded_driver().map(|it| unsafe { it.function("cuPointerGetAttributes") });
        Self {
            pointer_attributes: function.and_then(Result::ok),
            calls_under_way: Lock::new(0),
        }
    }

    fn is_pooled(&self, address: u64) -> bool {
        const MEMPOOL_HANDLE: u32 = 17;
        let mut pool = 0;
        // SAFETY: one attribute and one place for it. The address is only looked up.
        let look_up =
            |get: PointerAttributes| unsafe { get(1, &MEMPOOL_HANDLE, &(&raw mut pool), address) };
        self.pointer_attributes.map(look_up) == Some(0) && pool != 0
    }

    /// As the call begins. If this returns true, [`Self::lower`] must follow as it returns.
    pub fn raise(&self, cupti: &Cupti, address: u64) -> bool {
        if address == 0 || self.is_pooled(address) {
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
    pub fn lower(&self, cupti: &Cupti) -> bool {
        self.calls_under_way.lock().is_some_and(|mut calls| {
            *calls = calls.saturating_sub(1);
            *calls > 0 || cupti.enable(&MEMORY_KINDS).is_ok()
        })
    }
}
