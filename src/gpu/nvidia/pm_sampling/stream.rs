//! A device's samples, added up as they leave the hardware's buffer.

use std::ffi::{CStr, c_char};
use std::time::Duration;

use super::host_object::HostObject;
use super::pm_api::{self, Object, PmError, call};
use crate::gpu::counters::back_end::{Missing, MissingCause};
use crate::gpu::{Failure, Problem, Result};
use crate::os::memory::Pages;

/// Decoding costs the same for each sample, and a read waits for two.
pub const INTERVAL: Duration = Duration::from_millis(5);
const HARDWARE_BUFFER_BYTES: usize = 64 << 20;
/// Each takes tens of kilobytes, and the whole image is cleared after each decoding.
const IMAGE_SAMPLES: u32 = 64;

pub struct SampleStream {
    host: HostObject,
    sampler: Object,
    is_started: bool,
    metrics: Vec<*const c_char>,
    config: Vec<u8>,
    image: Pages<u8>,
    /// The samples in the image that have been added.
    added: usize,
    values: Vec<f64>,
    pub totals: Vec<f64>,
    pub samples: u64,
    /// Once a sample is lost, the totals stay wrong.
    pub health: Result<(), Missing>,
}

// SAFETY: the pointers are to static strings, and CUPTI's objects belong to no thread.
unsafe impl Send for SampleStream {}

impl SampleStream {
    pub fn start(host: HostObject, device: usize, names: &[&'static CStr]) -> Result<Self> {
        let api = host.api;
        let explain = |error: PmError| error.explain(api);
        let metrics: Vec<_> = names.iter().map(|name| name.as_ptr()).collect();
        // SAFETY: they are C strings.
        let (config, passes) = unsafe { host.schedule(&metrics) }.map_err(explain)?;
        if passes > 1 {
            let message = format!(
                "these counters need {passes} passes and PM sampling makes one: choose fewer"
            );
            return Err(Failure::unavailable(message));
        }
        // SAFETY: no pointer is passed.
        let sampler = unsafe { call!(api, Enable { device }) }
            .map_err(explain)?
            .sampler;
        let mut stream = Self {
            host,
            sampler,
            is_started: false,
            config,
            image: Pages::empty(),
            added: 0,
            values: vec![0.0; metrics.len()],
            totals: vec![0.0; metrics.len()],
            metrics,
            samples: 0,
            health: Ok(()),
        };
        let size = stream.configure().map_err(explain)?;
        stream.image = Pages::zeroed(size)
            .ok_or(Failure::plain(Problem::NoMemory, "no memory for samples"))?;
        stream.clear_image().map_err(explain)?;
        // SAFETY: the sampler is enabled.
        unsafe { call!(api, Start { sampler }) }.map_err(explain)?;
        stream.is_started = true;
        Ok(stream)
    }

    /// Gives the size of the image.
    fn configure(&mut self) -> Result<usize, PmError> {
        let (api, sampler) = (self.host.api, self.sampler);
        // SAFETY: the sampler is enabled, and each buffer goes with its length.
        unsafe {
            let set = |trigger| {
                call!(
                    api,
                    SetConfig {
                        sampler,
                        size: self.config.len(),
                        config: self.config.as_ptr(),
                        buffer_bytes: HARDWARE_BUFFER_BYTES,
                        interval: INTERVAL.as_nanos() as u64,
                        trigger,
                        append: pm_api::KEEP_OLDEST
                    }
                )
            };
            // Turing and the A100 count only cycles, which are roughly nanoseconds.
            set(pm_api::TRIGGER_BY_TIME)
                .or_else(|first| set(pm_api::TRIGGER_BY_CLOCK_CYCLES).or(Err(first)))?;
            let (names, count) = (self.metrics.as_ptr(), self.metrics.len());
            Ok(call!(
                api,
                GetImageSize {
                    sampler,
                    names,
                    count,
                    most_samples: IMAGE_SAMPLES
                }
            )?
            .size)
        }
    }

    fn clear_image(&mut self) -> Result<(), PmError> {
        let (size, image) = (self.image.len(), self.image.as_mut_ptr());
        self.added = 0;
        // SAFETY: the sampler is enabled, and the image has this size.
        unsafe {
            call!(
                self.host.api,
                InitialiseImage {
                    sampler: self.sampler,
                    size,
                    image
                }
            )
        }
        .map(drop)
    }

    /// Adds every sample that the hardware has finished.
    pub fn drain(&mut self) {
        while self.health.is_ok() {
            match self.decode_some() {
                Ok(true) => {}
                Ok(false) => return,
                Err(error) => {
                    self.health = self
                        .health
                        .and(Err(MissingCause::Failed.with_code(error.status)))
                }
            }
        }
    }

    /// Says whether more may be waiting.
    fn decode_some(&mut self) -> Result<bool, PmError> {
        /// How CUPTI may report an overflow, besides the flag.
        const OUT_OF_MEMORY: std::ffi::c_int = 8;
        let (api, host, sampler) = (self.host.api, self.host.object, self.sampler);
        let (size, image) = (self.image.len(), self.image.as_mut_ptr());
        // SAFETY: the sampler is enabled, and the image is initialised and has this size.
        let is_full = match unsafe {
            call!(
                api,
                Decode {
                    sampler,
                    image,
                    size
                }
            )
        } {
            Ok(it) if it.overflow == 0 => it.stop_reason == pm_api::STOPPED_AS_IMAGE_IS_FULL,
            Err(error) if error.status != OUT_OF_MEMORY => return Err(error),
            _ => {
                self.health = Err(MissingCause::Overflow.into());
                return Ok(false);
            }
        };
        // SAFETY: as above.
        let held = unsafe { call!(api, GetImageInfo { image, size }) }?;
        let (names, count) = (self.metrics.as_ptr(), self.metrics.len());
        let fresh = self.added..held.completed;
        for sample in fresh.clone() {
            let values = self.values.as_mut_ptr();
            // SAFETY: as above, and there are `count` names and values.
            unsafe {
                call!(
                    api,
                    Evaluate {
                        host,
                        image,
                        size,
                        sample,
                        names,
                        count,
                        values
                    }
                )
            }?;
            (self.totals.iter_mut().zip(&self.values)).for_each(|(total, value)| *total += value);
            self.samples += 1;
        }
        self.added = held.completed;
        // Clearing would lose a sample that is partly decoded.
        if is_full || held.completed > 0 && held.completed == held.populated {
            self.clear_image()?;
        }
        Ok(is_full && !fresh.is_empty())
    }
}

impl Drop for SampleStream {
    fn drop(&mut self) {
        let (api, sampler) = (self.host.api, self.sampler);
        // SAFETY: the sampler is enabled, and is not used again.
        unsafe {
            if self.is_started {
                _ = call!(api, Stop { sampler });
            }
            _ = call!(api, Disable { sampler });
        }
    }
}
