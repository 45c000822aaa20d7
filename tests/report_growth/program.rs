//! A simulated program with random sizes, pacing and surroundings, which writes its own recording.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use accmon::internal::model::{Address, Event, HolderId, PoolId, SiteId};

use crate::command_support::forge::Forge;

pub const KIB: u64 = 1 << 10;
pub const MIB: u64 = 1 << 20;
/// The label of whatever a shape is about.
pub const SUBJECT: &str = "subject";

#[derive(Clone, Copy)]
pub struct Block {
    holder: HolderId,
    address: Address,
    bytes: u64,
}

pub struct Program {
    forge: Forge,
    state: u64,
    gpu: PoolId,
    host: PoolId,
    holders: HashMap<(PoolId, String), HolderId>,
    blocks: u64,
    /// With no labels, everything in a pool has one holder.
    pub is_labelled: bool,
    /// 0 for a program that never waits, and is over in a millisecond.
    step_ns: u64,
    temporaries: Vec<u64>,
    has_random_temporaries: bool,
    pub steps: u64,
    /// A size that suits a block that is kept.
    pub unit: u64,
}

impl Program {
    pub fn new(seed: u64) -> Self {
        let mut forge = Forge::new();
        let (gpu, host) = (forge.pool("gpu0"), forge.pool("local"));
        let mut program = Self {
            forge,
            state: seed,
            gpu,
            host,
            holders: HashMap::new(),
            blocks: 0,
            is_labelled: true,
            step_ns: 0,
            temporaries: Vec::new(),
            has_random_temporaries: false,
            steps: 0,
            unit: 0,
        };
        program.is_labelled = program.chance(0.8);
        program.step_ns = u64::from(program.chance(0.5)) * program.size(500_000..=50_000_000);
        program.steps = program.size(60..=1000);
        program.unit = program.size(MIB..=64 * MIB);
        program.has_random_temporaries = program.chance(0.5);
        let sizes = program.unit / 4..=program.unit * 16;
        program.temporaries = (0..program.pick(1..=4))
            .map(|_| program.size(sizes.clone()))
            .collect();
        program
    }

    /// SplitMix64, from 0 up to 1.
    pub fn fraction(&mut self) -> f64 {
        self.state = self.state.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.state ^ self.state >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((mixed ^ mixed >> 31) >> 11) as f64 / (1_u64 << 53) as f64
    }

    pub fn chance(&mut self, probability: f64) -> bool {
        self.fraction() < probability
    }

    pub fn pick(&mut self, range: RangeInclusive<u64>) -> u64 {
        range.start() + (self.fraction() * (range.end() - range.start() + 1) as f64) as u64
    }

    /// Each order of magnitude is as likely as another.
    pub fn size(&mut self, range: RangeInclusive<u64>) -> u64 {
        let (low, high) = (*range.start() as f64, *range.end() as f64);
        (low * (high / low).powf(self.fraction())).round() as u64
    }

    /// So many percent of the steps.
    pub fn part(&mut self, percent: RangeInclusive<u64>) -> u64 {
        (self.steps * self.pick(percent) / 100).max(1)
    }

    /// A call takes a moment, and now and then the machine is busy with something else.
    fn tick(&mut self) {
        self.forge.now += match self.chance(0.001) {
            true => self.size(100_000..=30_000_000),
            false => self.pick(60..=400),
        };
    }

    fn allocate(&mut self, pool: PoolId, label: &str, bytes: u64, is_keyed: bool) -> Block {
        self.tick();
        let label = if self.is_labelled { label } else { "" };
        let holder = *(self.holders.entry((pool, label.into())))
            .or_insert_with(|| self.forge.holder(pool, label, SiteId::NONE));
        self.blocks += 1;
        let (address, key) = (Address(self.blocks << 8), self.blocks * u64::from(is_keyed));
        self.forge.alloc_at(holder, address, bytes, key);
        Block {
            holder,
            address,
            bytes,
        }
    }

    pub fn get(&mut self, label: &str, bytes: u64) -> Block {
        self.allocate(self.gpu, label, bytes, false)
    }

    pub fn get_array(&mut self, label: &str, bytes: u64) -> Block {
        self.allocate(self.gpu, label, bytes, true)
    }

    /// One more block of the subject's.
    pub fn keep(&mut self) -> Block {
        self.get(SUBJECT, self.unit)
    }

    pub fn put(&mut self, blocks: impl IntoIterator<Item = Block>) {
        for Block {
            holder,
            address,
            bytes,
        } in blocks
        {
            self.tick();
            self.forge.free_at(holder, address, bytes);
        }
    }

    pub fn evict(
        &mut self,
        Block {
            holder,
            address,
            bytes,
        }: Block,
    ) {
        self.tick();
        self.forge.put(Event::Evict {
            holder,
            address,
            bytes,
            reported: bytes,
            copied: true,
        });
    }

    /// So that nothing but the subject is ever allocated in a step.
    pub fn maybe_without_temporaries(&mut self) {
        if self.chance(0.3) {
            self.temporaries.clear();
        }
    }

    /// One step of ordinary work, in the middle of which `act` is called.
    pub fn step(&mut self, act: impl FnOnce(&mut Self)) {
        let mut held = Vec::new();
        for (index, bytes) in self.temporaries.clone().into_iter().enumerate() {
            let least = if self.has_random_temporaries {
                bytes / 4
            } else {
                bytes
            };
            let bytes = self.pick(least..=bytes);
            held.push(self.get(&format!("temporary {index}"), bytes));
        }
        act(self);
        self.forge.now += self.pick(self.step_ns / 2..=self.step_ns);
        self.put(held);
    }

    pub fn run(&mut self, mut act: impl FnMut(&mut Self, u64)) {
        for index in 0..self.steps {
            self.step(|program| act(program, index));
        }
    }

    pub fn load(&mut self, label: &str, count: u64) -> Vec<Block> {
        let load = |_| {
            let bytes = self.size(self.unit / 8..=self.unit * 4);
            self.get(label, bytes)
        };
        (0..count).map(load).collect()
    }

    pub fn maybe_load(&mut self) {
        let count = u64::from(self.chance(0.5)) * self.size(1..=300);
        self.load("weights", count);
    }

    /// Many small blocks, each freed at once.
    pub fn small_work(&mut self, is_on_host: bool) {
        let (pool, bytes) = (
            if is_on_host { self.host } else { self.gpu },
            self.size(16..=16 * KIB),
        );
        for _ in 0..self.size(500..=8000) {
            let block = self.allocate(pool, "record", bytes, false);
            self.put([block]);
        }
    }

    pub fn finish(self) -> Vec<u8> {
        self.forge.exit()
    }
}
