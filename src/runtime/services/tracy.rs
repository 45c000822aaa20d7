//! Starting and stopping the Tracy view, and giving its forwarder access to the monitor.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::os::fd::{AsRawFd, IntoRawFd};
use std::panic::catch_unwind;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use portable_atomic::{AtomicBool, AtomicI32, AtomicU16, AtomicU64, Ordering};

use crate::config::{Setting, parse_duration, parse_switch};
use crate::ledger::Refusal;
use crate::model::{Anomaly, Counters, TextId};
use crate::os::memory::try_push;
use crate::os::output::{Cause, poll, say};
use crate::os::thread;
use crate::runtime::monitor::{counters, outputs};
use crate::runtime::{MONITOR, Monitor};
use crate::views::text::number::Grouped;
use crate::views::tracy::{
    Batch, Control, Feed, FeedSource, FeedState, Image, run_forwarder, socket,
};

const DEFAULT_WAIT: Duration = Duration::from_secs(10);
/// At exit, a viewer gets this long without taking an event, and `EXIT_LIMIT` in all.
const STALL_LIMIT: Duration = Duration::from_secs(3);
const EXIT_LIMIT: Duration = Duration::from_secs(20);
const MOST_APP_INFOS: usize = 256;

static CONTROL: Control = Control::new();
/// Tracy can start once only, and not again in a child.
static CLAIMED: AtomicBool = AtomicBool::new(false);
/// 0 unless this process is serving.
static PORT: AtomicU16 = AtomicU16::new(0);
static ADDRESS: OnceLock<SocketAddr> = OnceLock::new();
static LISTENER: AtomicI32 = AtomicI32::new(-1);
static CONNECTED: AtomicBool = AtomicBool::new(false);
static WAIT_MILLISECONDS: AtomicU64 = AtomicU64::new(0);

pub fn start_if_asked() {
    let mode = |text: &str| match parse_switch(text) {
        Ok(on) => Ok((on, false)),
        Err(_) if text.eq_ignore_ascii_case("wait") => Ok((true, true)),
        Err(_) => Err("expected 1, 0 or wait"),
    };
    let (on, wait) = Setting::read("ACCMON_TRACY")
        .and_then(|it| it.parse(mode))
        .unwrap_or_default();
    if on && start() && wait {
        let limit = Setting::read("ACCMON_TRACY_WAIT").and_then(|it| it.parse(parse_duration));
        WAIT_MILLISECONDS.store(
            limit.unwrap_or(DEFAULT_WAIT).as_millis() as u64,
            Ordering::Relaxed,
        );
    }
}

fn parse_address(text: &str) -> Result<IpAddr, &'static str> {
    match text.to_ascii_lowercase().trim_matches(['[', ']']) {
        "localhost" => Ok(Ipv4Addr::LOCALHOST.into()),
        address => address
            .parse()
            .map_err(|_| "expected an IP address, such as 0.0.0.0"),
    }
}

fn parse_port(text: &str) -> Result<u16, &'static str> {
    text.parse()
        .ok()
        .filter(|&port| port != 0)
        .ok_or("expected a port from 1 to 65535")
}

/// Says whether Tracy is being served.
pub fn start() -> bool {
    if !CLAIMED.swap(true, Ordering::Relaxed) {
        let address = Setting::read("ACCMON_TRACY_BIND").and_then(|it| it.parse(parse_address));
        let address = address.unwrap_or(Ipv4Addr::LOCALHOST.into());
        let port = Setting::read("TRACY_PORT").and_then(|it| it.parse(parse_port));
        if let Err(error) = serve(address, port) {
            PORT.store(0, Ordering::Relaxed);
            let (port, cause) = (port.unwrap_or(socket::DEFAULT_PORT), Cause(&error));
            say(format_args!(
                "ACCMON_TRACY: cannot serve on {address} at TRACY_PORT {port}: {cause}"
            ));
        }
    }
    PORT.load(Ordering::Relaxed) != 0
}

fn serve(address: IpAddr, wanted_port: Option<u16>) -> std::io::Result<()> {
    let listener = socket::listen(address, wanted_port)?;
    let address = listener.local_addr()?;
    let port = ADDRESS.get_or_init(|| address).port();
    if wanted_port.is_none() && port != socket::DEFAULT_PORT {
        say(format_args!(
            "ACCMON_TRACY: the usual port is taken, so serving on {port}"
        ));
    }
    PORT.store(port, Ordering::Relaxed);
    LISTENER.store(listener.as_raw_fd(), Ordering::Relaxed);
    outputs::view_turned_on();
    thread::spawn("accmon-tracy", move || {
        let listener = listener.into_raw_fd();
        if catch_unwind(|| run_forwarder(&Shared, &CONTROL, listener, address)).is_err() {
            crate::runtime::note_unseen(Anomaly::InternalError);
            Shared.set_feed(None);
        }
        CONTROL.finished.store(true, Ordering::Relaxed);
    })
    .map(drop)
}

pub fn is_connected() -> bool {
    crate::runtime::lifecycle::start::ensure_started();
    CONNECTED.load(Ordering::Relaxed)
}

pub fn hold_for_viewer() {
    let limit = Duration::from_millis(WAIT_MILLISECONDS.swap(0, Ordering::Relaxed));
    let ready = || CONNECTED.load(Ordering::Relaxed) || CONTROL.finished.load(Ordering::Relaxed);
    if !limit.is_zero() && !thread::wait_until(limit, ready) {
        let port = PORT.load(Ordering::Relaxed);
        say(format_args!(
            "ACCMON_TRACY=wait: no viewer came to port {port} in {limit:?}; running on"
        ));
    }
}

pub fn stop() {
    let viewer_is_waiting = || {
        poll(
            LISTENER.load(Ordering::Relaxed),
            libc::POLLIN,
            Duration::ZERO,
        )
    };
    if PORT.load(Ordering::Relaxed) == 0 {
        return;
    }
    CONTROL.begin_exit();
    // In this order, since Tracy takes the viewer from the listener after it has started.
    if !(viewer_is_waiting() || CONTROL.started.load(Ordering::Relaxed)) {
        return;
    }
    let finished = || CONTROL.finished.load(Ordering::Relaxed);
    let began = Instant::now();
    while !finished() {
        let seen = CONTROL.progress();
        if began.elapsed() > EXIT_LIMIT
            || !thread::wait_until(STALL_LIMIT, || finished() || CONTROL.progress() != seen)
        {
            return abandon_viewer();
        }
    }
}

fn abandon_viewer() {
    let Some(mut monitor) = MONITOR.lock_within(Duration::from_millis(200)) else {
        return;
    };
    let feed = monitor.views.set_feed(None);
    let (missed, waiting) = feed.map_or((0, 0), |feed| feed.missed_and_waiting());
    let lost = missed + waiting + CONTROL.in_hand.load(Ordering::Relaxed);
    monitor.count_anomalies(Anomaly::DroppedEvent, lost);
    say(format_args!(
        "the Tracy viewer stopped reading: it missed {} events, and any that were on their way",
        Grouped(lost as i64)
    ));
}

pub fn forked() {
    CONNECTED.store(false, Ordering::Relaxed);
    WAIT_MILLISECONDS.store(0, Ordering::Relaxed);
    if PORT.swap(0, Ordering::Relaxed) != 0
        && let Some(&address) = ADDRESS.get()
    {
        socket::disown(address);
    }
}

pub fn keep_app_info(monitor: &mut Monitor, text: &str) {
    let text = monitor.intern(text.as_bytes());
    if text == TextId::NONE || monitor.app_info.contains(&text) {
        return;
    }
    if monitor.app_info.len() >= MOST_APP_INFOS {
        return monitor.refused(Refusal::Limit("lines of app info"));
    }
    let kept = try_push(&mut monitor.app_info, text).ok_or(Refusal::NoMemory);
    monitor.accepted(kept);
}

pub fn send_frame_image(given: &[u8], width: u16, height: u16, offset: u8, flip: bool) {
    if !is_connected() {
        return;
    }
    let mut pixels = Vec::new();
    let copied = pixels
        .try_reserve_exact(given.len())
        .map(|()| pixels.extend(given));
    let image = copied.ok().map(|()| Image {
        pixels,
        width,
        height,
        offset,
        flip,
    });
    if let Some(mut monitor) = crate::runtime::enter()
        && let Some(feed) = monitor.views.feed()
        && !image.is_some_and(|image| feed.push_image(image))
    {
        monitor.count_anomalies(Anomaly::DroppedEvent, 1);
    }
}

struct Shared;

fn locked<T: Default>(call: impl FnOnce(&mut Monitor) -> T) -> T {
    MONITOR
        .lock()
        .map_or_else(T::default, |mut monitor| call(&mut monitor))
}

impl FeedSource for Shared {
    fn set_feed(&self, feed: Option<Feed>) {
        let connected = feed.is_some();
        drop(locked(|monitor| {
            let old = monitor.views.set_feed(feed)?;
            monitor.count_anomalies(Anomaly::DroppedEvent, old.missed_and_waiting().0);
            Some(old)
        }));
        CONNECTED.store(connected, Ordering::Relaxed);
    }

    fn exchange(&self, spent: &mut Batch) -> Option<FeedState> {
        locked(|Monitor { views, ledger, .. }| {
            let time = views.now();
            Some(views.feed()?.exchange(ledger, time, spent))
        })
    }

    fn restart_feed(&self) -> u64 {
        locked(|monitor| {
            let missed = monitor.views.feed().map_or(0, Feed::restart);
            monitor.views.changed();
            monitor.count_anomalies(Anomaly::DroppedEvent, missed.saturating_sub(1));
            let missed_shown = Grouped(missed as i64);
            monitor.anomaly(
                Anomaly::DroppedEvent,
                format_args!("the Tracy viewer fell behind and missed {missed_shown} events"),
            );
            missed
        })
    }

    fn count_unshown(&self, events: u64) {
        locked(|monitor| monitor.count_anomalies(Anomaly::DroppedEvent, events));
    }

    fn counters(&self) -> Counters {
        counters::read()
    }

    fn app_info(&self, index: usize) -> Option<&'static str> {
        locked(|monitor| Some(monitor.ledger.names.text(*monitor.app_info.get(index)?)))
    }
}
