//! A device, and finding its counters by name.

use std::ffi::CStr;

use super::back_end::{BackEnd, Claim, CounterKind, DeviceCounter, Pace};
use super::device_list::{CounterSource, is_well_known};
use crate::gpu::loader::leak_text;
use crate::gpu::{Failure, Problem, Result};

const MEMORY_USED_PERCENT: DeviceCounter = DeviceCounter::new(
    c"memory_used_percent",
    CounterKind::Derived("100 * memory_used_bytes / memory_total_bytes"),
    c"the share of device memory that is in use",
);

pub struct Device {
    pub name: &'static CStr,
    pub model: &'static CStr,
    /// Constants, and what is derived from them.
    own_counters: Vec<DeviceCounter>,
    /// The profiler is last, so that it is woken only for a name that no other back end has.
    pub(super) back_ends: Vec<&'static dyn BackEnd>,
    pub(super) all_vendors: &'static [CounterSource],
}

pub(super) enum FoundCounter {
    /// The counter, and the place of its back end. A constant's is meaningless.
    Listed(DeviceCounter, usize),
    /// The back end at this place will check the name when it starts.
    Provisional(usize),
}

impl Device {
    pub fn new(
        name: &str,
        model: &str,
        constants: Vec<DeviceCounter>,
        back_ends: Vec<&'static dyn BackEnd>,
    ) -> Self {
        let mut device = Self {
            name: leak_text(name),
            model: leak_text(model),
            own_counters: constants,
            back_ends,
            all_vendors: &[],
        };
        if device.has("memory_used_bytes") && device.has("memory_total_bytes") {
            device.own_counters.push(MEMORY_USED_PERCENT);
        }
        device
    }

    pub fn name(&self) -> &'static str {
        self.name.to_str().unwrap_or_default()
    }

    /// Every counter that can be listed now, with the name of its back end.
    pub fn counters(&self) -> Vec<(DeviceCounter, &'static CStr)> {
        let mut all: Vec<_> = self.own_counters.iter().map(|&it| (it, c"")).collect();
        for back_end in &self.back_ends {
            let profiled = back_end.profiler_counters().unwrap_or_default();
            let counters = back_end.counters().iter().chain(profiled);
            all.extend(counters.map(|&counter| (counter, back_end.name())));
        }
        all
    }

    /// Whether it has the counter, leaving the profiler's own aside.
    pub(super) fn has(&self, name: &str) -> bool {
        self.find_plain(name).is_some()
    }

    fn plain_lists(&self) -> impl Iterator<Item = (usize, &[DeviceCounter])> {
        let lists = self.back_ends.iter().map(|it| it.counters()).enumerate();
        lists.chain([(0, self.own_counters.as_slice())])
    }

    fn find_plain(&self, name: &str) -> Option<FoundCounter> {
        self.plain_lists().find_map(|(place, counters)| {
            Some(FoundCounter::Listed(
                counters[DeviceCounter::position(counters, name)?],
                place,
            ))
        })
    }

    pub(super) fn find(&self, name: &str, defers_checks: bool) -> Result<FoundCounter> {
        if let Some(found) = self.find_plain(name) {
            return Ok(found);
        }
        let mut known: Vec<_> = self.plain_lists().flat_map(|(_, list)| list).collect();
        let mut remark = String::new();
        for (place, back_end) in self.back_ends.iter().enumerate() {
            let claim = back_end.claim(name);
            // A set for every device may name another vendor's counters.
            if claim == Claim::None
                || claim == Claim::IfListed && is_well_known(self.all_vendors, name)
            {
                continue;
            }
            if defers_checks && claim == Claim::Provisional {
                return Ok(FoundCounter::Provisional(place));
            }
            match back_end.profiler_counters() {
                Ok(counters) => match DeviceCounter::position(counters, name) {
                    Some(at) => {
                        return Ok(FoundCounter::Listed(counters[at].at(Pace::Profiler), place));
                    }
                    None => known.extend(counters),
                },
                Err(_) if claim == Claim::Provisional => {
                    return Ok(FoundCounter::Provisional(place));
                }
                Err(cause) => remark = format!(" (its profiler's are unavailable: {cause})"),
            }
        }
        let nearest = (known.iter().map(|it| (edits(name, it.name()), it.name()))).min();
        if let Some((distance, near)) = nearest
            && distance <= near.len() / 3
        {
            remark = format!(" (did you mean {near}?)");
        }
        let message = format!("{} has no counter {name}{remark}", self.name());
        Err(Failure::new(Problem::UnknownCounter, message))
    }
}

/// The Levenshtein distance, ignoring case.
fn edits(from: &str, to: &str) -> usize {
    let mut row: Vec<usize> = (0..=to.len()).collect();
    for (done, old) in from.bytes().enumerate() {
        let mut diagonal = std::mem::replace(&mut row[0], done + 1);
        for (at, new) in to.bytes().enumerate() {
            let replaced = diagonal + usize::from(!old.eq_ignore_ascii_case(&new));
            diagonal = row[at + 1];
            row[at + 1] = replaced.min(diagonal + 1).min(row[at] + 1);
        }
    }
    row[to.len()]
}
