//! GPM: metrics that NVML works out from two samples.

use std::ffi::c_uint;
use std::time::{Duration, Instant};

use super::NvmlGpu;
use super::nvml_api::{GpmMetrics, GpmSample, outcome};
use crate::gpu::Result;
use crate::gpu::counters::back_end::{CounterReading, Missing, MissingCause};

/// The driver refreshes its counts every 100 ms. Over less, it gives 0 or NaN and reports success.
const LEAST_WINDOW: Duration = Duration::from_millis(105);

pub struct Gpm {
    gpu: &'static NvmlGpu,
    query: Box<GpmMetrics>,
    /// When the first of the two samples was taken, if it was.
    window_start: Option<Instant>,
    /// Whether `query` holds the metrics of a whole window.
    latest: Result<(), Missing>,
}

impl Gpm {
    pub fn start(gpu: &'static NvmlGpu, ids: &[c_uint]) -> Result<Self> {
        let mut gpm = Self {
            gpu,
            query: GpmMetrics::new(ids),
            window_start: None,
            latest: Err(MissingCause::TooEarly.into()),
        };

        if let Some(allocate) = gpu.api.nvmlGpmSampleAlloc {
            for sample in &mut gpm.query.samples {
                gpu.api.check("nvmlGpmSampleAlloc", allocate(sample))?;
            }
        }
        gpm.refresh();
        Ok(gpm)
    }

    /// Ends the window and begins the next, if it is long enough.
    pub fn refresh(&mut self) {
        if (self.window_start).is_none_or(|start| start.elapsed() >= LEAST_WINDOW) {
            self.latest = self.turn();
        }
    }

    fn turn(&mut self) -> Result<(), Missing> {
        let (api, handle) = (self.gpu.api, self.gpu.handle);
        // SAFETY: both samples are allocated.
        outcome((api.nvmlGpmSampleGet).map(|get| unsafe { get(handle, self.query.samples[1]) }))?;
        let result = match self.window_start.replace(Instant::now()) {
            // SAFETY: both samples are filled, and `count` is within the array.
            Some(_) => outcome((api.nvmlGpmMetricsGet).map(|get| unsafe { get(&mut self.query) })),
            None => Err(MissingCause::TooEarly.into()),
        };
        self.query.samples.swap(0, 1);
        result
    }

    /// The metric over the latest whole window.
    pub fn reading(&self, id: c_uint) -> CounterReading {
        self.latest?;
        let metric = self.query.metrics.iter().find(|metric| metric.id == id);
        let metric = metric.ok_or(MissingCause::Failed)?;
        outcome(Some(metric.status))?;
        (metric.value.is_finite().then_some(metric.value)).ok_or(MissingCause::Failed.into())
    }
}

impl Drop for Gpm {
    fn drop(&mut self) {
        for sample in self.query.samples {
            if let Some(free) = self
                .gpu
                .api
                .nvmlGpmSampleFree
                .filter(|_| sample != GpmSample::default())
            {
                // SAFETY: it was allocated, and is not used again.
                unsafe { free(sample) };
            }
        }
    }
}
