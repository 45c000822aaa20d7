//! What a pool's name says about it.

use rustc_hash::FxHashMap;

use super::PoolSnapshot;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PoolRole<'a> {
    /// `local` and `malloc`: host memory.
    Local,
    /// Any other name: device memory in use.
    Device,
    /// `DEVICE/nursery`, or just `nursery`: freed by the program, but kept for reuse.
    Nursery(Option<&'a str>),
    /// `DEVICE/driver`: all that the driver has handed out, whoever holds it.
    Driver(&'a str),
}

impl<'a> PoolRole<'a> {
    pub const NURSERY_SUFFIX: &'static str = "/nursery";
    pub const DRIVER_SUFFIX: &'static str = "/driver";

    pub fn of(name: &'a str) -> Self {
        if matches!(name, "local" | "malloc") {
            Self::Local
        } else if name == "nursery" {
            Self::Nursery(None)
        } else if let Some(device) = name.strip_suffix(Self::NURSERY_SUFFIX) {
            Self::Nursery(Some(device))
        } else if let Some(device) = name.strip_suffix(Self::DRIVER_SUFFIX) {
            Self::Driver(device)
        } else {
            Self::Device
        }
    }
}

/// Where one device's memory is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DeviceMemory<'a> {
    pub device: &'a str,
    pub in_use: i64,
    pub cached: i64,
    /// `None` if nothing reports what the driver has handed out.
    pub driver: Option<i64>,
    /// Whether any hook reports what is in use or cached, so that 0 means 0.
    pub has_hooks: bool,
}

impl DeviceMemory<'_> {
    /// The same figures, under another copy of the device's name.
    pub fn of_device(self, device: &str) -> DeviceMemory<'_> {
        DeviceMemory { device, ..self }
    }

    /// It takes both the driver's figure and hooks to tell.
    pub fn unaccounted(&self) -> Option<i64> {
        let known = self.in_use.saturating_add(self.cached);
        let driver = self.driver.filter(|_| self.has_hooks)?;
        Some(driver.saturating_sub(known))
    }
}

/// Groups the live bytes of `pools` by device. It gives nothing if there is no memory for that.
///
/// Pools belong together by name. If the program has just one device pool, the plain `nursery` and
/// a lone driver pool are that device's too, whatever they are called.
pub fn device_memory<'a>(pools: &[PoolSnapshot<'a>]) -> std::vec::IntoIter<DeviceMemory<'a>> {
    fn only<T>(mut items: impl Iterator<Item = T>) -> Option<T> {
        items.next().filter(|_| items.next().is_none())
    }
    let roles = || pools.iter().map(|pool| (pool, PoolRole::of(pool.name)));
    let only_device = only(roles().filter(|(_, role)| *role == PoolRole::Device));
    let only_device = only_device.map(|(pool, _)| pool.name);
    let one_driver =
        only(roles().filter(|(_, role)| matches!(role, PoolRole::Driver(_)))).is_some();

    let (mut devices, mut positions) = (Vec::new(), FxHashMap::default());
    if devices
        .try_reserve(pools.len())
        .and(positions.try_reserve(pools.len()))
        .is_err()
    {
        return devices.into_iter();
    }
    for (pool, role) in roles() {
        let device = match role {
            PoolRole::Local => continue,
            PoolRole::Device => pool.name,
            PoolRole::Nursery(device) => device.or(only_device).unwrap_or(pool.name),
            PoolRole::Driver(device) => only_device.filter(|_| one_driver).unwrap_or(device),
        };
        let position = *positions.entry(device).or_insert(devices.len());
        if position == devices.len() {
            devices.push(DeviceMemory {
                device,
                in_use: 0,
                cached: 0,
                driver: None,
                has_hooks: false,
            });
        }
        let memory = &mut devices[position];
        memory.has_hooks |= !matches!(role, PoolRole::Driver(_));
        let sum = match role {
            PoolRole::Nursery(_) => &mut memory.cached,
            PoolRole::Driver(_) => memory.driver.get_or_insert(0),
            _ => &mut memory.in_use,
        };
        *sum = sum.saturating_add(pool.live_bytes);
    }
    devices.into_iter()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn split(pools: &[(&'static str, i64)]) -> Vec<(&'static str, i64, i64, Option<i64>)> {
        let pools: Vec<_> = (pools.iter())
            .map(|&(name, live_bytes)| PoolSnapshot {
                name,
                live_bytes,
                ..Default::default()
            })
            .collect();
        device_memory(&pools)
            .map(|m| (m.device, m.in_use, m.cached, m.unaccounted()))
            .collect()
    }

    #[test]
    fn a_single_device_adopts_the_nursery_and_the_driver() {
        let pools = [
            ("local", 9),
            ("nursery", 2),
            ("gpu", 1),
            ("cuda0/driver", 7),
        ];
        assert_eq!(split(&pools), [("gpu", 1, 2, Some(4))]);
    }

    #[test]
    fn with_no_hooks_nothing_is_called_unaccounted() {
        assert_eq!(split(&[("cuda0/driver", 7)]), [("cuda0", 0, 0, None)]);
    }

    #[test]
    fn several_devices_are_matched_by_name_alone() {
        let pools = [
            ("a", 1),
            ("b", 2),
            ("b/nursery", 3),
            ("a/driver", 5),
            ("nursery", 4),
        ];
        assert_eq!(
            split(&pools),
            [
                ("a", 1, 0, Some(4)),
                ("b", 2, 3, None),
                ("nursery", 0, 4, None)
            ]
        );
    }
}
