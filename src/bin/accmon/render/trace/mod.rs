//! Events in the Chrome trace format, written as they are read.

mod tracks;

use std::io::{Read, Write};

use accmon::internal::model::{Counter, Event, FrameEdge, HolderId, PoolId, TextId};
use anyhow::Result;
use serde_derive::Serialize;
use serde_json::{Value, json};

use crate::analysis::findings::shortcoming;
use crate::analysis::gpu::Source;
use crate::analysis::process::Process;
use crate::analysis::replay::{Replay, is_half_of_a_level};
use crate::analysis::thinning::{Bucket, Thinner};
use crate::analysis::zones::{OpenZones, Runner, Zone};
use crate::analysis::{Analysis, Recording};
use crate::read::{Names, Reader};
use tracks::{Track, Tracks};

/// A pool with more changes than this is thinned, or Perfetto could not load the trace.
const POOL_SHARES: u64 = 50_000;

#[derive(Default, Serialize)]
struct TraceEntry<'a> {
    ph: &'static str,
    name: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    cat: &'static str,
    pid: u32,
    tid: u32,
    /// Microseconds, like `dur`.
    ts: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    dur: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    id2: Option<Value>,
    #[serde(skip_serializing_if = "Value::is_null")]
    args: Value,
}

fn microseconds(nanoseconds: u64) -> f64 {
    nanoseconds as f64 / 1000.0
}

pub fn write<R: Read>(
    out: &mut dyn Write,
    analysis: &Analysis,
    reread: impl Fn(usize) -> Result<Reader<R>>,
) -> Result<()> {
    write!(out, r#"{{"displayTimeUnit":"ns","traceEvents":["#)?;
    let (mut separator, mut ids) = ("", Vec::new());
    let summary = analysis.summary();
    for (index, (recording, process)) in analysis.each().enumerate() {
        // Processes of different machines or containers can share an id.
        let mut id = recording.outcome.header.process;
        while ids.contains(&id) {
            id = id.wrapping_add(1 << 22 | 1);
        }
        ids.push(id);
        let mut trace = Trace::new(out, &mut separator, id, recording, process);
        let incomplete =
            shortcoming(&summary.recordings[index]).map(|cause| format!(" (incomplete: {cause})"));
        let args = json!({"name": recording.name.clone() + &incomplete.unwrap_or_default()});
        trace.put(
            0,
            TraceEntry {
                ph: "M",
                name: "process_name",
                args,
                ..TraceEntry::default()
            },
        )?;
        let outcome =
            reread(index)?.read_all(|names, time, event| trace.apply(names, time, event))?;
        trace.finish(&outcome.names, outcome.duration_ns)?;
    }
    Ok(writeln!(out, "\n]}}")?)
}

/// The part of the trace that one process makes.
struct Trace<'a> {
    out: &'a mut dyn Write,
    separator: &'a mut &'static str,
    id: u32,
    clock_origin: u64,
    offset_ns: u64,
    replay: Replay,
    levels: Vec<Thinner<i64>>,
    zones: OpenZones,
    tracks: Tracks,
}

impl<'a> Trace<'a> {
    fn new(
        out: &'a mut dyn Write,
        separator: &'a mut &'static str,
        id: u32,
        recording: &Recording,
        process: &Process,
    ) -> Self {
        let pools = process.replay.pools.iter();
        Self {
            out,
            separator,
            id,
            clock_origin: recording.outcome.header.start,
            offset_ns: process.offset_ns,
            replay: Replay::default(),
            levels: pools
                .map(|pool| Thinner::new(pool.changes, process.end_ns, POOL_SHARES))
                .collect(),
            zones: OpenZones::default(),
            tracks: Tracks::default(),
        }
    }

    fn put(&mut self, time: u64, entry: TraceEntry) -> Result<()> {
        let ts = microseconds(self.offset_ns.saturating_add(time));
        writeln!(self.out, "{}", std::mem::replace(self.separator, ","))?;
        let text = serde_json::to_vec(&TraceEntry {
            pid: self.id,
            ts,
            ..entry
        })?;
        Ok(self.out.write_all(&text)?)
    }

    fn instant(&mut self, time: u64, cat: &'static str, name: &str, args: Value) -> Result<()> {
        self.put(
            time,
            TraceEntry {
                ph: "i",
                name,
                cat,
                tid: self.zones.thread,
                args,
                ..TraceEntry::default()
            },
        )
    }

    fn counter(&mut self, time: u64, name: &str, args: Value) -> Result<()> {
        self.put(
            time,
            TraceEntry {
                ph: "C",
                name,
                args,
                ..TraceEntry::default()
            },
        )
    }

    fn levels(&mut self, names: &Names, pool: PoolId, bucket: Option<Bucket<i64>>) -> Result<()> {
        for point in bucket.iter().flat_map(Bucket::points) {
            self.counter(point.time, names.pool(pool), json!({"bytes": point.value}))?;
        }
        Ok(())
    }

    fn apply(&mut self, names: &Names, time: u64, event: Event) -> Result<()> {
        if let Some(change) = self.replay.apply(time, &event)?
            && !is_half_of_a_level(names, &event)
            && let Some(levels) = self.levels.get_mut(change.pool.index())
        {
            let closed = levels.close_before(time);
            levels.push(time, self.replay.pools[change.pool.index()].level.now.bytes);
            self.levels(names, change.pool, closed)?;
        }
        if let Some(zone) = self.zones.apply(time, &event) {
            return self.zone(names, &zone, time, true);
        }
        if let Some((source, value)) = Source::of(&event) {
            return self.counter(time, &source.name(names), json!({"value": value}));
        }
        match event {
            Event::ZoneBegin { zone, .. } => {
                self.zones.get(zone).inspect(|zone| self.tracks.begin(zone));
                Ok(())
            }
            Event::GpuWork { .. } => self.gpu_work(names, event),
            Event::Evict {
                holder, reported, ..
            } => {
                let mut args = json!({"bytes": reported});
                if holder != HolderId::NONE {
                    args["pool"] = names.pool(names.holder(holder).pool).into();
                    args["label"] = names.holding(holder, 0, 0).label.into();
                }
                self.instant(time, "memory", "eviction", args)
            }
            Event::Count {
                counter: Counter::RemoteGcs,
                ..
            } => self.instant(time, "memory", "remote GC", Value::Null),
            Event::OutOfMemory { pool, bytes } => self.instant(
                time,
                "memory",
                "out of memory",
                json!({"pool": names.pool(pool), "bytes": bytes}),
            ),
            Event::Mark { name } => self.instant(time, "mark", name, Value::Null),
            Event::Message { text, .. } | Event::AppInfo { text } => {
                self.instant(time, "message", text, Value::Null)
            }
            Event::Unavailable {
                device,
                what,
                cause,
            } => {
                let name = Source::Device {
                    device,
                    counter: what,
                }
                .name(names)
                    + " unavailable";
                self.instant(time, "gpu", &name, json!({"cause": names.text(cause)}))
            }
            Event::Frame { name, edge } => self.frame(names, time, name, edge),
            _ => Ok(()),
        }
    }

    fn frame(&mut self, names: &Names, time: u64, id: TextId, edge: FrameEdge) -> Result<()> {
        let name = if id == TextId::NONE {
            "frame"
        } else {
            names.text(id)
        };
        let ph = match edge {
            FrameEdge::Boundary => return self.instant(time, "frame", name, Value::Null),
            FrameEdge::Start => "b",
            FrameEdge::End => "e",
        };
        let id2 = Some(json!({"local": format!("{:#x}", id.0)}));
        self.put(
            time,
            TraceEntry {
                ph,
                name,
                cat: "frame",
                id2,
                ..TraceEntry::default()
            },
        )
    }

    /// The track's thread id. A new one is named first.
    fn thread_of(&mut self, names: &Names, track: Track) -> Result<Option<u32>> {
        let Some((tid, is_new)) = self.tracks.thread_id(track) else {
            return Ok(None);
        };
        if is_new {
            let args = json!({"name": track.name(names)});
            self.put(
                0,
                TraceEntry {
                    ph: "M",
                    name: "thread_name",
                    tid,
                    args,
                    ..TraceEntry::default()
                },
            )?;
        }
        Ok(Some(tid))
    }

    /// Slices of a thread must nest, so one that has no place becomes an asynchronous pair.
    fn slice(
        &mut self,
        tid: Option<u32>,
        (begin, duration): (u64, u64),
        entry: TraceEntry,
    ) -> Result<()> {
        if let Some(tid) = tid {
            return self.put(
                begin,
                TraceEntry {
                    ph: "X",
                    tid,
                    dur: Some(microseconds(duration)),
                    ..entry
                },
            );
        }
        let id2 = Some(json!({"local": format!("{:#x}", self.tracks.next_loose_id())}));
        let end = TraceEntry {
            ph: "e",
            id2: id2.clone(),
            args: Value::Null,
            ..entry
        };
        self.put(
            begin,
            TraceEntry {
                ph: "b",
                id2,
                ..entry
            },
        )?;
        self.put(begin.saturating_add(duration), end)
    }

    fn zone(&mut self, names: &Names, zone: &Zone, end: u64, has_ended: bool) -> Result<()> {
        let tid = match zone.runner {
            _ if !self.tracks.end(zone) => None,
            Runner::Thread(id) => Some(id),
            Runner::Task(task) => self.thread_of(names, Track::Task(task))?,
        };
        let mut args = json!({});
        if let Some(site) = names
            .call_site(zone.site)
            .filter(|site| !site.file.is_empty())
        {
            args["site"] = site.to_string().into();
        }
        if !zone.text.is_empty() {
            args["text"] = zone.text.as_str().into();
        }
        if !has_ended {
            args["unfinished"] = true.into();
        }
        let entry = TraceEntry {
            name: zone.name(names),
            cat: "zone",
            args,
            ..TraceEntry::default()
        };
        self.slice(tid, (zone.begin, end - zone.begin), entry)
    }

    fn gpu_work(&mut self, names: &Names, event: Event) -> Result<()> {
        let Event::GpuWork {
            lane,
            name,
            kind,
            start,
            duration,
            weight,
            bytes,
            graph,
            launch,
            ..
        } = event
        else {
            return Ok(());
        };
        let begin = start.saturating_sub(self.clock_origin);
        let tid = match self
            .tracks
            .row_for(lane, kind, begin, begin.saturating_add(duration))
        {
            Some(track) => self.thread_of(names, track)?,
            None => None,
        };
        let stands_for = if weight > 1 { weight.into() } else { 0 };
        let details = [
            ("bytes", bytes),
            ("graph", graph),
            ("launch", launch),
            ("stands_for", stands_for),
        ];
        let args = details
            .into_iter()
            .filter(|&(_, value)| value != 0)
            .collect();
        let cat = ["kernel", "copy", "graph", "bracket"][kind as usize];
        self.slice(
            tid,
            (begin, duration),
            TraceEntry {
                name: names.text(name),
                cat,
                args,
                ..TraceEntry::default()
            },
        )
    }

    fn finish(mut self, names: &Names, end: u64) -> Result<()> {
        for (index, mut levels) in std::mem::take(&mut self.levels).into_iter().enumerate() {
            self.levels(names, PoolId::at(index), levels.close())?;
        }
        for zone in std::mem::take(&mut self.zones)
            .unfinished()
            .into_iter()
            .rev()
        {
            self.zone(names, zone, end, false)?;
        }
        Ok(())
    }
}
