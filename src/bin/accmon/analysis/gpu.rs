//! One process's GPU lanes and graphs, and its device samples and plots.

use std::collections::BTreeMap;

use accmon::internal::model::{Event, GpuWorkKind, TextId, limits};
use rustc_hash::{FxHashMap, FxHashSet};
use serde_derive::Serialize;

use crate::read::Names;

const MOST_LANES: usize = 4096;
const MOST_NAMED_WORK: usize = 100_000;
/// Of graphs, and of the kernels in all graphs together.
const MOST_GRAPH_ROWS: usize = 100_000;
/// The records of one launch arrive within this many other launches of each other.
const RECENT_LAUNCHES: usize = 1 << 16;

#[derive(Clone, Copy, Default, Serialize)]
pub struct Total {
    pub count: u64,
    pub total_ns: u64,
}

impl Total {
    fn add(&mut self, duration: u64) {
        self.count += 1;
        self.total_ns = self.total_ns.saturating_add(duration);
    }
}

#[derive(Default)]
pub struct Lane {
    /// By `GpuWorkKind`.
    pub work: [Total; 4],
    pub copied_bytes: u64,
}

#[derive(Default)]
pub struct Graph {
    pub launches: u64,
    /// Launches that were timed as a whole.
    pub whole: Total,
    /// Its kernels and copies.
    pub nodes: BTreeMap<TextId, Total>,
}

/// What kernels or copies of one name are told apart by.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct WorkName {
    pub is_copy: bool,
    pub name: TextId,
    pub label: TextId,
}

/// The samples of a device counter, or the points of a plot.
#[derive(Default)]
pub struct Series {
    pub count: u64,
    pub min: f64,
    pub max: f64,
    pub sum: f64,
    /// The latest value, or why there was none.
    pub latest: Option<Result<f64, TextId>>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    Device { device: TextId, counter: TextId },
    Plot(TextId),
}

impl Source {
    pub fn of(event: &Event) -> Option<(Self, f64)> {
        match *event {
            Event::Sample {
                device,
                counter,
                value,
            } => Some((Self::Device { device, counter }, value)),
            Event::Plot { name, value } => Some((Self::Plot(name), value)),
            _ => None,
        }
    }

    pub fn name(self, names: &Names) -> String {
        match self {
            Self::Device {
                device: TextId::NONE,
                counter: name,
            }
            | Self::Plot(name) => names.text(name).into(),
            Self::Device { device, counter } => {
                format!("{} {}", names.text(device), names.text(counter))
            }
        }
    }
}

/// Whether kernels and copies may be reported inside it too. Such work is drawn on a row of its own.
pub fn encloses_work(kind: GpuWorkKind) -> bool {
    matches!(kind, GpuWorkKind::Graph | GpuWorkKind::Bracket)
}

pub fn row_name(lane: &str, encloses: bool) -> String {
    format!("{lane}{}", if encloses { " (spans)" } else { "" })
}

#[derive(Default)]
pub struct Gpu {
    pub lanes: BTreeMap<TextId, Lane>,
    pub graphs: BTreeMap<u64, Graph>,
    pub series: BTreeMap<Source, Series>,
    /// Every copy and each labelled kernel, with the bytes copied.
    pub named_work: FxHashMap<WorkName, (Total, u64)>,
    /// Events that are left out of a table because it was full.
    pub omitted: u64,
    graph_nodes: usize,
    recent_launches: [FxHashSet<(u64, u64)>; 2],
}

/// `None` if the key is new and there is no room.
fn row<K: Ord, V: Default>(table: &mut BTreeMap<K, V>, key: K, has_room: bool) -> Option<&mut V> {
    match has_room {
        true => Some(table.entry(key).or_default()),
        false => table.get_mut(&key),
    }
}

impl Gpu {
    pub fn apply(&mut self, event: &Event) {
        let kept = match *event {
            Event::GpuWork {
                lane,
                name,
                kind,
                duration,
                bytes,
                graph,
                launch,
                label,
                ..
            } => {
                let is_copy = kind == GpuWorkKind::Copy;
                let named = self.add_by_name(
                    WorkName {
                        is_copy,
                        name,
                        label,
                    },
                    duration,
                    bytes,
                );
                let in_lane = self.add_to_lane(lane, kind, duration, bytes).and(named);
                let node = (kind != GpuWorkKind::Graph).then_some(name);
                match graph {
                    0 => in_lane,
                    _ => self
                        .add_to_graph(graph, launch, node, duration)
                        .and(in_lane),
                }
            }
            Event::Unavailable {
                device,
                what: counter,
                cause,
            } => {
                let series = self.series_of(Source::Device { device, counter });
                series.map(|series| series.latest = Some(Err(cause)))
            }
            _ => Source::of(event).map_or(Some(()), |(source, value)| self.sample(source, value)),
        };
        self.omitted += u64::from(kept.is_none());
    }

    fn add_by_name(&mut self, work: WorkName, duration: u64, bytes: u64) -> Option<()> {
        if work.is_copy || work.label != TextId::NONE {
            let (total, copied) = match self.named_work.len() {
                ..MOST_NAMED_WORK => self.named_work.entry(work).or_default(),
                _ => self.named_work.get_mut(&work)?,
            };
            total.add(duration);
            *copied = copied.saturating_add(bytes);
        }
        Some(())
    }

    fn add_to_lane(
        &mut self,
        lane: TextId,
        kind: GpuWorkKind,
        duration: u64,
        bytes: u64,
    ) -> Option<()> {
        let has_room = self.lanes.len() < MOST_LANES;
        let lane = row(&mut self.lanes, lane, has_room)?;
        lane.work[kind as usize].add(duration);
        lane.copied_bytes = lane.copied_bytes.saturating_add(bytes);
        Some(())
    }

    fn add_to_graph(
        &mut self,
        id: u64,
        launch: u64,
        node: Option<TextId>,
        duration: u64,
    ) -> Option<()> {
        let has_room = self.graphs.len() < MOST_GRAPH_ROWS;
        let graph = row(&mut self.graphs, id, has_room)?;
        let [newer, older] = &mut self.recent_launches;
        graph.launches += u64::from(newer.insert((id, launch)) && !older.contains(&(id, launch)));
        if newer.len() == RECENT_LAUNCHES {
            *older = std::mem::take(newer);
        }
        let total = match node {
            Some(name) => row(&mut graph.nodes, name, self.graph_nodes < MOST_GRAPH_ROWS)?,
            None => &mut graph.whole,
        };
        self.graph_nodes += usize::from(node.is_some() && total.count == 0);
        total.add(duration);
        Some(())
    }

    fn series_of(&mut self, source: Source) -> Option<&mut Series> {
        // Room for as many plots as device counters.
        let has_room = self.series.len() < 2 * limits::GAUGES;
        row(&mut self.series, source, has_room)
    }

    fn sample(&mut self, source: Source, value: f64) -> Option<()> {
        let series = self.series_of(source)?;
        if series.count == 0 {
            (series.min, series.max) = (value, value);
        }
        (series.min, series.max) = (series.min.min(value), series.max.max(value));
        series.count += 1;
        series.sum += value;
        series.latest = Some(Ok(value));
        Some(())
    }
}
