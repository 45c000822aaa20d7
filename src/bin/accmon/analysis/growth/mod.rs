//! What grows, and how fast. docs/findings.md explains the method.
//!
//! A [`History`] summarises one level in a few dozen stretches. `climb` looks for a sustained rise
//! in it, and `sequel` asks whether the program then went on working without rising further.

mod climb;
mod history;
mod readings;
mod sequel;
mod work;

pub use history::{History, HistoryStep};
pub use work::{Work, WorkStamp};

/// A smaller gain is no finding.
const TRIFLE_BYTES: i64 = 512 << 10;
/// Nor is one under a hundredth of its pool's peak, unless it is this large.
const NOTABLE_BYTES: i64 = 16 << 20;

/// A sustained rise that had not stopped when the recording did.
#[derive(Clone, Copy, Debug)]
pub struct Rise {
    pub gained_bytes: i64,
    pub gained_blocks: i64,
    pub from_ns: u64,
    pub to_ns: u64,
    /// Next to nothing was freed while it rose.
    pub is_unbroken: bool,
    /// Before it, the pool had freed more than it gained.
    pub follows_work: bool,
}

impl Rise {
    pub fn is_trifle(&self, pool_peak: i64) -> bool {
        self.gained_bytes < (pool_peak / 100).clamp(TRIFLE_BYTES, NOTABLE_BYTES)
    }

    /// `None` if it took no time.
    pub fn bytes_per_second(&self) -> Option<f64> {
        let seconds = self.to_ns.saturating_sub(self.from_ns) as f64 / 1e9;
        (seconds > 0.0).then(|| self.gained_bytes as f64 / seconds)
    }
}

impl History {
    /// `end` is the end of the recording.
    pub fn rise(&self, end: &WorkStamp) -> Option<Rise> {
        let stretches = self.stretches();
        let climbs = climb::climbs(&self.start, stretches);
        let mut ongoing = climbs.filter(|climb| !sequel::has_stopped(self, climb, end));
        ongoing.next().map(|climb| climb.rise(stretches))
    }
}
