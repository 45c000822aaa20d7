//! AMD's memory and load, from the files of the amdgpu driver. It needs no ROCm.

mod topology;

use std::ffi::CStr;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use crate::gpu::amd::rocprofiler;
use crate::gpu::counters::Failure;
use crate::gpu::counters::back_end::{
    BackEnd, Cause, Counter, Kind, Missing, Pace, Reading, Session,
};
use crate::gpu::counters::device::Device;
use crate::os::output::above_standard_streams;
use topology::{Node, visible_gpus};

pub const NAME: &CStr = c"AMD sysfs";

/// The load is asked of the device's power controller, which takes a while to answer.
#[rustfmt::skip]
static COUNTERS: [(&str, Counter); 5] = [
    ("mem_info_vram_used", Counter::new(c"memory_used_bytes", Kind::Level, c"device memory that all processes have allocated")),
    ("mem_info_vram_used", Counter::new(c"memory_free_bytes", Kind::Derived("memory_total_bytes - memory_used_bytes"), c"device memory that is not allocated")),
    ("mem_info_gtt_used", Counter::new(c"host_memory_used_bytes", Kind::Level, c"host memory that is mapped for the device (GTT)")),
    ("gpu_busy_percent", Counter::new(c"gpu_busy_percent", Kind::Level, c"time in which the device was busy").at(Pace::Milliseconds)),
    ("mem_busy_percent", Counter::new(c"memory_busy_percent", Kind::Level, c"time in which device memory was busy").at(Pace::Milliseconds)),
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

pub fn diagnose() -> Result<String, String> {
    let mut models = Vec::new();
    for node in visible_gpus()? {
        let path = node.folder.join("mem_info_vram_used");
        read_number(&open(&path))
            .map_err(|it| format!("{}: {}", path.display(), it.cause.text().to_string_lossy()))?;
        models.push(node.model());
    }
    Ok(models.join(", "))
}

pub fn discover() -> Result<Vec<Device>, String> {
    let device = |(ordinal, node): (usize, Node)| {
        let offered = (COUNTERS.iter()).filter(|(file, _)| node.folder.join(file).exists());
        let (files, counters) = offered
            .map(|&(file, it)| (node.folder.join(file), it))
            .unzip();
        let back_ends: Vec<&'static dyn BackEnd> = vec![
            Box::leak(Box::new(Gpu { files, counters })),
            Box::leak(Box::new(rocprofiler::Gpu {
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

fn constants(node: &Node) -> Vec<Counter> {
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
        Some(Counter::new(name, Kind::Constant(value?), description))
    };
    CONSTANTS.iter().zip(values).filter_map(constant).collect()
}

fn missing(error: io::Error) -> Missing {
    let code = error.raw_os_error().unwrap_or(0);
    let cause = match code {
        libc::EACCES => Cause::NoPermission,
        libc::ENOENT | libc::EOPNOTSUPP | libc::EINVAL => Cause::NotSupported,
        // The driver answers EPERM while the device is reset or suspended.
        libc::ENODEV | libc::EPERM => Cause::DeviceLost,
        _ => Cause::Failed,
    };
    cause.with_code(code)
}

fn open(path: &Path) -> Result<File, Missing> {
    File::open(path)
        .and_then(above_standard_streams)
        .map_err(missing)
}

/// Reading an attribute from its start makes the driver work it out afresh.
fn read_number(file: &Result<File, Missing>) -> Reading {
    let mut text = [0; 32];
    let length = file
        .as_ref()
        .map_err(|&it| it)?
        .read_at(&mut text, 0)
        .map_err(missing)?;
    let number = str::from_utf8(&text[..length])
        .ok()
        .and_then(|it| it.trim().parse::<u64>().ok());
    Ok(number.ok_or(Cause::Failed)? as f64)
}

struct Gpu {
    counters: Vec<Counter>,
    files: Vec<PathBuf>,
}

impl BackEnd for Gpu {
    fn name(&self) -> &'static CStr {
        NAME
    }

    fn counters(&self) -> &[Counter] {
        &self.counters
    }

    fn start(&'static self, counters: &[&str]) -> Result<Box<dyn Session>, Failure> {
        let places = Counter::positions(&self.counters, counters)?.into_iter();
        Ok(Box::new(Reader(
            places.map(|place| open(&self.files[place])).collect(),
        )))
    }
}

struct Reader(Vec<Result<File, Missing>>);

impl Session for Reader {
    fn read(&mut self, readings: &mut [Reading]) {
        for (reading, file) in readings.iter_mut().zip(&self.0) {
            *reading = read_number(file);
        }
    }
}
