//! One recording's state at two of its marks.

use accmon::internal::model::Event;
use accmon::internal::model::text::Printable;
use anyhow::{Context, Result, anyhow, bail, ensure};

use crate::analysis::arrays::Arrays;
use crate::analysis::findings::counted;
use crate::analysis::replay::Replay;
use crate::commands::inputs::Input;
use crate::read::Outcome;

/// The search for one mark.
struct Search<'a> {
    wanted: &'a str,
    /// Marks called exactly `wanted`, and the state at the first.
    exact: (u64, Option<Replay>),
    /// The same for `wanted` read as NAME#N.
    numbered: (u64, Option<Replay>),
}

impl<'a> Search<'a> {
    fn new(wanted: &'a str) -> Self {
        Self {
            wanted: wanted.trim(),
            exact: (0, None),
            numbered: (0, None),
        }
    }

    fn see(&mut self, name: &str, replay: &Replay) {
        let count = |(seen, state): &mut (u64, Option<Replay>), wanted: Option<u64>| {
            *seen += 1;
            if Some(*seen) == wanted {
                *state = Some(replay.clone());
            }
        };
        if name.trim() == self.wanted {
            count(&mut self.exact, Some(1));
        } else if let Some((stem, number)) = self.wanted.rsplit_once('#')
            && stem.trim() == name.trim()
        {
            count(&mut self.numbered, number.trim().parse().ok());
        }
    }

    fn states(&self) -> impl Iterator<Item = &Replay> {
        self.exact.1.iter().chain(&self.numbered.1)
    }

    fn result(self, known: &[String]) -> Result<Replay> {
        let wanted = Printable(self.wanted);
        match (self.exact, self.numbered) {
            ((1, Some(state)), _) | ((0, _), (_, Some(state))) => Ok(state),
            ((0, _), (0, _)) if known.is_empty() => {
                bail!("the recording has no marks; accmon_mark makes them")
            }
            ((0, _), (0, _)) => bail!(
                "no mark is called \"{wanted}\"; the first are {}",
                known.join(", ")
            ),
            ((0, _), (seen, _)) => bail!(
                "there is no {wanted}: that name has {}",
                counted(seen, "mark")
            ),
            ((seen, _), _) => bail!(
                "{seen} marks are called \"{wanted}\": choose from {wanted}#1 to {wanted}#{seen}"
            ),
        }
    }
}

/// The earlier state and the later. With no mark, they are those at the start and at the end.
pub fn replay_to_marks(
    input: &Input,
    from: Option<&str>,
    to: Option<&str>,
) -> Result<(Outcome, Replay, Replay)> {
    const MOST_LISTED: usize = 10;
    ensure!(
        from.is_none() || from != to,
        "--from and --to name the same mark"
    );
    let mut searches = [from, to].map(|mark| mark.map(Search::new));
    let (mut arrays, mut replay, mut known) = (Arrays::default(), Replay::default(), Vec::new());
    let outcome = input.reader()?.read_all(|names, time, event| {
        let event = arrays.rename(names, time, event);
        replay.apply(time, &event)?;
        match event {
            Event::Mark { name } => {
                (searches.iter_mut().flatten()).for_each(|search| search.see(name, &replay));
                if known.len() < MOST_LISTED && !known.contains(&format!("{name:?}")) {
                    known.push(format!("{name:?}"));
                }
            }
            Event::IdleHolder { holder } if !arrays.needs(holder) => {
                let holds = |state: &Replay| {
                    state
                        .holders
                        .get(holder.index())
                        .is_some_and(|it| it.level.now.blocks > 0)
                };
                if !holds(&replay)
                    && !searches
                        .iter()
                        .flatten()
                        .flat_map(Search::states)
                        .any(holds)
                {
                    replay.forget(holder);
                    names.release_holder(holder);
                }
            }
            _ => {}
        }
        Ok(())
    });
    let outcome = outcome.with_context(|| input.name.clone())?;
    let hint = match outcome.gap {
        Some(_) => "; the marks in the recording's gap are lost",
        None => "",
    };
    let in_file = |error| anyhow!("{}: {error}{hint}", input.name);
    let [from, to] = searches.map(|search| search.map(|search| search.result(&known)).transpose());
    let (from, to) = (from.map_err(in_file)?, to.map_err(in_file)?);
    Ok((outcome, from.unwrap_or_default(), to.unwrap_or(replay)))
}
