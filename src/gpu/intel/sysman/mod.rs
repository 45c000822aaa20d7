//! Level Zero Sysman: the memory of Intel's GPUs.

mod raw;

use std::ffi::CStr;

use crate::gpu::counters::Failure;
use crate::gpu::counters::back_end::{
    BackEnd, Cause, Counter, Kind, Missing, Pace, Reading, Session, open_library, text_in,
};
use crate::gpu::counters::device::Device;
use raw::{Api, Handle, check, get, list};

pub const NAME: &CStr = c"Sysman";

#[derive(Clone, Copy)]
enum Query {
    Used,
    Free,
    Read,
    Written,
}

const QUERIES: [Query; 4] = [Query::Used, Query::Free, Query::Read, Query::Written];

#[rustfmt::skip]
static COUNTERS: [Counter; 4] = [
    Counter::new(c"memory_used_bytes", Kind::Level, c"device memory that all processes have allocated"),
    Counter::new(c"memory_free_bytes", Kind::Level, c"device memory that is not allocated"),
    Counter::new(c"dram_read_bytes", Kind::Total, c"bytes read from device memory since the start").at(Pace::Milliseconds),
    Counter::new(c"dram_write_bytes", Kind::Total, c"bytes written to device memory since the start").at(Pace::Milliseconds),
];

struct Gpu {
    api: &'static Api,
    model: String,
    /// One for each tile, or the host's memory if the GPU has none of its own.
    modules: Vec<Handle>,
}

fn gpus() -> Result<Vec<Gpu>, String> {
    let api = Api::load(&open_library(
        "ACCMON_LEVEL_ZERO_LIBRARY",
        &["libze_loader.so.1"],
    )?)?;
    // With this variable Sysman uses the core's handles, and drivers then refuse zesInit.
    let shares_core = std::env::var_os("ZES_ENABLE_SYSMAN").is_some_and(|value| value == "1");
    let (call, entry) = if shares_core {
        ("zeInit", (api.zeInit, api.zeDriverGet, api.zeDeviceGet))
    } else {
        ("zesInit", (api.zesInit, api.zesDriverGet, api.zesDeviceGet))
    };
    let (Some(initialise), Some(drivers), Some(devices)) = entry else {
        return Err(format!(
            "this loader has no {call}: update it, or set ZES_ENABLE_SYSMAN=1"
        ));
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
        return Err("Sysman finds no device".into());
    }
    let api = &*Box::leak(Box::new(api));
    Ok(handles
        .into_iter()
        .map(|handle| Gpu::open(api, handle))
        .collect())
}

pub fn discover() -> Result<Vec<Device>, String> {
    let device = |(ordinal, gpu): (usize, Gpu)| {
        let gpu = &*Box::leak(Box::new(gpu));
        let total = gpu.sum(&|module| Ok(get(gpu.api.zesMemoryGetState, module)?.size));
        let total = total.map(|it| {
            Counter::new(
                c"memory_total_bytes",
                Kind::Constant(it as f64),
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

pub fn diagnose() -> Result<String, String> {
    let gpus = gpus()?;
    let describe = |gpu: &Gpu| match gpu.answer(Query::Used) {
        Ok(_) => gpu.model.clone(),
        Err(it) => format!(
            "{} (memory: {})",
            gpu.model,
            it.cause.text().to_string_lossy()
        ),
    };
    let findings = gpus.iter().map(describe).collect::<Vec<_>>().join(", ");
    if gpus.iter().any(|gpu| gpu.answer(Query::Used).is_ok()) {
        Ok(findings)
    } else {
        Err(findings)
    }
}

impl Gpu {
    fn open(api: &'static Api, device: Handle) -> Self {
        // SAFETY: `list` passes null or an array of the stated length.
        let modules = list("", &|count, into| unsafe {
            (api.zesDeviceEnumMemoryModules)(device, count, into)
        });
        let mut modules = modules.unwrap_or_default();
        let is_own = |module: &Handle| {
            get(api.zesMemoryGetProperties, *module)
                .is_ok_and(|it| it.location == raw::LOCATED_ON_DEVICE)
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

    fn sum(&self, each: &dyn Fn(Handle) -> Result<u64, Missing>) -> Result<u64, Missing> {
        if self.modules.is_empty() {
            return Err(Cause::NotSupported.into());
        }
        (self.modules.iter()).try_fold(0u64, |sum, &module| Ok(sum.wrapping_add(each(module)?)))
    }

    fn answer(&self, query: Query) -> Result<u64, Missing> {
        self.sum(&|module| match query {
            Query::Used => {
                let state = get(self.api.zesMemoryGetState, module)?;
                Ok(state.size.checked_sub(state.free).ok_or(Cause::Failed)?)
            }
            Query::Free => Ok(get(self.api.zesMemoryGetState, module)?.free),
            Query::Read => Ok(get(self.api.zesMemoryGetBandwidth, module)?.read),
            Query::Written => Ok(get(self.api.zesMemoryGetBandwidth, module)?.written),
        })
    }
}

impl BackEnd for Gpu {
    fn name(&self) -> &'static CStr {
        NAME
    }

    fn counters(&self) -> &[Counter] {
        &COUNTERS
    }

    fn start(&'static self, counters: &[&str]) -> Result<Box<dyn Session>, Failure> {
        let tracked = |place: usize| {
            let query = QUERIES[place];
            let is_total = matches!(COUNTERS[place].kind, Kind::Total);
            Tracked {
                query,
                span: is_total.then(|| self.answer(query).map(|it| (it, it))),
            }
        };
        let tracked = Counter::positions(&COUNTERS, counters)?
            .into_iter()
            .map(tracked)
            .collect();
        Ok(Box::new(Reader { gpu: self, tracked }))
    }
}

struct Tracked {
    query: Query,
    /// For a total, the driver's count at the start and at the latest read.
    span: Option<Result<(u64, u64), Missing>>,
}

struct Reader {
    gpu: &'static Gpu,
    tracked: Vec<Tracked>,
}

impl Tracked {
    fn read(&mut self, gpu: &Gpu) -> Reading {
        let now = gpu.answer(self.query)?;
        let Some(span) = &mut self.span else {
            return Ok(now as f64);
        };
        // The counter's width is not stated, so once it has wrapped the total is unknown.
        *span = span.and_then(|(first, latest)| {
            (now >= latest)
                .then_some((first, now))
                .ok_or(Cause::Overflow.into())
        });
        span.map(|(first, latest)| (latest - first) as f64)
    }
}

impl Session for Reader {
    fn read(&mut self, readings: &mut [Reading]) {
        for (reading, tracked) in readings.iter_mut().zip(&mut self.tracked) {
            *reading = tracked.read(self.gpu);
        }
    }
}
