//! Putting the names of a run's stacks into its recordings, while the files that ran are still here.

use std::path::Path;

use accmon::internal::model::{Event, TextId};
use anyhow::Result;

use crate::commands::inputs::Input;
use crate::read::{self, Ending, Outcome};

/// `known` is from an analysis of the file, which names each holder and so saves a reading.
pub fn store(path: &Path, known: Option<&Outcome>) -> Result<()> {
    let outcome = match known {
        Some(outcome) => outcome,
        None => &learn(path)?,
    };
    match outcome.names.symbols.to_stored()? {
        Some(names) if outcome.ending != Ending::StillRunning => read::append(path, &names),
        _ => Ok(()),
    }
}

fn learn(path: &Path) -> Result<Outcome> {
    let input = Input::open(path)?;
    input.reader()?.read_all(|names, _, event| {
        match event {
            Event::Holder { stack, .. } if stack != TextId::NONE => {
                names.symbols.learn(names.text(stack));
            }
            Event::IdleHolder { holder } => names.release_holder(holder),
            Event::IdlePool { pool } => names.release_pool(pool),
            _ => {}
        }
        Ok(())
    })
}
