//! The JSON report: the runtime's own snapshot, with the answers added.

use std::io::Write;

use accmon::internal::model::{
    Anomalies, Counters, DeviceMemory, Gauge, KernelStats, PoolSnapshot, Unavailable, device_memory,
};
use serde_derive::Serialize;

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

/// The snapshot's keys come first, in its order.
#[derive(Serialize)]
struct Report<'a> {
    format: u32,
    counters: Counters,
    pools: Vec<PoolReport<'a>>,
    anomalies: Anomalies,
    devices: Vec<DeviceMemory<'a>>,
    kernels: &'a [KernelStats<'a>],
    gauges: &'a [Gauge<'a>],
    unavailable: &'a [Unavailable<'a>],
    #[serde(flatten)]
    summary: &'a Summary<'a>,
    findings: Vec<Finding>,
}

pub fn write(out: &mut dyn Write, summary: &Summary) -> anyhow::Result<()> {
    let snapshot = &summary.snapshot;
    let pools = snapshot.pools.iter().zip(&summary.answers);
    let report = Report {
        format: 1,
        counters: snapshot.counters,
        pools: pools
            .map(|(totals, answers)| PoolReport { totals, answers })
            .collect(),
        anomalies: snapshot.anomalies,
        devices: device_memory(&snapshot.pools).collect(),
        kernels: &snapshot.kernels,
        gauges: &snapshot.gauges,
        unavailable: &snapshot.unavailable,
        summary,
        findings: findings(summary, MOST_CULPRITS),
    };
    write_pretty(out, &report)
}

pub fn write_pretty(out: &mut dyn Write, value: &impl serde::Serialize) -> anyhow::Result<()> {
    // As an I/O error, a reader that has left is recognised.
    serde_json::to_writer_pretty(&mut *out, value).map_err(std::io::Error::from)?;
    Ok(writeln!(out)?)
}
