//! How large a pool would have had to be for no array that came back to have been evicted.
//!
//! That is the highest level if each return is added to every moment since its eviction. A moment
//! that a later one has caught up with can never be the highest again, so only a falling staircase
//! of moments is kept.

use std::collections::BTreeMap;

const MOST_MOMENTS: usize = 1 << 16;

#[derive(Default)]
pub struct Room {
    /// Each moment, with how far it is below the one before it.
    falls: BTreeMap<u64, i64>,
    pub highest: i64,
    latest: i64,
    moments: u64,
}

impl Room {
    /// Adds a moment with this level, and returns the number of the next.
    pub fn pass(&mut self, level: i64) -> u64 {
        let moment = self.moments;
        self.moments += 1;
        self.settle(moment, self.latest.saturating_sub(level));
        self.latest = level;
        if self.falls.len() > MOST_MOMENTS {
            self.drop_second();
        }
        self.moments
    }

    /// The bytes were away from the moment `since` until now.
    pub fn add(&mut self, since: u64, bytes: i64) {
        if let Some((&moment, &fall)) = self.falls.range(since..).next() {
            self.latest = self.latest.saturating_add(bytes);
            self.settle(moment, fall.saturating_sub(bytes));
        }
    }

    /// Gives the moment its fall, and removes those that it has caught up with.
    fn settle(&mut self, moment: u64, mut fall: i64) {
        while fall <= 0 {
            let Some((&before, &its_fall)) = self.falls.range(..moment).next_back() else {
                self.highest = self.highest.saturating_sub(fall);
                fall = 0;
                break;
            };
            self.falls.remove(&before);
            fall = fall.saturating_add(its_fall);
        }
        self.falls.insert(moment, fall);
    }

    /// Lets the third moment stand for the second too, which can only overstate the answer.
    fn drop_second(&mut self) {
        let early: Vec<_> = self
            .falls
            .iter()
            .skip(1)
            .take(3)
            .map(|(&at, &fall)| (at, fall))
            .collect();
        if let [(second, to_second), (third, to_third), (fourth, to_fourth)] = early[..] {
            self.falls.remove(&second);
            self.falls.extend([
                (third, to_second),
                (fourth, to_third.saturating_add(to_fourth)),
            ]);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::Room;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn it_is_the_highest_level_with_every_absence_filled_in(
            steps in prop::collection::vec((0..100_i64, 0..40_usize, 0..50_i64), 1..40)
        ) {
            let (mut room, mut levels) = (Room::default(), Vec::new());
            for (level, since, bytes) in steps {
                room.pass(level);
                levels.push(level);
                room.add(since as u64, bytes);
                levels.iter_mut().skip(since).for_each(|level| *level += bytes);
                prop_assert_eq!(Some(&room.highest), levels.iter().max());
            }
        }
    }
}
