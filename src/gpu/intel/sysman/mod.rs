//! Level Zero Sysman: the memory of Intel's GPUs.

mod zes_api;

use std::ffi::CStr;

use crate::gpu::counters::back_end::{
    BackEnd, CounterKind, CounterReading, CounterSession, DeviceCounter, Missing, MissingCause,
    Pace,
};
use crate::gpu::counters::device::Device;
use crate::gpu::loader::text_in;
use crate::gpu::privilege::may_monitor_performance;
use crate::gpu::{Failure, Result};
use zes_api::{
    Initialise, ListChildren, ListDrivers, MemoryState, SysmanHandle, ZesFunctions, check, get,
    list,
};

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
    has_own_memory: bool,
}

type EntryPoints = (
    Option<Initialise>,
    Option<ListDrivers>,
    Option<ListChildren>,
);

fn devices_through(call: &str, entry: EntryPoints) -> Result<Vec<SysmanHandle>> {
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
    Ok(handles)
}

fn gpus() -> Result<Vec<SysmanGpu>> {
    let api = ZesFunctions::load(&super::LOADER.open()?)?;
    // The older way, through the core's handles, works only with i915 and up to Ponte Vecchio. A
    // driver that has already taken it refuses zesInit.
    let may_use_core = std::env::var_os("ZES_ENABLE_SYSMAN").is_some_and(|value| value == "1");
    let handles =
        match devices_through("zesInit", (api.zesInit, api.zesDriverGet, api.zesDeviceGet)) {
            Err(_) if may_use_core => {
                devices_through("zeInit", (api.zeInit, api.zeDriverGet, api.zeDeviceGet))
            }
            outcome => outcome,
        }?;
    let api = &*Box::leak(Box::new(api));
    Ok((handles
        .into_iter()
        .map(|handle| SysmanGpu::open(api, handle)))
    .collect())
}

pub fn discover() -> Result<Vec<Device>> {
    let device = |(ordinal, gpu): (usize, SysmanGpu)| {
        let gpu = &*Box::leak(Box::new(gpu));
        let total = (gpu.sum(&|module| Ok(gpu.state(module)?.size))).map(|it| {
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
    let used = |gpu: &SysmanGpu| gpu.sum(&|module| gpu.answer(SysmanQuery::Used, module));
    let describe = |gpu: &SysmanGpu| match used(gpu) {
        Ok(_) => gpu.model.clone(),
        Err(it) => format!(
            "{} (memory: {})",
            gpu.model,
            it.cause.text().to_string_lossy()
        ),
    };
    let findings = gpus.iter().map(describe).collect::<Vec<_>>().join(", ");
    if gpus.iter().any(|gpu| used(gpu).is_ok()) {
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
        let has_own_memory = modules.iter().any(is_own);
        if has_own_memory {
            modules.retain(is_own);
        }
        let model = get(api.zesDeviceGetProperties, device).map(|it| text_in(&it.name));
        Self {
            api,
            model: model.unwrap_or_default(),
            modules,
            has_own_memory,
        }
    }

    fn sum(&self, each: &dyn Fn(SysmanHandle) -> Result<u64, Missing>) -> Result<u64, Missing> {
        if self.modules.is_empty() {
            return Err(MissingCause::NotSupported.into());
        }
        (self.modules.iter()).try_fold(0u64, |sum, &module| Ok(sum.wrapping_add(each(module)?)))
    }

    /// An integrated GPU answers with the host's MemAvailable and MemFree, which say nothing of it.
    fn state(&self, module: SysmanHandle) -> Result<MemoryState, Missing> {
        if !self.has_own_memory {
            return Err(MissingCause::SharedMemory.into());
        }
        get(self.api.zesMemoryGetState, module)
    }

    /// The kernel tells a process without the privilege that all memory is free.
    fn state_with_use(&self, module: SysmanHandle) -> Result<MemoryState, Missing> {
        let state = self.state(module)?;
        if state.free == state.size && !may_monitor_performance() {
            return Err(MissingCause::NoPermission.into());
        }
        Ok(state)
    }

    fn answer(&self, query: SysmanQuery, module: SysmanHandle) -> Result<u64, Missing> {
        match query {
            SysmanQuery::Used => {
                let state = self.state_with_use(module)?;
                Ok(state
                    .size
                    .checked_sub(state.free)
                    .ok_or(MissingCause::Failed)?)
            }
            SysmanQuery::Free => Ok(self.state_with_use(module)?.free),
            SysmanQuery::Read => Ok(get(self.api.zesMemoryGetBandwidth, module)?.read),
            SysmanQuery::Written => Ok(get(self.api.zesMemoryGetBandwidth, module)?.written),
        }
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
        let tiles = |place: usize| {
            let query = QUERIES[place];
            let is_total = matches!(COUNTERS[place].kind, CounterKind::Total);
            let tile = |&module| TileCounter {
                query,
                module,
                span: is_total.then(|| self.answer(query, module).map(|it| (it, it))),
                latest: 0.0,
            };
            self.modules.iter().map(tile).collect()
        };
        let places = DeviceCounter::positions(&COUNTERS, counters)?;
        let counters = places.into_iter().map(tiles).collect();
        Ok(Box::new(SysmanSession {
            gpu: self,
            counters,
        }))
    }
}

struct TileCounter {
    query: SysmanQuery,
    module: SysmanHandle,
    /// For a total, the driver's count at the start and at the latest read.
    span: Option<Result<(u64, u64), Missing>>,
    latest: f64,
}

struct SysmanSession {
    gpu: &'static SysmanGpu,
    counters: Vec<Vec<TileCounter>>,
}

impl TileCounter {
    fn read(&mut self, gpu: &SysmanGpu) -> CounterReading {
        let mut value = gpu.answer(self.query, self.module)?;
        if let Some(span) = &mut self.span {
            // The counter's width is not stated, so once it has wrapped the total is unknown.
            *span = span.and_then(|(first, latest)| {
                (value >= latest)
                    .then_some((first, value))
                    .ok_or(MissingCause::Overflow.into())
            });
            value -= (*span)?.0;
        }
        self.latest = value as f64;
        Ok(self.latest)
    }
}

impl CounterSession for SysmanSession {
    fn read(&mut self, readings: &mut [CounterReading]) {
        for (reading, tiles) in readings.iter_mut().zip(&mut self.counters) {
            *reading = match tiles.as_mut_slice() {
                [] => Err(MissingCause::NotSupported.into()),
                tiles => tiles.iter_mut().map(|tile| tile.read(self.gpu)).sum(),
            };
        }
    }

    fn instances(&self, counter: usize, visit: &mut dyn FnMut(u64, f64)) {
        for (number, tile) in (0..).zip(&self.counters[counter]) {
            visit(number, tile.latest);
        }
    }
}
