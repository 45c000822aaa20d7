//! Finding the green thread that made a foreign call, with no header or symbol of GHC's.
//!
//! In Haskell code on x86-64, r13 is BaseReg, rbp is Sp and r15 is SpLim. Layouts differ between
//! versions and ways, so each structure is believed only if it points back to the one before.

mod centres;
mod chunks;
mod gc_lock;

use std::cell::Cell;

use portable_atomic::Ordering;

use super::checked::{KnownPages, is_readable};
use super::rule::Preserved;
use super::steps::{Steps, UnwindStep};
use super::{Registers, ThreadMemory, Walker};
use crate::model::stack_text::Shortfall;
pub use centres::describe_centre;
use chunks::{BLACKHOLE, Chunk, TSO};
pub use gc_lock::GcLock;

/// A capability begins this far before its BaseReg.
const FUNCTION_TABLE: usize = 24;
// From BaseReg.
const CURRENT_CENTRES: usize = 864;
const CURRENT_THREAD: usize = 872;
const RUNNING_TASK: usize = 928;
const IN_HASKELL: usize = 936;
// In an `InCall`.
const SUSPENDED_THREAD: usize = 8;
const SUSPENDED_CAPABILITY: usize = 16;
const OWNING_TASK: usize = 40;
// In a TSO, after its header.
const STACK_OBJECT: usize = 16;
const THREAD_IDS: [usize; 2] = [40, 48];
const CAPABILITY_AFTER_ID: usize = 24;
const SAVED_CENTRES: [usize; 3] = [112, 120, 128];

const PLAIN_HEADER: usize = 8;
const PROFILED_HEADER: usize = 24;

/// What this OS thread found last time, which spares it the search.
pub struct KnownRuntime {
    base: Cell<usize>,
    task: Cell<usize>,
    in_call_offset: Cell<usize>,
}

impl KnownRuntime {
    pub const fn new() -> Self {
        Self {
            base: Cell::new(0),
            task: Cell::new(0),
            in_call_offset: Cell::new(0),
        }
    }
}

/// The runtime's record of the innermost call into Haskell on this OS thread.
#[derive(Clone, Copy)]
struct InCall {
    address: usize,
    is_threaded: bool,
}

struct GreenThread {
    /// Where its fields begin.
    fields: usize,
    header: usize,
    chunk: Chunk,
}

impl GreenThread {
    fn id(&self, capability: usize, pages: &KnownPages) -> Option<u64> {
        let fits =
            |at: &usize| pages.word(self.fields, at + CAPABILITY_AFTER_ID) == Some(capability);
        Some(pages.word(self.fields, THREAD_IDS.into_iter().find(fits)?)? as u64)
    }
}

impl Walker {
    /// Adds the Haskell frames, from `caller` on. `None`, with nothing added, if it is not Haskell.
    pub(super) fn walk_haskell(
        &self,
        caller: &Registers,
        memory: &ThreadMemory,
        steps: &mut Steps,
    ) -> Option<()> {
        let base = caller.get(Preserved::R13);
        if base != memory.ghc.base.get() || base == 0 {
            let table = base.wrapping_sub(FUNCTION_TABLE);
            let first = is_readable(table).then(|| memory.pages.word(table, 0))??;
            (self.info_table(first)?.kind == BLACKHOLE).then(|| memory.ghc.base.set(base))?;
        }
        let before = steps.len();
        steps.push(UnwindStep::Haskell(caller.ip - 1));
        let is_walked = self.walk_call(caller, memory, steps).is_some();
        match (is_walked, self.is_recognised.load(Ordering::Relaxed)) {
            (true, true) => {}
            (true, false) => self.is_recognised.store(true, Ordering::Relaxed),
            // The runtime itself is allocating, between two states of the thread.
            (false, true) => {
                steps.truncate(before + 1);
                steps.leave_out_the_rest();
            }
            (false, false) => {
                steps.truncate(before);
                return None;
            }
        }
        Some(())
    }

    fn walk_call(
        &self,
        caller: &Registers,
        memory: &ThreadMemory,
        steps: &mut Steps,
    ) -> Option<()> {
        let base = caller.get(Preserved::R13);
        let running = own_in_call(memory.pages.word(base, RUNNING_TASK)?, base, memory);
        let call = running.or_else(|| suspended_in_call(caller, base, memory))?;
        match memory.pages.word(call.address, SUSPENDED_THREAD)? {
            0 => running.and_then(|_| self.walk_unsafe_call(caller, memory, steps)),
            _ => self.walk_safe_call(call, base, memory, steps),
        }
    }

    /// This thread holds the capability, so nothing moves.
    fn walk_unsafe_call(
        &self,
        caller: &Registers,
        memory: &ThreadMemory,
        steps: &mut Steps,
    ) -> Option<()> {
        use Preserved::{R13, R15, Rbp};
        let (pages, [base, pointer, limit]) =
            (&memory.pages, [R13, Rbp, R15].map(|it| caller.get(it)));
        (pages.byte(base + IN_HASKELL)? == 1).then_some(())?;
        let address = pages.word(base, CURRENT_THREAD)?;
        memory.walk_or_repeat((address, base, pointer, limit), steps, |steps| {
            let thread = self.green_thread(address, pages)?;
            (thread.chunk.limit() == limit).then_some(())?;
            steps.task = thread.id(base - FUNCTION_TABLE, pages).unwrap_or(0);
            self.walk_from_near(pointer, thread.chunk, pages, steps)?;
            if thread.header == PROFILED_HEADER {
                centres::walk(pages.word(base, CURRENT_CENTRES)?, pages, steps);
            }
            Some(())
        })
    }

    /// The registers are stale if there has been a collection, and one may be under way.
    fn walk_safe_call(
        &self,
        call: InCall,
        base: usize,
        memory: &ThreadMemory,
        steps: &mut Steps,
    ) -> Option<()> {
        let pages = &memory.pages;
        let paused = (call.is_threaded).then(|| self.pause_collector(base, pages));
        let capability = pages.word(call.address, SUSPENDED_CAPABILITY)?;
        let address = || pages.word(call.address, SUSPENDED_THREAD);
        if let Some(None) = paused {
            // Every copy of a thread has the same id, so one that was not moved meanwhile will do.
            steps.task = (0..100)
                .find_map(|_| {
                    let first = address()?;
                    let id = self.green_thread(first, pages)?.id(capability, pages);
                    id.filter(|_| address() == Some(first))
                })
                .unwrap_or(0);
            steps.push(UnwindStep::Missing(Shortfall::MovingStack));
            return Some(());
        }
        let address = address()?;
        memory.walk_or_repeat((address, capability, 0, 0), steps, |steps| {
            let thread = self.green_thread(address, pages)?;
            steps.task = thread.id(capability, pages).unwrap_or(0);
            self.walk_suspended(thread.chunk, pages, steps)?;
            if thread.header == PROFILED_HEADER {
                let mut saved =
                    (SAVED_CENTRES.iter()).filter_map(|&at| pages.word(thread.fields, at));
                saved.find_map(|centres| centres::walk(centres, pages, steps));
            }
            Some(())
        })
    }

    fn green_thread(&self, address: usize, pages: &KnownPages) -> Option<GreenThread> {
        (self.info_table(pages.word(address, 0)?)?.kind == TSO).then_some(())?;
        [PLAIN_HEADER, PROFILED_HEADER]
            .into_iter()
            .find_map(|header| {
                let fields = address + header;
                Some(GreenThread {
                    fields,
                    header,
                    chunk: self.chunk(pages.word(fields, STACK_OBJECT)?, header, pages)?,
                })
            })
    }
}

/// `None` unless `task` is this OS thread's `Task`. That begins with the thread's id or, where
/// there are no threads, with the capability.
fn own_in_call(task: usize, base: usize, memory: &ThreadMemory) -> Option<InCall> {
    let (pages, known) = (&memory.pages, &memory.ghc);
    let is_known = task == known.task.get();
    let first = (is_known || is_readable(task)).then(|| pages.word(task, 0))??;
    // SAFETY: no preconditions.
    let is_threaded = first == unsafe { libc::pthread_self() } as usize;
    (is_threaded || first == base - FUNCTION_TABLE).then_some(())?;
    let in_call_at = |offset| {
        let address = pages.word(task, offset)?;
        let is_there = is_known || is_readable(address.wrapping_add(OWNING_TASK));
        (is_there && pages.word(address, OWNING_TASK)? == task).then_some(address)
    };
    if !is_known {
        let mut offsets = (8..=if is_threaded { 192 } else { 8 }).step_by(8);
        (known.in_call_offset).set(offsets.find(|&offset| in_call_at(offset).is_some())?);
        known.task.set(task);
    }
    Some(InCall {
        address: in_call_at(known.in_call_offset.get())?,
        is_threaded,
    })
}

/// A safe call keeps its task, for `resumeThread`, in a preserved register or a spill slot.
fn suspended_in_call(caller: &Registers, base: usize, memory: &ThreadMemory) -> Option<InCall> {
    const SPILL_SLOTS: usize = 64;
    let registers = [Preserved::Rbx, Preserved::R14, Preserved::R12].map(|it| caller.get(it));
    let slots = (0..SPILL_SLOTS).map_while(|slot| memory.stack.word(caller.sp + 8 * slot));
    let mut guesses = registers.into_iter().chain(slots);
    let known = guesses.clone().find(|&it| it == memory.ghc.task.get());
    (known.and_then(|task| own_in_call(task, base, memory)))
        .or_else(|| guesses.find_map(|task| own_in_call(task, base, memory)))
}
