//! Hearing GHC's collections and its shutdown, with no `+RTS -T` and no GHC header.
//!
//! A Haskell program starts its runtime with a copy of the constant `defaultRtsConfig`. Hooks that
//! are put there before `main` are therefore called from the first collection on.

mod config;

use std::sync::OnceLock;

use portable_atomic::{AtomicU32, AtomicU64, Ordering};

pub use config::ConfigSearch;

/// The start of GHC's `GCDetails`, which has been the same since 8.2.
#[repr(C)]
#[derive(Clone, Copy)]
struct GcDetails {
    generation: u32,
    threads: u32,
    allocated_bytes: u64,
    live_bytes: u64,
    large_objects_bytes: u64,
    compact_bytes: u64,
    slop_bytes: u64,
    mem_in_use_bytes: u64,
}

/// The start of GHC's `RTSStats`. The hook is given the address of `latest`.
#[repr(C)]
#[derive(Clone, Copy)]
struct RtsStats {
    gcs: u32,
    major_gcs: u32,
    allocated_bytes: u64,
    other_bytes: [u64; 10],
    other_times: [u64; 5],
    gc_elapsed_ns: u64,
    later_times: [u64; 2],
    latest: GcDetails,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Collection {
    pub is_major: bool,
    pub duration_ns: u64,
    pub heap: GhcHeap,
}

/// GHC's heap as a collection left it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GhcHeap {
    pub major_gcs: u64,
    /// After a minor collection, all of the older generation counts as live.
    pub live_bytes: u64,
    /// The part of `live_bytes` that is never moved: large objects, and whole blocks of pinned ones.
    pub unmoved_bytes: u64,
    /// What the runtime has taken from the system.
    pub heap_bytes: u64,
}

/// Both are called on a thread of the host's. During `collected`, Haskell is stopped.
pub struct GhcListener {
    pub collected: fn(Collection),
    pub exiting: fn(),
}

static HOOKS: OnceLock<(GhcListener, extern "C" fn())> = OnceLock::new();
static TOTALS: Totals = Totals::new();
/// The fields of a [`GhcHeap`]. No lock, so that neither a collection nor a fork can wait for one.
static LATEST: [AtomicU64; 4] = [const { AtomicU64::new(0) }; 4];

/// `None` until a collection has been heard. The figures may be of two that are neighbours.
pub fn latest_heap() -> Option<GhcHeap> {
    let has_been_heard = LATEST[3].load(Ordering::Acquire) != 0;
    let [major_gcs, live_bytes, unmoved_bytes, heap_bytes] = LATEST
        .each_ref()
        .map(|figure| figure.load(Ordering::Relaxed));
    has_been_heard.then_some(GhcHeap {
        major_gcs,
        live_bytes,
        unmoved_bytes,
        heap_bytes,
    })
}

/// Asks to hear a runtime that has yet to start. False if there is none that we recognise.
pub fn listen(search: ConfigSearch, listener: GhcListener) -> bool {
    config::find(search).is_some_and(|config| {
        HOOKS.set((listener, config.exit_hook())).is_ok()
            && config.set_hooks(on_exit, on_collection)
    })
}

extern "C" fn on_exit() {
    if let Some((listener, own_hook)) = HOOKS.get() {
        (listener.exiting)();
        own_hook();
    }
}

extern "C" fn on_collection(details: *const GcDetails) {
    // SAFETY: the details lie inside the runtime's static `RTSStats`, whose lock it holds.
    let stats = unsafe {
        let offset = std::mem::offset_of!(RtsStats, latest);
        details.byte_sub(offset).cast::<RtsStats>().read()
    };
    if let (Some((listener, _)), Some(collection)) = (HOOKS.get(), TOTALS.advance(&stats)) {
        let heap = collection.heap;
        let figures = [
            heap.major_gcs,
            heap.live_bytes,
            heap.unmoved_bytes,
            heap.heap_bytes,
        ];
        for (latest, figure) in LATEST.iter().zip(figures) {
            latest.store(figure, Ordering::Release);
        }
        (listener.collected)(collection);
    }
}

/// The runtime's totals at the previous collection. Collections never overlap.
struct Totals {
    gcs: AtomicU32,
    major_gcs: AtomicU32,
    allocated_bytes: AtomicU64,
    gc_elapsed_ns: AtomicU64,
}

impl Totals {
    const fn new() -> Self {
        Self {
            gcs: AtomicU32::new(0),
            major_gcs: AtomicU32::new(0),
            allocated_bytes: AtomicU64::new(0),
            gc_elapsed_ns: AtomicU64::new(0),
        }
    }

    /// `None` unless the totals moved by just this collection, which shows that the layout is right.
    fn advance(&self, stats: &RtsStats) -> Option<Collection> {
        let order = Ordering::Relaxed;
        let before = (
            self.gcs.swap(stats.gcs, order),
            self.major_gcs.swap(stats.major_gcs, order),
            self.allocated_bytes.swap(stats.allocated_bytes, order),
            self.gc_elapsed_ns.swap(stats.gc_elapsed_ns, order),
        );
        // `forkProcess` starts the child's totals again.
        let (gcs, major_gcs, allocated, elapsed) =
            if stats.gcs == 1 { (0, 0, 0, 0) } else { before };
        let majors = stats.major_gcs.wrapping_sub(major_gcs);
        let is_recognised = stats.gcs == gcs.wrapping_add(1)
            && majors <= 1
            && stats.allocated_bytes.wrapping_sub(allocated) == stats.latest.allocated_bytes;
        is_recognised.then(|| Collection {
            is_major: majors == 1,
            duration_ns: stats.gc_elapsed_ns.saturating_sub(elapsed),
            heap: GhcHeap {
                major_gcs: stats.major_gcs.into(),
                live_bytes: stats.latest.live_bytes,
                unmoved_bytes: stats.latest.large_objects_bytes,
                heap_bytes: stats.latest.mem_in_use_bytes,
            },
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stats(gcs: u32, major_gcs: u32, allocated_bytes: u64, since_last: u64) -> RtsStats {
        // SAFETY: all its fields are integers.
        let mut stats: RtsStats = unsafe { std::mem::zeroed() };
        (stats.gcs, stats.major_gcs) = (gcs, major_gcs);
        (stats.allocated_bytes, stats.latest.allocated_bytes) = (allocated_bytes, since_last);
        stats
    }

    #[test]
    fn totals_that_do_not_add_up_are_not_believed() {
        let totals = Totals::new();
        let is_major = |stats| totals.advance(&stats).map(|it| it.is_major);
        assert_eq!(is_major(stats(1, 0, 10, 10)), Some(false));
        assert_eq!(is_major(stats(2, 1, 30, 20)), Some(true));
        assert_eq!(is_major(stats(1, 1, 5, 5)), Some(true), "a forked child");
        assert_eq!(is_major(stats(2, 1, 30, 7)), None);
        assert_eq!(is_major(stats(9, 1, 31, 1)), None);
    }
}
