//! Anonymous mappings, which are never sampled; and `dlclose`, after which addresses mean other code.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::time::Duration;

use libc::{MAP_FAILED, off_t};

use super::{FollowedHeap, HEAP, OwnWork, replacements};
use crate::model::Anomaly;
use crate::os::SavedErrno;
use crate::os::lock::{Guard, Lock};
use crate::os::memory::page_size;
use crate::runtime::boundary::guarded;
use crate::runtime::note_unseen;
use crate::runtime::services::resident;
use crate::sources::heap::mappings::{Mappings, is_in_haskell_heap, remains};
use crate::sources::stacks::{Captured, Purpose, Registers, has_room};

type Followed = Mappings<Captured>;

/// Held from before a call frees addresses until the ledger knows, since another thread may get them.
static MAPPINGS: Lock<Followed> = Lock::new(Mappings::new());
const PATIENCE: Duration = Duration::from_secs(2);

thread_local! {
    static FORKING: Cell<Option<ManuallyDrop<Guard<'static, Followed>>>> = const { Cell::new(None) };
}

// Each call of an original is sound because it passes on the caller's own arguments.
replacements! {
    fn mmap(hint: *mut c_void, bytes: usize, access: c_int, flags: c_int, file: c_int, offset: off_t)
        -> *mut c_void
    {
        // SAFETY: see above.
        let start = unsafe { mmap(hint, bytes, access, flags, file, offset) };
        let is_memory = flags & libc::MAP_ANONYMOUS != 0 && access != libc::PROT_NONE;
        let may_matter = is_memory || flags & libc::MAP_FIXED != 0;
        if start != MAP_FAILED && may_matter && !is_in_haskell_heap(start.addr()) {
            mapped(&Registers::here(), pages(start, bytes), is_memory);
        }
        start
    }

    fn munmap(start: *mut c_void, bytes: usize) -> c_int {
        let change = MappingChange::begin();
        // SAFETY: see above.
        let result = unsafe { munmap(start, bytes) };
        MappingChange::finish(change, result == 0, |change| change.remove(pages(start, bytes)));
        result
    }

    // It is variadic, which makes no difference to integers on the processors that we support.
    fn mremap(old: *mut c_void, old_bytes: usize, bytes: usize, flags: c_int, wanted: *mut c_void)
        -> *mut c_void
    {
        let change = MappingChange::begin();
        // SAFETY: see above.
        let new = unsafe { mremap(old, old_bytes, bytes, flags, wanted) };
        MappingChange::finish(change, new != MAP_FAILED, |change| {
            let holder = change.remove(pages(old, old_bytes));
            change.remove(pages(new, bytes));
            holder.map(|holder| change.add(pages(new, bytes), holder))
        });
        new
    }

    fn dlclose(library: *mut c_void) -> c_int {
        // SAFETY: see above.
        let result = unsafe { dlclose(library) };
        guarded(|| OwnWork::begin().map(|work| work.check_loader()));
        result
    }
}

fn pages(start: *mut c_void, bytes: usize) -> Range<usize> {
    start.addr()..start.addr() + bytes.next_multiple_of(page_size())
}

fn mapped(registers: &Registers, range: Range<usize>, is_memory: bool) {
    guarded(|| {
        // The walker's lock is taken first everywhere else too.
        let holder = is_memory.then(|| Some(OwnWork::begin()?.capture(registers, Purpose::Heap)));
        let mut change = MappingChange::begin()?;
        change.remove(range.clone());
        change.add(range, holder??);
        Some(())
    });
}

struct MappingChange {
    heap: &'static FollowedHeap,
    mappings: Guard<'static, Followed>,
    work: OwnWork,
}

impl MappingChange {
    fn begin() -> Option<Self> {
        guarded(|| {
            Some(Self {
                heap: HEAP.get()?,
                work: OwnWork::begin()?,
                mappings: MAPPINGS.lock_within(PATIENCE)?,
            })
        })
    }

    /// Leaves `errno` as the call that was made meanwhile did.
    fn finish<T>(
        change: Option<Self>,
        succeeded: bool,
        apply: impl FnOnce(&mut Self) -> Option<T>,
    ) {
        let _errno = SavedErrno::save();
        guarded(|| {
            change
                .filter(|_| succeeded)
                .and_then(|mut it| apply(&mut it))
        });
    }

    fn add(&mut self, range: Range<usize>, holder: Captured) {
        if !has_room() {
            return note_unseen(Anomaly::DroppedEvent);
        }
        (self.heap).report_alloc(&self.work, range.start, range.len(), holder);
        self.mappings.insert(range, holder);
        resident::poll();
    }

    /// Gives the holder of a mapping that was there.
    fn remove(&mut self, hole: Range<usize>) -> Option<Captured> {
        let mut found = None;
        while let Some((whole, holder)) = self.mappings.take_overlapping(&hole) {
            resident::poll();
            self.heap.report_free(&self.work, whole.start);
            remains(&whole, &hole).for_each(|part| self.add(part, holder));
            found = Some(holder);
        }
        found
    }
}

pub(super) fn hand_over(
    heap: &FollowedHeap,
    work: &OwnWork,
    address: usize,
    is_most_of: impl Fn(usize) -> bool,
) {
    if address.is_multiple_of(page_size())
        && let Some(mut mappings) = MAPPINGS.lock_within(PATIENCE)
        && mappings.length_at(address).is_some_and(is_most_of)
    {
        mappings.take_overlapping(&(address..address + 1));
        heap.report_free(work, address);
    }
}

pub(super) fn keep_whole_across_fork() {
    extern "C" fn before() {
        FORKING.set(MAPPINGS.lock_within(PATIENCE).map(ManuallyDrop::new));
    }
    extern "C" fn after() {
        drop(FORKING.take().map(ManuallyDrop::into_inner));
    }
    // SAFETY: the handlers stay loaded, because the image is pinned.
    unsafe { libc::pthread_atfork(Some(before), Some(after), Some(after)) };
}
