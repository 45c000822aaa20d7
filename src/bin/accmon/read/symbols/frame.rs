//! Named frames, and which of a stack's frames a report leads with.

use accmon::internal::model::stack_text::Shortfall;
use serde_derive::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Language {
    /// Or anything else that calls as C does.
    C,
    Haskell,
}

/// Whose code a frame is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Author {
    Monitor,
    /// The C and C++ libraries, allocation wrappers, GHC's runtime and its basic packages.
    System,
    Library,
    User,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Frame {
    pub function: Option<&'static str>,
    pub file: Option<&'static str>,
    pub line: Option<u32>,
    #[serde(skip)]
    pub language: Language,
    #[serde(skip)]
    pub is_users: bool,
    #[serde(skip)]
    pub(super) author: Author,
    #[serde(skip)]
    pub(super) name: &'static str,
}

impl Frame {
    /// The function or, if that is unknown, a line or an address such as `libz.so.1+0x1a2b`.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// Every stack has it, and whatever is called only once is inlined into it.
    pub(super) fn is_main(&self) -> bool {
        let name = self.name.trim_end_matches(['.', '\\']);
        name == "main" || name.ends_with(".main")
    }

    pub(super) fn is_named(&self) -> bool {
        self.function.is_some() || self.file.is_some()
    }
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Stack {
    /// Innermost first.
    pub frames: Vec<Frame>,
    lead: Option<usize>,
    label: Option<&'static str>,
    pub(super) shortfall: Option<Shortfall>,
    /// Its Haskell frames are cost centres.
    pub(super) is_profiled: bool,
    /// A file that it refers to is gone or rebuilt, and its names were not stored.
    pub(super) has_lost_image: bool,
}

impl Stack {
    pub(super) fn of(frames: Vec<Frame>) -> Self {
        let rank = |frame: &Frame| match (frame.is_named(), frame.author, frame.language) {
            (true, Author::User, Language::Haskell) => 0,
            (true, Author::Library, Language::Haskell) => 1,
            (true, Author::User, Language::C) => 2,
            (true, Author::Library, Language::C) => 3,
            (false, Author::User | Author::Library, _) => 4,
            (_, Author::System | Author::Monitor, _) => 5,
        };
        let lead = (0..frames.len()).min_by_key(|&index| rank(&frames[index]));
        Self {
            lead,
            label: lead.map(|lead| match frames[lead].language {
                Language::C if frames.iter().any(is_ghcs_own) => GHCS_RUNTIME,
                _ => label_of(&frames[lead], &frames[lead + 1..]),
            }),
            frames,
            ..Self::default()
        }
    }

    /// The innermost frame of the user's own or, failing that, the nearest thing to one.
    pub fn lead(&self) -> Option<&Frame> {
        self.frames.get(self.lead?)
    }

    /// What to call a block that has this stack and no label.
    pub fn label(&self) -> Option<&'static str> {
        self.label
    }
}

pub(super) const GHCS_RUNTIME: &str = "GHC's runtime";

fn is_ghcs_own(frame: &Frame) -> bool {
    frame.name.starts_with("stg") && frame.name.ends_with("llocBytes")
        || frame.name == "hs_init_ghc"
}

/// With the nearest callers of the user's own, since a helper that many share says little.
fn label_of(lead: &Frame, outer: &[Frame]) -> &'static str {
    const MOST_CALLERS: usize = 2;
    let mut names = vec![lead.name];
    for frame in outer {
        let is_like_lead = frame.is_users && frame.language == lead.language;
        let is_named = |it: &&str| is_within(it, frame.name);
        if is_like_lead
            && frame.function.is_some()
            && !frame.is_main()
            && !names.iter().any(is_named)
        {
            names.push(frame.name);
        }
    }
    match &names[1..names.len().min(1 + MOST_CALLERS)] {
        [] => lead.name,
        callers => format!("{} (from {})", lead.name, callers.join(", ")).leak(),
    }
}

/// Whether `name` is `outer`, or a cost centre inside it.
fn is_within(name: &str, outer: &str) -> bool {
    (name.strip_prefix(outer)).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}
