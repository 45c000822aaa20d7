//! Making texts, sites, pools and holders on first use.
//!
//! Each may take the id of one that gives way, of which `forget` is told.

use std::ffi::CStr;

use super::giving_way::{Forget, List};
use super::names::unbound;
use super::slots::Tenure;
use super::{HolderBalance, Ledger, Origin, Pool, Refusal};
use crate::model::{HolderId, PoolId, Site, SiteId, TextId, limits};

impl Ledger {
    /// The empty string is `TextId::NONE`. `text` ends at its first NUL.
    pub fn intern(
        &mut self,
        text: &[u8],
        tenure: Tenure,
        forget: Forget,
    ) -> Result<TextId, Refusal> {
        let text = CStr::from_bytes_until_nul(text).map_or(text, CStr::to_bytes);
        let id = match self.names.find(text) {
            _ if text.is_empty() => return Ok(TextId::NONE),
            Some(id) => id,
            None => {
                self.make_room(List::Texts, forget);
                self.names.limit_reached().map_or(Ok(()), Err)?;
                self.names.add_text(text, self.era)?
            }
        };
        let renewed = self.names.renew_text(id, tenure, self.era);
        renewed.map(|()| id).ok_or(Refusal::Limit("names"))
    }

    /// The site's texts were interned in the same call.
    pub fn intern_site(
        &mut self,
        site: Site,
        tenure: Tenure,
        forget: Forget,
    ) -> Result<SiteId, Refusal> {
        let id = match self.names.find_site(&site) {
            Some(id) => id,
            None => {
                self.make_room(List::Sites, forget);
                self.names.add_site(site, self.era)?
            }
        };
        let tenure = (self.names.sites.grant(tenure)).ok_or(Refusal::Limit("call sites"))?;
        self.names.sites.renew(id.0, tenure, self.era);
        Ok(id)
    }

    /// Also says whether the pool is new.
    #[cold]
    pub fn find_or_add_pool(
        &mut self,
        name: &[u8],
        tenure: Tenure,
        forget: Forget,
    ) -> Result<(PoolId, bool), Refusal> {
        let known = self.pool_named(name);
        if let Some(id) = known.filter(|id| self.pools.lasts(id.0)) {
            return Ok((id, false));
        }
        let tenure = self.pools.grant(tenure).ok_or(Refusal::Limit("pools"))?;
        let id = known.map_or_else(|| self.add_pool(name, forget), Ok)?;
        self.pools.renew(id.0, tenure, self.era);
        Ok((id, known.is_none()))
    }

    fn add_pool(&mut self, name: &[u8], forget: Forget) -> Result<PoolId, Refusal> {
        // Cutting the name short instead could merge two pools.
        if name.len() > limits::NAME_BYTES {
            return Err(Refusal::Limit("bytes in a pool's name"));
        }
        self.make_room(List::Pools, forget);
        if self.pools.is_full() {
            return Err(Refusal::Limit("pools"));
        }
        self.pools.reserve()?;
        self.pool_ids.try_reserve(1)?;
        self.holders.reserve()?;
        // Its name and first holder are beyond the limits, so a flood of labels cannot shut it out.
        let name =
            (self.names.find(name)).map_or_else(|| self.names.add_text(name, self.era), Ok)?;
        self.names.texts.add_user(name.0);
        let pool = Pool {
            name,
            // SAFETY: the pool is a user of the text.
            raw_name: unsafe { unbound(self.names.peek_raw(name).unwrap_or_default()) },
            ..Pool::default()
        };
        let id = PoolId(self.pools.add(pool, Tenure::Passing, self.era));
        self.pool_ids.insert(name, id);
        let holder = HolderBalance::empty(id, Origin::default());
        let unlabelled = HolderId(self.holders.add(holder, Tenure::Lasting, self.era));
        if let Some(pool) = self.pools.used(id.0) {
            pool.value.unlabelled = unlabelled;
        }
        Ok(id)
    }

    /// What a caller may keep for a pool.
    pub fn pool_handle(&self, id: PoolId) -> PoolId {
        PoolId(self.pools.handle(id.0))
    }

    pub fn unlabelled_holder(&self, pool: PoolId) -> HolderId {
        (self.pools.get(pool.0)).map_or(HolderId::NONE, |pool| pool.value.unlabelled)
    }

    /// `origin` has bare ids.
    pub fn holder(
        &mut self,
        pool: PoolId,
        origin: Origin,
        forget: Forget,
    ) -> Result<HolderId, Refusal> {
        let unlabelled = self
            .pools
            .get(pool.0)
            .ok_or(Refusal::Handle)?
            .value
            .unlabelled;
        match self.holder_ids.get(&(pool, origin)) {
            Some(&holder) => return Ok(holder),
            None if origin == Origin::default() => return Ok(unlabelled),
            None => {}
        }
        // First, so that none of them gives way for the holder.
        self.retain(origin);
        self.make_room(List::Holders, forget);
        let room = match self.holders.is_full() {
            true => Err(Refusal::Limit("combinations of pool, label and site")),
            false => (self.holders.reserve()).and_then(|()| Ok(self.holder_ids.try_reserve(1)?)),
        };
        room.inspect_err(|_| self.let_go(origin))?;
        self.pools.add_user(pool.0);
        let holder = HolderBalance::empty(pool, origin);
        let id = HolderId(self.holders.add(holder, Tenure::Passing, self.era));
        self.holder_ids.insert((pool, origin), id);
        Ok(id)
    }

    /// Whether `origin` has bare ids of names that last for good, and so need no retaining.
    pub fn lasts(&self, Origin { label, site, stack }: Origin) -> bool {
        let text_lasts = |id: TextId| id == TextId::NONE || self.names.texts.lasts(id.0);
        text_lasts(label)
            && text_lasts(stack)
            && (site == SiteId::NONE || self.names.sites.lasts(site.0))
    }

    /// Keeps the names of `origin`, which has bare ids, until [`Self::let_go`].
    pub fn retain(&mut self, origin: Origin) {
        self.names.texts.add_user(origin.label.0);
        self.names.texts.add_user(origin.stack.0);
        self.names.sites.add_user(origin.site.0);
    }

    pub fn let_go(&mut self, origin: Origin) {
        self.names.texts.drop_user(origin.label.0);
        self.names.texts.drop_user(origin.stack.0);
        self.names.sites.drop_user(origin.site.0);
    }
}
