//! What would give better names.

use accmon::internal::model::stack_text::Shortfall;

use super::frame::GHCS_RUNTIME;
use super::{Frame, LEFT_OUT, Language, Stack};

/// To follow "No allocation was reported".
pub const NOTHING_REPORTED: &str = "To follow the C heap of a program as it is, use `accmon run \
    --heap`; for CUDA, `accmon run --cuda`; in an Accelerate project, `accmon init` first.";

/// The same, if the C heap was followed.
pub const NOTHING_IN_THE_HEAP: &str = "The C heap was followed, and the program took little or \
    nothing from it. For a device's memory, add --cuda.";

const LOST: &str = "Some frames have no names, because a file has been rebuilt or removed since the \
    run. `accmon run` stores the names in the recording.";
const TOO_MANY: &str = "Some blocks have no frames, because there were too many distinct stacks. \
    Sampling (--heap) meets fewer.";
const UNKNOWN_RUNTIME: &str = "Some stacks have only their C frames: the caller has no unwinding \
    table, and is not Haskell code on a GHC runtime that this version recognises.";
const MOVING: &str = "Some safe foreign calls show only their nearest Haskell frame, since the \
    collector could have moved the rest. Use an executable that is not stripped.";
const STRIPPED: &str = "The Haskell frames have no names. Use an executable that is not stripped \
    (cabal: --disable-executable-stripping), built with -g.";
const HASKELL_LINES: &str = "For lines, and for functions that are not exported, build with -g \
    (cabal: --enable-debug-info). For inlined ones too, use -prof -fprof-auto.";
const INLINED: &str = "Functions that were inlined into main have lost their names. To see them, \
    build with -prof -fprof-auto (cabal: --enable-profiling --profiling-detail=all-functions).";
const LAZINESS: &str = "A stack shows who forced a lazy value. To see who defined it, build with \
    -prof -fprof-auto (cabal: --enable-profiling --profiling-detail=all-functions).";
const C_LINES: &str = "For files and lines, compile with -g and do not strip.";

/// Sentences for the stacks that a report leads with, each once.
pub fn advice<'a>(stacks: impl IntoIterator<Item = &'a Stack>) -> Vec<&'static str> {
    let mut sentences = Vec::new();
    for sentence in stacks.into_iter().filter_map(advice_on) {
        if !sentences.contains(&sentence) {
            sentences.push(sentence);
        }
    }
    sentences
}

fn advice_on(stack: &Stack) -> Option<&'static str> {
    let lead = stack.lead()?;
    let is_haskell = |frame: &&Frame| frame.language == Language::Haskell;
    let mut haskell = stack.frames.iter().filter(is_haskell).peekable();
    match stack.shortfall {
        _ if stack.has_lost_image => Some(LOST),
        _ if stack.frames == [LEFT_OUT] => Some(TOO_MANY),
        Some(Shortfall::UnknownRuntime) => Some(UNKNOWN_RUNTIME),
        Some(Shortfall::MovingStack) => Some(MOVING),
        _ if stack.is_profiled || stack.label() == Some(GHCS_RUNTIME) => None,
        _ if haskell.peek().is_none() => (lead.is_users && lead.line.is_none()).then_some(C_LINES),
        _ if !haskell.any(Frame::is_named) => Some(STRIPPED),
        _ if lead.is_main() => Some(INLINED),
        _ if lead.line.is_none() => Some(HASKELL_LINES),
        _ => Some(LAZINESS),
    }
}
