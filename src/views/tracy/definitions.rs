//! What the ids in the feed stand for. Each may be defined anew at any time.

use std::rc::Rc;

use crate::model::text::UNLABELLED;
use crate::model::{Event, HolderId, PoolId, SiteId, TextId};

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct SourcePlace {
    pub name: Rc<str>,
    pub function: Rc<str>,
    pub file: Rc<str>,
    pub line: u32,
    pub colour: u32,
}

#[derive(Default)]
pub struct FeedNames {
    texts: Vec<Rc<str>>,
    sites: Vec<SourcePlace>,
    /// Each one's pool and label.
    holders: Vec<(PoolId, Rc<str>)>,
}

pub fn put<T: Default>(list: &mut Vec<T>, index: usize, item: T) {
    list.resize_with(list.len().max(index + 1), T::default);
    list[index] = item;
}

impl FeedNames {
    /// Takes in the definition of a text, site or holder.
    pub fn learn(&mut self, event: Event) {
        match event {
            Event::Text { id, text } => put(&mut self.texts, id.index(), text.into()),
            Event::Site {
                id,
                name,
                function,
                file,
                line,
                colour,
            } => {
                let [name, function, file] = [name, function, file].map(|id| self.text(id));
                let place = SourcePlace {
                    name,
                    function,
                    file,
                    line,
                    colour,
                };
                put(&mut self.sites, id.index(), place);
            }
            Event::Holder {
                id, pool, label, ..
            } => {
                let label = self.text(label);
                put(&mut self.holders, id.index(), (pool, label));
            }
            _ => {}
        }
    }

    /// Empty for none.
    pub fn text(&self, id: TextId) -> Rc<str> {
        self.texts.get(id.index()).cloned().unwrap_or_default()
    }

    pub fn site(&self, id: SiteId) -> SourcePlace {
        self.sites.get(id.index()).cloned().unwrap_or_default()
    }

    #[inline]
    pub fn pool_of(&self, holder: HolderId) -> PoolId {
        (self.holders.get(holder.index())).map_or(PoolId::NONE, |holder| holder.0)
    }

    pub fn label_of(&self, holder: HolderId) -> &str {
        let label = self.holders.get(holder.index()).map(|holder| &*holder.1);
        label.filter(|it| !it.is_empty()).unwrap_or(UNLABELLED)
    }
}
