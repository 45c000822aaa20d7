//! What led to each pool's highest level: where the last rise began, and which zones were open.

use accmon::internal::model::{HolderId, PoolId};

use super::replay::{Change, Moment, ReplayedPool, slot};
use super::zones::{OpenZones, Zone};
use crate::read::Names;

/// Of the zones that were open at one peak, the innermost are kept.
const MOST_ZONES: usize = 16;
const TROUGHS: [Moment; 2] = [Moment::EvenTrough, Moment::OddTrough];

#[derive(Default)]
pub struct Approach {
    /// Whose block made the peak.
    pub last_holder: HolderId,
    /// Which of `TROUGHS` came before the peak, and which was noted last.
    kept_trough: usize,
    latest_trough: usize,
    latest_low: i64,
    is_falling: bool,
    /// How many zones had begun by the peak.
    zones_begun: u64,
    /// Those that were open then and have ended since, with their serial numbers.
    ended_zones: Vec<(u64, Box<str>)>,
}

#[derive(Default)]
pub struct Peaks {
    pools: Vec<Approach>,
    zones_begun: u64,
}

impl Peaks {
    pub fn define_pool(&mut self, id: PoolId) {
        *slot(&mut self.pools, id.index()) = Approach::default();
    }

    /// Call it before each allocation in the pool.
    #[inline(always)]
    pub fn before_rise(&mut self, id: PoolId, pool: &mut ReplayedPool) {
        let approach = &mut self.pools[id.index()];
        if std::mem::take(&mut approach.is_falling) {
            let low = pool.level.now.bytes;
            // A dip that stays above the one before it is part of the same rise.
            if low <= std::mem::replace(&mut approach.latest_low, low) {
                self.note_trough(id, pool);
            }
        }
    }

    #[inline(always)]
    pub fn note_trough(&mut self, id: PoolId, pool: &mut ReplayedPool) {
        let approach = &mut self.pools[id.index()];
        approach.latest_trough = 1 - approach.kept_trough;
        pool.note(TROUGHS[approach.latest_trough]);
    }

    #[inline(always)]
    pub fn after_change(&mut self, change: Change) {
        self.pools[change.pool.index()].is_falling |= change.bytes < 0;
    }

    /// The pool is at its highest. `holder` is none if another process took it there.
    #[inline(always)]
    pub fn reached(&mut self, pool: PoolId, holder: HolderId, zones: &OpenZones) {
        let approach = &mut self.pools[pool.index()];
        (approach.last_holder, approach.kept_trough) = (holder, approach.latest_trough);
        (approach.zones_begun, self.zones_begun) = (zones.begun, zones.begun);
        approach.ended_zones.clear();
    }

    pub fn zone_ended(&mut self, names: &Names, zone: &Zone) {
        if zone.serial < self.zones_begun {
            for approach in &mut self.pools {
                if zone.serial < approach.zones_begun && approach.ended_zones.len() < MOST_ZONES {
                    approach
                        .ended_zones
                        .push((zone.serial, zone.name(names).into()));
                }
            }
        }
    }

    pub fn of(&self, pool: PoolId) -> &Approach {
        &self.pools[pool.index()]
    }
}

impl Approach {
    /// Where the rise to the peak began.
    pub fn trough(&self) -> Moment {
        TROUGHS[self.kept_trough]
    }

    /// Those that were open at the peak, outermost first. `unfinished` are those open at the end.
    pub fn zones<'a>(&'a self, names: &'a Names, unfinished: &[&'a Zone]) -> Vec<&'a str> {
        let open = &unfinished[..unfinished.partition_point(|zone| zone.serial < self.zones_begun)];
        let open = open
            .iter()
            .rev()
            .take(MOST_ZONES)
            .map(|zone| (zone.serial, zone.name(names)));
        let ended = self
            .ended_zones
            .iter()
            .map(|(serial, name)| (*serial, &**name));
        let mut zones: Vec<_> = open.chain(ended).collect();
        zones.sort_unstable();
        zones.into_iter().map(|(_, name)| name).collect()
    }
}
