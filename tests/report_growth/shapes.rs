//! The shapes that the method was developed on. Which of them leak is model-labelled.

use std::collections::{HashMap, VecDeque};

use crate::Shape;
use crate::program::{KIB, MIB, SUBJECT};

pub const LEAKS: &[Shape] = &[
    ("steady", |it| {
        it.maybe_without_temporaries();
        it.maybe_load();
        it.run(|it, _| _ = it.keep());
    }),
    ("with rare frees, as in a sampled heap", |it| {
        let frees = it.pick(5..=30) as f64 / 100.0;
        for _ in 0..it.steps {
            let block = it.keep();
            let is_freed = it.chance(frees);
            it.put(is_freed.then_some(block));
        }
    }),
    ("starts late", |it| {
        it.maybe_load();
        let start = it.part(50..=85);
        let mut held = None;
        it.run(|it, step| {
            let previous = held.replace(it.keep());
            it.put(previous.filter(|_| step < start));
        });
    }),
    ("rare jumps", |it| {
        it.maybe_load();
        let every = it.steps / it.pick(5..=12);
        let phase = it.pick(0..=every - 1);
        it.run(|it, step| {
            if step % every == phase {
                it.get(SUBJECT, it.unit * 16);
            }
        });
    }),
    ("doubles", |it| {
        it.maybe_load();
        let (frees_first, mut held) = (it.chance(0.5), None);
        it.run(|it, step| {
            if (step + 1).is_power_of_two() {
                it.put(held.take_if(|_| frees_first));
                let old = held.replace(it.get(SUBJECT, it.unit * (step + 1)));
                it.put(old);
            }
        });
    }),
    ("under a sawtooth", |it| {
        it.maybe_load();
        let (period, per_step, mut garbage) =
            (it.steps / it.size(6..=30), it.pick(2..=8), Vec::new());
        it.run(|it, step| {
            garbage.extend((0..per_step).map(|_| it.keep()));
            it.keep();
            if step % period == period - 1 {
                it.put(garbage.drain(..));
            }
        });
    }),
    ("released at shutdown", |it| {
        it.maybe_without_temporaries();
        it.maybe_load();
        let mut kept = Vec::new();
        it.run(|it, _| kept.push(it.keep()));
        it.put(kept);
    }),
    ("followed by small work", |it| {
        it.maybe_without_temporaries();
        it.steps = it.size(20..=300);
        let mut kept = Vec::new();
        it.run(|it, _| kept.push(it.keep()));
        let (is_released, is_on_host) = (it.chance(0.3), it.chance(0.3));
        it.put(kept.into_iter().filter(|_| is_released));
        it.small_work(is_on_host);
    }),
    ("after a busy host", |it| {
        it.maybe_without_temporaries();
        it.small_work(true);
        it.run(|it, _| _ = it.keep());
    }),
    ("masked by evictions", |it| {
        it.maybe_without_temporaries();
        let (room, mut resident) = (it.part(5..=50) as usize, VecDeque::new());
        it.run(|it, _| {
            if resident.len() == room {
                it.evict(resident.pop_front().unwrap());
            }
            resident.push_back(it.get_array(SUBJECT, it.unit));
        });
    }),
    ("a new label each step", |it| {
        it.maybe_load();
        it.run(|it, step| _ = it.get(&format!("batch {step}"), it.unit));
    }),
];

pub const HEALTHY: &[Shape] = &[
    ("a loaded model", |it| {
        let count = it.size(20..=1000);
        let weights = it.load(SUBJECT, count);
        it.steps = it.size(10..=300);
        it.run(|_, _| {});
        let is_released = it.chance(0.5);
        it.put(weights.into_iter().filter(|_| is_released));
    }),
    ("a warm-up", |it| {
        it.maybe_load();
        let end = it.part(5..=40);
        it.run(|it, step| {
            if step < end {
                it.keep();
            }
        });
    }),
    ("a bounded cache", |it| {
        it.maybe_load();
        let (room, mut cache) = (it.part(10..=70) as usize, VecDeque::new());
        it.run(|it, _| {
            let oldest = (cache.len() == room).then(|| cache.pop_front());
            it.put(oldest.flatten());
            cache.push_back(it.keep());
        });
    }),
    ("a cache of random keys", |it| {
        it.maybe_load();
        let (keys, mut cache) = (it.part(5..=30), HashMap::new());
        it.run(|it, _| _ = cache.entry(it.pick(1..=keys)).or_insert_with(|| it.keep()));
    }),
    ("epochs", |it| {
        it.maybe_without_temporaries();
        it.maybe_load();
        let (length, mut kept) = (it.part(8..=50), Vec::new());
        it.run(|it, step| {
            kept.push(it.keep());
            if step % length == length - 1 {
                it.put(kept.drain(..));
            }
        });
    }),
    ("random sizes", |it| {
        let (layers, is_replaced) = (it.size(1..=40), it.chance(0.5));
        it.steps = it.size(6..=200);
        let mut held = Vec::new();
        it.run(|it, _| {
            let old = std::mem::take(&mut held);
            for layer in 0..layers {
                let bytes = it.pick(it.unit / 8..=it.unit * 8);
                held.push(it.get(&format!("layer {layer}"), bytes));
            }
            it.put(if is_replaced {
                old
            } else {
                std::mem::take(&mut held)
            });
        });
    }),
    ("a few steps", |it| {
        it.maybe_load();
        it.steps = it.pick(2..=5);
        it.run(|it, _| _ = it.keep());
    }),
    ("a sawtooth", |it| {
        it.maybe_load();
        let (period, mut garbage) = (it.part(3..=20), Vec::new());
        it.run(|it, _| {
            garbage.push(it.keep());
            if garbage.len() as u64 > it.pick(period..=2 * period) {
                let in_use = it.pick(0..=2).min(garbage.len() as u64) as usize;
                it.put(garbage.drain(..garbage.len() - in_use));
            }
        });
    }),
    ("random lifetimes", |it| {
        it.maybe_load();
        let (longest, mut live) = (it.part(2..=20), Vec::new());
        it.run(|it, step| {
            live.push((step + it.pick(1..=longest), it.keep()));
            it.put(
                live.extract_if(.., |(end, _)| *end == step)
                    .map(|(_, block)| block),
            );
        });
    }),
    ("a few large results at the end", |it| {
        it.steps *= it.pick(1..=10);
        it.run(|_, _| {});
        for result in 0..it.pick(1..=5) {
            let bytes = it.unit * it.size(16..=100_000);
            it.get(&format!("result {result}"), bytes);
        }
    }),
    ("an export at the end", |it| {
        it.run(|_, _| {});
        let count = it.part(5..=20);
        let parts = it.load(SUBJECT, count);
        it.put(parts);
    }),
    ("a trifle", |it| {
        it.load("weights", 8 * MIB.div_ceil(it.unit) + 8);
        let bytes = it.size(8..=KIB / 4);
        it.run(|it, _| _ = it.get(SUBJECT, bytes));
    }),
];
