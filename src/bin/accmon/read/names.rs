//! What ids stand for. A file reuses its ids, so events are given ids of the reader's own.
//!
//! Equal content has one id, which keeps its meaning until whoever reads the events releases it.

use std::cell::Cell;
use std::rc::Rc;

use accmon::internal::model::text::UNLABELLED;
use accmon::internal::model::{
    CallSite, Event, HolderId, Holding, Id, PoolId, Site, SiteId, TextId, limits,
};
use anyhow::Result;

use super::Damage;
use super::id_table::IdTable;
use super::symbols::{Stack, Symbols};

/// New entries between two sweeps, at least. A text counts once more for each `TEXT_UNIT` bytes.
const SWEEP_AFTER: usize = 1 << 17;
const TEXT_UNIT: usize = 128;
/// Of the texts and sites that stay for good, counted likewise. Later ones read as none.
const MOST_PINNED: usize = 4 * limits::NAMES + 2 * limits::ALL_NAME_BYTES / TEXT_UNIT;

const UNNAMED: &str = "(small holders whose names were lost at the size limit)";

const UNDEFINED: Damage = Damage("a record uses an id that was never defined");

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Holder {
    pub pool: PoolId,
    pub label: TextId,
    pub site: SiteId,
    pub stack: TextId,
}

#[derive(Clone, Default)]
pub struct Names {
    pub symbols: Rc<Symbols>,
    texts: IdTable<Rc<str>>,
    pools: IdTable<TextId>,
    sites: IdTable<Site>,
    holders: IdTable<Holder>,
    pinned: usize,
    added: usize,
    /// How many entries outlived the last sweep, if there has been one.
    survivors: Option<usize>,
    released: Cell<Option<Id>>,
    /// What the latest record defined, if that was a text. Allocs, Frees and Threads may not count.
    pub latest_text: Option<Rc<str>>,
}

impl Names {
    pub(super) fn with_stored_symbols(stored: &[u8]) -> Result<Self> {
        let mut names = Self::default();
        if !stored.is_empty() {
            names.symbols = Rc::new(Symbols::stored(stored)?);
        }
        Ok(names)
    }

    /// For a second reading, in which every id that these have must mean the same.
    pub(super) fn begin_again(&self) -> Self {
        let mut names = self.clone();
        // With no sweep, the same file gives the same ids anyway.
        let keeps = self.survivors.is_some();
        names.texts.begin_again(keeps);
        names.pools.begin_again(keeps);
        names.sites.begin_again(keeps);
        names.holders.begin_again(keeps);
        (names.pinned, names.added) = (0, 0);
        names
    }

    #[inline(always)]
    pub(super) fn translate_holder(&self, id: HolderId) -> Result<HolderId, Damage> {
        self.holders.of_file(id.0).map(HolderId).ok_or(UNDEFINED)
    }

    /// Replaces the file's ids in an event that is not a definition.
    pub(super) fn translate(&mut self, event: &mut Event) -> Result<(), Damage> {
        let allows_none = matches!(event, Event::Evict { .. } | Event::Misuse { .. });
        let translated = event.map_ids(|id| match id {
            Id::Text(TextId::NONE) | Id::Site(SiteId::NONE) => Some(0),
            Id::Pool(PoolId::NONE) | Id::Holder(HolderId::NONE) => allows_none.then_some(0),
            Id::Pool(id) => self.pools.of_file(id.0),
            Id::Holder(id) => self.holders.of_file(id.0),
            Id::Text(id) => {
                let id = self.texts.of_file(id.0)?;
                let weight = 1 + self.text(TextId(id)).len() / TEXT_UNIT;
                Some(self.texts.pin(id, weight, &mut self.pinned, MOST_PINNED))
            }
            Id::Site(id) => {
                let id = self.sites.of_file(id.0)?;
                let weight = 1 + self.zone(SiteId(id)).len() / TEXT_UNIT;
                Some(self.sites.pin(id, weight, &mut self.pinned, MOST_PINNED))
            }
        });
        translated.ok_or(UNDEFINED)
    }

    /// Takes in a definition. Returns it, with the reader's ids, if it is of a new pool or holder.
    pub(super) fn learn(&mut self, mut event: Event) -> Result<Option<Event<'static>>, Damage> {
        let own = event.defines().map(|id| id.split().0);
        let translated = event.map_ids(|id| match id {
            _ if Some(id.split().0) == own => Some(id.split().1),
            Id::Text(TextId::NONE) | Id::Site(SiteId::NONE) => Some(0),
            Id::Text(id) => self.texts.of_file(id.0),
            Id::Pool(id) => self.pools.of_file(id.0),
            Id::Site(id) => self.sites.of_file(id.0),
            Id::Holder(_) => None,
        });
        translated.ok_or(UNDEFINED)?;
        let mut news = None;
        self.latest_text = None;
        match event {
            Event::Text { id, text } => {
                let shared = self.latest_text.insert(text.into()).clone();
                let is_new = self.texts.define(id.0, shared)?.is_some();
                self.added += usize::from(is_new) * (1 + text.len() / TEXT_UNIT);
            }
            Event::Site {
                id,
                name,
                function,
                file,
                line,
                colour,
            } => {
                let site = Site {
                    name,
                    function,
                    file,
                    line,
                    colour,
                };
                self.added += usize::from(self.sites.define(id.0, site)?.is_some());
            }
            Event::Pool { id, name } => {
                if self.pools.next_in_file().max(id.0 as usize) > 2 * limits::POOLS {
                    return Err(Damage("more pools at once than the runtime ever has"));
                }
                news = (self.pools.define(id.0, name)?).map(|id| Event::Pool {
                    id: PoolId(id),
                    name,
                });
            }
            Event::Holder {
                id,
                pool,
                label,
                site,
                stack,
            } => {
                let holder = Holder {
                    pool,
                    label,
                    site,
                    stack,
                };
                news = (self.holders.define(id.0, holder)?).map(|id| Event::Holder {
                    id: HolderId(id),
                    pool,
                    label,
                    site,
                    stack,
                });
            }
            _ => {}
        }
        self.added += usize::from(news.is_some());
        Ok(news)
    }

    /// The holder that stands for those that a summary did not name, and its definition if it is new.
    pub(super) fn others(&mut self, pool: PoolId) -> (HolderId, Option<Event<'static>>) {
        let label = TextId(self.texts.add(UNNAMED.into()).0);
        let (site, stack) = (SiteId::NONE, TextId::NONE);
        let (id, is_new) = self.holders.add(Holder {
            pool,
            label,
            site,
            stack,
        });
        let id = HolderId(self.holders.pin(id, 0, &mut 0, 0));
        (
            id,
            is_new.then_some(Event::Holder {
                id,
                pool,
                label,
                site,
                stack,
            }),
        )
    }

    pub(super) fn is_due_for_sweep(&self) -> bool {
        self.added > SWEEP_AFTER.max(self.survivors.unwrap_or(0))
    }

    /// Offers the holders and pools that the file has replaced, and forgets what nothing needs.
    pub(super) fn sweep(
        &mut self,
        mut offer: impl FnMut(&Self, Event) -> Result<()>,
    ) -> Result<()> {
        for holder in self.holders.idle([]).into_iter().map(HolderId) {
            offer(self, Event::IdleHolder { holder })?;
            if self.released.take() == Some(Id::Holder(holder)) {
                self.holders.remove(holder.0);
            }
        }
        let holders = || self.holders.values();
        let idle_pools = self.pools.idle(holders().map(|holder| holder.pool.0));
        let idle_sites = self.sites.idle(holders().map(|holder| holder.site.0));
        for pool in idle_pools.into_iter().map(PoolId) {
            offer(self, Event::IdlePool { pool })?;
            if self.released.take() == Some(Id::Pool(pool)) {
                self.pools.remove(pool.0);
            }
        }
        idle_sites.into_iter().for_each(|id| self.sites.remove(id));
        let texts = (self.holders.values().flat_map(|it| [it.label, it.stack]))
            .chain((self.sites.values()).flat_map(|it| [it.name, it.function, it.file]))
            .chain(self.pools.values().copied());
        for id in self.texts.idle(texts.map(|id| id.0)) {
            self.texts.remove(id);
        }
        // Sweeping takes time in proportion to what there is, so as much again may pile up.
        self.survivors = Some((self.texts.len() + self.sites.len() + self.holders.len()) / 2);
        self.added = 0;
        Ok(())
    }

    /// Accepts an `IdleHolder` offer. Call it while visiting that event.
    pub fn release_holder(&self, id: HolderId) {
        self.released.set(Some(Id::Holder(id)));
    }

    /// Accepts an `IdlePool` offer. Call it while visiting that event.
    pub fn release_pool(&self, id: PoolId) {
        self.released.set(Some(Id::Pool(id)));
    }

    pub fn has_holder(&self, id: HolderId) -> bool {
        self.holders.get(id.0).is_some()
    }

    /// Those that have been defined in this reading, and not released.
    pub(super) fn pools(&self) -> impl Iterator<Item = PoolId> {
        self.pools.announced().map(PoolId)
    }

    /// Empty for `TextId::NONE`.
    pub fn text(&self, id: TextId) -> &str {
        self.texts.get(id.0).map_or("", |text| text)
    }

    pub fn pool(&self, id: PoolId) -> &str {
        self.pools.get(id.0).map_or("", |&name| self.text(name))
    }

    pub fn holder(&self, id: HolderId) -> Holder {
        self.holders.get(id.0).copied().unwrap_or_default()
    }

    pub fn call_site(&self, id: SiteId) -> Option<CallSite<'_>> {
        self.sites.get(id.0).map(|site| CallSite {
            file: self.text(site.file),
            line: site.line,
            function: self.text(site.function),
        })
    }

    /// What a zone that begins at the site is called.
    pub fn zone(&self, id: SiteId) -> &str {
        let site = self.sites.get(id.0).copied().unwrap_or_default();
        let mut names = [site.name, site.function, site.file]
            .into_iter()
            .map(|id| self.text(id));
        names.find(|name| !name.is_empty()).unwrap_or("(unnamed)")
    }

    /// With no frames if the holder has no stack.
    pub fn stack(&self, id: HolderId) -> &'static Stack {
        self.symbols.stack(self.text(self.holder(id).stack))
    }

    pub fn holding(&self, id: HolderId, bytes: i64, blocks: i64) -> Holding<'_> {
        let holder = self.holder(id);
        let holding = Holding {
            label: self
                .texts
                .get(holder.label.0)
                .map_or(UNLABELLED, |label| label),
            site: self.call_site(holder.site),
            bytes,
            blocks,
        };
        match holder.stack {
            TextId::NONE => holding,
            _ => named_by_stack(holding, self.stack(id)),
        }
    }
}

/// A holder with no label or site of its own takes them from its stack.
pub fn named_by_stack<'a>(holding: Holding<'a>, stack: &'static Stack) -> Holding<'a> {
    let label = stack.label().filter(|_| holding.label == UNLABELLED);
    let site = holding.site.or_else(|| {
        let frame = stack.lead()?;
        Some(CallSite {
            file: frame.file?,
            line: frame.line?,
            function: frame.function.unwrap_or_default(),
        })
    });
    Holding {
        label: label.unwrap_or(holding.label),
        site,
        ..holding
    }
}
