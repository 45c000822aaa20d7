//! rocprofiler-sdk's device counting service: AMD's hardware counters, for the whole device.

mod derived;
mod sdk_api;
mod tool;

use std::ffi::CStr;

use portable_atomic::Ordering::SeqCst;

use crate::gpu::counters::back_end::{
    BackEnd, Claim, CounterReading, CounterSession, DeviceCounter, Missing, MissingCause,
};
use crate::gpu::privilege::may_monitor_performance;
use crate::gpu::{Failure, Problem, Result};
use sdk_api::{InstanceRecord, SdkFunctions, SdkId};
use tool::{Agent, CAME_AFTER_HSA, FINALISED, agents, with_api};

pub const NAME: &CStr = c"rocprofiler";

/// A counter has a record for each instance of its block, and a start that is deferred cannot ask
/// how many that is.
const MOST_INSTANCES: usize = 2048;

/// The kernel refuses rocprofiler its lock on the device, and rocprofiler goes on without an error.
const UNPRIVILEGED: &str =
    "without CAP_PERFMON, hardware counters may miss other processes' work or be inaccurate";

/// A failure is remembered, and reported when a counter is asked for.
pub fn register() {
    _ = agents();
}

pub fn diagnose() -> Result<String> {
    let mut findings = Vec::new();
    for agent in agents()? {
        let count = agent.counters()?.0.len();
        findings.push(format!("{count} counters on renderD{}", agent.render_minor));
    }
    if findings.is_empty() {
        return Err(Failure::unavailable("rocprofiler finds no GPU"));
    }
    let doubt = if may_monitor_performance() {
        String::new()
    } else {
        format!("; {UNPRIVILEGED}")
    };
    Ok(findings.join(", ") + &doubt)
}

pub struct ProfiledGpu {
    pub render_minor: u32,
}

impl ProfiledGpu {
    fn agent(&self) -> Result<&'static Agent> {
        (agents()?
            .iter()
            .find(|agent| agent.render_minor == self.render_minor))
        .ok_or(Failure::plain(
            Problem::Unavailable,
            "rocprofiler does not see this device",
        ))
    }
}

impl BackEnd for ProfiledGpu {
    fn name(&self) -> &'static CStr {
        NAME
    }

    fn counters(&self) -> &[DeviceCounter] {
        &[]
    }

    fn profiler_counters(&self) -> Result<&[DeviceCounter]> {
        Ok(&self.agent()?.counters()?.0)
    }

    fn claim(&self, _name: &str) -> Claim {
        Claim::IfListed
    }

    fn runtime_is_loaded(&self) -> bool {
        self.agent().is_ok_and(|agent| agent.has_begun.load(SeqCst))
    }

    fn defers_by_itself(&self) -> bool {
        true
    }

    fn start(&'static self, counters: &[&str]) -> Result<Box<dyn CounterSession>> {
        let agent = self.agent()?;
        let (listed, all_ids) = agent.counters()?;
        let places = DeviceCounter::positions(listed, counters)?;
        let ids: Vec<_> = places.into_iter().map(|place| all_ids[place]).collect();
        let mut records = Vec::new();
        (records.try_reserve_exact(ids.len() * MOST_INSTANCES))
            .map_err(|_| Failure::plain(Problem::NoMemory, "no memory for samples"))?;
        records.resize(ids.len() * MOST_INSTANCES, InstanceRecord::default());
        with_api(|api| begin(api, agent, ids.clone())).ok_or(FINALISED)??;
        Ok(Box::new(ProfilerSession {
            agent,
            ids,
            records,
            owners: Vec::with_capacity(counters.len() * MOST_INSTANCES),
        }))
    }
}

fn begin(api: &SdkFunctions, agent: &Agent, mut ids: Vec<SdkId>) -> Result<()> {
    let mut config = SdkId(0);
    // SAFETY: the list has the stated length.
    let status = unsafe {
        (api.rocprofiler_create_counter_config)(agent.id, ids.as_mut_ptr(), ids.len(), &mut config)
    };
    api.check("rocprofiler_create_counter_config", status)?;
    if (agent.config.compare_exchange(0, config.0, SeqCst, SeqCst)).is_err() {
        (api.rocprofiler_destroy_counter_config)(config);
        let message =
            "the counters are in use: ACCMON_SAMPLE and the API cannot both profile a device";
        return Err(Failure::plain(Problem::Unavailable, message));
    }
    // Before HSA loads, the context is left active and rocprofiler starts it then.
    let started = match (api.rocprofiler_start_context)(agent.context) {
        sdk_api::HSA_NOT_LOADED if CAME_AFTER_HSA.load(SeqCst) => Err(Failure::unavailable(
            "ROCm started first, and this rocprofiler cannot join it later: list or choose counters before the first HIP call",
        )),
        sdk_api::HSA_NOT_LOADED => Ok(()),
        status => (api.check("rocprofiler_start_context", status))
            .and_then(|()| api.check("setting the counters", agent.config_status.load(SeqCst))),
    };
    started.inspect_err(|_| end(api, agent))
}

/// A start that failed leaves the context active too.
fn end(api: &SdkFunctions, agent: &Agent) {
    (api.rocprofiler_stop_context)(agent.context);
    agent.has_begun.store(false, SeqCst);
    agent.config_status.store(0, SeqCst);
    (api.rocprofiler_destroy_counter_config)(SdkId(agent.config.swap(0, SeqCst)));
}

struct ProfilerSession {
    agent: &'static Agent,
    ids: Vec<SdkId>,
    records: Vec<InstanceRecord>,
    /// The counter of each record of the latest read.
    owners: Vec<SdkId>,
}

impl ProfilerSession {
    /// Adds up each counter's instances.
    fn sample(
        &mut self,
        api: &SdkFunctions,
        readings: &mut [CounterReading],
    ) -> Result<(), Missing> {
        let (records, mut count) = (self.records.as_mut_ptr(), self.records.len());
        let sample = api.rocprofiler_sample_device_counting_service;
        // SAFETY: the array has the stated length.
        let status = unsafe {
            sample(
                self.agent.context,
                0,
                sdk_api::SYNCHRONOUS,
                records,
                &mut count,
            )
        };
        match status {
            0 => {}
            sdk_api::HSA_NOT_LOADED => return Err(MissingCause::Waiting.into()),
            sdk_api::CONTEXT_ERROR if !self.agent.has_begun.load(SeqCst) => {
                return Err(MissingCause::Waiting.into());
            }
            sdk_api::PERMISSION_DENIED => return Err(MissingCause::NoPermission.with_code(status)),
            _ => return Err(MissingCause::Failed.with_code(status)),
        }
        readings.fill(Err(
            MissingCause::Failed.with_code(self.agent.config_status.load(SeqCst))
        ));
        self.owners.clear();
        for record in self.records.iter().take(count) {
            let mut id = SdkId(0);
            match (api.rocprofiler_query_record_counter_id)(record.instance, &mut id) {
                0 => {}
                status => return Err(MissingCause::Failed.with_code(status)),
            }
            self.owners.push(id);
            for (reading, _) in readings.iter_mut().zip(&self.ids).filter(|it| *it.1 == id) {
                *reading = Ok(reading.unwrap_or(0.0) + record.value);
            }
        }
        Ok(())
    }
}

impl CounterSession for ProfilerSession {
    fn read(&mut self, readings: &mut [CounterReading]) {
        let sampled = with_api(|api| self.sample(api, readings));
        if let Err(missing) = sampled.unwrap_or(Err(MissingCause::DeviceLost.into())) {
            readings.fill(Err(missing));
        }
    }

    fn instances(&self, counter: usize, visit: &mut dyn FnMut(u64, f64)) {
        for (record, _) in
            (self.records.iter().zip(&self.owners)).filter(|it| *it.1 == self.ids[counter])
        {
            visit(record.instance, record.value);
        }
    }

    fn doubt(&self) -> Option<&'static str> {
        (!may_monitor_performance()).then_some(UNPRIVILEGED)
    }
}

impl Drop for ProfilerSession {
    fn drop(&mut self) {
        with_api(|api| end(api, self.agent));
    }
}
