//! Telling a forked child that carries on in its parent's place from one that works for it.

use portable_atomic::{AtomicBool, AtomicI32, AtomicU32, Ordering::Relaxed};

static PROCESS: AtomicU32 = AtomicU32::new(0);
static FORKED_BY: AtomicU32 = AtomicU32::new(0);
/// That of the nearest ancestor that used the monitor, as it forked.
static SESSION: AtomicI32 = AtomicI32::new(0);
static IS_IN_USE: AtomicBool = AtomicBool::new(false);

fn session() -> i32 {
    // SAFETY: no preconditions.
    unsafe { libc::getsid(0) }
}

/// At start-up and at a forked child's first call.
pub fn note_use() {
    PROCESS.store(std::process::id(), Relaxed);
    IS_IN_USE.store(true, Relaxed);
}

pub fn forked() {
    FORKED_BY.store(PROCESS.swap(std::process::id(), Relaxed), Relaxed);
    if IS_IN_USE.swap(false, Relaxed) {
        SESSION.store(session(), Relaxed);
    }
}

/// Whether this forked child has outlived its parent, or has left its session.
pub fn is_daemon() -> bool {
    std::os::unix::process::parent_id() != FORKED_BY.load(Relaxed)
        || session() != SESSION.load(Relaxed)
}
