//! The periodic sampler. Each pace has a thread, so that slow counters never delay fast ones.

use std::fmt::Display;
use std::time::{Duration, Instant};

use super::back_end::Pace;
use super::device::Device;
use super::device_list::{CounterSource, DeviceList, is_well_known};
use super::expression::{ExpressionStep, parse_set};
use super::sample_setting::SampleRequest;
use super::service::POLL;
use super::set::Set;
use super::set_run::{RecordPer, SetRun};
use super::waitable::{Signalled, Waitable};
use crate::gpu::{ExitHook, Failure, Sink};
use crate::model::Anomaly;
use crate::model::text::Printable;
use crate::os::output::say;
use crate::os::thread;

/// What is sampled when no set is given, on each device that has it. None wakes a profiler.
const USUAL: [&str; 9] = [
    "gpu_busy_percent",
    "memory_used_bytes",
    "power_watts",
    "temperature_celsius",
    "sm_clock_mhz",
    "sm_busy_percent",
    "sm_occupancy_percent",
    "tensor_busy_percent",
    "dram_bandwidth_percent",
];

const THREADS: [(Pace, &str); 4] = [
    (Pace::Microseconds, "accmon-sample-0"),
    (Pace::Milliseconds, "accmon-sample-1"),
    (Pace::TensOfMilliseconds, "accmon-sample-2"),
    (Pace::Profiler, "accmon-sample-3"),
];

struct SamplerControl {
    stopping: bool,
    threads: usize,
}

pub struct Sampler {
    control: Signalled<SamplerControl>,
    devices: &'static DeviceList,
    sink: &'static dyn Sink,
    exit: &'static ExitHook,
}

/// Counts a thread until it is dropped.
struct Counted(&'static Sampler);

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.control.lock().threads -= 1;
        self.0.control.wake_all();
    }
}

fn complain(problem: &dyn Display) {
    say(format_args!(
        "ACCMON_SAMPLE: {}",
        Printable(&problem.to_string())
    ));
}

impl Sampler {
    pub const fn new(
        devices: &'static DeviceList,
        sink: &'static dyn Sink,
        exit: &'static ExitHook,
    ) -> Self {
        let control = Signalled::new(SamplerControl {
            stopping: false,
            threads: 0,
        });
        Self {
            control,
            devices,
            sink,
            exit,
        }
    }

    /// Leaves loading vendor libraries to a thread, except for what cannot wait.
    pub fn start(&'static self, request: SampleRequest) {
        for source in self.devices.sources {
            if wants_profiler(&request, source, self.devices) {
                (source.prepare_profiler)();
            }
        }
        self.spawn(
            "accmon-sample",
            Box::new(move || self.start_threads(&request)),
        );
    }

    /// Has every thread take a last sample and stop.
    pub fn stop(&self, patience: Duration) {
        let mut control = self.control.lock();
        control.stopping = true;
        self.control.wake_all();
        drop(
            self.control
                .wait_until(control, Some(patience), |it| it.threads == 0),
        );
    }

    fn spawn(&'static self, name: &str, work: Box<dyn FnOnce() + Send>) {
        self.control.lock().threads += 1;
        let counted = Counted(self);
        let spawned = thread::spawn(name, move || {
            let _counted = counted;
            work();
        });
        if let Err(cause) = spawned {
            self.give_up("", "device counters", &Failure::no_thread(cause));
        }
    }

    fn give_up(&self, device: &str, what: &str, cause: &dyn Display) {
        complain(cause);
        self.sink.report_unavailable(device, what, cause);
    }

    fn start_threads(&'static self, request: &SampleRequest) {
        let sets: Vec<_> = (self.wanted_devices(request).into_iter())
            .map(|device| self.set_for(device, request))
            .collect();
        for (pace, name) in THREADS {
            let mut runs = Vec::new();
            for set in &sets {
                let mut part = Set::empty(set.device);
                (part.formulas).extend(set.formulas.iter().filter(|it| it.pace() == pace).cloned());
                if !part.formulas.is_empty() {
                    runs.extend(SetRun::new(&part, self.sink).map_err(|it| complain(&it)));
                }
            }
            if !runs.is_empty() {
                let period = request.period;
                self.spawn(name, Box::new(move || self.sample(runs, pace, period)));
            }
        }
    }

    /// Only the vendors that the request needs are loaded.
    fn wanted_devices(&self, request: &SampleRequest) -> Vec<&'static Device> {
        let mut devices = Vec::new();
        let unavailable = |name, it: Failure| self.give_up(name, "device counters", &it);
        if request.usual || request.sections.iter().any(|it| it.device.is_none()) {
            devices = self
                .devices
                .all()
                .map_err(|it| unavailable("", it))
                .unwrap_or_default();
        }
        for name in request
            .sections
            .iter()
            .filter_map(|it| it.device.as_deref())
        {
            if !devices.iter().any(|device| device.name() == name) {
                devices.extend(self.devices.named(name).map_err(|it| unavailable(name, it)));
            }
        }
        devices
    }

    /// A counter that the device lacks is reported, and the others go on.
    fn set_for(&self, device: &'static Device, request: &SampleRequest) -> Set {
        let usual = USUAL
            .into_iter()
            .filter(|name| request.usual && device.has(name));
        let sections = (request.sections.iter()).filter(|it| {
            it.device
                .as_deref()
                .is_none_or(|name| name == device.name())
        });
        let mut set = Set::checked_at_start(device);
        for text in usual.chain(sections.map(|section| section.set.as_str())) {
            for item in parse_set(text).unwrap_or_default() {
                let is_repeat = set.formula(item.name.text).is_some();
                match set.add(text, &item) {
                    Err(_) if is_repeat && !item.is_definition => {}
                    Err(failure) if is_repeat => complain(&failure),
                    Err(failure) => self.give_up(device.name(), item.name.text, &failure),
                    Ok(()) => {}
                }
            }
        }
        set
    }

    fn sample(&self, mut runs: Vec<SetRun>, pace: Pace, period: Duration) {
        let awaited = |runs: &[SetRun]| runs.iter().flat_map(SetRun::awaited).count();
        let mut due = Instant::now();
        while !runs.is_empty() {
            let is_last = self.control.lock().stopping;
            let waiting = awaited(&runs);
            // A profiler's set-up would hold up the exit, to measure nothing.
            if waiting > 0 && !(is_last && pace == Pace::Profiler) {
                runs.retain_mut(|run| {
                    run.start_what_can(self.exit)
                        .map_err(|it| complain(&it))
                        .is_ok()
                });
                if awaited(&runs) < waiting {
                    due = Instant::now();
                }
            }
            if is_last || Instant::now() >= due {
                runs.iter_mut()
                    .for_each(|run| run.read(0, RecordPer::Counter, &mut drop));
                if is_last {
                    return;
                }
                let missed = (due.elapsed().as_nanos() / period.as_nanos()) as u32;
                let width: usize = runs.iter().map(SetRun::width).sum();
                self.sink
                    .count(Anomaly::LostSample, u64::from(missed) * width as u64);
                due += period * missed.saturating_add(1);
            }
            let mut rest = due.saturating_duration_since(Instant::now());
            if awaited(&runs) > 0 {
                rest = rest.min(POLL);
            }
            drop((self.control).wait_until(self.control.lock(), Some(rest), |it| it.stopping));
        }
    }
}

/// Whether the request names a counter for `source`'s devices that only a profiler could have.
fn wants_profiler(request: &SampleRequest, source: &CounterSource, devices: &DeviceList) -> bool {
    let mut defined = Vec::new();
    let applies = |device: &Option<String>| {
        device
            .as_ref()
            .is_none_or(|it| it.starts_with(source.prefix))
    };
    let sections = request.sections.iter().filter(|it| applies(&it.device));
    for item in sections.flat_map(|it| parse_set(&it.set).unwrap_or_default()) {
        let is_plain = |name: &str| {
            defined
                .iter()
                .any(|it: &&str| it.eq_ignore_ascii_case(name))
                || is_well_known(devices.sources, name)
        };
        if (item.steps.iter())
            .any(|step| matches!(step, ExpressionStep::Name(it) if !is_plain(it.text)))
        {
            return true;
        }
        defined.push(item.name.text);
    }
    false
}
