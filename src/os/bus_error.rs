//! Surviving a mapped file that someone else truncates, which would otherwise end the host with SIGBUS.
//!
//! The fault must reach our handler, whatever handler the host installs and whatever it blocks.
//! Every other SIGBUS must do what it would have done without us.

use std::cell::{Cell, UnsafeCell};
use std::ffi::{c_int, c_void};
use std::mem::{transmute, zeroed};
use std::ptr::{null, null_mut};

use portable_atomic::{AtomicBool, AtomicUsize, Ordering};

use super::SavedErrno;
use super::memory::page_size;
use super::thread::signal_set;

/// How long a change of the host's handler or of a thread's mask can go unnoticed, in nanoseconds.
const LONGEST_UNGUARDED: u64 = 1_000_000;

type Handler = unsafe extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);

/// One for each action of the host's that we have stood in for. A host that saves one, and later
/// calls or restores it, so gets the action that it would have saved.
const HANDLERS: [Handler; 8] = [
    on_bus_error::<0>,
    on_bus_error::<1>,
    on_bus_error::<2>,
    on_bus_error::<3>,
    on_bus_error::<4>,
    on_bus_error::<5>,
    on_bus_error::<6>,
    on_bus_error::<7>,
];

struct HostActions([UnsafeCell<libc::sigaction>; HANDLERS.len()]);
// SAFETY: each is written once, under `INSTALLING`, before its handler is installed.
unsafe impl Sync for HostActions {}

// SAFETY: zeros are the default action.
static HOST_ACTIONS: HostActions = unsafe { zeroed() };
static HANDLERS_USED: AtomicUsize = AtomicUsize::new(0);
/// The address of each handler that has been installed: a function may have more than one.
static ADDRESSES: [AtomicUsize; HANDLERS.len()] = [const { AtomicUsize::new(0) }; HANDLERS.len()];
static INSTALLING: AtomicBool = AtomicBool::new(false);

/// The start and length of each protected range. A range does not change while it is in use.
static RANGES: [(AtomicUsize, AtomicUsize); 3] =
    [const { (AtomicUsize::new(0), AtomicUsize::new(0)) }; 3];
static STRUCK: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// When this thread first stood guard, and when it must next.
    static GUARD: Cell<(u64, u64)> = const { Cell::new((0, 0)) };
    /// The mask that the host gave this thread, if we took SIGBUS out of it.
    static HOST_MASK: Cell<u64> = const { Cell::new(0) };
}

#[derive(Clone, Copy)]
pub enum Range {
    Header,
    Window,
    ParentHeader,
}

/// From now on, a bus error in `mapping` replaces the page with anonymous memory, on threads that
/// [`stand_guard`].
pub fn protect(range: Range, mapping: *const [u8]) {
    let (start, length) = &RANGES[range as usize];
    start.store(mapping.addr(), Ordering::Relaxed);
    length.store(mapping.len(), Ordering::Relaxed);
}

/// Ends the protection, before the mappings go.
pub fn forget() {
    RANGES
        .iter()
        .for_each(|(_, length)| length.store(0, Ordering::Relaxed));
    STRUCK.store(false, Ordering::Relaxed);
    // In a forked child, the thread that was installing is gone.
    INSTALLING.store(false, Ordering::Release);
}

pub fn has_struck() -> bool {
    STRUCK.load(Ordering::Relaxed)
}

/// Makes sure that a fault on this thread would reach us. Returns when that is next due.
#[inline(always)]
pub fn stand_guard(now: u64) -> u64 {
    match GUARD.get() {
        (_, due) if now < due => due,
        (first, _) => renew_guard(if first == 0 { now } else { first }, now),
    }
}

#[cold]
#[inline(never)]
fn renew_guard(first: u64, now: u64) -> u64 {
    let _errno = SavedErrno::save();
    if !INSTALLING.swap(true, Ordering::Acquire) {
        install_handler();
        INSTALLING.store(false, Ordering::Release);
    }
    let mut mask = signal_set(&[]);
    // SAFETY: the sets are initialised.
    unsafe {
        libc::pthread_sigmask(libc::SIG_BLOCK, null(), &mut mask);
        if libc::sigismember(&mask, libc::SIGBUS) == 1 {
            HOST_MASK.set(bits(&mask));
            libc::pthread_sigmask(libc::SIG_UNBLOCK, &signal_set(&[libc::SIGBUS]), null_mut());
        }
    }
    // Threads set up their signals early on, so a young one is looked at more often.
    let due = now.saturating_add((now.saturating_sub(first) / 4).clamp(2000, LONGEST_UNGUARDED));
    GUARD.set((first, due));
    due
}

/// The kernel's 64 signals.
fn bits(mask: &libc::sigset_t) -> u64 {
    // SAFETY: the set is initialised, and begins with those bits.
    unsafe { std::ptr::from_ref(mask).cast::<u64>().read_unaligned() }
}

fn host_action(index: usize) -> libc::sigaction {
    // SAFETY: it is no longer written.
    unsafe { *HOST_ACTIONS.0[index].get() }
}

fn exchange(new: Option<&libc::sigaction>) -> libc::sigaction {
    // SAFETY: zeros are a valid action, and any new one is the host's or has a handler that stays loaded.
    unsafe {
        let mut old = zeroed();
        libc::sigaction(libc::SIGBUS, new.map_or(null(), |new| new), &mut old);
        old
    }
}

fn install_handler() {
    let current = exchange(None);
    let used = HANDLERS_USED.load(Ordering::Relaxed);
    let ours = (0..used).find(|&at| ADDRESSES[at].load(Ordering::Relaxed) == current.sa_sigaction);
    // A host that restores our handler with `signal` loses its flags.
    if ours.is_some() && current.sa_flags & libc::SA_SIGINFO != 0 {
        return;
    }
    let essence =
        |action: libc::sigaction| (action.sa_sigaction, action.sa_flags, bits(&action.sa_mask));
    let known = ours.or_else(|| (0..used).find(|&at| essence(host_action(at)) == essence(current)));
    let index = known.unwrap_or(used);
    let Some(&handler) = HANDLERS.get(index) else {
        return;
    };
    if known.is_none() {
        // SAFETY: its handler has never been installed, and we hold `INSTALLING`.
        unsafe { *HOST_ACTIONS.0[index].get() = current };
        ADDRESSES[index].store(handler as usize, Ordering::Release);
        HANDLERS_USED.store(used + 1, Ordering::Relaxed);
    }
    // With the host's mask and flags, the kernel sets the stage for its handler.
    let mut action = host_action(index);
    if matches!(action.sa_sigaction, libc::SIG_DFL | libc::SIG_IGN) {
        action.sa_flags = libc::SA_RESTART | libc::SA_ONSTACK;
    }
    action.sa_flags = action.sa_flags & !libc::SA_RESETHAND | libc::SA_SIGINFO;
    action.sa_sigaction = ADDRESSES[index].load(Ordering::Relaxed);
    let replaced = exchange(Some(&action));
    if essence(replaced) != essence(current) {
        // Another thread of the host's came in between.
        exchange(Some(&replaced));
    }
}

fn replace_page(address: usize) -> bool {
    let covers = |(start, length): &(AtomicUsize, AtomicUsize)| {
        address.wrapping_sub(start.load(Ordering::Relaxed)) < length.load(Ordering::Relaxed)
    };
    let Some(range) = RANGES.iter().position(covers) else {
        return false;
    };
    STRUCK.fetch_or(range != Range::ParentHeader as usize, Ordering::Relaxed);
    let page = std::ptr::without_provenance_mut(address - address % page_size());
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED;
    // SAFETY: the page is inside our own mapping, and what it held is gone already.
    unsafe { libc::mmap(page, 1, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0) == page }
}

fn restore_default() {
    // SAFETY: zeros are the default action.
    exchange(Some(&unsafe { zeroed() }));
}

fn die() {
    restore_default();
    // SAFETY: no preconditions. The signal arrives, at the latest, as the handler returns.
    unsafe { libc::raise(libc::SIGBUS) };
}

/// Blocks the signal again as the handler returns, and leaves it pending as the host expects.
///
/// # Safety
/// The arguments are the ones that the kernel gave the handler.
unsafe fn send_again(info: *mut libc::siginfo_t, context: *mut libc::ucontext_t) {
    HOST_MASK.set(0);
    // SAFETY: the pointers are valid, and a process may signal itself.
    unsafe {
        libc::sigaddset(&raw mut (*context).uc_sigmask, libc::SIGBUS);
        libc::pthread_sigmask(libc::SIG_BLOCK, &signal_set(&[libc::SIGBUS]), null_mut());
        if (*info).si_code == libc::SI_TKILL {
            libc::raise(libc::SIGBUS);
        } else if libc::syscall(
            libc::SYS_rt_sigqueueinfo,
            libc::getpid(),
            libc::SIGBUS,
            info,
        ) != 0
        {
            // Only the main thread may pass on who sent it.
            libc::kill(libc::getpid(), libc::SIGBUS);
        }
    }
}

/// Returns whether the host's handler is to run.
///
/// # Safety
/// The arguments are the ones that the kernel gave the handler.
unsafe fn screen(
    host: &libc::sigaction,
    info: *mut libc::siginfo_t,
    context: *mut libc::ucontext_t,
) -> bool {
    // SAFETY: the pointers are valid.
    let (code, address, mask) = unsafe {
        (
            (*info).si_code,
            (*info).si_addr().addr(),
            bits(&(*context).uc_sigmask),
        )
    };
    if code == libc::BUS_ADRERR && replace_page(address) {
        return false;
    }
    // A fault can be neither blocked nor ignored.
    let is_fault =
        (libc::BUS_ADRALN..=libc::BUS_MCEERR_AR).contains(&code) || code == libc::SI_KERNEL;
    let is_blocked = mask | 1 << (libc::SIGBUS - 1) == HOST_MASK.get();
    match host.sa_sigaction {
        // SAFETY: as for this function.
        _ if is_blocked && !is_fault => unsafe { send_again(info, context) },
        _ if is_blocked => die(),
        libc::SIG_IGN if !is_fault => {}
        libc::SIG_DFL | libc::SIG_IGN => die(),
        _ => {
            if host.sa_flags & libc::SA_RESETHAND != 0 {
                restore_default();
            }
            return true;
        }
    }
    false
}

unsafe extern "C" fn on_bus_error<const INDEX: usize>(
    signal: c_int,
    info: *mut libc::siginfo_t,
    context: *mut c_void,
) {
    let host = host_action(INDEX);
    let errno = SavedErrno::save();
    let current = exchange(None);
    let is_installed = current.sa_sigaction == ADDRESSES[INDEX].load(Ordering::Acquire);
    let runs_handler = if is_installed && current.sa_flags & libc::SA_SIGINFO != 0 {
        // SAFETY: we are the installed action, so the kernel has called us.
        unsafe { screen(&host, info, context.cast()) }
    } else {
        // A later handler is passing the signal on, perhaps without the other arguments.
        if host.sa_sigaction == libc::SIG_DFL {
            die();
        }
        !matches!(host.sa_sigaction, libc::SIG_DFL | libc::SIG_IGN)
    };
    drop(errno);
    // SAFETY: the host's handler is called in the way that its flags say.
    unsafe {
        if runs_handler && host.sa_flags & libc::SA_SIGINFO == 0 {
            transmute::<usize, extern "C" fn(c_int)>(host.sa_sigaction)(signal);
        } else if runs_handler {
            transmute::<usize, Handler>(host.sa_sigaction)(signal, info, context);
        }
    }
}
