//! Turning callers' strings into ids, with every refusal counted.
//!
//! A name is kept for good if the library itself refers to it, as long as can be if a caller gets a
//! handle to it, and otherwise only while something holds it.

use super::Monitor;
use super::arguments::PoolArgument;
use crate::ledger::{Origin, Refusal, Tenure};
use crate::model::{Definitions, Id, PoolId, Site, SiteId, TextId, limits};
use crate::os::c_text::CText;

impl Monitor {
    /// Makes a pool that is named, if it is new.
    pub fn find_or_make_pool(&mut self, pool: PoolArgument) -> Option<PoolId> {
        match (self.lookup().pool(pool), pool) {
            (_, PoolArgument::Local) => {
                self.local_pool = self.pool_named(b"local")?;
                Some(self.local_pool)
            }
            (Some(id), _) => Some(id),
            (None, PoolArgument::Named(name)) => {
                self.keep_pool(name.prefix(limits::NAME_BYTES + 1), Tenure::Passing)
            }
            (None, _) => self.accepted(Err(Refusal::Handle)),
        }
    }

    /// `None`, and counted, for a bad handle.
    pub fn known_pool(&mut self, handle: PoolId) -> Option<PoolId> {
        self.find_or_make_pool(PoolArgument::Handle(handle))
    }

    #[cold]
    pub fn keep_pool(&mut self, name: &[u8], tenure: Tenure) -> Option<PoolId> {
        let pool = (self.ledger).find_or_add_pool(name, tenure, &mut |id| self.views.forget(id));
        let (pool, is_new) = self.accepted(pool)?;
        // At once, so that a report has a pool that never held anything.
        if is_new && let Some(definition) = self.ledger.definition(Id::Pool(pool)) {
            self.views.publish(&self.ledger, definition);
        }
        Some(pool)
    }

    /// A pool that lasts for good.
    pub fn pool_named(&mut self, name: &[u8]) -> Option<PoolId> {
        self.keep_pool(name, Tenure::Lasting)
    }

    /// The pool whose name is `device`'s with `suffix`. A handle to it can be given out.
    pub fn companion_pool(&mut self, device: PoolId, suffix: &str) -> Option<PoolId> {
        let device = self.known_pool(device)?;
        let name = self.ledger.pool_raw_name(device)?;
        let (mut joined, length) = ([0; limits::NAME_BYTES + 16], name.len() + suffix.len());
        joined[..name.len()].copy_from_slice(name);
        joined[name.len()..length].copy_from_slice(suffix.as_bytes());
        self.keep_pool(&joined[..length], Tenure::Leased)
    }

    /// `text`, cut to the limit on a name's length.
    pub fn within_limit<'a>(&mut self, text: &'a [u8]) -> &'a [u8] {
        if text.len() > limits::NAME_BYTES {
            self.refused(Refusal::Limit("bytes in a name or message"));
        }
        &text[..text.len().min(limits::NAME_BYTES)]
    }

    /// `TextId::NONE` if `text` is empty or cannot be kept.
    pub fn keep_text(&mut self, text: &[u8], tenure: Tenure) -> TextId {
        let text = self.within_limit(text);
        let id = (self.ledger).intern(text, tenure, &mut |id| self.views.forget(id));
        self.accepted(id).unwrap_or_default()
    }

    /// A text that lasts for good.
    pub fn intern(&mut self, text: &[u8]) -> TextId {
        self.keep_text(text, Tenure::Lasting)
    }

    /// A text that must be used before the monitor is let go.
    pub fn passing_text(&mut self, text: Option<CText>) -> TextId {
        let text = text.map_or(&[][..], |text| text.prefix(limits::NAME_BYTES + 1));
        self.keep_text(text, Tenure::Passing)
    }

    /// Writes a text's definition to the recording, if it can be kept.
    pub(super) fn record_text(&mut self, text: &[u8]) {
        let id = (self.ledger).intern(text, Tenure::Passing, &mut |id| self.views.forget(id));
        if let Some(definition) = id.ok().and_then(|id| self.ledger.definition(Id::Text(id))) {
            self.views.record(&self.ledger, definition);
        }
    }

    /// For an [`Origin`]; it must not go into an event.
    pub fn label_handle(&mut self, text: &[u8]) -> TextId {
        let id = self.keep_text(text, Tenure::Leased);
        self.ledger.names.label_handle(id)
    }

    /// The id that a caller's handle stands for, fit for an event; none if it is bad.
    pub fn known_label(&self, handle: TextId) -> TextId {
        self.ledger.names.resolve_label(handle).unwrap_or_default()
    }

    /// The site's texts have been interned since the monitor was entered, or last for good.
    pub fn keep_site(&mut self, site: Site, tenure: Tenure) -> SiteId {
        let id = (self.ledger).intern_site(site, tenure, &mut |id| self.views.forget(id));
        self.accepted(id).unwrap_or_default()
    }

    pub fn site_handle(&mut self, site: Site) -> SiteId {
        let id = self.keep_site(site, Tenure::Leased);
        self.ledger.names.site_handle(id)
    }

    /// `origin` as a caller may keep it.
    pub fn handles(&self, origin: Origin) -> Origin {
        Origin {
            label: self.ledger.names.label_handle(origin.label),
            site: self.ledger.names.site_handle(origin.site),
            ..origin
        }
    }

    /// `origin` with bare ids, less any handle that is bad, which is counted.
    pub(super) fn known_origin(&mut self, origin: Origin) -> Origin {
        self.ledger.resolve(origin).unwrap_or_else(|| {
            self.refused(Refusal::Handle);
            Origin {
                label: self.known_label(origin.label),
                site: (self.ledger.names.resolve_site(origin.site)).unwrap_or_default(),
                stack: self.known_label(origin.stack),
            }
        })
    }
}
