//! The label that an OS thread's GPU work and driver allocations are reported under. Vendors tie
//! their contexts to OS threads too, so a host with green threads launches from a fixed one.

use std::cell::Cell;

use portable_atomic::{AtomicBool, Ordering};

use super::Sink;
use crate::ledger::Origin;
use crate::model::{SiteId, TextId};

static IS_USED: AtomicBool = AtomicBool::new(false);

thread_local! {
    static SCOPE: Cell<(TextId, SiteId)> = const { Cell::new((TextId::NONE, SiteId::NONE)) };
    /// The last site that stood in for a label, with its text.
    static SITE_TEXT: Cell<(SiteId, TextId)> = const { Cell::new((SiteId::NONE, TextId::NONE)) };
}

/// Returns the previous label and site. `at_first_use` runs when the process's first is set.
#[inline]
pub fn replace(label: TextId, site: SiteId, at_first_use: fn()) -> (TextId, SiteId) {
    let is_set = label != TextId::NONE || site != SiteId::NONE;
    if is_set && !IS_USED.load(Ordering::Relaxed) && !IS_USED.swap(true, Ordering::SeqCst) {
        at_first_use();
    }
    SCOPE.replace((label, site))
}

pub(super) fn is_used() -> bool {
    IS_USED.load(Ordering::SeqCst)
}

/// `origin`, with what it lacks taken from this thread.
pub fn completed(mut origin: Origin) -> Origin {
    let (label, site) = SCOPE.get();
    if origin.label == TextId::NONE {
        origin.label = label;
    }
    if origin.site == SiteId::NONE {
        origin.site = site;
    }
    origin
}

/// What work that is launched now ran under: the label, or else the site as `file:line`.
#[inline(always)]
pub(super) fn of_work(sink: &dyn Sink) -> TextId {
    if IS_USED.load(Ordering::Relaxed) {
        look_up(sink)
    } else {
        TextId::NONE
    }
}

#[inline(never)]
fn look_up(sink: &dyn Sink) -> TextId {
    let (label, site) = SCOPE.get();
    if label != TextId::NONE || site == SiteId::NONE {
        return label;
    }
    if SITE_TEXT.get().0 != site {
        SITE_TEXT.set((site, sink.site_text(site)));
    }
    SITE_TEXT.get().1
}
