//! The ids of one kind: which of the reader's each of the file's stands for, and what that means.

use std::collections::hash_map::Entry;
use std::hash::Hash;

use accmon::internal::views::recording::codec::MOST_IDS;
use rustc_hash::FxHashMap;

use super::Damage;

#[derive(Clone)]
struct Meaning<T> {
    value: T,
    is_pinned: bool,
    /// Whether this reading has come to its definition.
    is_announced: bool,
}

/// Ids count from 1.
#[derive(Clone)]
pub struct IdTable<T> {
    /// By the file's id, less 1. A file's id that is not defined has 0.
    of_file: Vec<u32>,
    meanings: Vec<Option<Meaning<T>>>,
    ids: FxHashMap<T, u32>,
    free: Vec<u32>,
}

impl<T> Default for IdTable<T> {
    fn default() -> Self {
        Self {
            of_file: Vec::new(),
            meanings: Vec::new(),
            ids: FxHashMap::default(),
            free: Vec::new(),
        }
    }
}

#[inline(always)]
fn index(id: u32) -> usize {
    (id as usize).wrapping_sub(1)
}

impl<T: Clone + Eq + Hash> IdTable<T> {
    #[inline(always)]
    pub fn of_file(&self, id: u32) -> Option<u32> {
        self.of_file.get(index(id)).copied().filter(|&id| id != 0)
    }

    /// The file's id after its highest so far.
    pub fn next_in_file(&self) -> usize {
        self.of_file.len() + 1
    }

    #[inline(always)]
    pub fn get(&self, id: u32) -> Option<&T> {
        Some(&self.meanings.get(index(id))?.as_ref()?.value)
    }

    pub fn len(&self) -> usize {
        self.ids.len()
    }

    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.meanings.iter().flatten().map(|meaning| &meaning.value)
    }

    pub fn announced(&self) -> impl Iterator<Item = u32> {
        (1..)
            .zip(&self.meanings)
            .filter_map(|(id, meaning)| meaning.as_ref()?.is_announced.then_some(id))
    }

    /// Returns the reader's id, if this reading has not had the value before. Version 1 gives no
    /// `file_id`, and means the next.
    pub fn define(&mut self, file_id: u32, value: T) -> Result<Option<u32>, Damage> {
        let place = if file_id == 0 {
            self.of_file.len()
        } else {
            index(file_id)
        };
        if place + 1 >= MOST_IDS {
            return Err(Damage("an id is higher than the runtime ever uses"));
        }
        let (id, is_new) = self.add(value);
        self.of_file.resize(self.of_file.len().max(place + 1), 0);
        self.of_file[place] = id;
        Ok(is_new.then_some(id))
    }

    /// Returns the value's id, and whether this reading has not had it before.
    pub fn add(&mut self, value: T) -> (u32, bool) {
        let id = match self.ids.entry(value) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(new) => {
                let id = self.free.pop().unwrap_or_else(|| {
                    self.meanings.push(None);
                    self.meanings.len() as u32
                });
                self.meanings[index(id)] = Some(Meaning {
                    value: new.key().clone(),
                    is_pinned: false,
                    is_announced: false,
                });
                *new.insert(id)
            }
        };
        let meaning = self.meanings[index(id)].as_mut();
        (
            id,
            meaning.is_some_and(|it| !std::mem::replace(&mut it.is_announced, true)),
        )
    }

    /// Keeps `id` for good and returns it, or returns 0 if that would take `used` past `most`.
    #[inline(always)]
    pub fn pin(&mut self, id: u32, weight: usize, used: &mut usize, most: usize) -> u32 {
        match &mut self.meanings[index(id)] {
            Some(meaning) if meaning.is_pinned => id,
            Some(meaning) if *used + weight <= most => {
                (meaning.is_pinned, *used) = (true, *used + weight);
                id
            }
            _ => 0,
        }
    }

    /// The ids that are not pinned, not among `needed`, and that none of the file's stands for.
    pub fn idle(&self, needed: impl IntoIterator<Item = u32>) -> Vec<u32> {
        let mut is_needed = vec![false; self.meanings.len() + 1];
        for id in self.of_file.iter().copied().chain(needed) {
            is_needed[id as usize] = true;
        }
        let is_idle = |&id: &u32| {
            let meaning = self.meanings[index(id)].as_ref();
            !is_needed[id as usize] && meaning.is_some_and(|meaning| !meaning.is_pinned)
        };
        (1..=self.meanings.len() as u32).filter(is_idle).collect()
    }

    pub fn remove(&mut self, id: u32) {
        if let Some(meaning) = self.meanings[index(id)].take() {
            self.ids.remove(&meaning.value);
            self.free.push(id);
        }
    }

    /// Forgets the file's ids, and either pins or forgets the reader's.
    pub fn begin_again(&mut self, keeps: bool) {
        if !keeps {
            *self = Self::default();
        }
        self.of_file.clear();
        for meaning in self.meanings.iter_mut().flatten() {
            (meaning.is_pinned, meaning.is_announced) = (true, false);
        }
    }
}
