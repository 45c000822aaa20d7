//! Zones, laid out on lanes so that each has its true length.
//!
//! Tracy wants each thread's zones to nest, and ours may overlap or end on another thread. So a
//! zone is held back until it ends, when it is known where it fits. One that stays open for long is
//! shown before then, on a lane where no other open zone can get in its way.

use std::collections::BTreeMap;
use std::ffi::CString;

use rustc_hash::FxHashMap;

use super::queue::{Location, Profiler, Queue, Stamp, ZoneNote};

const OPEN: u64 = u64::MAX;
const LONGEST_HOLD_NS: u64 = 200_000_000;
/// Of zones and notes that are held back, in units of about 64 bytes.
const MOST_HELD: usize = 1 << 17;
const ZONE_WEIGHT: usize = 2;
const MOST_LANES: u32 = 4096;
/// Above any thread id that Linux gives out.
const FIRST_LANE: u32 = 1 << 30;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum ZoneOwner {
    Thread(u32),
    Task(u64),
}

struct HeldZone {
    id: u64,
    location: Location,
    begin: u64,
    end: u64,
    notes: Vec<ZoneNote>,
}

#[derive(Clone, Copy)]
struct ShownZone {
    id: u64,
    end: u64,
}

struct ZoneLane {
    thread: u32,
    /// Begun in the viewer and not yet ended, outermost first. Only the outermost may be open.
    stack: Vec<ShownZone>,
    latest: u64,
}

#[derive(Default)]
struct ZoneTrack {
    /// In order of beginning, which is also the order of their ids.
    held: Vec<HeldZone>,
    held_open: usize,
    lanes: Vec<ZoneLane>,
}

/// The made-up threads that lanes beyond an OS thread's own are drawn from.
#[derive(Default)]
struct SpareLanes {
    made: u32,
    /// With the time of each one's latest event.
    idle: BTreeMap<u32, u64>,
}

#[derive(Default)]
pub struct Zones {
    tracks: FxHashMap<ZoneOwner, ZoneTrack>,
    open: FxHashMap<u64, ZoneOwner>,
    spare: SpareLanes,
    /// Added since what is held was last weighed.
    held_weight: usize,
    /// Zones for which there was no lane.
    pub dropped: u64,
}

/// Done once, and first, since a viewer asks for a lane's name as soon as it sees it and never again.
pub fn name_lanes(profiler: &Profiler) {
    for lane in 0..MOST_LANES {
        let name = CString::new(format!("zones {}", lane + 1)).unwrap_or_default();
        profiler.name_thread(FIRST_LANE + lane, Box::leak(name.into_boxed_c_str()));
    }
}

impl SpareLanes {
    fn take(&mut self, from: u64) -> Option<u32> {
        if let Some((&thread, _)) = self.idle.iter().find(|&(_, &latest)| latest <= from) {
            self.idle.remove(&thread);
            return Some(thread);
        }
        (self.made < MOST_LANES).then(|| {
            self.made += 1;
            FIRST_LANE + self.made - 1
        })
    }
}

impl ZoneLane {
    fn end_until(&mut self, queue: &mut Queue, time: u64) {
        while let Some(zone) = self.stack.pop_if(|zone| zone.end <= time) {
            self.latest = zone.end;
            queue.zone_end(Stamp {
                time: zone.end,
                thread: self.thread,
            });
        }
    }
}

fn weight(note: &ZoneNote) -> usize {
    match note {
        ZoneNote::Text(text) | ZoneNote::Name(text) => 1 + text.len() / 64,
        ZoneNote::Colour(_) | ZoneNote::Value(_) => 1,
    }
}

impl ZoneTrack {
    fn weight(&self) -> usize {
        let notes = self.held.iter().flat_map(|zone| &zone.notes);
        ZONE_WEIGHT * self.held.len() + notes.map(weight).sum::<usize>()
    }

    fn held_mut(&mut self, id: u64) -> Option<&mut HeldZone> {
        let index = self.held.binary_search_by_key(&id, |zone| zone.id).ok()?;
        self.held.get_mut(index)
    }

    fn lane_of(&mut self, id: u64) -> Option<&mut ZoneLane> {
        (self.lanes.iter_mut()).find(|lane| lane.stack.first().is_some_and(|zone| zone.id == id))
    }

    /// Takes the zones that are due, leaving those from the first that is open and began after
    /// `young`: it will probably end soon, and can then go inside its parent.
    fn take_due(&mut self, young: u64) -> Vec<HeldZone> {
        let is_young = |zone: &HeldZone| zone.end == OPEN && zone.begin >= young;
        let mut first_left = self.held.iter().position(is_young).unwrap_or(0);
        // A lane cannot go back in time, so nothing that is taken may end after that one begins.
        for index in (0..first_left).rev() {
            let end = self.held[index].end;
            if end != OPEN && end > self.held[first_left].begin {
                first_left = index;
            }
        }
        let left = if first_left == 0 {
            Vec::new()
        } else {
            self.held.split_off(first_left)
        };
        self.held_open = left.iter().filter(|zone| zone.end == OPEN).count();
        std::mem::replace(&mut self.held, left)
    }

    /// The lane of the innermost zone that surely contains `zone`, or else an empty one.
    fn place(&mut self, zone: &HeldZone, spare: &mut SpareLanes) -> Option<&mut ZoneLane> {
        let lanes = self.lanes.iter().enumerate();
        let parents = lanes.filter_map(|(index, lane)| Some((index, lane.stack.last()?)));
        let parent = parents
            .filter(|(_, parent)| zone.end != OPEN && zone.end <= parent.end)
            .max_by_key(|(_, parent)| parent.id);
        let empty = || self.lanes.iter().position(|lane| lane.stack.is_empty());
        let index = parent.map(|(index, _)| index).or_else(empty);
        let index = index.unwrap_or(self.lanes.len());
        if index == self.lanes.len() {
            self.lanes.push(ZoneLane {
                thread: spare.take(zone.begin)?,
                stack: Vec::new(),
                latest: 0,
            });
        }
        self.lanes.get_mut(index)
    }
}

impl Zones {
    pub fn begin(
        &mut self,
        queue: &mut Queue,
        id: u64,
        owner: ZoneOwner,
        location: Location,
        begin: u64,
    ) {
        self.hold(queue, ZONE_WEIGHT);
        let track = self.tracks.entry(owner).or_default();
        if let ZoneOwner::Thread(thread) = owner
            && track.lanes.is_empty()
        {
            track.lanes.push(ZoneLane {
                thread,
                stack: Vec::new(),
                latest: 0,
            });
        }
        track.held.push(HeldZone {
            id,
            location,
            begin,
            end: OPEN,
            notes: Vec::new(),
        });
        track.held_open += 1;
        self.open.insert(id, owner);
    }

    /// Like `end`, it ignores a zone that has ended or that began before the viewer came.
    pub fn note(&mut self, queue: &mut Queue, id: u64, note: ZoneNote) {
        self.hold(queue, weight(&note));
        let Some(track) = self
            .open
            .get(&id)
            .and_then(|owner| self.tracks.get_mut(owner))
        else {
            return;
        };
        if let Some(zone) = track.held_mut(id) {
            zone.notes.push(note);
        } else if let Some(lane) = track.lane_of(id) {
            queue.zone_note(
                Stamp {
                    time: 0,
                    thread: lane.thread,
                },
                &note,
            );
        }
    }

    pub fn end(&mut self, queue: &mut Queue, id: u64, time: u64) {
        let Some(owner) = self.open.remove(&id) else {
            return;
        };
        let Some(track) = self.tracks.get_mut(&owner) else {
            return;
        };
        if let Some(zone) = track.held_mut(id) {
            zone.end = time;
            track.held_open -= 1;
            if track.held_open > 0 {
                return;
            }
        } else if let Some(lane) = track.lane_of(id) {
            lane.stack[0].end = time;
        }
        self.show(queue, owner, OPEN);
    }

    fn hold(&mut self, queue: &mut Queue, weight: usize) {
        self.held_weight += weight;
        if self.held_weight > MOST_HELD {
            self.held_weight = 0;
            if self.tracks.values().map(ZoneTrack::weight).sum::<usize>() > MOST_HELD / 2 {
                self.show_older_than(queue, OPEN);
            }
        }
    }

    pub fn show_long_held(&mut self, queue: &mut Queue, now: u64) {
        self.show_older_than(queue, now.saturating_sub(LONGEST_HOLD_NS));
    }

    fn show_older_than(&mut self, queue: &mut Queue, time: u64) {
        let firsts = self
            .tracks
            .iter()
            .filter_map(|(&owner, track)| Some((track.held.first()?.begin, owner)));
        let mut due: Vec<_> = firsts.filter(|&(begin, _)| begin < time).collect();
        due.sort_unstable_by_key(|&(begin, _)| begin);
        due.into_iter()
            .for_each(|(_, owner)| self.show(queue, owner, time));
    }

    /// Ends every open zone, with a note that says `why`.
    pub fn cut_short(&mut self, queue: &mut Queue, time: u64, why: &str) {
        let mut open: Vec<_> = self.open.keys().copied().collect();
        open.sort_unstable();
        for id in open.into_iter().rev() {
            self.note(queue, id, ZoneNote::Text(why.into()));
            self.end(queue, id, time);
        }
    }

    fn show(&mut self, queue: &mut Queue, owner: ZoneOwner, young: u64) {
        let Some(track) = self.tracks.get_mut(&owner) else {
            return;
        };
        for zone in track.take_due(young) {
            track
                .lanes
                .iter_mut()
                .for_each(|lane| lane.end_until(queue, zone.begin));
            let Some(lane) = track.place(&zone, &mut self.spare) else {
                self.open.remove(&zone.id);
                self.dropped += 1;
                continue;
            };
            let at = Stamp {
                time: zone.begin,
                thread: lane.thread,
            };
            lane.stack.push(ShownZone {
                id: zone.id,
                end: zone.end,
            });
            queue.zone_begin(at, zone.location);
            zone.notes.iter().for_each(|note| queue.zone_note(at, note));
        }
        track.lanes.retain_mut(|lane| {
            lane.end_until(queue, OPEN - 1);
            let is_spare = lane.stack.is_empty() && lane.thread >= FIRST_LANE;
            if is_spare {
                self.spare.idle.insert(lane.thread, lane.latest);
            }
            !is_spare
        });
        if track.held.is_empty() && track.lanes.iter().all(|lane| lane.stack.is_empty()) {
            self.tracks.remove(&owner);
        }
    }
}
