//! When a pool ran out, and where its device's memory was.

use accmon::internal::model::{DeviceMemory, PoolRole, PoolSnapshot, device_memory};
use serde_derive::Serialize;

use super::holdings::{HolderShare, merged};
use crate::analysis::Analysis;
use crate::analysis::fragmentation::Fragmentation;
use crate::analysis::joint::{Exhaustion, JointPool, Member};
use crate::analysis::replay::{Moment, saturated};
use crate::read::Ending;

/// What came of running out, worst last.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Aftermath {
    /// The pool later allocated at least as much as was wanted.
    Recovered,
    /// It did not, and the process went on to exit.
    GaveUp,
    Died,
}

#[derive(Serialize)]
pub struct OutOfMemory<'a> {
    /// How often the pool ran out. The other fields are of the last time, in the process that fared worst.
    pub count: u64,
    pub time_ns: u64,
    pub process: u32,
    pub wanted_bytes: i64,
    pub aftermath: Aftermath,
    pub holders: Vec<HolderShare<'a>>,
    pub device: Option<DeviceMemory<'a>>,
    pub fragmentation: Option<Fragmentation>,
}

#[derive(Serialize)]
pub struct DeviceSplit<'a> {
    /// The pool at whose peak this was; none for the end of the recording.
    pub at_peak_of: Option<&'a str>,
    #[serde(flatten)]
    pub memory: DeviceMemory<'a>,
}

impl Analysis {
    fn aftermath(&self, member: &Member, failure: &Exhaustion) -> Aftermath {
        let total = self.processes[member.process].replay.pools[member.pool.index()].total_bytes;
        match self.recordings[member.process].outcome.ending {
            _ if total.saturating_sub(failure.total_bytes) >= saturated(failure.wanted).max(1) => {
                Aftermath::Recovered
            }
            Ending::Died => Aftermath::Died,
            _ => Aftermath::GaveUp,
        }
    }

    pub(super) fn describe_failure(&self, joint: &JointPool) -> Option<OutOfMemory<'_>> {
        let failures = || {
            joint
                .members
                .iter()
                .filter_map(|member| Some((member, member.exhaustion.as_ref()?)))
        };
        let (member, worst) = failures()
            .max_by_key(|(member, failure)| (self.aftermath(member, failure), failure.time))?;
        Some(OutOfMemory {
            count: failures().map(|(_, failure)| failure.count).sum(),
            time_ns: worst.time,
            process: self.recordings[member.process].outcome.header.process,
            wanted_bytes: saturated(worst.wanted),
            aftermath: self.aftermath(member, worst),
            holders: merged(self.shares(member, Some(Moment::OutOfMemory))),
            device: self.device_of(&joint.name, &worst.levels),
            fragmentation: worst.fragmentation,
        })
    }

    /// Where the memory of a pool's device was when the pools had these levels.
    pub(in crate::analysis) fn device_of(
        &self,
        name: &str,
        levels: &[i64],
    ) -> Option<DeviceMemory<'_>> {
        let pools = self
            .pools
            .list
            .iter()
            .zip(levels)
            .filter(|(pool, _)| !pool.members.is_empty());
        let pools: Vec<_> = pools
            .map(|(pool, &live_bytes)| PoolSnapshot {
                name: &pool.name,
                live_bytes,
                ..PoolSnapshot::default()
            })
            .collect();
        let device = match PoolRole::of(name) {
            PoolRole::Local => return None,
            PoolRole::Nursery(Some(device)) | PoolRole::Driver(device) => device,
            _ => name,
        };
        match &device_memory(&pools).collect::<Vec<_>>()[..] {
            [only] => Some(*only),
            devices => devices
                .iter()
                .find(|memory| memory.device == device)
                .copied(),
        }
    }

    /// For the devices of which more is known than what is in use.
    pub(super) fn device_splits<'a>(&'a self, at_end: &[PoolSnapshot<'a>]) -> Vec<DeviceSplit<'a>> {
        let peaks = self.pools.list.iter().filter_map(|pool| {
            let is_nursery = matches!(PoolRole::of(&pool.name), PoolRole::Nursery(_));
            let memory = self
                .device_of(&pool.name, &pool.levels_at_highest)
                .filter(|_| !is_nursery)?;
            Some(DeviceSplit {
                at_peak_of: Some(&pool.name),
                memory,
            })
        });
        let ends = device_memory(at_end).map(|memory| DeviceSplit {
            at_peak_of: None,
            memory,
        });
        let is_telling =
            |split: &DeviceSplit| split.memory.driver.is_some() || split.memory.cached != 0;
        peaks.chain(ends).filter(is_telling).collect()
    }
}
