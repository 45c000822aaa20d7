//! What waited for GHC's collector, and where resident memory went.

use accmon::internal::model::PoolSnapshot;
use accmon::internal::views::text::number::Size;

use super::{Findings, Kind, Row, amount, subject};
use crate::analysis::resident::Topic;
use crate::analysis::summary::{PoolAnswers, Summary, SurvivalAccount, total};

impl Findings {
    pub(super) fn accounts(&mut self, summary: &Summary) {
        for SurvivalAccount {
            topic,
            text,
            pool,
            holders,
            parts,
        } in &summary.accounts
        {
            let kind = if *topic == Topic::Resident {
                Kind::Resident
            } else {
                Kind::Finalizers
            };
            match summary
                .snapshot
                .pools
                .iter()
                .find(|it| Some(it.name) == *pool)
            {
                Some(pool) => {
                    _ = self.name(kind, pool, text.clone(), holders, |share| {
                        (share.bytes, share.owner, String::new())
                    })
                }
                None => {
                    let row = |&(bytes, name): &(i64, &str)| Row {
                        amount: Size(bytes).to_string(),
                        name: name.into(),
                        label: None,
                    };
                    self.say(kind, text.clone()).rows = parts.iter().map(row).collect();
                }
            }
        }
    }

    pub(super) fn left_to_ghc(&mut self, pool: &PoolSnapshot, answers: &PoolAnswers) {
        let (name, left) = (subject(pool), &answers.left_to_ghc);
        if !left.never_finalized.is_empty() {
            let bytes = amount(pool, total(&left.never_finalized));
            let text = format!(
                "Of that, {bytes} in {name} has Haskell finalizers, which GHC does not run at exit."
            );
            self.say(Kind::AtExit, text).about(pool.name);
        }
        if !left.kept.is_empty() {
            let text = format!(
                "{name} had {} that the program kept until GHC shut down",
                amount(pool, total(&left.kept))
            );
            self.holders(Kind::AtExit, pool, text, &left.kept);
        }
    }
}
