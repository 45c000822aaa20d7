//! Interned strings and call sites.

use std::ffi::CStr;
use std::fmt::Write;

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::Refusal;
use super::slots::{ID_BITS, Slots, Tenure};
use crate::model::text::{Decoded, UNLABELLED};
use crate::model::{CallSite, Site, SiteId, TextId, limits};

// A pool's name may be beyond the limit.
const _: () = assert!(limits::NAMES + limits::POOLS < 1 << ID_BITS && limits::SITES < 1 << ID_BITS);

const EMPTY: &str = UNLABELLED.split_at(UNLABELLED.len()).1;

/// Its buffers never move, so references to them hold until it is dropped.
#[derive(Default)]
pub(super) struct Text {
    /// The caller's bytes, and a NUL.
    raw: Vec<u8>,
    /// Unless `raw` is UTF-8, the same with escapes.
    escaped: String,
    /// Where the readable form is, for another process too.
    pub start: usize,
    pub length: usize,
}

impl Text {
    fn new(bytes: &[u8]) -> Result<Self, Refusal> {
        let mut text = Self::default();
        text.raw.try_reserve_exact(bytes.len() + 1)?;
        text.raw.extend(bytes.iter().chain(b"\0"));
        let mut readable = &text.raw[..];
        if str::from_utf8(bytes).is_err() {
            text.escaped.try_reserve_exact(4 * bytes.len() + 1)?;
            _ = write!(text.escaped, "{}\0", Decoded(bytes));
            readable = text.escaped.as_bytes();
        }
        (text.start, text.length) = (readable.as_ptr().expose_provenance(), readable.len() - 1);
        Ok(text)
    }

    fn size(&self) -> usize {
        self.raw.capacity() + self.escaped.capacity()
    }

    #[inline(always)]
    fn raw(&self) -> &CStr {
        // SAFETY: a text in use ends with its only NUL.
        unsafe { CStr::from_bytes_with_nul_unchecked(&self.raw) }
    }

    /// Followed in memory by a NUL, so it can be handed to C.
    fn readable(&self) -> &str {
        let start = std::ptr::with_exposed_provenance(self.start);
        // SAFETY: `new` pointed these at UTF-8 in one of our own buffers.
        unsafe { str::from_utf8_unchecked(std::slice::from_raw_parts(start, self.length)) }
    }
}

/// # Safety
/// The result is not used once its text has been removed.
pub(super) unsafe fn unbound<T: ?Sized>(part_of_a_text: &T) -> &'static T {
    // SAFETY: a text's buffers do not move, and the caller vouches for their life.
    unsafe { &*std::ptr::from_ref(part_of_a_text) }
}

pub struct InternedNames {
    pub(super) texts: Slots<Text>,
    /// A key is removed before its text.
    text_ids: FxHashMap<&'static [u8], TextId>,
    pub(super) text_bytes: usize,
    lasting_bytes: usize,
    pub(super) sites: Slots<Site>,
    site_ids: FxHashMap<Site, SiteId>,
}

impl InternedNames {
    pub(super) const fn new() -> Self {
        Self {
            texts: Slots::new(limits::NAMES),
            text_ids: FxHashMap::with_hasher(FxBuildHasher),
            text_bytes: 0,
            lasting_bytes: 0,
            sites: Slots::new(limits::SITES),
            site_ids: FxHashMap::with_hasher(FxBuildHasher),
        }
    }

    pub fn find(&self, text: &[u8]) -> Option<TextId> {
        self.text_ids.get(text).copied()
    }

    pub(super) fn limit_reached(&self) -> Option<Refusal> {
        let bytes = self.text_bytes >= limits::ALL_NAME_BYTES;
        (self.texts.is_full().then_some("names"))
            .or(bytes.then_some("name bytes"))
            .map(Refusal::Limit)
    }

    /// `text` has no NUL, and is not known yet. The limits are the caller's to check.
    pub(super) fn add_text(&mut self, text: &[u8], era: u32) -> Result<TextId, Refusal> {
        self.texts.reserve()?;
        self.text_ids.try_reserve(1)?;
        let text = Text::new(text)?;
        self.text_bytes += text.size();
        // SAFETY: `remove_text` takes the key out first.
        let key = unsafe { unbound(text.raw().to_bytes()) };
        let id = TextId(self.texts.add(text, Tenure::Passing, era));
        self.text_ids.insert(key, id);
        Ok(id)
    }

    pub(super) fn renew_text(&mut self, id: TextId, wanted: Tenure, era: u32) -> Option<()> {
        let entry = self.texts.get(id.0)?;
        let tenure = match wanted {
            _ if entry.tenure == Tenure::Lasting => Tenure::Passing,
            Tenure::Leased if self.lasting_bytes >= limits::ALL_NAME_BYTES / 2 => wanted,
            Tenure::Lasting if self.lasting_bytes >= limits::ALL_NAME_BYTES / 8 * 7 => return None,
            _ => self.texts.grant(wanted)?,
        };
        if tenure == Tenure::Lasting {
            self.lasting_bytes += entry.value.size();
        }
        self.texts.renew(id.0, tenure, era);
        Some(())
    }

    pub(super) fn remove_text(&mut self, id: TextId) {
        if let Some(text) = self.texts.remove(id.0) {
            self.text_ids.remove(text.raw().to_bytes());
            self.text_bytes -= text.size();
        }
    }

    /// Empty for `TextId::NONE`. It is followed in memory by a NUL.
    pub fn peek(&self, id: TextId) -> &str {
        (self.texts.get(id.0)).map_or(EMPTY, |text| text.value.readable())
    }

    #[inline(always)]
    pub fn peek_raw(&self, id: TextId) -> Option<&CStr> {
        Some(self.texts.get(id.0)?.value.raw())
    }

    /// Takes a bare id that is in use, or none.
    pub fn lasts(&self, id: TextId) -> bool {
        (self.texts.get(id.0)).is_none_or(|text| text.tenure == Tenure::Lasting)
    }

    /// A text that lasts for good; any other reads as empty.
    pub fn text(&self, id: TextId) -> &'static str {
        if !self.lasts(id) {
            return EMPTY;
        }
        // SAFETY: a lasting text is never removed, and the ledger is never dropped outside tests.
        unsafe { unbound(self.peek(id)) }
    }

    /// Like [`Self::text`], as the caller gave it.
    pub fn raw(&self, id: TextId) -> &'static CStr {
        let raw = self.peek_raw(id).filter(|_| self.lasts(id));
        // SAFETY: as in `text`.
        raw.map_or(c"", |raw| unsafe { unbound(raw) })
    }

    pub(super) fn find_site(&self, site: &Site) -> Option<SiteId> {
        self.site_ids.get(site).copied()
    }

    pub(super) fn add_site(&mut self, site: Site, era: u32) -> Result<SiteId, Refusal> {
        if self.sites.is_full() {
            return Err(Refusal::Limit("call sites"));
        }
        self.sites.reserve()?;
        self.site_ids.try_reserve(1)?;
        let id = SiteId(self.sites.add(site, Tenure::Passing, era));
        self.site_ids.insert(site, id);
        site.texts()
            .into_iter()
            .for_each(|text| self.texts.add_user(text.0));
        Ok(id)
    }

    /// The caller lets go of its texts.
    pub(super) fn remove_site(&mut self, id: SiteId) -> Option<Site> {
        let site = self.sites.remove(id.0)?;
        self.site_ids.remove(&site);
        Some(site)
    }

    pub fn site(&self, id: SiteId) -> Option<Site> {
        Some(self.sites.get(id.0)?.value)
    }

    pub fn call_site(&self, id: SiteId) -> Option<CallSite<'_>> {
        self.site(id).map(|site| CallSite {
            file: self.peek(site.file),
            line: site.line,
            function: self.peek(site.function),
        })
    }

    /// What a caller may keep for a label.
    pub fn label_handle(&self, id: TextId) -> TextId {
        TextId(self.texts.handle(id.0))
    }

    pub fn site_handle(&self, id: SiteId) -> SiteId {
        SiteId(self.sites.handle(id.0))
    }

    /// `None` if the handle was never given out, or has given way.
    pub fn resolve_label(&self, handle: TextId) -> Option<TextId> {
        match handle {
            TextId::NONE => Some(handle),
            _ => self.texts.resolve(handle.0).map(TextId),
        }
    }

    pub fn resolve_site(&self, handle: SiteId) -> Option<SiteId> {
        match handle {
            SiteId::NONE => Some(handle),
            _ => self.sites.resolve(handle.0).map(SiteId),
        }
    }
}
