//! Durations by name, for kernels and for zones.

use std::cmp::Reverse;

use accmon::internal::model::{KernelStats, KernelTimes, limits};
use rustc_hash::FxHashMap;

#[derive(Default)]
pub struct Timings {
    by_name: FxHashMap<Box<str>, KernelTimes>,
    /// Durations that are left out because the table was full.
    pub omitted: u64,
}

impl Timings {
    pub fn add(&mut self, name: &str, duration_ns: u64, weight: u32) {
        if let Some(times) = self.by_name.get_mut(name) {
            times.add(duration_ns, weight);
        } else if self.by_name.len() < limits::KERNELS
            && let Some(mut times) = KernelTimes::new()
        {
            times.add(duration_ns, weight);
            self.by_name.insert(name.into(), times);
        } else {
            self.omitted += 1;
        }
    }

    /// Most time first.
    pub fn stats(&self) -> Vec<KernelStats<'_>> {
        let mut rows: Vec<_> = (self.by_name.iter())
            .map(|(name, times)| times.stats(name))
            .collect();
        rows.sort_unstable_by_key(|row| (Reverse(row.total_ns), row.name));
        rows
    }
}
