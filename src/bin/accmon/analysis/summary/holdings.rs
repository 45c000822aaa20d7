//! Lists of who held what, merged by name.

use std::cmp::Reverse;
use std::ops::Deref;

use accmon::internal::model::{CallSite, HolderId, Holding};
use serde::Serializer;
use serde_derive::Serialize;

use crate::analysis::Analysis;
use crate::analysis::replay::Amount;
use crate::read::Names;
use crate::read::symbols::Stack;

/// What a report calls a holder.
#[derive(Clone, Copy, Serialize)]
pub struct OwnerName<'a> {
    pub label: &'a str,
    pub site: Option<CallSite<'a>>,
    /// Of the stacks that share this name, the one that holds most.
    #[serde(skip_serializing_if = "Option::is_none", serialize_with = "frames")]
    pub stack: Option<&'static Stack>,
}

fn frames<S: Serializer>(stack: &Option<&Stack>, to: S) -> Result<S::Ok, S::Error> {
    to.collect_seq(stack.iter().flat_map(|stack| &stack.frames))
}

impl<'a> OwnerName<'a> {
    pub fn of(names: &'a Names, id: HolderId) -> Self {
        let Holding { label, site, .. } = names.holding(id, 0, 0);
        let stack = Some(names.stack(id)).filter(|stack| !stack.frames.is_empty());
        Self { label, site, stack }
    }

    pub fn key(&self) -> (&'a str, Option<CallSite<'a>>) {
        (self.label, self.site)
    }
}

#[derive(Clone, Copy, Serialize)]
pub struct HolderShare<'a> {
    #[serde(flatten)]
    pub owner: OwnerName<'a>,
    pub bytes: i64,
    pub blocks: i64,
}

impl<'a> Deref for HolderShare<'a> {
    type Target = OwnerName<'a>;

    fn deref(&self) -> &Self::Target {
        &self.owner
    }
}

impl<'a> HolderShare<'a> {
    pub fn holding(&self) -> Holding<'a> {
        Holding {
            label: self.label,
            site: self.site,
            bytes: self.bytes,
            blocks: self.blocks,
        }
    }
}

pub fn total(shares: &[HolderShare]) -> i64 {
    shares
        .iter()
        .fold(0, |sum, share| sum.saturating_add(share.bytes))
}

/// One for each name that has anything, largest first.
pub fn merged<'a>(shares: impl IntoIterator<Item = HolderShare<'a>>) -> Vec<HolderShare<'a>> {
    let mut shares: Vec<_> = shares.into_iter().collect();
    shares.sort_unstable_by_key(|share| (share.key(), Reverse(share.bytes)));
    shares.dedup_by(|next, kept| {
        let is_same = next.key() == kept.key();
        if is_same {
            kept.bytes = kept.bytes.saturating_add(next.bytes);
            kept.blocks = kept.blocks.saturating_add(next.blocks);
        }
        is_same
    });
    shares.retain(|share| share.bytes != 0 || share.blocks != 0);
    shares.sort_by_key(|share| Reverse(share.bytes));
    shares
}

impl Analysis {
    pub(super) fn names(&self, process: usize) -> &Names {
        &self.recordings[process].outcome.names
    }

    pub(super) fn share(
        &self,
        process: usize,
        id: HolderId,
        Amount { bytes, blocks }: Amount,
    ) -> HolderShare<'_> {
        HolderShare {
            owner: OwnerName::of(self.names(process), id),
            bytes,
            blocks,
        }
    }
}
