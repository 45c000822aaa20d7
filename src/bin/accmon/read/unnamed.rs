//! The blocks of holders that a summary had no room to name, as later records free them.

use accmon::internal::model::{Address, Event, HolderId, PoolId};
use rustc_hash::FxHashSet;

/// Holders here have the file's ids, and pools the reader's.
#[derive(Default)]
pub struct UnnamedBlocks {
    /// The pool of the unnamed holders from each id on, in order of id.
    runs: Vec<(u32, PoolId)>,
    named: FxHashSet<HolderId>,
    /// A holder that was not named may have blocks from after the gap as well.
    since_gap: FxHashSet<(HolderId, Address)>,
}

impl UnnamedBlocks {
    pub fn add_run(&mut self, first: u32, pool: PoolId) {
        self.runs.push((first, pool));
    }

    #[inline(always)]
    pub fn may_exist(&self) -> bool {
        !self.runs.is_empty()
    }

    /// If the event takes one of them away, returns its pool.
    pub fn follow(&mut self, event: &Event) -> Option<PoolId> {
        match *event {
            Event::Held { holder, .. } => _ = self.named.insert(holder),
            Event::Alloc {
                holder, address, ..
            } if !self.named.contains(&holder) => {
                self.since_gap.insert((holder, address));
            }
            Event::Free {
                holder, address, ..
            }
            | Event::Evict {
                holder, address, ..
            } if !self.named.contains(&holder) && !self.since_gap.remove(&(holder, address)) => {
                let later_runs = self.runs.partition_point(|&(first, _)| first <= holder.0);
                return Some(self.runs[later_runs.checked_sub(1)?].1);
            }
            _ => {}
        }
        None
    }
}
