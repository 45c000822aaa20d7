//! What GPU back ends report: kernel times, the latest samples, and what is unavailable.

use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::ledger::{Ledger, Refusal};
use crate::model::{Event, Gauge, GpuWorkKind, KernelTimes, Snapshot, TextId, Unavailable, limits};
use crate::os::memory::{has_headroom, try_push};
use crate::runtime::Monitor;

pub struct DeviceTables {
    kernels: FxHashMap<TextId, KernelTimes>,
    /// By device and counter: a value, or why there is none.
    readings: FxHashMap<(TextId, TextId), Result<f64, TextId>>,
}

impl DeviceTables {
    pub const fn new() -> Self {
        Self {
            kernels: FxHashMap::with_hasher(FxBuildHasher),
            readings: FxHashMap::with_hasher(FxBuildHasher),
        }
    }

    fn time(&mut self, name: TextId, duration: u64, weight: u32) -> Result<(), Refusal> {
        if let Some(times) = self.kernels.get_mut(&name) {
            times.add(duration, weight);
            return Ok(());
        }
        if self.kernels.len() >= limits::KERNELS {
            return Err(Refusal::Limit("distinct kernels"));
        }
        self.kernels.try_reserve(1)?;
        let times = has_headroom(1 << 20).then(KernelTimes::new).flatten();
        let times = self
            .kernels
            .entry(name)
            .or_insert(times.ok_or(Refusal::NoMemory)?);
        times.add(duration, weight);
        Ok(())
    }

    fn read(&mut self, key: (TextId, TextId), reading: Result<f64, TextId>) -> Result<(), Refusal> {
        if self.readings.len() >= limits::GAUGES && !self.readings.contains_key(&key) {
            return Err(Refusal::Limit("device gauges"));
        }
        self.readings.try_reserve(1)?;
        self.readings.insert(key, reading);
        Ok(())
    }

    pub fn add_to(&self, snapshot: &mut Snapshot<'static>, ledger: &Ledger) -> Option<()> {
        let text = |id| ledger.names.text(id);
        for (&name, times) in &self.kernels {
            try_push(&mut snapshot.kernels, times.stats(text(name)))?;
        }
        for (&(device, counter), &reading) in &self.readings {
            let (device, counter) = (text(device), text(counter));
            match reading.map_err(text) {
                Ok(value) => try_push(
                    &mut snapshot.gauges,
                    Gauge {
                        device,
                        counter,
                        value,
                    },
                )?,
                Err(cause) => {
                    let what = counter;
                    try_push(
                        &mut snapshot.unavailable,
                        Unavailable {
                            device,
                            what,
                            cause,
                        },
                    )?;
                }
            }
        }
        Some(())
    }
}

impl Monitor {
    /// Makes room for `count` more gauges, so that reporting them allocates nothing.
    pub fn reserve_gauges(&mut self, count: usize) {
        _ = self
            .devices
            .readings
            .try_reserve(count.min(limits::GAUGES) + 1);
    }

    /// Takes a `GpuWork`, `Sample` or `Unavailable` event into the tables and on to the views.
    pub fn report_device_event(&mut self, event: Event) {
        let kept = match event {
            // A copy's time says little without its size, which only a recording has.
            Event::GpuWork {
                kind: GpuWorkKind::Copy,
                ..
            } => Ok(()),
            Event::GpuWork {
                name,
                duration,
                weight,
                ..
            } => self.devices.time(name, duration, weight),
            Event::Sample {
                device,
                counter,
                value,
            } => self.devices.read((device, counter), Ok(value)),
            Event::Unavailable {
                device,
                what,
                cause,
            } => self.devices.read((device, what), Err(cause)),
            _ => Ok(()),
        };
        self.accepted(kept);
        self.emit(event);
    }
}
