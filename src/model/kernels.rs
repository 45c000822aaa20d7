//! The times of one kernel, in bounded memory.

use hdrhistogram::Histogram;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct KernelStats<'a> {
    pub name: &'a str,
    /// Launches that were timed; the times below are theirs.
    pub count: u64,
    /// The launches that those stand for: more than `count` if only one in N is timed.
    pub launches: u64,
    pub total_ns: u64,
    pub p50_ns: u64,
    pub p99_ns: u64,
    pub max_ns: u64,
}

/// Counts, the total and the maximum are exact; percentiles are within 1%.
pub struct KernelTimes {
    launches: u64,
    total_ns: u64,
    min_ns: u64,
    max_ns: u64,
    histogram: Histogram<u64>,
}

impl KernelTimes {
    /// An hour. Longer times share the last bucket, which keeps the histogram at 36 KiB.
    const LONGEST_NS: u64 = 3_600_000_000_000;

    pub fn new() -> Option<Self> {
        Some(Self {
            launches: 0,
            total_ns: 0,
            min_ns: u64::MAX,
            max_ns: 0,
            histogram: Histogram::new_with_max(Self::LONGEST_NS, 2).ok()?,
        })
    }

    pub fn add(&mut self, duration_ns: u64, weight: u32) {
        self.launches = self.launches.saturating_add(weight.into());
        self.total_ns = self.total_ns.saturating_add(duration_ns);
        self.min_ns = self.min_ns.min(duration_ns);
        self.max_ns = self.max_ns.max(duration_ns);
        self.histogram.saturating_record(duration_ns);
    }

    pub fn stats<'a>(&self, name: &'a str) -> KernelStats<'a> {
        let quantile = |quantile| {
            let bucket = self.histogram.value_at_quantile(quantile);
            let middle = self.histogram.median_equivalent(bucket);
            middle.max(self.min_ns).min(self.max_ns)
        };
        KernelStats {
            name,
            count: self.histogram.len(),
            launches: self.launches,
            total_ns: self.total_ns,
            p50_ns: quantile(0.5),
            p99_ns: quantile(0.99),
            max_ns: self.max_ns,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_within_one_percent_and_the_rest_is_exact() {
        let mut times = KernelTimes::new().unwrap();
        (1..=1000).for_each(|step| times.add(step * 1000, 4));
        let stats = times.stats("k");
        assert_eq!((stats.count, stats.launches), (1000, 4000));
        assert_eq!((stats.total_ns, stats.max_ns), (500_500_000, 1_000_000));
        assert!(stats.p50_ns.abs_diff(500_000) < 5_000);
        assert!(stats.p99_ns.abs_diff(990_000) < 9_900);
    }
}
