//! NVML: what `nvidia-smi` shows, and GPM on Hopper and later. It needs no CUDA and no privilege.

mod gpm;
mod nvml_api;
mod queries;

use std::ffi::{CStr, c_uint};
use std::sync::OnceLock;

use super::driver::CudaIdentity;
use crate::gpu::counters::back_end::{
    BackEnd, CounterKind, CounterReading, CounterSession, DeviceCounter, Missing, MissingCause,
};
use crate::gpu::loader::{Loader, text_in};
use crate::gpu::{Failure, Result};
use gpm::Gpm;
use nvml_api::{GetOneOf, GetText, GpmSupport, NvmlFunctions, NvmlGet, NvmlHandle, outcome};
use queries::{CONSTANTS, COUNTERS, NvmlQuery};

pub const NAME: &CStr = c"NVML";

const LOADER: Loader = Loader {
    setting: "ACCMON_NVML_LIBRARY",
    names: &["libnvidia-ml.so.1"],
};

pub struct NvmlGpu {
    api: &'static NvmlFunctions,
    handle: NvmlHandle,
    pub uuid: String,
    model: String,
    counters: Vec<DeviceCounter>,
    queries: Vec<NvmlQuery>,
}

/// NVML counts its users and we never leave, so the program's own `nvmlShutdown` does no harm.
fn api() -> Result<&'static NvmlFunctions> {
    static API: OnceLock<NvmlFunctions> = OnceLock::new();
    if let Some(api) = API.get() {
        return Ok(api);
    }
    let api = NvmlFunctions::load(&LOADER.open()?)?;
    api.check("nvmlInit", (api.nvmlInit_v2)())?;
    Ok(API.get_or_init(|| api))
}

/// In the order of the PCI bus, without those that this user may not open, as in CUDA.
pub fn gpus() -> Result<Vec<NvmlGpu>> {
    let api = api()?;
    let mut count = 0;
    api.check(
        "nvmlDeviceGetCount",
        (api.nvmlDeviceGetCount_v2)(&mut count),
    )?;
    let (mut gpus, mut cause) = (Vec::new(), Failure::unavailable("NVML finds no device"));
    for index in 0..count {
        match NvmlGpu::open(api, index) {
            Ok(gpu) => gpus.push(gpu),
            Err(failure) => cause = failure,
        }
    }
    if gpus.is_empty() {
        Err(cause)
    } else {
        Ok(gpus)
    }
}

pub fn knows(name: &str) -> bool {
    let names = COUNTERS.iter().map(|(_, counter)| counter.name);
    let mut names = names
        .chain(CONSTANTS.iter().map(|it| it.0))
        .chain([c"sm_count"]);
    names.any(|it| it.to_bytes().eq_ignore_ascii_case(name.as_bytes()))
}

pub fn diagnose() -> Result<String> {
    let describe = |gpu: &NvmlGpu| {
        let gpm = if gpu.has_gpm() { "with" } else { "without" };
        format!("{} {gpm} GPM", gpu.model)
    };
    Ok(gpus()?.iter().map(describe).collect::<Vec<_>>().join(", "))
}

impl NvmlGpu {
    fn open(api: &'static NvmlFunctions, index: c_uint) -> Result<Self> {
        let mut handle = NvmlHandle::default();
        api.check(
            "nvmlDeviceGetHandleByIndex",
            (api.nvmlDeviceGetHandleByIndex_v2)(index, &mut handle),
        )?;
        let text = |call, get: GetText| {
            let mut buffer = [0; 96];
            // SAFETY: the buffer has the stated length.
            api.check(call, unsafe { get(handle, buffer.as_mut_ptr(), 96) })
                .map(|()| text_in(&buffer))
        };
        let mut gpu = Self {
            api,
            handle,
            uuid: text("nvmlDeviceGetUUID", api.nvmlDeviceGetUUID)?,
            model: text("nvmlDeviceGetName", api.nvmlDeviceGetName)?,
            counters: Vec::new(),
            queries: Vec::new(),
        };
        let has_gpm = gpu.has_gpm();
        let offered = |(query, _): &(NvmlQuery, _)| has_gpm || !matches!(query, NvmlQuery::Gpm(..));
        (gpu.queries, gpu.counters) = COUNTERS.iter().copied().filter(offered).unzip();
        Ok(gpu)
    }

    fn has_gpm(&self) -> bool {
        let mut support = GpmSupport {
            version: nvml_api::GPM_VERSION,
            is_supported: 0,
        };
        let status = (self.api.nvmlGpmQueryDeviceSupport).map(|get| get(self.handle, &mut support));
        status == Some(0) && support.is_supported != 0 && self.api.nvmlGpmSampleAlloc.is_some()
    }

    fn get<T: Default>(&self, function: Option<NvmlGet<T>>) -> Result<T, Missing> {
        let mut value = T::default();
        outcome(function.map(|get| get(self.handle, &mut value))).map(|()| value)
    }

    fn get_one_of(&self, function: Option<GetOneOf>, which: c_uint) -> CounterReading {
        let mut value = 0;
        outcome(function.map(|get| get(self.handle, which, &mut value))).map(|()| value.into())
    }

    pub fn identity(&self) -> CudaIdentity {
        CudaIdentity {
            uuid: self.uuid.clone(),
            model: self.model.clone(),
            sm_count: self.sm_count(),
        }
    }

    /// NVML gives only the cores, of which a multiprocessor has a number fixed by its generation.
    fn sm_count(&self) -> Option<u32> {
        let (mut major, mut minor) = (0, 0);
        let capability = self.api.nvmlDeviceGetCudaComputeCapability;
        outcome(capability.map(|get| get(self.handle, &mut major, &mut minor))).ok()?;
        let cores_each = match (major, minor) {
            (6, 0) | (7, _) | (8, 0) => 64,
            (5 | 6 | 8..=12, _) => 128,
            _ => return None,
        };
        let cores = self.get(self.api.nvmlDeviceGetNumGpuCores).ok()?;
        (cores > 0 && cores % cores_each == 0).then(|| cores / cores_each)
    }

    pub fn constants(&self) -> impl Iterator<Item = DeviceCounter> + use<> {
        let api = self.api;
        let values = [
            self.get(api.nvmlDeviceGetMemoryInfo_v2)
                .map(|it| it.total as f64),
            self.get(api.nvmlDeviceGetNumGpuCores).map(f64::from),
            self.get(api.nvmlDeviceGetMemoryBusWidth).map(f64::from),
            self.get_one_of(api.nvmlDeviceGetMaxClockInfo, nvml_api::CLOCK_SM),
            self.get_one_of(api.nvmlDeviceGetMaxClockInfo, nvml_api::CLOCK_MEMORY),
        ];
        (CONSTANTS.iter().zip(values)).filter_map(|(&(name, description), value)| {
            Some(DeviceCounter::new(
                name,
                CounterKind::Constant(value.ok()?),
                description,
            ))
        })
    }
}

impl BackEnd for NvmlGpu {
    fn name(&self) -> &'static CStr {
        NAME
    }

    fn counters(&self) -> &[DeviceCounter] {
        &self.counters
    }

    fn start(&'static self, counters: &[&str]) -> Result<Box<dyn CounterSession>> {
        let places = DeviceCounter::positions(&self.counters, counters)?;
        let queries: Vec<_> = places
            .into_iter()
            .map(|place| self.queries[place])
            .collect();
        let gpm_id = |query: &NvmlQuery| match *query {
            NvmlQuery::Gpm(id, _) => Some(id),
            _ => None,
        };
        let ids: Vec<_> = queries.iter().filter_map(gpm_id).collect();
        let energy = || self.get(self.api.nvmlDeviceGetTotalEnergyConsumption);
        Ok(Box::new(NvmlSession {
            gpu: self,
            gpm: (!ids.is_empty())
                .then(|| Gpm::start(self, &ids))
                .transpose()?,
            energy_at_start: if queries.contains(&NvmlQuery::Energy) {
                energy()
            } else {
                Ok(0)
            },
            queries,
        }))
    }
}

struct NvmlSession {
    gpu: &'static NvmlGpu,
    queries: Vec<NvmlQuery>,
    gpm: Option<Gpm>,
    /// In millijoules.
    energy_at_start: Result<u64, Missing>,
}

impl NvmlSession {
    fn answer(&self, query: NvmlQuery) -> CounterReading {
        let (gpu, api) = (self.gpu, self.gpu.api);
        Ok(match query {
            NvmlQuery::GpuBusy => gpu.get(api.nvmlDeviceGetUtilizationRates)?.gpu.into(),
            NvmlQuery::MemoryBusy => gpu.get(api.nvmlDeviceGetUtilizationRates)?.memory.into(),
            NvmlQuery::MemoryUsed => gpu.get(api.nvmlDeviceGetMemoryInfo_v2)?.used as f64,
            NvmlQuery::MemoryFree => gpu.get(api.nvmlDeviceGetMemoryInfo_v2)?.free as f64,
            NvmlQuery::Power => f64::from(gpu.get(api.nvmlDeviceGetPowerUsage)?) / 1e3,
            NvmlQuery::Temperature => {
                gpu.get_one_of(api.nvmlDeviceGetTemperature, nvml_api::SENSOR_GPU)?
            }
            NvmlQuery::Clock(which) => gpu.get_one_of(api.nvmlDeviceGetClockInfo, which)?,
            NvmlQuery::Pcie(way) => gpu.get_one_of(api.nvmlDeviceGetPcieThroughput, way)? * 1024.0,
            NvmlQuery::Gpm(id, scale) => {
                self.gpm.as_ref().ok_or(MissingCause::Failed)?.reading(id)? * scale
            }
            NvmlQuery::Energy => {
                let start = self.energy_at_start?;
                let now = gpu.get(api.nvmlDeviceGetTotalEnergyConsumption)?;
                now.checked_sub(start).ok_or(MissingCause::Failed)? as f64 / 1e3
            }
        })
    }
}

impl CounterSession for NvmlSession {
    fn read(&mut self, readings: &mut [CounterReading]) {
        if let Some(gpm) = &mut self.gpm {
            gpm.refresh();
        }
        for (reading, &query) in readings.iter_mut().zip(&self.queries) {
            *reading = self.answer(query);
        }
    }
}
