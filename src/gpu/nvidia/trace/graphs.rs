//! Telling graphs, and their launches, apart.
//!
//! A graph is known by CUPTI's id, never by its handle, which the driver reuses. Ids have only been
//! seen to rise, and then nothing is remembered. But nothing promises it, so a graph whose id may
//! have been used before gets a number of its own, which is forgotten when the graph is.

use rustc_hash::FxHashMap;

use crate::os::memory::try_push;

/// Above every id.
const FIRST_OWN_NUMBER: u64 = 1 << 32;
const MOST_REMEMBERED: usize = 1 << 18;
/// A destroyed graph may still be running.
const GRACE_NS: u64 = 2_000_000_000;

struct Reuse {
    number: u64,
    /// The call that made it, which comes before its launches and after its predecessor's.
    made_by: u64,
    context: u32,
    destroyed_at: Option<u64>,
}

#[derive(Default)]
pub(super) struct Graphs {
    latest_call: u64,
    highest_id: u32,
    numbers_given: u64,
    /// By id, oldest first.
    reuses: FxHashMap<u32, Vec<Reuse>>,
    remembered: usize,
}

impl Graphs {
    /// Widens a correlation id, which wraps after hours of busy launching.
    pub fn call(&mut self, correlation: u32) -> u64 {
        let ahead = correlation.wrapping_sub(self.latest_call as u32) as i32;
        let call =
            (self.latest_call.checked_add_signed(ahead.into())).unwrap_or(correlation.into());
        self.latest_call = self.latest_call.max(call);
        call
    }

    /// `None` if there is no room to tell the graph from an earlier one.
    pub fn made(&mut self, id: u32, correlation: u32, context: u32, now: u64) -> Option<()> {
        let made_by = self.call(correlation);
        let is_new = id > self.highest_id;
        self.destroyed(id, now);
        if is_new {
            return Some(());
        }
        if self.remembered >= MOST_REMEMBERED {
            return None;
        }
        self.reuses.try_reserve(1).ok()?;
        let reuse = Reuse {
            number: FIRST_OWN_NUMBER + self.numbers_given,
            made_by,
            context,
            destroyed_at: None,
        };
        try_push(self.reuses.entry(id).or_default(), reuse)?;
        self.numbers_given += 1;
        self.remembered += 1;
        Some(())
    }

    pub fn destroyed(&mut self, id: u32, now: u64) {
        self.highest_id = self.highest_id.max(id);
        if let Some(newest) = self.reuses.get_mut(&id).and_then(|all| all.last_mut()) {
            newest.destroyed_at.get_or_insert(now);
        }
    }

    pub fn context_destroyed(&mut self, context: u32, now: u64) {
        let all = self.reuses.values_mut().flatten();
        for reuse in all.filter(|reuse| reuse.context == context) {
            reuse.destroyed_at.get_or_insert(now);
        }
    }

    /// The number of the graph that had `id` at the time of `launch`.
    pub fn number(&mut self, id: u32, launch: u64) -> u64 {
        self.highest_id = self.highest_id.max(id);
        let reuses = self.reuses.get(&id).map_or(&[][..], Vec::as_slice);
        let earlier = reuses.partition_point(|reuse| reuse.made_by < launch);
        (reuses[..earlier].last()).map_or(id.into(), |reuse| reuse.number)
    }

    /// Every record older than `settled` has arrived.
    pub fn forget_destroyed(&mut self, settled: u64) {
        let is_needed = |reuse: &Reuse| reuse.destroyed_at.is_none_or(|at| at + GRACE_NS > settled);
        self.reuses.retain(|_, reuses| {
            reuses.retain(is_needed);
            !reuses.is_empty()
        });
        self.remembered = self.reuses.values().map(Vec::len).sum();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rising_ids_need_no_memory() {
        let mut graphs = Graphs::default();
        for id in 1..1000 {
            graphs.made(id, 2 * id, 1, 0).unwrap();
            assert_eq!(graphs.number(id, (2 * id + 1).into()), u64::from(id));
        }
        assert_eq!(graphs.reuses.capacity(), 0);
    }

    #[test]
    fn what_is_remembered_dies_with_the_graph_or_its_context() {
        let mut graphs = Graphs::default();
        for (id, context) in [(9, 1), (1, 1), (1, 1), (2, 1), (3, 2), (4, 3)] {
            graphs.made(id, 1, context, 0).unwrap();
        }
        graphs.destroyed(1, 0);
        graphs.destroyed(2, 0);
        graphs.context_destroyed(2, 0);
        graphs.forget_destroyed(GRACE_NS - 1);
        assert_eq!(graphs.remembered, 5);
        graphs.forget_destroyed(GRACE_NS);
        assert_eq!(graphs.reuses.keys().collect::<Vec<_>>(), [&4]);
        assert_eq!(graphs.remembered, 1);
    }

    #[test]
    fn launches_stay_distinct_and_ordered_when_correlation_ids_wrap() {
        let mut graphs = Graphs::default();
        for call in (1..40u64).map(|step| step * 1_000_000_007) {
            assert_eq!(graphs.call(call as u32), call);
            assert_eq!(graphs.call((call - 500) as u32), call - 500);
        }
    }
}
