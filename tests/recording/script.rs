//! A seeded program that drives recorders directly, so that several can be given the same events.

use std::collections::HashMap;
use std::path::Path;

use accmon::internal::model::{
    Address, Anomaly, Counter, Definitions, Event, HolderId, Id, PoolId, SiteId, TextId,
};
use accmon::internal::os::clock;
use accmon::internal::views::recording::Recorder;

const POOLS: [&str; 3] = ["gpu0", "local", "arena"];
const HOLDERS: usize = 40;

pub struct Random(pub u64);

impl Random {
    pub fn below(&mut self, bound: usize) -> usize {
        self.0 = (self.0.wrapping_mul(6_364_136_223_846_793_005)).wrapping_add(1);
        (self.0 >> 33) as usize % bound
    }
}

/// Holder N has site N, label N and file `HOLDERS` + N. The pools' names follow.
#[derive(Default)]
struct Meanings {
    texts: HashMap<u32, String>,
    pools: HashMap<u32, PoolId>,
}

impl Definitions for Meanings {
    fn definition(&self, id: Id) -> Option<Event<'_>> {
        Some(match id {
            Id::Text(id) => Event::Text {
                id,
                text: &self.texts[&id.0],
            },
            Id::Pool(id) => Event::Pool {
                id,
                name: TextId(2 * HOLDERS as u32 + id.0),
            },
            Id::Site(id) => Event::Site {
                id,
                name: TextId::NONE,
                function: TextId::NONE,
                file: TextId(HOLDERS as u32 + id.0),
                line: 7,
                colour: 0,
            },
            Id::Holder(id) => Event::Holder {
                id,
                pool: self.pools[&id.0],
                label: TextId(id.0),
                site: SiteId(id.0),
                stack: TextId::NONE,
            },
        })
    }
}

pub struct Script {
    pub recorders: Vec<Recorder>,
    pub time: u64,
    random: Random,
    meanings: Meanings,
    /// The live blocks of each holder.
    blocks: Vec<Vec<(Address, u64)>>,
    steps: u64,
}

impl Script {
    pub fn new(seed: u64, files: &[(&Path, u64)]) -> Self {
        let create = |&(path, limit)| Recorder::create(path, limit, 1).unwrap().ok().unwrap();
        let mut script = Self {
            recorders: files.iter().map(create).collect(),
            time: clock::now(),
            random: Random(seed),
            meanings: Meanings::default(),
            blocks: vec![Vec::new(); HOLDERS],
            steps: 0,
        };
        script.put(Event::Thread { id: 1 });
        for (id, name) in (1..).zip(POOLS) {
            (script.meanings.texts).insert(2 * HOLDERS as u32 + id, name.into());
            script.put(Event::Clear { pool: PoolId(id) });
        }
        (1..=HOLDERS as u32).for_each(|id| script.rename(id));
        script
    }

    pub fn put(&mut self, event: Event) {
        self.time += 1000;
        for recorder in &mut self.recorders {
            recorder.write(self.time, event, &self.meanings);
        }
    }

    /// An empty holder gives way to a new one.
    fn rename(&mut self, id: u32) {
        let (file, meanings) = (HOLDERS as u32 + id, &mut self.meanings);
        (meanings.texts).insert(id, format!("batch {}.{id}", self.steps));
        (meanings.texts).insert(file, format!("f{}.c", self.random.below(5)));
        (meanings.pools).insert(id, PoolId::at(self.random.below(POOLS.len())));
        let ids = [
            Id::Text(TextId(id)),
            Id::Text(TextId(file)),
            Id::Site(SiteId(id)),
            Id::Holder(HolderId(id)),
        ];
        for recorder in &mut self.recorders {
            ids.into_iter().for_each(|id| recorder.undefine(id));
        }
    }

    pub fn step(&mut self) {
        self.steps += 1;
        let index = self.random.below(HOLDERS);
        let holder = HolderId::at(index);
        let pool = self.meanings.pools[&holder.0];
        let (counter, kind) = (Counter::CopiedToRemote, Anomaly::UnmatchedFree);
        let event = match self.random.below(4000) {
            0 => Event::ResetPeak { pool },
            1 => Event::OutOfMemory {
                pool,
                bytes: self.steps,
            },
            2 => {
                for (id, blocks) in (1..).zip(&mut self.blocks) {
                    blocks.retain(|_| self.meanings.pools[&id] != pool);
                }
                Event::Clear { pool }
            }
            3 => Event::CounterIs { counter, value: -5 },
            4..20 => Event::Anomaly { kind, count: 2 },
            20..100 => Event::Count { counter, amount: 9 },
            100..1500 => {
                let (address, bytes) = (
                    Address(self.steps << 12),
                    1 + self.random.below(1 << 20) as u64,
                );
                self.blocks[index].push((address, bytes));
                let (key, counted) = (0, Some(Counter::AllocatedRemote));
                Event::Alloc {
                    holder,
                    address,
                    bytes,
                    key,
                    counted,
                }
            }
            choice => match self.blocks[index].pop() {
                None => return self.rename(holder.0),
                Some((address, bytes)) if choice % 8 != 0 => Event::Free {
                    holder,
                    address,
                    bytes,
                },
                Some((address, bytes)) => Event::Evict {
                    holder,
                    address,
                    bytes,
                    reported: 3,
                    copied: true,
                },
            },
        };
        self.put(event);
    }
}
