//! CUPTI's host object, which knows a chip's metrics and how to schedule and evaluate them.

use std::ffi::c_char;

use super::pm_api::{self, Object, PmError, PmFunctions, call};
use crate::gpu::counters::back_end::{CounterKind, DeviceCounter, Pace};
use crate::gpu::loader::{leak_text, vendor_text};

pub struct HostObject {
    pub api: &'static PmFunctions,
    pub object: Object,
    /// CUPTI does not promise to copy it.
    _availability: Vec<u8>,
}

impl HostObject {
    pub fn new(api: &'static PmFunctions, device: usize) -> Result<Self, PmError> {
        // SAFETY: the chip's name is CUPTI's own, and the image has the size that it asked for.
        unsafe {
            pm_api::Initialise::new().call(api)?;
            let chip = call!(api, GetChipName { device })?.chip;
            // It is refused while another profiler runs, and chips that CUPTI knows do without.
            let image = call!(api, GetAvailability { device }).and_then(|asked| {
                let (size, mut image) = (asked.size, vec![0; asked.size]);
                call!(
                    api,
                    GetAvailability {
                        device,
                        size,
                        image: image.as_mut_ptr()
                    }
                )
                .map(|_| image)
            });
            let image = image.unwrap_or_default();
            let availability = if image.is_empty() {
                std::ptr::null()
            } else {
                image.as_ptr()
            };
            let profiler = pm_api::PROFILER_PM_SAMPLING;
            let object = call!(
                api,
                HostInitialise {
                    profiler,
                    chip,
                    availability
                }
            )?
            .host;
            Ok(Self {
                api,
                object,
                _availability: image,
            })
        }
    }

    /// The metrics that can be added up over samples: each counter's sum and mean over its units.
    pub fn counters(&self) -> Result<Vec<DeviceCounter>, PmError> {
        let (api, host) = (self.api, self.object);
        let mut counters = Vec::new();
        // SAFETY: the host is live, and so are the `count` names and the descriptions that it owns.
        unsafe {
            let listed = call!(
                api,
                GetBaseMetrics {
                    host,
                    kind: pm_api::METRIC_COUNTER
                }
            )?;
            for name in (0..listed.count).map(|index| *listed.names.add(index)) {
                let described = call!(api, GetProperties { host, name });
                let description = described.map(|it| vendor_text(it.description));
                let description = leak_text(&description.unwrap_or_default());
                for roll_up in ["sum", "avg"] {
                    let name = leak_text(&format!("{}.{roll_up}", vendor_text(name)));
                    counters.push(
                        DeviceCounter::new(name, CounterKind::Total, description)
                            .at(Pace::Profiler),
                    );
                }
            }
        }
        Ok(counters)
    }

    /// The configuration that collects `metrics`, and the number of passes that it needs.
    ///
    /// # Safety
    /// `metrics` are C strings.
    pub unsafe fn schedule(&self, metrics: &[*const c_char]) -> Result<(Vec<u8>, usize), PmError> {
        let (api, host) = (self.api, self.object);
        // SAFETY: the host is live, and the buffer has the size that it asked for.
        unsafe {
            call!(
                api,
                AddMetrics {
                    host,
                    names: metrics.as_ptr(),
                    count: metrics.len()
                }
            )?;
            let size = call!(api, GetConfigSize { host })?.size;
            let mut bytes = vec![0; size];
            let config = bytes.as_mut_ptr();
            call!(api, GetConfig { host, size, config })?;
            let passes = call!(api, GetPasses { size, config })?.passes;
            Ok((bytes, passes))
        }
    }
}

impl Drop for HostObject {
    fn drop(&mut self) {
        // SAFETY: the host is live, and is not used again.
        _ = unsafe { call!(self.api, HostDeinitialise { host: self.object }) };
    }
}
