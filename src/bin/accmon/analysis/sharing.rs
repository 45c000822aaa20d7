//! Blocks that a forked child shares with its parent. Each recording has them, and they count once.

use std::cell::Cell;
use std::rc::Rc;

use accmon::internal::model::{Address, Event, HolderId};
use rustc_hash::FxHashMap;

use super::replay::{Amount, Change};

/// A holder of one of the processes.
pub type Named = (usize, HolderId);

struct SharedBlock {
    bytes: i64,
    /// The process that allocated it.
    origin: usize,
    /// `None` until a second process has it.
    named: Cell<Option<Named>>,
    /// By its origin, or by a process that outlived that.
    is_freed: Cell<bool>,
}

/// By how much the sum over all processes overstates what one holder has.
#[derive(Default)]
pub struct Excess {
    /// The place of its pool among the joint pools.
    pub pool: usize,
    now: Amount,
    /// The amount before the first change that came after this many new peaks.
    saved: (u64, Amount),
    pub at_end: Amount,
}

impl Excess {
    /// `peaks` is how many new peaks the joint pool has had in all.
    pub fn at_highest(&self, peaks: u64) -> Amount {
        if self.saved.0 == peaks {
            self.saved.1
        } else {
            self.now
        }
    }

    fn add(&mut self, amount: Amount, peaks: u64) {
        self.saved = (peaks, self.at_highest(peaks));
        self.now += amount;
    }
}

#[derive(Default)]
struct Relative {
    parent: Option<usize>,
    has_children: bool,
    has_ended: bool,
    /// All the live blocks of a parent, and the inherited ones of a child.
    blocks: FxHashMap<(usize, Address), Rc<SharedBlock>>,
}

#[derive(Default)]
pub struct Sharing {
    /// Empty unless one process is another's parent.
    processes: Vec<Relative>,
    pub excess: FxHashMap<Named, Excess>,
}

/// Where a change happened.
#[derive(Clone, Copy)]
pub struct Place {
    pub process: usize,
    pub pool: usize,
    /// How many new peaks the joint pool has had.
    pub peaks: u64,
}

impl Sharing {
    pub fn among(parents: &[Option<usize>]) -> Self {
        let mut sharing = Self::default();
        if parents.iter().any(Option::is_some) {
            let relative = |&parent| Relative {
                parent,
                ..Relative::default()
            };
            sharing.processes = parents.iter().map(relative).collect();
            for &parent in parents.iter().flatten() {
                sharing.processes[parent].has_children = true;
            }
        }
        sharing
    }

    /// The part of the change that moves no memory, because another process has those blocks too.
    #[inline(always)]
    pub fn apply(
        &mut self,
        place: Place,
        event: &Event,
        change: Change,
        is_inherited: bool,
    ) -> i64 {
        if self.processes.is_empty() {
            return 0;
        }
        let blocks = &mut self.processes[place.process].blocks;
        match *event {
            Event::Alloc { address, .. } => self.admit(place, address, change, is_inherited),
            Event::Free { address, .. } | Event::Evict { address, .. } => {
                let block = blocks.remove(&(place.pool, address));
                -block.map_or(0, |block| self.free(place, block))
            }
            Event::Clear { .. } => {
                let cleared: Vec<_> = blocks
                    .extract_if(|&(pool, _), _| pool == place.pool)
                    .collect();
                -cleared
                    .into_iter()
                    .map(|(_, block)| self.free(place, block))
                    .sum::<i64>()
            }
            _ => 0,
        }
    }

    fn admit(&mut self, place: Place, address: Address, change: Change, is_inherited: bool) -> i64 {
        let (key, own) = ((place.pool, address), &self.processes[place.process]);
        if !is_inherited && !own.has_children {
            return 0;
        }
        let shared = own.parent.filter(|_| is_inherited).and_then(|parent| {
            // The parent may have let go of it since the fork, while a sibling still has it.
            let siblings = self
                .processes
                .iter()
                .filter(|other| other.parent == Some(parent));
            let kin = std::iter::once(&self.processes[parent]).chain(siblings);
            kin.filter_map(|other| other.blocks.get(&key))
                .find(|block| block.bytes == change.bytes)
        });
        let is_shared = shared.is_some();
        let block = shared.cloned().unwrap_or_else(|| {
            let origin = own.parent.filter(|_| is_inherited).unwrap_or(place.process);
            Rc::new(SharedBlock {
                bytes: change.bytes,
                origin,
                named: Cell::new(None),
                is_freed: Cell::new(false),
            })
        });
        if is_inherited {
            let named = block.named.get().unwrap_or((place.process, change.holder));
            block.named.set(Some(named));
            let excess = self.excess.entry(named).or_default();
            excess.pool = place.pool;
            if is_shared {
                excess.add(Amount::block(block.bytes), place.peaks);
            } else if block.origin != place.process {
                self.parent_let_go(&block);
            }
        }
        self.processes[place.process].blocks.insert(key, block);
        if is_shared { change.bytes } else { 0 }
    }

    /// Between the fork and the child's first record, the parent freed the block or ended with it.
    fn parent_let_go(&mut self, block: &SharedBlock) {
        match self.processes[block.origin].has_ended {
            true => self.disown(block),
            false => block.is_freed.set(true),
        }
    }

    /// One process that ended with the block is not to count it.
    fn disown(&mut self, block: &SharedBlock) {
        if let Some(excess) = block
            .named
            .get()
            .and_then(|named| self.excess.get_mut(&named))
        {
            excess.at_end += Amount::block(block.bytes);
        }
    }

    fn free(&mut self, place: Place, block: Rc<SharedBlock>) -> i64 {
        if place.process == block.origin || self.processes[block.origin].has_ended {
            block.is_freed.set(true);
        }
        self.let_go(block, place.peaks)
    }

    /// The block's bytes if another process still has it, else 0.
    fn let_go(&mut self, block: Rc<SharedBlock>, peaks: u64) -> i64 {
        let excess = block
            .named
            .get()
            .and_then(|named| self.excess.get_mut(&named));
        excess
            .filter(|_| Rc::strong_count(&block) > 1)
            .map_or(0, |excess| {
                excess.add(-Amount::block(block.bytes), peaks);
                block.bytes
            })
    }

    /// A process has ended. Gives each joint pool with bytes that live on in another process.
    pub fn end(&mut self, process: usize, peaks: impl Fn(usize) -> u64) -> Vec<(usize, i64)> {
        let Some(own) = self.processes.get_mut(process) else {
            return Vec::new();
        };
        own.has_ended = true;
        let mut living_on = FxHashMap::<usize, i64>::default();
        for ((pool, _), block) in std::mem::take(&mut own.blocks) {
            // It has leaked, once, if the last process to have it ends and none has freed it.
            if Rc::strong_count(&block) > 1 || block.is_freed.get() {
                self.disown(&block);
            }
            *living_on.entry(pool).or_default() += self.let_go(block, peaks(pool));
        }
        living_on.into_iter().collect()
    }
}
