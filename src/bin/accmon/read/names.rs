//! What a recording's ids stand for. Once an event has passed `learn`, all of its ids are valid.

use accmon::internal::model::text::UNLABELLED;
use accmon::internal::model::{
    CallSite, Event, HolderId, Holding, PoolId, Site, SiteId, TextId, limits,
};

use super::Damage;

/// A pool may add a name and a holder beyond the runtime's limits on those.
const SLACK: usize = 2;

#[derive(Clone, Copy)]
pub struct Holder {
    pub pool: PoolId,
    pub label: TextId,
    pub site: SiteId,
    #[allow(dead_code)]
    pub stack: TextId,
}

#[derive(Default)]
pub struct Names {
    texts: Vec<Box<str>>,
    text_bytes: usize,
    pools: Vec<TextId>,
    sites: Vec<Site>,
    holders: Vec<Holder>,
}

fn define<T>(list: &mut Vec<T>, item: T, limit: usize) -> Result<(), Damage> {
    if list.len() >= limit {
        return Err(Damage("more definitions than the runtime ever makes"));
    }
    list.push(item);
    Ok(())
}

impl Names {
    #[inline(always)]
    pub(super) fn learn(&mut self, event: &Event) -> Result<(), Damage> {
        if !self.knows_ids_of(event) {
            return Err(Damage("a record uses an id that was never defined"));
        }
        match *event {
            Event::Text { text, .. } => {
                self.text_bytes += text.len();
                if self.text_bytes > SLACK * limits::ALL_NAME_BYTES {
                    return Err(Damage("more text than the runtime ever defines"));
                }
                define(&mut self.texts, text.into(), SLACK * limits::NAMES)
            }
            Event::Pool { name, .. } => define(&mut self.pools, name, limits::POOLS),
            Event::Site {
                name,
                function,
                file,
                line,
                colour,
                ..
            } => {
                let site = Site {
                    name,
                    function,
                    file,
                    line,
                    colour,
                };
                define(&mut self.sites, site, limits::SITES)
            }
            Event::Holder {
                pool,
                label,
                site,
                stack,
                ..
            } => {
                let holder = Holder {
                    pool,
                    label,
                    site,
                    stack,
                };
                define(&mut self.holders, holder, SLACK * limits::HOLDERS)
            }
            _ => Ok(()),
        }
    }

    #[inline(always)]
    fn knows_ids_of(&self, event: &Event) -> bool {
        let texts = |ids: &[TextId]| ids.iter().all(|id| id.0 as usize <= self.texts.len());
        let is_pool = |id: PoolId| id.index() < self.pools.len();
        let is_site = |id: SiteId| id.0 as usize <= self.sites.len();
        match *event {
            Event::Alloc { holder, .. } | Event::Free { holder, .. } => {
                holder.index() < self.holders.len()
            }
            Event::Evict { holder, .. } => holder.0 as usize <= self.holders.len(),
            Event::Holder {
                pool,
                label,
                site,
                stack,
                ..
            } => is_pool(pool) && texts(&[label, stack]) && is_site(site),
            Event::Clear { pool }
            | Event::ResetPeak { pool }
            | Event::Estimated { pool }
            | Event::Inherited { pool, .. }
            | Event::OutOfMemory { pool, .. } => is_pool(pool),
            Event::Misuse { pool, holder, .. } => {
                pool.0 as usize <= self.pools.len() && holder.0 as usize <= self.holders.len()
            }
            Event::ZoneBegin { site, .. } => is_site(site),
            Event::Pool { name, .. } | Event::Plot { name, .. } | Event::Frame { name, .. } => {
                texts(&[name])
            }
            Event::Site {
                name,
                function,
                file,
                ..
            } => texts(&[name, function, file]),
            Event::GpuWork {
                lane, name, label, ..
            } => texts(&[lane, name, label]),
            Event::Sample {
                device, counter, ..
            } => texts(&[device, counter]),
            Event::Unavailable {
                device,
                what,
                cause,
            } => texts(&[device, what, cause]),
            _ => true,
        }
    }

    /// Empty for `TextId::NONE`.
    pub fn text(&self, id: TextId) -> &str {
        self.texts.get(id.index()).map_or("", |text| text)
    }

    pub fn pool(&self, id: PoolId) -> &str {
        self.text(self.pools[id.index()])
    }

    pub fn holder(&self, id: HolderId) -> Holder {
        self.holders[id.index()]
    }

    pub fn call_site(&self, id: SiteId) -> Option<CallSite<'_>> {
        self.sites.get(id.index()).map(|site| CallSite {
            file: self.text(site.file),
            line: site.line,
            function: self.text(site.function),
        })
    }

    /// What a zone that begins at the site is called.
    pub fn zone(&self, id: SiteId) -> &str {
        let site = self.sites.get(id.index()).copied().unwrap_or_default();
        let mut names = [site.name, site.function, site.file]
            .into_iter()
            .map(|id| self.text(id));
        names.find(|name| !name.is_empty()).unwrap_or("(unnamed)")
    }

    pub fn holding(&self, id: HolderId, bytes: i64, blocks: i64) -> Holding<'_> {
        let holder = self.holder(id);
        let label = match holder.label {
            TextId::NONE => UNLABELLED,
            label => self.text(label),
        };
        let site = self.call_site(holder.site);
        Holding {
            label,
            site,
            bytes,
            blocks,
        }
    }
}
