//! Labels, call sites, and scopes that follow a green thread.

use std::ffi::c_char;

use super::boundary::with_monitor;
use crate::ledger::Origin;
use crate::model::{Site, SiteId, TextId, limits};
use crate::os::c_text::CText;
use crate::runtime::monitor::hooks;

/// An interned label; 0 is none. The first 100,000 last for the life of the process. A later one may
/// give way once 200,000 names exist and nothing uses it; a call with it is then a bad argument.
pub type accmon_label_t = u32;
/// An interned call site; 0 is none. They last as labels do, with half those numbers.
pub type accmon_site_t = u32;

#[inline(always)]
pub(super) fn origin(label: accmon_label_t, site: accmon_site_t) -> Origin {
    Origin {
        label: TextId(label),
        site: SiteId(site),
        stack: TextId::NONE,
    }
}

/// The handle of a label; 0 if `text` is null or empty, or past the limit on names.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn accmon_label(text: *const c_char) -> accmon_label_t {
    // SAFETY: the ABI's contract.
    let text = unsafe { CText::new(text) }.map(|text| text.prefix(limits::NAME_BYTES + 1));
    hooks::label_handle(text.unwrap_or_default()).0
}

/// The handle of a place in the source. `name` is what zones that begin there are called. Any of
/// the strings may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn accmon_site(
    file: *const c_char,
    line: u32,
    function: *const c_char,
    name: *const c_char,
) -> accmon_site_t {
    // SAFETY: the ABI's contract.
    let texts = [file, function, name].map(|text| unsafe { CText::new(text) });
    with_monitor(|monitor| {
        let [file, function, name] = texts.map(|text| monitor.passing_text(text));
        monitor
            .site_handle(Site {
                name,
                function,
                file,
                line,
                colour: 0,
            })
            .0
    })
}

/// From now on, blocks allocated with this `task` (any id but 0 for a green thread) get `label` and
/// `site`; 0 for both ends that. Returns the previous label in the low half and the previous site
/// in the high half, to be put back when a nested scope ends.
#[unsafe(no_mangle)]
pub extern "C" fn accmon_task_label(task: u64, label: accmon_label_t, site: accmon_site_t) -> u64 {
    let previous = hooks::set_task_origin(task, origin(label, site));
    u64::from(previous.site.0) << 32 | u64::from(previous.label.0)
}
