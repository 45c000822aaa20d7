//! Starting Tracy, asking after its viewer, and ending its session.

use std::ffi::{CStr, c_char};
use std::os::fd::RawFd;
use std::time::Duration;

use super::client::Client;
use super::socket;
use crate::os::last_thread::OwnThread;

unsafe extern "C" {
    safe fn tracy_queue_threads() -> u32;
    fn tracy_queue_layout_matches() -> bool;
    fn tracy_queue_correct_start();
    fn tracy_queue_connection() -> u64;
    fn tracy_queue_is_empty() -> bool;
    fn tracy_queue_name_thread(thread: u32, name: *const c_char);
    fn tracy_queue_request_finish();
    fn tracy_queue_has_finished() -> bool;
    fn ___tracy_emit_message_appinfo(text: *const u8, length: usize);
}

/// Proof that Tracy has started and is laid out as `cbits/tracy_queue.cpp` expects, which is all
/// that the calls there need. It is never torn down.
#[derive(Clone)]
pub struct Profiler {
    pub client: Client,
}

impl Profiler {
    /// Takes a fifth of a second.
    pub fn start(listener: RawFd) -> Result<Self, &'static str> {
        let Some(client) = Client::start(listener) else {
            socket::refuse_viewers(listener);
            return Err("the program has started tracy-client for itself");
        };
        // They run until the exit.
        (0..tracy_queue_threads()).for_each(|_| std::mem::forget(OwnThread::begin()));
        // SAFETY: Tracy has started, and this reads fields only once their extent is known to match.
        if !unsafe { tracy_queue_layout_matches() } {
            return Err(
                "the viewer gets nothing: the Tracy that was linked has other flags, \
                 features or source than this library was compiled for",
            );
        }
        // SAFETY: Tracy has started, and its layout matches.
        unsafe { tracy_queue_correct_start() };
        Ok(Self { client })
    }

    pub fn connection(&self) -> Option<u64> {
        // SAFETY: Tracy has started.
        Some(unsafe { tracy_queue_connection() }).filter(|&connection| connection != 0)
    }

    pub fn has_taken_everything(&self) -> bool {
        // SAFETY: Tracy has started.
        unsafe { tracy_queue_is_empty() }
    }

    pub fn name_thread(&self, thread: u32, name: &'static CStr) {
        // SAFETY: Tracy has started, and the name lives for ever.
        unsafe { tracy_queue_name_thread(thread, name.as_ptr()) }
    }

    /// Tracy keeps it for every viewer.
    pub fn add_app_info(&self, text: &str) {
        // SAFETY: Tracy has started, and copies the text.
        unsafe { ___tracy_emit_message_appinfo(text.as_ptr(), text.len()) }
    }

    /// Returns once the viewer has taken everything, or has gone.
    pub fn finish(&self) {
        // SAFETY: Tracy has started.
        unsafe {
            tracy_queue_request_finish();
            while !tracy_queue_has_finished() {
                std::thread::sleep(Duration::from_millis(2));
            }
        }
    }
}
