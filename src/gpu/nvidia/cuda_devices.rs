//! NVIDIA's devices, under the numbers that CUDA gives them.
//!
//! CUDA is never initialised from here: that would break a program that forks, or that sets
//! `CUDA_VISIBLE_DEVICES`, before it first uses the GPU.

use super::driver::{CudaIdentity, running_devices};
use super::{nvml, pm_sampling};
use crate::gpu::counters::back_end::{BackEnd, CounterKind, DeviceCounter};
use crate::gpu::counters::device::Device;

use crate::gpu::{Failure, Result};

pub fn discover() -> Result<Vec<Device>> {
    let (mut managed, identities) = match (nvml::gpus(), running_devices()) {
        (managed, Some(identities)) => (managed.unwrap_or_default(), identities),
        (managed, None) => {
            let managed = managed?;
            let mut identities = managed.iter().map(nvml::NvmlGpu::identity).collect();
            if let Ok(list) = std::env::var("CUDA_VISIBLE_DEVICES") {
                keep_visible(&mut identities, &list, |it| &it.uuid);
            }
            (managed, identities)
        }
    };
    if identities.is_empty() {
        return Err(Failure::unavailable(
            "no device is visible: see CUDA_VISIBLE_DEVICES",
        ));
    }
    let device = |(ordinal, identity): (usize, CudaIdentity)| {
        let sm_count = |count: u32| {
            DeviceCounter::new(
                c"sm_count",
                CounterKind::Constant(count.into()),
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
        back_ends.push(Box::leak(Box::new(pm_sampling::PmGpu::new(identity.uuid))));
        Device::new(
            &format!("cuda{ordinal}"),
            &identity.model,
            constants,
            back_ends,
        )
    };
    Ok(identities.into_iter().enumerate().map(device).collect())
}

/// Applies `CUDA_VISIBLE_DEVICES`: a list of places or UUIDs, which ends at the
/// first entry that names nothing new.
fn keep_visible<T>(devices: &mut Vec<T>, list: &str, uuid: fn(&T) -> &str) {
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
    fn visibility_lists_are_read_as_cuda_reads_them() {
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
