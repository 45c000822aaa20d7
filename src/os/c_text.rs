//! A caller's C string, whose length is not measured until it is needed.

use std::ffi::{CStr, c_char};
use std::marker::PhantomData;
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::OnceLock;

static LITERALS: OnceLock<Range<usize>> = OnceLock::new();

/// Until this is called, no text is taken for a literal. It takes the loader's lock.
pub fn find_literals() {
    LITERALS.get_or_init(super::image::executable_constants);
}

#[derive(Clone, Copy)]
pub struct CText<'a>(NonNull<c_char>, PhantomData<&'a CStr>);

impl<'a> CText<'a> {
    /// # Safety
    /// `text` is null, or a NUL-terminated string that is not changed or freed during `'a`.
    #[inline]
    pub unsafe fn new(text: *const c_char) -> Option<Self> {
        NonNull::new(text.cast_mut()).map(|text| Self(text, PhantomData))
    }

    #[inline]
    pub fn address(self) -> usize {
        self.0.as_ptr() as usize
    }

    /// Whether its address will always hold this text.
    pub fn is_literal(self) -> bool {
        (LITERALS.get()).is_some_and(|literals| literals.contains(&self.address()))
    }

    #[inline(always)]
    pub fn equals(self, other: &CStr) -> bool {
        // SAFETY: both are live NUL-terminated strings.
        unsafe { libc::strcmp(self.0.as_ptr(), other.as_ptr()) == 0 }
    }

    /// The text, or its first `most` bytes; no more than that is read.
    pub fn prefix(self, most: usize) -> &'a [u8] {
        // SAFETY: strnlen stops at the NUL, and the bytes before it live for 'a.
        unsafe {
            let length = libc::strnlen(self.0.as_ptr(), most);
            std::slice::from_raw_parts(self.0.as_ptr().cast(), length)
        }
    }
}

impl<'a> From<&'a CStr> for CText<'a> {
    #[inline]
    fn from(text: &'a CStr) -> Self {
        Self(NonNull::from(text).cast(), PhantomData)
    }
}
