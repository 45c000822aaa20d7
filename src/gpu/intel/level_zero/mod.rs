//! Level Zero, through its loader.

mod ze_api;
mod ze_layout;

use std::cell::Cell;
use std::ptr;
use std::sync::Mutex;

use self::ze_layout::*;
use crate::gpu::failure::check;
use crate::gpu::loader::text_in;
use crate::gpu::timing::{
    ContextKey, Conventions, DeviceClock, EventApi, GpuQueue, Handle, KernelLaunch, Launch,
    QueuePlace, Stamps, StartEvent, Ticks, Timer, TimingRequest, describe_devices, lock,
};
use crate::gpu::{Failure, Result};
use crate::os::clock;

pub const CONVENTIONS: Conventions = Conventions {
    api: 3,
    prefix: "ze",
    queue_noun: "list",
    numbers_lanes: false,
    timing_flags: ZE_EVENT_POOL_FLAG_KERNEL_TIMESTAMP,
    has_streams: false,
};

pub struct LevelZero {
    table: ze_api::ZeFunctions,
    library: String,
    /// The root devices in the loader's order, then sub-devices as they are met.
    devices: Mutex<Vec<Handle>>,
}

/// A kernel launch to append to a command list.
pub struct Append {
    pub list: GpuQueue,
    pub kernel: Handle,
    pub groups: [u32; 3],
    pub signal_event: Handle,
    pub wait_events: Handle,
    pub wait_event_count: u32,
}

pub fn check_queue(queue: GpuQueue) -> Result<()> {
    if [queue.handle, queue.context, queue.device].contains(&Handle::NULL) {
        return Err(Failure::bad_argument(
            "a Level Zero queue needs its list, context and device",
        ));
    }
    Ok(())
}

impl LevelZero {
    pub fn load() -> Result<Self> {
        let library = super::LOADER.open()?;
        Ok(Self {
            table: ze_api::ZeFunctions::load(&library)?,
            library: library.name().into(),
            devices: Mutex::default(),
        })
    }

    pub fn survey(&self) -> Result<String> {
        let devices = (checked_call!(self.zeInit(0)).and_then(|()| self.root_devices())).map_err(
            |failure| failure.reworded(|it| format!("{} finds no driver: {it}", self.library)),
        )?;
        let model = |device| {
            Ok(text_in(
                &self
                    .properties(device, ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES)?
                    .name,
            ))
        };
        let models: Result<Vec<_>> = devices.into_iter().map(model).collect();
        describe_devices(&self.library, &self.library, CONVENTIONS.prefix, &models?)
    }

    fn root_devices(&self) -> Result<Vec<Handle>> {
        let list = |fill: &dyn Fn(*mut u32, *mut Handle) -> Result<()>| -> Result<_> {
            let (mut count, mut handles) = (0, Vec::new());
            fill(&mut count, ptr::null_mut())?;
            handles.try_reserve(count as usize)?;
            handles.resize(count as usize, Handle::NULL);
            fill(&mut count, handles.as_mut_ptr())?;
            handles.truncate(count as usize);
            Ok(handles)
        };
        // After zeInitDrivers, zeDriverGet is undefined. Where the first finds no driver, the program
        // cannot have used it either.
        let newer = self.table.zeInitDrivers.and_then(|initialise| {
            let kinds = &ze_init_driver_type_desc_t::GPUS;
            // SAFETY: `list` passes null or an array of the stated length.
            list(&|count, into| check("zeInitDrivers", unsafe { initialise(count, into, kinds) }))
                .ok()
        });
        let drivers = match newer {
            Some(drivers) if !drivers.is_empty() => drivers,
            _ => list(&|count, drivers| checked_call!(self.zeDriverGet(count, drivers)))?,
        };
        let mut devices = Vec::new();
        for driver in drivers {
            devices.append(&mut list(&|count, found| {
                checked_call!(self.zeDeviceGet(driver, count, found))
            })?);
        }
        Ok(devices)
    }

    fn ordinal(&self, device: Handle) -> Result<u32> {
        let mut devices = lock(&self.devices);
        if devices.is_empty() {
            *devices = self.root_devices()?;
        }
        if !devices.contains(&device) {
            devices.try_reserve(1)?;
            devices.push(device);
        }
        Ok(devices.iter().take_while(|&&known| known != device).count() as u32)
    }

    fn properties(&self, device: Handle, stype: u32) -> Result<ze_device_properties_t> {
        // SAFETY: zero is valid for every field.
        let mut properties: ze_device_properties_t = unsafe { std::mem::zeroed() };
        properties.stype = stype;
        checked_call!(self.zeDeviceGetProperties(device, &mut properties))?;
        Ok(properties)
    }

    /// Wall-clock ticks, or `None` until the event is signalled.
    fn stamps(&self, event: Handle) -> Result<Option<ze_kernel_timestamp_data_t>> {
        let mut stamps = ze_kernel_timestamp_result_t::default();
        match checked_call!(self.zeEventQueryKernelTimestamp(event, &mut stamps)) {
            Err(failure) if failure.has_code(ZE_RESULT_NOT_READY) => Ok(None),
            outcome => outcome.map(|()| Some(stamps.global)),
        }
    }

    fn beginning(&self, origin: StartEvent) -> Result<Option<u64>> {
        let stamps = self.stamps(origin.event)?;
        Ok(stamps.map(|stamps| {
            if origin.is_mark {
                stamps.kernelEnd
            } else {
                stamps.kernelStart
            }
        }))
    }

    pub fn append(
        &'static self,
        timer: &'static Timer,
        append: &Append,
        request: &TimingRequest,
    ) -> Result<()> {
        if append.signal_event != Handle::NULL {
            request.unless_refused(timer.cache.check_ready_to_signal(append.signal_event))?;
        }
        let launch = Appending {
            level_zero: self,
            append,
            signalled: Cell::new(Ok(())),
        };
        let launched = timer.launch(self, append.list, request, &launch);
        launch.signalled.into_inner().and(launched)
    }
}

impl EventApi for LevelZero {
    fn conventions(&self) -> &'static Conventions {
        &CONVENTIONS
    }

    fn launch(
        &'static self,
        _: &'static Timer,
        _: &KernelLaunch,
        request: &mut TimingRequest,
    ) -> Result<()> {
        request.unless_refused(Err(Failure::bad_argument(
            "Level Zero kernels go through accmon_gpu_append",
        )))
    }

    #[inline]
    fn identify(&self, handle: Handle) -> Result<ContextKey> {
        if handle == Handle::NULL {
            return Err(Failure::bad_argument("the Level Zero context is null"));
        }
        Ok(ContextKey {
            api: CONVENTIONS.api,
            handle,
            generation: 0,
        })
    }

    fn create_pool(&self, context: ContextKey, flags: u32, count: u32) -> Result<Handle> {
        let description = ze_event_pool_desc_t {
            stype: ZE_STRUCTURE_TYPE_EVENT_POOL_DESC,
            pNext: ptr::null(),
            flags: flags | ZE_EVENT_POOL_FLAG_HOST_VISIBLE,
            count,
        };
        let (mut pool, all_devices) = (Handle::NULL, ptr::null_mut());
        checked_call!(self.zeEventPoolCreate(
            context.handle,
            &description,
            0,
            all_devices,
            &mut pool
        ))?;
        Ok(pool)
    }

    fn destroy_pool(&self, pool: Handle) -> Result<()> {
        checked_call!(self.zeEventPoolDestroy(pool))
    }

    fn create_event(&self, pool: Handle, index: u32, _flags: u32) -> Result<Handle> {
        let description = ze_event_desc_t {
            stype: ZE_STRUCTURE_TYPE_EVENT_DESC,
            pNext: ptr::null(),
            index,
            signal: ZE_EVENT_SCOPE_FLAG_HOST,
            wait: ZE_EVENT_SCOPE_FLAG_HOST,
        };
        let mut event = Handle::NULL;
        checked_call!(self.zeEventCreate(pool, &description, &mut event))?;
        Ok(event)
    }

    fn destroy_event(&self, event: Handle) -> Result<()> {
        checked_call!(self.zeEventDestroy(event))
    }

    fn reset_event(&self, event: Handle) -> Result<()> {
        checked_call!(self.zeEventHostReset(event))
    }

    fn is_signalled(&self, event: Handle) -> Result<bool> {
        match checked_call!(self.zeEventQueryStatus(event)) {
            Err(failure) if failure.has_code(ZE_RESULT_NOT_READY) => Ok(false),
            outcome => outcome.map(|()| true),
        }
    }

    fn lane(&self, queue: GpuQueue) -> Result<Option<u64>> {
        Ok(Some(queue.handle.0 as u64))
    }

    #[inline]
    fn locate(&self, queue: GpuQueue) -> Result<QueuePlace> {
        Ok(QueuePlace {
            context: self.identify(queue.context)?,
            device: queue.device,
        })
    }

    fn describe(&self, place: QueuePlace) -> Result<DeviceClock> {
        // Drivers older than 1.2 ignore the newer type, and answer in whole nanoseconds a tick.
        const FEWEST_TICKS_A_SECOND: u64 = 100_000;
        let properties =
            (self.properties(place.device, ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES_1_2))
                .or_else(|_| self.properties(place.device, ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES))?;
        let nanoseconds = match properties.timerResolution {
            rate @ FEWEST_TICKS_A_SECOND.. => 1e9 / rate as f64,
            period => period as f64,
        };
        let bits = properties.kernelTimestampValidBits;
        if nanoseconds == 0.0 || bits == 0 {
            return Err(Failure::unavailable("the device has no kernel timestamps"));
        }
        Ok(DeviceClock {
            handle: place.device,
            ordinal: self.ordinal(place.device)?,
            ticks: Ticks {
                nanoseconds,
                mask: u64::MAX >> 64u32.saturating_sub(bits),
            },
        })
    }

    #[inline]
    fn mark(&self, queue: GpuQueue, event: Handle) -> Result<()> {
        checked_call!(self.zeCommandListAppendBarrier(queue.handle, event, 0, Handle::NULL))
    }

    /// A barrier's event begins when it starts to wait, so a bracket runs from its end.
    fn duration(&self, device: DeviceClock, start: Handle, end: Handle) -> Result<Option<f64>> {
        let Some(last) = self.stamps(end)? else {
            return Ok(None);
        };
        let began = if start == end {
            Some(last.kernelStart)
        } else {
            self.stamps(start)?.map(|first| first.kernelEnd)
        };
        Ok(began.map(|began| device.ticks.forwards(began, last.kernelEnd)))
    }

    fn offset(&self, device: DeviceClock, from: StartEvent, to: StartEvent) -> Result<Option<f64>> {
        let beginnings = self.beginning(from)?.zip(self.beginning(to)?);
        Ok(beginnings.map(|(from, to)| device.ticks.nearest(from, to)))
    }

    /// The host's half of the driver's answer is not on our clock, so we read our own.
    fn host_time(&self, device: DeviceClock, origin: StartEvent) -> Option<(u64, u64)> {
        let began = self.beginning(origin).ok()??;
        let (mut unused, mut ticks) = (0, 0);
        let before = clock::now();
        checked_call!(self.zeDeviceGetGlobalTimestamps(device.handle, &mut unused, &mut ticks))
            .ok()?;
        let after = clock::now();
        let age = device.ticks.forwards(began, ticks) as u64;
        Some((before.checked_sub(age)?, after - age))
    }
}

struct Appending<'a> {
    level_zero: &'a LevelZero,
    append: &'a Append,
    signalled: Cell<Result<()>>,
}

impl Launch for Appending<'_> {
    fn stamps(&self) -> Stamps {
        Stamps::OwnSingle
    }

    /// A launch signals one event, so the caller's is signalled by a barrier after a timed one. The
    /// barrier must not wait on our event, which may be reset before the device looks at it.
    fn submit(&self, events: Option<[Handle; 2]>) -> Result<()> {
        let (level_zero, append) = (self.level_zero, self.append);
        let groups = ze_group_count_t {
            groupCountX: append.groups[0],
            groupCountY: append.groups[1],
            groupCountZ: append.groups[2],
        };
        checked_call!(level_zero.zeCommandListAppendLaunchKernel(
            append.list.handle,
            append.kernel,
            &groups,
            events.map_or(append.signal_event, |[ours, _]| ours),
            append.wait_event_count,
            append.wait_events,
        ))?;
        if events.is_some() && append.signal_event != Handle::NULL {
            self.signalled
                .set(level_zero.mark(append.list, append.signal_event));
        }
        Ok(())
    }
}
