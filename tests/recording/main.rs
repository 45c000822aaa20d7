//! The recording: it replays to what the ledger said, and no file confuses its reader.

#[path = "../command_support/mod.rs"]
mod command_support;
mod damage;
mod gap;
mod hosts;
mod limit;
#[path = "../command_support/records.rs"]
mod records;
mod replay;
mod script;
#[path = "../support/mod.rs"]
mod support;

use serde_json::Value;

/// The report may have more keys than the snapshot, and nothing else may differ.
#[track_caller]
fn assert_extends(report: &Value, snapshot: &Value, place: &str) {
    match (report, snapshot) {
        (Value::Object(_), Value::Object(fields)) => {
            for (key, value) in fields {
                assert_extends(&report[key], value, &format!("{place}.{key}"));
            }
        }
        (Value::Array(ours), Value::Array(theirs)) if ours.len() == theirs.len() => {
            for (index, value) in theirs.iter().enumerate() {
                assert_extends(&ours[index], value, &format!("{place}[{index}]"));
            }
        }
        _ => assert_eq!(report, snapshot, "at {place}"),
    }
}
