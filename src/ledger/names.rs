//! Interned strings and call sites.

use std::ffi::CStr;
use std::fmt::Write;
use std::hash::Hash;

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::Refusal;
use crate::model::text::Decoded;
use crate::model::{CallSite, Site, SiteId, TextId, limits};
use crate::os::c_text::CText;

/// Remembers which id a key, such as a string's address, led to last time. Keys collide and callers
/// reuse buffers, so a hit is a guess that must be checked; but checking is cheaper than searching.
pub struct Guesses([u32; 256]);

impl Guesses {
    pub const fn new() -> Self {
        Self([0; 256])
    }

    #[inline(always)]
    pub fn at(&mut self, text: CText) -> &mut u32 {
        self.of(text.address() as u64)
    }

    #[inline(always)]
    pub fn of(&mut self, key: u64) -> &mut u32 {
        &mut self.0[(key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56) as usize]
    }
}

/// Leaked on purpose, so that snapshots and views can keep names without holding the lock.
#[derive(Clone, Copy)]
struct Text {
    raw: &'static CStr,
    /// Followed in memory by a NUL, so it can be handed to C.
    decoded: &'static str,
}

pub struct Names {
    texts: Vec<Text>,
    text_ids: FxHashMap<&'static [u8], TextId>,
    text_bytes: usize,
    guesses: Guesses,
    sites: Vec<Site>,
    site_ids: FxHashMap<Site, SiteId>,
}

/// Makes room for one more entry in a list and its index.
pub fn reserve<T, K: Eq + Hash, V>(
    list: &mut Vec<T>,
    index: &mut FxHashMap<K, V>,
) -> Result<(), Refusal> {
    list.try_reserve(1)?;
    Ok(index.try_reserve(1)?)
}

impl Names {
    pub const fn new() -> Self {
        Self {
            texts: Vec::new(),
            text_ids: FxHashMap::with_hasher(FxBuildHasher),
            text_bytes: 0,
            guesses: Guesses::new(),
            sites: Vec::new(),
            site_ids: FxHashMap::with_hasher(FxBuildHasher),
        }
    }

    /// The id of `text` if the same buffer held it on a recent call to [`Self::remember`].
    #[inline(always)]
    pub fn recall(&mut self, text: CText) -> Option<TextId> {
        let guess = TextId(*self.guesses.at(text));
        let known = self.texts.get(guess.index())?;
        text.equals(known.raw).then_some(guess)
    }

    pub fn remember(&mut self, text: CText, id: TextId) {
        *self.guesses.at(text) = id.0;
    }

    pub fn find(&self, text: &[u8]) -> Option<TextId> {
        self.text_ids.get(text).copied()
    }

    /// The empty string is `TextId::NONE`. `text` ends at its first NUL.
    pub fn intern(&mut self, text: &[u8]) -> Result<TextId, Refusal> {
        let text = CStr::from_bytes_until_nul(text).map_or(text, CStr::to_bytes);
        match self.find(text) {
            _ if text.is_empty() => Ok(TextId::NONE),
            Some(id) => Ok(id),
            None if self.texts.len() >= limits::NAMES => Err(Refusal::Limit("names")),
            None if self.text_bytes >= limits::ALL_NAME_BYTES => Err(Refusal::Limit("name bytes")),
            None => self.define(text),
        }
    }

    /// Adds a new text whatever the limits, so that a flood of labels cannot shut out a pool.
    pub fn define(&mut self, text: &[u8]) -> Result<TextId, Refusal> {
        reserve(&mut self.texts, &mut self.text_ids)?;
        let mut escaped = String::new();
        if str::from_utf8(text).is_err() {
            escaped.try_reserve_exact(4 * text.len() + 1)?;
            _ = write!(escaped, "{}\0", Decoded(text));
        }
        let mut raw = Vec::new();
        raw.try_reserve_exact(text.len() + 1)?;
        raw.extend(text.iter().chain(b"\0"));
        self.text_bytes += raw.capacity() + escaped.capacity();

        let raw = CStr::from_bytes_until_nul(raw.leak()).unwrap_or_default();
        let decoded = (raw.to_str()).unwrap_or_else(|_| escaped.leak().trim_end_matches('\0'));
        let id = TextId::at(self.texts.len());
        self.texts.push(Text { raw, decoded });
        self.text_ids.insert(raw.to_bytes(), id);
        Ok(id)
    }

    pub fn text(&self, id: TextId) -> &'static str {
        let empty = "\0".trim_end_matches('\0');
        self.texts
            .get(id.index())
            .map_or(empty, |text| text.decoded)
    }

    pub fn raw(&self, id: TextId) -> &'static CStr {
        self.texts.get(id.index()).map_or(c"", |text| text.raw)
    }

    pub fn text_count(&self) -> usize {
        self.texts.len()
    }

    pub fn intern_site(&mut self, site: Site) -> Result<SiteId, Refusal> {
        if let Some(&id) = self.site_ids.get(&site) {
            return Ok(id);
        }
        if self.sites.len() >= limits::SITES {
            return Err(Refusal::Limit("call sites"));
        }
        reserve(&mut self.sites, &mut self.site_ids)?;
        let id = SiteId::at(self.sites.len());
        self.sites.push(site);
        self.site_ids.insert(site, id);
        Ok(id)
    }

    pub fn sites(&self) -> &[Site] {
        &self.sites
    }

    pub fn call_site(&self, id: SiteId) -> Option<CallSite<'static>> {
        self.sites.get(id.index()).map(|site| CallSite {
            file: self.text(site.file),
            line: site.line,
            function: self.text(site.function),
        })
    }
}
