//! The seven counters, and the start-up and exit hooks.
//!
//! The hooks are here because a linker takes whole objects out of an archive, and a program that
//! touches only a counter must still get them.

use std::ffi::CStr;
use std::panic::catch_unwind;

use portable_atomic::{AtomicI64, AtomicPtr, Ordering};

use crate::model::{Counter, Counters};
use crate::os::SavedErrno;
use crate::runtime::lifecycle::{copies, exit, start};

macro_rules! counter_symbols {
    ($($counter:ident $symbol:ident)*) => {
        // Weak, so that a program may define them itself. Only assembly can say that on stable Rust.
        $(std::arch::global_asm!(
            ".pushsection .bss.accmon_counters, \"aw\", %nobits",
            ".balign 128",
            concat!(".weak ", stringify!($symbol)),
            concat!(".type ", stringify!($symbol), ", %object"),
            concat!(".size ", stringify!($symbol), ", 128"),
            concat!(stringify!($symbol), ": .zero 128"),
            ".popsection",
        );)*

        // SAFETY: each is defined above or by the program, as an `int64_t` that lives for ever.
        unsafe extern "C" {
            $(safe static $symbol: AtomicI64;)*
        }

        /// The definition that the linker gave us.
        pub const fn linked(counter: Counter) -> &'static AtomicI64 {
            match counter {
                $(Counter::$counter => &$symbol,)*
            }
        }

        pub fn symbol(counter: Counter) -> &'static CStr {
            let name = match counter {
                $(Counter::$counter => concat!(stringify!($symbol), "\0"),)*
            };
            CStr::from_bytes_with_nul(name.as_bytes()).unwrap_or_default()
        }

        #[inline(always)]
        fn slot(counter: Counter) -> &'static AtomicPtr<AtomicI64> {
            match counter {
                $(Counter::$counter => {
                    static SLOT: AtomicPtr<AtomicI64> = AtomicPtr::new((&raw const $symbol).cast_mut());
                    &SLOT
                })*
            }
        }
    };
}

counter_symbols! {
    AllocatedLocal __total_bytes_allocated_local
    AllocatedRemote __total_bytes_allocated_remote
    CopiedToRemote __total_bytes_copied_to_remote
    CopiedFromRemote __total_bytes_copied_from_remote
    EvictedFromRemote __total_bytes_evicted_from_remote
    RemoteGcs __num_remote_gcs
    Evictions __num_evictions
}

// rustc lets libaccmon.so export only Rust's own items, by listing their names in a version script.
// There these two names are patterns, which match the counters and not themselves.
#[unsafe(export_name = "_[_]total_bytes_*")]
static EXPORTS_TOTALS: u8 = 0;
#[unsafe(export_name = "_[_]num_*")]
static EXPORTS_COUNTS: u8 = 0;
std::arch::global_asm!(".hidden \"_[_]total_bytes_*\"", ".hidden \"_[_]num_*\"");

/// The definition in use.
#[inline(always)]
pub fn cell(counter: Counter) -> &'static AtomicI64 {
    // SAFETY: a slot holds only references that live for ever.
    unsafe { &*slot(counter).load(Ordering::Relaxed) }
}

/// From now on, uses a definition that the linker did not give us.
pub fn adopt(counter: Counter, definition: &'static AtomicI64) {
    slot(counter).store(std::ptr::from_ref(definition).cast_mut(), Ordering::Relaxed);
}

#[inline(always)]
pub fn add(counter: Counter, amount: u64) {
    cell(counter).add(amount as i64, Ordering::Relaxed);
}

pub fn read() -> Counters {
    Counters(Counter::ALL.map(|counter| {
        let (in_use, linked) = (cell(counter), linked(counter));
        // Code that the dynamic linker bound to our definition may still add to it.
        let stray = if std::ptr::eq(in_use, linked) {
            0
        } else {
            linked.load(Ordering::Relaxed)
        };
        in_use.load(Ordering::Relaxed).wrapping_add(stray)
    }))
}

// Priority 101 is the first that is not the C library's: we start before the program's own
// constructors, and report after its destructors.
#[used]
#[unsafe(link_section = ".init_array.00101")]
static ON_LOAD: extern "C" fn() = on_load;

#[used]
#[unsafe(link_section = ".fini_array.00101")]
static ON_EXIT: extern "C" fn() = exit::on_exit;

extern "C" fn on_load() {
    let _errno = SavedErrno::save();
    _ = catch_unwind(copies::adopt_programs_counters);
    start::on_load();
}
