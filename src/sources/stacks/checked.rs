//! Reading memory that may not be there, without a fault.

use std::cell::Cell;

/// The smallest page on any processor.
const PAGE: usize = 4096;
const WORD: usize = size_of::<usize>();

/// Asks the kernel, which reads the set before it rejects the request. Unlike `process_vm_readv`,
/// this call is one that every seccomp filter allows. It sets `errno`.
pub fn is_readable(address: usize) -> bool {
    const NO_SUCH_REQUEST: libc::c_long = -1;
    // SAFETY: the call fails either way, and changes nothing.
    (16 * PAGE..1 << 47).contains(&address)
        && unsafe {
            libc::syscall(
                libc::SYS_rt_sigprocmask,
                NO_SUCH_REQUEST,
                address & !(WORD - 1),
                0usize,
                WORD,
            );
            *libc::__errno_location() == libc::EINVAL
        }
}

/// Pages that this thread has found readable. They may be unmapped later, so this is for following
/// the pointers in a live structure; a mere guess is first put to [`is_readable`].
pub struct KnownPages([Cell<usize>; 64]);

impl KnownPages {
    pub const fn new() -> Self {
        Self([const { Cell::new(usize::MAX) }; 64])
    }

    #[inline(always)]
    fn has(&self, address: usize) -> bool {
        let page = address / PAGE;
        let known = &self.0[(page ^ page >> 8) % 64];
        known.get() == page || is_readable(address) && (known.set(page), true).1
    }

    /// `T` is an integer.
    #[inline(always)]
    pub fn read<T: Copy + Into<u64>>(&self, address: usize) -> Option<T> {
        // SAFETY: the page is mapped, and an aligned integer lies within one page.
        (address.is_multiple_of(size_of::<T>()) && self.has(address))
            .then(|| unsafe { (address as *const T).read_volatile() })
    }

    #[inline(always)]
    pub fn word(&self, base: usize, offset: usize) -> Option<usize> {
        Some(self.read::<u64>(base.wrapping_add(offset))? as usize)
    }

    /// How many of the words at these addresses are `word`, up to the first that is not.
    #[inline(always)]
    pub fn run_of(&self, word: usize, addresses: impl Iterator<Item = usize>) -> usize {
        let mut page = usize::MAX;
        let is_same = |&address: &usize| {
            let is_new = std::mem::replace(&mut page, address / PAGE) != page;
            // SAFETY: the page is mapped, or the run would have ended, and the word is aligned.
            address.is_multiple_of(WORD)
                && (!is_new || self.has(address))
                && unsafe { (address as *const usize).read_volatile() } == word
        };
        addresses.take_while(is_same).count()
    }

    /// The bytes of a C string, as far as they can be read.
    pub fn text(&self, start: usize) -> impl Iterator<Item = u8> {
        (start..).map_while(|address| self.read::<u8>(address).filter(|&byte| byte != 0))
    }
}

/// The part of the thread's stack that has been found readable.
pub struct KnownStack {
    low: Cell<usize>,
    high: Cell<usize>,
}

impl KnownStack {
    /// No frame is believed to be larger.
    const LONGEST_STEP: usize = 16 << 20;

    pub const fn new() -> Self {
        Self {
            low: Cell::new(0),
            high: Cell::new(0),
        }
    }

    /// Begins a walk at the stack pointer, which may be on another stack than last time.
    #[inline(always)]
    pub fn start_at(&self, pointer: usize) {
        if !(self.low.get()..self.high.get()).contains(&pointer) {
            self.low.set(pointer / PAGE * PAGE);
            self.high.set(self.low.get() + PAGE);
        }
    }

    #[inline(always)]
    pub fn word(&self, address: usize) -> Option<usize> {
        let is_known = address >= self.low.get() && address < self.high.get();
        // SAFETY: every page from `low` to `high` is mapped, and the word is aligned.
        (address.is_multiple_of(WORD) && (is_known || self.extend_to(address)))
            .then(|| unsafe { (address as *const usize).read_volatile() })
    }

    #[cold]
    fn extend_to(&self, address: usize) -> bool {
        if address.wrapping_sub(self.high.get()) > Self::LONGEST_STEP {
            return false;
        }
        while self.high.get() <= address && is_readable(self.high.get()) {
            self.high.set(self.high.get() + PAGE);
        }
        address < self.high.get()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::os::memory::{Pages, page_size};

    #[test]
    fn a_guard_page_is_not_read() {
        let mut pages = Pages::<u8>::zeroed(2 * page_size()).unwrap();
        pages[page_size() - 2..][..2].copy_from_slice(b"ok");
        let guard = pages.as_ptr().addr() + page_size();
        // SAFETY: the page is ours, and is not used again.
        unsafe { libc::mprotect(guard as _, page_size(), libc::PROT_NONE) };
        let (known, stack) = (KnownPages::new(), KnownStack::new());
        assert_eq!(known.text(guard - 2).collect::<Vec<_>>(), b"ok");
        assert_eq!([known.word(guard, 0), known.word(0, 8)], [None, None]);
        assert_eq!(known.run_of(0, (guard - 64..).step_by(16)), 4);
        stack.start_at(guard - 64);
        assert_eq!([stack.word(guard - 16), stack.word(guard)], [Some(0), None]);
    }
}
