//! Finding each slice a track on which it overlaps nothing that it does not nest in.

use std::collections::BTreeSet;

use accmon::internal::model::{GpuWorkKind, TextId};
use rustc_hash::FxHashMap;

use crate::analysis::gpu::{encloses_work, row_name};
use crate::analysis::zones::{Runner, Zone};
use crate::read::Names;

/// Above every id that Linux gives a thread.
const FIRST_MADE_UP_ID: u32 = 1 << 23;
const MOST_TRACKS: usize = 10_000;
const MOST_ROWS_OF_A_LANE: usize = 64;

/// Something that the trace shows as a thread.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Track {
    Task(u64),
    Lane {
        lane: TextId,
        encloses: bool,
        row: usize,
    },
}

impl Track {
    pub fn name(self, names: &Names) -> String {
        match self {
            Self::Task(task) => format!("green thread {task}"),
            Self::Lane {
                lane,
                encloses,
                row: 0,
            } => row_name(names.text(lane), encloses),
            Self::Lane {
                lane,
                encloses,
                row,
            } => format!("{} +{row}", row_name(names.text(lane), encloses)),
        }
    }
}

#[derive(Default)]
pub struct Tracks {
    ids: FxHashMap<Track, u32>,
    /// The beginning and id of each open zone.
    open: FxHashMap<Runner, BTreeSet<(u64, u64)>>,
    /// When each row of a lane is free again.
    rows: FxHashMap<(TextId, bool), Vec<u64>>,
    loose_slices: u64,
}

impl Tracks {
    /// With whether it is new. `None` once there are too many.
    pub fn thread_id(&mut self, track: Track) -> Option<(u32, bool)> {
        match self.ids.get(&track) {
            Some(&id) => Some((id, false)),
            None if self.ids.len() >= MOST_TRACKS => None,
            None => {
                let id = FIRST_MADE_UP_ID + self.ids.len() as u32;
                self.ids.insert(track, id);
                Some((id, true))
            }
        }
    }

    pub fn next_loose_id(&mut self) -> u64 {
        self.loose_slices += 1;
        self.loose_slices
    }

    pub fn begin(&mut self, zone: &Zone) {
        self.open
            .entry(zone.runner)
            .or_default()
            .insert((zone.begin, zone.id));
    }

    /// Says whether the zone nests: no zone that its runner began later is still open.
    pub fn end(&mut self, zone: &Zone) -> bool {
        let open = self.open.entry(zone.runner).or_default();
        let nests = open.last() == Some(&(zone.begin, zone.id));
        open.remove(&(zone.begin, zone.id));
        if open.is_empty() {
            self.open.remove(&zone.runner);
        }
        nests
    }

    /// The kernels of a graph can run side by side on one lane.
    pub fn row_for(
        &mut self,
        lane: TextId,
        kind: GpuWorkKind,
        begin: u64,
        end: u64,
    ) -> Option<Track> {
        let encloses = encloses_work(kind);
        let rows = self.rows.entry((lane, encloses)).or_default();
        let row = rows
            .iter()
            .position(|&free_at| free_at <= begin)
            .unwrap_or(rows.len());
        if row == rows.len() && row < MOST_ROWS_OF_A_LANE {
            rows.push(end);
        }
        *rows.get_mut(row)? = end;
        Some(Track::Lane {
            lane,
            encloses,
            row,
        })
    }
}
