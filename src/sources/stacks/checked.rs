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

/// The words that one walk read, in order.
pub struct ReadLog {
    words: [Cell<(usize, usize)>; Self::ROOM],
    /// Above the room if there were more.
    count: Cell<usize>,
}

impl ReadLog {
    const ROOM: usize = 128;

    pub fn new() -> Self {
        Self {
            words: [const { Cell::new((0, 0)) }; Self::ROOM],
            count: Cell::new(0),
        }
    }

    /// # Safety
    /// The same walk would now begin with the same read. Each further one is then made only if the
    /// walk would make it too.
    #[inline(always)]
    pub unsafe fn are_unchanged(&self) -> bool {
        // SAFETY: the word is aligned, and its page was found readable, as in `KnownPages::word`.
        let holds = |(address, word)| unsafe { (address as *const usize).read_volatile() } == word;
        let words = self.words.get(..self.count.get());
        words.is_some_and(|words| words.iter().map(Cell::get).all(holds))
    }
}

/// Pages that this thread has found readable. They may be unmapped later, so this is for following
/// the pointers in a live structure; a mere guess is first put to [`is_readable`].
pub struct KnownPages {
    pages: [Cell<usize>; 64],
    log: Cell<Option<&'static ReadLog>>,
}

impl KnownPages {
    pub const fn new() -> Self {
        Self {
            pages: [const { Cell::new(usize::MAX) }; 64],
            log: Cell::new(None),
        }
    }

    #[inline(always)]
    pub fn logging_to<T>(&self, log: &'static ReadLog, walk: impl FnOnce() -> T) -> T {
        log.count.set(0);
        self.log.set(Some(log));
        let result = walk();
        self.log.set(None);
        result
    }

    /// # Safety
    /// The address is aligned, and its page is mapped.
    #[inline(always)]
    unsafe fn load(&self, address: usize) -> usize {
        // SAFETY: the caller vouches for it.
        let word = unsafe { (address as *const usize).read_volatile() };
        if let Some(log) = self.log.get() {
            let place = log.words.get(log.count.replace(log.count.get() + 1));
            place.inspect(|place| place.set((address, word)));
        }
        word
    }

    #[inline(always)]
    fn has(&self, address: usize) -> bool {
        let page = address / PAGE;
        let known = &self.pages[(page ^ page >> 8) % 64];
        known.get() == page || is_readable(address) && (known.set(page), true).1
    }

    #[inline(always)]
    pub fn word(&self, base: usize, offset: usize) -> Option<usize> {
        let address = base.wrapping_add(offset);
        // SAFETY: that is just what has been checked.
        (address.is_multiple_of(WORD) && self.has(address)).then(|| unsafe { self.load(address) })
    }

    #[inline(always)]
    pub fn byte(&self, address: usize) -> Option<u8> {
        Some(self.word(address / WORD * WORD, 0)?.to_ne_bytes()[address % WORD])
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
                && unsafe { self.load(address) } == word
        };
        addresses.take_while(is_same).count()
    }

    /// The bytes of a C string, as far as they can be read.
    pub fn text(&self, start: usize) -> impl Iterator<Item = u8> {
        (start..).map_while(|address| self.byte(address).filter(|&byte| byte != 0))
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
