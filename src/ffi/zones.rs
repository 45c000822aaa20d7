//! Zones. These mirror Tracy 0.12's C functions, but a zone may end on any thread and in any order.

use std::ffi::c_char;

use super::boundary::{counted, on_timeline};
use super::labels::accmon_site_t;
use super::timeline::emit_text;
use crate::ledger::Tenure;
use crate::model::{Event, Site, SiteId};
use crate::os::c_text::CText;
use crate::runtime::Monitor;

/// An open zone. It is 0 when nothing is listening, and calls with 0 do nothing.
pub type accmon_zone_t = u64;

/// Laid out like Tracy's source location, but compared by content and not kept.
#[repr(C)]
pub struct accmon_source_location_t {
    pub name: *const c_char,
    pub function: *const c_char,
    pub file: *const c_char,
    pub line: u32,
    pub color: u32,
}

fn begin(monitor: &mut Monitor, site: u64, task: u64) -> accmon_zone_t {
    let site = u32::try_from(site).ok().map(SiteId);
    let site = (site.and_then(|site| monitor.ledger.names.resolve_site(site))).unwrap_or_default();
    let zone = monitor.next_zone();
    monitor.emit(Event::ZoneBegin { zone, site, task });
    zone
}

fn in_zone(zone: accmon_zone_t, call: impl FnOnce(&mut Monitor)) {
    if zone != 0 {
        on_timeline(call);
    }
}

/// Whether a recording or an attached viewer would receive a zone, message or plot now.
#[unsafe(no_mangle)]
pub extern "C" fn accmon_timeline_is_on() -> bool {
    super::boundary::caught(crate::runtime::timeline_is_on)
}

/// Begins a zone of a green thread (`task`), or with task 0, of the calling OS thread.
#[unsafe(no_mangle)]
pub extern "C" fn accmon_zone_begin(site: accmon_site_t, task: u64) -> accmon_zone_t {
    on_timeline(|monitor| begin(monitor, site.into(), task))
}

/// `accmon_alloc_srcloc_name` without a name.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn accmon_alloc_srcloc(
    line: u32,
    file: *const c_char,
    file_length: usize,
    function: *const c_char,
    function_length: usize,
) -> u64 {
    let name = std::ptr::null();
    // SAFETY: the ABI's contract.
    unsafe { accmon_alloc_srcloc_name(line, file, file_length, function, function_length, name, 0) }
}

/// `accmon_site` for counted strings; it does nothing and returns 0 when nothing is listening.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn accmon_alloc_srcloc_name(
    line: u32,
    file: *const c_char,
    file_length: usize,
    function: *const c_char,
    function_length: usize,
    name: *const c_char,
    name_length: usize,
) -> u64 {
    let texts = [
        (file, file_length),
        (function, function_length),
        (name, name_length),
    ];
    on_timeline(|monitor| {
        let [file, function, name] = texts.map(|(text, length)| {
            // SAFETY: the ABI's contract.
            monitor.keep_text(unsafe { counted(text, length) }, Tenure::Passing)
        });
        monitor
            .site_handle(Site {
                name,
                function,
                file,
                line,
                colour: 0,
            })
            .0
            .into()
    })
}

/// Begins a zone of the calling OS thread, unless `active` is 0.
#[unsafe(no_mangle)]
pub extern "C" fn accmon_emit_zone_begin_alloc(srcloc: u64, active: i32) -> accmon_zone_t {
    on_timeline(|monitor| {
        if active == 0 {
            0
        } else {
            begin(monitor, srcloc, 0)
        }
    })
}

/// Begins a zone of the calling OS thread, unless `active` is 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn accmon_emit_zone_begin(
    location: *const accmon_source_location_t,
    active: i32,
) -> accmon_zone_t {
    // SAFETY: the ABI's contract.
    let Some(location) = unsafe { location.as_ref() }.filter(|_| active != 0) else {
        return 0;
    };
    on_timeline(|monitor| {
        let texts = [location.name, location.function, location.file];
        // SAFETY: the ABI's contract.
        let [name, function, file] =
            texts.map(|text| monitor.passing_text(unsafe { CText::new(text) }));
        let (line, colour) = (location.line, location.color);
        let site = monitor.keep_site(
            Site {
                name,
                function,
                file,
                line,
                colour,
            },
            Tenure::Passing,
        );
        begin(monitor, site.0.into(), 0)
    })
}

/// Ends a zone. Ending it again does nothing.
#[unsafe(no_mangle)]
pub extern "C" fn accmon_emit_zone_end(zone: accmon_zone_t) {
    in_zone(zone, |monitor| monitor.emit(Event::ZoneEnd { zone }));
}

/// Adds a line of text to a zone.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn accmon_emit_zone_text(
    zone: accmon_zone_t,
    text: *const c_char,
    length: usize,
) {
    // SAFETY: the ABI's contract.
    let text = unsafe { counted(text, length) };
    in_zone(zone, |monitor| {
        emit_text(monitor, text, &|text| Event::ZoneText { zone, text })
    });
}

/// Renames one zone.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn accmon_emit_zone_name(
    zone: accmon_zone_t,
    name: *const c_char,
    length: usize,
) {
    // SAFETY: the ABI's contract.
    let name = unsafe { counted(name, length) };
    in_zone(zone, |monitor| {
        emit_text(monitor, name, &|name| Event::ZoneName { zone, name })
    });
}

/// Colours a zone 0xRRGGBB.
#[unsafe(no_mangle)]
pub extern "C" fn accmon_emit_zone_color(zone: accmon_zone_t, colour: u32) {
    in_zone(zone, |monitor| {
        monitor.emit(Event::ZoneColour { zone, colour })
    });
}

/// Adds a number to a zone's text.
#[unsafe(no_mangle)]
pub extern "C" fn accmon_emit_zone_value(zone: accmon_zone_t, value: u64) {
    in_zone(zone, |monitor| {
        monitor.emit(Event::ZoneValue { zone, value })
    });
}
