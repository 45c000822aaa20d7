//! CUDA, through the driver API of version 12.0 or later.

mod raw;

use super::table::{self, call};
use super::vendor::{ContextKey, Conventions, Device, Launch, Place, Stamps, Ticks};
use super::{Failure, Handle, Kernel, Queue, Request, Result, Timer, Vendor};
use crate::os::c_text::CText;

const CONVENTIONS: Conventions = Conventions {
    prefix: "cuda",
    queue_noun: "stream",
    numbers_lanes: true,
    timing_flags: 0,
    has_streams: true,
};

pub struct Cuda {
    table: raw::Table,
    library: String,
}

impl Cuda {
    pub fn load() -> Result<Self, String> {
        let library = table::open("ACCMON_CUDA_LIBRARY", &["libcuda.so.1"])?;
        let table = raw::Table::load(&library);
        Ok(Self {
            table: table.map_err(|cause| format!("{cause}; timing needs a CUDA 12 driver"))?,
            library: library.name().into(),
        })
    }

    /// Initialises the driver, which only `accmon doctor` may do.
    pub(super) fn survey(&self) -> Result<String, String> {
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
        let mut mode = raw::STREAM_CAPTURE_MODE_RELAXED;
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

    fn identify(&self, handle: Handle) -> Result<ContextKey> {
        if handle == Handle::NULL {
            return Err(Failure::BadArgument("no CUDA context is current"));
        }
        let mut generation = 0;
        call!(self.cuCtxGetId(handle, &mut generation))?;
        Ok(ContextKey {
            api: CONVENTIONS.prefix,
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

    fn locate(&self, queue: Queue) -> Result<Option<Place>> {
        let (mut capture, mut context, mut lane) = (0, Handle::NULL, 0);
        match call!(self.cuStreamIsCapturing(queue.handle, &mut capture)) {
            Ok(()) if capture == raw::STREAM_CAPTURE_STATUS_NONE => {}
            Err(failure) if !failure.has_code(raw::ERROR_STREAM_CAPTURE_IMPLICIT) => {
                return Err(failure);
            }
            _ => return Ok(None),
        }
        call!(self.cuStreamGetCtx(queue.handle, &mut context))?;
        call!(self.cuStreamGetId(queue.handle, &mut lane))?;
        Ok(Some(Place {
            context: self.identify(context)?,
            device: Handle::NULL,
            lane,
        }))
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

    fn mark(&self, queue: Queue, event: Handle) -> Result<()> {
        call!(self.cuEventRecord(event, queue.handle))
    }

    fn duration(&self, _device: Device, start: Handle, end: Handle) -> Result<Option<f64>> {
        let mut milliseconds = 0.0;
        match self.relaxed(&mut || call!(self.cuEventElapsedTime(&mut milliseconds, start, end))) {
            Err(failure) if failure.has_code(raw::ERROR_NOT_READY) => Ok(None),
            outcome => outcome.map(|()| Some(f64::from(milliseconds) * 1e6)),
        }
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
