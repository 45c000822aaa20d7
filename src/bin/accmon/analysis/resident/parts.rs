//! Resident memory over time, by part.

use accmon::internal::model::resident::{GHC, GHC_UNMOVED, RESIDENT, RESIDENT_TOTAL};
use accmon::internal::model::{Event, ResidentPart};
use serde::ser::{Serialize, SerializeMap, Serializer};

use crate::read::Names;

const MOST_POINTS: usize = 1000;

/// One sample of every part.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Breakdown {
    pub time: u64,
    pub total: u64,
    /// By `ResidentPart`; `None` if the program has no such part, or it is unavailable.
    pub bytes: [Option<u64>; ResidentPart::ALL.len()],
    /// How much of GHC's live data is pinned or large.
    pub unmoved: u64,
}

impl Serialize for Breakdown {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut object = serializer.serialize_map(None)?;
        object.serialize_entry("time_ns", &self.time)?;
        object.serialize_entry(RESIDENT_TOTAL, &self.total)?;
        for (part, bytes) in ResidentPart::ALL.into_iter().zip(self.bytes) {
            object.serialize_entry(part.counter(), &bytes)?;
        }
        object.end()
    }
}

#[derive(Default)]
pub struct Parts {
    /// The set of samples that is being read.
    open: Breakdown,
    first: Option<Breakdown>,
    last: Option<Breakdown>,
    /// The highest of each run of sets, whose length is two to the power `halvings`.
    highest: Vec<Breakdown>,
    halvings: u32,
    count: u64,
}

fn higher(one: Breakdown, other: Breakdown) -> Breakdown {
    if other.total >= one.total { other } else { one }
}

impl Parts {
    pub(super) fn apply(&mut self, names: &Names, time: u64, event: &Event) {
        let (device, counter, bytes) = match *event {
            Event::Sample {
                device,
                counter,
                value,
            } => (device, counter, Some(value as u64)),
            Event::Unavailable { device, what, .. } => (device, what, None),
            _ => return,
        };
        match (names.text(device), names.text(counter), bytes) {
            (GHC, GHC_UNMOVED, Some(bytes)) => self.open.unmoved = bytes,
            (RESIDENT, RESIDENT_TOTAL, Some(total)) => {
                let open = std::mem::take(&mut self.open);
                self.add(Breakdown {
                    time,
                    total,
                    ..open
                });
            }
            (RESIDENT, counter, _) => {
                if let Some(part) = ResidentPart::ALL.iter().find(|it| it.counter() == counter) {
                    self.open.bytes[*part as usize] = bytes;
                }
            }
            _ => {}
        }
    }

    fn add(&mut self, point: Breakdown) {
        self.first.get_or_insert(point);
        self.last = Some(point);
        let begins_a_run = self.count.is_multiple_of(1 << self.halvings);
        self.count += 1;
        match self.highest.last_mut() {
            Some(highest) if !begins_a_run => *highest = higher(*highest, point),
            _ => {
                if self.highest.len() == MOST_POINTS {
                    let pairs = self.highest.chunks_exact(2);
                    self.highest = pairs.map(|pair| higher(pair[0], pair[1])).collect();
                    self.halvings += 1;
                }
                self.highest.push(point);
            }
        }
    }

    /// About a thousand at most, with the first, the peak and the last. Empty if nothing was sampled.
    pub fn points(&self) -> Vec<Breakdown> {
        let all = self.first.iter().chain(&self.highest).chain(&self.last);
        let mut points: Vec<_> = all.copied().collect();
        points.dedup();
        points
    }

    pub fn peak(&self) -> Option<Breakdown> {
        self.highest.iter().copied().reduce(higher)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_run_keeps_its_ends_and_its_one_spike() {
        let mut parts = Parts::default();
        for time in 0..50_001 {
            let total = if time == 31_337 { 99 } else { 5 - time % 3 };
            parts.add(Breakdown {
                time,
                total,
                ..Breakdown::default()
            });
        }
        let times: Vec<_> = parts.points().iter().map(|point| point.time).collect();
        assert!((MOST_POINTS / 2..=MOST_POINTS + 2).contains(&times.len()));
        assert!(times.is_sorted() && times.contains(&31_337));
        assert_eq!((times[0], times[times.len() - 1]), (0, 50_000));
        assert_eq!(parts.peak().map(|peak| peak.time), Some(31_337));
    }
}
