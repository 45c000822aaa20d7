//! The names, holders and stacks of all files, each stored once. The rest of the page uses their numbers.

use std::fmt::Display;
use std::hash::Hash;

use accmon::internal::model::HolderId;
use accmon::internal::model::text::{Printable, UNLABELLED};
use rustc_hash::FxHashMap;
use serde::{Serialize, Serializer};

use crate::read::Names;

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
pub struct Identity {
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
    /// A holder and a stack.
    branches: Numbered<[u32; 2]>,
    /// An outer stack and one more frame.
    stacks: Numbered<Option<[u32; 2]>>,
    /// A function and a place.
    frames: Numbered<[u32; 2]>,
}

impl Catalogue {
    pub fn new() -> Self {
        Self {
            strings: Numbered([(String::new(), EMPTY)].into_iter().collect()),
            holders: Numbered::default(),
            branches: Numbered::default(),
            stacks: Numbered([(None, EMPTY)].into_iter().collect()),
            frames: Numbered::default(),
        }
    }

    pub fn text(&mut self, text: &str) -> u32 {
        self.printable(Printable(text))
    }

    pub fn printable(&mut self, text: impl Display) -> u32 {
        self.strings.number(text.to_string())
    }

    /// `pool` is the number of the pool's name.
    pub fn identify(&mut self, pool: u32, names: &Names, id: HolderId) -> Identity {
        let holding = names.holding(id, 0, 0);
        let site = holding.site.map_or(EMPTY, |site| self.printable(site));
        let label = match holding.label {
            UNLABELLED if site != EMPTY => EMPTY,
            label => self.text(label),
        };
        Identity {
            holder: self.holders.number([pool, label, site]),
            layer: if label == EMPTY { site } else { label },
            branch: None,
        }
    }
}
