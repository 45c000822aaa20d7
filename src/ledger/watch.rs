//! Scopes and watermarks: questions about one pool that are answered as it grows.

use super::{Ledger, MOST_LIVE_BYTES, Pool, Refusal};
use crate::model::{PoolId, limits};

/// Names a watch for good: the pool is in the low bits, and the rest is never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WatchId(pub u64);

const POOL_BITS: u32 = 16;

impl WatchId {
    fn pool(self) -> PoolId {
        PoolId(self.0 as u32 & ((1 << POOL_BITS) - 1))
    }
}

/// A pool's activity since a scope began.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Usage {
    pub peak_bytes: i64,
    pub total_bytes: i64,
    pub net_bytes: i64,
}

#[derive(Clone, Copy)]
pub enum Watch {
    Scope {
        live: u64,
        total: u64,
        peak: u64,
    },
    /// `signal` is the runtime's to interpret.
    Watermark {
        level: u64,
        armed: bool,
        signal: i32,
    },
}

impl Pool {
    /// Hooks compare with one number, however many watches there are.
    fn set_alarm(&mut self) {
        let levels = self.watches.iter().map(|(_, watch)| match *watch {
            Watch::Scope { peak, .. } => peak,
            Watch::Watermark { level, armed, .. } if armed => level,
            Watch::Watermark { .. } => MOST_LIVE_BYTES,
        });
        self.alarm = levels.fold(MOST_LIVE_BYTES, u64::min);
    }

    pub(super) fn lowest_watermark(&self) -> u64 {
        let levels = self.watches.iter().filter_map(|(_, watch)| match *watch {
            Watch::Watermark { level, armed, .. } => armed.then_some(level),
            Watch::Scope { .. } => None,
        });
        levels.fold(MOST_LIVE_BYTES, u64::min)
    }

    /// Brings the watches up to date with an allocation that left `live_bytes` in the pool.
    pub(super) fn reached(&mut self, live_bytes: u64, mut fire: impl FnMut(i32)) {
        for (_, watch) in &mut self.watches {
            match watch {
                Watch::Scope { peak, .. } => *peak = live_bytes.max(*peak),
                Watch::Watermark {
                    level,
                    armed,
                    signal,
                } => {
                    if *armed && live_bytes > *level {
                        *armed = false;
                        fire(*signal);
                    }
                }
            }
        }
        self.set_alarm();
    }
}

impl Ledger {
    fn watch(&mut self, id: PoolId, make: impl Fn(&Pool) -> Watch) -> Result<WatchId, Refusal> {
        let pool = &mut self.pools.get_mut(id.0).ok_or(Refusal::Handle)?.value;
        if self.open_watches >= limits::WATCHES {
            return Err(Refusal::Limit("open scopes and watermarks"));
        }
        pool.watches.try_reserve(1)?;
        self.open_watches += 1;
        self.watches_made += 1;
        let watch = WatchId(self.watches_made << POOL_BITS | u64::from(id.0));
        pool.watches.push((watch, make(pool)));
        pool.set_alarm();
        Ok(watch)
    }

    fn find_watch(&mut self, id: WatchId) -> Option<(&mut Pool, usize)> {
        let pool = self.pool_mut(id.pool()).ok()?;
        let index = pool.watches.iter().rposition(|(known, _)| *known == id)?;
        Some((pool, index))
    }

    /// Removes the watch if `conclude` accepts it.
    fn unwatch<T>(
        &mut self,
        id: WatchId,
        conclude: impl Fn(&Pool, Watch) -> Option<T>,
    ) -> Option<T> {
        let (pool, index) = self.find_watch(id)?;
        let result = conclude(pool, pool.watches[index].1)?;
        pool.watches.remove(index);
        pool.set_alarm();
        self.open_watches -= 1;
        Some(result)
    }

    pub fn begin_scope(&mut self, pool: PoolId) -> Result<WatchId, Refusal> {
        self.watch(pool, |pool| Watch::Scope {
            live: pool.live_bytes,
            total: pool.total_bytes,
            peak: pool.live_bytes,
        })
    }

    pub fn end_scope(&mut self, id: WatchId) -> Option<Usage> {
        self.unwatch(id, |pool, watch| match watch {
            Watch::Scope { live, total, peak } => Some(Usage {
                peak_bytes: (peak - live) as i64,
                total_bytes: super::saturated(pool.total_bytes - total),
                net_bytes: pool.live_bytes as i64 - live as i64,
            }),
            Watch::Watermark { .. } => None,
        })
    }

    pub fn add_watermark(
        &mut self,
        pool: PoolId,
        level: u64,
        signal: i32,
    ) -> Result<WatchId, Refusal> {
        self.watch(pool, |_| Watch::Watermark {
            level,
            armed: true,
            signal,
        })
    }

    /// Returns its signal.
    pub fn arm_watermark(&mut self, id: WatchId) -> Option<i32> {
        let (pool, index) = self.find_watch(id)?;
        let Watch::Watermark { armed, signal, .. } = &mut pool.watches[index].1 else {
            return None;
        };
        *armed = true;
        let signal = *signal;
        pool.set_alarm();
        Some(signal)
    }

    /// Returns its signal.
    pub fn remove_watermark(&mut self, id: WatchId) -> Option<i32> {
        self.unwatch(id, |_, watch| match watch {
            Watch::Watermark { signal, .. } => Some(signal),
            Watch::Scope { .. } => None,
        })
    }

    pub fn watermark_signals(&self) -> impl Iterator<Item = i32> {
        let watches = self.pools.iter().flat_map(|(_, pool)| &pool.watches);
        watches.filter_map(|(_, watch)| match *watch {
            Watch::Watermark { signal, .. } => Some(signal),
            Watch::Scope { .. } => None,
        })
    }

    /// Brings the watches up to date after an allocation that raised the alarm.
    #[cold]
    pub fn answer_alarm(&mut self, pool: PoolId, fire: impl FnMut(i32)) {
        if let Ok(pool) = self.pool_mut(pool) {
            pool.reached(pool.live_bytes, fire);
        }
    }
}
