//! Drafting a summary without keeping it, to find out how many holders it has room to name.

use super::digest::Digest;
use super::draft::{Draft, SIZE_CLASSES};

pub struct Trial {
    draft: Draft,
    /// The bytes written for the holders of each size class, and then for everything else.
    costs: [usize; SIZE_CLASSES + 1],
    total: usize,
    has_left_out_more: bool,
}

impl Trial {
    pub fn new(digest: &Digest, smallest_named: usize) -> Option<Self> {
        Some(Self {
            draft: Draft::new(digest, smallest_named)?,
            costs: [0; SIZE_CLASSES + 1],
            total: 0,
            has_left_out_more: false,
        })
    }

    /// Takes at most `steps`. At the end it gives the smallest size class to name within `budget`.
    pub fn advance(
        &mut self,
        digest: &Digest,
        budget: usize,
        steps: usize,
    ) -> Option<Option<usize>> {
        for _ in 0..steps {
            if self.draft.is_finished() && self.has_left_out_more {
                // Names that were charged to a holder which is now left out may be others' too.
                *self = Self::new(digest, self.draft.smallest_named)?;
            } else if self.draft.is_finished() {
                return Some(Some(self.draft.smallest_named));
            }
            let class = self.draft.step(digest)?;
            let cost = self.draft.discard();
            self.costs[class] += cost;
            self.total += cost;
            while self.total > budget && self.draft.smallest_named < SIZE_CLASSES {
                self.total -= self.costs[self.draft.smallest_named];
                self.draft.smallest_named += 1;
                self.has_left_out_more = true;
            }
        }
        Some(None)
    }
}
