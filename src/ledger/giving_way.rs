//! Names, sites, holders and pools that hold nothing make room for new ones.
//!
//! Making one pays for a few steps round each large list, so ever-new labels need no more memory
//! than a few thousand do. Pools, whose totals would be lost, and anything that a caller has a
//! handle to, go only when their list is full.

use super::slots::{Entry, Tenure};
use super::{Ledger, Origin};
use crate::model::{HolderId, Id, PoolId, SiteId, TextId, limits};

pub type Forget<'a> = &'a mut dyn FnMut(Id);

/// Lists no longer than this are left alone.
const ALWAYS_KEPT: usize = 8192;
const TEXT_BYTES_ALWAYS_KEPT: usize = 1 << 20;
const STEPS: usize = 8;
/// Attempts to make something.
const ERA: u32 = 512;
/// A full list is searched on credit, so that calls past a limit are refused quickly.
const CREDIT_EARNED: usize = 32;
const MOST_CREDIT: usize = limits::HOLDERS + limits::POOLS;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum List {
    Texts,
    Sites,
    Holders,
    Pools,
}

pub(super) struct Upkeep {
    attempts: u32,
    credit: usize,
    pub pools_given_way: u64,
}

impl Upkeep {
    pub const fn new() -> Self {
        Self {
            attempts: 0,
            credit: MOST_CREDIT,
            pools_given_way: 0,
        }
    }
}

/// One that was used lately stays, since a call may be about to refer to it.
fn is_spare<T>(entry: &Entry<T>, era: u32, list_is_full: bool) -> bool {
    let most = match list_is_full {
        true => Tenure::Leased,
        false => Tenure::Passing,
    };
    entry.users == 0 && entry.tenure <= most && entry.is_stale(era)
}

impl Ledger {
    fn is_full(&self, list: List) -> bool {
        match list {
            List::Texts => self.names.limit_reached().is_some(),
            List::Sites => self.names.sites.is_full(),
            List::Holders => self.holders.is_full(),
            List::Pools => self.pools.is_full(),
        }
    }

    pub(super) fn make_room(&mut self, list: List, forget: Forget) {
        self.upkeep.attempts += 1;
        if self.upkeep.attempts >= ERA && self.census.is_none() {
            (self.upkeep.attempts, self.era) = (0, self.era.wrapping_add(1));
        }
        // Texts are held by the other two, so all three are swept if any is large.
        let lengths = [
            self.holders.occupied(),
            self.names.sites.occupied(),
            self.names.texts.occupied(),
        ];
        if lengths.iter().any(|&length| length > ALWAYS_KEPT)
            || self.names.text_bytes > TEXT_BYTES_ALWAYS_KEPT
        {
            (0..STEPS).for_each(|_| self.step(None, forget));
        }
        self.upkeep.credit = MOST_CREDIT.min(self.upkeep.credit + CREDIT_EARNED);
        while self.upkeep.credit > 0 && self.is_full(list) {
            self.upkeep.credit -= 1;
            self.step(Some(list), forget);
        }
    }

    fn step(&mut self, full: Option<List>, forget: Forget) {
        let holder = HolderId(self.holders.next_in_turn());
        self.drop_holder_if_spare(holder, full.is_some(), forget);
        let site = SiteId(self.names.sites.next_in_turn());
        // Sites keep texts.
        let is_pressed = matches!(full, Some(List::Sites | List::Texts));
        self.drop_site_if_spare(site, is_pressed, forget);
        let text = TextId(self.names.texts.next_in_turn());
        self.drop_text_if_spare(text, full == Some(List::Texts), forget);
        if full == Some(List::Pools) {
            let pool = PoolId(self.pools.next_in_turn());
            self.drop_pool_if_spare(pool, forget);
        }
    }

    fn drop_holder_if_spare(&mut self, id: HolderId, is_pressed: bool, forget: Forget) {
        let is_spare = self.holders.get_mut(id.0).is_some_and(|entry| {
            entry.tenure == Tenure::Passing
                && *entry.value.live_blocks.get_mut() == 0
                && (is_pressed || entry.is_stale(self.era))
        });
        let Some(holder) = is_spare.then(|| self.holders.remove(id.0)).flatten() else {
            return;
        };
        self.holder_ids.remove(&(holder.pool, holder.origin));
        forget(Id::Holder(id));
        self.pools.drop_user(holder.pool.0);
        self.let_go(holder.origin);
        let Origin { label, site, stack } = holder.origin;
        self.drop_site_if_spare(site, false, forget);
        self.drop_text_if_spare(label, false, forget);
        self.drop_text_if_spare(stack, false, forget);
    }

    fn drop_site_if_spare(&mut self, id: SiteId, is_pressed: bool, forget: Forget) {
        if (self.names.sites.get(id.0)).is_some_and(|site| is_spare(site, self.era, is_pressed))
            && let Some(site) = self.names.remove_site(id)
        {
            forget(Id::Site(id));
            for text in site.texts() {
                self.names.texts.drop_user(text.0);
                self.drop_text_if_spare(text, false, forget);
            }
        }
    }

    fn drop_text_if_spare(&mut self, id: TextId, is_pressed: bool, forget: Forget) {
        if (self.names.texts.get(id.0)).is_some_and(|text| is_spare(text, self.era, is_pressed)) {
            self.names.remove_text(id);
            forget(Id::Text(id));
        }
    }

    fn drop_pool_if_spare(&mut self, id: PoolId, forget: Forget) {
        let is_spare = self.pools.get(id.0).is_some_and(|entry| {
            let pool = &entry.value;
            pool.blocks.len() == 0
                && pool.watches.is_empty()
                && (entry.tenure == Tenure::Passing && entry.users == 0
                    || is_spare(entry, self.era, true))
        });
        let Some(pool) = is_spare.then(|| self.pools.remove(id.0)).flatten() else {
            return;
        };
        self.upkeep.pools_given_way += 1;
        self.pool_ids.remove(&pool.name);
        self.holders.remove(pool.unlabelled.0);
        forget(Id::Holder(pool.unlabelled));
        forget(Id::Pool(id));
        self.names.texts.drop_user(pool.name.0);
        self.drop_text_if_spare(pool.name, false, forget);
    }
}
