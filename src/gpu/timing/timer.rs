//! The launching thread's side: putting events around work, and handing it over.

use std::borrow::Cow;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use portable_atomic::{AtomicU64, Ordering};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::cache::{Context, EventCache};
use super::harvester::Harvester;
use super::inventory::{Holder, MOST_EVENTS};
use super::routes::{Pass, Routes};
use super::station::Station;
use super::vendor::{Handle, Launch, Queue, Stamps, Vendor};
use super::work::{Request, Sink, Work, notify};
use super::{Failure, Result, lock, sampling};
use crate::model::GpuWorkKind;
use crate::os::clock;

const MOST_OPEN_ZONES: usize = MOST_EVENTS as usize;

/// Every call that is given a listener tells it exactly once what became of the work.
pub struct Timer {
    pub cache: EventCache,
    harvester: Harvester,
    routes: Routes,
    zones: Mutex<FxHashMap<u64, Begun<'static>>>,
    last_zone: AtomicU64,
    sampled_launches: AtomicU64,
    sink: &'static dyn Sink,
}

/// Work that has its events.
struct Begun<'pass> {
    station: Cow<'pass, Arc<Station>>,
    queue: Queue,
    work: Work,
    patience: Option<Duration>,
}

impl Timer {
    pub const fn new(sink: &'static dyn Sink) -> Self {
        Self {
            cache: EventCache::new(sink),
            harvester: Harvester::new(sink),
            routes: Routes::new(),
            zones: Mutex::new(FxHashMap::with_hasher(FxBuildHasher)),
            last_zone: AtomicU64::new(0),
            sampled_launches: AtomicU64::new(0),
            sink,
        }
    }

    /// Makes the launch whether or not it can be timed.
    #[inline(always)]
    pub(in crate::gpu) fn launch(
        &'static self,
        vendor: &'static impl Vendor,
        queue: Queue,
        request: &Request,
        launch: &impl Launch,
    ) -> Result<()> {
        if self.chooses(request) {
            return self.time_launch(vendor, queue, request, launch);
        }
        let launched = launch.submit(None);
        notify(request.listener, launched.and(Err(Failure::NotTimed)));
        launched
    }

    /// The count is not atomic, since a locked instruction would wait for the last launch's writes
    /// to reach the device. Threads that race may share a number, which is chosen as often as any.
    #[inline(always)]
    fn chooses(&self, request: &Request) -> bool {
        let is_wanted = request.is_wanted || request.listener.is_some();
        if !is_wanted || request.one_in <= 1 {
            return is_wanted;
        }
        let launch = self.sampled_launches.load(Ordering::Relaxed);
        self.sampled_launches.store(launch + 1, Ordering::Relaxed);
        sampling::is_chosen(launch, request.one_in)
    }

    /// Each vendor gets a copy with its own methods in line, since the driver's code leaves ours cold.
    #[inline(never)]
    fn time_launch(
        &'static self,
        vendor: &'static impl Vendor,
        queue: Queue,
        request: &Request,
        launch: &impl Launch,
    ) -> Result<()> {
        let stamps = launch.stamps();
        let pass = &mut Pass::default();
        let begun = match self.begin(pass, vendor, queue, request, GpuWorkKind::Kernel, stamps) {
            Ok(begun) => begun,
            Err(why) => {
                let launched = launch.submit(None);
                if launched.is_ok() {
                    self.count_loss(why);
                }
                notify(request.listener, launched.and(Err(why)));
                return launched;
            }
        };
        let Work { start, end, .. } = begun.work;
        let own_events = (stamps != Stamps::Marks).then_some([start.handle, end.handle]);
        if let Err(failure) = launch.submit(own_events) {
            (begun.station.context).give_back(begun.work.events(), Holder::Cache);
            self.harvester.claim_result();
            notify(request.listener, Err(failure));
            return Err(failure);
        }
        if stamps == Stamps::Marks
            && let Err(why) = vendor.mark(queue, end.handle)
        {
            self.give_up(&begun, why);
            return Ok(());
        }
        self.hand_over(begun)
    }

    /// Returns 0 if the zone is left untimed on purpose.
    pub fn begin_zone(
        &'static self,
        vendor: &'static dyn Vendor,
        queue: Queue,
        request: &Request,
    ) -> Result<u64> {
        let pass = &mut Pass::default();
        let begun = if self.chooses(request) {
            self.begin(
                pass,
                vendor,
                queue,
                request,
                GpuWorkKind::Bracket,
                Stamps::Marks,
            )
        } else {
            Err(Failure::NotTimed)
        };
        let opened = match begun {
            Ok(begun) => self.open(begun),
            Err(why) => {
                self.count_loss(why);
                notify(request.listener, Err(why));
                Err(why)
            }
        };
        match opened {
            Err(Failure::NotTimed) => Ok(0),
            other => other,
        }
    }

    fn open(&self, begun: Begun) -> Result<u64> {
        let mut zones = lock(&self.zones);
        let room = match zones.len() {
            MOST_OPEN_ZONES.. => Err(Failure::OverLimit("open GPU zones")),
            _ => zones.try_reserve(1).map_err(Failure::from),
        };
        if let Err(why) = room {
            drop(zones);
            self.give_up(&begun, why);
            return Err(why);
        }
        let zone = self.last_zone.fetch_add(1, Ordering::Relaxed) + 1;
        let station = Cow::Owned(begun.station.into_owned());
        let Begun {
            queue,
            work,
            patience,
            ..
        } = begun;
        zones.insert(
            zone,
            Begun {
                station,
                queue,
                work,
                patience,
            },
        );
        Ok(zone)
    }

    pub fn end_zone(&self, zone: u64) -> Result<()> {
        let begun = lock(&self.zones).remove(&zone);
        let begun = begun.ok_or(Failure::BadArgument("the GPU zone is not open"))?;
        match self.mark_end(&begun) {
            Ok(()) => self.hand_over(begun),
            Err(why) => {
                self.give_up(&begun, why);
                if why == Failure::NotTimed {
                    Ok(())
                } else {
                    Err(why)
                }
            }
        }
    }

    /// Anything may have happened since the zone began, and this may be another thread.
    fn mark_end(&self, begun: &Begun) -> Result<()> {
        let context = &begun.station.context;
        if self.harvester.has_stopped() || !context.is_alive() {
            return Err(Failure::ContextGone);
        }
        let vendor = context.vendor;
        vendor.within(context.key, &mut || match vendor.lane(begun.queue)? {
            None => Err(Failure::NotTimed),
            Some(lane) if lane == begun.work.lane => {
                vendor.mark(begun.queue, begun.work.end.handle)
            }
            Some(_) => Err(Failure::BadArgument(
                "the GPU zone ended on another stream than it began on",
            )),
        })
    }

    #[inline(always)]
    fn begin<'pass>(
        &'static self,
        pass: &'pass mut Pass,
        vendor: &'static dyn Vendor,
        queue: Queue,
        request: &Request,
        kind: GpuWorkKind,
        stamps: Stamps,
    ) -> Result<Begun<'pass>> {
        if self.harvester.has_stopped() {
            return Err(Failure::Unavailable("the program is exiting"));
        }
        let lane = vendor.lane(queue)?.ok_or(Failure::NotTimed)?;
        let search = |place| self.harvester.station(&self.cache, vendor, place);
        let station = self.routes.follow(pass, vendor, (queue, lane), search)?;
        let name = request.is_reported.then(|| self.sink.name(request.name));
        let pair = stamps != Stamps::OwnSingle;
        let [start, end] = station
            .context
            .take_for_timing(vendor.conventions(), pair)?;
        let work = Work {
            lane,
            name,
            kind,
            weight: request.one_in.max(1),
            listener: request.listener,
            start,
            end,
            submitted: clock::now(),
            unfinished_at: 0,
        };
        self.harvester.expect_result();
        // Last, since on an idle stream whatever follows the mark is timed too.
        if stamps == Stamps::Marks
            && let Err(why) = vendor.mark(queue, start.handle)
        {
            (station.context).give_back(work.events(), Holder::Cache);
            self.harvester.claim_result();
            return Err(why);
        }
        Ok(Begun {
            station: Cow::Borrowed(station),
            queue,
            work,
            patience: request.patience,
        })
    }

    #[inline(always)]
    fn hand_over(&self, begun: Begun) -> Result<()> {
        match begun.patience {
            Some(patience) => self.wait_for(begun, patience),
            None => {
                self.queue_for_harvest(&begun);
                Ok(())
            }
        }
    }

    #[inline(always)]
    fn queue_for_harvest(&self, begun: &Begun) {
        match begun.station.inbox.push(&begun.work) {
            Ok(()) => self.harvester.notice_work(),
            Err(why) => self.give_up(begun, why),
        }
    }

    /// The listener hears on this thread even after a timeout, so its data may be on the stack.
    #[inline(never)]
    fn wait_for(&self, mut begun: Begun, patience: Duration) -> Result<()> {
        const SPIN: Duration = Duration::from_micros(200);
        const LONGEST_SLEEP: Duration = Duration::from_millis(1);
        let listener = begun.work.listener;
        let began = Instant::now();
        let outcome = loop {
            if let Some(finished) = begun.station.finish(&mut begun.work) {
                self.harvester.report(&begun.station, &[finished]);
                break finished.outcome;
            }
            let waited = began.elapsed();
            if waited >= patience || self.harvester.has_stopped() {
                begun.work.listener = None;
                self.queue_for_harvest(&begun);
                break Err(Failure::Timeout);
            }
            if waited > SPIN {
                std::thread::sleep((waited / 16).min(LONGEST_SLEEP));
            }
        };
        notify(listener, outcome);
        match outcome {
            Ok(_) | Err(Failure::InvalidInterval) => Ok(()),
            Err(failure) => Err(failure),
        }
    }

    #[cold]
    fn give_up(&self, begun: &Begun, why: Failure) {
        begun.station.discard(&begun.work);
        if self.harvester.claim_result() {
            self.count_loss(why);
        }
        notify(begun.work.listener, Err(why));
    }

    #[cold]
    fn count_loss(&self, why: Failure) {
        if why != Failure::NotTimed {
            self.sink.missed(why);
        }
    }

    pub fn flush(&self, patience: Duration) -> Result<()> {
        self.harvester.flush(patience)
    }

    pub fn stop(&self) {
        self.harvester.stop();
    }

    pub fn release_context(&self, vendor: &dyn Vendor, context: Handle) -> Result<()> {
        let Some(context) = self.cache.existing(vendor, context) else {
            return Ok(());
        };
        // Finished timings and the anchors hold events, which must not count as out.
        context.begin_release();
        self.collect(&context);
        context.release()
    }

    /// When this returns, no call into the context is in flight, and none follows.
    pub fn forget_context(&self, vendor: &dyn Vendor, context: Handle) {
        if let Some(context) = self.cache.existing(vendor, context) {
            context.forget();
            self.collect(&context);
        }
    }

    fn collect(&self, context: &Arc<Context>) {
        let mut finished = Vec::new();
        self.harvester.for_each_station_of(context, &mut |station| {
            station.harvest(&mut finished);
            self.harvester.deliver(station, &finished);
        });
    }
}
