//! Turning callers' strings into ids, with every refusal counted.

use crate::ledger::{Origin, Refusal};
use crate::model::{PoolId, Site, SiteId, TextId, limits};
use crate::os::c_text::CText;
use crate::runtime::Monitor;

impl Monitor {
    /// Makes the pool if it is new.
    #[inline(always)]
    pub fn pool(&mut self, name: CText) -> Option<PoolId> {
        (self.ledger.find_pool(name))
            .or_else(|| self.pool_named(name.prefix(limits::NAME_BYTES + 1)))
    }

    #[cold]
    pub fn pool_named(&mut self, name: &[u8]) -> Option<PoolId> {
        let pool = self.ledger.find_or_add_pool(name);
        self.accepted(pool)
    }

    /// The pool whose name is `device`'s with `suffix`.
    pub fn companion_pool(&mut self, device: PoolId, suffix: &str) -> Option<PoolId> {
        let name = self.ledger.pool_raw_name(device).ok_or(Refusal::Handle);
        let name = self.accepted(name)?;
        let mut joined = [0; limits::NAME_BYTES + 16];
        joined[..name.len()].copy_from_slice(name);
        joined[name.len()..][..suffix.len()].copy_from_slice(suffix.as_bytes());
        self.pool_named(&joined[..name.len() + suffix.len()])
    }

    /// `text`, cut to the limit on a name's length.
    pub fn within_limit<'a>(&mut self, text: &'a [u8]) -> &'a [u8] {
        if text.len() > limits::NAME_BYTES {
            self.refused(Refusal::Limit("bytes in a name or message"));
        }
        &text[..text.len().min(limits::NAME_BYTES)]
    }

    /// `TextId::NONE` if `text` is empty or cannot be kept.
    pub fn intern(&mut self, text: &[u8]) -> TextId {
        let text = self.within_limit(text);
        let id = self.ledger.names.intern(text);
        self.accepted(id).unwrap_or_default()
    }

    #[inline(always)]
    pub fn intern_c(&mut self, text: Option<CText>) -> TextId {
        text.map_or(TextId::NONE, |text| {
            (self.ledger.names.recall(text)).unwrap_or_else(|| self.intern_and_remember(text))
        })
    }

    #[inline(never)]
    fn intern_and_remember(&mut self, text: CText) -> TextId {
        let id = self.intern(text.prefix(limits::NAME_BYTES + 1));
        self.ledger.names.remember(text, id);
        id
    }

    pub fn intern_site(&mut self, site: Site) -> SiteId {
        let id = self.ledger.names.intern_site(site);
        self.accepted(id).unwrap_or_default()
    }

    /// Sets what a green thread's blocks are attributed to, and returns what it was.
    pub fn set_task_origin(&mut self, task: u64, origin: Origin) -> Origin {
        let previous = self.task_origins.remove(&task).unwrap_or_default();
        if origin != Origin::default() {
            let room = if task == 0 || !self.ledger.knows(origin) {
                Err(Refusal::Handle)
            } else if self.task_origins.len() >= limits::LABELLED_TASKS {
                Err(Refusal::Limit("threads in a label scope"))
            } else {
                self.task_origins.try_reserve(1).map_err(Refusal::from)
            };
            if self.accepted(room).is_some() {
                self.task_origins.insert(task, origin);
            }
        }
        previous
    }

    /// `origin`, with what it lacks taken from the task's scope.
    #[inline(always)]
    pub fn within_task(&self, task: u64, origin: Origin) -> Origin {
        match (!self.task_origins.is_empty())
            .then(|| self.task_origins.get(&task))
            .flatten()
        {
            None => origin,
            Some(scope) => Origin {
                label: if origin.label.0 == 0 {
                    scope.label
                } else {
                    origin.label
                },
                site: if origin.site.0 == 0 {
                    scope.site
                } else {
                    origin.site
                },
                ..origin
            },
        }
    }
}
