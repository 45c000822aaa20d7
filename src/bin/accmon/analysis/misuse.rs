//! Which blocks a bad free or a double allocation was about.

use std::collections::VecDeque;

use accmon::internal::model::{Address, Anomaly, CallSite, Event, HolderId, PoolId};
use serde_derive::Serialize;

use super::blocks::LiveBlocks;
use crate::read::Names;

const MOST_KINDS: usize = 100;
const RECENT_FREES: usize = 1 << 16;
/// A search looks at every block, so only so many can be afforded.
const MOST_VISITS: usize = 50_000_000;

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Mistake {
    /// An allocation at the address of a live block.
    Overwritten,
    FreedInAnotherPool,
    FreedByInnerPointer,
    FreedTwice,
    FreedAfterEviction,
    /// A free of an address that nothing is known of.
    NeverAllocated,
}

/// A block, by names of its own, since its holder's id may be given to another.
#[derive(Serialize)]
pub struct MisusedBlock {
    pub pool: String,
    pub label: String,
    site: Option<OwnedSite>,
    pub bytes: u64,
}

#[derive(PartialEq, Serialize)]
struct OwnedSite {
    file: String,
    line: u32,
    function: String,
}

/// The first of `count` mistakes of one kind, with blocks of the same names.
#[derive(Serialize)]
pub struct Misuse {
    pub kind: Mistake,
    pub count: u64,
    pub time_ns: u64,
    pub process: u32,
    /// The pool that the call named.
    pub pool: Option<String>,
    pub address: String,
    /// How far inside the block the address was.
    pub offset: u64,
    pub block: Option<MisusedBlock>,
    /// The block that overwrote it.
    pub new_block: Option<MisusedBlock>,
}

impl MisusedBlock {
    fn new(names: &Names, holder: HolderId, bytes: u64) -> Self {
        let holding = names.holding(holder, 0, 0);
        let site = holding.site.map(|site| OwnedSite {
            file: site.file.into(),
            line: site.line,
            function: site.function.into(),
        });
        let pool = names.pool(names.holder(holder).pool).into();
        Self {
            pool,
            label: holding.label.into(),
            site,
            bytes,
        }
    }

    pub fn site(&self) -> Option<CallSite<'_>> {
        self.site.as_ref().map(|site| CallSite {
            file: &site.file,
            line: site.line,
            function: &site.function,
        })
    }

    fn name(&self) -> (&str, &str, Option<CallSite<'_>>) {
        (&self.pool, &self.label, self.site())
    }
}

impl Misuse {
    fn is_like(&self, other: &Self) -> bool {
        let same = |a: &Option<MisusedBlock>, b: &Option<MisusedBlock>| {
            a.as_ref().map(MisusedBlock::name) == b.as_ref().map(MisusedBlock::name)
        };
        (self.kind, &self.pool) == (other.kind, &other.pool)
            && same(&self.block, &other.block)
            && same(&self.new_block, &other.new_block)
    }
}

#[derive(Clone, Copy)]
struct Departure {
    holder: HolderId,
    address: Address,
    bytes: u64,
    was_evicted: bool,
}

/// Explains the mistakes of one process.
pub struct Misuses {
    pub list: Vec<Misuse>,
    process: u32,
    recent: VecDeque<Departure>,
    /// A double allocation whose new block has yet to come.
    pending: Option<Misuse>,
    visits: usize,
}

impl Misuses {
    pub fn of_process(process: u32) -> Self {
        Self {
            list: Vec::new(),
            process,
            recent: VecDeque::new(),
            pending: None,
            visits: 0,
        }
    }

    #[inline(always)]
    pub fn apply(&mut self, names: &Names, time: u64, event: &Event, live: &LiveBlocks) {
        match *event {
            Event::Free {
                holder,
                address,
                bytes,
            } => self.depart(Departure {
                holder,
                address,
                bytes,
                was_evicted: false,
            }),
            Event::Evict {
                holder,
                address,
                bytes,
                ..
            } if holder != HolderId::NONE => {
                self.depart(Departure {
                    holder,
                    address,
                    bytes,
                    was_evicted: true,
                });
            }
            // In every version, the free of the old block comes just before the anomaly.
            Event::Anomaly {
                kind: Anomaly::DoubleAlloc,
                count: 1,
            } => {
                self.pending = self.recent.back().map(|old| Misuse {
                    block: Some(MisusedBlock::new(names, old.holder, old.bytes)),
                    ..self.misuse(
                        names,
                        Mistake::Overwritten,
                        time,
                        names.holder(old.holder).pool,
                        old.address,
                    )
                });
            }
            Event::Alloc { holder, bytes, .. } if self.pending.is_some() => {
                if let Some(misuse) = self.pending.take() {
                    self.add(Misuse {
                        new_block: Some(MisusedBlock::new(names, holder, bytes)),
                        ..misuse
                    });
                }
            }
            Event::Misuse {
                kind: Anomaly::UnmatchedFree,
                pool,
                address,
                ..
            } if self.visits < MOST_VISITS => {
                self.explain_free(names, time, pool, address, live);
            }
            Event::IdleHolder { .. } | Event::Gap { .. } => self.recent.clear(),
            _ => {}
        }
    }

    #[inline(always)]
    fn depart(&mut self, block: Departure) {
        if self.recent.len() == RECENT_FREES {
            self.recent.pop_front();
        }
        self.recent.push_back(block);
    }

    fn misuse(
        &self,
        names: &Names,
        kind: Mistake,
        time: u64,
        pool: PoolId,
        address: Address,
    ) -> Misuse {
        Misuse {
            kind,
            count: 1,
            time_ns: time,
            process: self.process,
            pool: match pool {
                PoolId::NONE => names.latest_text.as_deref().map(String::from),
                pool => Some(names.pool(pool).into()),
            },
            address: format!("{:#x}", address.0),
            offset: 0,
            block: None,
            new_block: None,
        }
    }

    #[cold]
    fn explain_free(
        &mut self,
        names: &Names,
        time: u64,
        pool: PoolId,
        address: Address,
        live: &LiveBlocks,
    ) {
        self.visits += live.count() + self.recent.len() + 1000;
        let is_same = |block: &&Departure| {
            block.address == address && names.holder(block.holder).pool == pool
        };
        let gone = self.recent.iter().rev().find(is_same).map(|block| {
            let kind = if block.was_evicted {
                Mistake::FreedAfterEviction
            } else {
                Mistake::FreedTwice
            };
            (kind, 0, block.holder, block.bytes)
        });
        let elsewhere = || {
            live.at(address)
                .map(|block| (Mistake::FreedInAnotherPool, 0, block.holder, block.bytes))
        };
        let inside = || {
            let (offset, block) = live.around(pool, address)?;
            Some((
                Mistake::FreedByInnerPointer,
                offset,
                block.holder,
                block.bytes,
            ))
        };
        self.add(match gone.or_else(elsewhere).or_else(inside) {
            Some((kind, offset, holder, bytes)) => Misuse {
                offset,
                block: Some(MisusedBlock::new(names, holder, bytes)),
                ..self.misuse(names, kind, time, pool, address)
            },
            None => self.misuse(names, Mistake::NeverAllocated, time, pool, address),
        });
    }

    fn add(&mut self, misuse: Misuse) {
        let has_room = self.list.len() < MOST_KINDS;
        match self
            .list
            .iter_mut()
            .find(|earlier| earlier.is_like(&misuse))
        {
            Some(earlier) => earlier.count += 1,
            None if has_room => self.list.push(misuse),
            None => {}
        }
    }
}
