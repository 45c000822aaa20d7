//! HIP on AMD, from ROCm 5. Events belong to a device, so a context is a device's ordinal.

mod raw;

use crate::gpu::timing::failure::check;
use crate::gpu::timing::table::{self, call};
use crate::gpu::timing::vendor::{
    Api, ContextKey, Conventions, Device, Launch, Place, Stamps, Ticks,
};
use crate::gpu::timing::{Failure, Handle, Kernel, Queue, Request, Result, Timer, Vendor, streams};
use crate::os::c_text::CText;

const CONVENTIONS: Conventions = Conventions {
    api: Api::Hip,
    prefix: "hip",
    queue_noun: "stream",
    numbers_lanes: false,
    timing_flags: 0,
    has_streams: true,
};

pub struct Hip {
    table: raw::Api,
    ext_launch: Option<raw::ExtLaunch>,
    error_name: raw::ErrorName,
    library: String,
}

impl Hip {
    pub fn load() -> Result<Self, String> {
        let names = [
            "libamdhip64.so.7",
            "libamdhip64.so.6",
            "libamdhip64.so.5",
            "libamdhip64.so",
            "/opt/rocm/lib/libamdhip64.so",
        ];
        let library = table::open("ACCMON_HIP_LIBRARY", &names)?;
        Ok(Self {
            table: raw::Api::load(&library)?,
            ext_launch: raw::ext_launch(&library),
            error_name: raw::error_name(&library)?,
            library: library.name().into(),
        })
    }

    pub fn survey(&self) -> Result<String, String> {
        let (mut version, mut count, mut devices) = (0, 0, Vec::new());
        let mut ask = || {
            call!(self.hipInit(0))?;
            call!(self.hipRuntimeGetVersion(&mut version))?;
            call!(self.hipGetDeviceCount(&mut count))?;
            (0..count).try_for_each(|ordinal| {
                let mut name = [0; 256];
                call!(self.hipDeviceGetName(name.as_mut_ptr(), 255, ordinal))?;
                devices.push(format!("hip{ordinal} is {}", table::text(&name)));
                Ok(())
            })
        };
        ask().map_err(|failure| self.explain(failure))?;
        let version = format!("HIP {}.{}", version / 10_000_000, version / 100_000 % 100);
        table::describe(&self.library, &version, &devices)
    }

    fn explain(&self, failure: Failure) -> String {
        let Failure::Vendor { code, .. } = failure else {
            return failure.to_string();
        };
        // SAFETY: the runtime gives a static string for any code.
        table::explain(failure, unsafe { CText::new((self.error_name)(code)) })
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

    /// Runs `call` so that it cannot ruin a capture, or leave an error for `hipGetLastError` to find.
    fn unnoticed(&self, call: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        let had_no_error = call!(self.hipPeekAtLastError()).is_ok();
        let mut mode = streams::STREAM_CAPTURE_MODE_RELAXED;
        let outcome = call!(self.hipThreadExchangeStreamCaptureMode(&mut mode)).and_then(|()| {
            let outcome = call();
            _ = call!(self.hipThreadExchangeStreamCaptureMode(&mut mode));
            outcome
        });
        if had_no_error && outcome.is_err() {
            _ = call!(self.hipGetLastError());
        }
        outcome
    }
}

impl Vendor for Hip {
    fn conventions(&self) -> &'static Conventions {
        &CONVENTIONS
    }

    #[inline]
    fn identify(&self, handle: Handle) -> Result<ContextKey> {
        const MOST_DEVICES: usize = 256;
        if handle.0 >= MOST_DEVICES {
            return Err(Failure::BadArgument("a HIP context is a device's ordinal"));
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
            call!(self.hipGetDevice(&mut current))?;
            if current == wanted {
                return call();
            }
            call!(self.hipSetDevice(wanted))?;
            let outcome = call();
            _ = call!(self.hipSetDevice(current));
            outcome
        })
    }

    fn create_event(&self, _pool: Handle, _index: u32, flags: u32) -> Result<Handle> {
        let mut event = Handle::NULL;
        call!(self.hipEventCreateWithFlags(&mut event, flags))?;
        Ok(event)
    }

    fn destroy_event(&self, event: Handle) -> Result<()> {
        call!(self.hipEventDestroy(event))
    }

    #[inline]
    fn lane(&self, queue: Queue) -> Result<Option<u64>> {
        let is_captured =
            streams::is_captured(|status| call!(self.hipStreamIsCapturing(queue.handle, status)))?;
        let lane = match queue.handle {
            raw::STREAM_PER_THREAD => crate::os::thread::token(),
            stream => stream.0,
        };
        Ok((!is_captured).then_some(lane as u64))
    }

    #[inline]
    fn locate(&self, queue: Queue) -> Result<Place> {
        // SAFETY: the runtime has just accepted the stream, in `lane`.
        let ordinal = unsafe { (self.table.hipGetStreamDeviceId)(queue.handle) };
        Ok(Place {
            context: self.identify(Handle(ordinal as usize))?,
            device: Handle::NULL,
        })
    }

    fn describe(&self, place: Place) -> Result<Device> {
        Ok(Device {
            handle: place.device,
            ordinal: place.context.handle.0 as u32,
            ticks: Ticks::UNWRAPPED,
        })
    }

    #[inline]
    fn mark(&self, queue: Queue, event: Handle) -> Result<()> {
        call!(self.hipEventRecord(event, queue.handle))
    }

    /// `hipEventQuery` is no use: it ruins a capture that has since begun on the event's stream.
    fn duration(&self, _device: Device, start: Handle, end: Handle) -> Result<Option<f64>> {
        streams::elapsed_nanoseconds(|elapsed| {
            self.unnoticed(&mut || call!(self.hipEventElapsedTime(elapsed, start, end)))
        })
    }
}

/// `None` if the extended launch cannot express them; the plain one then judges the sizes.
fn work_items(kernel: &Kernel) -> Option<[u32; 3]> {
    let along = |axis: usize| {
        kernel.grid[axis]
            .checked_mul(kernel.block[axis])
            .filter(|&items| items > 0)
    };
    Some([along(0)?, along(1)?, along(2)?])
}

impl Launch for (&Hip, &Kernel<'_>) {
    fn stamps(&self) -> Stamps {
        let (hip, kernel) = *self;
        match hip.ext_launch.and(work_items(kernel)) {
            Some(_) => Stamps::OwnPair,
            None => Stamps::Marks,
        }
    }

    #[inline(always)]
    fn submit(&self, events: Option<[Handle; 2]>) -> Result<()> {
        let (hip, kernel) = *self;
        let ([gx, gy, gz], [bx, by, bz]) = (*kernel.grid, *kernel.block);
        let (function, shared, stream) = (kernel.function, kernel.shared_bytes, kernel.stream);
        kernel
            .arguments
            .pass(raw::LAUNCH_PARAM_END, |pointers, extra| {
                let (Some([start, end]), Some(launch), Some([x, y, z])) =
                    (events, hip.ext_launch, work_items(kernel))
                else {
                    return call!(hip.hipModuleLaunchKernel(
                        function, gx, gy, gz, bx, by, bz, shared, stream, pointers, extra
                    ));
                };
                // SAFETY: as for any `call!`.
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
