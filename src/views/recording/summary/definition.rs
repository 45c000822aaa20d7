//! Records that are kept together with the definitions they use, whatever becomes of those ids.

use std::rc::Rc;

use crate::model::{Event, Id};
use crate::views::recording::codec::{Codec, MAX_PLAIN_RECORD, MOST_IDS};

/// A holder refers to a pool, a label, a site and a stack, and no record to more.
const MOST_USES: usize = 4;

pub struct KeptRecord {
    bytes: Box<[u8]>,
    uses: [Option<Rc<KeptRecord>>; MOST_USES],
}

impl KeptRecord {
    pub fn event(&self) -> Option<Event<'_>> {
        Codec::starting_at(0).decode(&mut &*self.bytes)
    }

    pub fn uses(&self) -> impl Iterator<Item = &Rc<Self>> {
        self.uses.iter().flatten()
    }
}

/// The item for `number`, after making the list long enough.
pub fn entry<T: Default>(list: &mut Vec<T>, number: u32) -> Option<&mut T> {
    let number = Some(number as usize).filter(|&number| number < MOST_IDS)?;
    if number >= list.len() {
        list.try_reserve(number + 1 - list.len()).ok()?;
        list.resize_with(number + 1, T::default);
    }
    list.get_mut(number)
}

/// What each id stands for at the moment.
#[derive(Default)]
pub struct Dictionary {
    meanings: [Vec<Option<Rc<KeptRecord>>>; Id::KINDS],
    scratch: Vec<u8>,
}

impl Dictionary {
    #[inline(always)]
    pub fn get(&self, id: Id) -> Option<&Rc<KeptRecord>> {
        let (kind, number) = id.split();
        self.meanings[kind].get(number as usize)?.as_ref()
    }

    pub fn keep(&mut self, event: Event) -> Option<Rc<KeptRecord>> {
        let room = MAX_PLAIN_RECORD + event.text_length();
        self.scratch.resize(self.scratch.len().max(room), 0);
        let length = Codec::starting_at(0).encode(0, event, &mut self.scratch);
        let mut uses = [const { None }; MOST_USES];
        let mut places = uses.iter_mut();
        event.try_for_each_use(|id| places.next().map(|place| *place = self.get(id).cloned()))?;
        let bytes = self.scratch[..length].into();
        Some(Rc::new(KeptRecord { bytes, uses }))
    }

    /// Returns whether the id means something other than it did.
    pub fn define(&mut self, id: Id, event: Event) -> Option<bool> {
        let new = self.keep(event)?;
        let (kind, number) = id.split();
        let meaning = entry(&mut self.meanings[kind], number)?;
        let is_same = meaning.as_ref().is_some_and(|old| {
            old.bytes == new.bytes && old.uses().map(Rc::as_ptr).eq(new.uses().map(Rc::as_ptr))
        });
        if !is_same {
            *meaning = Some(new);
        }
        Some(!is_same)
    }
}
