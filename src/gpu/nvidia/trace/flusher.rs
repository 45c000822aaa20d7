//! The thread that asks CUPTI for its records. Nobody else does, so every wait has a bound.

use std::sync::OnceLock;
use std::thread::{self, Thread};
use std::time::Duration;

use portable_atomic::{AtomicBool, AtomicU8, Ordering};

use super::callbacks::with_tracer;
use super::control::open_tracer;
use crate::gpu::{ExitHook, Failure, Result};
use crate::os::clock;
use crate::os::output::Cause;
use crate::os::thread::{spawn, wait_until};

const PERIOD: Duration = Duration::from_millis(100);
/// How long an exit waits for work that is still running.
const WORK_PATIENCE: Duration = Duration::from_secs(1);
/// How long it then waits for CUPTI to hand over what it has.
const CUPTI_PATIENCE: Duration = Duration::from_secs(5);

const RESTING: u8 = 0;
const STEADY: u8 = 1;
/// One forced flush, and then rest.
const FINISHING: u8 = 2;

static PACE: AtomicU8 = AtomicU8::new(RESTING);
static THREAD: OnceLock<Thread> = OnceLock::new();
static EXIT: ExitHook = ExitHook::new(flush_at_exit);

/// Starts the thread, at rest. Calls do not overlap.
pub(super) fn start() -> Result<()> {
    if THREAD.get().is_none() {
        let started = spawn("accmon-cupti", run).map_err(|error| {
            Failure::unavailable(format!("cannot start a thread: {}", Cause(&error)))
        })?;
        _ = THREAD.set(started.thread().clone());
    }
    Ok(())
}

fn run() {
    while open_tracer().is_some() {
        let pace = PACE.load(Ordering::Acquire);
        if pace == RESTING {
            thread::park();
            continue;
        }
        with_tracer(|tracer| {
            tracer.flush(pace == FINISHING);
            Some(())
        });
        if pace == FINISHING {
            PACE.store(RESTING, Ordering::Release);
        } else {
            thread::park_timeout(PERIOD);
        }
    }
}

fn wake() {
    THREAD.get().inspect(|thread| thread.unpark());
}

fn set_pace(pace: u8) {
    PACE.store(pace, Ordering::Release);
    wake();
}

pub(super) fn flush_steadily_and_at_exit() {
    set_pace(STEADY);
    EXIT.run_before_present_handlers();
}

/// CUDA's own exit handlers are in place once it has a context.
pub(super) fn flush_before_cuda_exits() {
    static REGISTERED: AtomicBool = AtomicBool::new(false);
    if !REGISTERED.swap(true, Ordering::Relaxed) {
        EXIT.run_before_present_handlers();
    }
}

/// Whether the work launched so far was reported within `patience`.
pub(super) fn flush(patience: Duration) -> bool {
    let asked_at = clock::now();
    wait_until(patience, || {
        let done = open_tracer().is_none_or(|tracer| tracer.settled() >= asked_at);
        if !done {
            wake();
        }
        done
    })
}

fn flush_at_exit() {
    with_tracer(|tracer| {
        match PACE.load(Ordering::Acquire) {
            STEADY => {}
            // The program's own exit handlers have used CUDA since our first one.
            RESTING if tracer.buffers_out() > 0 => set_pace(STEADY),
            _ => return None,
        }
        flush(WORK_PATIENCE);
        set_pace(FINISHING);
        wait_until(CUPTI_PATIENCE, || PACE.load(Ordering::Acquire) == RESTING).then_some(())
    });
}
