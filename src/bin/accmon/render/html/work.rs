//! One file's GPU lanes, zones, device samples and plots, while it is read a second time.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use accmon::internal::model::resident::{GHC, RESIDENT};
use accmon::internal::model::text::{Printable, ShortName};
use accmon::internal::model::{Event, KernelStats, TextId};
use rustc_hash::FxHashMap;
use serde_derive::Serialize;

use super::catalogue::Catalogue;
use super::spans::{Occurrence, Span, Spans};
use crate::analysis::gpu::{Source, encloses_work, row_name};
use crate::analysis::process::Process;
use crate::analysis::thinning::{Bucket, Thinner};
use crate::analysis::zones::{OpenZones, Zone};
use crate::analysis::{Analysis, Recording};
use crate::read::Names;

/// Of lanes, and of series.
const MOST_OF_A_KIND: usize = 24;
const MOST_ZONES: usize = 8;
/// Divided among the charts of a kind, this keeps the page at a few megabytes.
const ALL_SHARES: u64 = 8000;
const MOST_SHARES: u64 = 2000;

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
enum LaneKind {
    Lanes,
    Zones,
}

#[derive(Serialize)]
struct LaneChart {
    kind: LaneKind,
    title: u32,
    file: usize,
    spans: Vec<Span>,
}

#[derive(Serialize)]
struct SeriesChart {
    name: u32,
    file: usize,
    is_thinned: bool,
    points: Vec<(u64, f64)>,
}

/// The longest run of a kernel or zone in a file: its name, file, begin and end.
#[derive(Serialize)]
struct LongestRun(LaneKind, u32, usize, u64, u64);

#[derive(Serialize)]
pub struct WorkCharts<'a> {
    lanes: Vec<LaneChart>,
    series: Vec<SeriesChart>,
    longest: Vec<LongestRun>,
    /// Lanes, zones and series that only the tables show.
    uncharted: usize,
    #[serde(skip)]
    chosen_lanes: Choice<TextId>,
    #[serde(skip)]
    chosen_series: Choice<Source>,
    /// Most time first.
    #[serde(skip)]
    zones: &'a [KernelStats<'a>],
}

/// The most frequent things of one kind, each with its count and the number of its file.
struct Choice<T> {
    chosen: Vec<(u64, usize, T)>,
    left_out: usize,
}

impl<T: Copy> Choice<T> {
    fn among(analysis: &Analysis, count: impl Fn(&Names, &Process) -> Vec<(u64, T)>) -> Self {
        let mut chosen = Vec::new();
        for (file, (recording, process)) in analysis.each().enumerate() {
            let counted = count(&recording.outcome.names, process)
                .into_iter()
                .filter(|&(count, _)| count > 0);
            chosen.extend(counted.map(|(count, it)| (count, file, it)));
        }
        chosen.sort_by_key(|&(count, ..)| Reverse(count));
        let left_out = chosen.len().saturating_sub(MOST_OF_A_KIND);
        chosen.truncate(MOST_OF_A_KIND);
        Self { chosen, left_out }
    }

    fn of(&self, file: usize) -> impl Iterator<Item = (u64, T)> {
        let own = self.chosen.iter().filter(move |&&(_, at, _)| at == file);
        own.map(|&(count, _, it)| (count, it))
    }
}

fn shares_among(charts: usize) -> u64 {
    (ALL_SHARES / charts.max(1) as u64).clamp(1, MOST_SHARES)
}

#[derive(Default)]
struct Longest(u64, u64);

impl Longest {
    fn add(&mut self, run: &Occurrence) {
        if run.end - run.begin >= self.1 - self.0 {
            *self = Self(run.begin, run.end);
        }
    }
}

pub struct WorkSketch<'a> {
    clock_origin: u64,
    end_ns: u64,
    lanes: BTreeMap<TextId, [Spans; 2]>,
    kernels: BTreeMap<TextId, Longest>,
    open_zones: OpenZones,
    zones: FxHashMap<&'a str, (Option<Longest>, Option<Spans>)>,
    series: BTreeMap<Source, (Thinner<f64>, Vec<Bucket<f64>>)>,
}

impl<'a> WorkCharts<'a> {
    pub fn new(analysis: &Analysis, zones: &'a [KernelStats<'a>]) -> Self {
        let chosen_lanes = Choice::among(analysis, |_, process| {
            let lanes = process.gpu.lanes.iter();
            lanes
                .map(|(&id, lane)| (lane.work.iter().map(|work| work.count).sum(), id))
                .collect()
        });
        let chosen_series = Choice::among(analysis, |names, process| {
            let has_other_chart = |source: Source| matches!(source, Source::Device { device, .. } if [RESIDENT, GHC].contains(&names.text(device)));
            (process.gpu.series.iter())
                .filter(|&(&source, _)| !has_other_chart(source))
                .map(|(&source, series)| (series.count, source))
                .collect()
        });
        let other_zones = zones.len().saturating_sub(MOST_ZONES);
        Self {
            lanes: Vec::new(),
            series: Vec::new(),
            longest: Vec::new(),
            uncharted: chosen_lanes.left_out + chosen_series.left_out + other_zones,
            chosen_lanes,
            chosen_series,
            zones,
        }
    }

    pub fn sketch(&self, analysis: &Analysis, file: usize) -> WorkSketch<'a> {
        let end_ns = analysis.processes[file].end_ns;
        let lane_shares = 2 * shares_among(self.chosen_lanes.chosen.len());
        let lane = |(count, id)| (id, [(); 2].map(|()| Spans::new(count, end_ns, lane_shares)));
        let series_shares = shares_among(self.chosen_series.chosen.len());
        let series =
            |(count, source)| (source, (Thinner::new(count, end_ns, series_shares), vec![]));
        let zone_shares = shares_among(MOST_ZONES * analysis.processes.len());
        let zone = |(rank, zone): (usize, &KernelStats<'a>)| {
            let spans = (rank < MOST_ZONES).then(|| Spans::new(zone.count, end_ns, zone_shares));
            (zone.name, (None, spans))
        };
        WorkSketch {
            clock_origin: analysis.recordings[file].outcome.header.start,
            end_ns,
            lanes: self.chosen_lanes.of(file).map(lane).collect(),
            kernels: BTreeMap::new(),
            open_zones: OpenZones::default(),
            zones: self.zones.iter().enumerate().map(zone).collect(),
            series: self.chosen_series.of(file).map(series).collect(),
        }
    }

    pub fn add(
        &mut self,
        (file, recording): (usize, &Recording),
        mut sketch: WorkSketch,
        catalogue: &mut Catalogue,
    ) {
        let names = &recording.outcome.names;
        for zone in std::mem::take(&mut sketch.open_zones).unfinished() {
            sketch.add_zone(names, zone, sketch.end_ns);
        }
        let mut add_lane = |kind, title, spans: Vec<Span>| {
            self.lanes.extend((!spans.is_empty()).then_some(LaneChart {
                kind,
                title,
                file,
                spans,
            }));
        };
        for (name, Longest(begin, end)) in sketch.kernels {
            (self.longest).push(LongestRun(
                LaneKind::Lanes,
                catalogue.text(names.text(name)),
                file,
                begin,
                end,
            ));
        }
        for (lane, rows) in sketch.lanes {
            for (encloses, row) in [false, true].into_iter().zip(rows) {
                let spans = row.finish(|id| catalogue.printable(ShortName(names.text(TextId(id)))));
                let title = catalogue.text(&row_name(names.text(lane), encloses));
                add_lane(LaneKind::Lanes, title, spans);
            }
        }
        for zone in self.zones {
            if let Some((Some(Longest(begin, end)), spans)) = sketch.zones.remove(zone.name) {
                let name = catalogue.printable(Printable(zone.name));
                (self.longest).push(LongestRun(LaneKind::Zones, name, file, begin, end));
                let spans = spans.map_or(Vec::new(), |spans| spans.finish(|_| name));
                add_lane(LaneKind::Zones, name, spans);
            }
        }
        for (source, (mut thinner, mut buckets)) in sketch.series {
            buckets.extend(thinner.close());
            let points = buckets.iter().flat_map(Bucket::points);
            self.series.push(SeriesChart {
                name: catalogue.text(&source.name(names)),
                file,
                is_thinned: !thinner.keeps_every_point(),
                points: points.map(|point| (point.time, point.value)).collect(),
            });
        }
    }
}

impl WorkSketch<'_> {
    pub fn apply(&mut self, names: &Names, time: u64, event: &Event) -> Option<()> {
        if let Event::Gap { .. } = event {
            for zone in Vec::from_iter(self.open_zones.abandon()) {
                self.add_zone(names, &zone, time);
            }
        } else if let Some(zone) = self.open_zones.apply(time, event) {
            self.add_zone(names, &zone, time);
        } else if let Event::GpuWork {
            lane,
            name,
            kind,
            start,
            duration,
            graph,
            launch,
            ..
        } = *event
        {
            let begin = start.saturating_sub(self.clock_origin);
            let work = Occurrence {
                begin,
                end: begin.saturating_add(duration),
                amount: duration,
                name: name.0,
                graph,
                launch,
            };
            self.lanes.get_mut(&lane)?[usize::from(encloses_work(kind))].add(work);
            self.kernels.entry(name).or_default().add(&work);
        } else {
            let (source, value) = Source::of(event)?;
            let (thinner, buckets) = self.series.get_mut(&source)?;
            buckets.extend(thinner.close_before(time));
            thinner.push(time, value);
        }
        Some(())
    }

    fn add_zone(&mut self, names: &Names, zone: &Zone, end: u64) {
        let Some((longest, spans)) = self.zones.get_mut(zone.name(names)) else {
            return;
        };
        let amount = end.saturating_sub(zone.begin);
        let run = Occurrence {
            end: zone.begin + amount,
            ..Occurrence::at(zone.begin, amount, 0)
        };
        longest.get_or_insert_default().add(&run);
        if let Some(spans) = spans {
            spans.add(run);
        }
    }
}
