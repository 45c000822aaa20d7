//! What the kernel's GPU drivers let this process see.

use std::ffi::c_int;

unsafe extern "C" {
    fn capget(header: &mut [u32; 2], sets: &mut [[u32; 3]; 2]) -> c_int;
}

/// Whether the process has `CAP_PERFMON`, or `CAP_SYS_ADMIN`, which the kernel takes in its place.
/// Without it, some drivers give wrong figures rather than an error.
pub fn may_monitor_performance() -> bool {
    const VERSION_3: u32 = 0x2008_0522;
    const SYS_ADMIN: u64 = 1 << 21;
    const PERFMON: u64 = 1 << 38;
    let mut sets = [[0; 3]; 2];
    // SAFETY: this version takes two sets of three words, of which the first is the effective one.
    let status = unsafe { capget(&mut [VERSION_3, 0], &mut sets) };
    let effective = u64::from(sets[1][0]) << 32 | u64::from(sets[0][0]);
    status == 0 && effective & (SYS_ADMIN | PERFMON) != 0
}
