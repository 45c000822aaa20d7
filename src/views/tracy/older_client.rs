//! `client.rs` for Tracy 0.12 to 0.14. Naming `tracy-client` would link Tracy 0.15 as well.

use std::ffi::{CStr, CString, c_char};
use std::os::fd::RawFd;

unsafe extern "C" {
    fn ___tracy_startup_profiler();
    fn ___tracy_emit_plot(name: *const c_char, value: f64);
    fn ___tracy_emit_plot_config(name: *const c_char, format: i32, step: i32, fill: i32, rgb: u32);
}

pub type Plot = &'static CStr;

#[derive(Clone)]
pub struct Client(());

impl Client {
    /// These versions get the listener from `cbits/tracy_socket.c`.
    pub fn start(_listener: RawFd) -> Option<Self> {
        // SAFETY: the runtime starts one forwarder at most, and that calls this once.
        unsafe { ___tracy_startup_profiler() };
        Some(Self(()))
    }

    pub fn new_plot(&self, name: &str, counts_bytes: bool) -> Plot {
        let plot = Box::leak(CString::new(name).unwrap_or_default().into_boxed_c_str());
        // SAFETY: Tracy has started, and the name lives for ever. Format 1 is memory, and 0 a number.
        unsafe { ___tracy_emit_plot_config(plot.as_ptr(), counts_bytes.into(), 1, 1, 0) };
        plot
    }

    pub fn plot(&self, plot: Plot, value: f64) {
        // SAFETY: Tracy has started, and the name lives for ever.
        unsafe { ___tracy_emit_plot(plot.as_ptr(), value) }
    }
}
