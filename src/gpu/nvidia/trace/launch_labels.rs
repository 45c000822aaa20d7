//! The labels of recent launches and copies, by the correlation id that their records will have.

use std::sync::OnceLock;

use portable_atomic::{AtomicU64, Ordering};

use crate::model::TextId;

/// Work that is collected more than this many CUDA calls after its launch has no label.
const CALLS: usize = 1 << 20;
/// Memory is taken this many calls at a time, as they are made.
const PIECE: usize = 1 << 12;

/// The prefixes of the driver's functions that put work on a stream.
pub(super) const LAUNCHING: [&str; 4] = ["cuLaunch", "cuGraphLaunch", "cuMemcpy", "cuMemset"];

/// A ring, which a launch writes without a lock. An entry has the id above the label.
pub(super) struct LaunchLabels([OnceLock<Vec<AtomicU64>>; CALLS / PIECE]);

impl LaunchLabels {
    pub const fn new() -> Self {
        Self([const { OnceLock::new() }; CALLS / PIECE])
    }

    pub fn note(&self, correlation: u32, label: TextId) {
        let place = correlation as usize % CALLS;
        let piece = &self.0[place / PIECE];
        if label == TextId::NONE && piece.get().is_none() {
            return;
        }
        let piece = piece.get_or_init(|| {
            let mut entries = Vec::new();
            if entries.try_reserve_exact(PIECE).is_ok() {
                entries.resize_with(PIECE, AtomicU64::default);
            }
            entries
        });
        if let Some(entry) = piece.get(place % PIECE) {
            entry.store(
                u64::from(correlation) << 32 | u64::from(label.0),
                Ordering::Release,
            );
        }
    }

    pub fn of(&self, correlation: u32) -> TextId {
        let place = correlation as usize % CALLS;
        let entry = (self.0[place / PIECE].get()).and_then(|piece| piece.get(place % PIECE));
        (entry.map(|entry| entry.load(Ordering::Acquire)))
            .filter(|entry| entry >> 32 == u64::from(correlation))
            .map_or(TextId::NONE, |entry| TextId(entry as u32))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_that_has_been_overwritten_has_no_label_rather_than_a_wrong_one() {
        let labels = LaunchLabels::new();
        let later = 7 + CALLS as u32;
        labels.note(7, TextId(1));
        assert_eq!([7, 8, later].map(|call| labels.of(call).0), [1, 0, 0]);
        labels.note(later, TextId(2));
        assert_eq!([7, later].map(|call| labels.of(call).0), [0, 2]);
    }
}
