//! The real service under loom, with a back end that fails on any overlap or misuse.

use std::ffi::CStr;
use std::sync::atomic::AtomicU64;

use loom::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use loom::sync::{Condvar, Mutex, MutexGuard};
use loom::thread::{self, JoinHandle};

use super::super::back_end::{
    CounterKind, CounterReading, CounterSession, DeviceCounter, MissingCause,
};

use super::*;
use crate::gpu::Interned;
use crate::ledger::Origin;
use crate::model::{Address, Event, SiteId, TextId};

struct Modelled(Mutex<ServiceData>, Condvar);

impl Waitable<ServiceData> for Modelled {
    type Guard<'a> = MutexGuard<'a, ServiceData>;

    fn lock(&self) -> Self::Guard<'_> {
        self.0.lock().unwrap()
    }

    /// Only the worker's poll times out, so loom reports any lost wake-up as a deadlock.
    fn wait<'a>(&'a self, guard: Self::Guard<'a>, patience: Option<Duration>) -> Self::Guard<'a> {
        if patience == Some(POLL) {
            drop(guard);
            thread::yield_now();
            return self.lock();
        }
        self.1.wait(guard).unwrap()
    }

    fn wake_all(&self) {
        self.1.notify_all();
    }
}

struct Hardware {
    is_loaded: AtomicBool,
    fails: bool,
    sessions: AtomicUsize,
    calls_in_flight: AtomicUsize,
    reads: AtomicU64,
    lost: AtomicU64,
}

impl Hardware {
    /// loom may switch threads in the middle.
    fn call(&self) {
        assert_eq!(self.calls_in_flight.fetch_add(1, SeqCst), 0);
        self.calls_in_flight.fetch_sub(1, SeqCst);
    }
}

impl BackEnd for Hardware {
    fn name(&self) -> &'static CStr {
        c"test"
    }

    fn counters(&self) -> &[DeviceCounter] {
        const { &[DeviceCounter::new(c"reads", CounterKind::Total, c"")] }
    }

    fn runtime_is_loaded(&self) -> bool {
        self.is_loaded.load(SeqCst)
    }

    fn start(&'static self, _: &[&str]) -> Result<Box<dyn CounterSession>> {
        self.call();
        if self.fails {
            return Err(Failure::plain(Problem::Vendor, "no"));
        }
        assert_eq!(self.sessions.fetch_add(1, SeqCst), 0);
        Ok(Box::new(HardwareSession(self)))
    }
}

struct HardwareSession(&'static Hardware);

impl CounterSession for HardwareSession {
    fn read(&mut self, readings: &mut [CounterReading]) {
        self.0.call();
        readings[0] = Ok(self.0.reads.fetch_add(1, SeqCst) as f64);
    }
}

impl Drop for HardwareSession {
    fn drop(&mut self) {
        self.0.call();
        self.0.sessions.fetch_sub(1, SeqCst);
    }
}

impl Sink for Hardware {
    fn intern(&self, _: &[u8]) -> Interned {
        Interned {
            id: TextId(1),
            text: "",
        }
    }
    fn report(&self, _: Event) {}
    fn shows_starts(&self) -> bool {
        false
    }
    fn reserve_gauges(&self, _: usize) {}
    fn count(&self, _: Anomaly, records: u64) {
        self.lost.fetch_add(records, SeqCst);
    }
    fn complain(&self, _: Anomaly, _: std::fmt::Arguments) {}
    fn site_text(&self, _: SiteId) -> TextId {
        TextId::NONE
    }
    fn caller(&self) -> Origin {
        Origin::default()
    }
    fn allocate(&self, _: &str, _: Address, _: u64, _: &str, _: Origin) {}
    fn out_of_memory(&self, _: &str, _: u64) {}
    fn free(&self, _: &str, _: Address) {}
}

#[derive(Clone, Copy)]
struct World {
    service: &'static Service<Modelled>,
    hardware: &'static Hardware,
}

#[derive(Clone, Copy, PartialEq)]
enum Runtime {
    Loaded,
    Late,
    LateAndBroken,
}

/// Runs `scenario` in every order, and checks that the service then exits and leaves nothing open.
fn model(runtime: Runtime, scenario: fn(World)) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(2);
    builder.check(move || {
        let hardware: &'static Hardware = Box::leak(Box::new(Hardware {
            is_loaded: AtomicBool::new(runtime == Runtime::Loaded),
            fails: runtime == Runtime::LateAndBroken,
            sessions: AtomicUsize::new(0),
            calls_in_flight: AtomicUsize::new(0),
            reads: AtomicU64::new(0),
            lost: AtomicU64::new(0),
        }));
        static EXIT: ExitHook = ExitHook::new(|| {});
        let shared = Modelled(Mutex::new(ServiceData::new()), Condvar::new());
        let service = &*Box::leak(Box::new(Service::new(shared, hardware, &EXIT, || Ok(()))));
        let device = &*Box::leak(Box::new(Device::new(
            "test0",
            "",
            Vec::new(),
            vec![hardware],
        )));
        let world = World { service, hardware };
        let setup = move |it: World| {
            it.service
                .choose(&|| Ok(device), "reads, 2 * reads")
                .unwrap()
        };
        let main = move |it: World| {
            setup(it);
            scenario(it);
            _ = it.service.finalise(None);
        };
        world.spawn(main).join().unwrap();
        assert_eq!(service.shared.lock().state, ServiceState::Exited);
        assert_eq!(hardware.sessions.load(SeqCst), 0);
    });
}

impl World {
    fn spawn<T: Send + 'static>(
        self,
        work: impl FnOnce(Self) -> T + Send + 'static,
    ) -> JoinHandle<T> {
        thread::Builder::new()
            .stack_size(1 << 15)
            .spawn(move || work(self))
            .unwrap()
    }

    fn with_worker(self) {
        self.spawn(|it| it.service.work());
    }

    fn read(self) -> Result<(), Problem> {
        self.service
            .read(0, 2, &mut 0, &mut drop)
            .map_err(|it| it.problem)
    }

    fn load_runtime(self) {
        self.hardware.is_loaded.swap(true, SeqCst);
    }
}

fn problem(result: Result<()>) -> Option<Problem> {
    result.err().map(|failure| failure.problem)
}

#[test]
fn of_two_starts_one_wins() {
    model(Runtime::Loaded, |world| {
        let other = world.spawn(|it| problem(it.service.start()));
        let mut outcomes = [problem(world.service.start()), other.join().unwrap()];
        outcomes.sort_by_key(Option::is_some);
        assert!(matches!(
            outcomes,
            [None, Some(Problem::Locked | Problem::Enabled)]
        ));
        assert_eq!(world.service.state(), ServiceState::Enabled);
    });
}

#[test]
fn a_read_and_a_stop_never_overlap() {
    model(Runtime::Loaded, |world| {
        world.service.start().unwrap();
        let reader = world.spawn(World::read);
        let stopped = problem(world.service.stop());
        let state = if stopped.is_none() {
            ServiceState::Disabled
        } else {
            ServiceState::Enabled
        };
        assert!(matches!(
            (stopped, reader.join().unwrap()),
            (None, Ok(()) | Err(Problem::Locked | Problem::Disabled))
                | (Some(Problem::Locked), Ok(()))
        ));
        assert_eq!(world.service.state(), state);
    });
}

#[test]
fn a_read_that_races_a_stop_is_whole_or_cancelled() {
    model(Runtime::Loaded, |world| {
        world.service.start().unwrap();
        world.with_worker();
        world.service.read_later(1).unwrap();
        world.service.read_later(2).unwrap();
        world.service.stop().unwrap();
        assert_eq!(world.hardware.sessions.load(SeqCst), 0);
        let mut records = Vec::new();
        (world.service.take(9, Duration::ZERO, &mut |it| {
            records.push((it.tag, it.reading))
        }))
        .unwrap();
        let made = world.hardware.reads.load(SeqCst);
        let expected = [(1, 0.0), (1, 0.0), (2, 1.0), (2, 2.0)].map(|(tag, value)| {
            (
                tag,
                (tag <= made)
                    .then_some(value)
                    .ok_or(MissingCause::Cancelled.into()),
            )
        });
        assert_eq!(records, expected);
        assert_eq!(world.hardware.lost.load(SeqCst), 4 - 2 * made);
    });
}

#[test]
fn finalising_waits_for_what_is_in_flight_and_then_refuses() {
    model(Runtime::Loaded, |world| {
        world.service.start().unwrap();
        world.with_worker();
        world.service.read_later(1).unwrap();
        let reader = world.spawn(World::read);
        world.service.finalise(None).unwrap();
        let made = world.hardware.reads.load(SeqCst);
        assert_eq!(world.hardware.sessions.load(SeqCst), 0);
        assert_eq!(made, 1 + u64::from(reader.join().unwrap().is_ok()));
        assert_eq!(world.read(), Err(Problem::Exited));
    });
}

#[test]
fn a_stop_that_races_finalising_never_revives_the_service() {
    model(Runtime::Loaded, |world| {
        world.service.start().unwrap();
        world.with_worker();
        world.service.read_later(1).unwrap();
        let stopper = world.spawn(|it| problem(it.service.stop()));
        world.service.finalise(None).unwrap();
        assert!(matches!(
            stopper.join().unwrap(),
            None | Some(Problem::Exited)
        ));
    });
}

#[test]
fn a_deferred_start_takes_effect_or_fails_once_the_runtime_loads() {
    let scenario = |world: World| {
        world.service.start().unwrap();
        world.with_worker();
        world.load_runtime();
        let outcome = problem(world.service.wait_for_start(Duration::MAX));
        let seen = (
            outcome,
            world.service.state(),
            world.hardware.sessions.load(SeqCst),
        );
        if world.hardware.fails {
            assert_eq!(seen, (Some(Problem::Vendor), ServiceState::Disabled, 0));
        } else {
            assert_eq!(seen, (None, ServiceState::Enabled, 1));
        }
    };
    model(Runtime::Late, scenario);
    model(Runtime::LateAndBroken, scenario);
}

#[test]
fn a_stop_that_races_a_deferred_start_leaves_nothing_counting() {
    model(Runtime::Late, |world| {
        world.service.start().unwrap();
        world.with_worker();
        world.load_runtime();
        world.service.stop().unwrap();
        assert_eq!(world.hardware.sessions.load(SeqCst), 0);
        assert_eq!(world.service.state(), ServiceState::Disabled);
    });
}
