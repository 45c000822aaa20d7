//! The names, holders and stacks of all files, each stored once. The rest of the page uses their numbers.

use std::fmt::Display;
use std::hash::Hash;

use accmon::internal::model::text::{Printable, UNLABELLED};
use accmon::internal::model::{HolderId, Holding, TextId};
use rustc_hash::FxHashMap;
use serde::{Serialize, Serializer};

use crate::analysis::findings::owner;
use crate::read::Names;
use crate::read::symbols::Frame;

/// Distinct items, numbered from 0.
pub struct Numbered<T>(FxHashMap<T, u32>);

impl<T> Default for Numbered<T> {
    fn default() -> Self {
        Self(FxHashMap::default())
    }
}

impl<T: Eq + Hash> Numbered<T> {
    pub fn number(&mut self, item: T) -> u32 {
        let next = self.0.len() as u32;
        *self.0.entry(item).or_insert(next)
    }
}

impl<T: Serialize> Serialize for Numbered<T> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let mut items: Vec<_> = self.0.iter().collect();
        items.sort_unstable_by_key(|&(_, &number)| number);
        to.collect_seq(items.into_iter().map(|(item, _)| item))
    }
}

/// The number of the empty text, and of the empty stack.
pub const EMPTY: u32 = 0;

/// What the page calls the blocks of one `HolderId`.
#[derive(Clone, Copy)]
pub struct HolderIdentity {
    /// Ids that differ only in their stack are one holder.
    pub holder: u32,
    /// The label, or else the site.
    pub layer: u32,
    /// The holder's blocks of this stack.
    pub branch: Option<u32>,
}

#[derive(serde_derive::Serialize)]
pub struct Catalogue {
    strings: Numbered<String>,
    /// A pool, a label and a site.
    holders: Numbered<[u32; 3]>,
    /// A holder, a stack, and 1 if the label is the program's and does not come from the stack.
    branches: Numbered<[u32; 3]>,
    /// An outer stack and one more frame.
    stacks: Numbered<Option<[u32; 2]>>,
    /// A function, a place, and 1 if it is the user's own code.
    frames: Numbered<[u32; 3]>,
    #[serde(skip)]
    known_frames: FxHashMap<Frame, u32>,
}

impl Catalogue {
    pub fn new() -> Self {
        Self {
            strings: Numbered([(String::new(), EMPTY)].into_iter().collect()),
            holders: Numbered::default(),
            branches: Numbered::default(),
            stacks: Numbered([(None, EMPTY)].into_iter().collect()),
            frames: Numbered::default(),
            known_frames: FxHashMap::default(),
        }
    }

    pub fn text(&mut self, text: &str) -> u32 {
        self.printable(Printable(text))
    }

    pub fn printable(&mut self, text: impl Display) -> u32 {
        self.strings.number(text.to_string())
    }

    /// Of holders and branches.
    pub fn rows(&self) -> usize {
        self.holders.0.len() + self.branches.0.len()
    }

    /// `pool` is the number of the pool's name.
    pub fn identify(&mut self, pool: u32, names: &Names, id: HolderId) -> HolderIdentity {
        let Holding { label, site, .. } = names.holding(id, 0, 0);
        // As the findings write it, so that their rows can be matched with holders.
        let name = owner(label, site);
        let place = name.strip_prefix(&format!("{} at ", Printable(label)));
        let site = site.map_or(EMPTY, |_| self.printable(place.unwrap_or(&name)));
        let label = match label {
            UNLABELLED if site != EMPTY => EMPTY,
            label => self.text(label),
        };
        let holder = self.holders.number([pool, label, site]);
        let own = names.holder(id);
        let is_labelled = u32::from(own.label != TextId::NONE);
        let stack = match own.stack {
            TextId::NONE => EMPTY,
            _ => self.stack(&names.stack(id).frames),
        };
        HolderIdentity {
            holder,
            layer: if label == EMPTY { site } else { label },
            branch: (stack != EMPTY).then(|| self.branches.number([holder, stack, is_labelled])),
        }
    }

    /// Stands for the holders of a pool that have no row of their own.
    pub fn remainder(&mut self, pool: u32) -> HolderIdentity {
        let label = self.text("(holders that came and went, past the page's limit)");
        HolderIdentity {
            holder: self.holders.number([pool, label, EMPTY]),
            layer: label,
            branch: None,
        }
    }

    fn stack(&mut self, innermost_first: &[Frame]) -> u32 {
        innermost_first.iter().rev().fold(EMPTY, |outer, frame| {
            let frame = self.frame(frame);
            self.stacks.number(Some([outer, frame]))
        })
    }

    fn frame(&mut self, frame: &Frame) -> u32 {
        if let Some(&number) = self.known_frames.get(frame) {
            return number;
        }
        let place = match (frame.file, frame.line) {
            (Some(file), Some(line)) => self.printable(format_args!("{}:{line}", Printable(file))),
            (file, _) => self.text(file.unwrap_or_default()),
        };
        let name = self.text(frame.name());
        let place = if place == name { EMPTY } else { place };
        let number = self.frames.number([name, place, frame.is_users.into()]);
        self.known_frames.insert(*frame, number);
        number
    }
}
