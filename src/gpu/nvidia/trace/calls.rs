//! The driver calls that CUPTI is asked to tell us of. Launches are among them only once the program
//! uses labels, since each call that is watched costs more.

use std::ffi::{CStr, c_char, c_int, c_void};

use super::allocation_calls::{self, ALLOCATE, OUT_OF_MEMORY};
use super::async_free::AsyncFreeGuard;
use super::cupti::{Cupti, CuptiHandle};
use super::modules::ModuleEvent;
use super::records::NewBlock;
use super::virtual_memory::VirtualMemoryCall;
use crate::os::clock;

pub(super) const DRIVER: u32 = 1;
const RESOURCE: u32 = 3;
const STATE: u32 = 6;

const CONTEXT_CREATED: u32 = 1;
const CONTEXT_DESTROY_STARTING: u32 = 2;
const MODULE_LOADED: u32 = 6;
const MODULE_UNLOAD_STARTING: u32 = 7;
const FATAL_ERROR: u32 = 1;

/// Every form of `cuGraphInstantiate`. Each takes the place for the new handle first.
const GRAPH_INSTANTIATE: [u32; 5] = [513, 578, 643, 656, 657];
const GRAPH_EXEC_DESTROY: u32 = 516;
const GRAPH_LAUNCH: [u32; 2] = [514, 515];
/// Both forms of `cuGraphUpload`, and `cuDeviceGraphMemTrim`.
const GRAPH_UPLOAD_OR_TRIM: [u32; 3] = [580, 581, 640];
/// Every form of `cuModuleLoad`.
const MODULE_LOAD: [u32; 4] = [18, 19, 20, 21];
/// `cuMemFree`, `cuMemFreeAsync`, `cuArrayDestroy` and `cuMipmappedArrayDestroy`. CUPTI records
/// these only if their calls are watched, and never for a block that it did not see allocated.
const FREE: [u32; 5] = [245, 600, 601, 89, 349];
const FREE_ASYNC: [u32; 2] = [600, 601];
/// Marks the time that a call keeps for its return.
const RECORDS_PAUSED: u64 = 1 << 63;
const MEM_POOL_TRIM: u32 = 602;
const MEM_POOL_DESTROY: u32 = 608;
const MEM_CREATE: u32 = 549;
const MEM_RELEASE: u32 = 550;
const MEM_MAP: u32 = 551;
const MEM_UNMAP: u32 = 552;
const MEM_RETAIN_ALLOCATION_HANDLE: u32 = 565;

/// The domain and id of each callback that tracing needs.
pub(super) fn needed() -> impl Iterator<Item = (u32, u32)> {
    let memory = [
        MEM_POOL_TRIM,
        MEM_POOL_DESTROY,
        MEM_CREATE,
        MEM_RELEASE,
        MEM_MAP,
        MEM_UNMAP,
        MEM_RETAIN_ALLOCATION_HANDLE,
    ];
    let resources = [
        CONTEXT_CREATED,
        CONTEXT_DESTROY_STARTING,
        MODULE_LOADED,
        MODULE_UNLOAD_STARTING,
    ];
    let calls = (changing_graph_memory().chain([GRAPH_EXEC_DESTROY]))
        .chain(memory)
        .chain(ALLOCATE)
        .chain(FREE)
        .chain(MODULE_LOAD);
    (calls.map(|id| (DRIVER, id))).chain(resources.map(|id| (RESOURCE, id)))
}

fn changing_graph_memory() -> impl Iterator<Item = u32> {
    (GRAPH_LAUNCH.into_iter().chain(GRAPH_UPLOAD_OR_TRIM)).chain(GRAPH_INSTANTIATE)
}

/// The first releases of CUDA 12 do not have it.
pub(super) const GIVING_UP: (u32, u32) = (STATE, FATAL_ERROR);

/// `CUpti_CallbackData`.
#[repr(C)]
pub(super) struct DriverCall {
    has_returned: u32,
    _name: *const c_char,
    /// Each of those that we read is one word.
    arguments: *const u64,
    pub result: *const c_int,
    _symbol: *const c_char,
    pub context: CuptiHandle,
    context_id: u32,
    pub kept_for_return: *mut u64,
    correlation: u32,
}

impl DriverCall {
    /// # Safety
    /// The function has this many arguments, all of one word.
    pub unsafe fn argument(&self, index: usize) -> u64 {
        // SAFETY: the caller vouches for the index.
        unsafe { self.arguments.add(index).read() }
    }

    /// # Safety
    /// The argument points to a word that the driver has written.
    pub unsafe fn output(&self, index: usize) -> u64 {
        // SAFETY: the caller vouches for it.
        unsafe { (self.argument(index) as *const u64).read() }
    }
}

/// The start of `CUmemAllocationProp`.
#[repr(C)]
struct AllocationProperties {
    _types: [u32; 2],
    location_type: u32,
    device: u32,
}

/// `CUpti_StateData`.
#[repr(C)]
struct Notification {
    _result: c_int,
    message: *const c_char,
}

pub(super) enum Call<'a> {
    ContextCreated {
        device: Option<u32>,
    },
    ContextDestroyed {
        context: u32,
    },
    GraphMade {
        id: u32,
        correlation: u32,
        context: u32,
    },
    GraphDestroyed {
        id: u32,
    },
    /// Work is about to be put on a stream.
    Launch {
        correlation: u32,
    },
    AllocationBegins {
        at: u64,
    },
    Allocated {
        block: NewBlock,
        began: u64,
    },
    AllocatedUnknownSize,
    /// The driver holds locks of its own, so it must not be asked anything.
    ModuleLoaded(NewBlock),
    ModuleUnloaded {
        address: u64,
    },
    AllocatedFromPool {
        address: u64,
    },
    PoolTrimmed,
    PoolEnds {
        handle: usize,
    },
    PoolDestroyed {
        handle: usize,
        began: u64,
    },
    OutOfMemory {
        device: u32,
        /// 0 if the call does not say.
        bytes: u64,
    },
    /// `at` is when the call began: by its return, the address may be another thread's.
    Freed {
        address: u64,
        at: u64,
    },
    /// CUPTI may record this call as an allocation, though we follow that memory ourselves.
    VirtualMemoryBegins {
        correlation: u32,
        bytes: u64,
    },
    VirtualMemory(VirtualMemoryCall),
    /// CUPTI has met a fatal error, and detached itself.
    GaveUp {
        message: &'a CStr,
    },
}

/// # Safety
/// These are the arguments of a CUPTI callback that does not return during `'a`.
pub(super) unsafe fn decode<'a>(
    cupti: &Cupti,
    async_free: &AsyncFreeGuard,
    domain: u32,
    id: u32,
    data: *const c_void,
) -> Option<Call<'a>> {
    // SAFETY: the domain gives the type of `data`. That of a resource starts with its context.
    unsafe {
        match (domain, id) {
            (DRIVER, _) => driver_call(cupti, async_free, id, data.cast::<DriverCall>().as_ref()?),
            (RESOURCE, CONTEXT_CREATED) => Some(Call::ContextCreated {
                device: cupti.device_of(*data.cast::<CuptiHandle>().as_ref()?),
            }),
            (RESOURCE, MODULE_LOADED | MODULE_UNLOAD_STARTING) => {
                (data.cast::<ModuleEvent>().as_ref()?).decode(cupti, id == MODULE_LOADED)
            }
            (RESOURCE, CONTEXT_DESTROY_STARTING) => Some(Call::ContextDestroyed {
                context: cupti.context_id(*data.cast::<CuptiHandle>().as_ref()?)?,
            }),
            GIVING_UP => {
                let message = data.cast::<Notification>().as_ref()?.message.as_ref();
                let message = message.map_or(c"", |first| CStr::from_ptr(first));
                Some(Call::GaveUp { message })
            }
            _ => None,
        }
    }
}

/// When the call began, if it is an allocation that is returning, whatever its result.
///
/// # Safety
/// As for [`decode`].
pub(super) unsafe fn returning_allocation(
    domain: u32,
    id: u32,
    data: *const c_void,
) -> Option<u64> {
    (domain == DRIVER && ALLOCATE.contains(&id)).then_some(())?;
    // SAFETY: the domain gives the type of `data`, whose word for the return is CUPTI's own.
    unsafe {
        let call = data
            .cast::<DriverCall>()
            .as_ref()
            .filter(|call| call.has_returned != 0)?;
        call.kept_for_return.as_ref().copied()
    }
}

/// The current context, if a call that may have changed graph memory is returning.
///
/// # Safety
/// As for [`decode`].
pub(super) unsafe fn returning_graph_call(
    domain: u32,
    id: u32,
    data: *const c_void,
) -> Option<CuptiHandle> {
    (domain == DRIVER && changing_graph_memory().any(|it| it == id)).then_some(())?;
    // SAFETY: the domain gives the type of `data`.
    let call = unsafe { data.cast::<DriverCall>().as_ref() }?;
    (call.has_returned != 0).then_some(call.context)
}

/// # Safety
/// `call` describes the driver function `id`.
unsafe fn driver_call(
    cupti: &Cupti,
    async_free: &AsyncFreeGuard,
    id: u32,
    call: &DriverCall,
) -> Option<Call<'static>> {
    const ON_DEVICE: u32 = 1;
    // SAFETY: each arm reads only arguments that its function has, and follows their pointers only
    // after the driver has accepted them.
    unsafe {
        let (argument, output) = (|index| call.argument(index), |index| call.output(index));
        // What is given up is followed on entry: on return it may be another thread's already.
        if call.has_returned == 0 {
            if FREE.contains(&id) || ALLOCATE.contains(&id) || id == MEM_POOL_DESTROY {
                let kept = call.kept_for_return.as_mut()?;
                *kept = clock::now();
                if FREE_ASYNC.contains(&id) && async_free.pause_records(cupti, argument(0)) {
                    *kept |= RECORDS_PAUSED;
                }
            }
            return match id {
                MEM_CREATE | MEM_MAP => Some(Call::VirtualMemoryBegins {
                    correlation: call.correlation,
                    bytes: argument(1),
                }),
                GRAPH_EXEC_DESTROY if argument(0) != 0 => Some(Call::GraphDestroyed {
                    id: cupti.graph_id(argument(0) as CuptiHandle)?,
                }),
                MEM_RELEASE => Some(Call::VirtualMemory(VirtualMemoryCall::Release {
                    handle: argument(0),
                })),
                MEM_UNMAP => Some(Call::VirtualMemory(VirtualMemoryCall::Unmap {
                    start: argument(0),
                    bytes: argument(1),
                })),
                _ if ALLOCATE.contains(&id) => Some(Call::AllocationBegins {
                    at: *call.kept_for_return,
                }),
                MEM_POOL_DESTROY => Some(Call::PoolEnds {
                    handle: argument(0) as usize,
                }),
                _ if !GRAPH_LAUNCH.contains(&id) && needed().any(|it| it == (DRIVER, id)) => None,
                _ => Some(Call::Launch {
                    correlation: call.correlation,
                }),
            };
        }
        if ALLOCATE.contains(&id) {
            return allocation_calls::decode_return(cupti, id, call);
        }
        if FREE_ASYNC.contains(&id)
            && *call.kept_for_return.as_ref()? & RECORDS_PAUSED != 0
            && !async_free.resume_records(cupti)
        {
            let message = c"it would not record memory again";
            return Some(Call::GaveUp { message });
        }
        let device = || {
            let place = &*(argument(2) as *const AllocationProperties);
            (place.location_type == ON_DEVICE).then_some(place.device)
        };
        match (id, *call.result.as_ref()?) {
            (MEM_CREATE, OUT_OF_MEMORY) => {
                return Some(Call::OutOfMemory {
                    device: device()?,
                    bytes: argument(1),
                });
            }
            (_, OUT_OF_MEMORY)
                if changing_graph_memory()
                    .chain(MODULE_LOAD)
                    .any(|it| it == id) =>
            {
                let device = cupti.device_of(call.context)?;
                return Some(Call::OutOfMemory { device, bytes: 0 });
            }
            (MEM_POOL_DESTROY, 0) => {
                return Some(Call::PoolDestroyed {
                    handle: argument(0) as usize,
                    began: *call.kept_for_return.as_ref()?,
                });
            }
            (MEM_POOL_TRIM, 0) => return Some(Call::PoolTrimmed),
            (_, 0) => {}
            _ => return None,
        }
        if FREE.contains(&id) {
            return Some(Call::Freed {
                address: argument(0),
                at: *call.kept_for_return.as_ref()? & !RECORDS_PAUSED,
            });
        }
        if GRAPH_INSTANTIATE.contains(&id) {
            return Some(Call::GraphMade {
                id: cupti.graph_id(output(0) as CuptiHandle)?,
                correlation: call.correlation,
                context: call.context_id,
            });
        }
        Some(Call::VirtualMemory(match id {
            MEM_CREATE => VirtualMemoryCall::Create {
                handle: output(0),
                device: device()?,
                bytes: argument(1),
            },
            MEM_MAP => VirtualMemoryCall::Map {
                handle: argument(3),
                start: argument(0),
            },
            MEM_RETAIN_ALLOCATION_HANDLE => VirtualMemoryCall::Retain {
                handle: output(0),
                address: argument(1),
            },
            _ => return None,
        }))
    }
}
