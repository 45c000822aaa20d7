//! Each owner's own peak and history. An owner is what a report calls by one name: the holders of
//! a pool that share a label and a site, and differ only in their stacks.

use std::rc::Rc;

use accmon::internal::model::{HolderId, PoolId, TextId};
use rustc_hash::FxHashMap;

use super::growth::{History, HistoryStep, WorkStamp};
use super::replay::{Amount, slot};
use crate::read::Names;

/// An owner's history begins at this level, which doubles with each so many histories.
const HISTORY_FROM_BYTES: i64 = 64 << 10;
const HISTORIES_A_DOUBLING: usize = 1024;

/// A level, with what was evicted from it and has not been seen since.
#[derive(Default)]
pub struct Trend {
    pub live: Amount,
    pub away: Amount,
    pub history: Option<Box<History>>,
}

impl Trend {
    #[inline(always)]
    pub fn step(&self, bytes: i64) -> HistoryStep {
        HistoryStep {
            bytes,
            bytes_before: self.live.bytes.saturating_add(self.away.bytes),
            blocks_before: self.live.blocks.saturating_add(self.away.blocks),
        }
    }
}

#[derive(Default)]
pub struct Owner {
    pub trend: Trend,
    pub peak_bytes: i64,
    pub peak_time: u64,
    pub total_bytes: i64,
    pub members: u32,
    /// Only one that has stacks needs to be found by name.
    name: Option<Rc<str>>,
}

#[derive(Default)]
pub struct Owners {
    pub list: Vec<Owner>,
    /// By holder.
    numbers: Vec<u32>,
    by_name: FxHashMap<Rc<str>, u32>,
    vacant: Vec<u32>,
    histories: usize,
}

impl Owners {
    pub fn define(&mut self, names: &Names, id: HolderId, pool: PoolId) {
        let name = (names.holder(id).stack != TextId::NONE).then(|| {
            let holding = names.holding(id, 0, 0);
            Rc::from(format!("{:?}", (pool.0, holding.label, holding.site)))
        });
        let known = name
            .as_ref()
            .and_then(|name| self.by_name.get(name))
            .copied();
        let number = known.unwrap_or_else(|| {
            let number = self.vacant.pop().unwrap_or(self.list.len() as u32);
            self.by_name.extend(name.clone().map(|name| (name, number)));
            slot(&mut self.list, number as usize).name = name;
            number
        });
        self.list[number as usize].members += 1;
        *slot(&mut self.numbers, id.index()) = number;
    }

    pub fn forget(&mut self, id: HolderId) {
        let number = self.number(id);
        self.list[number].members -= 1;
        if self.list[number].members == 0 {
            let owner = std::mem::take(&mut self.list[number]);
            self.histories -= usize::from(owner.trend.history.is_some());
            if let Some(name) = owner.name {
                self.by_name.remove(&name);
            }
            self.vacant.push(number as u32);
        }
    }

    #[inline(always)]
    pub fn number(&self, id: HolderId) -> usize {
        self.numbers[id.index()] as usize
    }

    #[inline(always)]
    pub fn of(&mut self, id: HolderId) -> &mut Owner {
        let number = self.number(id);
        &mut self.list[number]
    }

    /// Adds an allocation to the owner's history, if it is large enough to have one.
    #[inline(always)]
    pub fn record(&mut self, id: HolderId, step: HistoryStep, now: impl Fn() -> WorkStamp) {
        let number = self.number(id);
        match &mut self.list[number].trend.history {
            Some(history) => history.add(step, now),
            none => {
                let least = HISTORY_FROM_BYTES << (self.histories / HISTORIES_A_DOUBLING).min(40);
                if step.bytes_before.saturating_add(step.bytes) >= least {
                    none.insert(Box::new(History::new(now()))).add(step, now);
                    self.histories += 1;
                }
            }
        }
    }
}
