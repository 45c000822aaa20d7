//! Reading the ledger of another process, which does nothing to help.
//!
//! That process has a [`Directory`] of where everything is, so the two need not be the same build.
//! The reader takes no lock. It copies the figures twice, and if they are the same and nobody was
//! inside a hook, they are those of one moment. Nothing that it reads is trusted.

use std::collections::HashMap;
use std::mem::offset_of;

use super::names::Text;
use super::parallel::{self, Delta};
use super::slots::{Entry, Slots, Tenure};
use super::{Changes, HolderBalance, Ledger, Origin, Pool};
use crate::model::text::UNLABELLED;
use crate::model::{
    Anomalies, CallSite, Counter, Counters, Holding, PoolSnapshot, Site, Snapshot, limits,
};
use crate::os::lock::{CORES, members};

/// Raised when a field changes its meaning. New ones go at the end.
const VERSION: u64 = 1;
const SITE_TO_STACK: u64 = 4;
const _: () =
    assert!(offset_of!(Origin, stack) == offset_of!(Origin, site) + SITE_TO_STACK as usize);

/// Fills the buffer from an address in the other process, or says that it cannot.
pub type ReadMemory<'a> = &'a mut dyn FnMut(u64, &mut [u8]) -> bool;

/// A list of entries: the address of its start and length, an entry's size, and its tenure's offset.
#[derive(Clone, Copy, Default)]
#[repr(C)]
struct ListLayout([u64; 3]);

impl ListLayout {
    fn of<T>(list: *const Slots<T>) -> Self {
        let extent = list.addr() + offset_of!(Slots<T>, extent);
        Self([extent, size_of::<Entry<T>>(), offset_of!(Entry<T>, tenure)].map(|n| n as u64))
    }
}

/// What the ledger's owner keeps around it. These are addresses, but for the sizes.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Surroundings {
    /// Of a word that is 0 unless a thread has the ledger to itself.
    pub owner: u64,
    /// Of a word with a bit for each core that has changes.
    pub cores_in_use: u64,
    /// Of the first core, which begins with a word that is 0 unless a thread is using it.
    pub first_core: u64,
    pub first_changes: u64,
    pub core_size: u64,
    pub counters: [u64; Counter::ALL.len()],
    /// Of two lists of counts, which add up.
    pub anomalies: [u64; 2],
    pub anomaly_kinds: u64,
}

/// Arrays of numbers are offsets into an entry.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Directory {
    version: u64,
    around: Surroundings,
    pools: ListLayout,
    /// Name, estimated; then live bytes, blocks, peak, total, evictions and evicted bytes.
    pool: [u64; 8],
    holders: ListLayout,
    /// Pool, label, site, bytes, blocks. The stack follows the site.
    holder: [u64; 5],
    texts: ListLayout,
    /// Start, length.
    text: [u64; 2],
    sites: ListLayout,
    /// File, line, function.
    site: [u64; 3],
    /// The offset and number of a core's changes to pools, and the same for holders.
    changes: [u64; 4],
}

macro_rules! offsets {
    ($type:ty: $($($field:ident).+),*) => {
        [$(offset_of!(Entry<$type>, value.$($field).+) as u64),*]
    };
}

impl Directory {
    /// `ledger` never moves, and is not read here.
    pub fn new(ledger: *const Ledger, around: Surroundings) -> Self {
        macro_rules! list {
            ($type:ty, $($field:ident).+) => {
                ListLayout::of::<$type>(ledger.wrapping_byte_add(offset_of!(Ledger, $($field).+)).cast())
            };
        }
        let changes = [
            offset_of!(Changes, pools),
            parallel::POOLS,
            offset_of!(Changes, holders),
            parallel::HOLDERS,
        ];
        Self {
            version: VERSION,
            around,
            pools: list!(Pool, pools),
            pool: offsets!(Pool: name, is_estimated, live_bytes, blocks.len, peak_bytes, total_bytes, evictions, evicted_bytes),
            holders: list!(HolderBalance, holders),
            holder: offsets!(HolderBalance: pool, origin.label, origin.site, live_bytes, live_blocks),
            texts: list!(Text, names.texts),
            text: offsets!(Text: start, length),
            sites: list!(Site, names.sites),
            site: offsets!(Site: file, line, function),
            changes: changes.map(|number| number as u64),
        }
    }
}

const UNREADABLE: &str = "its ledger cannot be read: it is ending, or its memory is damaged";

fn bytes_at(read: ReadMemory, address: u64, length: u64) -> Option<Vec<u8>> {
    let mut bytes = vec![0; length as usize];
    (length == 0 || read(address, &mut bytes)).then_some(bytes)
}

fn field<const N: usize>(bytes: &[u8], at: u64) -> [u8; N] {
    let field = bytes.get(at as usize..).and_then(<[u8]>::first_chunk);
    field.copied().unwrap_or([0; N])
}

fn word(bytes: &[u8], at: u64) -> u64 {
    u64::from_ne_bytes(field(bytes, at))
}

fn id(bytes: &[u8], at: u64) -> u32 {
    u32::from_ne_bytes(field(bytes, at))
}

fn word_at(read: ReadMemory, address: u64) -> Option<u64> {
    bytes_at(read, address, 8).map(|bytes| word(&bytes, 0))
}

struct CopiedList {
    bytes: Vec<u8>,
    entry_size: usize,
    tenure: u64,
}

impl CopiedList {
    fn read(read: ReadMemory, ListLayout([extent, size, tenure]): ListLayout) -> Option<Self> {
        const MOST_BYTES: u64 = 128 << 20;
        let extent = bytes_at(read, extent, 16)?;
        let length = (word(&extent, 8).checked_mul(size)).filter(|&bytes| bytes <= MOST_BYTES)?;
        Some(Self {
            bytes: bytes_at(read, word(&extent, 0), length).filter(|_| size >= 16)?,
            entry_size: size as usize,
            tenure,
        })
    }

    fn get(&self, id: u32) -> Option<&[u8]> {
        let entry = (self.bytes.chunks(self.entry_size)).nth((id as usize).checked_sub(1)?)?;
        (field(entry, self.tenure) != [Tenure::Vacant as u8]).then_some(entry)
    }

    fn iter(&self) -> impl Iterator<Item = (u32, &[u8])> {
        let ids = 1..=(self.bytes.len() / self.entry_size) as u32;
        ids.filter_map(|id| Some((id, self.get(id)?)))
    }
}

#[derive(PartialEq)]
struct CopiedPool {
    id: u32,
    name: u32,
    is_estimated: bool,
    figures: [u64; 6],
}

#[derive(PartialEq)]
struct CopiedHolder {
    id: u32,
    /// Pool, label, site, stack.
    ids: [u32; 4],
    bytes: u64,
    blocks: u64,
}

#[derive(PartialEq)]
struct Figures {
    counters: Counters,
    anomalies: Anomalies,
    pools: Vec<CopiedPool>,
    holders: Vec<CopiedHolder>,
    is_idle: bool,
}

impl Figures {
    fn read(directory: &Directory, read: ReadMemory) -> Option<Self> {
        let around = &directory.around;
        let pools = CopiedList::read(read, directory.pools)?;
        let pools = pools.iter().map(|(number, entry)| {
            let [name, is_estimated, figures @ ..] = directory.pool;
            CopiedPool {
                id: number,
                name: id(entry, name),
                is_estimated: field(entry, is_estimated) == [1],
                figures: figures.map(|at| word(entry, at)),
            }
        });
        let holders = CopiedList::read(read, directory.holders)?;
        let holders = holders.iter().map(|(number, entry)| {
            let [pool, label, site, bytes, blocks] = directory.holder;
            let ids = [pool, label, site, site.wrapping_add(SITE_TO_STACK)];
            CopiedHolder {
                id: number,
                ids: ids.map(|at| id(entry, at)),
                bytes: word(entry, bytes),
                blocks: word(entry, blocks),
            }
        });
        let mut copy = Self {
            counters: Counters::default(),
            anomalies: Anomalies::default(),
            pools: pools.take(limits::POOLS).collect(),
            holders: holders.collect(),
            is_idle: word_at(read, around.owner)? == 0,
        };
        for core in members(word_at(read, around.cores_in_use)?).filter(|&core| core < CORES) {
            copy.add_changes(directory, read, around.core_size.wrapping_mul(core as u64))?;
        }
        for (value, address) in copy.counters.0.iter_mut().zip(around.counters) {
            *value = word_at(read, address)? as i64;
        }
        for list in around.anomalies {
            let kinds = around.anomaly_kinds.min(copy.anomalies.0.len() as u64);
            let counts = bytes_at(read, list, 8 * kinds)?;
            for (sum, at) in copy.anomalies.0.iter_mut().zip((0..).step_by(8)) {
                *sum = sum.wrapping_add(word(&counts, at) as i64);
            }
        }
        // While hooks run, a free may have been copied without its allocation.
        (copy.holders).retain(|holder| holder.blocks as i64 > 0 && holder.bytes as i64 >= 0);
        Some(copy)
    }

    fn add_changes(&mut self, directory: &Directory, read: ReadMemory, core: u64) -> Option<()> {
        let around = &directory.around;
        self.is_idle &= word_at(read, around.first_core.wrapping_add(core))? == 0;
        let mut changes = |offset: u64, count: u64| {
            let address = around.first_changes.wrapping_add(core).wrapping_add(offset);
            let bytes = bytes_at(read, address, count.min(4096) * size_of::<Delta>() as u64)?;
            let words = |change| [0, 8, 16, 24, 32].map(|at| word(change, at));
            Some(Vec::from_iter(bytes.chunks(size_of::<Delta>()).map(words)))
        };
        let [pools_at, pools, holders_at, holders] = directory.changes;
        let add = |sum: &mut u64, change| *sum = sum.wrapping_add(change);
        for [id, bytes, blocks, total, highest] in changes(pools_at, pools)? {
            if let Ok(index) = self.pools.binary_search_by_key(&id, |it| it.id.into()) {
                let [live, count, peak, sum, ..] = &mut self.pools[index].figures;
                add(live, bytes);
                add(count, blocks);
                add(sum, total);
                *peak = highest.max(*peak);
            }
        }
        for [id, bytes, blocks, ..] in changes(holders_at, holders)? {
            if let Ok(index) = self.holders.binary_search_by_key(&id, |it| it.id.into()) {
                add(&mut self.holders[index].bytes, bytes);
                add(&mut self.holders[index].blocks, blocks);
            }
        }
        Some(())
    }
}

/// A copy of another process's ledger.
pub struct Inspection {
    figures: Figures,
    texts: HashMap<u32, String>,
    /// File, line, function.
    sites: HashMap<u32, [u32; 3]>,
    /// Whether it shows one moment. If not, hooks ran while it was copied.
    pub consistent: bool,
}

impl Inspection {
    /// `directory` is the address of that process's [`Directory`].
    pub fn read(directory: u64, read: ReadMemory) -> Result<Self, &'static str> {
        const ATTEMPTS: usize = 32;
        const MOST_HOLDERS_TO_RETRY: usize = 100_000;
        let bytes = bytes_at(read, directory, size_of::<Directory>() as u64).ok_or(UNREADABLE)?;
        // SAFETY: there are enough bytes, and a directory is nothing but integers.
        let directory = unsafe { bytes.as_ptr().cast::<Directory>().read_unaligned() };
        if directory.version != VERSION {
            return Err("its monitor is of another version: use the accmon that came with it");
        }
        let (mut latest, mut holders) = (None, 0);
        for _ in 0..ATTEMPTS {
            // A list may move as it grows, so a failure is tried again too.
            latest = Self::attempt(&directory, read).or(latest);
            holders += latest.as_ref().map_or(0, |it| it.figures.holders.len());
            if latest.as_ref().is_some_and(|it| it.consistent) || holders > MOST_HOLDERS_TO_RETRY {
                break;
            }
        }
        latest.ok_or(UNREADABLE)
    }

    fn attempt(directory: &Directory, read: ReadMemory) -> Option<Self> {
        let figures = Figures::read(directory, read)?;
        let all_sites = CopiedList::read(read, directory.sites)?;
        let site = |number| Some((number, all_sites.get(number)?));
        let sites: HashMap<_, _> = (figures.holders.iter())
            .filter_map(|holder| site(holder.ids[2]))
            .map(|(number, entry)| (number, directory.site.map(|at| id(entry, at))))
            .collect();
        let all_texts = CopiedList::read(read, directory.texts)?;
        let wanted = (figures.pools.iter().map(|pool| pool.name))
            .chain(figures.holders.iter().flat_map(|it| [it.ids[1], it.ids[3]]))
            .chain(
                sites
                    .values()
                    .flat_map(|&[file, _, function]| [file, function]),
            );
        let (mut texts, mut room) = (HashMap::new(), 2 * limits::ALL_NAME_BYTES as u64);
        for number in wanted {
            if let Some(entry) = all_texts
                .get(number)
                .filter(|_| !texts.contains_key(&number))
            {
                let [start, length] = directory.text.map(|at| word(entry, at));
                let length = length.min(4 * limits::NAME_BYTES as u64);
                room = room.checked_sub(length)?;
                let bytes = bytes_at(read, start, length)?;
                texts.insert(number, String::from_utf8_lossy(&bytes).into_owned());
            }
        }
        Some(Self {
            consistent: figures.is_idle && Figures::read(directory, read)? == figures,
            figures,
            texts,
            sites,
        })
    }

    /// A holder that has a stack is given to `complete`, with the stack's text.
    pub fn snapshot<'a>(
        &'a self,
        complete: impl Fn(Holding<'a>, &str) -> Holding<'a>,
    ) -> Snapshot<'a> {
        let text = |id| self.texts.get(&id).map(String::as_str);
        let copied = &self.figures;
        let describe = |pool: &CopiedPool| {
            let [
                live_bytes,
                live_blocks,
                peak_bytes,
                total_bytes,
                evictions,
                evicted_bytes,
            ] = pool.figures.map(|figure| (figure as i64).max(0));
            PoolSnapshot {
                name: text(pool.name).unwrap_or_default(),
                live_bytes,
                live_blocks,
                peak_bytes,
                // It stops at the largest unsigned number.
                total_bytes: total_bytes.max(super::saturated(pool.figures[3])),
                evictions,
                evicted_bytes,
                is_estimated: pool.is_estimated,
                holders: Vec::new(),
            }
        };
        let mut pools: Vec<_> = copied.pools.iter().map(describe).collect();
        for holder in &copied.holders {
            let [pool, label, site, stack] = holder.ids;
            let site = self
                .sites
                .get(&site)
                .map(|&[file, line, function]| CallSite {
                    file: text(file).unwrap_or_default(),
                    line,
                    function: text(function).unwrap_or_default(),
                });
            if let Ok(index) = copied.pools.binary_search_by_key(&pool, |pool| pool.id) {
                let holding = Holding {
                    label: text(label).unwrap_or(UNLABELLED),
                    site,
                    bytes: holder.bytes as i64,
                    blocks: holder.blocks as i64,
                };
                (pools[index].holders)
                    .push(text(stack).map_or(holding, |it| complete(holding, it)));
            }
        }
        pools.iter_mut().for_each(PoolSnapshot::rank_holders);
        Snapshot {
            counters: copied.counters,
            anomalies: copied.anomalies,
            pools,
            ..Snapshot::default()
        }
    }
}
