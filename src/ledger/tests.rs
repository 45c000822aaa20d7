//! The ledger, held to a model that is too simple to be wrong.

use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;
use crate::model::{Event, limits};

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
}

fn step() -> impl Strategy<Value = (usize, bool, Step)> {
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
    ];
    (0..POOLS.len(), any::<bool>(), step)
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
}

impl Harness {
    fn new() -> Self {
        let mut ledger = Ledger::new();
        POOLS
            .iter()
            .for_each(|name| _ = ledger.find_or_add_pool(name.as_bytes()).unwrap());
        Self {
            ledger,
            model: Default::default(),
            walk: Walk::default(),
            seen: BTreeMap::new(),
        }
    }

    fn alloc(&mut self, index: usize, quickly: bool, address: u64, bytes: u64, label: usize) {
        let (pool, at, model) = (PoolId::at(index), Address(address), &mut self.model[index]);
        let origin = Origin {
            label: self.ledger.names.intern(LABELS[label].as_bytes()).unwrap(),
            ..Origin::default()
        };
        let block = Block {
            holder: self.ledger.holder(pool, origin).unwrap(),
            bytes,
        };
        let mut replaced = None;
        if !(quickly && self.ledger.admit_quickly(pool, at, block)) {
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

    fn free(&mut self, index: usize, quickly: bool, address: u64) {
        let (pool, at) = (PoolId::at(index), Address(address));
        let quick = quickly
            .then(|| self.ledger.release_quickly(pool, at))
            .flatten();
        let removed = quick.or_else(|| self.ledger.release(pool, at));
        self.remove(index, address, removed);
    }

    fn walk_on(&mut self) -> bool {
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
            let (pool, _) = self.ledger.describe_holder(holder).unwrap();
            assert_eq!(
                self.seen.insert((pool.index(), address.0), bytes),
                None,
                "told twice"
            );
        })
    }

    fn apply(&mut self, (index, quickly, step): (usize, bool, Step)) {
        let (pool, model) = (PoolId::at(index), &mut self.model[index]);
        match step {
            Step::Alloc {
                address,
                bytes,
                label,
            } => self.alloc(index, quickly, address, bytes, label),
            Step::Free(address) => self.free(index, quickly, address),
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
                (0..count).for_each(|n| {
                    self.alloc(index, quickly, first.wrapping_add(n * stride), n % 7, 1)
                });
            }
            Step::FreeMost { keep_one_in } => {
                let addresses: Vec<_> = model.blocks.keys().copied().enumerate().collect();
                for (_, address) in addresses.into_iter().filter(|(n, _)| n % keep_one_in != 0) {
                    self.free(index, quickly, address);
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
        }
    }

    fn check_totals(&self) {
        for (pool, model) in self
            .ledger
            .pool_snapshots(false)
            .unwrap()
            .iter()
            .zip(&self.model)
        {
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

    fn check_blocks(mut self) {
        for (pool, model) in self
            .ledger
            .pool_snapshots(true)
            .unwrap()
            .iter()
            .zip(&self.model)
        {
            let mut expected = BTreeMap::new();
            for &(bytes, label) in model.blocks.values() {
                let sum: &mut (i64, i64) = expected
                    .entry(["(unlabelled)", "a", "b"][label])
                    .or_default();
                *sum = (sum.0 + bytes as i64, sum.1 + 1);
            }
            let holders = pool
                .holders
                .iter()
                .map(|held| (held.label, (held.bytes, held.blocks)));
            assert_eq!(holders.collect::<BTreeMap<_, _>>(), expected);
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
        harness.apply((0, true, step));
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
    (0..limits::NAMES).for_each(|n| _ = ledger.names.intern(n.to_string().as_bytes()).unwrap());
    assert_eq!(
        ledger.names.intern(b"one more"),
        Err(Refusal::Limit("names"))
    );
    assert_eq!(ledger.find_or_add_pool(b"gpu0"), Ok(PoolId(1)));
}
