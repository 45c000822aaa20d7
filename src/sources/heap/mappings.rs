//! The anonymous mappings that were reported. Unlike a block, one can be given back in parts.

use std::collections::BTreeMap;
use std::ops::Range;

/// Each is known by its start, and keeps a `T`.
pub struct Mappings<T>(BTreeMap<usize, (usize, T)>);

impl<T: Copy> Mappings<T> {
    pub const fn new() -> Self {
        Self(BTreeMap::new())
    }

    /// Nothing may overlap it.
    pub fn insert(&mut self, range: Range<usize>, value: T) {
        self.0.insert(range.start, (range.end, value));
    }

    /// Removes the last mapping that overlaps `range`, whole.
    pub fn take_overlapping(&mut self, range: &Range<usize>) -> Option<(Range<usize>, T)> {
        let (&start, &(end, value)) = self.0.range(..range.end).next_back()?;
        (end > range.start && !range.is_empty()).then(|| {
            self.0.remove(&start);
            (start..end, value)
        })
    }

    pub fn length_at(&self, start: usize) -> Option<usize> {
        self.0.get(&start).map(|&(end, _)| end - start)
    }
}

/// What is left of `whole` on either side of `hole`.
pub fn remains(whole: &Range<usize>, hole: &Range<usize>) -> impl Iterator<Item = Range<usize>> {
    [whole.start..hole.start, hole.end..whole.end]
        .into_iter()
        .filter(|part| !part.is_empty())
}

/// Whether a mapping that is placed at `address` is a piece of GHC's own heap.
pub fn is_in_haskell_heap(address: usize) -> bool {
    (0x42_0000_0000..0x142_0000_0000).contains(&address)
}
