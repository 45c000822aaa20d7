//! Fails each call that the library makes to a driver, one at a time.

use serde_json::Value;

use crate::rig::{Rig, losses};
use crate::support::run_with_snapshot;

const PIECES_OF_WORK: u64 = 4;
/// Polls repeat for as long as the work takes, so a function's later calls add nothing.
const MOST_CALLS: u64 = 12;

/// If one of these fails, the events either cannot be destroyed or are taken to be gone.
const MAY_LEAK: [&str; 4] = ["estroy", "cuCtxGetId", "CaptureMode", "Device"];

fn fail(rig: Rig, function: &str, nth: u64) -> Value {
    let (finished, snapshot) =
        run_with_snapshot(rig.case("fail_one_call").args([function, &nth.to_string()]));
    let line = finished.stdout.lines().find(|line| line.starts_with('{'));
    let outcome: Value = serde_json::from_str(line.unwrap()).unwrap();
    let number = |key: &str| outcome[key].as_u64().unwrap();
    let rows = snapshot["kernels"].as_array().unwrap().iter();
    let shown: u64 = rows.map(|row| row["count"].as_u64().unwrap()).sum();
    let place = format!("call {nth} of {function}: {outcome}");
    assert_eq!(shown, number("good"), "{place}");
    assert_eq!(
        losses(&snapshot),
        [PIECES_OF_WORK - shown - number("refused"), 0],
        "{place}"
    );
    if !MAY_LEAK.iter().any(|part| function.contains(part)) {
        assert_eq!(number("leaked"), 0, "{place}");
    }
    outcome
}

pub fn sweep(rig: Rig) {
    let clean = fail(rig, "", 0);
    assert_eq!(clean["good"], PIECES_OF_WORK);
    let mut fired = 0;
    for (function, calls) in clean["calls"].as_object().unwrap() {
        for nth in 1..=calls.as_u64().unwrap().min(MOST_CALLS) {
            fired += fail(rig, function, nth)["fired"].as_u64().unwrap();
        }
    }
    assert!(fired > 30, "only {fired} failures were injected");
}
