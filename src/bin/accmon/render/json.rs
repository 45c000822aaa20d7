//! The JSON report: the runtime's own snapshot, with the answers added.

use std::io::Write;

use accmon::internal::model::{PoolSnapshot, Snapshot, device_memory};
use serde_derive::Serialize;
use serde_json::{Map, Value, json};

use super::text::MOST_CULPRITS;
use crate::analysis::findings::{Finding, findings};
use crate::analysis::summary::{PoolAnswers, Summary};

#[derive(Serialize)]
struct PoolReport<'a> {
    #[serde(flatten)]
    totals: &'a PoolSnapshot<'a>,
    #[serde(flatten)]
    answers: &'a PoolAnswers<'a>,
}

#[derive(Serialize)]
struct Report<'a> {
    /// But for its pools.
    #[serde(flatten)]
    snapshot: Map<String, Value>,
    pools: Vec<PoolReport<'a>>,
    #[serde(flatten)]
    summary: &'a Summary<'a>,
    findings: Vec<Finding>,
}

pub fn write(out: &mut dyn Write, summary: &Summary) -> anyhow::Result<()> {
    let Snapshot {
        pools,
        kernels,
        gauges,
        unavailable,
        ..
    } = &summary.snapshot;
    // Pools can be large, so they are not passed through a `Value`.
    let mut snapshot: Map<_, _> = serde_json::from_value(json!(Snapshot {
        pools: Vec::new(),
        kernels: kernels.clone(),
        gauges: gauges.clone(),
        unavailable: unavailable.clone(),
        ..summary.snapshot
    }))?;
    snapshot.remove("pools");
    snapshot.insert(
        "devices".into(),
        json!(Vec::from_iter(device_memory(pools))),
    );
    let pools = pools.iter().zip(&summary.answers);
    let report = Report {
        snapshot,
        pools: pools
            .map(|(totals, answers)| PoolReport { totals, answers })
            .collect(),
        summary,
        findings: findings(summary, MOST_CULPRITS),
    };
    serde_json::to_writer_pretty(&mut *out, &report).map_err(std::io::Error::from)?;
    Ok(writeln!(out)?)
}
