//! Being a rocprofiler tool: registering, and the callbacks that follow.
//!
//! We export no `rocprofiler_configure`, which would make every program that links us a profiler
//! and collide with a tool of its own. `rocprofiler_force_configure` is called when it is needed.

use std::ffi::{c_char, c_int, c_void};
use std::sync::{OnceLock, RwLock, TryLockError};
use std::time::Duration;

use portable_atomic::{AtomicBool, AtomicI32, AtomicU64, Ordering::SeqCst};

use super::derived::{Definition, Scaling, scaling_of};
use super::sdk_api::{self, ClientId, CounterInfo, SdkFunctions, SdkId, SetConfig};
use crate::gpu::amd::sysfs::visible_gpus;
use crate::gpu::counters::back_end::{CounterKind, DeviceCounter, Pace};
use crate::gpu::loader::{Loader, leak_text, vendor_text};
use crate::gpu::{Failure, Problem, Result};
use crate::os::thread::wait_until;

/// A GPU, with a context of its own so that it starts and stops alone.
pub struct Agent {
    pub id: SdkId,
    pub render_minor: u32,
    pub context: SdkId,
    listed: OnceLock<(Vec<DeviceCounter>, Vec<SdkId>)>,
    /// The configuration of the one session, or 0.
    pub config: AtomicU64,
    /// Whether the context has really started, which waits for the HSA runtime.
    pub has_begun: AtomicBool,
    pub config_status: AtomicI32,
}

static API: OnceLock<SdkFunctions> = OnceLock::new();
static AGENTS: OnceLock<Result<Vec<Agent>>> = OnceLock::new();
/// Set when rocprofiler finalises us, after which it destroys its own state.
static IS_FINALISED: AtomicBool = AtomicBool::new(false);
static CALLING: RwLock<()> = RwLock::new(());

/// Makes calls, unless rocprofiler has finalised us.
pub fn with_api<T>(calls: impl FnOnce(&SdkFunctions) -> T) -> Option<T> {
    let _calling = CALLING.read();
    API.get().filter(|_| !IS_FINALISED.load(SeqCst)).map(calls)
}

pub const FINALISED: Failure = Failure::plain(Problem::Unavailable, "rocprofiler has shut down");

/// Registers, the first time.
pub fn agents() -> Result<&'static [Agent]> {
    static REGISTERED: OnceLock<Result<()>> = OnceLock::new();
    REGISTERED.get_or_init(register).clone()?;
    match AGENTS.get() {
        Some(agents) => agents.as_deref().map_err(Failure::clone),
        None => Err(Failure::plain(
            Problem::Unavailable,
            "rocprofiler did not initialise us",
        )),
    }
}

/// Whether the program had started ROCm when we registered. Up to ROCm 7.2 that succeeds, but
/// rocprofiler never hears of the runtime, and goes on waiting for it.
pub static CAME_AFTER_HSA: AtomicBool = AtomicBool::new(false);

fn hsa_is_running() -> bool {
    const HSA: Loader = Loader {
        setting: "ACCMON_HSA_LIBRARY",
        names: &["libhsa-runtime64.so.1"],
    };
    const VERSION_MAJOR: c_int = 0;
    vendor_functions! {
        HsaFunctions:
        hsa_system_get_info: extern "C" fn(c_int, &mut u16) -> c_int,
    }
    let hsa = HSA.loaded().and_then(|it| HsaFunctions::load(&it).ok());
    hsa.is_some_and(|hsa| (hsa.hsa_system_get_info)(VERSION_MAJOR, &mut 0) == 0)
}

fn register() -> Result<()> {
    const LOADER: Loader = Loader {
        setting: "ACCMON_ROCPROFILER_LIBRARY",
        names: &[
            "librocprofiler-sdk.so.1",
            "/opt/rocm/lib/librocprofiler-sdk.so.1",
        ],
    };
    let api = SdkFunctions::load(&LOADER.open()?)
        .map_err(|cause| Failure::unavailable(format!("rocprofiler-sdk 1.0 is needed: {cause}")))?;
    let api = API.get_or_init(|| api);
    CAME_AFTER_HSA.store(hsa_is_running(), SeqCst);
    api.check(
        "rocprofiler_force_configure",
        (api.rocprofiler_force_configure)(configure),
    )
}

extern "C" fn configure(
    _version: u32,
    _: *const c_char,
    _priority: u32,
    client: Option<&mut ClientId>,
) -> &'static sdk_api::Tool {
    static TOOL: sdk_api::Tool = sdk_api::Tool {
        size: size_of::<sdk_api::Tool>(),
        initialise,
        finalise,
        data: 0,
    };
    if let Some(client) = client {
        client.name = c"accelerate-monitor".as_ptr();
    }
    &TOOL
}

/// Contexts can be made only in here.
extern "C" fn initialise(_: *const c_void, _: usize) -> c_int {
    let agents = AGENTS.get_or_init(|| with_api(make_agents).unwrap_or(Err(FINALISED)));
    if agents.is_ok() { 0 } else { -1 }
}

/// Waits for calls that have begun, but not for ever: in a forked child their threads are gone.
extern "C" fn finalise(_: usize) {
    IS_FINALISED.store(true, SeqCst);
    wait_until(Duration::from_secs(1), || {
        !matches!(CALLING.try_write(), Err(TryLockError::WouldBlock))
    });
}

fn make_agents(api: &SdkFunctions) -> Result<Vec<Agent>> {
    unsafe extern "C" fn collect(
        _: c_int,
        agents: *const &sdk_api::AgentInfo,
        count: usize,
        gpus: &mut Vec<(SdkId, u32)>,
    ) -> c_int {
        // SAFETY: rocprofiler passes `count` agents, of at least the size that we stated.
        let agents = (0..count).map(|index| unsafe { *agents.add(index) });
        gpus.extend(
            agents
                .filter(|it| it.kind == sdk_api::AGENT_GPU)
                .map(|it| (it.id, it.render_minor)),
        );
        0
    }
    let (mut gpus, size) = (Vec::new(), size_of::<sdk_api::AgentInfo>());
    let status = (api.rocprofiler_query_available_agents)(
        sdk_api::AGENT_INFO_VERSION_0,
        collect,
        size,
        &mut gpus,
    );
    api.check("rocprofiler_query_available_agents", status)?;
    // SDK 1.0 locks each GPU that is configured, for the life of the process.
    let visible = visible_gpus()?;
    gpus.retain(|&(_, minor)| visible.iter().any(|gpu| gpu.render_minor == minor));
    let agent = |(place, (id, render_minor))| {
        let (mut context, no_buffer) = (SdkId(0), SdkId(0));
        api.check(
            "rocprofiler_create_context",
            (api.rocprofiler_create_context)(&mut context),
        )?;
        let status = (api.rocprofiler_configure_device_counting_service)(
            context, no_buffer, id, on_start, place,
        );
        api.check("rocprofiler_configure_device_counting_service", status)?;
        Ok(Agent {
            id,
            render_minor,
            context,
            listed: OnceLock::new(),
            config: AtomicU64::new(0),
            has_begun: AtomicBool::new(false),
            config_status: AtomicI32::new(0),
        })
    };
    gpus.into_iter().enumerate().map(agent).collect()
}

/// Runs inside our start, or inside the program's first HIP call if that comes later.
extern "C" fn on_start(context: SdkId, _: SdkId, set_config: SetConfig, place: usize) {
    if let Some(agent) = AGENTS
        .get()
        .and_then(|agents| agents.as_ref().ok()?.get(place))
    {
        let status = set_config(context, SdkId(agent.config.load(SeqCst)));
        agent.config_status.store(status, SeqCst);
        agent.has_begun.store(true, SeqCst);
    }
}

impl Agent {
    /// Its counters and their ids. Constants are left out: the kernel gives them without a profiler.
    pub fn counters(&self) -> Result<&(Vec<DeviceCounter>, Vec<SdkId>)> {
        if let Some(listed) = self.listed.get() {
            return Ok(listed);
        }
        let listed = with_api(|api| self.list(api)).ok_or(FINALISED)??;
        Ok(self.listed.get_or_init(|| listed))
    }

    fn list(&self, api: &SdkFunctions) -> Result<(Vec<DeviceCounter>, Vec<SdkId>)> {
        unsafe extern "C" fn collect(
            _: SdkId,
            ids: *const SdkId,
            count: usize,
            all: &mut Vec<SdkId>,
        ) -> c_int {
            // SAFETY: rocprofiler passes `count` ids.
            all.extend((0..count).map(|index| unsafe { *ids.add(index) }));
            0
        }
        let mut all = Vec::new();
        let status = (api.rocprofiler_iterate_agent_supported_counters)(self.id, collect, &mut all);
        api.check("rocprofiler_iterate_agent_supported_counters", status)?;
        let describe = |id| {
            // SAFETY: every field is an integer or a raw pointer.
            let mut info: CounterInfo = unsafe { std::mem::zeroed() };
            let status = (api.rocprofiler_query_counter_info)(
                id,
                sdk_api::COUNTER_INFO_VERSION_0,
                &mut info,
            );
            api.check("rocprofiler_query_counter_info", status)?;
            // SAFETY: each is null or a C string.
            let [name, description, expression] =
                [info.name, info.description, info.expression].map(|it| unsafe { vendor_text(it) });
            Ok(Described {
                id,
                name,
                description,
                expression,
                flags: info.flags,
            })
        };
        let all: Vec<_> = all.into_iter().map(describe).collect::<Result<_>>()?;
        let look_up = |name: &str| {
            all.iter()
                .find(|it| it.name == name)
                .map(Described::definition)
        };
        let counters = all.iter().filter_map(|it| {
            let kind = match it.definition() {
                Definition::Constant => return None,
                Definition::Derived(expression)
                    if scaling_of(expression, &look_up) != Scaling::Accumulates =>
                {
                    CounterKind::Level
                }
                _ => CounterKind::Total,
            };
            let counter = DeviceCounter::new(leak_text(&it.name), kind, leak_text(&it.description));
            Some((counter.at(Pace::Profiler), it.id))
        });
        Ok(counters.unzip())
    }
}

struct Described {
    id: SdkId,
    name: String,
    description: String,
    expression: String,
    flags: u8,
}

impl Described {
    fn definition(&self) -> Definition<'_> {
        match self.flags & 3 {
            0 => Definition::Hardware,
            2 => Definition::Derived(&self.expression),
            _ => Definition::Constant,
        }
    }
}
