//! Finding each vendor's devices, once, and only when they are asked for.

use std::sync::{Mutex, OnceLock, PoisonError};

use super::device::Device;
use crate::gpu::{Failure, Problem, Result};
use crate::model::text::Printable;

/// One vendor's devices.
pub struct CounterSource {
    /// As in `cuda0`.
    pub prefix: &'static str,
    pub discover: fn() -> Result<Vec<Device>>,
    /// Whether the name can be told to be this vendor's with no library loaded.
    pub knows: fn(&str) -> bool,
    /// Does what its profiler needs before the program starts the vendor's runtime.
    pub prepare_profiler: fn(),
}

type Discovered = Mutex<Option<&'static [Device]>>;

pub struct DeviceList {
    pub(super) sources: &'static [CounterSource],
    /// For each source. A failure is not remembered: the program may load what was missing.
    found: OnceLock<Vec<Discovered>>,
}

impl DeviceList {
    pub const fn new(sources: &'static [CounterSource]) -> Self {
        Self {
            sources,
            found: OnceLock::new(),
        }
    }

    fn of_source(&self, place: usize) -> Result<&'static [Device]> {
        let found =
            (self.found).get_or_init(|| self.sources.iter().map(|_| Mutex::default()).collect());
        let mut found = found[place].lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(devices) = *found {
            return Ok(devices);
        }
        let mut devices =
            (self.sources[place].discover)().map_err(|it| Failure::unavailable(it.to_string()))?;
        for device in &mut devices {
            device.all_vendors = self.sources;
        }
        Ok(found.insert(devices.leak()))
    }

    /// Fails, with each vendor's cause, if there is none.
    pub fn all(&self) -> Result<Vec<&'static Device>> {
        let (mut devices, mut causes) = (Vec::new(), Vec::new());
        for (place, source) in self.sources.iter().enumerate() {
            match self.of_source(place) {
                Ok(found) => devices.extend(found),
                Err(cause) => causes.push(format!("{}: {cause}", source.prefix)),
            }
        }
        if devices.is_empty() {
            return Err(Failure::unavailable(format!(
                "no GPU was found. {}",
                causes.join(". ")
            )));
        }
        Ok(devices)
    }

    pub fn named(&self, name: &str) -> Result<&'static Device> {
        let name = name.trim().to_ascii_lowercase();
        let unknown = |hint: String| {
            let message = format!("no device is called \"{}\": {hint}", Printable(&name));
            Failure::new(Problem::UnknownDevice, message)
        };
        let Some(place) = (self.sources.iter()).position(|it| name.starts_with(it.prefix)) else {
            let mut examples: Vec<_> = self
                .sources
                .iter()
                .map(|it| format!("{}0", it.prefix))
                .collect();
            let last = examples.pop().unwrap_or_default();
            return Err(unknown(format!(
                "names are like {} and {last}",
                examples.join(", ")
            )));
        };
        let devices = self.of_source(place)?;
        (devices.iter().find(|device| device.name() == name)).ok_or_else(|| {
            let names: Vec<_> = devices.iter().map(Device::name).collect();
            unknown(format!("this vendor's are {}", names.join(", ")))
        })
    }
}

/// Whether any vendor's back end has the name, in which case no profiler is woken to look for it.
pub(super) fn is_well_known(sources: &[CounterSource], name: &str) -> bool {
    sources.iter().any(|source| (source.knows)(name))
}
