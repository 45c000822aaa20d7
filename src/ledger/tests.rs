//! The ledger, held to a model that is too simple to be wrong.

use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;
use crate::model::{Event, PoolSnapshot, limits};

const POOLS: [&str; 3] = ["local", "gpu0", ""];
const LABELS: [&str; 3] = ["", "a", "b"];

#[derive(Clone, Debug)]
enum Step {
    Alloc {
        address: u64,
        bytes: u64,
        label: usize,
    },
    Free(u64),
    Evict(u64),
    /// Enough blocks at once to split or merge tables.
    AllocMany {
        first: u64,
        count: u64,
        stride: u64,
    },
    FreeMost {
        keep_one_in: usize,
    },
    Clear,
    ResetPeak,
    BeginScope,
    EndScope(usize),
    WalkOn,
    /// Begins a census, or takes it one step further.
    Count,
    /// Makes holders that hold nothing, so that others give way.
    Flood,
}

/// How an allocation or a free is tried first.
#[derive(Clone, Copy, Debug)]
enum Way {
    InGeneral,
    Quickly,
    OnCore(usize),
}

fn step() -> impl Strategy<Value = (usize, Way, Step)> {
    let address = || prop_oneof![8 => 0..24u64, 1 => Just(u64::MAX), 1 => any::<u64>()];
    let bytes = prop_oneof![8 => 0..5000u64, 1 => (1u64 << 44) - 3..(1 << 44) + 3, 1 => 1u64 << 62..1 << 63];
    let stride = prop::sample::select(vec![1, 16, 4096, 1 << 32]);
    let step = prop_oneof![
        30 => (address(), bytes, 0..LABELS.len()).prop_map(|(address, bytes, label)| Step::Alloc { address, bytes, label }),
        15 => address().prop_map(Step::Free),
        8 => address().prop_map(Step::Evict),
        2 => (address(), 0..14_000u64, stride).prop_map(|(first, count, stride)| Step::AllocMany { first, count, stride }),
        2 => (2..40usize).prop_map(|keep_one_in| Step::FreeMost { keep_one_in }),
        1 => Just(Step::Clear),
        2 => Just(Step::ResetPeak),
        4 => Just(Step::BeginScope),
        4 => (0..4usize).prop_map(Step::EndScope),
        8 => Just(Step::WalkOn),
        6 => Just(Step::Count),
        1 => Just(Step::Flood),
    ];
    let way = prop_oneof![1 => Just(Way::InGeneral), 1 => Just(Way::Quickly), 3 => (0..3usize).prop_map(Way::OnCore)];
    (0..POOLS.len(), way, step)
}

#[derive(Default)]
struct ModelPool {
    blocks: BTreeMap<u64, (u64, usize)>,
    live: u64,
    peak: u64,
    total: u128,
    evictions: i64,
    /// The watch, the live and total bytes at its start, and the peak since.
    scopes: Vec<(WatchId, u64, u128, u64)>,
}

struct Harness {
    ledger: Ledger,
    model: [ModelPool; POOLS.len()],
    /// A viewer that is told of blocks by the walk, and of changes behind the walk.
    walk: Walk,
    seen: BTreeMap<(usize, u64), u64>,
    cores: [Changes; 3],
    is_in_phase: bool,
    /// What the census that is under way must find.
    counting: Option<Vec<Holdings>>,
    floods: usize,
}

/// Bytes and blocks, by label.
type Holdings = BTreeMap<String, (i64, i64)>;

fn holdings_in(mut census: Census) -> Vec<Holdings> {
    let holdings = |pool: &PoolSnapshot| {
        let holders = pool.holders.iter();
        Holdings::from_iter(holders.map(|held| (held.label.into(), (held.bytes, held.blocks))))
    };
    census.take_pools().unwrap().iter().map(holdings).collect()
}

enum Unheard {}

impl Announce for Unheard {
    fn time_after(&mut self, _: u64) -> u64 {
        match *self {}
    }

    fn announce(self, _: u64, _: Block) {}
}

fn add_pool(ledger: &mut Ledger, name: &str) -> Result<(PoolId, bool), Refusal> {
    ledger.find_or_add_pool(name.as_bytes(), Tenure::Passing, &mut drop)
}

fn holder(ledger: &mut Ledger, pool: PoolId, label: &str) -> HolderId {
    let origin = Origin {
        label: (ledger.intern(label.as_bytes(), Tenure::Passing, &mut drop)).unwrap(),
        ..Origin::default()
    };
    ledger.holder(pool, origin, &mut drop).unwrap()
}

impl Harness {
    fn new() -> Self {
        let mut ledger = Ledger::new();
        POOLS
            .iter()
            .for_each(|name| _ = add_pool(&mut ledger, name).unwrap());
        Self {
            ledger,
            model: Default::default(),
            walk: Walk::default(),
            seen: BTreeMap::new(),
            cores: [const { Changes::new() }; 3],
            is_in_phase: false,
            counting: None,
            floods: 0,
        }
    }

    fn end_phase(&mut self) {
        if std::mem::take(&mut self.is_in_phase) {
            (self.ledger).end_phase(self.cores.iter_mut().enumerate(), drop);
        }
    }

    /// Ends the phase if the ledger declines.
    fn in_parallel<T>(
        &mut self,
        way: Way,
        pool: PoolId,
        call: impl FnOnce(&Ledger, OnCore) -> Option<T>,
    ) -> Option<T> {
        let done = match way {
            Way::OnCore(core) => {
                if !std::mem::replace(&mut self.is_in_phase, true) {
                    self.ledger.share_pool(pool);
                    self.ledger.begin_phase();
                }
                let (cores_in_use, changes) = (0b111, &mut self.cores[core]);
                call(
                    &self.ledger,
                    OnCore {
                        core,
                        cores_in_use,
                        changes,
                    },
                )
            }
            _ => None,
        };
        if done.is_none() || self.cores.iter().any(|core| core.ends_phase) {
            self.end_phase();
        }
        done
    }

    fn alloc(&mut self, index: usize, way: Way, address: u64, bytes: u64, label: usize) {
        let (pool, at) = (PoolId::at(index), Address(address));
        let mut guesses = Guesses::new();
        let known = self
            .ledger
            .names
            .find(LABELS[label].as_bytes())
            .and_then(|label| {
                self.ledger.find_holder(
                    &mut guesses,
                    pool,
                    Origin {
                        label,
                        ..Origin::default()
                    },
                )
            });
        if known.is_none() && label != 0 {
            self.end_phase();
        }
        let holder = known.unwrap_or_else(|| holder(&mut self.ledger, pool, LABELS[label]));
        let block = Block { holder, bytes };
        let mut is_counted = false;
        let shared = self.in_parallel(way, pool, |ledger, place| {
            let count = || is_counted = true;
            ledger.admit_in_parallel(ledger.aim(place, pool, at)?, block, count, None::<Unheard>)
        });
        assert_eq!(is_counted, shared.is_some());
        let (model, mut replaced) = (&mut self.model[index], None);
        if shared.is_none()
            && !(matches!(way, Way::Quickly) && self.ledger.admit_quickly(pool, at, block))
        {
            let admission = self.ledger.admit(pool, at, block);
            assert_eq!(admission.is_err(), model.live + bytes > i64::MAX as u64);
            let Ok(admission) = admission else { return };
            if admission.alarm {
                self.ledger.answer_alarm(pool, drop);
            }
            replaced = admission.replaced.map(|block| block.bytes);
        }
        assert_eq!(
            replaced,
            model
                .blocks
                .insert(address, (bytes, label))
                .map(|old| old.0)
        );
        model.live = model.live - replaced.unwrap_or(0) + bytes;
        model.peak = model.peak.max(model.live);
        model.total += u128::from(bytes);
        model
            .scopes
            .iter_mut()
            .for_each(|scope| scope.3 = scope.3.max(model.live));
        if self.walk.has_passed(pool, at) {
            self.seen.insert((index, address), bytes);
        }
    }

    fn remove(&mut self, index: usize, address: u64, removed: Option<Block>) {
        let bytes = self.model[index]
            .blocks
            .remove(&address)
            .map(|block| block.0);
        assert_eq!(removed.map(|block| block.bytes), bytes);
        self.model[index].live -= bytes.unwrap_or(0);
        if self.walk.has_passed(PoolId::at(index), Address(address)) {
            assert_eq!(self.seen.remove(&(index, address)), bytes);
        }
    }

    fn free(&mut self, index: usize, way: Way, address: u64) {
        let (pool, at) = (PoolId::at(index), Address(address));
        let shared = self.in_parallel(way, pool, |ledger, place| {
            ledger.release_in_parallel(ledger.aim(place, pool, at)?, None::<Unheard>)
        });
        let quick = match way {
            Way::Quickly => self.ledger.release_quickly(pool, at),
            _ => shared,
        };
        let removed = quick.or_else(|| self.ledger.release(pool, at));
        self.remove(index, address, removed);
    }

    fn walk_on(&mut self) -> bool {
        self.end_phase();
        self.ledger.continue_walk(&mut self.walk, |event| {
            let Event::Alloc {
                holder,
                address,
                bytes,
                ..
            } = event
            else {
                panic!("{event:?}")
            };
            let pool = self.ledger.pool_of(holder).unwrap();
            assert_eq!(
                self.seen.insert((pool.index(), address.0), bytes),
                None,
                "told twice"
            );
        })
    }

    fn apply(&mut self, (index, way, step): (usize, Way, Step)) {
        use Step::{Alloc, AllocMany, Free, FreeMost};
        if !matches!(
            step,
            Alloc { .. } | AllocMany { .. } | Free(_) | FreeMost { .. }
        ) {
            self.end_phase();
        }
        let (pool, model) = (PoolId::at(index), &mut self.model[index]);
        match step {
            Step::Alloc {
                address,
                bytes,
                label,
            } => self.alloc(index, way, address, bytes, label),
            Step::Free(address) => self.free(index, way, address),
            Step::Evict(address) => {
                let removed = self.ledger.evict(pool, Address(address));
                model.evictions += i64::from(model.blocks.contains_key(&address));
                self.remove(index, address, removed);
            }
            Step::AllocMany {
                first,
                count,
                stride,
            } => {
                (0..count)
                    .for_each(|n| self.alloc(index, way, first.wrapping_add(n * stride), n % 7, 1));
            }
            Step::FreeMost { keep_one_in } => {
                let addresses: Vec<_> = model.blocks.keys().copied().enumerate().collect();
                for (_, address) in addresses.into_iter().filter(|(n, _)| n % keep_one_in != 0) {
                    self.free(index, way, address);
                }
            }
            Step::Clear => {
                self.ledger.clear(pool).unwrap();
                (model.blocks, model.live) = (BTreeMap::new(), 0);
                self.seen.retain(|&(pool, _), _| pool != index);
            }
            Step::ResetPeak => {
                self.ledger.reset_peak(pool).unwrap();
                model.peak = model.live;
            }
            Step::BeginScope => model.scopes.push((
                self.ledger.begin_scope(pool).unwrap(),
                model.live,
                model.total,
                model.live,
            )),
            Step::EndScope(nth) if nth < model.scopes.len() => {
                let (watch, live, total, peak) = model.scopes.remove(nth);
                let usage = self.ledger.end_scope(watch).unwrap();
                assert_eq!(usage.peak_bytes as u64, peak - live);
                assert_eq!(usage.net_bytes, model.live as i64 - live as i64);
                if model.total <= i64::MAX as u128 {
                    assert_eq!(usage.total_bytes as u128, model.total - total);
                }
                assert_eq!(self.ledger.end_scope(watch), None);
            }
            Step::EndScope(_) => {}
            Step::WalkOn => _ = self.walk_on(),
            Step::Count => self.count(),
            Step::Flood => {
                self.floods += 1;
                (0..5000).for_each(|n| {
                    _ = holder(&mut self.ledger, pool, &format!("{n} of {}", self.floods))
                });
            }
        }
    }

    fn check_totals(&self) {
        if self.is_in_phase {
            return;
        }
        for (pool, model) in self.ledger.all_totals().unwrap().iter().zip(&self.model) {
            assert_eq!(
                (
                    pool.live_bytes,
                    pool.live_blocks,
                    pool.peak_bytes,
                    pool.total_bytes,
                    pool.evictions
                ),
                (
                    model.live as i64,
                    model.blocks.len() as i64,
                    model.peak as i64,
                    model.total.min(i64::MAX as u128) as i64,
                    model.evictions
                )
            );
        }
    }

    fn count(&mut self) {
        if self.counting.is_none() {
            let holdings = |model: &ModelPool| {
                let mut holdings = Holdings::new();
                for &(bytes, label) in model.blocks.values() {
                    let label = ["(unlabelled)", "a", "b"][label];
                    let sum = holdings.entry(label.into()).or_default();
                    *sum = (sum.0 + bytes as i64, sum.1 + 1);
                }
                holdings
            };
            self.counting = Some(self.model.iter().map(holdings).collect());
            let census = self.ledger.begin_census(true, Loan::default()).unwrap();
            self.ledger.pause_census(census);
        } else if let Some(census) = self.ledger.resume_census() {
            assert_eq!(Some(holdings_in(census)), self.counting.take());
        }
    }

    fn check_blocks(mut self) {
        self.end_phase();
        self.check_totals();
        for _ in 0..2 {
            self.count();
            while self.counting.is_some() {
                self.count();
            }
        }
        while self.walk_on() {}
        let live = self.model.iter().enumerate().flat_map(|(index, model)| {
            model
                .blocks
                .iter()
                .map(move |(&address, block)| ((index, address), block.0))
        });
        assert!(live.eq(self.seen));
    }
}

proptest! {
    #![proptest_config(Config { cases: 40, rng_seed: RngSeed::Fixed(1), failure_persistence: None, max_shrink_iters: 200, ..Config::default() })]

    #[test]
    fn the_ledger_agrees_with_the_model(steps in prop::collection::vec(step(), 0..200)) {
        let mut harness = Harness::new();
        for step in steps {
            harness.apply(step);
            harness.check_totals();
        }
        harness.check_blocks();
    }
}

#[test]
fn a_paused_walk_survives_splits_and_merges() {
    let mut harness = Harness::new();
    let many = |first| Step::AllocMany {
        first,
        count: 60_000,
        stride: 512,
    };
    let most = Step::FreeMost { keep_one_in: 9 };
    for step in [
        many(0),
        many(1 << 40),
        most.clone(),
        many(1 << 41),
        most.clone(),
        most,
    ] {
        harness.apply((0, Way::Quickly, step));
        harness.walk_on();
        harness.walk_on();
    }
    harness.check_blocks();
}

#[test]
fn a_watermark_fires_once_until_it_is_armed_again() {
    let mut harness = Harness::new();
    let (ledger, pool) = (&mut harness.ledger, PoolId(1));
    let watermark = ledger.add_watermark(pool, 100, 7).unwrap();
    let mut fired = Vec::new();
    for (address, bytes) in [(1, 100), (2, 1), (3, 1), (4, 0)] {
        let block = Block {
            holder: ledger.unlabelled_holder(pool),
            bytes,
        };
        if ledger.admit(pool, Address(address), block).unwrap().alarm {
            ledger.answer_alarm(pool, |signal| fired.push((address, signal)));
        }
        if address == 3 {
            ledger.arm_watermark(watermark).unwrap();
        }
    }
    assert_eq!(fired, [(2, 7), (4, 7)]);
    assert_eq!(ledger.end_scope(watermark), None);
    assert_eq!(ledger.remove_watermark(watermark), Some(7));
}

#[test]
fn a_flood_of_names_cannot_shut_out_a_pool() {
    let mut ledger = Ledger::new();
    let mut intern = |name: &str, tenure| ledger.intern(name.as_bytes(), tenure, &mut drop);
    let kept = (0..limits::NAMES).filter(|n| intern(&n.to_string(), Tenure::Lasting).is_ok());
    assert_eq!(kept.count(), limits::NAMES / 8 * 7);
    assert!(intern("a label", Tenure::Passing).is_ok());
    assert_eq!(add_pool(&mut ledger, "gpu0"), Ok((PoolId(1), true)));
}

#[test]
fn a_pool_below_its_peak_is_counted_with_credit_that_cores_lend_each_other() {
    let mut harness = Harness::new();
    harness.alloc(0, Way::InGeneral, 0, 300, 0);
    harness.free(0, Way::InGeneral, 0);
    let mut rounds_in_one_phase = 0;
    for round in 0..20_000 {
        (0..3).for_each(|n| harness.alloc(0, Way::OnCore(n), n as u64, 100, 0));
        (0..3).for_each(|n| harness.free(0, Way::OnCore(round % 3), n));
        rounds_in_one_phase = rounds_in_one_phase.max(harness.cores[0].hooks / 2);
    }
    assert!(rounds_in_one_phase > 10_000);
    (0..4).for_each(|n| harness.alloc(0, Way::OnCore(0), n, 100 - n / 3 * 99, 0));
    assert_eq!(harness.model[0].peak, 301);
    harness.check_blocks();
}

#[test]
fn holders_that_take_each_others_place_on_a_core_keep_their_blocks() {
    const HOLDERS: u64 = 3 * parallel::HOLDERS as u64;
    let (mut harness, pool) = (Harness::new(), PoolId::at(0));
    let holders =
        Vec::from_iter((0..HOLDERS).map(|n| holder(&mut harness.ledger, pool, &n.to_string())));
    let holder_of = |address: u64| holders[(address % HOLDERS) as usize];
    for address in 0..3 * HOLDERS {
        let (holder, bytes) = (holder_of(address), address);
        let admitted = harness.in_parallel(Way::OnCore(0), pool, |ledger, place| {
            let target = ledger.aim(place, pool, Address(address))?;
            ledger.admit_in_parallel(target, Block { holder, bytes }, || (), None::<Unheard>)
        });
        assert!(admitted.is_some());
    }
    for address in 0..HOLDERS {
        let released = harness.in_parallel(Way::OnCore(1), pool, |ledger, place| {
            ledger.release_in_parallel(ledger.aim(place, pool, Address(address))?, None::<Unheard>)
        });
        assert_eq!(released.map(|block| block.holder), Some(holder_of(address)));
    }
    harness.end_phase();
    for n in 0..HOLDERS {
        let balance = &mut harness.ledger.holders.used(holder_of(n).0).unwrap().value;
        let held = (
            *balance.live_bytes.get_mut(),
            *balance.live_blocks.get_mut(),
        );
        assert_eq!(held, (2 * n + 3 * HOLDERS, 2));
    }
}
