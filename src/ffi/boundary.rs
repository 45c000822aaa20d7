//! What every exported function goes through.

use std::ffi::c_char;

use crate::model::limits;
pub(super) use crate::runtime::boundary::{caught, guarded, guarded_or, with_monitor};
use crate::runtime::{self, Monitor};

/// For calls that mean nothing unless a viewer or a recording is there: they take no lock otherwise.
#[inline(always)]
pub(super) fn on_timeline<T: Default>(call: impl FnOnce(&mut Monitor) -> T) -> T {
    if caught(runtime::timeline_is_on) {
        with_monitor(call)
    } else {
        T::default()
    }
}

/// The caller's counted string, of which no more is read than shows that it is over the limit.
///
/// # Safety
/// `text` is null, or valid for `length` bytes during `'a`.
pub(super) unsafe fn counted<'a>(text: *const c_char, length: usize) -> &'a [u8] {
    if text.is_null() {
        return &[];
    }
    // SAFETY: the caller vouches for at least this many bytes.
    unsafe { std::slice::from_raw_parts(text.cast(), length.min(limits::NAME_BYTES + 1)) }
}

/// Fills as much of a struct as the caller has room for, so that structs can grow.
///
/// # Safety
/// `T` is `repr(C)` and starts with a `usize`. `out` is null, or starts with its own writable size.
pub(super) unsafe fn write_sized<T: Copy>(out: *mut T, value: T) -> bool {
    const SIZE_FIELD: usize = size_of::<usize>();
    // SAFETY: the caller vouches for the size field.
    let room = unsafe { out.cast::<usize>().as_ref() }.map_or(0, |&size| size.min(size_of::<T>()));
    if room > SIZE_FIELD {
        // SAFETY: both structs have at least `room` bytes, and `value` is our own.
        unsafe {
            let fields = (&raw const value).cast::<u8>().add(SIZE_FIELD);
            fields.copy_to_nonoverlapping(out.cast::<u8>().add(SIZE_FIELD), room - SIZE_FIELD);
        }
    }
    room > SIZE_FIELD
}

/// Reads a struct of any version: fields that the caller's lacks keep their value in `defaults`.
///
/// # Safety
/// `T` is `repr(C)`, starts with a `usize` and is valid whatever the caller put in it. `given` is
/// null, or starts with its own readable size.
pub(super) unsafe fn read_sized<T: Copy>(given: *const T, mut defaults: T) -> T {
    // SAFETY: the caller vouches for the size field, and for that many bytes.
    unsafe {
        if let Some(&size) = given.cast::<usize>().as_ref() {
            let into = (&raw mut defaults).cast::<u8>();
            into.copy_from_nonoverlapping(given.cast(), size.min(size_of::<T>()));
        }
    }
    defaults
}
