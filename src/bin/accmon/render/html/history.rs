//! One pool over time, as points: states that it really had.
//!
//! A long history is cut into steps, and each keeps its highest state and its last. Every point has the
//! total and the followed tracks. A whole point has all tracks; as many are whole as an allowance pays for.

use serde_derive::Serialize;

use super::track::HolderTrack;
use crate::analysis::replay::Amount;
use crate::analysis::thinning::{Bucket, Thinner};

/// A change of more than this share of the peak ends its step, so that a spike keeps its true width.
const STEEP_SHARE: i64 = 16;
const FIRST_STEEP_CUTS: u64 = 32;

/// A place in a recording. `order` counts its changes of memory, which settles equal times.
#[derive(Clone, Copy, Default)]
pub struct Position {
    pub time: u64,
    pub order: u64,
}

/// How much it matters that a point is whole.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Need {
    Ordinary,
    Landmark,
    Always,
}

/// What the first reading found, and how much may be kept.
pub struct Allowance {
    pub changes: u64,
    pub duration_ns: u64,
    pub highest: i64,
    pub shares: u64,
    /// Of the tracks that are not followed.
    pub samples_per_change: f64,
}

/// Point 0 holds nothing. Times and orders are stored as differences.
#[derive(Serialize)]
pub struct Points {
    times: Vec<u64>,
    orders: Vec<u64>,
    totals: Vec<i64>,
    /// The points that are not whole.
    partial: Vec<u32>,
}

pub struct PageHistory {
    pub tracks: Vec<HolderTrack>,
    pub level: i64,
    pub changes: u64,
    /// Of the latest point.
    pub kept: Position,
    points: Points,
    allowance: Allowance,
    thinner: Thinner<i64>,
    epoch: u64,
    highest_order: u64,
    latest_order: u64,
    settled_level: i64,
    /// A change is under way, and the present state is not a real one.
    unsettled: Option<Position>,
    /// The tracks that are not followed, and those that are.
    pending: [Vec<u32>; 2],
    touched: Vec<u32>,
    samples_spent: usize,
    steep_cuts: u64,
}

impl PageHistory {
    pub fn new(allowance: Allowance) -> Self {
        Self {
            tracks: Vec::new(),
            level: 0,
            changes: 0,
            kept: Position::default(),
            points: Points {
                times: vec![0],
                orders: vec![0],
                totals: vec![0],
                partial: Vec::new(),
            },
            thinner: Thinner::new(allowance.changes, allowance.duration_ns, allowance.shares),
            allowance,
            epoch: 0,
            highest_order: 0,
            latest_order: 0,
            settled_level: 0,
            unsettled: None,
            pending: Default::default(),
            touched: Vec::new(),
            samples_spent: 0,
            steep_cuts: 0,
        }
    }

    pub fn add_track(&mut self, is_followed: bool) -> u32 {
        let mut track = HolderTrack::default();
        track.is_followed = is_followed;
        self.tracks.push(track);
        self.tracks.len() as u32 - 1
    }

    pub fn latest_point(&self) -> u32 {
        self.points.times.len() as u32 - 1
    }

    /// Whether states are left out. It is known after a `cut`.
    pub fn is_thinned(&self) -> bool {
        u64::from(self.latest_point()) < self.changes
    }

    #[inline(always)]
    pub fn is_settled(&self) -> bool {
        self.unsettled.is_none()
    }

    /// Changes the level and the tracks. The state becomes a real one with `settle`.
    #[inline(always)]
    pub fn change(&mut self, at: Position, tracks: &[u32], change: Amount) {
        if self.unsettled.replace(at).is_none()
            && let Some(step) = self.thinner.close_before(at.time)
        {
            self.keep(&step);
        }
        self.level = self.level.wrapping_add(change.bytes);
        for &track in tracks {
            self.change_track(at.time, track, change);
        }
    }

    #[inline(always)]
    fn change_track(&mut self, time: u64, number: u32, change: Amount) {
        let track = &mut self.tracks[number as usize];
        track.add(self.epoch, time, change);
        if !std::mem::replace(&mut track.is_pending, true) {
            self.pending[usize::from(track.is_followed)].push(number);
        }
        if !std::mem::replace(&mut track.is_touched, true) {
            self.touched.push(number);
        }
    }

    pub fn clear(&mut self, at: Position) {
        self.change(at, &[], Amount::default());
        self.level = 0;
        for number in std::mem::take(&mut self.touched) {
            self.change_track(at.time, number, -self.tracks[number as usize].now);
            self.tracks[number as usize].is_touched = false;
        }
        self.settle();
    }

    #[inline(always)]
    pub fn settle(&mut self) {
        let Some(at) = self.unsettled.take() else {
            return;
        };
        (self.changes, self.latest_order) = (self.changes + 1, at.order);
        if self.thinner.push(at.time, self.level) {
            (self.epoch, self.highest_order) = (self.epoch + 1, at.order);
        }
        let moved = self.level.abs_diff(self.settled_level);
        self.settled_level = self.level;
        if moved > (self.allowance.highest / STEEP_SHARE) as u64 && self.may_cut_steeply() {
            self.steep_cuts += 1;
            self.end_step();
        }
    }

    #[inline(always)]
    fn may_cut_steeply(&self) -> bool {
        let paced = self.steep_cuts.saturating_sub(FIRST_STEEP_CUTS);
        paced.saturating_mul(self.allowance.changes)
            < self.changes.saturating_mul(self.allowance.shares)
    }

    /// Makes the present state the latest point.
    pub fn cut(&mut self, need: Need) {
        self.settle();
        self.end_step();
        self.make_whole(None, need);
    }

    fn end_step(&mut self) {
        if let Some(step) = self.thinner.close() {
            self.keep(&step);
        }
    }

    fn keep(&mut self, step: &Bucket<i64>) {
        if self.highest_order != self.latest_order {
            let (time, order) = (step.highest.time, self.highest_order);
            let highest = Position { time, order };
            self.add_point(highest, step.highest.value, Some(self.epoch));
        }
        let (time, order) = (step.last.time, self.latest_order);
        self.add_point(Position { time, order }, step.last.value, None);
    }

    /// The point is of the moment when `epoch` began or, without one, of now.
    fn add_point(&mut self, at: Position, total: i64, epoch: Option<u64>) {
        self.points.times.push(at.time - self.kept.time);
        self.points.orders.push(at.order - self.kept.order);
        self.points.totals.push(total);
        self.points.partial.push(self.latest_point());
        self.kept = at;
        self.sample(true, epoch);
        self.make_whole(epoch, Need::Ordinary);
    }

    fn make_whole(&mut self, epoch: Option<u64>, need: Need) {
        let earned = (self.changes as f64 * self.allowance.samples_per_change) as usize;
        let allowed = match need {
            Need::Ordinary => earned,
            Need::Landmark => earned.saturating_mul(3).saturating_add(self.tracks.len()),
            Need::Always => usize::MAX,
        };
        let is_partial = self.points.partial.last() == Some(&self.latest_point());
        if is_partial && self.pending[0].len() <= allowed.saturating_sub(self.samples_spent) {
            self.samples_spent += self.sample(false, epoch);
            self.points.partial.pop();
        }
    }

    /// Returns how many samples that took.
    fn sample(&mut self, followed: bool, epoch: Option<u64>) -> usize {
        let (point, mut taken) = (self.latest_point(), 0);
        let pending = &mut self.pending[usize::from(followed)];
        for &number in &*pending {
            let track = &mut self.tracks[number as usize];
            taken += usize::from(track.sample(point, epoch));
            track.is_pending = epoch.is_some();
        }
        if epoch.is_none() {
            pending.clear();
        }
        taken
    }

    pub fn finish(self) -> (Points, Vec<HolderTrack>) {
        (self.points, self.tracks)
    }
}
