//! The cost-centre stack of a program that was built with `-prof`.

use crate::sources::stacks::checked::KnownPages;
use crate::sources::stacks::has_room;
use crate::sources::stacks::steps::{self, Steps, UnwindStep};

// In a `CostCentreStack`.
const CENTRE: usize = 8;
const PREVIOUS: usize = 16;
// In a `CostCentre`.
const LABEL: usize = 8;
const MODULE: usize = 16;
const SPAN: usize = 24;

const DEEPEST: usize = 4096;
const LONGEST_TEXT: usize = 400;

/// Adds the innermost centres. `None`, with nothing added, unless they lead to `MAIN`.
pub fn walk(stack: usize, pages: &KnownPages, steps: &mut Steps) -> Option<()> {
    let previous = |&stack: &usize| pages.word(stack, PREVIOUS).filter(|&it| it != 0);
    let stacks = std::iter::successors(Some(stack), previous).take(DEEPEST);
    let root = pages.word(stacks.clone().last()?, CENTRE)?;
    let is_rooted = pages.text(pages.word(root, LABEL)?).eq(*b"MAIN");
    is_rooted.then(|| {
        let centres = stacks.filter_map(|stack| pages.word(stack, CENTRE));
        (centres.take(steps::CENTRES)).for_each(|centre| steps.push(UnwindStep::Centre(centre)));
    })
}

/// `Module.label`, and the source span.
pub fn describe_centre(centre: usize, pages: &KnownPages) -> Option<(String, String)> {
    has_room().then_some(())?;
    let text = |field| {
        let bytes = pages.text(pages.word(centre, field)?).take(LONGEST_TEXT);
        Some(String::from_utf8_lossy(&bytes.collect::<Vec<_>>()).replace('\n', "?"))
    };
    let name = format!("{}.{}", text(MODULE)?, text(LABEL)?);
    Some((name.replace(' ', "_"), text(SPAN)?))
}
