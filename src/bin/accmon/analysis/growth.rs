//! What grows steadily.
//!
//! The run is cut into 8 to 16 windows of equally many memory events, so that idle time and a
//! loaded machine change nothing. A level grows if its lows, or its highs, climb across them.

use accmon::internal::model::{HolderId, PoolId};

use super::replay::{Range, Replay};

const MOST_WINDOWS: usize = 16;

#[derive(Default)]
struct Window {
    pools: Vec<Range>,
    holders: Vec<Range>,
}

pub struct Trends {
    windows: Vec<Window>,
    width: u64,
    filled: u64,
}

impl Default for Trends {
    fn default() -> Self {
        Self {
            windows: Vec::new(),
            width: 2,
            filled: 0,
        }
    }
}

impl Trends {
    /// Call it after each change to a pool.
    #[inline(always)]
    pub fn step(&mut self, replay: &mut Replay) {
        self.filled += 1;
        if self.filled == self.width {
            self.close_window(replay);
        }
    }

    #[cold]
    fn close_window(&mut self, replay: &mut Replay) {
        self.filled = 0;
        self.windows.push(Window {
            pools: (replay.pools.iter_mut())
                .map(|pool| pool.level.take_range())
                .collect(),
            holders: (replay.holders.iter_mut())
                .map(|holder| holder.level.take_range())
                .collect(),
        });
        if self.windows.len() == MOST_WINDOWS {
            let join = |pair: &[Window]| Window {
                pools: joined(&pair[0].pools, &pair[1].pools),
                holders: joined(&pair[0].holders, &pair[1].holders),
            };
            self.windows = self.windows.chunks_exact(2).map(join).collect();
            self.width *= 2;
        }
    }

    pub fn pool_grows(&self, pool: PoolId) -> bool {
        self.grows(|window| at(&window.pools, pool.index()))
    }

    pub fn holder_grows(&self, holder: HolderId) -> bool {
        self.grows(|window| at(&window.holders, holder.index()))
    }

    fn grows(&self, range: impl Fn(&Window) -> Range) -> bool {
        let ranges = self.windows.iter().map(range);
        let (lows, highs): (Vec<_>, Vec<_>) = ranges.map(|range| (range.low, range.high)).unzip();
        lows.len() >= MOST_WINDOWS / 2 && (climbs(&lows) || climbs(&highs))
    }
}

/// What was not defined yet held nothing.
fn at(ranges: &[Range], index: usize) -> Range {
    ranges.get(index).copied().unwrap_or_default()
}

fn joined(earlier: &[Range], later: &[Range]) -> Vec<Range> {
    let join = |(index, later): (usize, &Range)| Range {
        low: later.low.min(at(earlier, index).low),
        high: later.high.max(at(earlier, index).high),
    };
    later.iter().enumerate().map(join).collect()
}

/// The top must come in the last third, which leaves room for freeing everything before exit.
fn climbs(levels: &[i64]) -> bool {
    let highest = levels.iter().max().copied().unwrap_or(0);
    let top = levels
        .iter()
        .position(|&level| level == highest)
        .unwrap_or(0);
    let steps = || levels[..=top].windows(2);
    let rises = steps().filter(|step| step[1] > step[0]).count();
    let falls = steps().filter(|step| step[1] < step[0]).count();
    // A cache that is nearly full still creeps upwards, but ever more slowly.
    let keeps_pace = || highest - levels[top / 2] >= (levels[top / 2] - levels[1]) / 4;
    3 * (top + 1) >= 2 * levels.len() && rises >= 5.max(top / 2) && falls <= 1 && keeps_pace()
}

#[cfg(test)]
mod tests {
    use super::climbs;

    #[test]
    fn only_a_sustained_rise_climbs() {
        assert!(climbs(&[0, 1, 2, 3, 4, 5, 6, 7]));
        assert!(climbs(&[0, 10, 20, 18, 40, 50, 60, 70, 30, 0]));
        assert!(!climbs(&[5; 8]));
        assert!(!climbs(&[0, 1, 2, 3, 4, 5, 4, 3, 2, 1, 0, 0]));
        assert!(!climbs(&[0, 0, 0, 0, 0, 0, 9, 9]));
        assert!(!climbs(&[0, 50, 80, 95, 97, 98, 99, 100]));
        assert!(!climbs(&[0, 9, 1, 9, 2, 9, 3, 9, 4, 10]));
    }
}
