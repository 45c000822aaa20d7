//! The periodic sampler. Each pace has a thread, so that slow counters never delay fast ones.

use std::time::{Duration, Instant};

use super::back_end::Pace;
use super::device::Device;
use super::expression::{Step, parse_set};
use super::run::{Run, Sink};
use super::sample_setting::Request;
use super::service::POLL;
use super::set::Set;
use super::waitable::{Signalled, Waitable};
use super::{Failure, all_devices, device_named};
use crate::gpu::amd::{rocprofiler, sysfs as amd_sysfs};
use crate::gpu::nvidia::{nvml, pm_sampling};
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

const LANES: [(Pace, &str); 4] = [
    (Pace::Microseconds, "accmon-sample-0"),
    (Pace::Milliseconds, "accmon-sample-1"),
    (Pace::TensOfMilliseconds, "accmon-sample-2"),
    (Pace::Profiler, "accmon-sample-3"),
];

struct Control {
    stopping: bool,
    threads: usize,
}

pub struct Sampler {
    control: Signalled<Control>,
    sink: &'static dyn Sink,
}

/// Counts a thread until it is dropped.
struct Counted(&'static Sampler);

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.control.lock().threads -= 1;
        self.0.control.wake_all();
    }
}

fn complain(problem: &str) {
    say(format_args!("ACCMON_SAMPLE: {}", Printable(problem)));
}

impl Sampler {
    pub const fn new(sink: &'static dyn Sink) -> Self {
        let control = Signalled::new(Control {
            stopping: false,
            threads: 0,
        });
        Self { control, sink }
    }

    /// Leaves loading vendor libraries to a thread, except for what cannot wait.
    pub fn start(&'static self, request: Request) {
        if wants_rocprofiler(&request) && amd_sysfs::diagnose().is_ok() {
            rocprofiler::register();
        }
        self.spawn(
            "accmon-sample",
            Box::new(move || self.start_lanes(&request)),
        );
    }

    /// Has every lane take a last sample and stop.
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
            self.give_up(
                "",
                "device counters",
                &format!("cannot start a thread: {cause}"),
            );
        }
    }

    fn give_up(&self, device: &str, what: &str, cause: &str) {
        complain(cause);
        self.sink.report_unavailable(device, what, cause);
    }

    fn start_lanes(&'static self, request: &Request) {
        let sets: Vec<_> = (self.devices(request).into_iter())
            .map(|device| self.set_for(device, request))
            .collect();
        for (pace, name) in LANES {
            let mut runs = Vec::new();
            for set in &sets {
                let mut part = Set::empty(set.device);
                (part.formulas).extend(set.formulas.iter().filter(|it| it.pace() == pace).cloned());
                if !part.formulas.is_empty() {
                    runs.extend(Run::new(&part, self.sink).map_err(|it| complain(&it.message)));
                }
            }
            if !runs.is_empty() {
                let period = request.period;
                self.spawn(name, Box::new(move || self.sample(runs, pace, period)));
            }
        }
    }

    /// Only the vendors that the request needs are loaded.
    fn devices(&self, request: &Request) -> Vec<&'static Device> {
        let mut devices = Vec::new();
        let unavailable = |name, it: Failure| self.give_up(name, "device counters", &it.message);
        if request.usual || request.sections.iter().any(|it| it.device.is_none()) {
            devices = all_devices()
                .map_err(|it| unavailable("", it))
                .unwrap_or_default();
        }
        for name in request
            .sections
            .iter()
            .filter_map(|it| it.device.as_deref())
        {
            if !devices.iter().any(|device| device.name() == name) {
                devices.extend(device_named(name).map_err(|it| unavailable(name, it)));
            }
        }
        devices
    }

    /// A counter that the device lacks is reported, and the others go on.
    fn set_for(&self, device: &'static Device, request: &Request) -> Set {
        let usual = USUAL
            .into_iter()
            .filter(|name| request.usual && device.has(name));
        let sections = (request.sections.iter()).filter(|it| {
            it.device
                .as_deref()
                .is_none_or(|name| name == device.name())
        });
        let mut set = Set::empty(device);
        for text in usual.chain(sections.map(|section| section.set.as_str())) {
            for item in parse_set(text).unwrap_or_default() {
                let is_repeat = set.formula(item.name.text).is_some();
                match set.add(text, &item) {
                    Err(_) if is_repeat && !item.is_definition => {}
                    Err(failure) if is_repeat => complain(&failure.message),
                    Err(failure) => self.give_up(device.name(), item.name.text, &failure.message),
                    Ok(()) => {}
                }
            }
        }
        set
    }

    fn sample(&self, mut runs: Vec<Run>, pace: Pace, period: Duration) {
        let awaited = |runs: &[Run]| runs.iter().flat_map(Run::awaited).count();
        let mut due = Instant::now();
        while !runs.is_empty() {
            let is_last = self.control.lock().stopping;
            let waiting = awaited(&runs);
            // A profiler's set-up would hold up the exit, to measure nothing.
            if waiting > 0 && !(is_last && pace == Pace::Profiler) {
                runs.retain_mut(|run| {
                    run.start_what_can()
                        .map_err(|it| complain(&it.message))
                        .is_ok()
                });
                if awaited(&runs) < waiting {
                    due = Instant::now();
                }
            }
            if is_last || Instant::now() >= due {
                runs.iter_mut().for_each(|run| run.read(0, &mut drop));
                if is_last {
                    return;
                }
                let missed = (due.elapsed().as_nanos() / period.as_nanos()) as u32;
                let width: usize = runs.iter().map(Run::width).sum();
                self.sink.count_lost(u64::from(missed) * width as u64);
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

/// Whether the request names a counter that could only be rocprofiler's, which must be registered
/// before the program starts ROCm.
fn wants_rocprofiler(request: &Request) -> bool {
    let mut defined = Vec::new();
    let for_amd = |device: &Option<String>| device.as_ref().is_none_or(|it| it.starts_with("hip"));
    let sections = request.sections.iter().filter(|it| for_amd(&it.device));
    for item in sections.flat_map(|it| parse_set(&it.set).unwrap_or_default()) {
        let is_plain = |name: &str| {
            defined
                .iter()
                .any(|it: &&str| it.eq_ignore_ascii_case(name))
                || amd_sysfs::knows(name)
                || nvml::knows(name)
                || pm_sampling::knows(name)
        };
        if (item.steps.iter()).any(|step| matches!(step, Step::Name(it) if !is_plain(it.text))) {
            return true;
        }
        defined.push(item.name.text);
    }
    false
}
