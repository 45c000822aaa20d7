//! One viewer's session: what each event looks like in Tracy.

use super::definitions::{FeedNames, SourcePlace, put};
use super::feed::Image;
use super::forwarder::FeedSource;
use super::frames::Frames;
use super::gpu_lanes::GpuLanes;
use super::pools::ShownPool;
use super::queue::{Name, Queue, Stamp, ZoneNote};
use super::statics::Statics;
use super::zones::{ZoneOwner, Zones};
use crate::model::{Counter, Event, PoolId, TextId};
use crate::views::text::number::{Grouped, Size};

const RED: u32 = 0xff_50_50;
const AMBER: u32 = 0xff_c0_40;
const GREEN: u32 = 0x70_e0_70;
const BLUE: u32 = 0x70_b0_ff;

pub struct Session<'a, S> {
    source: &'a S,
    statics: &'a mut Statics,
    pub queue: Queue,
    at: Stamp,
    names: FeedNames,
    pools: Vec<Option<ShownPool>>,
    zones: Zones,
    frames: Frames,
    gpu_lanes: GpuLanes,
    /// Events that Tracy has no way to show.
    unshowable: u64,
    /// From a gap in the events until the replay after it is over.
    is_refilling: bool,
}

#[inline]
fn shown_pool(pools: &mut [Option<ShownPool>], id: PoolId) -> Option<&mut ShownPool> {
    pools.get_mut(id.index())?.as_mut()
}

impl<'a, S: FeedSource> Session<'a, S> {
    pub fn new(source: &'a S, statics: &'a mut Statics, queue: Queue) -> Self {
        Self {
            source,
            statics,
            at: Stamp {
                time: queue.began_at(),
                thread: std::process::id(),
            },
            queue,
            names: FeedNames::default(),
            pools: Vec::new(),
            zones: Zones::default(),
            frames: Frames::default(),
            gpu_lanes: GpuLanes::default(),
            unshowable: 0,
            is_refilling: false,
        }
    }

    #[inline]
    pub fn show(&mut self, time: u64, event: Event) {
        self.at.time = time;
        let shown = match event {
            Event::Alloc {
                holder,
                address,
                bytes,
                ..
            } => shown_pool(&mut self.pools, self.names.pool_of(holder))
                .is_some_and(|pool| pool.alloc(&mut self.queue, self.at, address, bytes)),
            Event::Free {
                holder, address, ..
            } => shown_pool(&mut self.pools, self.names.pool_of(holder))
                .map(|pool| pool.free(&mut self.queue, self.at, address))
                .is_some(),
            other => self.show_rare(other),
        };
        self.unshowable += u64::from(!shown);
    }

    #[inline(never)]
    fn show_rare(&mut self, event: Event) -> bool {
        let at = self.at;
        match event {
            Event::Thread { id } => self.at.thread = id,
            Event::Text { .. } | Event::Site { .. } | Event::Holder { .. } => {
                self.names.learn(event)
            }
            Event::Pool { id, name } => self.define_pool(id, name),
            Event::Evict {
                holder,
                address,
                reported,
                ..
            } => {
                let mut text = format!("evicted {}", Size(reported as i64));
                if let Some(pool) = shown_pool(&mut self.pools, self.names.pool_of(holder)) {
                    let label = self.names.label_of(holder);
                    pool.free(&mut self.queue, at, address);
                    text += &format!(" from {}: {label}", pool.text);
                }
                self.queue.message(at, &text, AMBER);
            }
            Event::Clear { pool } => {
                if let Some(pool) = shown_pool(&mut self.pools, pool) {
                    pool.clear(&mut self.queue, at);
                }
            }
            Event::Count {
                counter: Counter::RemoteGcs,
                ..
            } => self.queue.message(at, "remote GC", BLUE),
            Event::OutOfMemory { pool, bytes } => {
                let pool = shown_pool(&mut self.pools, pool).map_or("", |pool| &pool.text);
                let text = format!("out of memory in {pool}: {} wanted", Size(bytes as i64));
                self.queue.message(at, &text, RED);
            }
            Event::MajorGc { live_bytes, .. } => {
                let text = format!("major GC, {} live", Size(live_bytes as i64));
                self.queue.message(at, &text, BLUE);
            }
            Event::Estimated { pool } => {
                let pool = shown_pool(&mut self.pools, pool).map_or("", |pool| &pool.text);
                let text = format!("{pool} is sampled: its figures are estimates");
                self.queue.message(at, &text, AMBER);
            }
            Event::Mark { name } => self.queue.message(at, &format!("mark: {name}"), 0),
            Event::Message { colour, text } => self.queue.message(at, text, colour),
            Event::Unavailable {
                device,
                what,
                cause,
            } => {
                let [device, what, cause] = [device, what, cause].map(|id| self.names.text(id));
                let text = format!("{device} {what}: unavailable ({cause})");
                self.queue.message(at, text.trim_start(), AMBER);
            }
            Event::Plot { name, value } => return self.plot(TextId::NONE, name, value),
            Event::Sample {
                device,
                counter,
                value,
            } => return self.plot(device, counter, value),
            Event::Frame { name, edge } => {
                let set = self
                    .name(TextId::NONE, name)
                    .filter(|_| name != TextId::NONE);
                return self.frames.edge(&mut self.queue, at, set, edge);
            }
            Event::GpuWork {
                lane,
                name,
                start,
                duration,
                ..
            } => return self.gpu_work(lane, name, start, duration),
            other => self.show_zone(other),
        }
        true
    }

    fn show_zone(&mut self, event: Event) {
        let (zone, note) = match event {
            Event::ZoneBegin { zone, site, task } => {
                let (location, own_name) = self.statics.location(self.names.site(site));
                let owner = if task == 0 {
                    ZoneOwner::Thread(self.at.thread)
                } else {
                    ZoneOwner::Task(task)
                };
                self.zones
                    .begin(&mut self.queue, zone, owner, location, self.at.time);
                let Some(name) = own_name else { return };
                (zone, ZoneNote::Name((*name).into()))
            }
            Event::ZoneEnd { zone } => return self.zones.end(&mut self.queue, zone, self.at.time),
            Event::ZoneText { zone, text } => (zone, ZoneNote::Text(text.into())),
            Event::ZoneName { zone, name } => (zone, ZoneNote::Name(name.into())),
            Event::ZoneColour { zone, colour } => (zone, ZoneNote::Colour(colour)),
            Event::ZoneValue { zone, value } => (zone, ZoneNote::Value(value)),
            _ => return,
        };
        self.zones.note(&mut self.queue, zone, note);
    }

    /// The two texts, joined by a space.
    fn name(&mut self, prefix: TextId, name: TextId) -> Option<Name> {
        match (&*self.names.text(prefix), &*self.names.text(name)) {
            ("", name) => self.statics.name_within_limit(name),
            (prefix, name) => self.statics.name_within_limit(&format!("{prefix} {name}")),
        }
    }

    fn plot(&mut self, device: TextId, name: TextId, value: f64) -> bool {
        let name = self.name(device, name).filter(|_| value.is_finite());
        name.map(|name| self.queue.plot(self.at, name, value))
            .is_some()
    }

    fn gpu_work(&mut self, lane: TextId, name: TextId, start: u64, duration: u64) -> bool {
        if start < self.queue.began_at() {
            return true;
        }
        let (location, _) = self.statics.location(SourcePlace {
            name: self.names.text(name),
            ..SourcePlace::default()
        });
        let lane_name = |nth: usize| match (self.names.text(lane), nth) {
            (lane, 0) => self.statics.name(&lane),
            (lane, _) => self.statics.name(&format!("{lane} ({})", nth + 1)),
        };
        self.gpu_lanes.add(
            &mut self.queue,
            lane,
            lane_name,
            location,
            (start, duration),
        )
    }

    /// Any pool that had the id before is empty. One that finds no room for its name is not shown.
    fn define_pool(&mut self, id: PoolId, name: TextId) {
        let text = self.names.text(name);
        if shown_pool(&mut self.pools, id).is_none_or(|pool| pool.text != text) {
            let name = match &*text {
                "local" => Some(None),
                _ => self.statics.name_within_limit(&text).map(Some),
            };
            put(
                &mut self.pools,
                id.index(),
                name.map(|name| ShownPool::new(text, name)),
            );
        }
    }

    pub fn show_image(&mut self, image: &Image) {
        self.unshowable += u64::from(!self.frames.image(&mut self.queue, self.at, image));
    }

    /// Sends what is due, given that every event up to `time` has been shown.
    pub fn catch_up(&mut self, time: u64) {
        self.zones.show_long_held(&mut self.queue, time);
        self.queue.flush();
        let unshown =
            std::mem::take(&mut self.unshowable) + std::mem::take(&mut self.zones.dropped);
        if unshown > 0 {
            self.source.count_unshown(unshown);
        }
    }

    /// A viewer would wait for ever for a zone that is still open.
    pub fn finish(&mut self, time: u64) {
        self.zones
            .cut_short(&mut self.queue, time, "still open at exit");
        self.catch_up(time);
    }

    /// Empties the viewer's pools after a gap in the events, for a replay to fill them again.
    pub fn start_over(&mut self, missed: u64) {
        self.zones.cut_short(
            &mut self.queue,
            self.at.time,
            "cut short: events were missed",
        );
        self.pools
            .iter_mut()
            .flatten()
            .for_each(|pool| pool.clear(&mut self.queue, self.at));
        let text = format!(
            "the viewer fell behind and missed {} events: pools are wrong from here",
            Grouped(missed as i64)
        );
        self.queue.message(self.at, &text, RED);
        self.is_refilling = true;
    }

    pub fn replay_is_over(&mut self) {
        if std::mem::take(&mut self.is_refilling) {
            self.queue
                .message(self.at, "pools are right again from here", GREEN);
        }
    }
}
