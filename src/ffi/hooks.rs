//! The hooks that name their pool with a string.

use std::ffi::{c_char, c_void};

use super::boundary::{guarded, with_monitor};
use crate::model::Counter;
use crate::os::c_text::CText;
use crate::os::output::{REPORT_PATIENCE, to_stderr};
use crate::runtime::monitor::arguments::{InTask, Local, Provenance};
use crate::runtime::monitor::hooks::{alloc, count, evict, free, reject};

/// A block enters the pool "local", and its size is added to `__total_bytes_allocated_local`.
#[unsafe(no_mangle)]
pub extern "C" fn accmon_local_memory_alloc(ptr: *const c_void, bytes: i64) {
    alloc(
        Local,
        ptr,
        bytes,
        Some(Counter::AllocatedLocal),
        InTask::default(),
    );
}

/// A block leaves the pool "local". Report a free before making it, or another thread may be
/// given the address and report that first.
#[unsafe(no_mangle)]
pub extern "C" fn accmon_local_memory_free(ptr: *const c_void) {
    free(Local, ptr);
}

/// A block enters `pool`, and its size is added to `__total_bytes_allocated_remote`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn accmon_remote_memory_alloc(
    pool: *const c_char,
    ptr: *const c_void,
    bytes: i64,
) {
    // SAFETY: the ABI's contract.
    let pool = unsafe { CText::new(pool) };
    alloc(
        pool,
        ptr,
        bytes,
        Some(Counter::AllocatedRemote),
        InTask::default(),
    );
}

/// `accmon_remote_memory_alloc` with a label, which may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn accmon_remote_memory_alloc_labelled(
    pool: *const c_char,
    ptr: *const c_void,
    bytes: i64,
    label: *const c_char,
) {
    // SAFETY: the ABI's contract.
    let (pool, label) = unsafe { (CText::new(pool), CText::new(label)) };
    alloc(
        pool,
        ptr,
        bytes,
        Some(Counter::AllocatedRemote),
        Provenance::labelled(label),
    );
}

/// A block leaves `pool`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn accmon_remote_memory_free(pool: *const c_char, ptr: *const c_void) {
    // SAFETY: the ABI's contract.
    free(unsafe { CText::new(pool) }, ptr);
}

/// A block leaves `pool`. Counts one eviction, and `bytes` both as evicted and as copied back.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn accmon_remote_memory_evict(
    pool: *const c_char,
    ptr: *const c_void,
    bytes: i64,
) {
    // SAFETY: the ABI's contract.
    evict(unsafe { CText::new(pool) }, ptr, bytes, true);
}

/// `accmon_remote_memory_evict` for a block that is not copied back, or whose copy is counted elsewhere.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn accmon_remote_memory_evict_no_copy(
    pool: *const c_char,
    ptr: *const c_void,
    bytes: i64,
) {
    // SAFETY: the ABI's contract.
    evict(unsafe { CText::new(pool) }, ptr, bytes, false);
}

/// A block enters the pool "nursery". See `accmon_pool_nursery` for one nursery a device.
#[unsafe(no_mangle)]
pub extern "C" fn accmon_remote_memory_alloc_nursery(ptr: *const c_void, bytes: i64) {
    alloc(
        Some(CText::from(c"nursery")),
        ptr,
        bytes,
        None,
        InTask::default(),
    );
}

/// A block leaves the pool "nursery".
#[unsafe(no_mangle)]
pub extern "C" fn accmon_remote_memory_free_nursery(ptr: *const c_void) {
    free(Some(CText::from(c"nursery")), ptr);
}

/// A block enters `pool` and no counter moves. `accmon_remote_memory_free` takes it out again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn accmon_track_alloc(pool: *const c_char, ptr: *const c_void, bytes: i64) {
    // SAFETY: the ABI's contract.
    alloc(
        unsafe { CText::new(pool) },
        ptr,
        bytes,
        None,
        InTask::default(),
    );
}

/// `accmon_local_memory_alloc`, attributed to the scope that `accmon_task_label` gave `task`.
#[unsafe(no_mangle)]
pub extern "C" fn accmon_local_memory_alloc_by(ptr: *const c_void, bytes: i64, task: u64) {
    alloc(
        Local,
        ptr,
        bytes,
        Some(Counter::AllocatedLocal),
        InTask {
            task,
            ..InTask::default()
        },
    );
}

/// `accmon_remote_memory_alloc`, attributed to the scope that `accmon_task_label` gave `task`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn accmon_remote_memory_alloc_by(
    pool: *const c_char,
    ptr: *const c_void,
    bytes: i64,
    task: u64,
) {
    // SAFETY: the ABI's contract.
    let pool = unsafe { CText::new(pool) };
    alloc(
        pool,
        ptr,
        bytes,
        Some(Counter::AllocatedRemote),
        InTask {
            task,
            ..InTask::default()
        },
    );
}

/// Adds to `__total_bytes_copied_to_remote`.
#[unsafe(no_mangle)]
pub extern "C" fn accmon_memcpy_to_remote(bytes: i64) {
    count(Counter::CopiedToRemote, bytes);
}

/// Adds to `__total_bytes_copied_from_remote`.
#[unsafe(no_mangle)]
pub extern "C" fn accmon_memcpy_from_remote(bytes: i64) {
    count(Counter::CopiedFromRemote, bytes);
}

/// Adds one to `__num_remote_gcs`.
#[unsafe(no_mangle)]
pub extern "C" fn accmon_emit_remote_gc() {
    count(Counter::RemoteGcs, 1);
}

/// Says that `bytes` could not be had: marks the views, and prints who holds `pool` to stderr.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn accmon_out_of_memory(pool: *const c_char, bytes: i64) {
    // SAFETY: the ABI's contract.
    let pool = unsafe { CText::new(pool) };
    if bytes < 0 || pool.is_none() {
        return reject(bytes);
    }
    let report = with_monitor(|monitor| {
        let pool = monitor.find_or_make_pool(pool.into())?;
        monitor.out_of_memory(pool, bytes as u64)
    });
    if let Some(report) = report {
        guarded(|| to_stderr(REPORT_PATIENCE, |out| report.write(out)));
    }
}
