//! Bad frees and double allocations, by name.

use accmon::internal::model::text::Printable;
use accmon::internal::views::text::number::{Elapsed, Grouped, Size};

use super::{Findings, Kind, counted, owner};
use crate::analysis::misuse::{Mistake, Misuse, MisusedBlock};
use crate::analysis::replay::saturated;
use crate::analysis::summary::Summary;

fn block(block: &Option<MisusedBlock>) -> String {
    block.as_ref().map_or("a block".into(), |block| {
        format!(
            "{} ({})",
            owner(&block.label, block.site()),
            Size(saturated(block.bytes))
        )
    })
}

fn describe(misuse: &Misuse) -> String {
    let pool = misuse
        .pool
        .as_deref()
        .map_or("an unknown pool".into(), |pool| Printable(pool).to_string());
    let (old, address) = (block(&misuse.block), &misuse.address);
    let what = match misuse.kind {
        Mistake::Overwritten => format!(
            "{old} in {pool} was overwritten by {} at {address}, with no free between",
            block(&misuse.new_block)
        ),
        Mistake::FreedInAnotherPool => {
            let home = Printable(misuse.block.as_ref().map_or("", |block| &block.pool));
            format!("{old} was allocated in {home} and freed in {pool}, at {address}")
        }
        Mistake::FreedByInnerPointer => format!(
            "{old} in {pool} was freed by a pointer {} inside it, {address}",
            counted(misuse.offset, "byte")
        ),
        Mistake::FreedTwice => format!("{old} in {pool} was freed twice, at {address}"),
        Mistake::FreedAfterEviction => {
            format!("{old} in {pool} was freed after its eviction, at {address}")
        }
        Mistake::NeverAllocated => {
            format!("{address} was freed in {pool}, where no block is known to have been")
        }
    };
    match misuse.count {
        1 => format!("{what}, after {}.", Elapsed(misuse.time_ns)),
        count => format!(
            "{what}, after {} (the first of {}).",
            Elapsed(misuse.time_ns),
            Grouped(saturated(count))
        ),
    }
}

impl Findings {
    pub(super) fn mistakes(&mut self, summary: &Summary) {
        let shown = summary.misuses.len().min(self.most_rows.max(3));
        for misuse in &summary.misuses[..shown] {
            self.say(Kind::Misuse, describe(misuse))
                .at(misuse.time_ns)
                .pool = match &misuse.block {
                Some(block) => Some(block.pool.clone()),
                None => misuse.pool.clone(),
            };
        }
        if let more @ 1.. = summary.misuses.len() - shown {
            self.say(
                Kind::Misuse,
                format!(
                    "The JSON report names {}.",
                    counted(more, "more such mistake")
                ),
            );
        }
        for (kind, count) in summary
            .snapshot
            .anomalies
            .iter()
            .filter(|&(_, count)| count != 0)
        {
            self.say(
                Kind::Anomaly,
                format!("{}: {} ({}).", kind.name(), Grouped(count), kind.meaning()),
            );
        }
    }
}
