//! CUDA, through the driver API of version 12.0 or later.

mod cuda_api;

use super::driver::{Driver, LIBCUDA};
use super::trace;
use crate::gpu::timing::{
    ContextKey, Conventions, DeviceClock, EventApi, GpuQueue, Handle, KernelLaunch, Launch,
    QueuePlace, Stamps, Ticks, Timer, TimingRequest, describe_devices, streams,
};
use crate::gpu::{Failure, Result};

pub const CONVENTIONS: Conventions = Conventions {
    api: 1,
    prefix: "cuda",
    queue_noun: "stream",
    numbers_lanes: true,
    timing_flags: 0,
    has_streams: true,
};

pub struct Cuda {
    table: cuda_api::CudaFunctions,
}

pub fn diagnose() -> Result<String> {
    Cuda::load()?;
    let driver = Driver::open()?;
    driver.initialise()?;
    let version = driver.version().unwrap_or_default();
    let version = format!("driver for CUDA {}.{}", version / 1000, version % 1000 / 10);
    describe_devices(
        "CUDA",
        &version,
        CONVENTIONS.prefix,
        &driver.models().unwrap_or_default(),
    )
}

impl Cuda {
    pub fn load() -> Result<Self> {
        let too_old = |failure: Failure| {
            failure.reworded(|it| format!("{it}; timing needs a CUDA 12 driver"))
        };
        let table = cuda_api::CudaFunctions::load(&LIBCUDA.open()?).map_err(too_old)?;
        Ok(Self { table })
    }

    /// While any thread captures a stream in global mode, a query from a thread that is not in
    /// relaxed mode ruins the capture.
    fn relaxed(&self, call: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        let mut mode = streams::STREAM_CAPTURE_MODE_RELAXED;
        checked_call!(self.cuThreadExchangeStreamCaptureMode(&mut mode))?;
        let outcome = call();
        _ = checked_call!(self.cuThreadExchangeStreamCaptureMode(&mut mode));
        outcome
    }
}

impl EventApi for Cuda {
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
        // CUPTI sees this launch too, and it must not be counted twice.
        request.is_reported = !trace::reports_kernels();
        request.is_wanted &= request.is_reported;
        timer.launch(
            self,
            GpuQueue::stream(kernel.stream),
            request,
            &(self, kernel),
        )
    }

    fn resolve(&self, mut context: Handle) -> Handle {
        if context == Handle::NULL {
            _ = checked_call!(self.cuCtxGetCurrent(&mut context));
        }
        context
    }

    #[inline]
    fn identify(&self, handle: Handle) -> Result<ContextKey> {
        if handle == Handle::NULL {
            return Err(Failure::bad_argument("no CUDA context is current"));
        }
        let mut generation = 0;
        checked_call!(self.cuCtxGetId(handle, &mut generation))?;
        Ok(ContextKey {
            api: CONVENTIONS.api,
            handle,
            generation,
        })
    }

    /// A primary context keeps its handle across a reset, after which its old events crash the driver.
    fn is_alive(&self, context: ContextKey) -> bool {
        self.identify(context.handle)
            .is_ok_and(|now| now == context)
    }

    fn within(&self, context: ContextKey, call: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        if self.resolve(Handle::NULL) == context.handle {
            return self.relaxed(call);
        }
        checked_call!(self.cuCtxPushCurrent(context.handle))?;
        let outcome = self.relaxed(call);
        let mut popped = Handle::NULL;
        _ = checked_call!(self.cuCtxPopCurrent(&mut popped));
        outcome
    }

    fn create_event(&self, _pool: Handle, _index: u32, flags: u32) -> Result<Handle> {
        let mut event = Handle::NULL;
        checked_call!(self.cuEventCreate(&mut event, flags))?;
        Ok(event)
    }

    fn destroy_event(&self, event: Handle) -> Result<()> {
        checked_call!(self.cuEventDestroy(event))
    }

    #[inline]
    fn lane(&self, queue: GpuQueue) -> Result<Option<u64>> {
        if streams::is_captured(|status| {
            checked_call!(self.cuStreamIsCapturing(queue.handle, status))
        })? {
            return Ok(None);
        }
        let mut id = 0;
        checked_call!(self.cuStreamGetId(queue.handle, &mut id))?;
        Ok(Some(id))
    }

    /// A created stream's id is unique for the life of the program.
    fn owns_its_lane(&self, queue: GpuQueue) -> bool {
        queue.handle.0 > cuda_api::STREAM_PER_THREAD.0
    }

    fn locate(&self, queue: GpuQueue) -> Result<QueuePlace> {
        let mut context = Handle::NULL;
        checked_call!(self.cuStreamGetCtx(queue.handle, &mut context))?;
        Ok(QueuePlace {
            context: self.identify(context)?,
            device: Handle::NULL,
        })
    }

    fn describe(&self, place: QueuePlace) -> Result<DeviceClock> {
        let mut ordinal = 0;
        self.within(place.context, &mut || {
            checked_call!(self.cuCtxGetDevice(&mut ordinal))
        })?;
        Ok(DeviceClock {
            handle: place.device,
            ordinal: ordinal as u32,
            ticks: Ticks::UNWRAPPED,
        })
    }

    #[inline]
    fn mark(&self, queue: GpuQueue, event: Handle) -> Result<()> {
        checked_call!(self.cuEventRecord(event, queue.handle))
    }

    fn duration(&self, _device: DeviceClock, start: Handle, end: Handle) -> Result<Option<f64>> {
        streams::elapsed_nanoseconds(|elapsed| {
            self.relaxed(&mut || checked_call!(self.cuEventElapsedTime(elapsed, start, end)))
        })
    }
}

impl Launch for (&Cuda, &KernelLaunch<'_>) {
    fn stamps(&self) -> Stamps {
        Stamps::Marks
    }

    #[inline(always)]
    fn submit(&self, _events: Option<[Handle; 2]>) -> Result<()> {
        let (cuda, kernel) = *self;
        let ([gx, gy, gz], [bx, by, bz]) = (*kernel.grid, *kernel.block);
        let (function, shared, stream) = (kernel.function, kernel.shared_bytes, kernel.stream);
        kernel.arguments.pass(
            cuda_api::LAUNCH_PARAM_END,
            #[inline(always)]
            |pointers, extra| {
                checked_call!(cuda.cuLaunchKernel(
                    function, gx, gy, gz, bx, by, bz, shared, stream, pointers, extra
                ))
            },
        )
    }
}
