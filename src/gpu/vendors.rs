//! Finding each vendor's devices, once, and only when they are asked for.

use std::sync::{Mutex, PoisonError};

use super::counters::device::Device;
use super::counters::{Failure, Problem};
use super::{amd, intel, nvidia};
use crate::model::text::Printable;

struct Vendor {
    prefix: &'static str,
    discover: fn() -> Result<Vec<Device>, String>,
    /// A failure is not remembered: the program may load what was missing.
    found: Mutex<Option<&'static [Device]>>,
}

static VENDORS: [Vendor; 3] = [
    Vendor::new("cuda", nvidia::devices::discover),
    Vendor::new("hip", amd::sysfs::discover),
    Vendor::new("ze", intel::sysman::discover),
];

impl Vendor {
    const fn new(prefix: &'static str, discover: fn() -> Result<Vec<Device>, String>) -> Self {
        Self {
            prefix,
            discover,
            found: Mutex::new(None),
        }
    }

    fn devices(&self) -> Result<&'static [Device], String> {
        let mut found = self.found.lock().unwrap_or_else(PoisonError::into_inner);
        match *found {
            Some(devices) => Ok(devices),
            None => Ok(found.insert((self.discover)()?.leak())),
        }
    }
}

/// Fails, with each vendor's cause, if there is none.
pub fn all_devices() -> Result<Vec<&'static Device>, Failure> {
    let (mut devices, mut causes) = (Vec::new(), Vec::new());
    for vendor in &VENDORS {
        match vendor.devices() {
            Ok(found) => devices.extend(found),
            Err(cause) => causes.push(format!("{}: {cause}", vendor.prefix)),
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

pub fn device_named(name: &str) -> Result<&'static Device, Failure> {
    let name = name.trim().to_ascii_lowercase();
    let shown = Printable(&name);
    let unknown = |hint: &str| {
        Failure::new(
            Problem::UnknownDevice,
            format!("no device is called \"{shown}\": {hint}"),
        )
    };
    let vendor = (VENDORS
        .iter()
        .find(|vendor| name.starts_with(vendor.prefix)))
    .ok_or_else(|| unknown("names are like cuda0, hip0 and ze0"))?;
    let devices = vendor.devices().map_err(Failure::unavailable)?;
    (devices.iter().find(|device| device.name() == name)).ok_or_else(|| {
        let names: Vec<_> = devices.iter().map(Device::name).collect();
        unknown(&format!("this vendor's are {}", names.join(", ")))
    })
}

/// Applies a variable like `CUDA_VISIBLE_DEVICES`: a list of places or UUIDs, which ends at the
/// first entry that names nothing new.
pub(super) fn keep_visible<T>(devices: &mut Vec<T>, list: &str, uuid: fn(&T) -> &str) {
    let mut hidden: Vec<_> = devices.drain(..).map(Some).collect();
    for entry in list.split(',').map(str::trim) {
        let named = |it: &Option<T>| it.as_ref().is_some_and(|it| uuid(it).starts_with(entry));
        let by_uuid = || {
            hidden
                .iter()
                .position(named)
                .filter(|_| entry.len() > "GPU-".len())
        };
        let place = entry.parse::<usize>().ok().or_else(by_uuid);
        match place.and_then(|place| hidden.get_mut(place)?.take()) {
            Some(device) => devices.push(device),
            None => return,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::keep_visible;

    #[test]
    fn visibility_lists_are_read_as_the_runtimes_read_them() {
        let visible = |list| {
            let mut devices = vec!["GPU-aa11", "GPU-bb22", "GPU-cc33"];
            keep_visible(&mut devices, list, |uuid| uuid);
            devices.concat().replace("GPU-", "")
        };
        assert_eq!(visible("2, 0"), "cc33aa11");
        assert_eq!(visible("GPU-bb,0"), "bb22aa11");
        assert_eq!(visible("0,2,-1,1"), "aa11cc33");
        assert_eq!(visible("1,7,0"), "bb22");
        assert_eq!(visible(""), "");
    }
}
