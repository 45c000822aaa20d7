//! CUPTI PM sampling: the GPU's performance monitors, for the whole device, without replay.

mod host;
mod raw;
mod stream;

use std::ffi::{CStr, OsStr, c_int, c_uint, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use crate::gpu::counters::back_end::{
    BackEnd, Cause, Claim, Counter, Kind, Reading, Session, open_library,
};
use crate::gpu::counters::waitable::{Signalled, Waitable};
use crate::gpu::counters::{Failure, Problem};
use crate::gpu::nvidia::devices::{devices_of, running_devices};
use crate::gpu::nvidia::driver::open_cupti;
use crate::os::{library::Library, thread};
use host::Host;
use raw::Api;
use stream::{INTERVAL, Stream};

pub const NAME: &CStr = c"PM sampling";

/// How often the hardware's buffer is emptied between reads.
const PUMP_PERIOD: Duration = Duration::from_millis(100);
/// How long a read waits for the hardware to finish the samples that cover it.
const READ_PATIENCE: Duration = Duration::from_millis(500);

#[rustfmt::skip]
static COUNTERS: [Counter; 4] = [
    Counter::new(c"dram_read_bytes", Kind::Derived("dram__bytes_read.sum"), c"bytes read from device memory since the start"),
    Counter::new(c"dram_write_bytes", Kind::Derived("dram__bytes_write.sum"), c"bytes written to device memory since the start"),
    Counter::new(c"sm_active_cycles", Kind::Derived("sm__cycles_active.sum"), c"cycles with a warp in flight, over all multiprocessors, since the start"),
    Counter::new(c"sm_elapsed_cycles", Kind::Derived("sm__cycles_elapsed.sum"), c"cycles, over all multiprocessors, since the start"),
];

fn api() -> Result<&'static Api, Failure> {
    static API: OnceLock<Api> = OnceLock::new();
    if let Some(api) = API.get() {
        return Ok(api);
    }
    let api = Api::load(&open_cupti().map_err(Failure::unavailable)?).map_err(|cause| {
        Failure::unavailable(format!("PM sampling needs CUPTI 12.6 or later: {cause}"))
    })?;
    load_helpers_beside(api.cuptiGetResultString as *const c_void);
    Ok(API.get_or_init(|| api))
}

/// CUPTI opens these by their bare names, which fails in a Python environment or any other folder
/// that is not on the library path, unless they are loaded already.
fn load_helpers_beside(function: *const c_void) {
    // SAFETY: every field is a raw pointer, and the name that dladdr gives is a C string.
    let cupti = unsafe {
        let mut found: libc::Dl_info = std::mem::zeroed();
        if libc::dladdr(function, &mut found) == 0 || found.dli_fname.is_null() {
            return;
        }
        Path::new(OsStr::from_bytes(
            CStr::from_ptr(found.dli_fname).to_bytes(),
        ))
    };
    for helper in ["libnvperf_host.so", "libnvperf_target.so"] {
        if Library::already_loaded(&[helper.into()]).is_none() {
            _ = Library::open(&[cupti.with_file_name(helper).into()]);
        }
    }
}

/// Every metric of NVIDIA's has two underscores after the name of its unit.
fn is_metric(name: &str) -> bool {
    name.contains("__")
}

pub fn knows(name: &str) -> bool {
    is_metric(name) || Counter::position(&COUNTERS, name).is_some()
}

/// Initialises CUDA and samples each device for a moment: nothing less shows a missing permission.
pub fn diagnose() -> Result<String, String> {
    let driver = open_library("ACCMON_CUDA_LIBRARY", &["libcuda.so.1"])?;
    // SAFETY: this is the function's type in cuda.h.
    let status = unsafe { driver.function::<extern "C" fn(c_uint) -> c_int>("cuInit") }?(0);
    let devices = devices_of(&driver).filter(|devices| !devices.is_empty());
    let mut findings = Vec::new();
    for device in devices.ok_or_else(|| format!("CUDA has no device (cuInit gave {status})"))? {
        let gpu = Gpu::new(device.uuid);
        drop(gpu.stream(&["dram__bytes_read.sum"])?);
        findings.push(format!(
            "{} counters on {}",
            gpu.profiler_counters()?.len(),
            device.model
        ));
    }
    Ok(findings.join(", "))
}

pub struct Gpu {
    uuid: String,
    metrics: OnceLock<Vec<Counter>>,
}

impl Gpu {
    pub fn new(uuid: String) -> Self {
        Self {
            uuid,
            metrics: OnceLock::new(),
        }
    }

    fn host(&self) -> Result<(Host, usize), Failure> {
        let unavailable = |message| Failure::plain(Problem::Unavailable, message);
        let devices = running_devices().ok_or(unavailable("CUDA has not been initialised"))?;
        let ordinal = (devices.iter().position(|device| device.uuid == self.uuid)).ok_or(
            unavailable("CUDA does not see this device: was CUDA_VISIBLE_DEVICES changed?"),
        )?;
        let api = api()?;
        Ok((
            Host::new(api, ordinal).map_err(|error| error.explain(api))?,
            ordinal,
        ))
    }

    fn metrics(&self, host: &Host) -> Result<&[Counter], Failure> {
        if let Some(metrics) = self.metrics.get() {
            return Ok(metrics);
        }
        let metrics = host.counters().map_err(|error| error.explain(host.api))?;
        Ok(self.metrics.get_or_init(|| metrics))
    }

    fn stream(&self, counters: &[&str]) -> Result<Stream, Failure> {
        let (host, ordinal) = self.host()?;
        let metrics = self.metrics(&host)?;
        let places = Counter::positions(metrics, counters)?;
        let names: Vec<_> = places
            .into_iter()
            .map(|place| metrics[place].name)
            .collect();
        Stream::start(host, ordinal, &names)
    }
}

impl BackEnd for Gpu {
    fn name(&self) -> &'static CStr {
        NAME
    }

    fn counters(&self) -> &[Counter] {
        &COUNTERS
    }

    fn profiler_counters(&self) -> Result<&[Counter], Failure> {
        match self.metrics.get() {
            Some(metrics) => Ok(metrics),
            None => self.metrics(&self.host()?.0),
        }
    }

    fn claim(&self, name: &str) -> Claim {
        if is_metric(name) {
            Claim::Provisional
        } else {
            Claim::None
        }
    }

    fn runtime_is_loaded(&self) -> bool {
        running_devices().is_some()
    }

    fn load(&self) {
        _ = api();
    }

    fn start(&'static self, counters: &[&str]) -> Result<Box<dyn Session>, Failure> {
        let shared = Arc::new(Signalled::new(Some(self.stream(counters)?)));
        let pumped = Arc::clone(&shared);
        let pump = thread::spawn("accmon-pm-pump", move || {
            let mut stream = pumped.lock();
            loop {
                stream = pumped.wait(stream, Some(PUMP_PERIOD));
                match &mut *stream {
                    Some(stream) => stream.drain(),
                    None => return,
                }
            }
        });
        let pump = pump.map_err(|cause| {
            Failure::new(Problem::NoMemory, format!("cannot start a thread: {cause}"))
        })?;
        Ok(Box::new(Reader {
            stream: shared,
            pump: Some(pump),
        }))
    }
}

struct Reader {
    stream: Arc<Signalled<Option<Stream>>>,
    pump: Option<JoinHandle<()>>,
}

impl Session for Reader {
    fn read(&mut self, readings: &mut [Reading]) {
        let mut guard = self.stream.lock();
        let Some(stream) = &mut *guard else { return };
        stream.drain();
        // The next sample may have ended already and be on its way; the one after covers this moment.
        let (wanted, start) = (stream.samples + 2, Instant::now());
        let mut is_late = false;
        while stream.health.is_ok() && stream.samples < wanted && !is_late {
            is_late = start.elapsed() > READ_PATIENCE;
            std::thread::sleep(INTERVAL / 2);
            stream.drain();
        }
        for (reading, &total) in readings.iter_mut().zip(&stream.totals) {
            let is_sound = stream.samples >= wanted && total.is_finite();
            *reading = (stream.health).and(is_sound.then_some(total).ok_or(Cause::Failed.into()));
        }
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        *self.stream.lock() = None;
        self.stream.wake_all();
        _ = self.pump.take().map(JoinHandle::join);
    }
}
