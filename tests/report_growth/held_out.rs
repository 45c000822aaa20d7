//! Shapes that the method was not tuned on. Which of them leak is model-labelled.

use std::collections::VecDeque;

use crate::Shape;
use crate::program::SUBJECT;

pub const LEAKS: &[Shape] = &[
    ("a queue with a slow consumer", |it| {
        it.maybe_load();
        let (served, mut queue) = (it.pick(30..=80) as f64 / 100.0, VecDeque::new());
        it.run(|it, _| {
            queue.push_back(it.keep());
            if it.chance(served) {
                it.put(queue.pop_front());
            }
        });
    }),
    ("an error path", |it| {
        it.maybe_load();
        let failures = it.pick(20..=50) as f64 / it.steps as f64;
        it.run(|it, _| {
            let block = it.keep();
            if !it.chance(failures) {
                it.put([block]);
            }
        });
    }),
    ("ever faster", |it| {
        it.maybe_without_temporaries();
        it.run(|it, step| _ = it.get(SUBJECT, it.unit / 16 * (step + 1)));
    }),
    ("only while evaluating", |it| {
        it.maybe_load();
        let period = it.steps / it.pick(5..=10);
        it.run(|it, step| {
            if step % period >= period * 3 / 4 {
                it.keep();
            }
        });
    }),
    ("a history that is copied each step", |it| {
        it.maybe_load();
        let mut history = None;
        it.run(|it, step| {
            let old = history.replace(it.get(SUBJECT, it.unit / 2 * (step + 1)));
            it.put(old);
        });
    }),
];

pub const HEALTHY: &[Shape] = &[
    ("a ring of random sizes", |it| {
        it.maybe_load();
        let (room, mut ring) = (it.part(2..=25) as usize, VecDeque::new());
        it.run(|it, _| {
            let bytes = it.size(it.unit / 8..=it.unit * 8);
            ring.push_back(it.get(SUBJECT, bytes));
            let oldest = (ring.len() > room).then(|| ring.pop_front());
            it.put(oldest.flatten());
        });
    }),
    ("a workspace as large as the largest batch", |it| {
        it.maybe_load();
        let (mut largest, mut workspace) = (0, None);
        it.run(|it, _| {
            let bytes = it.pick(it.unit..=it.unit * 32);
            if bytes > largest {
                it.put(workspace.take());
                (largest, workspace) = (bytes, Some(it.get(SUBJECT, bytes)));
            }
        });
    }),
    ("a second model, loaded later", |it| {
        let (count, when) = (it.size(20..=300), it.part(20..=80));
        it.load("weights", count);
        it.run(|it, step| {
            if step == when {
                it.load(SUBJECT, count);
            }
        });
    }),
    ("load that comes in waves", |it| {
        it.maybe_load();
        let (period, height, mut sessions) =
            (it.part(10..=35) as f64, it.pick(5..=40) as f64, Vec::new());
        it.run(|it, step| {
            let wanted =
                (height * (1.0 - (step as f64 / period * std::f64::consts::TAU).cos())) as usize;
            it.put(sessions.drain(wanted.min(sessions.len())..));
            sessions.resize_with(wanted, || it.keep());
        });
    }),
    ("sessions that open and close", |it| {
        it.maybe_load();
        let mut sessions = vec![None; it.part(2..=15) as usize];
        it.run(|it, _| {
            let session = it.pick(1..=sessions.len() as u64) as usize - 1;
            match sessions[session].take() {
                Some(block) => it.put([block]),
                None => sessions[session] = Some(it.keep()),
            }
        });
    }),
];
