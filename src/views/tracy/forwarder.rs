//! The one thread that talks to Tracy: it waits for viewers, and forwards the feed to each.

use std::net::SocketAddr;
use std::os::fd::RawFd;
use std::thread::{park_timeout, sleep};
use std::time::Duration;

use portable_atomic::{AtomicBool, AtomicI32, AtomicU64, Ordering};

use super::admission::ViewerAdmission;
use super::client::Plot;
use super::feed::{Batch, Feed, FeedState};
use super::queue::{Profiler, Queue};
use super::session::Session;
use super::statics::Statics;
use super::{socket, zones};
use crate::model::{Counter, Counters};
use crate::os::memory::has_headroom;
use crate::os::output::say;
use crate::views::recording::codec::Codec;
use crate::views::recording::decoder::WindowDecoder;

const TICK: Duration = Duration::from_millis(2);
/// With no viewer. A new one wakes the forwarder sooner, if Tracy was built with our flags.
const IDLE_PAUSE: Duration = Duration::from_millis(250);
/// For Tracy to greet a viewer that has connected.
const GREETING_TICKS: u32 = 100;
/// Between batches, as in Tracy's own sender. Taking one ends a parallel phase.
const LIVE_PAUSE: Duration = Duration::from_millis(10);
/// Tracy crashes if an allocation fails, so it gets nothing to do unless this much is to be had.
const HEADROOM_TO_START: usize = 256 << 20;
const HEADROOM_TO_RUN: usize = 64 << 20;

/// What the forwarder needs from the runtime. Each call takes the lock briefly.
pub trait FeedSource {
    fn set_feed(&self, feed: Option<Feed>);
    fn exchange(&self, spent: &mut Batch) -> Option<FeedState>;
    /// Restarts an overflowed feed, and returns how many events it missed.
    fn restart_feed(&self) -> u64;
    fn count_unshown(&self, events: u64);
    fn counters(&self) -> Counters;
    fn app_info(&self, index: usize) -> Option<&'static str>;
}

/// Flags between the forwarder and the thread that exits. They guard no data.
pub struct Control {
    exiting: AtomicBool,
    admission: ViewerAdmission,
    pub started: AtomicBool,
    pub finished: AtomicBool,
    batches_passed_on: AtomicU64,
    viewer_socket: AtomicI32,
    /// Events that the forwarder has taken from the feed and not yet passed on.
    pub in_hand: AtomicU64,
}

impl Control {
    pub const fn new() -> Self {
        Self {
            exiting: AtomicBool::new(false),
            admission: ViewerAdmission::new(),
            started: AtomicBool::new(false),
            finished: AtomicBool::new(false),
            batches_passed_on: AtomicU64::new(0),
            viewer_socket: AtomicI32::new(-1),
            in_hand: AtomicU64::new(0),
        }
    }

    /// Changes while the viewer is taking events, even once they have all left Tracy's queues.
    pub fn progress(&self) -> impl PartialEq + use<> {
        let untaken = socket::untaken_bytes(self.viewer_socket.load(Ordering::Relaxed));
        (self.batches_passed_on.load(Ordering::Relaxed), untaken)
    }

    pub fn begin_exit(&self) {
        self.exiting.store(true, Ordering::Release);
        self.admission.wake_forwarder();
    }

    fn is_exiting(&self) -> bool {
        self.exiting.load(Ordering::Acquire)
    }
}

struct Forwarder<'a, S> {
    source: &'a S,
    control: &'a Control,
    profiler: Profiler,
    counter_plots: [Plot; Counter::ALL.len()],
    app_infos_sent: usize,
}

/// Sets `control.finished` once the program is exiting and there is nothing more to send. It
/// returns only if Tracy cannot start.
pub fn run_forwarder(
    source: &impl FeedSource,
    control: &'static Control,
    listener: RawFd,
    address: SocketAddr,
) {
    // Tracy's threads wake often, and its queues are large, so it starts with its first viewer.
    let started = socket::wait_for_viewer(listener, address).and_then(|()| {
        control.started.store(true, Ordering::Relaxed);
        if !has_headroom(HEADROOM_TO_START) {
            socket::refuse_viewers(listener);
            return Err("not enough memory to start Tracy");
        }
        control.admission.install(listener);
        Profiler::start(listener)
    });
    let profiler = match started {
        Ok(profiler) => profiler,
        Err(cause) => return say(format_args!("ACCMON_TRACY: {cause}")),
    };
    zones::name_lanes(&profiler);
    let counter_plots =
        Counter::ALL.map(|it| profiler.client.new_plot(it.name(), it.counts_bytes()));
    let mut forwarder = Forwarder {
        source,
        control,
        profiler,
        counter_plots,
        app_infos_sent: 0,
    };
    let mut statics = Statics::default();
    let mut ticks_to_greet = GREETING_TICKS;
    loop {
        // Plots and images bypass the lock that keeps other events from the next viewer.
        let session = control.admission.hold_back_next_viewer();
        if let Some(connection) = forwarder.profiler.connection() {
            let viewer = socket::claim_viewer(address, listener).unwrap_or(-1);
            control.viewer_socket.store(viewer, Ordering::Relaxed);
            let finished = forwarder.serve(connection, &mut statics).is_some();
            source.set_feed(None);
            control.in_hand.store(0, Ordering::Relaxed);
            drop(session);
            if finished {
                forwarder.profiler.finish();
            }
            if control.is_exiting() {
                break;
            }
            continue;
        }
        drop(session);
        if control.admission.take_arrival() && !control.is_exiting() {
            ticks_to_greet = GREETING_TICKS;
        }
        if ticks_to_greet > 0 {
            ticks_to_greet -= 1;
            sleep(TICK);
        } else if control.is_exiting() {
            break;
        } else {
            park_timeout(IDLE_PAUSE);
        }
    }
    control.finished.store(true, Ordering::Relaxed);
    // Ending the thread would run Tracy's destructors during the exit, and would make the names
    // that Tracy points to look like leaks to the user's memory checker.
    loop {
        std::thread::park();
        std::hint::black_box((&forwarder, &statics));
    }
}

impl<S: FeedSource> Forwarder<'_, S> {
    /// `None` if the viewer left, and `Some` once it has been given everything before the exit.
    fn serve(&mut self, connection: u64, statics: &mut Statics) -> Option<()> {
        if !has_headroom(2 * HEADROOM_TO_RUN) {
            say(format_args!(
                "ACCMON_TRACY: the viewer gets nothing until there is more memory"
            ));
        }
        while !has_headroom(2 * HEADROOM_TO_RUN) {
            if self.control.is_exiting() || self.profiler.connection() != Some(connection) {
                return self.control.is_exiting().then_some(());
            }
            sleep(10 * TICK);
        }
        let mut session = Session::new(
            self.source,
            statics,
            Queue::new(self.profiler.clone(), connection),
        );
        let mut batch = Batch::new()?;
        let mut decoder = WindowDecoder::new(Codec::starting_at(0));
        let mut plotted = None;
        self.source.set_feed(Some(Feed::new()?));
        let mut restarted_for_exit = false;
        loop {
            let is_exiting = self.control.is_exiting();
            let state = self.source.exchange(&mut batch)?;
            self.forward(&mut batch, &mut decoder, &mut session)?;
            let is_last = match state {
                FeedState::Live => {
                    session.replay_is_over();
                    is_exiting
                }
                FeedState::Replaying => false,
                FeedState::Overflowed => {
                    session.start_over(self.source.restart_feed());
                    // Threads that are still running could keep the viewer behind for ever.
                    std::mem::replace(&mut restarted_for_exit, is_exiting)
                }
            };
            // A plot ends at its last point, so every one gets a point at the exit.
            plotted = Some(self.plot_counters(plotted.filter(|_| !is_last), &mut session.queue));
            self.send_app_info(&session.queue);
            if is_last {
                session.finish(batch.complete_until);
                return Some(());
            }
            session.catch_up(batch.complete_until);
            if state == FeedState::Live {
                sleep(LIVE_PAUSE);
            }
        }
    }

    fn forward(
        &self,
        batch: &mut Batch,
        decoder: &mut WindowDecoder,
        session: &mut Session<S>,
    ) -> Option<()> {
        let mut images = std::mem::take(&mut batch.images).into_iter().peekable();
        decoder.rewind();
        let mut in_hand = batch.events;
        self.wait_for_room(&mut session.queue, in_hand)?;
        loop {
            let position = decoder.position();
            while let Some((_, image)) = images.next_if(|&(at, _)| at <= position) {
                session.show_image(&image);
            }
            let Some(event) = decoder.decode(batch.bytes()) else {
                images.for_each(|(_, image)| session.show_image(&image));
                self.control.in_hand.store(0, Ordering::Relaxed);
                return Some(());
            };
            session.show(decoder.time(), event);
            in_hand -= u64::from(!event.is_bookkeeping());
            if session.queue.is_congested() {
                self.wait_for_room(&mut session.queue, in_hand)?;
            }
        }
    }

    /// Meanwhile the feed fills, and then counts what it misses. `None` if the viewer leaves.
    fn wait_for_room(&self, queue: &mut Queue, in_hand: u64) -> Option<()> {
        self.control.in_hand.store(in_hand, Ordering::Relaxed);
        while !queue.viewer_has_gone() {
            if !queue.is_congested() && (in_hand == 0 || has_headroom(HEADROOM_TO_RUN)) {
                self.control.batches_passed_on.add(1, Ordering::Relaxed);
                return Some(());
            }
            sleep(TICK / 4);
        }
        None
    }

    /// The counters are sampled, because callers may change them without a hook.
    fn plot_counters(&self, plotted: Option<Counters>, queue: &mut Queue) -> Counters {
        let counters = self.source.counters();
        for (counter, value) in counters.iter() {
            if plotted.is_none_or(|plotted| plotted[counter] != value) {
                self.profiler
                    .client
                    .plot(self.counter_plots[counter as usize], value as f64);
                queue.charge(Queue::BYTES_PER_ITEM);
            }
        }
        counters
    }

    /// Tracy greets a viewer with what it has kept, so a line that comes during the greeting would
    /// show twice. The greeting is over once Tracy has taken the counters' first points.
    fn send_app_info(&mut self, queue: &Queue) {
        if self.source.app_info(self.app_infos_sent).is_none() {
            return;
        }
        while !self.profiler.has_taken_everything() && !queue.viewer_has_gone() {
            sleep(TICK / 4);
        }
        while let Some(text) = self.source.app_info(self.app_infos_sent) {
            self.profiler.add_app_info(text);
            self.app_infos_sent += 1;
        }
    }
}
