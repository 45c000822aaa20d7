//! Level Zero Sysman: the memory of Intel's GPUs.

mod zes_api;

use std::ffi::CStr;

use crate::gpu::counters::back_end::{
    Absence, BackEnd, CounterKind, CounterSession, DeviceCounter, Missing, Pace, Reading,
};
use crate::gpu::counters::device::Device;
use crate::gpu::loader::text_in;
use crate::gpu::{Failure, Result};
use zes_api::{SysmanHandle, ZesFunctions, check, get, list};

pub const NAME: &CStr = c"Sysman";

#[derive(Clone, Copy)]
enum SysmanQuery {
    Used,
    Free,
    Read,
    Written,
}

const QUERIES: [SysmanQuery; 4] = [
    SysmanQuery::Used,
    SysmanQuery::Free,
    SysmanQuery::Read,
    SysmanQuery::Written,
];

#[rustfmt::skip]
static COUNTERS: [DeviceCounter; 4] = [
    DeviceCounter::new(c"memory_used_bytes", CounterKind::Level, c"device memory that all processes have allocated"),
    DeviceCounter::new(c"memory_free_bytes", CounterKind::Level, c"device memory that is not allocated"),
    DeviceCounter::new(c"dram_read_bytes", CounterKind::Total, c"bytes read from device memory since the start").at(Pace::Milliseconds),
    DeviceCounter::new(c"dram_write_bytes", CounterKind::Total, c"bytes written to device memory since the start").at(Pace::Milliseconds),
];

struct SysmanGpu {
    api: &'static ZesFunctions,
    model: String,
    /// One for each tile, or the host's memory if the GPU has none of its own.
    modules: Vec<SysmanHandle>,
}

fn gpus() -> Result<Vec<SysmanGpu>> {
    let api = ZesFunctions::load(&super::LOADER.open()?)?;
    // With this variable Sysman uses the core's handles, and drivers then refuse zesInit.
    let shares_core = std::env::var_os("ZES_ENABLE_SYSMAN").is_some_and(|value| value == "1");
    let (call, entry) = if shares_core {
        ("zeInit", (api.zeInit, api.zeDriverGet, api.zeDeviceGet))
    } else {
        ("zesInit", (api.zesInit, api.zesDriverGet, api.zesDeviceGet))
    };
    let (Some(initialise), Some(drivers), Some(devices)) = entry else {
        return Err(Failure::unavailable(format!(
            "this loader has no {call}: update it, or set ZES_ENABLE_SYSMAN=1"
        )));
    };
    check(call, initialise(0))?;
    let mut handles = Vec::new();
    // SAFETY: `list` passes null or an array of the stated length.
    for driver in list("listing drivers", &|count, into| unsafe {
        drivers(count, into)
    })? {
        // SAFETY: as above.
        handles.extend(list("listing devices", &|count, into| unsafe {
            devices(driver, count, into)
        })?);
    }
    if handles.is_empty() {
        return Err(Failure::unavailable("Sysman finds no device"));
    }
    let api = &*Box::leak(Box::new(api));
    Ok(handles
        .into_iter()
        .map(|handle| SysmanGpu::open(api, handle))
        .collect())
}

pub fn discover() -> Result<Vec<Device>> {
    let device = |(ordinal, gpu): (usize, SysmanGpu)| {
        let gpu = &*Box::leak(Box::new(gpu));
        let total = gpu.sum(&|module| Ok(get(gpu.api.zesMemoryGetState, module)?.size));
        let total = total.map(|it| {
            DeviceCounter::new(
                c"memory_total_bytes",
                CounterKind::Constant(it as f64),
                c"device memory",
            )
        });
        Device::new(
            &format!("ze{ordinal}"),
            &gpu.model,
            total.into_iter().collect(),
            vec![gpu],
        )
    };
    Ok(gpus()?.into_iter().enumerate().map(device).collect())
}

pub fn diagnose() -> Result<String> {
    let gpus = gpus()?;
    let describe = |gpu: &SysmanGpu| match gpu.answer(SysmanQuery::Used) {
        Ok(_) => gpu.model.clone(),
        Err(it) => format!(
            "{} (memory: {})",
            gpu.model,
            it.cause.text().to_string_lossy()
        ),
    };
    let findings = gpus.iter().map(describe).collect::<Vec<_>>().join(", ");
    if gpus.iter().any(|gpu| gpu.answer(SysmanQuery::Used).is_ok()) {
        Ok(findings)
    } else {
        Err(Failure::unavailable(findings))
    }
}

impl SysmanGpu {
    fn open(api: &'static ZesFunctions, device: SysmanHandle) -> Self {
        // SAFETY: `list` passes null or an array of the stated length.
        let modules = list("", &|count, into| unsafe {
            (api.zesDeviceEnumMemoryModules)(device, count, into)
        });
        let mut modules = modules.unwrap_or_default();
        let is_own = |module: &SysmanHandle| {
            get(api.zesMemoryGetProperties, *module)
                .is_ok_and(|it| it.location == zes_api::LOCATED_ON_DEVICE)
        };
        if modules.iter().any(is_own) {
            modules.retain(is_own);
        }
        let model = get(api.zesDeviceGetProperties, device).map(|it| text_in(&it.name));
        Self {
            api,
            model: model.unwrap_or_default(),
            modules,
        }
    }

    fn sum(&self, each: &dyn Fn(SysmanHandle) -> Result<u64, Missing>) -> Result<u64, Missing> {
        if self.modules.is_empty() {
            return Err(Absence::NotSupported.into());
        }
        (self.modules.iter()).try_fold(0u64, |sum, &module| Ok(sum.wrapping_add(each(module)?)))
    }

    fn answer(&self, query: SysmanQuery) -> Result<u64, Missing> {
        self.sum(&|module| match query {
            SysmanQuery::Used => {
                let state = get(self.api.zesMemoryGetState, module)?;
                Ok(state.size.checked_sub(state.free).ok_or(Absence::Failed)?)
            }
            SysmanQuery::Free => Ok(get(self.api.zesMemoryGetState, module)?.free),
            SysmanQuery::Read => Ok(get(self.api.zesMemoryGetBandwidth, module)?.read),
            SysmanQuery::Written => Ok(get(self.api.zesMemoryGetBandwidth, module)?.written),
        })
    }
}

impl BackEnd for SysmanGpu {
    fn name(&self) -> &'static CStr {
        NAME
    }

    fn counters(&self) -> &[DeviceCounter] {
        &COUNTERS
    }

    fn start(&'static self, counters: &[&str]) -> Result<Box<dyn CounterSession>> {
        let tracked = |place: usize| {
            let query = QUERIES[place];
            let is_total = matches!(COUNTERS[place].kind, CounterKind::Total);
            Tracked {
                query,
                span: is_total.then(|| self.answer(query).map(|it| (it, it))),
            }
        };
        let tracked = DeviceCounter::positions(&COUNTERS, counters)?
            .into_iter()
            .map(tracked)
            .collect();
        Ok(Box::new(SysmanSession { gpu: self, tracked }))
    }
}

struct Tracked {
    query: SysmanQuery,
    /// For a total, the driver's count at the start and at the latest read.
    span: Option<Result<(u64, u64), Missing>>,
}

struct SysmanSession {
    gpu: &'static SysmanGpu,
    tracked: Vec<Tracked>,
}

impl Tracked {
    fn read(&mut self, gpu: &SysmanGpu) -> Reading {
        let now = gpu.answer(self.query)?;
        let Some(span) = &mut self.span else {
            return Ok(now as f64);
        };
        // The counter's width is not stated, so once it has wrapped the total is unknown.
        *span = span.and_then(|(first, latest)| {
            (now >= latest)
                .then_some((first, now))
                .ok_or(Absence::Overflow.into())
        });
        span.map(|(first, latest)| (latest - first) as f64)
    }
}

impl CounterSession for SysmanSession {
    fn read(&mut self, readings: &mut [Reading]) {
        for (reading, tracked) in readings.iter_mut().zip(&mut self.tracked) {
            *reading = tracked.read(self.gpu);
        }
    }
}
