//! Choosing what to chart, and gathering it in one more reading of each recording.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::Read;

use accmon::internal::model::text::Printable;
use accmon::internal::model::{Counter, Event, HolderId, PoolId, TextId};
use anyhow::Result;
use rustc_hash::FxHashMap;
use serde_derive::Serialize;

use super::pool_chart::{PoolChart, PoolSketch};
use super::spans::{Occurrence, Span, Spans};
use crate::analysis::findings::prominence;
use crate::analysis::gpu::{Source, encloses_work, row_name};
use crate::analysis::process::Process;
use crate::analysis::replay::{Replay, is_half_of_a_level};
use crate::analysis::thinning::{Bucket, Thinner};
use crate::analysis::{Analysis, Recording};
use crate::read::{Names, Reader};

/// Of pools, of lanes and of series.
const MOST_OF_A_KIND: usize = 24;
/// Divided among the charts of a kind, this keeps the page at a few megabytes.
const ALL_SHARES: u64 = 8000;
const MOST_SHARES: u64 = 2000;

/// Names that the charts refer to by number.
#[derive(Default, Serialize)]
#[serde(transparent)]
pub struct Strings {
    list: Vec<String>,
    #[serde(skip)]
    numbers: FxHashMap<String, usize>,
}

impl Strings {
    pub fn number(&mut self, printable: String) -> usize {
        *self.numbers.entry(printable).or_insert_with_key(|text| {
            self.list.push(text.clone());
            self.list.len() - 1
        })
    }

    pub fn number_of_text(&mut self, text: &str) -> usize {
        self.number(Printable(text).to_string())
    }
}

#[derive(Serialize)]
struct LaneChart {
    title: String,
    spans: Vec<Span>,
}

#[derive(Serialize)]
struct SeriesChart {
    title: String,
    points: Vec<(u64, f64)>,
}

#[derive(Default, Serialize)]
struct ProcessChart {
    end: u64,
    collections: Vec<Span>,
    marks: Vec<(u64, usize)>,
}

#[derive(Default, Serialize)]
pub struct Charts {
    strings: Strings,
    processes: Vec<ProcessChart>,
    pools: Vec<PoolChart>,
    lanes: Vec<LaneChart>,
    series: Vec<SeriesChart>,
    /// Pools, lanes and series that only the tables show.
    uncharted: usize,
}

/// The weightiest things of one kind, each with the number of its process.
struct Choice<T> {
    chosen: Vec<(usize, T)>,
    left_out: usize,
}

impl<T: Copy> Choice<T> {
    fn among(analysis: &Analysis, weigh: impl Fn(&Process) -> Vec<(u64, T)>) -> Self {
        let of_process = |(index, process)| {
            weigh(process)
                .into_iter()
                .map(move |(weight, it)| (weight, index, it))
        };
        let mut all: Vec<_> = analysis
            .processes
            .iter()
            .enumerate()
            .flat_map(of_process)
            .collect();
        all.retain(|&(weight, ..)| weight > 0);
        all.sort_by_key(|&(weight, ..)| Reverse(weight));
        Self {
            left_out: all.len().saturating_sub(MOST_OF_A_KIND),
            chosen: all
                .into_iter()
                .take(MOST_OF_A_KIND)
                .map(|(_, index, it)| (index, it))
                .collect(),
        }
    }

    fn of(&self, process: usize) -> impl Iterator<Item = T> {
        self.chosen
            .iter()
            .filter(move |&&(index, _)| index == process)
            .map(|&(_, it)| it)
    }

    fn shares(&self) -> u64 {
        (ALL_SHARES / self.chosen.len().max(1) as u64).min(MOST_SHARES)
    }
}

/// One process's charts, while its recording is read.
struct Sketches<'a> {
    clock_origin: u64,
    replay: Replay,
    /// By pool.
    pools: Vec<Option<PoolSketch<'a>>>,
    collections: Spans,
    lanes: BTreeMap<TextId, [Spans; 2]>,
    series: BTreeMap<Source, (Thinner<f64>, Vec<Bucket<f64>>)>,
}

impl Charts {
    pub fn of<R: Read>(
        analysis: &Analysis,
        reread: impl Fn(usize) -> Result<Reader<R>>,
    ) -> Result<Self> {
        let pools = Choice::among(analysis, |process| {
            let pools = process.replay.pools.iter().enumerate();
            // One that only ever ran out is worth a chart too.
            pools
                .map(|(index, pool)| (pool.level.highest as u64 + 1, PoolId::at(index)))
                .collect()
        });
        let lanes = Choice::among(analysis, |process| {
            let lanes = process.gpu.lanes.iter();
            lanes
                .map(|(&id, lane)| (lane.work.iter().map(|work| work.count).sum(), id))
                .collect()
        });
        let series = Choice::among(analysis, |process| {
            (process.gpu.series.iter())
                .map(|(&source, series)| (series.count, source))
                .collect()
        });
        let uncharted = pools.left_out + lanes.left_out + series.left_out;
        let mut charts = Self {
            uncharted,
            ..Self::default()
        };
        for (index, (recording, process)) in analysis.each().enumerate() {
            let (names, end) = (&recording.outcome.names, process.end_ns);
            let lane = |id| {
                let count = process.gpu.lanes[&id]
                    .work
                    .iter()
                    .map(|work| work.count)
                    .sum();
                (
                    id,
                    [(); 2].map(|()| Spans::new(count, end, 2 * lanes.shares())),
                )
            };
            let thinner =
                |source| Thinner::new(process.gpu.series[&source].count, end, series.shares());
            let collections = process.replay.counters[Counter::RemoteGcs] as u64;
            let mut sketches = Sketches {
                clock_origin: recording.outcome.header.start,
                replay: Replay::default(),
                pools: process.replay.pools.iter().map(|_| None).collect(),
                collections: Spans::new(collections, end, pools.shares()),
                lanes: lanes.of(index).map(lane).collect(),
                series: series
                    .of(index)
                    .map(|source| (source, (thinner(source), Vec::new())))
                    .collect(),
            };
            for pool in pools.of(index) {
                let sketch =
                    PoolSketch::new(pool, process, names, pools.shares(), &mut charts.strings);
                sketches.pools[pool.index()] = Some(sketch);
            }
            reread(index)?.read_all(|names, time, event| {
                sketches.apply(names, time, &event, &mut charts.strings)
            })?;
            charts.add(
                sketches,
                pools.of(index),
                (recording, process),
                analysis.processes.len() > 1,
            );
        }
        Ok(charts)
    }

    fn add(
        &mut self,
        mut sketches: Sketches,
        pools: impl Iterator<Item = PoolId>,
        (recording, process): (&Recording, &Process),
        names_process: bool,
    ) {
        let (names, strings, offset) = (
            &recording.outcome.names,
            &mut self.strings,
            process.offset_ns,
        );
        let title = |name: &str| match names_process {
            true => format!(
                "{} in process {}",
                Printable(name),
                recording.outcome.header.process
            ),
            false => Printable(name).to_string(),
        };
        let mut pools: Vec<_> = pools.collect();
        pools.sort_by_key(|&pool| prominence(names.pool(pool)));
        for pool in pools {
            let (sketch, title) = (sketches.pools[pool.index()].take(), title(names.pool(pool)));
            let finish = |sketch: PoolSketch| {
                sketch.finish(title, self.processes.len(), &sketches.replay, strings)
            };
            self.pools.extend(sketch.map(finish));
        }
        for (lane, rows) in sketches.lanes {
            for (encloses, row) in [false, true].into_iter().zip(rows) {
                let spans = row.finish(offset, |id| strings.number_of_text(names.text(id)));
                let title = title(&row_name(names.text(lane), encloses));
                self.lanes
                    .extend((!spans.is_empty()).then_some(LaneChart { title, spans }));
            }
        }
        for (source, (mut thinner, mut buckets)) in sketches.series {
            buckets.extend(thinner.close());
            let points = buckets.iter().flat_map(Bucket::points);
            let points = points
                .map(|point| (offset.saturating_add(point.time), point.value))
                .collect();
            self.series.push(SeriesChart {
                title: title(&source.name(names)),
                points,
            });
        }
        let marks = process.marks.iter();
        self.processes.push(ProcessChart {
            end: offset.saturating_add(process.end_ns),
            collections: sketches.collections.finish(offset, |_| 0),
            marks: marks
                .map(|(time, name)| (offset.saturating_add(*time), strings.number_of_text(name)))
                .collect(),
        });
    }
}

impl<'a> Sketches<'a> {
    fn pool(&mut self, pool: PoolId) -> Option<&mut PoolSketch<'a>> {
        self.pools.get_mut(pool.index())?.as_mut()
    }

    #[inline(always)]
    fn apply(
        &mut self,
        names: &Names,
        time: u64,
        event: &Event,
        strings: &mut Strings,
    ) -> Result<()> {
        let changed = match *event {
            Event::Alloc { holder, .. } | Event::Free { holder, .. } => names.holder(holder).pool,
            Event::Evict { holder, .. } if holder != HolderId::NONE => names.holder(holder).pool,
            Event::Clear { pool } => pool,
            _ => PoolId::NONE,
        };
        let mut sketch = self.pools.get_mut(changed.index()).and_then(Option::as_mut);
        if let Some(sketch) = &mut sketch {
            sketch.before_change(
                time,
                &self.replay,
                strings,
                is_half_of_a_level(names, event),
            );
        }
        self.replay.apply(time, event)?;
        if let Some(sketch) = sketch.filter(|_| !is_half_of_a_level(names, event)) {
            sketch.after_change(time, &mut self.replay);
        }
        if !matches!(event, Event::Alloc { .. } | Event::Free { .. }) {
            self.mark(names, time, event);
        }
        Ok(())
    }

    fn mark(&mut self, names: &Names, time: u64, event: &Event) -> Option<()> {
        match *event {
            Event::Evict { holder, bytes, .. } if holder != HolderId::NONE => {
                let holder = names.holder(holder);
                self.pool(holder.pool)?.evicted(time, bytes, holder.label);
            }
            Event::OutOfMemory { pool, bytes } => self.pool(pool)?.ran_out(time, bytes),
            Event::Count {
                counter: Counter::RemoteGcs,
                ..
            } => {
                self.collections.add(Occurrence {
                    begin: time,
                    end: time,
                    ..Occurrence::default()
                });
            }
            Event::GpuWork {
                lane,
                name,
                kind,
                start,
                duration,
                graph,
                launch,
                ..
            } => {
                let begin = start.saturating_sub(self.clock_origin);
                let work = Occurrence {
                    begin,
                    end: begin.saturating_add(duration),
                    amount: duration,
                    name,
                    graph,
                    launch,
                };
                self.lanes.get_mut(&lane)?[usize::from(encloses_work(kind))].add(work);
            }
            _ => {
                let (source, value) = Source::of(event)?;
                let (thinner, buckets) = self.series.get_mut(&source)?;
                buckets.extend(thinner.close_before(time));
                thinner.push(time, value);
            }
        }
        Some(())
    }
}
