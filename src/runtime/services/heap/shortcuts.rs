//! Passing on the calls of `malloc` and `free` that sampling does not want, which is nearly all.
//!
//! A large program evicts our code from the caches between calls, so what counts is how many lines
//! of it a call touches. These take one each, and need no help from the loader to find the sampler.

use std::arch::{asm, naked_asm};
use std::ffi::CStr;

use portable_atomic::{AtomicIsize, AtomicUsize, Ordering};

use super::SIEVE;
use super::malloc::{SAMPLER, original};
use crate::model::limits::HEAP_SAMPLE_BYTES;
use crate::sources::heap::byte_sampler::ByteSampler;
use crate::sources::heap::followed::Sieve;

/// From any thread's pointer to its sampler's gap.
static GAP_OFFSET: AtomicIsize = AtomicIsize::new(0);
/// Where the other calls go.
static MALLOC_ENTRY: AtomicUsize = AtomicUsize::new(0);
static FREE_ENTRY: AtomicUsize = AtomicUsize::new(0);

/// The address of the function's shortcut to `entry` or, if it has none, `entry` itself.
pub(super) fn ahead_of(name: &CStr, entry: usize) -> usize {
    let (shortcut, onward): (extern "C" fn(), _) = match (name.to_bytes(), gap_offset()) {
        (b"malloc", Some(offset)) => {
            GAP_OFFSET.store(offset, Ordering::Relaxed);
            (malloc, &MALLOC_ENTRY)
        }
        (b"free", _) => (free, &FREE_ENTRY),
        _ => return entry,
    };
    onward.store(entry, Ordering::Relaxed);
    shortcut as usize
}

/// All that lies between the C library's `errno` and the thread pointer is static thread-local
/// storage, which every thread lays out alike. A library that was loaded later has its own elsewhere.
fn gap_offset() -> Option<isize> {
    let thread: usize;
    // SAFETY: by the ABI, the first word of a thread's control block is its own address.
    unsafe { asm!("mov {}, fs:0", out(reg) thread, options(nostack, readonly, preserves_flags)) };
    // SAFETY: no preconditions.
    let errno = unsafe { libc::__errno_location() }.addr();
    let gap = SAMPLER.with(ByteSampler::gap_address);
    (errno..thread)
        .contains(&gap)
        .then(|| gap.wrapping_sub(thread) as isize)
}

// SAFETY: it leaves the arguments and the stack as they are, and changes only a scratch register
// and this thread's gap, as `ByteSampler::passes` would.
#[unsafe(naked)]
extern "C" fn malloc() {
    naked_asm!(
        ".hidden {offset}, {original}, {entry}",
        "mov rax, [rip + {offset}]",
        "cmp rdi, {stretch}",
        "jae 2f",
        "cmp rdi, fs:[rax]",
        "jae 2f",
        "sub fs:[rax], rdi",
        "jmp qword ptr [rip + {original}]",
        "2:",
        "jmp qword ptr [rip + {entry}]",
        offset = sym GAP_OFFSET,
        stretch = const HEAP_SAMPLE_BYTES,
        original = sym original::malloc,
        entry = sym MALLOC_ENTRY,
    )
}

// SAFETY: it changes only scratch registers, and reads the count that `Sieve::may_have` would.
// The counts are the first field.
#[unsafe(naked)]
extern "C" fn free() {
    naked_asm!(
        ".hidden {sieve}, {original}, {entry}",
        "mov eax, edi",
        "shr eax, {shift}",
        "and eax, {mask}",
        "lea rcx, [rip + {sieve}]",
        "cmp byte ptr [rcx + rax], 0",
        "jne 2f",
        "jmp qword ptr [rip + {original}]",
        "2:",
        "jmp qword ptr [rip + {entry}]",
        shift = const Sieve::SHIFT,
        mask = const Sieve::COUNTS - 1,
        sieve = sym SIEVE,
        original = sym original::free,
        entry = sym FREE_ENTRY,
    )
}
