//! The text of a stack: one entry a line, innermost frame first.
//!
//! It holds addresses and not names, which the command finds later. It needs no other record, so it
//! means the same after a fork, in a file that has lost its middle, and in a live view.

use std::fmt;

/// Why a stack has less than its caller would hope for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Shortfall {
    /// Frames are left out here: there are too many, or they cannot be read just now.
    Depth,
    /// The caller has no unwinding table, and is not Haskell code on a runtime that we know.
    UnknownRuntime,
    /// A safe call on the threaded runtime, whose collector's lock was not found or not had.
    MovingStack,
}

impl Shortfall {
    pub const ALL: [Self; 3] = [Self::Depth, Self::UnknownRuntime, Self::MovingStack];

    fn word(self) -> &'static str {
        match self {
            Self::Depth => "depth",
            Self::UnknownRuntime => "runtime",
            Self::MovingStack => "moving",
        }
    }
}

/// An address in an image's file. `image` counts the stack's own `Image` entries, from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CodePlace {
    pub image: usize,
    pub offset: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StackEntry<'a> {
    /// `identity` is the build id in hex or, without one, what [`file_stamp`] gives.
    Image {
        is_program: bool,
        identity: &'a str,
        path: &'a str,
    },
    /// An address inside a call instruction.
    Native(CodePlace),
    /// The call, or the code that a Haskell frame returns to.
    Haskell(CodePlace),
    /// `name` is `Module.label`, with no space; `span` is as GHC prints it.
    CostCentre {
        name: &'a str,
        span: &'a str,
    },
    Missing(Shortfall),
}

impl fmt::Display for StackEntry<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::Image {
                is_program,
                identity,
                path,
            } => {
                let kind = if is_program { "program" } else { "library" };
                writeln!(f, "{kind} {identity} {path}")
            }
            Self::Native(place) => writeln!(f, "c {} {:x}", place.image, place.offset),
            Self::Haskell(place) => writeln!(f, "h {} {:x}", place.image, place.offset),
            Self::CostCentre { name, span } => writeln!(f, "centre {name} {span}"),
            Self::Missing(shortfall) => writeln!(f, "missing {}", shortfall.word()),
        }
    }
}

impl<'a> StackEntry<'a> {
    /// Skips the lines that it does not know, so that later versions can add some.
    pub fn all_in(text: &'a str) -> impl Iterator<Item = Self> {
        text.split_terminator('\n').filter_map(Self::parse)
    }

    fn parse(line: &'a str) -> Option<Self> {
        let (kind, rest) = line.split_once(' ')?;
        let (first, second) = rest.split_once(' ').unwrap_or((rest, ""));
        let place = || {
            Some(CodePlace {
                image: first.parse().ok()?,
                offset: u64::from_str_radix(second, 16).ok()?,
            })
        };
        match kind {
            "c" => place().map(Self::Native),
            "h" => place().map(Self::Haskell),
            "program" | "library" => Some(Self::Image {
                is_program: kind == "program",
                identity: first,
                path: second,
            }),
            "centre" => Some(Self::CostCentre {
                name: first,
                span: second,
            }),
            "missing" => (Shortfall::ALL.into_iter())
                .find(|shortfall| shortfall.word() == first)
                .map(Self::Missing),
            _ => None,
        }
    }
}

/// Tells a file that has no build id from a later build of it.
pub fn file_stamp(file: &std::fs::Metadata) -> String {
    use std::os::unix::fs::MetadataExt;
    format!("{}@{}.{}", file.len(), file.mtime(), file.mtime_nsec())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entries_read_back_and_unknown_lines_are_skipped() {
        let place = CodePlace {
            image: 11,
            offset: 0x40a1,
        };
        let entries = [
            StackEntry::Image {
                is_program: true,
                identity: "f34c",
                path: "/my programs/a b",
            },
            StackEntry::Native(place),
            StackEntry::Haskell(place),
            StackEntry::CostCentre {
                name: "Main.go",
                span: "my app/Main.hs:(3,1)-(4,9)",
            },
            StackEntry::Missing(Shortfall::MovingStack),
        ];
        let text = entries.map(|entry| entry.to_string()).join("python 1 2\n");
        assert_eq!(StackEntry::all_in(&text).collect::<Vec<_>>(), entries);
    }
}
