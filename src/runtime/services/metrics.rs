//! The process's Prometheus endpoint: starting it, letting go of it at exit and after `fork`, and
//! taking it up again in a daemon.

use std::io;
use std::net::SocketAddr;
use std::ptr;
use std::sync::OnceLock;
use std::thread::JoinHandle;
use std::time::Duration;

use portable_atomic::{AtomicBool, AtomicPtr, Ordering};

use crate::config::Setting;
use crate::os::lock::Lock;
use crate::os::output::{Cause, say};
use crate::os::thread;
use crate::runtime::monitor::outputs;
use crate::runtime::{Detail, snapshot};
use crate::views::metrics::{Endpoint, page, parse_address};

const EXIT_PATIENCE: Duration = Duration::from_millis(200);

/// How long a daemon waits for its parent to give up the port.
const PORT_PATIENCE: Duration = Duration::from_secs(5);

/// Never freed, and never cleared, so that the host's leak checker can still reach it at exit.
static ENDPOINT: AtomicPtr<Endpoint> = AtomicPtr::new(ptr::null_mut());
/// Whoever clears this is the last to use the endpoint from outside its thread.
static IS_OPEN: AtomicBool = AtomicBool::new(false);
static THREAD: Lock<Option<JoinHandle<()>>> = Lock::new(None);
/// Where the first process serves.
static ADDRESS: OnceLock<SocketAddr> = OnceLock::new();

pub fn start_if_asked() {
    let Some(setting) = Setting::read("ACCMON_METRICS") else {
        return;
    };
    let Some(wanted) = setting.parse(parse_address).flatten() else {
        return;
    };
    match start(wanted) {
        Ok(address) if address != wanted => {
            say(format_args!("metrics are at http://{address}/metrics"))
        }
        Ok(_) => {}
        Err(error) => setting.complain(format_args!("cannot serve {wanted}: {}", Cause(&error))),
    }
}

fn start(address: SocketAddr) -> io::Result<SocketAddr> {
    let endpoint = publish(Endpoint::bind(address)?);
    spawn(|| serve(endpoint)).inspect_err(|_| stop())?;
    ADDRESS.get_or_init(|| endpoint.address());
    outputs::view_turned_on();
    Ok(endpoint.address())
}

pub fn start_in_daemon() {
    let Some(&address) = ADDRESS.get() else {
        return;
    };
    let refuse = move |error: io::Error| {
        let cause = Cause(&error);
        say(format_args!(
            "ACCMON_METRICS: this daemon cannot serve {address}: {cause}"
        ));
    };
    let take_over = move || {
        let mut bound = Err(io::ErrorKind::AddrInUse.into());
        thread::wait_until(PORT_PATIENCE, || {
            bound = Endpoint::bind(address);
            bound.is_ok()
        });
        bound.map(publish).map_or_else(refuse, serve);
    };
    spawn(take_over).unwrap_or_else(refuse);
}

fn publish(endpoint: Endpoint) -> &'static Endpoint {
    let endpoint = Box::leak(Box::new(endpoint));
    ENDPOINT.store(endpoint, Ordering::Release);
    IS_OPEN.store(true, Ordering::Release);
    endpoint
}

fn spawn(work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let server = thread::spawn("accmon-metrics", work)?;
    if let Some(mut slot) = THREAD.lock_within(Duration::ZERO) {
        // An earlier handle is of a thread in the parent.
        std::mem::forget(slot.replace(server));
    }
    Ok(())
}

fn serve(endpoint: &Endpoint) {
    endpoint.serve(|| snapshot(Detail::Totals)?.consume(page));
    if take_endpoint().is_some() {
        say(format_args!(
            "ACCMON_METRICS: the program closed the endpoint's socket"
        ));
    }
}

fn take_endpoint() -> Option<&'static Endpoint> {
    if !IS_OPEN.swap(false, Ordering::AcqRel) {
        return None;
    }
    // SAFETY: it is null, or has been leaked.
    unsafe { ENDPOINT.load(Ordering::Acquire).as_ref() }
}

pub fn stop() {
    if let Some(endpoint) = take_endpoint() {
        endpoint.shut_down();
        if let Some(server) = THREAD
            .lock_within(EXIT_PATIENCE)
            .and_then(|mut slot| slot.take())
            && thread::wait_until(EXIT_PATIENCE, || server.is_finished())
        {
            _ = server.join();
        }
    }
}

pub fn forked() {
    if let Some(endpoint) = take_endpoint() {
        // SAFETY: its thread does not exist in the child, and `take_endpoint` gives it out once.
        unsafe { endpoint.close() };
    }
}
