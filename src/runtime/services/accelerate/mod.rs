//! What the wrappers of `accmon init` report from inside Accelerate: arrays, and the memory tables of
//! its devices.

pub mod naming;
pub mod tables;

use std::ffi::c_void;
use std::io::Write;

use crate::ledger::Origin;
use crate::model::text::{Printable, format_into};
use crate::model::{Anomaly, Counter, Event, PoolId};
use crate::os::lock::Lock;
use crate::os::output::{REPORT_PATIENCE, to_stderr};
use crate::runtime::boundary::{caught, guarded, with_monitor};
use crate::runtime::monitor::arguments::{InTask, Local};
use crate::runtime::monitor::hooks;
use crate::runtime::note_unseen;

/// Each is taken before the monitor's lock, and never while the other is held.
static NAMING: Lock<naming::Naming> = Lock::new(naming::Naming::new());
static TABLES: Lock<tables::MemoryTables> = Lock::new(tables::MemoryTables::new());

#[inline(always)]
fn with<S, T: Default>(state: &Lock<S>, call: impl FnOnce(&mut S) -> T) -> T {
    caught(|| match state.lock() {
        Some(mut state) => call(&mut state),
        None => {
            note_unseen(Anomaly::DroppedEvent);
            T::default()
        }
    })
}

#[inline(always)]
pub fn with_naming<T: Default>(call: impl FnOnce(&mut naming::Naming) -> T) -> T {
    with(&NAMING, call)
}

pub fn with_tables<T: Default>(call: impl FnOnce(&mut tables::MemoryTables) -> T) -> T {
    with(&TABLES, call)
}

pub fn forked() {
    if NAMING.try_lock().is_none() {
        NAMING.abandon();
    }
    if TABLES.try_lock().is_none() {
        TABLES.abandon();
    }
}

/// Stands for a block's address, above any that a program can have. A table's pointers are opaque,
/// and GHC reuses a host array's address before the array's finalizer can report the free.
fn address(table: u32, number: u64) -> *const c_void {
    const USER_BITS: u32 = 47;
    let space = u64::from(table % 0xffff + 1) << USER_BITS;
    std::ptr::without_provenance((space | (number << 4) & ((1 << USER_BITS) - 1)) as usize)
}

fn array(key: u64, origin: Origin) -> InTask {
    InTask {
        origin,
        key,
        ..InTask::default()
    }
}

pub fn host_alloc(key: u64, origin: Origin, bytes: i64) {
    hooks::alloc(
        Local,
        address(0, key),
        bytes,
        Some(Counter::AllocatedLocal),
        array(key, origin),
    );
}

pub fn host_free(key: u64) {
    hooks::free(Local, address(0, key));
}

/// Names the array that did not fit, which holds nothing and so is in no list of holders.
pub fn report_refusal(pool: PoolId, array: Origin) {
    if let Some(text) = refusal(&mut [0; 1024], pool, array) {
        with_monitor(|monitor| monitor.emit_with_counters(Event::Mark { name: text }));
        guarded(|| to_stderr(REPORT_PATIENCE, |out| writeln!(out, "accmon: {text}")));
    }
}

fn refusal(buffer: &mut [u8], pool: PoolId, array: Origin) -> Option<&str> {
    with_monitor(|monitor| {
        let names = &monitor.ledger.names;
        let pool = Printable(monitor.ledger.pool_name(pool)?);
        let label = names.resolve_label(array.label).map(|id| names.peek(id));
        let label = Printable(label.filter(|text| !text.is_empty())?);
        let site = (names.resolve_site(array.site)).and_then(|id| names.call_site(id));
        Some(match site {
            Some(site) => format_into(
                buffer,
                format_args!("no room in {pool} for {label} at {site}"),
            ),
            None => format_into(buffer, format_args!("no room in {pool} for {label}")),
        })
    })
}

fn pool_named(name: &str) -> PoolId {
    with_monitor(|monitor| monitor.pool_named(name.as_bytes())).unwrap_or(PoolId::NONE)
}
