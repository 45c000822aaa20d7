//! Listing every holder as it was at one moment, in steps between which hooks run on.
//!
//! A paused census has an era of its own. So a holder's first change since then is noticed, and
//! the holder is listed just before it.

use portable_atomic::Ordering::Relaxed;

use super::names::unbound;
use super::slots::Tenure;
use super::{Ledger, Origin, saturated};
use crate::model::text::UNLABELLED;
use crate::model::{CallSite, HolderId, Holding, PoolId, PoolSnapshot, TextId};

/// Holders or texts dealt with in one hold of the lock.
const STEP: usize = 256;

/// Keeps texts from giving way until [`Ledger::take_back`] has had them.
#[derive(Default)]
pub struct Loan {
    texts: Vec<TextId>,
    /// Texts are made to last for good instead, as far as the limits allow.
    is_for_good: bool,
}

impl Loan {
    pub fn for_good() -> Self {
        Self {
            texts: Vec::new(),
            is_for_good: true,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.texts.is_empty()
    }
}

/// Its strings are good while its loan is.
pub struct Census {
    /// By id. A vacant id has no pool.
    pools: Vec<Option<PoolSnapshot<'static>>>,
    holdings: Vec<(PoolId, Holding<'static>)>,
    pub loan: Loan,
    /// Holders from this id on have yet to be visited.
    next: u32,
    last: u32,
}

impl Census {
    pub fn is_complete(&self) -> bool {
        self.next > self.last
    }

    /// The pools, with their holders unranked. It needs no lock. `None` means no memory.
    pub fn take_pools(&mut self) -> Option<Vec<PoolSnapshot<'static>>> {
        for (pool, holding) in std::mem::take(&mut self.holdings) {
            let pool = self.pools.get_mut(pool.index())?.as_mut()?;
            crate::os::memory::try_push(&mut pool.holders, holding)?;
        }
        let mut pools = Vec::new();
        pools.try_reserve_exact(self.pools.len()).ok()?;
        pools.extend(self.pools.drain(..).flatten());
        Some(pools)
    }
}

impl Ledger {
    /// The text, which is good until the loan is taken back. If the loan has no room to note it,
    /// it is kept for ever.
    pub fn lend(&mut self, id: TextId, loan: &mut Loan) -> &'static str {
        if loan.is_for_good && self.names.texts.grant(Tenure::Leased) == Some(Tenure::Lasting) {
            self.names.renew_text(id, Tenure::Leased, self.era);
        }
        if !self.names.lasts(id) {
            self.names.texts.add_user(id.0);
            crate::os::memory::try_push(&mut loan.texts, id);
        }
        // SAFETY: the text lasts, or has the loan as a user.
        unsafe { unbound(self.names.peek(id)) }
    }

    /// Takes back one step's worth.
    ///
    /// # Safety
    /// Nothing that was lent under `loan` is used again.
    pub unsafe fn take_back(&mut self, loan: &mut Loan) {
        let kept = loan.texts.len().saturating_sub(STEP);
        (loan.texts.drain(kept..)).for_each(|text| self.names.texts.drop_user(text.0));
    }

    /// A holder as it is now, unless it holds nothing.
    pub fn lend_holding(
        &mut self,
        id: HolderId,
        loan: &mut Loan,
    ) -> Option<(PoolId, Holding<'static>)> {
        let holder = &self.holders.get(id.0)?.value;
        let blocks = Some(holder.live_blocks.load(Relaxed)).filter(|&blocks| blocks > 0)?;
        let (pool, Origin { label, site, .. }) = (holder.pool, holder.origin);
        let holding = Holding {
            bytes: saturated(holder.live_bytes.load(Relaxed)),
            blocks: saturated(blocks),
            label: match label {
                TextId::NONE => UNLABELLED,
                label => self.lend(label, loan),
            },
            site: self.names.site(site).map(|site| CallSite {
                file: self.lend(site.file, loan),
                line: site.line,
                function: self.lend(site.function, loan),
            }),
        };
        Some((pool, holding))
    }

    pub fn lend_totals(&mut self, id: PoolId, loan: &mut Loan) -> Option<PoolSnapshot<'static>> {
        let name = self.lend(self.pools.get(id.0)?.value.name, loan);
        Some(self.pools.get(id.0)?.value.totals(name))
    }

    /// Takes the pools' totals now. `None` means no memory.
    pub fn begin_census(&mut self, with_holders: bool, loan: Loan) -> Option<Census> {
        let holders = usize::from(with_holders) * self.holders.occupied();
        let mut census = Census {
            pools: Vec::new(),
            holdings: Vec::new(),
            loan,
            next: 1,
            last: u32::from(with_holders) * self.holders.highest(),
        };
        // With all the room there already, a hook that lists a holder needs no memory.
        let pools = self.pools.highest();
        census.pools.try_reserve_exact(pools as usize).ok()?;
        census.holdings.try_reserve_exact(holders).ok()?;
        (census
            .loan
            .texts
            .try_reserve_exact(3 * holders + pools as usize))
        .ok()?;
        for pool in (1..=pools).map(PoolId) {
            let totals = self.lend_totals(pool, &mut census.loan);
            census.pools.push(totals);
        }
        Some(census)
    }

    /// Lists some more holders. The ledger has not changed since the census began.
    pub fn continue_census(&mut self, census: &mut Census) {
        self.visit(census, None);
    }

    fn visit(&mut self, census: &mut Census, listed_already: Option<u32>) {
        let ids = (census.next..=census.last).take(STEP);
        census.next += STEP as u32;
        for id in ids {
            let era = self.holders.get(id).map(|it| it.used_in.load(Relaxed));
            if era != listed_already {
                let holding = self.lend_holding(HolderId(id), &mut census.loan);
                census.holdings.extend(holding);
            }
        }
    }

    /// Only one census can be paused at a time.
    pub fn can_pause_census(&self) -> bool {
        self.census.is_none()
    }

    /// From now on the ledger may change; [`Self::resume_census`] does the rest.
    pub fn pause_census(&mut self, census: Census) {
        self.era = self.era.wrapping_add(1);
        self.census = Some(census);
    }

    /// Takes one step, and gives the census once it is complete.
    pub fn resume_census(&mut self) -> Option<Census> {
        let mut census = self.census.take()?;
        self.visit(&mut census, Some(self.era));
        self.census = Some(census);
        self.census.take_if(|census| census.is_complete())
    }

    /// For a forked child, in which its thread is gone.
    pub fn abandon_census(&mut self) {
        std::mem::forget(self.census.take());
    }

    /// Before a holder's first change in this era.
    pub(super) fn count_before_change(&mut self, id: HolderId) {
        if let Some(mut census) = self.census.take() {
            if id.0 >= census.next {
                let holding = self.lend_holding(id, &mut census.loan);
                census.holdings.extend(holding);
            }
            self.census = Some(census);
        }
    }
}
