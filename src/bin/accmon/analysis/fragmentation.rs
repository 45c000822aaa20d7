//! Whether a pool ran out because its free memory was in pieces.

use serde_derive::Serialize;

#[derive(Clone, Copy, Serialize)]
pub struct Fragmentation {
    /// The address space that the pool's blocks lie in.
    pub arena_bytes: u64,
    pub free_bytes: u64,
    pub holes: u64,
    pub largest_hole_bytes: u64,
}

/// What is known of a pool's size, besides its addresses.
pub struct Bounds {
    pub driver_bytes: Option<u64>,
    pub peak_bytes: u64,
    /// All that the pool has ever allocated.
    pub total_bytes: u64,
}

/// `blocks` are the address and size of each live block. `None` unless they show that enough was
/// free, and no hole was large enough.
pub fn diagnose(
    mut blocks: Vec<(u64, u64)>,
    wanted: u64,
    bounds: &Bounds,
) -> Option<Fragmentation> {
    blocks.sort_unstable();
    let live = blocks
        .iter()
        .try_fold(0_u64, |sum, block| sum.checked_add(block.1))?;
    // Blocks that overlap have handles, not addresses.
    let gap = |pair: &[(u64, u64)]| pair[1].0.checked_sub(pair[0].0.checked_add(pair[0].1)?);
    let mut holes: Vec<u64> = blocks.windows(2).map(gap).collect::<Option<_>>()?;
    holes.retain(|&hole| hole > 0);
    holes.sort_unstable();

    // The widest gaps may lie between separate arenas, where the pool has no memory.
    let mut free: u64 = holes.iter().sum();
    let most_free = bounds
        .driver_bytes
        .map(|driver| driver.saturating_sub(live));
    while let Some(&widest) = holes.last()
        && most_free.map_or(widest > bounds.peak_bytes, |most| free > most)
    {
        free -= widest;
        holes.pop();
    }
    let outside = match most_free {
        Some(most) => most - free,
        // With no figure from the driver, only space that blocks once had is known to be the pool's.
        None if free > bounds.total_bytes.saturating_sub(live) || free / 4 > bounds.peak_bytes => {
            return None;
        }
        None => 0,
    };
    let largest = holes.last().copied()?.max(outside);
    (largest < wanted && free + outside >= wanted).then(|| Fragmentation {
        arena_bytes: live.saturating_add(free + outside),
        free_bytes: free + outside,
        holes: holes.len() as u64 + u64::from(outside > 0),
        largest_hole_bytes: largest,
    })
}
