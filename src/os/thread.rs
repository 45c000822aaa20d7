//! Threads: telling them apart, and starting our own without disturbing the host's signals.

use std::cell::Cell;
use std::io;
use std::mem::MaybeUninit;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use super::last_thread::{self, OwnThread};

/// An aligned, non-zero value that no other running thread has.
#[inline(always)]
pub fn token() -> usize {
    #[cfg(target_arch = "x86_64")]
    {
        let block: usize;
        // SAFETY: the x86-64 ELF ABI keeps the address of the thread's control block at fs:0.
        unsafe {
            std::arch::asm!("mov {}, fs:0", out(reg) block, options(nostack, pure, nomem, preserves_flags));
        }
        block
    }
    #[cfg(not(target_arch = "x86_64"))]
    // SAFETY: no preconditions.
    return unsafe { libc::pthread_self() } as usize;
}

/// The processor that this thread was running on a moment ago.
#[inline(always)]
pub fn processor() -> u32 {
    // SAFETY: no preconditions.
    unsafe { libc::sched_getcpu() as u32 }
}

thread_local! {
    // No destructor, so it stays readable while the thread's other locals are destroyed.
    static ID: Cell<u32> = const { Cell::new(0) };
}

/// The kernel's id for this thread.
#[inline(always)]
pub fn id() -> u32 {
    ID.with(|id| {
        if id.get() == 0 {
            // SAFETY: no preconditions.
            id.set(unsafe { libc::syscall(libc::SYS_gettid) } as u32);
        }
        id.get()
    })
}

/// The thread that survives `fork` has a new id.
pub fn forget_id() {
    ID.set(0);
}

/// Blocks signals on this thread until dropped.
pub(super) struct BlockedSignals {
    pub(super) previous: libc::sigset_t,
}

impl BlockedSignals {
    pub(super) fn block(signals: &libc::sigset_t) -> Self {
        let mut previous = signal_set(&[]);
        // SAFETY: both sets are initialised.
        unsafe { libc::pthread_sigmask(libc::SIG_BLOCK, signals, &mut previous) };
        Self { previous }
    }
}

impl Drop for BlockedSignals {
    fn drop(&mut self) {
        // SAFETY: the set is initialised.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.previous, std::ptr::null_mut()) };
    }
}

pub(super) fn signal_set(signals: &[libc::c_int]) -> libc::sigset_t {
    let mut set = MaybeUninit::zeroed();
    // SAFETY: sigemptyset initialises the set.
    unsafe {
        libc::sigemptyset(set.as_mut_ptr());
        for &signal in signals {
            libc::sigaddset(set.as_mut_ptr(), signal);
        }
        set.assume_init()
    }
}

/// Starts a thread that never receives the host's signals, and does not keep its process alive.
pub fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
    const STACK: usize = 1 << 20;
    if !super::memory::has_headroom(4 * STACK) {
        return Err(io::ErrorKind::OutOfMemory.into());
    }
    let mut signals = signal_set(&[]);
    // SAFETY: the set is initialised.
    unsafe {
        libc::sigfillset(&mut signals);
        // A fault that is blocked kills the process without running its handler.
        for fault in [libc::SIGBUS, libc::SIGSEGV, libc::SIGFPE, libc::SIGILL] {
            libc::sigdelset(&mut signals, fault);
        }
    }
    let inherited = BlockedSignals::block(&signals);
    let builder = std::thread::Builder::new().name(name.to_owned());
    let thread = builder.stack_size(STACK).spawn(|| {
        let _ours = OwnThread::begin();
        work();
    })?;
    drop(inherited);
    last_thread::thread_was_spawned();
    Ok(thread)
}

/// Polls `condition` for at most `patience`, and says whether it came true.
pub fn wait_until(patience: Duration, mut condition: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !condition() {
        if start.elapsed() >= patience {
            return false;
        }
        std::thread::sleep(Duration::from_millis(1));
    }
    true
}
