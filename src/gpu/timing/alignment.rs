//! Placing a device's times on the host's clock, from cause and effect alone.
//!
//! Work cannot begin before it is submitted, nor end before a poll that found it unfinished or after
//! one that found it done. Each result thus bounds the host time of a recent event, the anchor, and
//! the estimate is kept at the tightest lower bound. It needs no stream or wait of its own.

/// The clocks are taken to drift apart by at most one part in this many.
const DRIFT: i64 = 5000;

/// Finished work. Times are in nanoseconds.
#[derive(Clone, Copy)]
pub struct Observation {
    /// From the anchor to its start, on the device's clock.
    pub offset: i64,
    pub duration: i64,
    /// The bounds on its start, on the host's clock.
    pub earliest: i64,
    pub latest: i64,
}

#[derive(Clone, Copy)]
pub struct Alignment {
    /// The anchor's time on the host's clock.
    pub anchor: i64,
    /// From the anchor to the last end seen.
    busy_for: i64,
}

impl Alignment {
    /// Refines `previous` with observations that share its anchor. `None` if there are none.
    pub fn fit(
        previous: Option<Self>,
        seen: impl Iterator<Item = Observation> + Clone,
    ) -> Option<Self> {
        let newest = seen.clone().map(|observation| observation.offset).max()?;
        let (mut lower, mut upper) = (i64::MIN, i64::MAX);
        let (mut first, mut busy_for) = (newest, i64::MIN);
        for observation in seen {
            let doubt = (newest - observation.offset + observation.duration) / DRIFT;
            lower = lower.max(observation.earliest - observation.offset - doubt);
            upper = upper.min(observation.latest - observation.offset + doubt);
            first = first.min(observation.offset);
            busy_for = busy_for.max(observation.offset + observation.duration);
        }
        let Some(previous) = previous else {
            return Some(Self {
                anchor: lower,
                busy_for,
            });
        };
        // Lower bounds only push the estimate later, so it must sink to follow a fast device clock.
        // It sinks no further than the device was idle, or work would seem to overlap.
        let sink = (newest / DRIFT).min(first - previous.busy_for).max(0);
        Some(Self {
            anchor: (previous.anchor - sink).min(upper).max(lower),
            busy_for: busy_for.max(previous.busy_for),
        })
    }

    /// The same alignment, anchored `offset` later.
    pub fn moved_by(self, offset: i64) -> Self {
        Self {
            anchor: self.anchor + offset,
            busy_for: self.busy_for - offset,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const US: i64 = 1000;
    const MS: i64 = 1000 * US;

    /// The worst error once settled, over an hour of one kernel in each `period`. `waited` is how
    /// long before its start each is known not to have begun.
    fn worst_error(ppm: i64, period: i64, duration: i64, waited: impl Fn(i64) -> i64) -> i64 {
        let (mut alignment, mut worst) = (None, 0);
        for round in 0..3_600_000 * MS / period {
            let start = round * period;
            let offset = period + period * ppm / 1_000_000;
            let observation = Observation {
                offset,
                duration,
                earliest: start - waited(round),
                latest: start + 2 * MS,
            };
            let fitted = Alignment::fit(alignment, [observation].into_iter()).unwrap();
            alignment = Some(fitted.moved_by(offset));
            if round > 10 {
                worst = worst.max((fitted.anchor + offset - start).abs());
            }
        }
        worst
    }

    #[test]
    fn an_hour_of_drift_either_way_leaves_only_the_launch_latency() {
        for ppm in [-100, 0, 100] {
            assert!(worst_error(ppm, 20 * MS, MS, |_| 5 * US) <= 6 * US, "{ppm}");
        }
    }

    #[test]
    fn work_that_waited_in_a_queue_is_placed_by_work_that_did_not() {
        let waited = |round| if round % 4 == 3 { 5 * US } else { 900 * MS };
        assert!(worst_error(50, 20 * MS, MS, waited) <= 20 * US);
    }

    #[test]
    fn a_device_that_is_never_idle_stays_within_a_poll() {
        for ppm in [-100, 100] {
            assert!(worst_error(ppm, 50 * MS, 50 * MS + 5 * US, |_| 2 * MS) <= 3 * MS);
        }
    }
}
