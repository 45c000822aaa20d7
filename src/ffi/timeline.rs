//! Marks, messages, plots and frames, and starting Tracy. Strings are copied before a call returns.

use std::ffi::{c_char, c_void};
use std::fmt::Write;

use super::boundary::{counted, guarded, on_timeline, with_monitor};
use crate::ledger::Refusal;
use crate::model::text::Decoded;
use crate::model::{Event, FrameEdge, TextId, limits};
use crate::os::c_text::CText;
use crate::runtime::Monitor;
use crate::runtime::services::tracy;

fn with_text(monitor: &mut Monitor, text: &[u8], use_text: impl FnOnce(&mut Monitor, &str)) {
    let text = monitor.within_limit(text);
    let mut escaped = String::new();
    match str::from_utf8(text) {
        Ok(text) => use_text(monitor, text),
        Err(_) if escaped.try_reserve(4 * text.len()).is_err() => {
            monitor.refused(Refusal::NoMemory)
        }
        Err(_) => {
            _ = write!(escaped, "{}", Decoded(text));
            use_text(monitor, &escaped);
        }
    }
}

pub(super) fn emit_text(monitor: &mut Monitor, text: &[u8], event: &dyn Fn(&str) -> Event) {
    with_text(monitor, text, |monitor, text| monitor.emit(event(text)));
}

/// Starts serving Tracy as `ACCMON_TRACY=1` does, and says whether it is being served.
#[unsafe(no_mangle)]
pub extern "C" fn accmon_tracy_start() -> bool {
    guarded(tracy::start)
}

/// 1 while a viewer is attached, else 0.
#[unsafe(no_mangle)]
pub extern "C" fn accmon_tracy_connected() -> i32 {
    guarded(tracy::is_connected).into()
}

/// Names this moment in the recording, for `accmon diff`, and in Tracy.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn accmon_mark(name: *const c_char) {
    // SAFETY: the ABI's contract.
    let name = unsafe { CText::new(name) };
    on_timeline(|monitor| match name {
        Some(name) => with_text(
            monitor,
            name.prefix(limits::NAME_BYTES + 1),
            |monitor, name| {
                monitor.emit_with_counters(Event::Mark { name });
            },
        ),
        None => monitor.bad_argument("a mark has no name"),
    });
}

/// Logs a message in the colour 0xRRGGBB, or with 0, in the default colour.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn accmon_emit_message(text: *const c_char, length: usize, colour: u32) {
    // SAFETY: the ABI's contract.
    let text = unsafe { counted(text, length) };
    on_timeline(|monitor| emit_text(monitor, text, &|text| Event::Message { colour, text }));
}

/// `accmon_emit_message` for a NUL-terminated string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn accmon_emit_message_literal(text: *const c_char, colour: u32) {
    // SAFETY: the ABI's contract, and the length is that of the same string.
    unsafe {
        let length = CText::new(text).map_or(0, |text| text.prefix(limits::NAME_BYTES + 1).len());
        accmon_emit_message(text, length, colour);
    }
}

/// Adds a line to the description of the program, which every viewer gets.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn accmon_emit_message_appinfo(text: *const c_char, length: usize) {
    // SAFETY: the ABI's contract.
    let text = unsafe { counted(text, length) };
    with_monitor(|monitor| {
        with_text(monitor, text, |monitor, text| {
            tracy::keep_app_info(monitor, text);
            monitor.emit(Event::AppInfo { text });
        });
    });
}

/// Adds a point to a plot. A value that is not finite is a bad argument.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn accmon_emit_plot(name: *const c_char, value: f64) {
    // SAFETY: the ABI's contract.
    let name = unsafe { CText::new(name) };
    on_timeline(|monitor| match monitor.passing_text(name) {
        name if name != TextId::NONE && value.is_finite() => {
            monitor.emit(Event::Plot { name, value })
        }
        _ => monitor.bad_argument("a plot needs a name and a finite value"),
    });
}

/// # Safety
/// The ABI's contract.
unsafe fn frame(name: *const c_char, edge: FrameEdge) {
    // SAFETY: the caller vouches for `name`.
    let name = unsafe { CText::new(name) };
    on_timeline(|monitor| {
        let name = monitor.passing_text(name);
        monitor.emit(Event::Frame { name, edge });
    });
}

/// Ends one frame of the set `name` and begins the next. Null is the main set.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn accmon_emit_frame_mark(name: *const c_char) {
    // SAFETY: the ABI's contract.
    unsafe { frame(name, FrameEdge::Boundary) }
}

/// Begins a frame of a set that has gaps between its frames.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn accmon_emit_frame_mark_start(name: *const c_char) {
    // SAFETY: the ABI's contract.
    unsafe { frame(name, FrameEdge::Start) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn accmon_emit_frame_mark_end(name: *const c_char) {
    // SAFETY: the ABI's contract.
    unsafe { frame(name, FrameEdge::End) }
}

/// Attaches RGBA pixels to the main frame `offset` frames ago, in Tracy only. The width and height
/// must be multiples of 4, and the image at most 1 MiB.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn accmon_emit_frame_image(
    pixels: *const c_void,
    width: u16,
    height: u16,
    offset: u8,
    flip: i32,
) {
    const MOST_BYTES: usize = 1 << 20;
    let bytes = 4 * usize::from(width) * usize::from(height);
    if pixels.is_null() || !(width | height).is_multiple_of(4) || !(1..=MOST_BYTES).contains(&bytes)
    {
        return on_timeline(|monitor| monitor.bad_argument("a frame image has a wrong size"));
    }
    // SAFETY: the caller gave four bytes for each pixel.
    let pixels = unsafe { std::slice::from_raw_parts(pixels.cast(), bytes) };
    guarded(|| tracy::send_frame_image(pixels, width, height, offset, flip != 0));
}
