//! Telling blocks that survived GHC's major collections from garbage that waited for a finalizer.
//!
//! A collection's *wake* lasts until its finalizers have had their turn. A block that goes in the
//! wake of the first major collection that it meets was garbage; one that outlasts a wake survived.

use std::num::NonZeroU32;

use accmon::internal::model::{Address, Event, HolderId, PoolId};
use rustc_hash::FxHashMap;

use crate::analysis::replay::{Amount, slot};
use crate::read::Names;

/// One collection is too few: the newest block of a healthy loop is in use during it.
const SURVIVALS_OF_A_KEPT_BLOCK: u64 = 2;
/// So many collections that freed a holder's blocks show that the program lets go of them.
const COLLECTIONS_OF_A_HABIT: u32 = 3;

fn add(sum: &mut Amount, amount: Amount, sign: i64) {
    sum.bytes = sum.bytes.saturating_add(amount.bytes.saturating_mul(sign));
    sum.blocks += amount.blocks * sign;
}

fn raise(most: &mut Amount, amount: Amount) {
    if amount.bytes > most.bytes {
        *most = amount;
    }
}

/// What became of a holder's blocks when GHC's runtime shut down.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct AtExit {
    /// Finalized only then, though major collections had found them in use.
    pub kept: Amount,
    /// Finalized only then, with too few collections to say whether the program had dropped them.
    pub untested: Amount,
    /// Live in the ledger only because GHC never ran their Haskell finalizers. These are among the
    /// kept, among the untested, or were dropped.
    pub still_live: Amount,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Phase {
    /// The latest major collection's finalizers have run.
    #[default]
    Calm,
    Wake,
    /// After its own last collection, the runtime finalizes everything, dead or not.
    Finalizing,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Clock {
    major_gcs: u64,
    phase: Phase,
}

impl Clock {
    fn generation(self) -> NonZeroU32 {
        NonZeroU32::MIN.saturating_add(self.major_gcs.try_into().unwrap_or(u32::MAX))
    }

    fn wakes_ended(self) -> u64 {
        self.major_gcs - u64::from(self.phase == Phase::Wake)
    }
}

/// The blocks of a holder, or of a whole pool.
#[derive(Clone, Copy, Default)]
pub(super) struct Lifetimes {
    /// The most that outlasted one collection's wake.
    pub most_survived: Amount,
    /// The most that went in one wake, at the first collection that it met.
    pub most_waited: Amount,
    /// The most that was known to be dead at once, with its Haskell finalizers yet to run.
    pub most_unreachable: Amount,
    /// The wakes in which something went.
    pub collections_that_freed: u32,
    /// All that went in a wake or at shutdown.
    pub finalized_bytes: i64,
    /// What was finalized at shutdown and had met no major collection.
    pub never_collected: Amount,
    at_exit: AtExit,
    /// When this was last brought up to date.
    clock: Clock,
    /// Live blocks from before and after that clock's latest collection.
    old: Amount,
    young: Amount,
    waited: Amount,
}

impl Lifetimes {
    /// Garbage that was seen to pile up. There may have been more.
    pub fn most_garbage(&self) -> Amount {
        std::cmp::max_by_key(self.most_waited, self.most_unreachable, |it| it.bytes)
    }

    fn catch_up(&mut self, now: Clock) {
        let then = std::mem::replace(&mut self.clock, now);
        if then.wakes_ended() < then.major_gcs && then.major_gcs <= now.wakes_ended() {
            raise(&mut self.most_survived, self.old);
        }
        if then.major_gcs < now.major_gcs {
            add(&mut self.old, std::mem::take(&mut self.young), 1);
            self.waited = Amount::default();
            if then.major_gcs < now.wakes_ended() {
                raise(&mut self.most_survived, self.old);
            }
        }
    }

    fn lose(&mut self, block: Amount, collections_met: u64) {
        let generation = if collections_met == 0 {
            &mut self.young
        } else {
            &mut self.old
        };
        add(generation, block, -1);
        match (self.clock.phase, collections_met) {
            (Phase::Calm, _) | (Phase::Wake, 0) => return,
            (Phase::Wake, 1) => {
                self.collections_that_freed += u32::from(self.waited.blocks == 0);
                add(&mut self.waited, block, 1);
                raise(&mut self.most_waited, self.waited);
            }
            (Phase::Wake, _) => {}
            (Phase::Finalizing, SURVIVALS_OF_A_KEPT_BLOCK..) => {
                add(&mut self.at_exit.kept, block, 1)
            }
            (Phase::Finalizing, _) => {
                add(&mut self.at_exit.untested, block, 1);
                add(
                    &mut self.never_collected,
                    block,
                    i64::from(collections_met == 0),
                );
            }
        }
        self.finalized_bytes = self.finalized_bytes.saturating_add(block.bytes);
    }
}

#[derive(Clone, Copy)]
struct AgedBlock {
    holder: HolderId,
    bytes: i64,
    /// Counts from 1 the major collections before it; `None` once it is known to be unreachable.
    /// It is narrow because a C heap has millions of these.
    born: Option<NonZeroU32>,
}

type AgedBlocks = FxHashMap<Address, AgedBlock>;

#[derive(Default)]
pub struct Survival {
    is_haskell: bool,
    is_exiting: bool,
    clock: Clock,
    /// By pool, and then by neighbourhood.
    blocks: Vec<Vec<AgedBlocks>>,
    holders: Histories,
    pools: Histories,
}

/// By id.
#[derive(Default)]
struct Histories(Vec<Option<Lifetimes>>);

impl Histories {
    fn get(&self, index: usize) -> Option<&Lifetimes> {
        self.0.get(index)?.as_ref()
    }

    #[inline(always)]
    fn as_of(&mut self, index: usize, now: Clock) -> &mut Lifetimes {
        let history = slot(&mut self.0, index).get_or_insert_default();
        if history.clock != now {
            history.catch_up(now);
        }
        history
    }

    fn remove(&mut self, index: usize) {
        self.0.get_mut(index).map(Option::take);
    }
}

impl Survival {
    #[inline(always)]
    pub fn is_haskell(&self) -> bool {
        self.is_haskell
    }

    /// Without the one that GHC makes as it shuts down.
    pub fn major_gcs(&self) -> u64 {
        self.clock.major_gcs
    }

    pub(super) fn apply(&mut self, names: &Names, event: &Event) {
        match *event {
            Event::MajorGc { .. } | Event::FinalizersRan {} | Event::HaskellExit {} => {
                self.tick(event)
            }
            _ if !self.is_haskell => {}
            Event::Alloc {
                holder,
                address,
                bytes,
                ..
            } => {
                self.admit(names.holder(holder).pool, address, holder, bytes as i64);
            }
            Event::Free {
                holder,
                address,
                bytes,
            }
            | Event::Evict {
                holder,
                address,
                bytes,
                ..
            } if holder != HolderId::NONE => {
                let pool = names.holder(holder).pool;
                match self.blocks_near(pool, address).remove(&address) {
                    Some(block) => self.release(pool, block),
                    // From a gap, or from before a fork: its age is unknown.
                    None if self.clock.phase == Phase::Finalizing => {
                        let [_, history] = self.histories(pool, holder);
                        add(
                            &mut history.at_exit.untested,
                            Amount {
                                bytes: bytes as i64,
                                blocks: 1,
                            },
                            1,
                        );
                    }
                    None => {}
                }
            }
            Event::Unreachable { pool, address } => self.condemn(pool, address),
            Event::Clear { pool } => self.forget(|it| it == pool),
            Event::Gap { .. } => self.forget(|_| true),
            Event::Holder { id, .. } => self.holders.remove(id.index()),
            Event::Pool { id, .. } => self.pools.remove(id.index()),
            _ => {}
        }
    }

    fn tick(&mut self, event: &Event) {
        self.is_haskell = true;
        match event {
            Event::MajorGc { .. } if self.is_exiting => self.clock.phase = Phase::Finalizing,
            Event::MajorGc { .. } => {
                self.clock.major_gcs += 1;
                self.clock.phase = Phase::Wake;
            }
            Event::HaskellExit {} => self.is_exiting = true,
            _ => self.clock.phase = Phase::Calm,
        }
    }

    #[inline(always)]
    fn histories(&mut self, pool: PoolId, holder: HolderId) -> [&mut Lifetimes; 2] {
        [
            self.pools.as_of(pool.index(), self.clock),
            self.holders.as_of(holder.index(), self.clock),
        ]
    }

    /// Blocks that come or go together are mostly neighbours, so neighbours share a map, which then
    /// stays in the processor's cache.
    #[inline(always)]
    fn blocks_near(&mut self, pool: PoolId, address: Address) -> &mut AgedBlocks {
        let maps = slot(&mut self.blocks, pool.index());
        slot(maps, (address.0 >> 19) as usize % 128)
    }

    fn admit(&mut self, pool: PoolId, address: Address, holder: HolderId, bytes: i64) {
        let block = AgedBlock {
            holder,
            bytes,
            born: Some(self.clock.generation()),
        };
        self.blocks_near(pool, address).insert(address, block);
        for history in self.histories(pool, holder) {
            add(&mut history.young, Amount { bytes, blocks: 1 }, 1);
        }
    }

    fn release(
        &mut self,
        pool: PoolId,
        AgedBlock {
            holder,
            bytes,
            born,
        }: AgedBlock,
    ) {
        let amount = Amount { bytes, blocks: 1 };
        for history in self.histories(pool, holder) {
            match born {
                Some(born) => history.lose(
                    amount,
                    (history.clock.generation().get() - born.get()).into(),
                ),
                None => add(&mut history.at_exit.still_live, amount, -1),
            }
        }
    }

    /// The block is judged now, and is still live until its Haskell finalizer frees it.
    fn condemn(&mut self, pool: PoolId, address: Address) {
        let Some(known) = self
            .blocks_near(pool, address)
            .get_mut(&address)
            .filter(|it| it.born.is_some())
        else {
            return;
        };
        let block = *known;
        known.born = None;
        self.release(pool, block);
        let amount = Amount {
            bytes: block.bytes,
            blocks: 1,
        };
        for history in self.histories(pool, block.holder) {
            add(&mut history.at_exit.still_live, amount, 1);
            if history.clock.phase != Phase::Finalizing {
                raise(&mut history.most_unreachable, history.at_exit.still_live);
            }
        }
    }

    /// Their blocks have gone, or may have, for no reason that a collection gave.
    fn forget(&mut self, is_affected: impl Fn(PoolId) -> bool) {
        for pool in (0..self.blocks.len())
            .map(PoolId::at)
            .filter(|&it| is_affected(it))
        {
            let maps = std::mem::take(&mut self.blocks[pool.index()]);
            for block in maps.into_iter().flat_map(FxHashMap::into_values) {
                for history in self.histories(pool, block.holder) {
                    (history.old, history.young, history.at_exit.still_live) = Default::default();
                }
            }
        }
    }

    fn finished(&self, mut history: Lifetimes) -> Lifetimes {
        history.catch_up(self.clock);
        history
    }

    pub(super) fn holders(&self) -> impl Iterator<Item = (HolderId, Lifetimes)> {
        let all = self.holders.0.iter().enumerate();
        all.filter_map(|(index, &history)| Some((HolderId::at(index), self.finished(history?))))
    }

    pub(super) fn pool(&self, pool: PoolId) -> Lifetimes {
        self.finished(self.pools.get(pool.index()).copied().unwrap_or_default())
    }

    /// Whether a finding or a gate may yet name this holder, though it holds nothing.
    pub fn needs(&self, holder: HolderId) -> bool {
        self.holders.get(holder.index()).is_some_and(|history| {
            let most = history
                .most_survived
                .bytes
                .max(history.most_garbage().bytes);
            most >= 1 << 20 || history.at_exit != AtExit::default()
        })
    }

    /// The holders whose live bytes at the end do not tell what they kept.
    pub fn at_exit(&self) -> impl Iterator<Item = (HolderId, AtExit)> {
        let judged = self.holders().map(|(id, history)| {
            let mut at_exit = history.at_exit;
            let is_the_usual_garbage = history.collections_that_freed >= COLLECTIONS_OF_A_HABIT
                && at_exit.kept.blocks == 0
                && at_exit.untested.bytes <= history.most_waited.bytes.saturating_mul(5) / 4;
            if is_the_usual_garbage {
                at_exit.untested = Amount::default();
            }
            (id, at_exit)
        });
        judged.filter(|(_, at_exit)| *at_exit != AtExit::default())
    }
}
