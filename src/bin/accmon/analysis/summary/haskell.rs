//! What GHC's collections and the resident samples add to the answers.

use serde_derive::Serialize;

use super::holdings::{HolderShare, merged};
use crate::analysis::joint::JointPool;
use crate::analysis::process::Process;
use crate::analysis::replay::Amount;
use crate::analysis::resident::parts::Breakdown;
use crate::analysis::resident::survival::AtExit;
use crate::analysis::resident::{Subject, Topic};
use crate::analysis::{Analysis, Recording};

/// The blocks that had finalizers and were still there when GHC shut down.
#[derive(Default, Serialize)]
pub struct LeftToGhc<'a> {
    /// Major collections had found them in use.
    pub kept: Vec<HolderShare<'a>>,
    /// Too few had run to tell.
    pub untested: Vec<HolderShare<'a>>,
    /// Live at exit only because GHC does not run Haskell finalizers then.
    pub never_finalized: Vec<HolderShare<'a>>,
}

#[derive(Serialize)]
pub struct ResidentSummary {
    pub process: u32,
    pub estimated: bool,
    pub peak: Breakdown,
    pub samples: Vec<Breakdown>,
    pub major_gc_times_ns: Vec<u64>,
}

/// An explanation of a process's memory, with names in place of ids.
pub struct SurvivalAccount<'a> {
    pub topic: Topic,
    pub text: String,
    /// Of the holders.
    pub pool: Option<&'a str>,
    pub holders: Vec<HolderShare<'a>>,
    pub parts: Vec<(i64, &'static str)>,
}

pub fn resident((recording, process): (&Recording, &Process)) -> Option<ResidentSummary> {
    Some(ResidentSummary {
        process: recording.outcome.header.process,
        estimated: true,
        peak: process.resident.parts.peak()?,
        samples: process.resident.parts.points(),
        major_gc_times_ns: process.resident.major_gcs().into(),
    })
}

impl Analysis {
    pub(super) fn left_to_ghc(&self, joint: &JointPool) -> LeftToGhc<'_> {
        let mut left = Vec::new();
        for member in &joint.members {
            let process = &self.processes[member.process];
            let own = process.resident.survival.at_exit();
            let own = own.filter(|(id, _)| process.replay.holders[id.index()].pool == member.pool);
            left.extend(own.map(|(id, at_exit)| (member.process, id, at_exit)));
        }
        let shares = |part: fn(&AtExit) -> Amount| {
            merged(
                left.iter()
                    .map(|(process, id, at_exit)| self.share(*process, *id, part(at_exit))),
            )
        };
        LeftToGhc {
            kept: shares(|it| it.kept),
            untested: shares(|it| it.untested),
            never_finalized: shares(|it| it.still_live),
        }
    }

    pub(super) fn accounts(&self) -> Vec<SurvivalAccount<'_>> {
        let mut accounts = Vec::new();
        for (index, process) in self.processes.iter().enumerate() {
            let names = self.names(index);
            for explanation in process.resident.explain(names, &process.replay) {
                let (mut pool, mut holders, mut parts) = (None, Vec::new(), Vec::new());
                for (bytes, subject) in explanation.rows {
                    match subject {
                        Subject::Part(part) => parts.push((bytes, part.title())),
                        Subject::Holder(id) => {
                            pool = Some(names.pool(names.holder(id).pool));
                            holders.push(self.share(index, id, Amount { bytes, blocks: 0 }));
                        }
                    }
                }
                let (topic, text, mut holders) =
                    (explanation.topic, explanation.text, merged(holders));
                for share in &mut holders {
                    share.bytes = share.bytes.min(explanation.most_at_once);
                }
                accounts.push(SurvivalAccount {
                    topic,
                    text,
                    pool,
                    holders,
                    parts,
                });
            }
        }
        accounts
    }
}
