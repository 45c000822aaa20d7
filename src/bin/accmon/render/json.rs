//! The JSON report: the runtime's own snapshot, with the answers added.

use std::io::Write;

use serde_json::{Value, json};

use super::text::MOST_CULPRITS;
use crate::analysis::findings::findings;
use crate::analysis::summary::Summary;

pub fn write(out: &mut dyn Write, summary: &Summary) -> anyhow::Result<()> {
    let mut report = json!(summary.snapshot);
    for (index, answers) in summary.answers.iter().enumerate() {
        extend(&mut report["pools"][index], json!(answers));
    }
    extend(&mut report, json!(summary));
    report["findings"] = json!(findings(summary, MOST_CULPRITS));
    Ok(writeln!(out, "{report:#}")?)
}

fn extend(object: &mut Value, more: Value) {
    if let (Value::Object(object), Value::Object(more)) = (object, more) {
        object.extend(more);
    }
}
