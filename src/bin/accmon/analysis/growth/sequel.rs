//! What followed a climb. A leak rises for as long as the program works; a load, a warm-up or a
//! cache is followed by real work on a level.

use super::climb::Climb;
use super::history::{History, Stretch};
use super::work::{Flow, Scope, WorkStamp};

/// Blocks of this size are real work, whatever came before them.
const SUBSTANTIAL_BYTES: f64 = (512 << 10) as f64;
/// Less time than this may be the scheduler's doing.
const NOTICEABLE_NS: f64 = 50e6;
/// And so may fewer pauses than this.
const FEWEST_PAUSES: u64 = 6;

pub fn has_stopped(history: &History, climb: &Climb, end: &WorkStamp) -> bool {
    let stretches = history.stretches();
    let (first, top) = (&stretches[climb.first], &stretches[climb.last]);
    let sequel = Sequel {
        climb,
        during: &stretches[climb.first..=climb.last],
        after: &stretches[climb.last + 1..],
        climb_ns: top.end.time.saturating_sub(first.begin_ns) as f64,
        rest_ns: end.time.saturating_sub(top.end.time) as f64,
        first,
        top,
        end,
    };
    sequel.begins_again()
        || sequel.is_mostly_later()
        || match climb.scope {
            Some(scope) => sequel.works_on(scope) || sequel.moves_on(),
            None => sequel.uses_what_was_loaded(),
        }
}

struct Sequel<'a> {
    climb: &'a Climb,
    during: &'a [Stretch],
    after: &'a [Stretch],
    first: &'a Stretch,
    top: &'a Stretch,
    end: &'a WorkStamp,
    climb_ns: f64,
    rest_ns: f64,
}

impl Sequel<'_> {
    fn allocated_later(&self, scope: Scope) -> Flow {
        (self.end.work(scope).allocated).since(&self.top.end.work(scope).allocated)
    }

    /// Whether the climb's length in time is the program's own doing.
    fn was_paced(&self) -> bool {
        self.climb_ns > NOTICEABLE_NS
            && self.top.end.pauses - self.first.end.pauses >= FEWEST_PAUSES
    }

    /// What the climb gained with each allocation.
    fn step_bytes(&self) -> f64 {
        let allocations = self.during.iter().map(|stretch| stretch.allocations);
        self.climb.gained_bytes as f64 / allocations.sum::<u64>() as f64
    }

    /// After the climb, and during it.
    fn activities(&self) -> (u64, u64) {
        let top = self.top.end.activities;
        (self.end.activities - top, top - self.first.end.activities)
    }

    /// The level was dropped and is being built up anew, as in the next epoch.
    fn begins_again(&self) -> bool {
        let gain = self.climb.gained_bytes;
        let half = self.first.low.saturating_add(gain / 2);
        let mut after = self.after.iter().skip_while(|stretch| stretch.low > half);
        let lowest = after.next().map_or(i64::MAX, |stretch| stretch.low);
        after.any(|stretch| stretch.low.saturating_sub(lowest) > gain / 20)
    }

    /// By the clock, the climb was start-up: the program then worked far longer, at its own pace.
    fn is_mostly_later(&self) -> bool {
        let (activities, earlier_activities) = self.activities();
        let later = self.allocated_later(Scope::Process).blocks;
        let earlier = (self.top.end.process.allocated).since(&self.first.end.process.allocated);
        let is_paced = self.rest_ns / later > (20.0 * self.climb_ns / earlier.blocks).max(200e3);
        self.rest_ns > (3.0 * self.climb_ns).max(NOTICEABLE_NS)
            && (self.end.pauses - self.top.end.pauses >= FEWEST_PAUSES && is_paced
                || activities >= 8.max(earlier_activities))
    }

    /// By the clock, what followed was only an ending.
    fn is_brief(&self) -> bool {
        self.was_paced() && self.rest_ns < self.climb_ns / 8.0
    }

    /// The program did enough further work for a leak to have shown itself again.
    fn works_on(&self, scope: Scope) -> bool {
        let freed =
            |from: &Stretch| (self.top.end.work(scope).freed).since(&from.end.work(scope).freed);
        let (all, lately) = (
            freed(self.first),
            freed(&self.during[(self.during.len() - 1) / 2]),
        );
        let later = self.allocated_later(scope);
        let size = later.typical_bytes();
        let is_lasting = self.was_paced() && self.rest_ns > 2.0 * self.climb_ns;
        let is_small = size < SUBSTANTIAL_BYTES
            && (size < lately.typical_bytes() / 8.0
                || self.is_brief()
                || size < self.step_bytes() / 512.0 && !is_lasting);
        if is_small || later.large_blocks() < 3.0 {
            return false;
        }
        let share =
            (later.bytes / all.bytes.max(1.0)).max(later.large_blocks() / all.blocks.max(1.0));
        // A coarse reading ends early, and what raised the level after that was no work on a level.
        let highest = (self.after.iter()).fold(self.top.high, |most, it| most.max(it.high));
        let share = share * (1.0 - highest.saturating_sub(self.top.high) as f64 / later.bytes);
        // A holder that goes on allocating and gets no larger is replacing what it has.
        let own = |stretches: &[Stretch]| stretches.iter().map(|it| it.bytes as f64).sum::<f64>();
        let is_alike = size < 4.0 * lately.typical_bytes() && size > lately.typical_bytes() / 4.0;
        let enough = match is_alike && own(self.after) > own(self.during) / 12.0 {
            true => 0.1,
            false => 0.3,
        };
        share > (2.5 * self.climb.longest_wait).max(enough)
    }

    /// The program left this pool alone, and for a long time did real work in others.
    fn moves_on(&self) -> bool {
        let later = self.allocated_later(Scope::Process);
        self.was_paced()
            && self.rest_ns > self.climb_ns * (2.5 * self.climb.longest_wait).max(0.5)
            && later.blocks >= 8.0
            && later.typical_bytes() >= SUBSTANTIAL_BYTES
            && later.bytes > self.climb.gained_bytes as f64
    }

    fn uses_what_was_loaded(&self) -> bool {
        let (gain, step) = (self.climb.gained_bytes as f64, self.step_bytes());
        let later = self.allocated_later(Scope::Process);
        let count = later.large_blocks();
        let is_work = later.typical_bytes() >= (step / 16.0).min(SUBSTANTIAL_BYTES)
            && match self.is_brief() {
                true => count >= 7.0 && later.bytes > gain / 4.0,
                false => count >= 7.0 || count >= 1.5 && later.bytes > gain / 50.0,
            };
        let is_idle =
            later.blocks < 8.0 && self.rest_ns > (10.0 * self.climb_ns).max(4.0 * NOTICEABLE_NS);
        let (activities, earlier) = self.activities();
        let is_active = activities >= 8.max(earlier / 3)
            && self.rest_ns > (self.climb_ns / 3.0).max(4.0 * NOTICEABLE_NS);
        is_work || is_idle || is_active
    }
}
