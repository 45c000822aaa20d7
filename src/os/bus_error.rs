//! Surviving a mapped file that someone else truncates, which would otherwise end the host with SIGBUS.

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;

use portable_atomic::{AtomicBool, AtomicUsize, Ordering};

use super::SavedErrno;
use super::memory::page_size;

/// The start and length of each protected range. Only the thread that writes to a range changes
/// it, and a fault is handled on the thread that caused it.
static RANGES: [(AtomicUsize, AtomicUsize); 2] =
    [const { (AtomicUsize::new(0), AtomicUsize::new(0)) }; 2];
static STRUCK: AtomicBool = AtomicBool::new(false);
static PREVIOUS: OnceLock<libc::sigaction> = OnceLock::new();

#[derive(Clone, Copy)]
pub enum Range {
    Header,
    Window,
}

/// From now on, a bus error in `mapping` replaces the page with anonymous memory.
pub fn protect(range: Range, mapping: &[u8]) {
    PREVIOUS.get_or_init(|| {
        // SAFETY: zeros are a valid action with an empty mask, and the handler stays loaded.
        unsafe {
            let [mut ours, mut previous]: [libc::sigaction; 2] = std::mem::zeroed();
            ours.sa_sigaction = on_bus_error as *const () as usize;
            ours.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
            libc::sigaction(libc::SIGBUS, &ours, &mut previous);
            previous
        }
    });
    let (start, length) = &RANGES[range as usize];
    start.store(mapping.as_ptr().addr(), Ordering::Relaxed);
    length.store(mapping.len(), Ordering::Relaxed);
}

/// Ends the protection, before the mappings go.
pub fn forget() {
    RANGES
        .iter()
        .for_each(|(_, length)| length.store(0, Ordering::Relaxed));
    STRUCK.store(false, Ordering::Relaxed);
}

pub fn has_struck() -> bool {
    STRUCK.load(Ordering::Relaxed)
}

unsafe extern "C" fn on_bus_error(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    let _errno = SavedErrno::save();
    // SAFETY: the kernel passes valid information.
    let (code, address) = unsafe { ((*info).si_code, (*info).si_addr().addr()) };
    let covers = |(start, length): &(AtomicUsize, AtomicUsize)| {
        address.wrapping_sub(start.load(Ordering::Relaxed)) < length.load(Ordering::Relaxed)
    };
    if code == libc::BUS_ADRERR && RANGES.iter().any(covers) {
        let page = std::ptr::without_provenance_mut(address - address % page_size());
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED;
        // SAFETY: the page is inside our own mapping, and what it held is gone already.
        if unsafe { libc::mmap(page, 1, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0) } == page
        {
            return STRUCK.store(true, Ordering::Relaxed);
        }
    }
    let Some(previous) = PREVIOUS.get() else {
        return;
    };
    // SAFETY: the host's handler is called in the way that its flags say; otherwise the signal is
    // raised again with the host's disposition back in place.
    unsafe {
        match previous.sa_sigaction {
            libc::SIG_DFL | libc::SIG_IGN => {
                libc::sigaction(signal, previous, std::ptr::null_mut());
                libc::raise(signal);
            }
            handler if previous.sa_flags & libc::SA_SIGINFO == 0 => {
                std::mem::transmute::<usize, extern "C" fn(c_int)>(handler)(signal);
            }
            handler => {
                type Handler = extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);
                std::mem::transmute::<usize, Handler>(handler)(signal, info, context);
            }
        }
    }
}
