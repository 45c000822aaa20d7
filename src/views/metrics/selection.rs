//! Which pools get series of their own, so that ever-new pools cannot flood a Prometheus server.

use std::cmp::Reverse;

use crate::model::PoolSnapshot;

const MOST_POOLS: usize = 1000;
const MOST_EMPTY_POOLS: usize = 100;

/// Reorders the pools, and returns those to list and the rest.
pub(super) fn split<'a, 'b>(
    pools: &'b mut [PoolSnapshot<'a>],
) -> (&'b [PoolSnapshot<'a>], &'b [PoolSnapshot<'a>]) {
    let is_empty = |pool: &PoolSnapshot| pool.live_blocks == 0;
    pools.sort_unstable_by_key(|pool| {
        (
            is_empty(pool),
            Reverse(pool.live_bytes),
            Reverse(pool.peak_bytes),
            pool.name,
        )
    });
    let holding = pools.partition_point(|pool| !is_empty(pool));
    pools.split_at(pools.len().min(holding + MOST_EMPTY_POOLS).min(MOST_POOLS))
}
