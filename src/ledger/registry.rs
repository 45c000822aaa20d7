//! Finding pools and holders, and making them on first use.

use super::names::reserve;
use super::{Blocks, Holder, Ledger, MOST_LIVE_BYTES, Origin, Pool, Refusal};
use crate::model::{HolderId, PoolId, limits};
use crate::os::c_text::CText;

#[inline(always)]
fn guess_key(pool: PoolId, origin: Origin) -> u64 {
    u64::from(pool.0) << 48
        | u64::from(origin.site.0) << 24
        | u64::from(origin.label.0 ^ origin.stack.0.rotate_left(12))
}

impl Ledger {
    /// The pool called `name`, if the same buffer named it on a recent call.
    #[inline(always)]
    pub fn recall_pool(&mut self, name: CText) -> Option<PoolId> {
        let guess = PoolId(*self.pool_guesses.at(name));
        let pool = self.pools.get(guess.index())?;
        name.equals(pool.raw_name).then_some(guess)
    }

    #[inline(always)]
    pub fn find_pool(&mut self, name: CText) -> Option<PoolId> {
        self.recall_pool(name).or_else(|| self.search_pool(name))
    }

    #[inline(never)]
    fn search_pool(&mut self, name: CText) -> Option<PoolId> {
        let text = self.names.find(name.prefix(limits::NAME_BYTES + 1))?;
        let pool = *self.pool_ids.get(&text)?;
        *self.pool_guesses.at(name) = pool.0;
        Some(pool)
    }

    #[cold]
    pub fn find_or_add_pool(&mut self, name: &[u8]) -> Result<PoolId, Refusal> {
        let text = self.names.find(name);
        if let Some(&pool) = text.and_then(|text| self.pool_ids.get(&text)) {
            return Ok(pool);
        }
        // Cutting the name short instead could merge two pools.
        if name.len() > limits::NAME_BYTES {
            return Err(Refusal::Limit("bytes in a pool's name"));
        }
        if self.pools.len() >= limits::POOLS {
            return Err(Refusal::Limit("pools"));
        }
        reserve(&mut self.pools, &mut self.pool_ids)?;
        let name = text.map_or_else(|| self.names.define(name), Ok)?;
        let id = PoolId::at(self.pools.len());
        let unlabelled = self.add_holder(id, Origin::default())?;
        self.pool_ids.insert(name, id);
        self.pools.push(Pool {
            name,
            raw_name: self.names.raw(name),
            blocks: Blocks::new(),
            live_bytes: 0,
            peak_bytes: 0,
            total_bytes: 0,
            alarm: MOST_LIVE_BYTES,
            unlabelled,
            is_estimated: false,
            evictions: 0,
            evicted_bytes: 0,
            watches: Vec::new(),
        });
        Ok(id)
    }

    #[inline(always)]
    pub fn unlabelled_holder(&self, pool: PoolId) -> HolderId {
        (self.pools.get(pool.index())).map_or(HolderId::NONE, |pool| pool.unlabelled)
    }

    /// The holder for `origin`, if it was used recently.
    #[inline(always)]
    pub fn recall_holder(&mut self, id: PoolId, origin: Origin) -> Option<HolderId> {
        if origin == Origin::default() {
            return Some(self.pools.get(id.index())?.unlabelled);
        }
        let guess = HolderId(*self.holder_guesses.of(guess_key(id, origin)));
        let holder = self.holders.get(guess.index())?;
        (holder.pool == id && holder.origin == origin).then_some(guess)
    }

    #[inline(always)]
    pub fn holder(&mut self, id: PoolId, origin: Origin) -> Result<HolderId, Refusal> {
        self.recall_holder(id, origin)
            .map_or_else(|| self.search_holder(id, origin), Ok)
    }

    #[inline(never)]
    fn search_holder(&mut self, pool: PoolId, origin: Origin) -> Result<HolderId, Refusal> {
        let holder = match self.holder_ids.get(&(pool, origin)) {
            Some(&holder) => holder,
            None if !self.has_pool(pool) || !self.knows(origin) => return Err(Refusal::Handle),
            None if self.holders.len() >= limits::HOLDERS => {
                return Err(Refusal::Limit("combinations of pool, label and site"));
            }
            None => self.add_holder(pool, origin)?,
        };
        *self.holder_guesses.of(guess_key(pool, origin)) = holder.0;
        Ok(holder)
    }

    pub fn knows(&self, origin: Origin) -> bool {
        origin.label.0.max(origin.stack.0) as usize <= self.names.text_count()
            && origin.site.0 as usize <= self.names.sites().len()
    }

    fn add_holder(&mut self, pool: PoolId, origin: Origin) -> Result<HolderId, Refusal> {
        reserve(&mut self.holders, &mut self.holder_ids)?;
        let id = HolderId::at(self.holders.len());
        self.holders.push(Holder {
            pool,
            origin,
            live_bytes: 0,
            live_blocks: 0,
        });
        self.holder_ids.insert((pool, origin), id);
        Ok(id)
    }
}
