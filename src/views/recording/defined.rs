//! Which ids a later record may use without defining them again.

use super::codec::MOST_IDS;
use crate::model::{Definitions, Event, Id, PoolId};
use crate::os::memory::Pages;

/// A byte for each number, with a bit for each kind of id.
pub struct DefinedIds {
    kinds: Pages<u8>,
    highest: usize,
}

impl DefinedIds {
    pub fn new() -> Option<Self> {
        let mut kinds = Pages::lazily_zeroed(MOST_IDS)?;
        // None needs no definition.
        kinds[0] = u8::MAX;
        Some(Self { kinds, highest: 0 })
    }

    #[inline(always)]
    pub fn contains(&self, id: Id) -> bool {
        let (kind, number) = id.split();
        (self.kinds.get(number as usize)).is_some_and(|kinds| kinds >> kind & 1 != 0)
    }

    /// Whether the event can be written as it is.
    #[inline(always)]
    pub fn cover(&self, event: Event) -> bool {
        // A holder that has a block is defined, in a summary if nowhere else.
        matches!(event, Event::Free { .. } | Event::Evict { .. })
            || (event.try_for_each_use(|id| self.contains(id).then_some(()))).is_some()
    }

    /// Gives `emit` the definitions that `event` needs and that are missing, each after those that
    /// it needs in turn. It stops if `emit` gives `None`, or `names` does not know an id.
    pub fn ensure(
        &mut self,
        event: Event,
        names: &dyn Definitions,
        emit: &mut dyn FnMut(Event) -> Option<()>,
    ) -> Option<()> {
        event.try_for_each_use(|id| {
            if !self.contains(id) {
                let definition = names.definition(id)?;
                self.ensure(definition, names, emit)?;
                emit(definition)?;
                self.set(id, true);
            }
            Some(())
        })
    }

    pub fn set(&mut self, id: Id, is_defined: bool) {
        let (kind, number) = id.split();
        if let Some(kinds) = self.kinds.get_mut(number as usize).filter(|_| number != 0) {
            *kinds = *kinds & !(1 << kind) | u8::from(is_defined) << kind;
            self.highest = self.highest.max(number as usize);
        }
    }

    /// A summary has every pool, but not names that nothing holds.
    pub fn forget_all_but_pools(&mut self) {
        let pools = 1 << Id::Pool(PoolId::NONE).split().0;
        (self.kinds[1..=self.highest].iter_mut()).for_each(|kinds| *kinds &= pools);
    }
}
