//! A program whose `main` ends by `pthread_exit` ends with its last thread, and ours must not count.
//!
//! The C library has no such kind of thread. So once `main` has gone, one more thread of ours waits
//! until only ours are left, and calls `exit` as the host's last thread would have.

use std::ffi::c_void;
use std::fs;
use std::panic::catch_unwind;
use std::sync::OnceLock;
use std::time::Duration;

use portable_atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

use super::thread;

/// Our threads that have begun and that have ended. Both only grow, so a reader can see a change.
static BEGUN: AtomicU64 = AtomicU64::new(0);
static ENDED: AtomicU64 = AtomicU64::new(0);
/// Whether the main thread is running, and will tell us when it ends.
static MAIN_WILL_TELL: AtomicBool = AtomicBool::new(false);
/// It has a value on the main thread alone, so its destructor runs when that thread ends.
static MAIN_KEY: OnceLock<libc::pthread_key_t> = OnceLock::new();
static HAS_THREADS: AtomicBool = AtomicBool::new(false);
static WATCHING: AtomicBool = AtomicBool::new(false);

/// Marks the thread that holds it as ours.
pub struct OwnThread(());

impl OwnThread {
    #[must_use]
    pub fn begin() -> Self {
        BEGUN.fetch_add(1, SeqCst);
        Self(())
    }
}

impl Drop for OwnThread {
    fn drop(&mut self) {
        ENDED.fetch_add(1, SeqCst);
    }
}

/// At load. Off the main thread it does nothing, and we look for the end of `main` once a second.
pub fn notice_end_of_main() {
    extern "C" fn main_has_ended(_: *mut c_void) {
        MAIN_WILL_TELL.store(false, SeqCst);
        _ = catch_unwind(watch_if_needed);
    }
    let mut key = 0;
    // SAFETY: the destructor stays loaded, because the image is pinned, and ignores its argument.
    let will_tell = thread::id() == std::process::id()
        && unsafe {
            libc::pthread_key_create(&mut key, Some(main_has_ended)) == 0
                && libc::pthread_setspecific(key, std::ptr::dangling()) == 0
        };
    MAIN_WILL_TELL.store(will_tell && MAIN_KEY.set(key).is_ok(), SeqCst);
}

/// In a forked child, which has none of our threads, and whose main thread is the one that forked.
pub fn forked() {
    ENDED.store(BEGUN.load(SeqCst), SeqCst);
    HAS_THREADS.store(false, SeqCst);
    WATCHING.store(false, SeqCst);
    // SAFETY: the key is never deleted.
    let is_set = |&key: &_| !unsafe { libc::pthread_getspecific(key) }.is_null();
    MAIN_WILL_TELL.store(MAIN_KEY.get().is_some_and(is_set), SeqCst);
}

pub(super) fn thread_was_spawned() {
    HAS_THREADS.store(true, SeqCst);
    watch_if_needed();
}

fn watch_if_needed() {
    if !HAS_THREADS.load(SeqCst) || MAIN_WILL_TELL.load(SeqCst) || WATCHING.swap(true, SeqCst) {
        return;
    }
    let hosts_mask = thread::BlockedSignals::block(&thread::signal_set(&[]));
    let watcher = thread::spawn("accmon-exit", move || {
        if wait_for_the_hosts_threads().is_some() {
            // The exit handlers, and a signal that found no thread to take it, run as in the host.
            drop(hosts_mask);
            std::process::exit(0);
        }
    });
    WATCHING.store(watcher.is_ok(), SeqCst);
}

/// `None` if there is no `/proc` to ask.
fn wait_for_the_hosts_threads() -> Option<()> {
    loop {
        let counts = || (BEGUN.load(SeqCst), ENDED.load(SeqCst));
        let (begun, ended) = counts();
        let mut pause = Duration::from_secs(1);
        match fs::read("/proc/self/stat") {
            // The main thread is still listed after it has ended.
            Ok(stat) => match threads_after_main(&stat) {
                Some(threads) if threads == 1 + begun - ended && counts() == (begun, ended) => {
                    return Some(());
                }
                Some(_) => pause /= 10,
                None => {}
            },
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => return None,
            Err(_) => {}
        }
        std::thread::sleep(pause);
    }
}

/// The number of threads, if the main one has ended.
fn threads_after_main(stat: &[u8]) -> Option<u64> {
    let after_name = stat.rsplit(|&byte| byte == b')').next()?;
    let mut fields = str::from_utf8(after_name).ok()?.split_whitespace();
    fields.next().filter(|&state| state == "Z")?;
    fields.nth(16)?.parse().ok()
}
