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

/// Leaked. Whoever clears this is the last to use the endpoint from outside its thread.
static ENDPOINT: AtomicPtr<Endpoint> = AtomicPtr::new(ptr::null_mut());
static THREAD: Lock<Option<JoinHandle<()>>> = Lock::new(None);
/// Where the first process serves, and whether any child that it forked has said that it does not.
static FAMILY: OnceLock<(SocketAddr, &AtomicBool)> = OnceLock::new();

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
    if let Some(flag) = shared_flag() {
        FAMILY.get_or_init(|| (endpoint.address(), flag));
    }
    outputs::view_turned_on();
    Ok(endpoint.address())
}

pub fn start_in_child(is_daemon: bool) {
    let Some(&(address, has_told)) = FAMILY.get() else {
        return;
    };
    let refuse = move |error: io::Error| {
        let cause = Cause(&error);
        say(format_args!(
            "ACCMON_METRICS: this daemon cannot serve {address}: {cause}"
        ));
    };
    if is_daemon {
        let take_over = move || {
            let mut bound = Endpoint::bind(address);
            thread::wait_until(PORT_PATIENCE, || {
                bound.is_ok() || {
                    bound = Endpoint::bind(address);
                    false
                }
            });
            bound.map(publish).map_or_else(refuse, serve);
        };
        spawn(take_over).unwrap_or_else(refuse);
    } else if !has_told.swap(true, Ordering::Relaxed) {
        say(format_args!(
            "ACCMON_METRICS: forked child {} is not on the page at {address}, nor are others like it",
            std::process::id()
        ));
    }
}

/// A flag that forked children share with their parent.
fn shared_flag() -> Option<&'static AtomicBool> {
    let access = libc::PROT_READ | libc::PROT_WRITE;
    // SAFETY: the kernel picks the address of a zeroed page, which is never unmapped.
    unsafe {
        let page = libc::mmap(
            ptr::null_mut(),
            1,
            access,
            libc::MAP_SHARED | libc::MAP_ANONYMOUS,
            -1,
            0,
        );
        (page != libc::MAP_FAILED).then(|| AtomicBool::from_ptr(page.cast()))
    }
}

fn publish(endpoint: Endpoint) -> &'static Endpoint {
    let endpoint = Box::leak(Box::new(endpoint));
    ENDPOINT.store(endpoint, Ordering::Release);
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
    endpoint.serve(|| page(&snapshot(Detail::Totals)?));
    if take_endpoint().is_some() {
        say(format_args!(
            "ACCMON_METRICS: the program closed the endpoint's socket"
        ));
    }
}

fn take_endpoint() -> Option<&'static Endpoint> {
    // SAFETY: it is null, or has been leaked.
    unsafe { ENDPOINT.swap(ptr::null_mut(), Ordering::AcqRel).as_ref() }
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
