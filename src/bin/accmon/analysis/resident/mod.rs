//! Where one process's resident memory went, and what GHC's collections say of its blocks.

mod findings;
pub mod parts;
pub mod survival;

use accmon::internal::model::Event;

use crate::read::Names;
pub use findings::{Subject, Topic};
use parts::Parts;
use survival::Survival;

const MOST_MAJOR_GCS: usize = 2000;

#[derive(Default)]
pub struct Resident {
    pub parts: Parts,
    pub survival: Survival,
    major_gcs: Vec<u64>,
    /// One collection in two to this power is kept.
    halvings: u32,
    is_exiting: bool,
}

impl Resident {
    #[inline(always)]
    pub fn apply(&mut self, names: &Names, time: u64, event: &Event) {
        match *event {
            Event::Alloc { .. } | Event::Free { .. } if !self.survival.is_haskell() => {}
            _ => self.apply_in_general(names, time, event),
        }
    }

    fn apply_in_general(&mut self, names: &Names, time: u64, event: &Event) {
        match *event {
            Event::Sample { .. } | Event::Unavailable { .. } => {
                self.parts.apply(names, time, event)
            }
            Event::MajorGc { .. } if !self.is_exiting => self.note_major_gc(time),
            Event::HaskellExit {} => self.is_exiting = true,
            _ => {}
        }
        self.survival.apply(names, event);
    }

    fn note_major_gc(&mut self, time: u64) {
        if self.survival.major_gcs().is_multiple_of(1 << self.halvings) {
            self.major_gcs.push(time);
        }
        if self.major_gcs.len() == MOST_MAJOR_GCS {
            self.major_gcs = self.major_gcs.iter().copied().step_by(2).collect();
            self.halvings += 1;
        }
    }

    /// The times of the program's major collections, evenly thinned if there are thousands.
    pub fn major_gcs(&self) -> &[u64] {
        &self.major_gcs
    }
}
