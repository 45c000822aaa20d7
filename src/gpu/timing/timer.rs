//! The launching thread's side: putting events around work, and handing it over.

use std::borrow::Cow;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use portable_atomic::{AtomicU64, Ordering};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::device_timings::DeviceTimings;
use super::event_cache::{EventCache, GpuContext};
use super::event_pool::{EventUser, MOST_EVENTS};
use super::poller::Poller;
use super::queue_lookup::{LookupGuard, QueueLookup};
use super::timed_work::{EventUse, TimedWork, TimingRequest, count_missed, notify};
use super::{EventApi, GpuQueue, Handle, Launch, Stamps, lock, sampling};
use crate::gpu::{ExitHook, Failure, Problem, Result, Sink, thread_label};
use crate::model::GpuWorkKind;
use crate::os::clock;

const MOST_OPEN_ZONES: usize = MOST_EVENTS as usize;

/// Every call that is given a listener tells it exactly once what became of the work.
pub struct Timer {
    pub cache: EventCache,
    poller: Poller,
    queues: QueueLookup,
    zones: Mutex<FxHashMap<u64, Begun<'static>>>,
    last_zone: AtomicU64,
    sampled_launches: AtomicU64,
    pub(super) sink: &'static dyn Sink,
    exit: &'static ExitHook,
    /// Starts the monitor, if it has not started.
    before_first_use: fn(),
}

/// Work that has its events.
struct Begun<'guard> {
    device: Cow<'guard, Arc<DeviceTimings>>,
    queue: GpuQueue,
    work: TimedWork,
    patience: Option<Duration>,
}

impl Timer {
    pub const fn new(
        sink: &'static dyn Sink,
        exit: &'static ExitHook,
        before_first_use: fn(),
    ) -> Self {
        Self {
            cache: EventCache::new(sink),
            poller: Poller::new(sink, exit),
            queues: QueueLookup::new(),
            zones: Mutex::new(FxHashMap::with_hasher(FxBuildHasher)),
            last_zone: AtomicU64::new(0),
            sampled_launches: AtomicU64::new(0),
            sink,
            exit,
            before_first_use,
        }
    }

    /// From now on there is state that a forked child must not touch.
    pub fn claim_for_this_process(&self) {
        (self.before_first_use)();
        self.exit.claim();
    }

    /// Makes the launch whether or not it can be timed.
    #[inline(always)]
    pub(in crate::gpu) fn launch(
        &'static self,
        vendor: &'static impl EventApi,
        queue: GpuQueue,
        request: &TimingRequest,
        launch: &impl Launch,
    ) -> Result<()> {
        if self.chooses(request) {
            return self.time_launch(vendor, queue, request, launch);
        }
        let launched = launch.submit(None);
        notify(
            request.listener,
            launched.as_ref().and(Err(&Failure::NOT_TIMED)),
        );
        launched
    }

    /// The count is not atomic, since a locked instruction would wait for the last launch's writes
    /// to reach the device. Threads that race may share a number, which is chosen as often as any.
    #[inline(always)]
    fn chooses(&self, request: &TimingRequest) -> bool {
        let is_wanted = request.is_wanted || request.listener.is_some();
        if !is_wanted || request.one_in <= 1 {
            return is_wanted;
        }
        let launch = self.sampled_launches.load(Ordering::Relaxed);
        self.sampled_launches.store(launch + 1, Ordering::Relaxed);
        sampling::is_chosen(launch, request.one_in)
    }

    /// Each vendor gets a copy with its own methods in line, which touches few cache lines: the
    /// driver's code evicts ours between launches.
    #[inline(never)]
    fn time_launch(
        &'static self,
        vendor: &'static impl EventApi,
        queue: GpuQueue,
        request: &TimingRequest,
        launch: &impl Launch,
    ) -> Result<()> {
        let stamps = launch.stamps();
        let guard = &mut LookupGuard::default();
        let begun = match self.begin(guard, vendor, queue, request, GpuWorkKind::Kernel, stamps) {
            Ok(begun) => begun,
            Err(why) => {
                let launched = launch.submit(None);
                if launched.is_ok() {
                    count_missed(self.sink, &why);
                }
                notify(request.listener, launched.as_ref().and(Err(&why)));
                return launched;
            }
        };
        let TimedWork { start, end, .. } = begun.work;
        let own_events = (stamps != Stamps::Marks).then_some([start.handle, end.handle]);
        if let Err(failure) = launch.submit(own_events) {
            (begun.device.context).give_back(begun.work.events(), EventUser::Cache);
            self.poller.claim_result();
            notify(request.listener, Err(&failure));
            return Err(failure);
        }
        if stamps == Stamps::Marks
            && let Err(why) = vendor.mark(queue, end.handle)
        {
            self.give_up(&begun, &why);
            return Ok(());
        }
        self.hand_over(begun)
    }

    /// Returns 0 if the zone is left untimed on purpose.
    pub fn begin_zone(
        &'static self,
        vendor: &'static dyn EventApi,
        queue: GpuQueue,
        request: &TimingRequest,
    ) -> Result<u64> {
        let guard = &mut LookupGuard::default();
        let begun = if self.chooses(request) {
            self.begin(
                guard,
                vendor,
                queue,
                request,
                GpuWorkKind::Bracket,
                Stamps::Marks,
            )
        } else {
            Err(Failure::NOT_TIMED)
        };
        let opened = match begun {
            Ok(begun) => self.open(begun),
            Err(why) => {
                count_missed(self.sink, &why);
                notify(request.listener, Err(&why));
                Err(why)
            }
        };
        match opened {
            Err(why) if why.is(Problem::NotTimed) => Ok(0),
            other => other,
        }
    }

    fn open(&self, begun: Begun) -> Result<u64> {
        let mut zones = lock(&self.zones);
        let room = match zones.len() {
            MOST_OPEN_ZONES.. => Err(Failure::plain(
                Problem::OverLimit,
                "the limit on open GPU zones is reached",
            )),
            _ => zones.try_reserve(1).map_err(Failure::from),
        };
        if let Err(why) = room {
            drop(zones);
            self.give_up(&begun, &why);
            return Err(why);
        }
        let zone = self.last_zone.fetch_add(1, Ordering::Relaxed) + 1;
        let device = Cow::Owned(begun.device.into_owned());
        let Begun {
            queue,
            work,
            patience,
            ..
        } = begun;
        zones.insert(
            zone,
            Begun {
                device,
                queue,
                work,
                patience,
            },
        );
        Ok(zone)
    }

    pub fn end_zone(&self, zone: u64) -> Result<()> {
        let begun = lock(&self.zones).remove(&zone);
        let begun = begun.ok_or(Failure::bad_argument("the GPU zone is not open"))?;
        match self.mark_end(&begun) {
            Ok(()) => self.hand_over(begun),
            Err(why) => {
                self.give_up(&begun, &why);
                if why.is(Problem::NotTimed) {
                    Ok(())
                } else {
                    Err(why)
                }
            }
        }
    }

    /// Anything may have happened since the zone began, and this may be another thread.
    fn mark_end(&self, begun: &Begun) -> Result<()> {
        let context = &begun.device.context;
        if self.poller.has_stopped() || !context.is_alive() {
            return Err(Failure::CONTEXT_GONE);
        }
        let vendor = context.vendor;
        vendor.within(context.key, &mut || match vendor.lane(begun.queue)? {
            None => Err(Failure::NOT_TIMED),
            Some(lane) if lane == begun.work.lane => {
                vendor.mark(begun.queue, begun.work.end.handle)
            }
            Some(_) => Err(Failure::bad_argument(
                "the GPU zone ended on another stream than it began on",
            )),
        })
    }

    #[inline(always)]
    fn begin<'guard>(
        &'static self,
        guard: &'guard mut LookupGuard,
        vendor: &'static dyn EventApi,
        queue: GpuQueue,
        request: &TimingRequest,
        kind: GpuWorkKind,
        stamps: Stamps,
    ) -> Result<Begun<'guard>> {
        if self.poller.has_stopped() {
            return Err(Failure::unavailable("the program is exiting"));
        }
        let lane = vendor.lane(queue)?.ok_or(Failure::NOT_TIMED)?;
        let search = |place| self.poller.device(&self.cache, vendor, place);
        let device = self.queues.find(guard, vendor, (queue, lane), search)?;
        let name = request
            .is_reported
            .then(|| self.sink.launch_name(request.name));
        let event_use = match stamps {
            _ if request.lends_events => EventUse::LentToListener,
            Stamps::OwnPair => EventUse::CannotAnchor,
            _ => EventUse::MayAnchor,
        };
        if event_use != EventUse::MayAnchor
            && (request.listener.is_some() || self.sink.shows_starts())
        {
            device.add_reference(queue, lane);
        }
        let pair = stamps != Stamps::OwnSingle;
        let [start, end] = device.context.take_for_timing(vendor.conventions(), pair)?;
        let work = TimedWork {
            lane,
            name,
            label: thread_label::of_work(self.sink),
            kind,
            event_use,
            weight: request.one_in.max(1),
            listener: request.listener,
            start,
            end,
            submitted: clock::now(),
            unfinished_at: 0,
        };
        self.poller.expect_result();
        // Last, since on an idle stream whatever follows the mark is timed too.
        if stamps == Stamps::Marks
            && let Err(why) = vendor.mark(queue, start.handle)
        {
            (device.context).give_back(work.events(), EventUser::Cache);
            self.poller.claim_result();
            return Err(why);
        }
        Ok(Begun {
            device: Cow::Borrowed(device),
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
                self.queue_for_polling(&begun);
                Ok(())
            }
        }
    }

    #[inline(always)]
    fn queue_for_polling(&self, begun: &Begun) {
        match begun.device.submissions.push(&begun.work) {
            Ok(()) => self.poller.notice_work(),
            Err(why) => self.give_up(begun, &why),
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
            if let Some(finished) = begun.device.finish(&mut begun.work) {
                self.poller
                    .report(&begun.device, std::slice::from_ref(&finished));
                begun.device.notify(&finished, listener);
                break finished.outcome;
            }
            let waited = began.elapsed();
            if waited >= patience || self.poller.has_stopped() {
                begun.work.listener = None;
                self.queue_for_polling(&begun);
                notify(listener, Err(&Failure::TIMEOUT));
                break Err(Failure::TIMEOUT);
            }
            if waited > SPIN {
                std::thread::sleep((waited / 16).min(LONGEST_SLEEP));
            }
        };

        match outcome {
            Err(why) if !why.is(Problem::InvalidInterval) => Err(why),
            _ => Ok(()),
        }
    }

    #[cold]
    fn give_up(&self, begun: &Begun, why: &Failure) {
        begun.device.discard(&begun.work);
        if self.poller.claim_result() {
            count_missed(self.sink, why);
        }
        notify(begun.work.listener, Err(why));
    }

    pub fn flush(&self, patience: Duration) -> Result<()> {
        self.poller.flush(patience)
    }

    pub fn stop(&self) {
        self.poller.stop();
    }

    pub fn release_context(&self, vendor: &dyn EventApi, context: Handle) -> Result<()> {
        let Some(context) = self.cache.existing(vendor, context) else {
            return Ok(());
        };
        // Finished timings and the anchors hold events, which must not count as out.
        context.begin_release();
        self.collect(&context);
        context.release()
    }

    /// When this returns, no call into the context is in flight, and none follows.
    pub fn forget_context(&self, vendor: &dyn EventApi, context: Handle) {
        if let Some(context) = self.cache.existing(vendor, context) {
            context.forget();
            self.collect(&context);
        }
    }

    fn collect(&self, context: &Arc<GpuContext>) {
        let mut finished = Vec::new();
        self.poller.for_each_device_of(context, &mut |device| {
            device.poll_all(&mut finished);
            self.poller.deliver(device, &finished);
        });
    }
}
