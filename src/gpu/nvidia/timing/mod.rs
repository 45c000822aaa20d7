//! CUDA, through the driver API of version 12.0 or later.

mod raw;

use crate::gpu::timing::table::{self, call};
use crate::gpu::timing::vendor::{
    Api, ContextKey, Conventions, Device, Launch, Place, Stamps, Ticks,
};
use crate::gpu::timing::{Failure, Handle, Kernel, Queue, Request, Result, Timer, Vendor, streams};
use crate::os::c_text::CText;

const CONVENTIONS: Conventions = Conventions {
    api: Api::Cuda,
    prefix: "cuda",
    queue_noun: "stream",
    numbers_lanes: true,
    timing_flags: 0,
    has_streams: true,
};

pub struct Cuda {
    table: raw::Api,
    library: String,
}

impl Cuda {
    pub fn load() -> Result<Self, String> {
        let library = table::open("ACCMON_CUDA_LIBRARY", &["libcuda.so.1"])?;
        let table = raw::Api::load(&library);
        Ok(Self {
            table: table.map_err(|cause| format!("{cause}; timing needs a CUDA 12 driver"))?,
            library: library.name().into(),
        })
    }

    /// Initialises the driver, which only `accmon doctor` may do.
    pub fn survey(&self) -> Result<String, String> {
        let (mut version, mut count, mut devices) = (0, 0, Vec::new());
        let mut ask = || {
            call!(self.cuInit(0))?;
            call!(self.cuDriverGetVersion(&mut version))?;
            call!(self.cuDeviceGetCount(&mut count))?;
            (0..count).try_for_each(|ordinal| {
                let (mut device, mut name) = (0, [0; 256]);
                call!(self.cuDeviceGet(&mut device, ordinal))?;
                call!(self.cuDeviceGetName(name.as_mut_ptr(), 255, device))?;
                devices.push(format!("cuda{ordinal} is {}", table::text(&name)));
                Ok(())
            })
        };
        ask().map_err(|failure| self.explain(failure))?;
        let version = format!("driver for CUDA {}.{}", version / 1000, version % 1000 / 10);
        table::describe(&self.library, &version, &devices)
    }

    fn explain(&self, failure: Failure) -> String {
        let mut name = std::ptr::null();
        if let Failure::Vendor { code, .. } = failure {
            _ = call!(self.cuGetErrorName(code, &mut name));
        }
        // SAFETY: the driver gives a static string, or null.
        table::explain(failure, unsafe { CText::new(name) })
    }

    #[inline(always)]
    pub fn launch(
        &'static self,
        timer: &'static Timer,
        kernel: &Kernel,
        request: &Request,
    ) -> Result<()> {
        timer.launch(self, Queue::stream(kernel.stream), request, &(self, kernel))
    }

    /// While any thread captures a stream in global mode, a query from a thread that is not in
    /// relaxed mode ruins the capture.
    fn relaxed(&self, call: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        let mut mode = streams::STREAM_CAPTURE_MODE_RELAXED;
        call!(self.cuThreadExchangeStreamCaptureMode(&mut mode))?;
        let outcome = call();
        _ = call!(self.cuThreadExchangeStreamCaptureMode(&mut mode));
        outcome
    }
}

impl Vendor for Cuda {
    fn conventions(&self) -> &'static Conventions {
        &CONVENTIONS
    }

    fn resolve(&self, mut context: Handle) -> Handle {
        if context == Handle::NULL {
            _ = call!(self.cuCtxGetCurrent(&mut context));
        }
        context
    }

    #[inline]
    fn identify(&self, handle: Handle) -> Result<ContextKey> {
        if handle == Handle::NULL {
            return Err(Failure::BadArgument("no CUDA context is current"));
        }
        let mut generation = 0;
        call!(self.cuCtxGetId(handle, &mut generation))?;
        Ok(ContextKey {
            api: CONVENTIONS.api,
            handle,
            generation,
        })
    }

    /// A primary context keeps its handle across a reset, after which its old events crash the driver.
    fn is_alive(&self, context: ContextKey) -> bool {
        self.identify(context.handle) == Ok(context)
    }

    fn within(&self, context: ContextKey, call: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        if self.resolve(Handle::NULL) == context.handle {
            return self.relaxed(call);
        }
        call!(self.cuCtxPushCurrent(context.handle))?;
        let outcome = self.relaxed(call);
        let mut popped = Handle::NULL;
        _ = call!(self.cuCtxPopCurrent(&mut popped));
        outcome
    }

    fn create_event(&self, _pool: Handle, _index: u32, flags: u32) -> Result<Handle> {
        let mut event = Handle::NULL;
        call!(self.cuEventCreate(&mut event, flags))?;
        Ok(event)
    }

    fn destroy_event(&self, event: Handle) -> Result<()> {
        call!(self.cuEventDestroy(event))
    }

    #[inline]
    fn lane(&self, queue: Queue) -> Result<Option<u64>> {
        if streams::is_captured(|status| call!(self.cuStreamIsCapturing(queue.handle, status)))? {
            return Ok(None);
        }
        let mut id = 0;
        call!(self.cuStreamGetId(queue.handle, &mut id))?;
        Ok(Some(id))
    }

    /// A created stream's id is unique for the life of the program.
    fn owns_its_lane(&self, queue: Queue) -> bool {
        queue.handle.0 > raw::STREAM_PER_THREAD.0
    }

    fn locate(&self, queue: Queue) -> Result<Place> {
        let mut context = Handle::NULL;
        call!(self.cuStreamGetCtx(queue.handle, &mut context))?;
        Ok(Place {
            context: self.identify(context)?,
            device: Handle::NULL,
        })
    }

    fn describe(&self, place: Place) -> Result<Device> {
        let mut ordinal = 0;
        self.within(place.context, &mut || {
            call!(self.cuCtxGetDevice(&mut ordinal))
        })?;
        Ok(Device {
            handle: place.device,
            ordinal: ordinal as u32,
            ticks: Ticks::UNWRAPPED,
        })
    }

    #[inline]
    fn mark(&self, queue: Queue, event: Handle) -> Result<()> {
        call!(self.cuEventRecord(event, queue.handle))
    }

    fn duration(&self, _device: Device, start: Handle, end: Handle) -> Result<Option<f64>> {
        streams::elapsed_nanoseconds(|elapsed| {
            self.relaxed(&mut || call!(self.cuEventElapsedTime(elapsed, start, end)))
        })
    }
}

impl Launch for (&Cuda, &Kernel<'_>) {
    fn stamps(&self) -> Stamps {
        Stamps::Marks
    }

    #[inline(always)]
    fn submit(&self, _events: Option<[Handle; 2]>) -> Result<()> {
        let (cuda, kernel) = *self;
        let ([gx, gy, gz], [bx, by, bz]) = (*kernel.grid, *kernel.block);
        let (function, shared, stream) = (kernel.function, kernel.shared_bytes, kernel.stream);
        kernel.arguments.pass(
            raw::LAUNCH_PARAM_END,
            #[inline(always)]
            |pointers, extra| {
                call!(cuda.cuLaunchKernel(
                    function, gx, gy, gz, bx, by, bz, shared, stream, pointers, extra
                ))
            },
        )
    }
}
