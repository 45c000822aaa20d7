//! Following the C heap into the pool `malloc`, when `ACCMON_HEAP` asks.

mod loader_calls;
mod malloc;
mod mmap;
#[cfg(target_arch = "x86_64")]
mod shortcuts;

use std::ffi::{CStr, c_void};
use std::sync::OnceLock;

use portable_atomic::{AtomicBool, Ordering};

use super::stacks::OwnWork;
use crate::config::{HeapMode, Setting};
use crate::ledger::Origin;
use crate::model::{Event, PoolId, TextId};
use crate::os::output::say;
use crate::runtime::MONITOR;
use crate::runtime::monitor::arguments::InTask;
use crate::runtime::monitor::hooks;
use crate::sources::heap::followed::{FollowedBlocks, Sieve};
use crate::sources::stacks::{Captured, Purpose, Registers};

const C_LIBRARY: &CStr = c"libc.so.6";

/// Whether the hooks must call [`on_hook_alloc`].
pub static WATCHES_HOOKS: AtomicBool = AtomicBool::new(false);
static STACKS_ON_HOOKS: AtomicBool = AtomicBool::new(false);
static HAS_STOPPED: AtomicBool = AtomicBool::new(false);
static HEAP: OnceLock<FollowedHeap> = OnceLock::new();
static SIEVE: Sieve = Sieve::new();

struct FollowedHeap {
    mode: HeapMode,
    pool: PoolId,
    blocks: FollowedBlocks,
}

pub fn is_on() -> bool {
    HEAP.get().is_some()
}

/// Just before the last report. A recording would count later blocks as dropped.
pub fn stop() {
    HAS_STOPPED.store(true, Ordering::Relaxed);
}

pub(super) fn start_if_asked() {
    let stacks = Setting::read("ACCMON_STACKS").is_some_and(|setting| setting.is_on());
    STACKS_ON_HOOKS.store(stacks, Ordering::Relaxed);
    let mode = Setting::read("ACCMON_HEAP").and_then(|it| it.parse(HeapMode::parse)?);
    if let Some(Err(cause)) = mode.map(start) {
        say(format_args!(
            "ACCMON_HEAP: the C heap is not followed: {cause}"
        ));
        if let Some(mut monitor) = MONITOR.lock() {
            let event = Event::Unavailable {
                device: TextId::NONE,
                what: monitor.intern(b"the C heap"),
                cause: monitor.intern(cause.as_bytes()),
            };
            monitor.report_device_event(event);
        }
    }
    WATCHES_HOOKS.store(stacks || is_on(), Ordering::Relaxed);
}

fn start(mode: HeapMode) -> Result<(), &'static str> {
    const NO_MEMORY: &str = "there is no memory for it";
    const REFUSED: &str = "the program is statically linked, does not use glibc, or forbids \
        changes to its tables of functions";
    let blocks =
        FollowedBlocks::new((mode == HeapMode::Sampled).then_some(&SIEVE)).ok_or(NO_MEMORY)?;
    loader_calls::find_loader();
    let entrance = |name: &CStr, entry| match mode {
        #[cfg(target_arch = "x86_64")]
        HeapMode::Sampled => shortcuts::ahead_of(name, entry),
        _ => entry,
    };
    malloc::install(entrance).then_some(()).ok_or(REFUSED)?;
    (malloc::is_in_use().then_some(())).ok_or("the program has its own allocator")?;
    mmap::install(|_, entry| entry)
        .then_some(())
        .ok_or(REFUSED)?;
    mmap::keep_whole_across_fork();
    // Sets up the walker now, and not inside some `malloc` that holds a lock which that needs.
    OwnWork::begin().ok_or(NO_MEMORY)?.check_loader();
    let mut monitor = MONITOR.lock().ok_or(NO_MEMORY)?;
    let pool = monitor.pool_named(b"malloc").ok_or(NO_MEMORY)?;
    if mode == HeapMode::Sampled {
        monitor.mark_estimated(pool);
    }
    HEAP.get_or_init(|| FollowedHeap { mode, pool, blocks });
    Ok(())
}

impl FollowedHeap {
    #[inline(always)]
    fn report_alloc(&self, _: &OwnWork, address: usize, bytes: usize, from: Captured) {
        if HAS_STOPPED.load(Ordering::Relaxed) {
            return;
        }
        let origin = Origin {
            stack: from.stack,
            ..Origin::default()
        };
        let from = InTask {
            task: from.task,
            origin,
            key: 0,
        };
        hooks::alloc(self.pool, address as _, bytes as i64, None, from);
    }

    #[inline(always)]
    fn report_free(&self, _: &OwnWork, address: usize) {
        if HAS_STOPPED.load(Ordering::Relaxed) {
            return;
        }
        hooks::free(self.pool, address as _);
    }
}

/// Takes a block that a hook is about to report out of `malloc`, and gives the stack if hooks are
/// to have one. Call it with no lock held.
#[inline(never)]
pub fn on_hook_alloc(block: *const c_void, bytes: i64) -> TextId {
    let registers = Registers::here();
    let Some(work) = OwnWork::begin() else {
        return TextId::NONE;
    };
    if let (Some(heap), Ok(bytes)) = (HEAP.get(), usize::try_from(bytes)) {
        // A piece of an arena may begin where the arena does, which then stays.
        let is_most_of = |length: usize| bytes >= length / 2 || length - bytes < 64;
        malloc::hand_over(heap, &work, block.addr(), is_most_of);
        mmap::hand_over(heap, &work, block.addr(), is_most_of);
    }
    if !STACKS_ON_HOOKS.load(Ordering::Relaxed) {
        return TextId::NONE;
    }
    work.check_loader();
    work.capture(&registers, Purpose::Reported).stack
}

/// Defines replacements for the C library's functions, and `install`. In each body, the function's
/// own name is the original.
macro_rules! replacements {
    ($(fn $name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)? $body:block)*) => {
        #[allow(non_upper_case_globals)]
        pub(super) mod original {
            $(pub static $name: portable_atomic::AtomicUsize = portable_atomic::AtomicUsize::new(0);)*
        }

        $(unsafe extern "C" fn $name($($argument: $type),*) $(-> $result)? {
            let address = original::$name.load(portable_atomic::Ordering::Relaxed);
            let $name: unsafe extern "C" fn($($type),*) $(-> $result)? =
                // SAFETY: the original has this signature, and was stored before anything could call this.
                unsafe { std::mem::transmute::<usize, _>(address) };
            $body
        })*

        /// `entrance` may put other code ahead of a function's replacement.
        pub(super) fn install(entrance: impl Fn(&std::ffi::CStr, usize) -> usize) -> bool {
            let name = |name: &'static str| {
                std::ffi::CStr::from_bytes_with_nul(name.as_bytes()).unwrap_or_default()
            };
            crate::sources::heap::redirect::redirect(super::C_LIBRARY, &[$({
                let name = name(concat!(stringify!($name), "\0"));
                let entry = super::loader_calls::entry!($name, original::$name);
                (name, entrance(name, entry), &original::$name)
            }),*])
        }
    };
}
use replacements;
