//! How finely each pool's history is kept, and which pools have a chart at once.

use std::cmp::Reverse;

use accmon::internal::model::{PoolId, PoolRole};
use rustc_hash::{FxHashMap, FxHashSet};

use super::catalogue::Catalogue;
use super::history::Allowance;
use super::pool_chart::{PoolFacts, PoolSketch};
use crate::analysis::Analysis;
use crate::analysis::findings::{Finding, prominence};
use crate::analysis::summary::Summary;

/// Of each problem, this many get a layer however small they are.
const FEATURED_CULPRITS: usize = 2;
/// Besides the pools that have a problem or a finding.
const MOST_CHARTS: usize = 24;
/// The pools with fewest changes keep them all, while these last.
const UNTHINNED_POINTS: u64 = 120_000;
const MOST_UNTHINNED_POINTS: u64 = 30_000;
/// Divided among the thinned pools that have a chart, and again among the others.
const ALL_SHARES: u64 = 4000;
const MOST_SHARES: u64 = 1500;
const LEAST_CHARTED_SHARES: u64 = 50;
/// Of the holders that are not followed, in all pools together.
const ALL_SAMPLES: f64 = 400_000.0;

/// One pool of one file.
pub struct PlannedShare<'a> {
    pub file: usize,
    pub pool: PoolId,
    name: &'a str,
    changes: u64,
    is_charted: bool,
    /// `None` if it keeps every point.
    shares: Option<u64>,
}

/// What the report says of the pools of one name.
#[derive(Default)]
struct Said<'a> {
    peak_time: u64,
    peak_bytes: i64,
    has_problem: bool,
    is_estimate: bool,
    first_finding: Option<usize>,
    times: Vec<u64>,
    /// The labels that its problems lead with.
    culprits: Vec<&'a str>,
}

pub struct Plan<'a> {
    analysis: &'a Analysis,
    /// In the order of their charts.
    pub pools: Vec<PlannedShare<'a>>,
    said: FxHashMap<&'a str, Said<'a>>,
    times: FxHashSet<u64>,
    samples_per_change: f64,
}

fn said_in<'a>(summary: &Summary<'a>, findings: &'a [Finding]) -> FxHashMap<&'a str, Said<'a>> {
    let mut all = FxHashMap::default();
    for (pool, answers) in summary.snapshot.pools.iter().zip(&summary.answers) {
        let said = Said {
            peak_time: answers.peak_time_ns.unwrap_or(0),
            peak_bytes: answers.highest_bytes(pool),
            // Only the first few such pools get a finding in words.
            has_problem: answers.out_of_memory.is_some()
                || answers.grows
                || !answers.thrash.is_empty(),
            is_estimate: pool.is_estimated,
            times: answers.out_of_memory.iter().map(|it| it.time_ns).collect(),
            ..Said::default()
        };
        all.insert(pool.name, said);
    }
    for (rank, finding) in findings.iter().enumerate() {
        let Some(said) = (finding.pool.as_deref()).and_then(|pool| all.get_mut(pool)) else {
            continue;
        };
        said.times.extend(finding.time_ns);
        said.first_finding.get_or_insert(rank);
        if finding.kind.is_problem() {
            let labels = finding.rows.iter().filter_map(|row| row.label.as_deref());
            said.culprits.extend(labels.take(FEATURED_CULPRITS));
            said.has_problem = true;
        }
    }
    all
}

fn thin(pools: &mut [PlannedShare]) {
    let mut by_changes: Vec<_> = pools.iter_mut().collect();
    by_changes.sort_by_key(|pool| pool.changes);
    let mut points = 0;
    by_changes.retain(|pool| {
        points += pool.changes;
        points > UNTHINNED_POINTS || pool.changes > MOST_UNTHINNED_POINTS
    });
    let charted = by_changes.iter().filter(|pool| pool.is_charted).count();
    let uncharted = by_changes.len() - charted;
    for pool in by_changes {
        pool.shares = Some(match pool.is_charted {
            true => (ALL_SHARES / charted as u64).clamp(LEAST_CHARTED_SHARES, MOST_SHARES),
            false => (ALL_SHARES / uncharted as u64).clamp(1, MOST_SHARES),
        });
    }
}

impl<'a> Plan<'a> {
    pub fn new(analysis: &'a Analysis, summary: &Summary<'a>, findings: &'a [Finding]) -> Self {
        let said = said_in(summary, findings);
        let mut names: Vec<_> = said.keys().copied().collect();
        names.sort_by_key(|name| (Reverse(said[name].peak_bytes), *name));
        let largest: FxHashSet<_> = names.into_iter().take(MOST_CHARTS).collect();
        let mut pools = Vec::new();
        for (file, (recording, process)) in analysis.each().enumerate() {
            for (index, totals) in process.replay.pools.iter().enumerate() {
                let pool = PoolId::at(index);
                let name = recording.outcome.names.pool(pool);
                pools.extend(said.get(name).filter(|_| totals.is_defined).map(|said| {
                    PlannedShare {
                        file,
                        pool,
                        name,
                        changes: totals.changes,
                        is_charted: said.has_problem
                            || said.first_finding.is_some()
                            || largest.contains(name),
                        shares: None,
                    }
                }));
            }
        }
        pools.sort_by_key(|&PlannedShare { name, file, .. }| {
            let said = &said[name];
            let problem = said.first_finding.filter(|_| said.has_problem);
            let urgency = (!said.has_problem, problem.unwrap_or(usize::MAX));
            (
                urgency,
                prominence(name),
                Reverse(said.peak_bytes),
                name,
                file,
            )
        });
        thin(&mut pools);
        let changes: u64 = pools.iter().map(|pool| pool.changes).sum();
        Self {
            analysis,
            pools,
            times: said
                .values()
                .flat_map(|said| &said.times)
                .copied()
                .collect(),
            said,
            samples_per_change: ALL_SAMPLES / changes.max(1) as f64,
        }
    }

    /// Whether a finding is about this time.
    pub fn speaks_of(&self, joint_time: u64) -> bool {
        self.times.contains(&joint_time)
    }

    pub fn culprits_in(&self, pool: &str) -> &[&str] {
        &self.said[pool].culprits
    }

    pub fn sketches(&self, file: usize, catalogue: &mut Catalogue) -> Vec<(PoolId, PoolSketch)> {
        let process = &self.analysis.processes[file];
        let sketch = |share: &PlannedShare| {
            let (said, totals) = (
                &self.said[share.name],
                &process.replay.pools[share.pool.index()],
            );
            let facts = PoolFacts {
                name: catalogue.text(share.name),
                file,
                is_device: PoolRole::of(share.name) == PoolRole::Device,
                is_estimate: said.is_estimate,
                is_charted: share.is_charted,
                joint_peak_time: said.peak_time,
                joint_peak_bytes: said.peak_bytes,
            };
            let allowance = Allowance {
                changes: share.changes,
                duration_ns: process.end_ns,
                highest: totals.level.highest,
                shares: share.shares.unwrap_or(share.changes).max(1),
                samples_per_change: self.samples_per_change,
            };
            let times = said.times.iter().chain([&said.peak_time]);
            let times: Vec<_> =
                (times.filter_map(|time| time.checked_sub(process.offset_ns))).collect();
            (
                share.pool,
                PoolSketch::new(facts, totals, allowance, &times),
            )
        };
        let own = self.pools.iter().filter(|share| share.file == file);
        own.map(sketch).collect()
    }
}
