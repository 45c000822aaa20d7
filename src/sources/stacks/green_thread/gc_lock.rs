//! Keeping the threaded runtime's collector from moving a stack while it is read.
//!
//! A collection holds `sm_mutex` from before it copies anything until it has finished. Reading the
//! stack twice instead would not do: half of a copy can look like another thread's stack.

use portable_atomic::{AtomicUsize, Ordering};

use super::FUNCTION_TABLE;
use crate::sources::stacks::Walker;
use crate::sources::stacks::checked::KnownPages;
use crate::sources::stacks::images::LoadedImage;
use crate::sources::stacks::symbol_table::SymbolTables;

const UNSOUGHT: usize = 0;
const NOT_FOUND: usize = 1;
/// The call would wait as long for the collection when it returns.
const PATIENCE_SECONDS: libc::time_t = 1;

/// The address of `sm_mutex`.
pub struct GcLock(AtomicUsize);

impl GcLock {
    pub const fn new() -> Self {
        Self(AtomicUsize::new(UNSOUGHT))
    }
}

/// No collection runs until this is dropped.
pub struct Paused(*mut libc::pthread_mutex_t);

impl Drop for Paused {
    fn drop(&mut self) {
        // SAFETY: this thread locked it.
        unsafe { libc::pthread_mutex_unlock(self.0) };
    }
}

impl Walker {
    pub(super) fn pause_collector(&self, base: usize, pages: &KnownPages) -> Option<Paused> {
        if self.gc_lock.0.load(Ordering::Relaxed) == UNSOUGHT {
            let code = pages.word(base - FUNCTION_TABLE, 0)?;
            let found = self.learn()?.images.at(code).and_then(find_mutex);
            (self.gc_lock.0).store(found.unwrap_or(NOT_FOUND), Ordering::Relaxed);
        }
        let mutex = self.gc_lock.0.load(Ordering::Relaxed);
        let mutex = (mutex != NOT_FOUND).then_some(mutex as *mut libc::pthread_mutex_t)?;
        // SAFETY: it is the runtime's mutex, which a thread in a safe call does not hold. Once the
        // runtime has destroyed it, both calls fail.
        let is_locked = unsafe {
            libc::pthread_mutex_trylock(mutex) == 0 || {
                let mut deadline = std::mem::zeroed();
                libc::clock_gettime(libc::CLOCK_REALTIME, &mut deadline);
                deadline.tv_sec += PATIENCE_SECONDS;
                libc::pthread_mutex_timedlock(mutex, &deadline) == 0
            }
        };
        is_locked.then(|| Paused(mutex))
    }
}

fn find_mutex(runtime: &LoadedImage) -> Option<usize> {
    let symbols = SymbolTables::of(runtime)?;
    symbols.find(b"sm_mutex").or_else(|| {
        // A shared runtime hides the symbol, but exports functions that begin by locking it.
        let first_operand = |name| {
            let function = symbols.find(name)?;
            let code = runtime.bytes_from(function)?.get(..32)?;
            // lea register, [rip + distance]
            let is_lea = |it: &[u8]| it[0] & 0xfb == 0x48 && it[1] == 0x8d && it[2] & 0xc7 == 5;
            let at = code.windows(7).position(is_lea)?;
            let distance = i32::from_le_bytes(*code[at + 3..].first_chunk()?);
            Some((function + at + 7).wrapping_add_signed(distance as isize))
        };
        let mutex = first_operand(b"allocBlock_lock".as_slice())?;
        let is_data = runtime.bytes_from(mutex).is_some() && !runtime.has_code_at(mutex);
        let others = [b"allocGroup_lock".as_slice(), b"freeGroup_lock"];
        (is_data && others.map(first_operand) == [Some(mutex); 2]).then_some(mutex)
    })
}
