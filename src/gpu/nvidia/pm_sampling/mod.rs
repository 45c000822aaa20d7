//! CUPTI PM sampling: the GPU's performance monitors, for the whole device, without replay.

mod host_object;
mod pm_api;
mod stream;

use std::ffi::{CStr, c_void};
use std::sync::{Arc, OnceLock};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use super::cupti_search::open_cupti;
use super::driver::{Driver, running_devices};
use crate::gpu::counters::back_end::{
    BackEnd, Claim, CounterKind, CounterReading, CounterSession, DeviceCounter, MissingCause,
};
use crate::gpu::counters::waitable::{Signalled, Waitable};
use crate::gpu::loader::file_of;
use crate::gpu::{Failure, Problem, Result};
use crate::os::{library::Library, thread};
use host_object::HostObject;
use pm_api::PmFunctions;
use stream::{INTERVAL, SampleStream};

pub const NAME: &CStr = c"PM sampling";

/// How often the hardware's buffer is emptied between reads.
const DRAIN_PERIOD: Duration = Duration::from_millis(100);
/// How long a read waits for the hardware to finish the samples that cover it.
const READ_PATIENCE: Duration = Duration::from_millis(500);

#[rustfmt::skip]
static COUNTERS: [DeviceCounter; 4] = [
    DeviceCounter::new(c"dram_read_bytes", CounterKind::Derived("dram__bytes_read.sum"), c"bytes read from device memory since the start"),
    DeviceCounter::new(c"dram_write_bytes", CounterKind::Derived("dram__bytes_write.sum"), c"bytes written to device memory since the start"),
    DeviceCounter::new(c"sm_active_cycles", CounterKind::Derived("sm__cycles_active.sum"), c"cycles with a warp in flight, over all multiprocessors, since the start"),
    DeviceCounter::new(c"sm_elapsed_cycles", CounterKind::Derived("sm__cycles_elapsed.sum"), c"cycles, over all multiprocessors, since the start"),
];

fn api() -> Result<&'static PmFunctions> {
    static API: OnceLock<PmFunctions> = OnceLock::new();
    if let Some(api) = API.get() {
        return Ok(api);
    }
    let api = PmFunctions::load(&open_cupti()?).map_err(|cause| {
        Failure::unavailable(format!("PM sampling needs CUPTI 12.6 or later: {cause}"))
    })?;
    load_helpers_beside(api.cuptiGetResultString as *const c_void);
    Ok(API.get_or_init(|| api))
}

/// CUPTI opens these by their bare names, which fails in a Python environment or any other folder
/// that is not on the library path, unless they are loaded already.
fn load_helpers_beside(function: *const c_void) {
    let Some(cupti) = file_of(function) else {
        return;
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
    is_metric(name) || DeviceCounter::position(&COUNTERS, name).is_some()
}

/// Initialises CUDA and samples each device for a moment: nothing less shows a missing permission.
pub fn diagnose() -> Result<String> {
    let driver = Driver::open()?;
    driver.initialise()?;
    let devices = driver.identities().filter(|devices| !devices.is_empty());
    let mut findings = Vec::new();
    for device in devices.ok_or(Failure::unavailable("CUDA has no device"))? {
        let gpu = PmGpu::new(device.uuid);
        drop(gpu.stream(&["dram__bytes_read.sum"])?);
        findings.push(format!(
            "{} counters on {}",
            gpu.profiler_counters()?.len(),
            device.model
        ));
    }
    Ok(findings.join(", "))
}

pub struct PmGpu {
    uuid: String,
    metrics: OnceLock<Vec<DeviceCounter>>,
}

impl PmGpu {
    pub fn new(uuid: String) -> Self {
        Self {
            uuid,
            metrics: OnceLock::new(),
        }
    }

    fn host(&self) -> Result<(HostObject, usize)> {
        let unavailable = |message| Failure::plain(Problem::Unavailable, message);
        let devices = running_devices().ok_or(unavailable("CUDA has not been initialised"))?;
        let ordinal = (devices.iter().position(|device| device.uuid == self.uuid)).ok_or(
            unavailable("CUDA does not see this device: was CUDA_VISIBLE_DEVICES changed?"),
        )?;
        let api = api()?;
        Ok((
            HostObject::new(api, ordinal).map_err(|error| error.explain(api))?,
            ordinal,
        ))
    }

    fn metrics(&self, host: &HostObject) -> Result<&[DeviceCounter]> {
        if let Some(metrics) = self.metrics.get() {
            return Ok(metrics);
        }
        let metrics = host.counters().map_err(|error| error.explain(host.api))?;
        Ok(self.metrics.get_or_init(|| metrics))
    }

    fn stream(&self, counters: &[&str]) -> Result<SampleStream> {
        let (host, ordinal) = self.host()?;
        let metrics = self.metrics(&host)?;
        let places = DeviceCounter::positions(metrics, counters)?;
        let names: Vec<_> = places
            .into_iter()
            .map(|place| metrics[place].name)
            .collect();
        SampleStream::start(host, ordinal, &names)
    }
}

impl BackEnd for PmGpu {
    fn name(&self) -> &'static CStr {
        NAME
    }

    fn counters(&self) -> &[DeviceCounter] {
        &COUNTERS
    }

    fn profiler_counters(&self) -> Result<&[DeviceCounter]> {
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

    fn start(&'static self, counters: &[&str]) -> Result<Box<dyn CounterSession>> {
        let shared = Arc::new(Signalled::new(Some(self.stream(counters)?)));
        let drained = Arc::clone(&shared);
        let drainer = thread::spawn("accmon-pm-drain", move || {
            let mut stream = drained.lock();
            loop {
                stream = drained.wait(stream, Some(DRAIN_PERIOD));
                match &mut *stream {
                    Some(stream) => stream.drain(),
                    None => return,
                }
            }
        });
        let drainer = drainer.map_err(Failure::no_thread)?;
        Ok(Box::new(PmSession {
            stream: shared,
            drainer: Some(drainer),
        }))
    }
}

struct PmSession {
    stream: Arc<Signalled<Option<SampleStream>>>,
    drainer: Option<JoinHandle<()>>,
}

impl CounterSession for PmSession {
    fn read(&mut self, readings: &mut [CounterReading]) {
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
            *reading =
                (stream.health).and(is_sound.then_some(total).ok_or(MissingCause::Failed.into()));
        }
    }
}

impl Drop for PmSession {
    fn drop(&mut self) {
        *self.stream.lock() = None;
        self.stream.wake_all();
        _ = self.drainer.take().map(JoinHandle::join);
    }
}
