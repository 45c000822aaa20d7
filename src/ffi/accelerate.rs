//! What the code that `accmon init` puts into Accelerate calls. Other programs have no use for it.
//! `task` is a green thread; a line, scope, origin or table is what another call here returned.

use std::ffi::{CString, c_char, c_void};

use super::hooks::{
    accmon_out_of_memory, accmon_remote_memory_alloc_by, accmon_remote_memory_evict,
    accmon_remote_memory_free,
};
use super::labels::origin;
use crate::ledger::Origin;
use crate::model::limits;
use crate::os::c_text::CText;
use crate::runtime::boundary::with_monitor;
use crate::runtime::services::accelerate::naming::RunScope;
use crate::runtime::services::accelerate::{self, with_naming, with_tables};

fn pack(origin: Origin) -> u64 {
    u64::from(origin.site.0) << 32 | u64::from(origin.label.0)
}

fn unpack(packed: u64) -> Origin {
    origin(packed as u32, (packed >> 32) as u32)
}

/// # Safety
/// `text` is null, or a C string that is valid during `'a`.
unsafe fn bytes_of<'a>(text: *const c_char) -> &'a [u8] {
    // SAFETY: the caller vouches for it.
    unsafe { CText::new(text) }.map_or(&[], |text| text.prefix(limits::NAME_BYTES + 1))
}

/// For `accmon init`: the number of a line of the user's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn accmon_accelerate_line(file: *const c_char, line: u32) -> u32 {
    // SAFETY: the ABI's contract.
    with_naming(|naming| naming.line(unsafe { bytes_of(file) }, line))
}

/// For `accmon init`: the scope that names a thread's arrays.
#[unsafe(no_mangle)]
pub extern "C" fn accmon_accelerate_scope(task: u64) -> u64 {
    with_naming(|naming| naming.scope(task).0)
}

/// For `accmon init`: begins a run of a line. Returns the scope to switch back to.
#[unsafe(no_mangle)]
pub extern "C" fn accmon_accelerate_enter(line: u32, task: u64) -> u64 {
    with_naming(|naming| naming.enter(task, line).0)
}

/// For `accmon init`: puts a thread in a scope, or with 0 in none. Returns the one that it was in.
#[unsafe(no_mangle)]
pub extern "C" fn accmon_accelerate_switch(scope: u64, task: u64) -> u64 {
    with_naming(|naming| naming.switch(task, RunScope(scope)).0)
}

/// For `accmon init`: the label and site of a scope, as `accmon_thread_label` returns them.
#[unsafe(no_mangle)]
pub extern "C" fn accmon_accelerate_label_of(scope: u64) -> u64 {
    pack(with_naming(|naming| naming.origin_of(RunScope(scope))))
}

/// For `accmon init`: the origin of a new array of `count` scalars, or of an unknown number if that
/// is negative. Unlike other strings, `element` is known by its address, so it must be a literal.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn accmon_accelerate_name(
    element: *const c_char,
    lanes: i64,
    count: i64,
    task: u64,
) -> u64 {
    // SAFETY: the ABI's contract.
    let element = unsafe { CText::new(element) }.unwrap_or(CText::from(c"Array"));
    let (lanes, count) = (lanes.try_into().unwrap_or(0), count.try_into().ok());
    pack(with_naming(|naming| {
        naming.name(task, element, lanes, count)
    }))
}

/// For `accmon init`: an array is about to ask a table for a block.
#[unsafe(no_mangle)]
pub extern "C" fn accmon_accelerate_want(table: u32, origin: u64) {
    with_tables(|tables| tables.want(table, unpack(origin)));
}

/// For `accmon init`: an array has been given host memory.
#[unsafe(no_mangle)]
pub extern "C" fn accmon_accelerate_host_alloc(key: u64, origin: u64, bytes: i64) {
    accelerate::host_alloc(key, unpack(origin), bytes);
}

/// For `accmon init`: an array that had host memory has died.
#[unsafe(no_mangle)]
pub extern "C" fn accmon_accelerate_host_free(key: u64) {
    accelerate::host_free(key);
}

/// For `accmon init`: the number of a new memory table.
#[unsafe(no_mangle)]
pub extern "C" fn accmon_accelerate_new_table(task: u64) -> u32 {
    with_tables(|tables| tables.add(task))
}

/// For `accmon init`: the back end's name for the device of the table that `task` made last.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn accmon_accelerate_name_table(name: *const c_char, task: u64) {
    // SAFETY: the ABI's contract.
    with_tables(|tables| tables.name_newest(task, unsafe { bytes_of(name) }));
}

/// For `accmon init`: a table has been collected.
#[unsafe(no_mangle)]
pub extern "C" fn accmon_accelerate_drop_table(table: u32) {
    with_tables(|tables| tables.dropped(table));
}

/// For `accmon init`: an array has been given a block of a table's device.
#[unsafe(no_mangle)]
pub extern "C" fn accmon_accelerate_insert(table: u32, key: u64, origin: u64, bytes: i64) {
    with_tables(|tables| tables.insert(table, key, unpack(origin), bytes));
}

/// For `accmon init`: an array is about to give its block, if it has one, to the nursery.
#[unsafe(no_mangle)]
pub extern "C" fn accmon_accelerate_remove(table: u32, key: u64, is_eviction: bool) {
    with_tables(|tables| tables.remove(table, key, is_eviction));
}

/// For `accmon init`: a block has entered a table's nursery.
#[unsafe(no_mangle)]
pub extern "C" fn accmon_accelerate_cached(table: u32, bytes: i64) {
    with_tables(|tables| tables.cached(table, bytes));
}

/// For `accmon init`: a thread has looked in a table's nursery, and taken what it found.
#[unsafe(no_mangle)]
pub extern "C" fn accmon_accelerate_sought(table: u32, bytes: i64, is_found: bool, task: u64) {
    with_tables(|tables| tables.sought(table, bytes, is_found, task));
}

/// For `accmon init`: a table's nursery is being emptied.
#[unsafe(no_mangle)]
pub extern "C" fn accmon_accelerate_purged(table: u32) {
    with_tables(|tables| tables.purged(table));
}

/// For `accmon init`: `accmon_out_of_memory` for a table that has nothing left to evict.
#[unsafe(no_mangle)]
pub extern "C" fn accmon_accelerate_exhausted(table: u32) {
    if let Some((pool, bytes, array)) = with_tables(|tables| tables.exhausted(table)) {
        accelerate::report_refusal(pool, array);
        let name = with_monitor(|monitor| CString::new(monitor.ledger.pool_name(pool)?).ok());
        // SAFETY: the name is a C string or null.
        unsafe {
            accmon_out_of_memory(
                name.as_ref().map_or(std::ptr::null(), |name| name.as_ptr()),
                bytes,
            )
        };
    }
}

/// For the Haskell package: GHC's heap, which holds Accelerate's host arrays, is exhausted. GHC does
/// not say how much was wanted, so that is reported as 0.
#[unsafe(no_mangle)]
pub extern "C" fn accmon_accelerate_heap_exhausted() {
    if with_naming(|naming| naming.has_named_any()) {
        // SAFETY: the name is a C string.
        unsafe { accmon_out_of_memory(c"local".as_ptr(), 0) };
    }
}

/// For `accmon init`: `accmon_remote_memory_alloc_by`, unless a table reports the pool's blocks.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn accmon_accelerate_remote_alloc(
    pool: *const c_char,
    ptr: *const c_void,
    bytes: i64,
    task: u64,
) {
    // SAFETY: the ABI's contract.
    unsafe {
        if !with_tables(|tables| tables.reports(bytes_of(pool), Some(task))) {
            accmon_remote_memory_alloc_by(pool, ptr, bytes, task);
        }
    }
}

/// For `accmon init`: `accmon_remote_memory_free`, unless a table reports the pool's blocks.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn accmon_accelerate_remote_free(pool: *const c_char, ptr: *const c_void) {
    // SAFETY: the ABI's contract.
    unsafe {
        if !with_tables(|tables| tables.reports(bytes_of(pool), None)) {
            accmon_remote_memory_free(pool, ptr);
        }
    }
}

/// For `accmon init`: `accmon_remote_memory_evict`, unless a table reports the pool's blocks.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn accmon_accelerate_remote_evict(
    pool: *const c_char,
    ptr: *const c_void,
    bytes: i64,
) {
    // SAFETY: the ABI's contract.
    unsafe {
        if !with_tables(|tables| tables.reports(bytes_of(pool), None)) {
            accmon_remote_memory_evict(pool, ptr, bytes);
        }
    }
}
