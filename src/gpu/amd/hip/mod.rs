//! HIP on AMD, from ROCm 5. Events belong to a device, so a context is a device's ordinal.

mod hip_api;

use crate::gpu::failure::check;
use crate::gpu::loader::{Loader, text_in, vendor_text};
use crate::gpu::timing::{
    ContextKey, Conventions, DeviceClock, EventApi, GpuQueue, Handle, KernelLaunch, Launch,
    QueuePlace, Stamps, Ticks, Timer, TimingRequest, describe_devices, streams,
};
use crate::gpu::{Failure, Result};

pub const CONVENTIONS: Conventions = Conventions {
    api: 2,
    prefix: "hip",
    queue_noun: "stream",
    numbers_lanes: false,
    timing_flags: 0,
    has_streams: true,
};

const LOADER: Loader = Loader {
    setting: "ACCMON_HIP_LIBRARY",
    names: &[
        "libamdhip64.so.7",
        "libamdhip64.so.6",
        "libamdhip64.so.5",
        "libamdhip64.so",
        "/opt/rocm/lib/libamdhip64.so",
    ],
};

pub struct Hip {
    table: hip_api::HipFunctions,
    library: String,
}

impl Hip {
    pub fn load() -> Result<Self> {
        let library = LOADER.open()?;
        Ok(Self {
            table: hip_api::HipFunctions::load(&library)?,
            library: library.name().into(),
        })
    }

    pub fn survey(&self) -> Result<String> {
        let (mut version, mut count, mut devices) = (0, 0, Vec::new());
        let mut ask = || {
            checked_call!(self.hipInit(0))?;
            checked_call!(self.hipRuntimeGetVersion(&mut version))?;
            checked_call!(self.hipGetDeviceCount(&mut count))?;
            (0..count).try_for_each(|ordinal| {
                let mut name = [0; 256];
                checked_call!(self.hipDeviceGetName(name.as_mut_ptr(), 255, ordinal))?;
                devices.push(text_in(&name));
                Ok(())
            })
        };
        ask().map_err(|failure| self.explain(failure))?;
        let version = format!("HIP {}.{}", version / 10_000_000, version / 100_000 % 100);
        describe_devices(&self.library, &version, CONVENTIONS.prefix, &devices)
    }

    /// Adds the runtime's name for the error.
    fn explain(&self, failure: Failure) -> Failure {
        let Some(name_of) = self.table.hipGetErrorName else {
            return failure;
        };
        // SAFETY: the runtime gives a static string for any code.
        let name = unsafe { vendor_text(name_of(failure.vendor_code)) };
        failure.reworded(|it| format!("{it} ({name})"))
    }

    /// Runs `call` so that it cannot ruin a capture, or leave an error for `hipGetLastError` to find.
    fn unnoticed(&self, call: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        let had_no_error = checked_call!(self.hipPeekAtLastError()).is_ok();
        let mut mode = streams::STREAM_CAPTURE_MODE_RELAXED;
        let outcome =
            checked_call!(self.hipThreadExchangeStreamCaptureMode(&mut mode)).and_then(|()| {
                let outcome = call();
                _ = checked_call!(self.hipThreadExchangeStreamCaptureMode(&mut mode));
                outcome
            });
        if had_no_error && outcome.is_err() {
            _ = checked_call!(self.hipGetLastError());
        }
        outcome
    }
}

impl EventApi for Hip {
    fn conventions(&self) -> &'static Conventions {
        &CONVENTIONS
    }

    #[inline(always)]
    fn launch(
        &'static self,
        timer: &'static Timer,
        kernel: &KernelLaunch,
        request: &mut TimingRequest,
    ) -> Result<()> {
        let launch = HipLaunch {
            hip: self,
            kernel,
            items: work_items(kernel),
            has_grid: true,
        };
        timer.launch(self, GpuQueue::stream(kernel.stream), request, &launch)
    }

    fn launch_items(
        &'static self,
        timer: &'static Timer,
        kernel: &KernelLaunch,
        items: [u32; 3],
        request: &mut TimingRequest,
    ) -> Result<()> {
        if self.table.hipExtModuleLaunchKernel.is_none() {
            return self.launch_whole_blocks(timer, kernel, items, request);
        }
        let launch = HipLaunch {
            hip: self,
            kernel,
            items: Some(items),
            has_grid: false,
        };
        timer.launch(self, GpuQueue::stream(kernel.stream), request, &launch)
    }

    #[inline]
    fn identify(&self, handle: Handle) -> Result<ContextKey> {
        const MOST_DEVICES: usize = 256;
        if handle.0 >= MOST_DEVICES {
            return Err(Failure::bad_argument("a HIP context is a device's ordinal"));
        }
        Ok(ContextKey {
            api: CONVENTIONS.api,
            handle,
            generation: 0,
        })
    }

    fn within(&self, context: ContextKey, call: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        self.unnoticed(&mut || {
            let (wanted, mut current) = (context.handle.0 as i32, 0);
            checked_call!(self.hipGetDevice(&mut current))?;
            if current == wanted {
                return call();
            }
            checked_call!(self.hipSetDevice(wanted))?;
            let outcome = call();
            _ = checked_call!(self.hipSetDevice(current));
            outcome
        })
    }

    fn create_event(&self, _pool: Handle, _index: u32, flags: u32) -> Result<Handle> {
        let mut event = Handle::NULL;
        checked_call!(self.hipEventCreateWithFlags(&mut event, flags))?;
        Ok(event)
    }

    fn destroy_event(&self, event: Handle) -> Result<()> {
        checked_call!(self.hipEventDestroy(event))
    }

    #[inline]
    fn lane(&self, queue: GpuQueue) -> Result<Option<u64>> {
        let is_captured = streams::is_captured(|status| {
            checked_call!(self.hipStreamIsCapturing(queue.handle, status))
        })?;
        let lane = match queue.handle {
            hip_api::STREAM_PER_THREAD => crate::os::thread::token(),
            stream => stream.0,
        };
        Ok((!is_captured).then_some(lane as u64))
    }

    #[inline]
    fn locate(&self, queue: GpuQueue) -> Result<QueuePlace> {
        // SAFETY: the runtime has just accepted the stream, in `lane`.
        let ordinal = unsafe { (self.table.hipGetStreamDeviceId)(queue.handle) };
        Ok(QueuePlace {
            context: self.identify(Handle(ordinal as usize))?,
            device: Handle::NULL,
        })
    }

    fn describe(&self, place: QueuePlace) -> Result<DeviceClock> {
        Ok(DeviceClock {
            handle: place.device,
            ordinal: place.context.handle.0 as u32,
            ticks: Ticks::UNWRAPPED,
        })
    }

    #[inline]
    fn mark(&self, queue: GpuQueue, event: Handle) -> Result<()> {
        checked_call!(self.hipEventRecord(event, queue.handle))
    }

    /// `hipEventQuery` is no use: it ruins a capture that has since begun on the event's stream.
    fn duration(&self, _device: DeviceClock, start: Handle, end: Handle) -> Result<Option<f64>> {
        streams::elapsed_nanoseconds(|elapsed| {
            self.unnoticed(&mut || checked_call!(self.hipEventElapsedTime(elapsed, start, end)))
        })
    }
}

/// `None` if the extended launch cannot express them; the plain one then judges the sizes.
fn work_items(kernel: &KernelLaunch) -> Option<[u32; 3]> {
    let along = |axis: usize| {
        kernel.grid[axis]
            .checked_mul(kernel.block[axis])
            .filter(|&items| items > 0)
    };
    Some([along(0)?, along(1)?, along(2)?])
}

struct HipLaunch<'a> {
    hip: &'a Hip,
    kernel: &'a KernelLaunch<'a>,
    items: Option<[u32; 3]>,
    /// Whether the kernel's grid says the same as `items`, so that the plain launch will do.
    has_grid: bool,
}

impl Launch for HipLaunch<'_> {
    fn stamps(&self) -> Stamps {
        match self.hip.table.hipExtModuleLaunchKernel.and(self.items) {
            Some(_) => Stamps::OwnPair,
            None => Stamps::Marks,
        }
    }

    #[inline(always)]
    fn submit(&self, events: Option<[Handle; 2]>) -> Result<()> {
        let Self { hip, kernel, .. } = *self;
        let events = events.or((!self.has_grid).then_some([Handle::NULL; 2]));
        let ([gx, gy, gz], [bx, by, bz]) = (*kernel.grid, *kernel.block);
        let (function, shared, stream) = (kernel.function, kernel.shared_bytes, kernel.stream);
        kernel
            .arguments
            .pass(hip_api::LAUNCH_PARAM_END, |pointers, extra| {
                let (Some([start, end]), Some(launch), Some([x, y, z])) =
                    (events, hip.table.hipExtModuleLaunchKernel, self.items)
                else {
                    return checked_call!(hip.hipModuleLaunchKernel(
                        function, gx, gy, gz, bx, by, bz, shared, stream, pointers, extra
                    ));
                };
                // SAFETY: as for any `checked_call!`.
                let status = unsafe {
                    launch(
                        function,
                        x,
                        y,
                        z,
                        bx,
                        by,
                        bz,
                        shared as usize,
                        stream,
                        pointers,
                        extra,
                        start,
                        end,
                        0,
                    )
                };
                check("hipExtModuleLaunchKernel", status)
            })
    }
}
