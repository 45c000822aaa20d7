//! Memory straight from the kernel: it can fail without aborting, goes back when dropped, and
//! leaves the host's allocator as it found it.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::ptr::{self, NonNull};

use super::SavedErrno;

pub fn page_size() -> usize {
    // SAFETY: no preconditions.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

/// A mapping of 64-bit words or of bytes, for which any bit pattern is valid.
pub struct Pages<T: Plain> {
    start: NonNull<T>,
    len: usize,
}

/// # Safety
/// Every bit pattern is a valid value, and the alignment is at most a page.
pub unsafe trait Plain: Copy {}
// SAFETY: an integer.
unsafe impl Plain for u8 {}

// SAFETY: the mapping is owned, and holds plain data.
unsafe impl<T: Plain> Send for Pages<T> {}

// SAFETY: a shared reference only reads it.
unsafe impl<T: Plain> Sync for Pages<T> {}

impl<T: Plain> Pages<T> {
    pub const fn empty() -> Self {
        Self {
            start: NonNull::dangling(),
            len: 0,
        }
    }

    /// `len` zeroed values. Pages are resident at once, which is cheaper than faulting on each.
    pub fn zeroed(len: usize) -> Option<Self> {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_POPULATE;
        Self::map(len, flags, -1, 0).ok()
    }

    /// `len` zeroed values that cost memory only once they are touched.
    pub fn lazily_zeroed(len: usize) -> Option<Self> {
        Self::map(len, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS, -1, 0).ok()
    }

    /// Part of a file. What is written here outlives the process, however that ends.
    pub fn of_file(file: BorrowedFd, offset: u64, len: usize) -> io::Result<Self> {
        Self::map(len, libc::MAP_SHARED, file.as_raw_fd(), offset)
    }

    fn map(len: usize, flags: i32, file: i32, offset: u64) -> io::Result<Self> {
        let _errno = SavedErrno::save();
        let bytes = len.saturating_mul(size_of::<T>());
        let access = libc::PROT_READ | libc::PROT_WRITE;
        // SAFETY: the kernel picks the address, so nothing that exists is replaced.
        let start = unsafe { libc::mmap(ptr::null_mut(), bytes, access, flags, file, offset as _) };
        match NonNull::new(start.cast()) {
            Some(first) if start != libc::MAP_FAILED => Ok(Self { start: first, len }),
            _ => Err(io::Error::last_os_error()),
        }
    }

    /// Takes all the write faults in one call. Old kernels refuse, and then fault as usual.
    pub fn prefault(&self) {
        let _errno = SavedErrno::save();
        let bytes = self.len * size_of::<T>();
        // SAFETY: the range is our mapping, and its contents do not change.
        unsafe { libc::madvise(self.start.as_ptr().cast(), bytes, libc::MADV_POPULATE_WRITE) };
    }
}

impl<T: Plain> std::ops::Deref for Pages<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        // SAFETY: `len` plain values are mapped at `start` until we drop.
        unsafe { std::slice::from_raw_parts(self.start.as_ptr(), self.len) }
    }
}

impl<T: Plain> std::ops::DerefMut for Pages<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as for `deref`, and the borrow is exclusive.
        unsafe { std::slice::from_raw_parts_mut(self.start.as_ptr(), self.len) }
    }
}

impl<T: Plain> Drop for Pages<T> {
    fn drop(&mut self) {
        if self.len > 0 {
            // SAFETY: this is the whole mapping, and no borrow of it remains.
            unsafe { libc::munmap(self.start.as_ptr().cast(), self.len * size_of::<T>()) };
        }
    }
}

/// Whether `bytes` more could be had now. Rust's collections and Tracy end the process when an
/// allocation fails, so code that uses them asks first and does without if the answer is no.
pub fn has_headroom(bytes: usize) -> bool {
    Pages::<u8>::lazily_zeroed(bytes).is_some()
}

/// `Vec::push` that reports a failed allocation instead of aborting.
pub fn try_push<T>(list: &mut Vec<T>, item: T) -> Option<()> {
    list.try_reserve(1).ok()?;
    list.push(item);
    Some(())
}

/// Starts fetching a cache line. Any address will do.
#[inline(always)]
pub fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch cannot fault.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

/// Like [`prefetch`], for a line that another core may have and that is about to be changed.
#[inline(always)]
pub fn prefetch_to_write<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch cannot fault.
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}
