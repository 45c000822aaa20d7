//! A numbered list whose entries can give way to new ones.

use portable_atomic::{AtomicU32, Ordering::Relaxed};

use super::Refusal;

/// An id has this many bits. A handle to an entry that may give way has its generation above them.
pub const ID_BITS: u32 = 18;
const GENERATIONS: u16 = (1 << (32 - ID_BITS)) - 1;

/// How long an entry is kept once nothing uses it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[repr(u8)]
pub enum Tenure {
    Vacant,
    /// Callers know it only by its content, so it can go at any time.
    Passing,
    /// A caller has a handle to it, so it stays until the list is full.
    Leased,
    Lasting,
}

pub struct Entry<T> {
    pub value: T,
    /// The era of its latest use.
    pub used_in: AtomicU32,
    /// What refers to it; or in a vacant entry, the id of the next one.
    pub users: u32,
    generation: u16,
    pub tenure: Tenure,
}

impl<T> Entry<T> {
    /// Whether a whole era has passed since its latest use.
    pub fn is_stale(&self, era: u32) -> bool {
        era.wrapping_sub(self.used_in.load(Relaxed)) > 1
    }
}

/// Where the entries are, for another process to read.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Extent {
    pub start: usize,
    pub length: usize,
}

pub struct Slots<T> {
    entries: Vec<Entry<T>>,
    pub extent: Extent,
    /// An id, or 0.
    first_vacant: u32,
    occupied: usize,
    lasting: usize,
    limit: usize,
    /// Where the search for entries that can give way has come to.
    hand: usize,
}

impl<T: Default> Slots<T> {
    pub const fn new(limit: usize) -> Self {
        Self {
            entries: Vec::new(),
            extent: Extent {
                start: 0,
                length: 0,
            },
            first_vacant: 0,
            occupied: 0,
            lasting: 0,
            limit,
            hand: 0,
        }
    }

    pub fn occupied(&self) -> usize {
        self.occupied
    }

    pub fn is_full(&self) -> bool {
        self.occupied >= self.limit
    }

    /// No id is higher.
    pub fn highest(&self) -> u32 {
        self.entries.len() as u32
    }

    /// Takes a bare id.
    #[inline(always)]
    pub fn get(&self, id: u32) -> Option<&Entry<T>> {
        let entry = self.entries.get((id as usize).wrapping_sub(1));
        entry.filter(|entry| entry.tenure != Tenure::Vacant)
    }

    #[inline(always)]
    pub fn get_mut(&mut self, id: u32) -> Option<&mut Entry<T>> {
        let entry = self.entries.get_mut((id as usize).wrapping_sub(1));
        entry.filter(|entry| entry.tenure != Tenure::Vacant)
    }

    /// For an id that is known to be in use, or none.
    #[inline(always)]
    pub fn used(&mut self, id: u32) -> Option<&mut Entry<T>> {
        self.entries.get_mut((id as usize).wrapping_sub(1))
    }

    pub fn iter(&self) -> impl Iterator<Item = (u32, &T)> {
        (1..=self.highest()).filter_map(|id| Some((id, &self.get(id)?.value)))
    }

    /// The bare id of a handle, unless it was never given out or its entry has given way.
    #[inline]
    pub fn resolve(&self, handle: u32) -> Option<u32> {
        let (id, generation) = (handle & ((1 << ID_BITS) - 1), handle >> ID_BITS);
        let entry = self.get(id)?;
        (generation == 0 || generation == u32::from(entry.generation)).then_some(id)
    }

    /// What a caller may keep for `id`.
    pub fn handle(&self, id: u32) -> u32 {
        match self.get(id) {
            Some(entry) if entry.tenure != Tenure::Lasting => {
                id | u32::from(entry.generation) << ID_BITS
            }
            _ => id,
        }
    }

    /// Handles last for good until half of the list does. The library's own names get most of the
    /// rest, and an eighth is always left for names that come and go.
    pub fn grant(&self, wanted: Tenure) -> Option<Tenure> {
        match wanted {
            Tenure::Leased if self.lasting < self.limit / 2 => Some(Tenure::Lasting),
            Tenure::Lasting if self.lasting >= self.limit / 8 * 7 => None,
            wanted => Some(wanted),
        }
    }

    /// Notes a use, and lengthens the tenure if `tenure` is longer.
    pub fn renew(&mut self, id: u32, tenure: Tenure, era: u32) {
        if let Some(entry) = self.get_mut(id) {
            let begins_to_last = tenure == Tenure::Lasting && entry.tenure != tenure;
            entry.tenure = entry.tenure.max(tenure);
            *entry.used_in.get_mut() = era;
            self.lasting += usize::from(begins_to_last);
        }
    }

    /// Makes sure that the next [`Self::add`] needs no memory.
    pub fn reserve(&mut self) -> Result<(), Refusal> {
        if self.first_vacant == 0 {
            self.entries.try_reserve(1)?;
            self.extent.start = self.entries.as_ptr().addr();
        }
        Ok(())
    }

    /// The caller has reserved room, and has checked the limit if it applies.
    pub fn add(&mut self, value: T, tenure: Tenure, era: u32) -> u32 {
        let mut id = self.first_vacant;
        if let Some(entry) = self.used(id) {
            (entry.value, entry.tenure) = (value, Tenure::Passing);
            self.first_vacant = std::mem::take(&mut entry.users);
        } else {
            self.entries.push(Entry {
                value,
                used_in: AtomicU32::new(era),
                users: 0,
                generation: 1,
                tenure: Tenure::Passing,
            });
            (id, self.extent.length) = (self.highest(), self.entries.len());
        }
        self.occupied += 1;
        self.renew(id, tenure, era);
        id
    }

    pub fn remove(&mut self, id: u32) -> Option<T> {
        let next_vacant = self.first_vacant;
        let entry = self.get_mut(id)?;
        let lasted = entry.tenure == Tenure::Lasting;
        (entry.tenure, entry.users) = (Tenure::Vacant, next_vacant);
        entry.generation = entry.generation % GENERATIONS + 1;
        let value = std::mem::take(&mut entry.value);
        self.first_vacant = id;
        self.occupied -= 1;
        self.lasting -= usize::from(lasted);
        Some(value)
    }

    pub fn lasts(&self, id: u32) -> bool {
        self.get(id).is_some_and(|it| it.tenure == Tenure::Lasting)
    }

    /// The users of an entry that lasts are not counted.
    pub fn add_user(&mut self, id: u32) {
        if let Some(entry) = self.get_mut(id).filter(|it| it.tenure != Tenure::Lasting) {
            entry.users += 1;
        }
    }

    pub fn drop_user(&mut self, id: u32) {
        if let Some(entry) = self.get_mut(id).filter(|it| it.tenure != Tenure::Lasting) {
            entry.users -= 1;
        }
    }

    /// Every id in turn, round and round.
    pub fn next_in_turn(&mut self) -> u32 {
        self.hand = if self.hand < self.entries.len() {
            self.hand + 1
        } else {
            1
        };
        self.hand as u32
    }
}
