//! One viewer's session: what each event looks like in Tracy.

use rustc_hash::FxHashMap;

use super::feed::Image;
use super::forwarder::Source;
use super::frames::Frames;
use super::gpu_lanes::GpuLanes;
use super::pools::ShownPool;
use super::queue::{Location, Name, Queue, Stamp, ZoneNote};
use super::statics::Statics;
use super::zones::{Owner, Zones};
use crate::model::text::UNLABELLED;
use crate::model::{Counter, Event, HolderId, PoolId, PoolRole, Site, SiteId, TextId, limits};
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
    /// The ledger is asked once about each of these.
    holders: Vec<(PoolId, &'static str)>,
    pools: Vec<ShownPool>,
    sites: FxHashMap<SiteId, Site>,
    names: FxHashMap<(TextId, TextId), Name>,
    zones: Zones,
    frames: Frames,
    gpu_lanes: GpuLanes,
    /// Events that Tracy has no way to show.
    unshowable: u64,
    /// From a gap in the events until the replay after it is over.
    is_refilling: bool,
}

impl<'a, S: Source> Session<'a, S> {
    pub fn new(source: &'a S, statics: &'a mut Statics, queue: Queue) -> Self {
        Self {
            source,
            statics,
            at: Stamp {
                time: queue.began_at(),
                thread: std::process::id(),
            },
            queue,
            holders: Vec::new(),
            pools: Vec::new(),
            sites: FxHashMap::default(),
            names: FxHashMap::default(),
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
            } => self.pool_of(holder).is_some_and(|pool| {
                self.pools[pool].alloc(&mut self.queue, self.at, address, bytes)
            }),
            Event::Free {
                holder, address, ..
            } => self
                .pool_of(holder)
                .map(|pool| self.pools[pool].free(&mut self.queue, self.at, address))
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
            Event::Evict {
                holder,
                address,
                reported,
                ..
            } => {
                let mut text = format!("evicted {}", Size(reported as i64));
                if let Some(pool) = self.pool_of(holder) {
                    let (pool, label) = (&mut self.pools[pool], self.holders[holder.index()].1);
                    pool.free(&mut self.queue, at, address);
                    text += &format!(" from {}: {label}", pool.text);
                }
                self.queue.message(at, &text, AMBER);
            }
            Event::Clear { pool } => {
                if let Some(pool) = self.pools.get_mut(pool.index()) {
                    pool.clear(&mut self.queue, at);
                }
            }
            Event::Count {
                counter: Counter::RemoteGcs,
                ..
            } => self.queue.message(at, "remote GC", BLUE),
            Event::OutOfMemory { pool, bytes } => {
                let pool = self.pool(pool).map_or("", |pool| self.pools[pool].text);
                let text = format!("out of memory in {pool}: {} wanted", Size(bytes as i64));
                self.queue.message(at, &text, RED);
            }
            Event::Mark { name } => self.queue.message(at, &format!("mark: {name}"), 0),
            Event::Message { colour, text } => self.queue.message(at, text, colour),
            Event::Unavailable {
                device,
                what,
                cause,
            } => {
                let [device, what, cause] = self.source.texts([device, what, cause]);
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
                let site = *self
                    .sites
                    .entry(site)
                    .or_insert_with(|| self.source.site(site));
                let (location, own_name) = self.location(site);
                let owner = if task == 0 {
                    Owner::Thread(self.at.thread)
                } else {
                    Owner::Task(task)
                };
                self.zones
                    .begin(&mut self.queue, zone, owner, location, self.at.time);
                let Some(name) = own_name else { return };
                (zone, ZoneNote::Name(name.into()))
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

    fn location(&mut self, site: Site) -> (Location, Option<&'static str>) {
        (self.statics).location(site, &|site| {
            self.source.texts([site.name, site.function, site.file])
        })
    }

    /// The two texts, joined by a space.
    fn name(&mut self, prefix: TextId, name: TextId) -> Option<Name> {
        if let Some(&known) = self.names.get(&(prefix, name)) {
            return Some(known);
        }
        if self.names.len() >= limits::NAMES {
            return None;
        }
        let joined = match self.source.texts([prefix, name]) {
            ["", name] => self.statics.name(name),
            [prefix, name] => self.statics.name(&format!("{prefix} {name}")),
        };
        self.names.insert((prefix, name), joined);
        Some(joined)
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
        let (location, _) = self.location(Site {
            name,
            ..Site::default()
        });
        let lane_name = |nth: usize| match (self.source.texts([lane]), nth) {
            ([lane], 0) => self.statics.name(lane),
            ([lane], _) => self.statics.name(&format!("{lane} ({})", nth + 1)),
        };
        self.gpu_lanes.add(
            &mut self.queue,
            lane,
            lane_name,
            location,
            (start, duration),
        )
    }

    /// Its position in `self.pools`.
    #[inline]
    fn pool_of(&mut self, holder: HolderId) -> Option<usize> {
        match self.holders.get(holder.index()) {
            Some(&(pool, _)) if pool != PoolId::NONE => Some(pool.index()),
            _ => self.learn_holder(holder),
        }
    }

    #[cold]
    fn learn_holder(&mut self, holder: HolderId) -> Option<usize> {
        let (pool, label) = self.source.holder(holder)?;
        let index = self.pool(pool)?;
        self.holders.resize(
            self.holders.len().max(holder.index() + 1),
            (PoolId::NONE, ""),
        );
        self.holders[holder.index()] = (pool, if label.is_empty() { UNLABELLED } else { label });
        Some(index)
    }

    fn pool(&mut self, pool: PoolId) -> Option<usize> {
        while self.pools.len() <= pool.index() {
            let text = self.source.pool_name(PoolId::at(self.pools.len()))?;
            let name = (PoolRole::of(text) != PoolRole::Local).then(|| self.statics.name(text));
            self.pools.push(ShownPool::new(text, name));
        }
        Some(pool.index())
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
