//! Putting the names of a run's stacks into its recordings, while the files that ran are still here.

use std::path::Path;

use accmon::internal::model::{Event, TextId};
use anyhow::Result;

use crate::commands::inputs::Input;
use crate::read::{self, Ending};

pub fn store(path: &Path) -> Result<()> {
    let input = Input::open(path)?;
    let outcome = input.reader()?.read_all(|names, _, event| {
        match event {
            Event::Holder { stack, .. } if stack != TextId::NONE => {
                names.symbols.learn(names.text(stack));
            }
            Event::IdleHolder { holder } => names.release_holder(holder),
            Event::IdlePool { pool } => names.release_pool(pool),
            _ => {}
        }
        Ok(())
    })?;
    match outcome.names.symbols.to_stored()? {
        Some(names) if outcome.ending != Ending::StillRunning => read::append(path, &names),
        _ => Ok(()),
    }
}
