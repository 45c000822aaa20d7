//! AMD's memory and load, from the files of the amdgpu driver. It needs no ROCm.

mod topology;
mod visible;

use std::ffi::CStr;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use super::rocprofiler;
use crate::gpu::counters::back_end::{
    BackEnd, CounterKind, CounterReading, CounterSession, DeviceCounter, Missing, MissingCause,
    Pace,
};
use crate::gpu::counters::device::Device;
use crate::gpu::{Failure, Result};
use crate::os::output::above_standard_streams;
use topology::KfdNode;
pub use topology::visible_gpus;

pub const NAME: &CStr = c"AMD sysfs";

/// The load is asked of the device's power controller, which takes a while to answer.
#[rustfmt::skip]
static COUNTERS: [(&str, DeviceCounter); 5] = [
    ("mem_info_vram_used", DeviceCounter::new(c"memory_used_bytes", CounterKind::Level, c"device memory that all processes have allocated")),
    ("mem_info_vram_used", DeviceCounter::new(c"memory_free_bytes", CounterKind::Derived("memory_total_bytes - memory_used_bytes"), c"device memory that is not allocated")),
    ("mem_info_gtt_used", DeviceCounter::new(c"host_memory_used_bytes", CounterKind::Level, c"host memory that is mapped for the device (GTT)")),
    ("gpu_busy_percent", DeviceCounter::new(c"gpu_busy_percent", CounterKind::Level, c"time in which the device was busy").at(Pace::Milliseconds)),
    ("mem_busy_percent", DeviceCounter::new(c"memory_busy_percent", CounterKind::Level, c"time in which device memory was busy").at(Pace::Milliseconds)),
];

#[rustfmt::skip]
static CONSTANTS: [(&CStr, &CStr); 5] = [
    (c"memory_total_bytes", c"device memory"),
    (c"cu_count", c"compute units"),
    (c"simd_count", c"SIMD units"),
    (c"wave_front_size", c"work-items in a wavefront"),
    (c"max_clock_mhz", c"the compute units' highest clock"),
];

pub fn knows(name: &str) -> bool {
    let names = COUNTERS.iter().map(|(_, counter)| counter.name);
    let mut names = (names.chain(CONSTANTS.iter().map(|it| it.0))).chain([c"memory_used_percent"]);
    names.any(|it| it.to_bytes().eq_ignore_ascii_case(name.as_bytes()))
}

pub fn diagnose() -> Result<String> {
    let mut models = Vec::new();
    for node in visible_gpus()? {
        let path = node.folder.join("mem_info_vram_used");
        read_number(&open(&path)).map_err(|it| {
            Failure::unavailable(format!(
                "{}: {}",
                path.display(),
                it.cause.text().to_string_lossy()
            ))
        })?;
        models.push(node.model());
    }
    Ok(models.join(", "))
}

pub fn discover() -> Result<Vec<Device>> {
    let device = |(ordinal, node): (usize, KfdNode)| {
        let offered = (COUNTERS.iter()).filter(|(file, _)| node.folder.join(file).exists());
        let (files, counters) = offered
            .map(|&(file, it)| (node.folder.join(file), it))
            .unzip();
        let back_ends: Vec<&'static dyn BackEnd> = vec![
            Box::leak(Box::new(SysfsGpu { files, counters })),
            Box::leak(Box::new(rocprofiler::ProfiledGpu {
                render_minor: node.render_minor,
            })),
        ];
        Device::new(
            &format!("hip{ordinal}"),
            &node.model(),
            constants(&node),
            back_ends,
        )
    };
    Ok(visible_gpus()?
        .into_iter()
        .enumerate()
        .map(device)
        .collect())
}

fn constants(node: &KfdNode) -> Vec<DeviceCounter> {
    let property = |name| node.property(name).filter(|&it| it > 0).map(|it| it as f64);
    let values = [
        read_number(&open(&node.folder.join("mem_info_vram_total"))).ok(),
        property("simd_count")
            .zip(property("simd_per_cu"))
            .map(|(all, each)| all / each),
        property("simd_count"),
        property("wave_front_size"),
        property("max_engine_clk_fcompute"),
    ];
    let constant = |(&(name, description), value): (_, Option<f64>)| {
        Some(DeviceCounter::new(
            name,
            CounterKind::Constant(value?),
            description,
        ))
    };
    CONSTANTS.iter().zip(values).filter_map(constant).collect()
}

fn missing(error: io::Error) -> Missing {
    let code = error.raw_os_error().unwrap_or(0);
    let cause = match code {
        libc::EACCES => MissingCause::NoPermission,
        libc::ENOENT | libc::EOPNOTSUPP | libc::EINVAL => MissingCause::NotSupported,
        // Which of the two depends on the kernel's version.
        libc::EPERM | libc::EBUSY => MissingCause::Asleep,
        libc::ENODEV => MissingCause::DeviceLost,
        _ => MissingCause::Failed,
    };
    cause.with_code(code)
}

fn open(path: &Path) -> Result<File, Missing> {
    File::open(path)
        .and_then(above_standard_streams)
        .map_err(missing)
}

/// Reading an attribute from its start makes the driver work it out afresh.
fn read_number(file: &Result<File, Missing>) -> CounterReading {
    let mut text = [0; 32];
    let length = file
        .as_ref()
        .map_err(|&it| it)?
        .read_at(&mut text, 0)
        .map_err(missing)?;
    let number = str::from_utf8(&text[..length])
        .ok()
        .and_then(|it| it.trim().parse::<u64>().ok());
    Ok(number.ok_or(MissingCause::Failed)? as f64)
}

struct SysfsGpu {
    counters: Vec<DeviceCounter>,
    files: Vec<PathBuf>,
}

impl BackEnd for SysfsGpu {
    fn name(&self) -> &'static CStr {
        NAME
    }

    fn counters(&self) -> &[DeviceCounter] {
        &self.counters
    }

    fn start(&'static self, counters: &[&str]) -> Result<Box<dyn CounterSession>> {
        let places = DeviceCounter::positions(&self.counters, counters)?.into_iter();
        Ok(Box::new(SysfsSession(
            places.map(|place| open(&self.files[place])).collect(),
        )))
    }
}

struct SysfsSession(Vec<Result<File, Missing>>);

impl CounterSession for SysfsSession {
    fn read(&mut self, readings: &mut [CounterReading]) {
        for (reading, file) in readings.iter_mut().zip(&self.0) {
            *reading = read_number(file);
        }
    }
}
