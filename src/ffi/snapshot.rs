//! Reading the monitor from inside the program.
//!
//! A snapshot's strings live as long as the process, until 100,000 names do; after that, as long as
//! the snapshot.

use std::alloc::Layout;
use std::ffi::c_char;
use std::io;

use super::boundary::{guarded, guarded_or, with_monitor, write_sized};
use super::pools::{accmon_pool_t, pool_id};
use crate::model::{PoolSnapshot, Snapshot, with_pool_figures};
use crate::runtime::{self, Detail, KeptSnapshot, Monitor};
use crate::views::text::write_json;

/// The state of the monitor between two hooks. It never changes.
pub struct accmon_snapshot_t(KeptSnapshot);

/// A counter or an anomaly, named as in the JSON snapshot.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct accmon_count_t {
    pub size: usize,
    pub name: *const c_char,
    pub value: i64,
}

// cbindgen expands no macro, so tests/abi.rs puts this struct in the header, from the same list.
macro_rules! pool_stats {
    ($($name:ident $_haskell_name:ident $meaning:literal)*) => {
        #[repr(C)]
        #[derive(Clone, Copy, Debug)]
        pub struct accmon_pool_stats_t {
            pub size: usize,
            pub name: *const c_char,
            $(#[doc = $meaning] pub $name: i64,)*
        }

        fn pool_stats(pool: &PoolSnapshot) -> accmon_pool_stats_t {
            accmon_pool_stats_t {
                size: 0,
                name: c_name(pool.name),
                $($name: pool.$name,)*
            }
        }
    };
}
with_pool_figures!(pool_stats);

/// The live blocks of a pool that share a label and a call site.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct accmon_holder_t {
    pub size: usize,
    pub label: *const c_char,
    /// Null, like `function`, if there is no call site.
    pub file: *const c_char,
    pub function: *const c_char,
    pub line: i64,
    pub bytes: i64,
    pub blocks: i64,
}

/// A row of the kernel table.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct accmon_kernel_stats_t {
    pub size: usize,
    pub name: *const c_char,
    /// Launches that were timed.
    pub count: u64,
    /// The launches that those stand for, if only one in N is timed.
    pub launches: u64,
    pub total_ns: u64,
    pub p50_ns: u64,
    pub p99_ns: u64,
    pub max_ns: u64,
}

/// The latest sample of a device counter, or of a part of the device "resident".
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct accmon_gauge_t {
    pub size: usize,
    pub device: *const c_char,
    pub counter: *const c_char,
    pub value: f64,
}

/// Something that cannot be measured. `device` is empty for a whole back end.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct accmon_unavailable_t {
    pub size: usize,
    pub device: *const c_char,
    pub what: *const c_char,
    pub cause: *const c_char,
}

/// Every string in one of the runtime's snapshots is followed by a NUL.
fn c_name(name: &str) -> *const c_char {
    name.as_ptr().cast()
}

/// `Box::new`, but null when memory has run out.
fn boxed(make: impl FnOnce() -> Option<KeptSnapshot>) -> *mut accmon_snapshot_t {
    guarded_or(std::ptr::null_mut(), || {
        let Some(snapshot) = make() else {
            return std::ptr::null_mut();
        };
        // SAFETY: the layout is not empty, and the memory is written only if there is some.
        unsafe {
            let place =
                std::alloc::alloc(Layout::new::<accmon_snapshot_t>()).cast::<accmon_snapshot_t>();
            if !place.is_null() {
                place.write(accmon_snapshot_t(snapshot));
            }
            place
        }
    })
}

/// # Safety
/// The ABI's contract, and that of `write_sized`.
unsafe fn read_row<T: Copy>(
    snapshot: *const accmon_snapshot_t,
    out: *mut T,
    row: impl FnOnce(&Snapshot) -> Option<T>,
) -> bool {
    // SAFETY: the caller vouches for both pointers.
    guarded(|| unsafe {
        snapshot
            .as_ref()
            .and_then(|it| row(it.0.get()))
            .is_some_and(|row| write_sized(out, row))
    })
}

/// Reads one pool without taking a snapshot. False for a bad handle.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn accmon_pool_stats(
    pool: accmon_pool_t,
    stats: *mut accmon_pool_stats_t,
) -> bool {
    let totals = with_monitor(|Monitor { ledger, .. }| {
        let totals = ledger.pool_totals(ledger.resolve_pool(pool_id(pool))?);
        totals.as_ref().map(pool_stats)
    });
    // SAFETY: the ABI's contract.
    totals.is_some_and(|totals| unsafe { write_sized(stats, totals) })
}

/// Takes a snapshot; null if there is no memory. Free it with `accmon_snapshot_free`.
#[unsafe(no_mangle)]
pub extern "C" fn accmon_snapshot_take() -> *mut accmon_snapshot_t {
    boxed(|| runtime::snapshot(Detail::WithHolders))
}

/// A new snapshot of `later` less `earlier`: counters, anomalies, pools and holders.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn accmon_snapshot_diff(
    earlier: *const accmon_snapshot_t,
    later: *const accmon_snapshot_t,
) -> *mut accmon_snapshot_t {
    // SAFETY: the ABI's contract.
    let (earlier, later) = unsafe { (earlier.as_ref(), later.as_ref()) };
    boxed(|| later?.0.since(&earlier?.0))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn accmon_snapshot_free(snapshot: *mut accmon_snapshot_t) {
    if !snapshot.is_null() {
        // SAFETY: it came from `boxed`, which allocates as `Box` does, and the caller gives it up.
        drop(unsafe { Box::from_raw(snapshot) });
    }
}

/// Reads counter number `index`. Like the other readers, it returns false past the last one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn accmon_snapshot_counter(
    snapshot: *const accmon_snapshot_t,
    index: usize,
    counter: *mut accmon_count_t,
) -> bool {
    let row = |snapshot: &Snapshot| {
        let (counter, value) = snapshot.counters.iter().nth(index)?;
        Some(accmon_count_t {
            size: 0,
            name: c_name(counter.name()),
            value,
        })
    };
    // SAFETY: the ABI's contract.
    unsafe { read_row(snapshot, counter, row) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn accmon_snapshot_anomaly(
    snapshot: *const accmon_snapshot_t,
    index: usize,
    anomaly: *mut accmon_count_t,
) -> bool {
    let row = |snapshot: &Snapshot| {
        let (anomaly, value) = snapshot.anomalies.iter().nth(index)?;
        Some(accmon_count_t {
            size: 0,
            name: c_name(anomaly.name()),
            value,
        })
    };
    // SAFETY: the ABI's contract.
    unsafe { read_row(snapshot, anomaly, row) }
}

/// Pools are in order of first use.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn accmon_snapshot_pool(
    snapshot: *const accmon_snapshot_t,
    index: usize,
    pool: *mut accmon_pool_stats_t,
) -> bool {
    // SAFETY: the ABI's contract.
    unsafe {
        read_row(snapshot, pool, |snapshot| {
            snapshot.pools.get(index).map(pool_stats)
        })
    }
}

/// Whether the blocks of pool number `index` are samples, so that its figures are estimates.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn accmon_snapshot_pool_is_estimated(
    snapshot: *const accmon_snapshot_t,
    index: usize,
) -> bool {
    // SAFETY: the ABI's contract.
    let snapshot = unsafe { snapshot.as_ref() };
    snapshot.is_some_and(|it| {
        it.0.get()
            .pools
            .get(index)
            .is_some_and(|pool| pool.is_estimated)
    })
}

/// The holders of pool number `pool`, largest first.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn accmon_snapshot_holder(
    snapshot: *const accmon_snapshot_t,
    pool: usize,
    index: usize,
    holder: *mut accmon_holder_t,
) -> bool {
    let row = |snapshot: &Snapshot| {
        let holding = snapshot.pools.get(pool)?.holders.get(index)?;
        Some(accmon_holder_t {
            size: 0,
            label: c_name(holding.label),
            file: holding
                .site
                .map_or(std::ptr::null(), |site| c_name(site.file)),
            function: holding
                .site
                .map_or(std::ptr::null(), |site| c_name(site.function)),
            line: holding.site.map_or(0, |site| site.line.into()),
            bytes: holding.bytes,
            blocks: holding.blocks,
        })
    };
    // SAFETY: the ABI's contract.
    unsafe { read_row(snapshot, holder, row) }
}

/// Kernels, with the most total time first.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn accmon_snapshot_kernel(
    snapshot: *const accmon_snapshot_t,
    index: usize,
    kernel: *mut accmon_kernel_stats_t,
) -> bool {
    let row = |snapshot: &Snapshot| {
        snapshot
            .kernels
            .get(index)
            .map(|kernel| accmon_kernel_stats_t {
                size: 0,
                name: c_name(kernel.name),
                count: kernel.count,
                launches: kernel.launches,
                total_ns: kernel.total_ns,
                p50_ns: kernel.p50_ns,
                p99_ns: kernel.p99_ns,
                max_ns: kernel.max_ns,
            })
    };
    // SAFETY: the ABI's contract.
    unsafe { read_row(snapshot, kernel, row) }
}

/// Gauges, by device and counter.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn accmon_snapshot_gauge(
    snapshot: *const accmon_snapshot_t,
    index: usize,
    gauge: *mut accmon_gauge_t,
) -> bool {
    let row = |snapshot: &Snapshot| {
        snapshot.gauges.get(index).map(|gauge| accmon_gauge_t {
            size: 0,
            device: c_name(gauge.device),
            counter: c_name(gauge.counter),
            value: gauge.value,
        })
    };
    // SAFETY: the ABI's contract.
    unsafe { read_row(snapshot, gauge, row) }
}

/// What cannot be measured, and why.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn accmon_snapshot_unavailable(
    snapshot: *const accmon_snapshot_t,
    index: usize,
    unavailable: *mut accmon_unavailable_t,
) -> bool {
    let row = |snapshot: &Snapshot| {
        (snapshot.unavailable.get(index)).map(|missing| accmon_unavailable_t {
            size: 0,
            device: c_name(missing.device),
            what: c_name(missing.what),
            cause: c_name(missing.cause),
        })
    };
    // SAFETY: the ABI's contract.
    unsafe { read_row(snapshot, unavailable, row) }
}

/// Keeps what fits, and counts it all.
struct Truncating<'a> {
    room: &'a mut [u8],
    length: usize,
}

impl io::Write for Truncating<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let _kept = self.room.write(bytes)?;
        self.length += bytes.len();
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Writes the snapshot as JSON, like `snprintf`: at most `capacity` bytes including a NUL, and the
/// result is the full length without it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn accmon_snapshot_json(
    snapshot: *const accmon_snapshot_t,
    buffer: *mut c_char,
    capacity: usize,
) -> usize {
    let mut room: &mut [u8] = &mut [];
    if !buffer.is_null() && capacity > 0 {
        // SAFETY: the caller gave `capacity` bytes. They are zeroed, and the last stays so.
        room = unsafe {
            buffer.write_bytes(0, capacity);
            std::slice::from_raw_parts_mut(buffer.cast(), capacity - 1)
        };
    }
    let mut out = Truncating { room, length: 0 };
    // SAFETY: the ABI's contract.
    if let Some(snapshot) = unsafe { snapshot.as_ref() } {
        guarded(|| write_json(&mut out, snapshot.0.get()).is_ok());
    }
    out.length
}
