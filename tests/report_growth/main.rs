//! The growth finding on a seeded corpus of simulated programs. `--nocapture` prints the scores.
//!
//! `CORPUS_SEEDS=FIRST..END` chooses other seeds, and `CORPUS_KEEP=DIR` saves what was misjudged.

#[path = "../command_support/mod.rs"]
mod command_support;
mod held_out;
mod program;
mod shapes;
#[path = "../support/mod.rs"]
mod support;

use std::ops::Range;

use command_support::Folder;
use program::{Program, SUBJECT};
use serde_json::Value;

type Shape = (&'static str, fn(&mut Program));

fn seeds() -> Range<u64> {
    std::env::var("CORPUS_SEEDS").map_or(0..20, |range| {
        let (first, end) = range.split_once("..").unwrap();
        first.parse().unwrap()..end.parse().unwrap()
    })
}

/// A leak must be named, by its label if it has one of its own, and nothing else may be.
fn is_right(report: &Value, leaks: bool, has_own_label: bool) -> bool {
    let pools = report["pools"].as_array().unwrap();
    let named = pools
        .iter()
        .flat_map(|pool| pool["growth"].as_array().unwrap());
    let named: Vec<_> = named
        .map(|growth| growth["label"].as_str().unwrap())
        .collect();
    let grows = pools.iter().any(|pool| pool["grows"] == true);
    match (leaks, has_own_label) {
        (true, true) => named == [SUBJECT],
        (true, false) => grows && named.iter().all(|&label| label == "(unlabelled)"),
        (false, _) => !grows && named.is_empty(),
    }
}

fn assert_mostly_right(shapes: &[Shape], leaks: bool) {
    let (mut right, mut all, mut scores) = (0, 0, String::new());
    for (name, shape) in shapes {
        let mut wrong = Vec::new();
        for seed in seeds() {
            let mut program =
                Program::new(seed << 32 | u64::from(crc32fast::hash(name.as_bytes())));
            shape(&mut program);
            let has_own_label = program.is_labelled && !name.contains("new label");
            let file = program.finish();
            if !is_right(&Folder::holding(&file).report(), leaks, has_own_label) {
                wrong.push(seed);
                if let Ok(folder) = std::env::var("CORPUS_KEEP") {
                    std::fs::write(format!("{folder}/{name} {seed}.rec"), file).unwrap();
                }
            }
        }
        let count = seeds().count();
        (right, all) = (right + count - wrong.len(), all + count);
        scores += &format!(
            "{:4} of {count}  {name}, wrong for {wrong:?}\n",
            count - wrong.len()
        );
    }
    println!("{scores}{right:4} of {all}");
    assert!(right * 100 >= all * 95);
}

#[test]
fn leaks_are_named() {
    assert_mostly_right(shapes::LEAKS, true);
}

#[test]
fn healthy_programs_are_left_alone() {
    assert_mostly_right(shapes::HEALTHY, false);
}

#[test]
fn held_out_leaks_are_named() {
    assert_mostly_right(held_out::LEAKS, true);
}

#[test]
fn held_out_healthy_programs_are_left_alone() {
    assert_mostly_right(held_out::HEALTHY, false);
}
