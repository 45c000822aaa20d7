//! The answers, with names in place of ids and the processes added up. Every report starts here.

mod failures;
mod haskell;
mod holdings;
mod pools;
mod trends;
mod work;

use accmon::internal::model::{Anomaly, KernelStats, Snapshot, limits};
use accmon::internal::views::recording::header::Stop;
use serde_derive::Serialize;

use super::misuse::Misuse;
use super::process::{Inheritance, Process};
use super::replay::saturated;
use super::{Analysis, Recording};
use crate::read::{Ending, Gap};
pub use failures::{Aftermath, DeviceSplit, OutOfMemory};
pub use haskell::{ResidentSummary, SurvivalAccount};
pub use holdings::{HolderShare, OwnerName, total};
pub use pools::PoolAnswers;
pub use trends::{Gain, Growth};
pub use work::{GraphSummary, LabelledWork, LaneSummary, SeriesSummary, UnfinishedZone};

#[derive(Serialize)]
pub struct FileSummary<'a> {
    pub file: &'a str,
    pub process: u32,
    pub parent: u32,
    pub unix_start_ns: u64,
    pub start_ns: u64,
    pub duration_ns: u64,
    pub records: u64,
    pub unverified_records: u64,
    #[serde(serialize_with = "name_ending")]
    pub ending: Ending,
    #[serde(serialize_with = "name_stop")]
    pub stopped: Option<Stop>,
    pub dropped_events: u64,
    /// The middle that the size limit left out.
    pub gap: Option<Gap>,
    /// Why a process that this one forked, or the program that it became, is not among the recordings.
    #[serde(rename = "missing_child")]
    pub missing_sequel: Option<&'static str>,
    #[serde(skip)]
    pub ends_at_exec: bool,
    /// Whether a limit of the monitor's kept a block out of the ledger.
    pub passed_a_limit: bool,
    pub pools: Vec<OwnPool<'a>>,
}

/// One process's share of a pool.
#[derive(Serialize)]
pub struct OwnPool<'a> {
    pub name: &'a str,
    pub live_bytes: i64,
    pub peak_bytes: i64,
    #[serde(skip)]
    pub is_estimated: bool,
}

#[derive(Serialize)]
pub struct Mark<'a> {
    pub name: &'a str,
    pub time_ns: u64,
    pub process: u32,
}

/// Its own fields are what the JSON report adds to the snapshot.
#[derive(Serialize)]
pub struct Summary<'a> {
    #[serde(skip)]
    pub snapshot: Snapshot<'a>,
    /// One for each of the snapshot's pools.
    #[serde(skip)]
    pub answers: Vec<PoolAnswers<'a>>,
    pub complete: bool,
    pub duration_ns: u64,
    pub recordings: Vec<FileSummary<'a>>,
    pub device_memory: Vec<DeviceSplit<'a>>,
    /// Of each process that was sampled.
    pub resident: Vec<ResidentSummary>,
    #[serde(skip)]
    pub accounts: Vec<SurvivalAccount<'a>>,
    pub misuses: &'a [Misuse],
    pub copies: Vec<LabelledWork<'a>>,
    pub labelled_kernels: Vec<LabelledWork<'a>>,
    pub lanes: Vec<LaneSummary<'a>>,
    pub graphs: Vec<GraphSummary<'a>>,
    pub samples: Vec<SeriesSummary<'a>>,
    pub plots: Vec<SeriesSummary<'a>>,
    pub zones: Vec<KernelStats<'a>>,
    pub unfinished_zones: Vec<UnfinishedZone<'a>>,
    pub marks: Vec<Mark<'a>>,
    /// Events that a table had no room for.
    pub omitted_from_tables: u64,
    /// Holders and pools that held nothing any more, and were let go of to bound memory.
    pub forgotten_holders: u64,
    pub forgotten_pools: u64,
    /// The most that one of those pools can have held.
    #[serde(skip)]
    pub forgotten_peak_bytes: i64,
}

fn name_ending<S: serde::Serializer>(ending: &Ending, to: S) -> Result<S::Ok, S::Error> {
    to.serialize_str(match ending {
        Ending::Exited => "exited",
        Ending::Died => "died",
        Ending::CutOff => "cut_off",
        Ending::StillRunning => "still_running",
    })
}

fn name_stop<S: serde::Serializer>(stop: &Option<Stop>, to: S) -> Result<S::Ok, S::Error> {
    match stop {
        None => to.serialize_none(),
        Some(Stop::SizeLimit) => to.serialize_str("size_limit"),
        Some(Stop::WriteError) => to.serialize_str("write_error"),
    }
}

impl FileSummary<'_> {
    pub fn is_complete(&self) -> bool {
        let goes_on = self.ends_at_exec && self.missing_sequel.is_none();
        (self.ending == Ending::Exited || goes_on) && self.stopped.is_none()
    }

    /// Whether the process did things before its end that the file does not show.
    pub fn lacks_events(&self) -> bool {
        self.stopped.is_some()
            || self.passed_a_limit
            || self.missing_sequel.is_some()
            || matches!(self.ending, Ending::CutOff | Ending::StillRunning)
    }
}

impl Analysis {
    pub fn summary(&self) -> Summary<'_> {
        let recordings: Vec<_> = self.each().map(|file| self.describe_file(file)).collect();
        let (pools, answers) = (self.pools.list.iter().enumerate())
            .filter(|(_, pool)| !pool.members.is_empty())
            .map(|(number, pool)| self.describe_pool(number, pool))
            .unzip();
        let mut snapshot = Snapshot {
            pools,
            kernels: self.kernels.stats(),
            ..Snapshot::default()
        };
        self.add_tallies(&mut snapshot);
        let (samples, plots) = self.series(&mut snapshot);
        let omitted =
            |process: &Process| process.gpu.omitted + process.zones.omitted + process.omitted_marks;
        let forgotten = || self.processes.iter().map(|process| process.forgotten);
        Summary {
            complete: recordings.iter().all(FileSummary::is_complete),
            duration_ns: self.duration_ns(),
            recordings,
            device_memory: self.device_splits(&snapshot.pools),
            resident: self.each().filter_map(haskell::resident).collect(),
            accounts: self.accounts(),
            misuses: &self.misuses,
            copies: self.labelled_work(true),
            labelled_kernels: self.labelled_work(false),
            forgotten_holders: forgotten().map(|it| it.holders).sum(),
            forgotten_pools: forgotten().map(|it| it.pools).sum(),
            forgotten_peak_bytes: forgotten().fold(0, |sum, it| sum.saturating_add(it.peak_bytes)),
            lanes: self.each().flat_map(work::lanes).collect(),
            graphs: self.graphs(),
            samples,
            plots,
            zones: self.zones.stats(),
            unfinished_zones: self.each().flat_map(work::unfinished_zones).collect(),
            marks: self.each().flat_map(marks).collect(),
            omitted_from_tables: self.processes.iter().map(omitted).sum::<u64>()
                + self.kernels.omitted
                + self.zones.omitted,
            snapshot,
            answers,
        }
    }

    /// What would count twice, because the process's parent is among the recordings.
    fn double_counted(&self, index: usize) -> Option<&Inheritance> {
        self.parents[index].and(self.processes[index].inheritance.as_ref())
    }

    fn add_tallies(&self, sum: &mut Snapshot) {
        let nothing = Inheritance::default();
        for (index, (recording, process)) in self.each().enumerate() {
            let inherited = self.double_counted(index).unwrap_or(&nothing);
            for (counter, value) in process.replay.counters.iter() {
                let own = value.wrapping_sub(inherited.counters[counter]);
                sum.counters[counter] = sum.counters[counter].wrapping_add(own);
            }
            let own = (process.replay.anomalies.iter())
                .map(|(kind, count)| (kind, count - inherited.anomalies[kind]));
            let dropped = saturated(recording.outcome.header.dropped);
            for (kind, count) in own.chain([(Anomaly::DroppedEvent, dropped)]) {
                sum.anomalies[kind] = sum.anomalies[kind].saturating_add(count);
            }
        }
    }

    fn describe_file<'a>(
        &self,
        (recording, process): (&'a Recording, &Process),
    ) -> FileSummary<'a> {
        let (outcome, header) = (&recording.outcome, &recording.outcome.header);
        let pools = process.replay.defined_pools().map(|(id, pool)| OwnPool {
            name: outcome.names.pool(id),
            live_bytes: pool.level.now.bytes,
            peak_bytes: pool.peak_bytes,
            is_estimated: pool.is_estimated,
        });
        let pools: Vec<_> = pools.collect();
        let headers = self.recordings.iter().map(|other| &other.outcome.header);
        // Passing another limit only costs a name.
        let may_lack_blocks = process.has_unplaced_allocations
            || pools.len() >= limits::POOLS
            || outcome.gap.is_some();
        FileSummary {
            file: &recording.name,
            process: header.process,
            parent: header.parent,
            unix_start_ns: header.unix_start,
            start_ns: process.offset_ns,
            duration_ns: outcome.duration_ns,
            records: outcome.records,
            unverified_records: outcome.unverified,
            ending: outcome.ending,
            stopped: header.stop,
            dropped_events: header.dropped,
            gap: outcome.gap,
            missing_sequel: outcome.missing_sequel(headers),
            ends_at_exec: outcome.ends_at_exec(),
            passed_a_limit: may_lack_blocks && process.replay.anomalies[Anomaly::OverLimit] > 0,
            pools,
        }
    }
}

fn marks<'a>((recording, process): (&Recording, &'a Process)) -> impl Iterator<Item = Mark<'a>> {
    process.marks.iter().map(|(time, name)| Mark {
        name,
        time_ns: process.offset_ns.saturating_add(*time),
        process: recording.outcome.header.process,
    })
}
