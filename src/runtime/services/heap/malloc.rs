//! `malloc` and its relatives. `new`, `strdup`, `reallocarray` and the like call these.

use std::cell::Cell;
use std::ffi::{c_int, c_void};

use super::{FollowedHeap, HEAP, OwnWork, replacements};
use crate::config::HeapMode;
use crate::model::Anomaly;
use crate::runtime::boundary::caught;
use crate::runtime::monitor::hooks;
use crate::runtime::note_unseen;
use crate::runtime::services::resident;
use crate::sources::heap::byte_sampler::ByteSampler;
use crate::sources::stacks::{Purpose, Registers};

/// A smaller block is not worth a look at the clock, to see whether resident memory is due.
const NOTABLE_BYTES: usize = 16 << 10;

thread_local! {
    pub(super) static SAMPLER: ByteSampler = const { ByteSampler::new() };
    /// Counts the blocks that are followed, and wraps.
    static FOLLOWED: Cell<u8> = const { Cell::new(0) };
    static WAS_REACHED: Cell<bool> = const { Cell::new(false) };
}

// Each call of an original is sound because it passes on the caller's own arguments.
replacements! {
    fn malloc(bytes: usize) -> *mut c_void {
        // SAFETY: see above.
        allocated(unsafe { malloc(bytes) }, bytes)
    }

    fn calloc(count: usize, each: usize) -> *mut c_void {
        // SAFETY: see above.
        allocated(unsafe { calloc(count, each) }, count.wrapping_mul(each))
    }

    fn realloc(old: *mut c_void, bytes: usize) -> *mut c_void {
        // Another thread may be given the old address before the call returns.
        let was_followed = about_to_free(old);
        // SAFETY: see above.
        let new = unsafe { realloc(old, bytes) };
        if was_followed && new.is_null() && bytes != 0 {
            // SAFETY: the call failed, so the old block is still live.
            follow(&Registers::here(), old, unsafe { libc::malloc_usable_size(old) });
        }
        allocated(new, bytes)
    }

    fn memalign(alignment: usize, bytes: usize) -> *mut c_void {
        // SAFETY: see above.
        allocated(unsafe { memalign(alignment, bytes) }, bytes)
    }

    fn aligned_alloc(alignment: usize, bytes: usize) -> *mut c_void {
        // SAFETY: see above.
        allocated(unsafe { aligned_alloc(alignment, bytes) }, bytes)
    }

    fn posix_memalign(block: *mut *mut c_void, alignment: usize, bytes: usize) -> c_int {
        // SAFETY: see above. On success the call has written the address.
        unsafe {
            let error = posix_memalign(block, alignment, bytes);
            if error == 0 {
                allocated(*block, bytes);
            }
            error
        }
    }

    fn valloc(bytes: usize) -> *mut c_void {
        // SAFETY: see above.
        allocated(unsafe { valloc(bytes) }, bytes)
    }

    fn pvalloc(bytes: usize) -> *mut c_void {
        // SAFETY: see above.
        allocated(unsafe { pvalloc(bytes) }, bytes)
    }

    fn free(block: *mut c_void) {
        about_to_free(block);
        // SAFETY: see above.
        unsafe { free(block) }
    }
}

#[inline(always)]
fn allocated(block: *mut c_void, bytes: usize) -> *mut c_void {
    if !SAMPLER.with(|sampler| sampler.passes(bytes)) && !block.is_null() {
        follow(&Registers::here(), block, bytes);
    }
    block
}

#[inline(never)]
fn follow(registers: &Registers, block: *mut c_void, bytes: usize) {
    caught(|| {
        let Some(heap) = HEAP.get() else {
            WAS_REACHED.set(true);
            return None;
        };
        let bytes = match heap.mode {
            HeapMode::Exact => bytes,
            HeapMode::Sampled => SAMPLER.with(|sampler| sampler.weigh(bytes))?,
        };
        let work = OwnWork::begin()?;
        let count = FOLLOWED.replace(FOLLOWED.get().wrapping_add(1));
        if heap.mode == HeapMode::Sampled || count == 0 {
            // The C library loads and unloads some libraries without `dlclose`.
            work.check_loader();
        }
        let Some(was_followed) = heap.blocks.insert(block.addr()) else {
            note_unseen(Anomaly::DroppedEvent);
            return None;
        };
        if was_followed {
            // It was freed where we could not see, as the dynamic loader does.
            heap.report_free(&work, block.addr());
        }
        hooks::expect_alloc(heap.pool, block);
        let from = work.capture(registers, Purpose::Heap);
        heap.report_alloc(&work, block.addr(), bytes, from);
        if bytes >= NOTABLE_BYTES || count.is_multiple_of(16) {
            resident::poll();
        }
        Some(())
    });
}

/// Whether the block was followed.
#[inline(always)]
fn about_to_free(block: *mut c_void) -> bool {
    let heap = HEAP.get().filter(|heap| heap.blocks.contains(block.addr()));
    heap.map(|heap| forget(heap, block.addr())).is_some()
}

/// A block that the monitor itself frees stays until its address is used again.
#[inline(never)]
fn forget(heap: &FollowedHeap, address: usize) {
    caught(|| {
        let work = OwnWork::begin()?;
        heap.blocks.remove(address).then_some(())?;
        // SAFETY: a block that is followed begins at this address, and is still live.
        let length = || unsafe { libc::malloc_usable_size(address as _) };
        if heap.mode == HeapMode::Sampled || length() >= NOTABLE_BYTES {
            resident::poll();
        }
        heap.report_free(&work, address);
        Some(())
    });
}

pub(super) fn hand_over(
    heap: &FollowedHeap,
    work: &OwnWork,
    address: usize,
    is_most_of: impl Fn(usize) -> bool,
) {
    // SAFETY: a block that is followed begins at this address, and is live.
    let length = || unsafe { libc::malloc_usable_size(address as _) };
    let is_start = address.is_multiple_of(16) && heap.blocks.contains(address);
    if is_start && is_most_of(length()) && heap.blocks.remove(address) {
        heap.report_free(work, address);
    }
}

/// Whether the C library's own calls come here. They go to the program's allocator if it has one.
pub(super) fn is_in_use() -> bool {
    type Copy = unsafe extern "C" fn(*const libc::c_char) -> *mut libc::c_char;
    let copy = std::hint::black_box(libc::strdup as Copy);
    // SAFETY: the copy is freed once, by the allocator that made it.
    unsafe { libc::free(copy(c"".as_ptr()).cast()) };
    WAS_REACHED.get()
}
