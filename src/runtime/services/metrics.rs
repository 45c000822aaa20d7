//! The process's Prometheus endpoint: starting it, and letting go of it at exit and after `fork`.

use std::io;
use std::net::SocketAddr;
use std::sync::OnceLock;
use std::thread::JoinHandle;
use std::time::Duration;

use portable_atomic::{AtomicBool, Ordering};

use crate::config::Setting;
use crate::os::lock::Lock;
use crate::os::output::{Cause, say};
use crate::os::thread;
use crate::runtime::monitor::outputs;
use crate::runtime::{Detail, snapshot};
use crate::views::metrics::{Endpoint, page, parse_address};

const EXIT_PATIENCE: Duration = Duration::from_millis(200);

static ENDPOINT: OnceLock<Endpoint> = OnceLock::new();
static THREAD: Lock<Option<JoinHandle<()>>> = Lock::new(None);
/// Whoever clears this is the last to use the endpoint from outside its thread.
static SERVING: AtomicBool = AtomicBool::new(false);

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
    let endpoint = Endpoint::bind(address)?;
    let endpoint = ENDPOINT.get_or_init(|| endpoint);
    let server = thread::spawn("accmon-metrics", || {
        endpoint.serve(|| page(&snapshot(Detail::Totals)?));
        if SERVING.swap(false, Ordering::AcqRel) {
            say(format_args!(
                "ACCMON_METRICS: the program closed the endpoint's socket"
            ));
        }
    })
    .inspect_err(|_| endpoint.shut_down())?;
    if let Some(mut slot) = THREAD.lock() {
        *slot = Some(server);
    }
    SERVING.store(true, Ordering::Release);
    outputs::view_turned_on();
    Ok(endpoint.address())
}

fn take_endpoint() -> Option<&'static Endpoint> {
    ENDPOINT
        .get()
        .filter(|_| SERVING.swap(false, Ordering::AcqRel))
}

pub fn stop() {
    if let Some(endpoint) = take_endpoint() {
        endpoint.shut_down();
        if let Some(server) = THREAD.lock().and_then(|mut slot| slot.take())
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
