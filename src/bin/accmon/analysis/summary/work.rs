//! What ran, and what was sampled.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use accmon::internal::model::resident::{GHC, RESIDENT};
use accmon::internal::model::{Gauge, Snapshot, Unavailable};
use serde_derive::Serialize;

use crate::analysis::gpu::{Source, Total};
use crate::analysis::process::Process;
use crate::analysis::{Analysis, Recording};

#[derive(Serialize)]
pub struct LaneSummary<'a> {
    pub name: &'a str,
    pub process: u32,
    pub kernels: Total,
    pub copies: Total,
    pub graphs: Total,
    pub brackets: Total,
    pub copied_bytes: u64,
}

#[derive(Serialize)]
pub struct Node<'a> {
    pub name: &'a str,
    #[serde(flatten)]
    pub total: Total,
}

/// The kernels or the copies of one name that ran under one label.
#[derive(Serialize)]
pub struct LabelledWork<'a> {
    pub name: &'a str,
    pub label: Option<&'a str>,
    pub process: u32,
    #[serde(flatten)]
    pub total: Total,
    pub bytes: u64,
}

#[derive(Serialize)]
pub struct GraphSummary<'a> {
    pub id: u64,
    pub process: u32,
    pub launches: u64,
    /// Of the launches if they were timed whole, else of their kernels and copies.
    pub total_ns: u64,
    pub kernels: Vec<Node<'a>>,
}

#[derive(Serialize)]
pub struct SeriesSummary<'a> {
    #[serde(skip_serializing_if = "str::is_empty")]
    pub device: &'a str,
    pub name: &'a str,
    pub process: u32,
    pub count: u64,
    pub min: f64,
    pub mean: f64,
    pub max: f64,
}

#[derive(Serialize)]
pub struct UnfinishedZone<'a> {
    pub name: &'a str,
    pub process: u32,
    pub begin_ns: u64,
}

pub fn lanes<'a>((recording, process): (&'a Recording, &Process)) -> Vec<LaneSummary<'a>> {
    let mut lanes: Vec<_> = (process.gpu.lanes.iter())
        .map(|(&name, lane)| {
            let [kernels, copies, graphs, brackets] = lane.work;
            LaneSummary {
                name: recording.outcome.names.text(name),
                process: recording.outcome.header.process,
                kernels,
                copies,
                graphs,
                brackets,
                copied_bytes: lane.copied_bytes,
            }
        })
        .collect();
    // So that stream 7 comes before stream 13.
    lanes.sort_by_key(|lane| (lane.name.len(), lane.name));
    lanes
}

pub fn unfinished_zones<'a>(
    (recording, process): (&'a Recording, &'a Process),
) -> impl Iterator<Item = UnfinishedZone<'a>> {
    (process.zones.unfinished().into_iter()).map(|zone| UnfinishedZone {
        name: zone.name(&recording.outcome.names),
        process: recording.outcome.header.process,
        begin_ns: process.offset_ns.saturating_add(zone.begin),
    })
}

impl Analysis {
    /// The copies, or else the labelled kernels. Most time first.
    pub(super) fn labelled_work(&self, copies: bool) -> Vec<LabelledWork<'_>> {
        let mut rows = Vec::new();
        for (Recording { outcome, .. }, process) in self.each() {
            let wanted = (process.gpu.named_work.iter()).filter(|(work, _)| work.is_copy == copies);
            rows.extend(wanted.map(|(work, &(total, bytes))| LabelledWork {
                name: outcome.names.text(work.name),
                label: Some(outcome.names.text(work.label)).filter(|label| !label.is_empty()),
                process: outcome.header.process,
                total,
                bytes,
            }));
        }
        rows.sort_by_key(|row| (Reverse(row.total.total_ns), row.name, row.label));
        rows
    }

    /// Most time first.
    pub(super) fn graphs(&self) -> Vec<GraphSummary<'_>> {
        let mut graphs = Vec::new();
        for (Recording { outcome, .. }, process) in self.each() {
            for (&id, graph) in &process.gpu.graphs {
                let node = |(&name, &total)| Node {
                    name: outcome.names.text(name),
                    total,
                };
                let mut kernels: Vec<_> = graph.nodes.iter().map(node).collect();
                kernels.sort_by_key(|node| Reverse(node.total.total_ns));
                let times = kernels.iter().map(|node| node.total.total_ns);
                graphs.push(GraphSummary {
                    id,
                    process: outcome.header.process,
                    launches: graph.launches,
                    total_ns: times.fold(0, u64::saturating_add).max(graph.whole.total_ns),
                    kernels,
                });
            }
        }
        graphs.sort_by_key(|graph| Reverse(graph.total_ns));
        graphs
    }

    /// The device samples and the plots. The latest samples also go into `snapshot`.
    pub(super) fn series<'a>(
        &'a self,
        snapshot: &mut Snapshot<'a>,
    ) -> (Vec<SeriesSummary<'a>>, Vec<SeriesSummary<'a>>) {
        let (mut samples, mut plots, mut latest) = (Vec::new(), Vec::new(), BTreeMap::new());
        for (Recording { outcome, .. }, process) in self.each() {
            let text = |id| outcome.names.text(id);
            for (&source, series) in &process.gpu.series {
                let (list, device, name) = match source {
                    Source::Plot(name) => (&mut plots, "", text(name)),
                    Source::Device { device, .. }
                        if [RESIDENT, GHC].contains(&text(device)) && series.count > 0 =>
                    {
                        continue;
                    }
                    Source::Device { device, counter } => {
                        let key = (text(device), text(counter));
                        latest.extend(series.latest.map(|reading| (key, reading.map_err(text))));
                        (&mut samples, key.0, key.1)
                    }
                };
                list.extend((series.count > 0).then(|| SeriesSummary {
                    device,
                    name,
                    process: outcome.header.process,
                    count: series.count,
                    min: series.min,
                    mean: series.sum / series.count as f64,
                    max: series.max,
                }));
            }
        }
        for ((device, counter), reading) in latest {
            match reading {
                Ok(value) => snapshot.gauges.push(Gauge {
                    device,
                    counter,
                    value,
                }),
                Err(cause) => snapshot.unavailable.push(Unavailable {
                    device,
                    what: counter,
                    cause,
                }),
            }
        }
        samples.sort_by_key(|series| (series.device, series.name));
        (samples, plots)
    }
}
