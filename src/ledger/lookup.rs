//! Finding pools, labels and holders that exist. Nothing here changes more than a guess, fails or
//! panics, so many threads can do it at once.

use portable_atomic::Ordering::Relaxed;

use super::{Ledger, Origin};
use crate::model::{HolderId, PoolId, TextId, limits};
use crate::os::c_text::CText;

/// Remembers which id a key, such as a string's address, led to last time. Keys collide and callers
/// reuse buffers, so a hit is a guess that must be checked; but checking is cheaper than searching.
struct GuessTable<const SIZE: usize = 256>([u32; SIZE]);

impl<const SIZE: usize> GuessTable<SIZE> {
    #[inline(always)]
    fn of(&mut self, key: u64) -> &mut u32 {
        &mut self.0[(key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - SIZE.ilog2())) as usize]
    }
}

pub struct Guesses {
    pools: GuessTable,
    texts: GuessTable,
    /// Each stack makes a holder.
    holders: GuessTable<2048>,
}

impl Guesses {
    pub const fn new() -> Self {
        Self {
            pools: GuessTable([0; 256]),
            texts: GuessTable([0; 256]),
            holders: GuessTable([0; 2048]),
        }
    }
}

impl Ledger {
    #[inline(always)]
    pub fn find_pool(&self, guesses: &mut Guesses, name: CText) -> Option<PoolId> {
        let guess = guesses.pools.of(name.address() as u64);
        match self.pools.get(*guess).map(|pool| &pool.value) {
            Some(pool) if pool.literal.load(Relaxed) == name.address() => Some(PoolId(*guess)),
            _ => self.search_pool(guess, name),
        }
    }

    #[inline(never)]
    fn search_pool(&self, guess: &mut u32, name: CText) -> Option<PoolId> {
        if !(self.pools.get(*guess)).is_some_and(|pool| name.equals(pool.value.raw_name)) {
            *guess = self.pool_named(name.prefix(limits::NAME_BYTES + 1))?.0;
        }
        let literal = &self.pools.get(*guess)?.value.literal;
        if literal.load(Relaxed) == 0 && name.is_literal() {
            literal.store(name.address(), Relaxed);
        }
        Some(PoolId(*guess))
    }

    pub(super) fn pool_named(&self, name: &[u8]) -> Option<PoolId> {
        self.pool_ids.get(&self.names.find(name)?).copied()
    }

    /// The bare id of a pool's handle, unless it was never given out or has given way.
    #[inline(always)]
    pub fn resolve_pool(&self, handle: PoolId) -> Option<PoolId> {
        match self.pools.get(handle.0) {
            Some(_) => Some(handle),
            None => self.pools.resolve(handle.0).map(PoolId),
        }
    }

    #[inline(always)]
    pub fn find_text(&self, guesses: &mut Guesses, text: CText) -> Option<TextId> {
        let guess = guesses.texts.of(text.address() as u64);
        match self.names.peek_raw(TextId(*guess)) {
            Some(known) if text.equals(known) => Some(TextId(*guess)),
            _ => self.search_text(guess, text),
        }
    }

    #[inline(never)]
    fn search_text(&self, guess: &mut u32, text: CText) -> Option<TextId> {
        let id = match text.prefix(limits::NAME_BYTES + 1) {
            [] => TextId::NONE,
            text => self.names.find(text)?,
        };
        *guess = id.0;
        Some(id)
    }

    /// `origin` may hold handles.
    #[inline(always)]
    pub fn find_holder(
        &self,
        guesses: &mut Guesses,
        pool: PoolId,
        origin: Origin,
    ) -> Option<HolderId> {
        if origin == Origin::default() {
            return Some(self.pools.get(pool.0)?.value.unlabelled);
        }
        let key = u64::from(pool.0 << 18 ^ origin.site.0) << 32
            | u64::from(origin.label.0 ^ origin.stack.0 << 14);
        let guess = guesses.holders.of(key);
        match self.holders.get(*guess).map(|holder| &holder.value) {
            Some(holder) if holder.pool == pool && holder.origin == origin => {
                Some(HolderId(*guess))
            }
            _ => self.search_holder(guess, pool, origin),
        }
    }

    #[inline(never)]
    fn search_holder(&self, guess: &mut u32, pool: PoolId, origin: Origin) -> Option<HolderId> {
        let holder = *self.holder_ids.get(&(pool, self.resolve(origin)?))?;
        *guess = holder.0;
        Some(holder)
    }

    /// `origin` with bare ids, if all of its handles are good.
    pub fn resolve(&self, origin: Origin) -> Option<Origin> {
        Some(Origin {
            label: self.names.resolve_label(origin.label)?,
            site: self.names.resolve_site(origin.site)?,
            stack: self.names.resolve_label(origin.stack)?,
        })
    }
}
