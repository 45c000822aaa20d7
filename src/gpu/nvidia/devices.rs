//! NVIDIA's devices, under the numbers that CUDA gives them.
//!
//! CUDA is never initialised from here: that would break a program that forks, or that sets
//! `CUDA_VISIBLE_DEVICES`, before it first uses the GPU.

use std::ffi::c_int;
use std::fmt::Write;

use super::driver::loaded_driver;
use super::{nvml, pm_sampling};
use crate::gpu::counters::back_end::{BackEnd, Counter, Kind, text_in};
use crate::gpu::counters::device::Device;
use crate::gpu::vendors::keep_visible;
use crate::os::library::Library;

vendor_functions! {
    cuDeviceGetCount: extern "C" fn(&mut c_int) -> c_int,
    cuDeviceGet: extern "C" fn(&mut c_int, c_int) -> c_int,
    cuDeviceGetUuid: extern "C" fn(&mut [u8; 16], c_int) -> c_int,
    cuDeviceGetName: unsafe extern "C" fn(*mut u8, c_int, c_int) -> c_int,
    cuDeviceGetAttribute: extern "C" fn(&mut c_int, c_int, c_int) -> c_int,
}

const MULTIPROCESSOR_COUNT: c_int = 16;

pub struct Identity {
    /// As NVML writes it.
    pub uuid: String,
    pub model: String,
    pub sm_count: Option<u32>,
}

/// The devices in CUDA's order, if the program has initialised it.
pub fn running_devices() -> Option<Vec<Identity>> {
    devices_of(&loaded_driver()?)
}

pub fn devices_of(driver: &Library) -> Option<Vec<Identity>> {
    let api = Api::load(driver).ok()?;
    let succeeds = |status| (status == 0).then_some(());
    let mut count = 0;
    succeeds((api.cuDeviceGetCount)(&mut count))?;
    let identity = |ordinal| {
        let (mut device, mut sm_count, mut bytes, mut model) = (0, 0, [0; 16], [0; 256]);
        succeeds((api.cuDeviceGet)(&mut device, ordinal))?;
        succeeds((api.cuDeviceGetUuid)(&mut bytes, device))?;
        // SAFETY: the buffer has the stated length.
        succeeds(unsafe { (api.cuDeviceGetName)(model.as_mut_ptr(), 256, device) })?;
        succeeds((api.cuDeviceGetAttribute)(
            &mut sm_count,
            MULTIPROCESSOR_COUNT,
            device,
        ))?;
        let mut uuid = String::from("GPU");
        for (at, byte) in bytes.iter().enumerate() {
            let dash = if matches!(at, 0 | 4 | 6 | 8 | 10) {
                "-"
            } else {
                ""
            };
            write!(uuid, "{dash}{byte:02x}").ok()?;
        }
        Some(Identity {
            uuid,
            model: text_in(&model),
            sm_count: sm_count.try_into().ok(),
        })
    };
    (0..count).map(identity).collect()
}

pub fn discover() -> Result<Vec<Device>, String> {
    let (mut managed, identities) = match (nvml::gpus(), running_devices()) {
        (managed, Some(identities)) => (managed.unwrap_or_default(), identities),
        (managed, None) => {
            let managed = managed?;
            let mut identities = managed.iter().map(nvml::Gpu::identity).collect();
            if let Ok(list) = std::env::var("CUDA_VISIBLE_DEVICES") {
                keep_visible(&mut identities, &list, |it| &it.uuid);
            }
            (managed, identities)
        }
    };
    if identities.is_empty() {
        return Err("no device is visible: see CUDA_VISIBLE_DEVICES".into());
    }
    let device = |(ordinal, identity): (usize, Identity)| {
        let sm_count = |count: u32| {
            Counter::new(
                c"sm_count",
                Kind::Constant(count.into()),
                c"streaming multiprocessors",
            )
        };
        let mut constants = Vec::from_iter(identity.sm_count.map(sm_count));
        let mut back_ends: Vec<&'static dyn BackEnd> = Vec::new();
        if let Some(place) = managed.iter().position(|gpu| gpu.uuid == identity.uuid) {
            let gpu = Box::leak(Box::new(managed.swap_remove(place)));
            constants.extend(gpu.constants());
            back_ends.push(gpu);
        }
        back_ends.push(Box::leak(Box::new(pm_sampling::Gpu::new(identity.uuid))));
        Device::new(
            &format!("cuda{ordinal}"),
            &identity.model,
            constants,
            back_ends,
        )
    };
    Ok(identities.into_iter().enumerate().map(device).collect())
}
