//! Down-sampling that keeps spikes.
//!
//! A series is cut into buckets, and each bucket keeps its extremes and its last point. A bucket ends
//! after a share of the time or a share of the points, whichever comes first, so both a quiet hour
//! and a busy millisecond keep their shape. A short series is kept whole.

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Point<T> {
    pub time: u64,
    pub value: T,
}

#[derive(Clone, Copy)]
pub struct Bucket<T> {
    pub lowest: Point<T>,
    pub highest: Point<T>,
    pub last: Point<T>,
    begin: u64,
    count: u64,
}

impl<T: Copy + PartialEq> Bucket<T> {
    /// In order of time.
    pub fn points(&self) -> Vec<Point<T>> {
        let mut points = vec![self.lowest, self.highest, self.last];
        points.sort_by_key(|point| point.time);
        points.dedup();
        points
    }
}

pub struct Thinner<T> {
    most_ns: u64,
    most_points: u64,
    open: Option<Bucket<T>>,
}

impl<T: Copy + PartialOrd> Thinner<T> {
    /// Cuts `points` that span `duration_ns` into at most twice `shares` buckets.
    pub fn new(points: u64, duration_ns: u64, shares: u64) -> Self {
        Self {
            most_ns: duration_ns / shares,
            most_points: points.div_ceil(shares),
            open: None,
        }
    }

    pub fn keeps_every_point(&self) -> bool {
        self.most_points <= 1
    }

    /// The open bucket, if a point at `time` does not belong in it.
    #[inline(always)]
    pub fn close_before(&mut self, time: u64) -> Option<Bucket<T>> {
        (self.open)
            .take_if(|open| open.count >= self.most_points || time - open.begin > self.most_ns)
    }

    pub fn close(&mut self) -> Option<Bucket<T>> {
        self.open.take()
    }

    /// Says whether the point is now its bucket's highest.
    #[inline(always)]
    pub fn push(&mut self, time: u64, value: T) -> bool {
        let point = Point { time, value };
        let Some(open) = &mut self.open else {
            self.open = Some(Bucket {
                lowest: point,
                highest: point,
                last: point,
                begin: time,
                count: 1,
            });
            return true;
        };
        (open.last, open.count) = (point, open.count + 1);
        if value < open.lowest.value {
            open.lowest = point;
        }
        let is_highest = value > open.highest.value;
        if is_highest {
            open.highest = point;
        }
        is_highest
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_spike_and_one_dip_in_a_long_series_survive() {
        let mut thinner = Thinner::new(100_000, 100_000, 10);
        let mut kept = Vec::new();
        for time in 0..100_000 {
            kept.extend(thinner.close_before(time).iter().flat_map(Bucket::points));
            thinner.push(
                time,
                5 + 5 * i64::from(time == 31_337) - 5 * i64::from(time == 31_400),
            );
        }
        assert!(kept.len() <= 60);
        assert!(kept.is_sorted_by_key(|point| point.time));
        assert!(kept.contains(&Point {
            time: 31_337,
            value: 10
        }));
        assert!(kept.contains(&Point {
            time: 31_400,
            value: 0
        }));
    }
}
