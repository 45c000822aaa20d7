//! AMD's GPUs as the kernel's compute driver lists them, in the order that HIP numbers them.

use std::fs;
use std::path::PathBuf;

use super::visible::{kept_by_hip, kept_by_rocr};
use crate::config::Setting;
use crate::gpu::{Failure, Result};
use crate::os::output::Cause;

#[derive(Clone)]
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

fn keep(gpus: Vec<KfdNode>, choose: impl FnOnce(&[&str]) -> Vec<usize>) -> Vec<KfdNode> {
    let uuids: Vec<_> = gpus.iter().map(|gpu| gpu.uuid.as_str()).collect();
    (choose(&uuids).into_iter().map(|place| gpus[place].clone())).collect()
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
            uuid: (property(&properties, "unique_id").filter(|&id| id != 0))
                .map_or(String::new(), |id| format!("GPU-{id:016x}")),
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
    if let Some(list) = variable("ROCR_VISIBLE_DEVICES") {
        gpus = keep(gpus, |uuids| kept_by_rocr(&list, uuids));
    }
    if let Some(list) = of_hip {
        gpus = keep(gpus, |uuids| kept_by_hip(&list, uuids));
    }
    if gpus.is_empty() {
        return Err(Failure::unavailable(
            "no device is visible: see ROCR_VISIBLE_DEVICES and HIP_VISIBLE_DEVICES",
        ));
    }
    Ok(gpus)
}
