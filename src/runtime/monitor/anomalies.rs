//! Counting what went wrong, and warning of the first few.

use std::fmt;

use portable_atomic::{AtomicI64, Ordering};

use super::outputs;
use crate::ledger::Refusal;
use crate::model::{Anomalies, Anomaly, Event};
use crate::os::output::say;
use crate::runtime::Monitor;

const KINDS: usize = Anomaly::ALL.len();
const WARNINGS_OF_A_KIND: u8 = 3;

/// Anomalies of calls that could not take the lock.
pub static UNSEEN: [AtomicI64; KINDS] = [const { AtomicI64::new(0) }; KINDS];

#[cold]
pub fn note_unseen(kind: Anomaly) {
    UNSEEN[kind as usize].add(1, Ordering::Relaxed);
}

pub struct AnomalyLog {
    pub counts: Anomalies,
    warnings: [u8; KINDS],
}

impl AnomalyLog {
    pub const fn new() -> Self {
        Self {
            counts: Anomalies([0; KINDS]),
            warnings: [0; KINDS],
        }
    }
}

impl Monitor {
    /// Counts `count` anomalies without a warning.
    pub fn count_anomalies(&mut self, kind: Anomaly, count: u64) {
        if count > 0 {
            let sum = &mut self.anomalies.counts[kind];
            *sum = sum.saturating_add_unsigned(count);
            self.emit(Event::Anomaly { kind, count });
        }
    }

    /// Counts one anomaly. Misuse is warned of only when a view is on; our own gaps always are.
    #[cold]
    pub fn anomaly(&mut self, kind: Anomaly, detail: fmt::Arguments) {
        self.count_anomalies(kind, 1);
        let ours = matches!(kind, Anomaly::OverLimit | Anomaly::Untracked);
        let given = &mut self.anomalies.warnings[kind as usize];
        if *given < WARNINGS_OF_A_KIND && (ours || outputs::warnings_are_wanted()) {
            *given += 1;
            let last = *given == WARNINGS_OF_A_KIND;
            let more = if last {
                "; any more are only counted"
            } else {
                ""
            };
            say(format_args!("{detail} ({}{more})", kind.name()));
        }
    }

    #[cold]
    pub fn bad_argument(&mut self, detail: &str) {
        self.anomaly(
            Anomaly::BadArgument,
            format_args!("a call was ignored: {detail}"),
        );
    }

    /// The value, or `None` with the refusal counted.
    #[inline(always)]
    pub fn accepted<T>(&mut self, result: Result<T, Refusal>) -> Option<T> {
        result.map_err(|refusal| self.refused(refusal)).ok()
    }

    #[cold]
    pub fn refused(&mut self, refusal: Refusal) {
        match refusal {
            Refusal::Limit(things) => {
                self.anomaly(
                    Anomaly::OverLimit,
                    format_args!("the limit on {things} is reached"),
                );
            }
            Refusal::NoMemory => {
                self.anomaly(
                    Anomaly::Untracked,
                    format_args!("no memory to track a call"),
                );
            }
            Refusal::Handle => self.bad_argument("unknown handle"),
        }
    }

    /// Moves the lock-free counts into the log, so that the recording has them.
    pub fn collect_unseen_anomalies(&mut self) {
        for kind in Anomaly::ALL {
            self.count_anomalies(
                kind,
                UNSEEN[kind as usize].swap(0, Ordering::Relaxed) as u64,
            );
        }
    }

    pub fn anomaly_counts(&self) -> Anomalies {
        let mut counts = unseen_counts();
        for (kind, count) in self.anomalies.counts.iter() {
            counts[kind] = counts[kind].saturating_add(count);
        }
        counts[Anomaly::DroppedEvent] += self.views.dropped() as i64;
        counts
    }
}

pub fn unseen_counts() -> Anomalies {
    Anomalies(UNSEEN.each_ref().map(|count| count.load(Ordering::Relaxed)))
}
