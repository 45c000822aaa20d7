//! The seven counters, and the start-up and exit hooks.
//!
//! The hooks are here because a linker takes whole objects out of an archive, and a program that
//! touches only a counter must still get them.

#![allow(non_upper_case_globals)]

use portable_atomic::{AtomicI64, Ordering};

use crate::model::{Counter, Counters};

#[repr(C, align(128))]
pub struct CounterCell(AtomicI64);

macro_rules! counter_symbols {
    ($($counter:ident $symbol:ident)*) => {
        $(
            #[unsafe(no_mangle)]
            pub static $symbol: CounterCell = CounterCell(AtomicI64::new(0));
        )*

        #[inline(always)]
        fn cell(counter: Counter) -> &'static AtomicI64 {
            match counter {
                $(Counter::$counter => &$symbol.0,)*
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

#[inline(always)]
pub fn add(counter: Counter, amount: u64) {
    cell(counter).add(amount as i64, Ordering::Relaxed);
}

pub fn read() -> Counters {
    Counters(Counter::ALL.map(|counter| cell(counter).load(Ordering::Relaxed)))
}

// Priority 101 is the first that is not the C library's: we start before the program's own
// constructors, and report after its destructors.
#[used]
#[unsafe(link_section = ".init_array.00101")]
static ON_LOAD: extern "C" fn() = crate::runtime::lifecycle::start::on_load;

#[used]
#[unsafe(link_section = ".fini_array.00101")]
static ON_EXIT: extern "C" fn() = crate::runtime::lifecycle::exit::on_exit;
