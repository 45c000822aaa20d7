//! AMD's GPUs as the kernel's compute driver lists them, in the order that HIP numbers them.

use std::fs;
use std::path::PathBuf;

use crate::config::Setting;
use crate::gpu::counters::device_list::keep_visible;
use crate::gpu::{Failure, Result};
use crate::os::output::Cause;

pub struct KfdNode {
    properties: String,
    uuid: String,
    pub render_minor: u32,
    /// The folder of the graphics driver's attributes.
    pub folder: PathBuf,
}

impl KfdNode {
    pub fn property(&self, name: &str) -> Option<u64> {
        property(&self.properties, name)
    }

    pub fn model(&self) -> String {
        let product = fs::read_to_string(self.folder.join("product_name")).unwrap_or_default();
        match (product.trim(), self.property("gfx_target_version")) {
            ("", Some(it)) => format!("gfx{}{}{:x}", it / 10_000, it / 100 % 100, it % 100),
            (product, _) => product.into(),
        }
    }
}

fn property(properties: &str, name: &str) -> Option<u64> {
    let mut pairs = properties.lines().filter_map(|line| line.split_once(' '));
    pairs.find(|&(key, _)| key == name)?.1.trim().parse().ok()
}

pub fn visible_gpus() -> Result<Vec<KfdNode>> {
    let root = Setting::read_in_any_host("ACCMON_SYSFS")
        .map_or("/sys".into(), |it| PathBuf::from(it.value()));
    let nodes = root.join("class/kfd/kfd/topology/nodes");
    if let Err(error) = fs::metadata(&nodes) {
        return Err(Failure::unavailable(format!(
            "amdgpu is not loaded ({}: {})",
            nodes.display(),
            Cause(&error)
        )));
    }
    let gpu = |folder: PathBuf| {
        // A container may not read the nodes that it was not given, and ROCm skips them too.
        let properties = fs::read_to_string(folder.join("properties")).ok()?;
        property(&properties, "simd_count").filter(|&count| count > 0)?;
        let render_minor = property(&properties, "drm_render_minor")?.try_into().ok()?;
        Some(KfdNode {
            uuid: format!(
                "GPU-{:016x}",
                property(&properties, "unique_id").unwrap_or(0)
            ),
            folder: root.join(format!("class/drm/renderD{render_minor}/device")),
            render_minor,
            properties,
        })
    };
    let folders = (0..u32::MAX).map(|number| nodes.join(number.to_string()));
    let mut gpus: Vec<_> = folders
        .take_while(|it| it.is_dir())
        .filter_map(gpu)
        .collect();
    let variable = |name| std::env::var(name).ok();
    let of_hip = (variable("HIP_VISIBLE_DEVICES").filter(|list| !list.is_empty()))
        .or_else(|| variable("CUDA_VISIBLE_DEVICES").filter(|list| !list.is_empty()));
    for list in [variable("ROCR_VISIBLE_DEVICES"), of_hip]
        .into_iter()
        .flatten()
    {
        keep_visible(&mut gpus, &list, |node| &node.uuid);
    }
    if gpus.is_empty() {
        return Err(Failure::unavailable(
            "no device is visible: see ROCR_VISIBLE_DEVICES and HIP_VISIBLE_DEVICES",
        ));
    }
    Ok(gpus)
}
