//! Follows each of Accelerate's memory tables: the arrays on its device, and its nursery of free
//! blocks, which it reuses by exact size.

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::{address, array, pool_named};
use crate::ledger::Origin;
use crate::model::text::{Decoded, format_into};
use crate::model::{Anomaly, Counter, PoolId, PoolRole, limits};
use crate::runtime::monitor::arguments::InTask;
use crate::runtime::monitor::hooks;
use crate::runtime::note_unseen;

const NAME_BYTES: usize = 200;

#[derive(Clone, Copy)]
struct DevicePools {
    in_use: PoolId,
    nursery: PoolId,
    /// A checksum of what the back end calls the device, if it has said.
    back_end_name: Option<u32>,
}

/// An array whose block is on its way to the nursery.
struct Leaver {
    key: u64,
    bytes: i64,
    is_eviction: bool,
}

#[derive(Default)]
struct MemoryTable {
    /// Chosen at the first block, by when the back end has named its device if it ever does.
    pools: Option<DevicePools>,
    maker: u64,
    /// The thread that has found nothing in the nursery, and so is asking the device.
    asking: Option<u64>,
    wanted: i64,
    /// The array that last asked for a block.
    wanted_for: Origin,
    /// The size of each array on the device, by key.
    arrays: FxHashMap<u64, i64>,
    leavers: Vec<Leaver>,
    /// The numbers of the nursery's blocks, by size.
    cached: FxHashMap<i64, Vec<u64>>,
    blocks_ever_cached: u64,
}

pub struct MemoryTables {
    tables: FxHashMap<u32, MemoryTable>,
    last: u32,
    unnamed: u32,
}

/// accelerate-llvm-ptx says `[0] NVIDIA H200`. As `cuda0` it pairs with the driver's `cuda0/driver`.
fn pool_name<'a>(buffer: &'a mut [u8], device: &[u8]) -> &'a str {
    let ordinal = (str::from_utf8(device).ok()).and_then(|name| {
        name.strip_prefix('[')?
            .split_once("] ")?
            .0
            .parse::<u32>()
            .ok()
    });
    match ordinal {
        Some(ordinal) => format_into(buffer, format_args!("cuda{ordinal}")),
        None => format_into(buffer, format_args!("{}", Decoded(device))),
    }
}

impl DevicePools {
    fn new(name: &str, back_end_name: Option<u32>) -> Self {
        let mut nursery = [0; NAME_BYTES + 16];
        let nursery = format_into(
            &mut nursery,
            format_args!("{name}{}", PoolRole::NURSERY_SUFFIX),
        );
        Self {
            in_use: pool_named(name),
            nursery: pool_named(nursery),
            back_end_name,
        }
    }

    fn of_back_end(device: &[u8]) -> Self {
        Self::new(
            pool_name(&mut [0; NAME_BYTES], device),
            Some(crc32fast::hash(device)),
        )
    }
}

fn is_kept<E>(room: Result<(), E>) -> bool {
    room.inspect_err(|_| note_unseen(Anomaly::OverLimit))
        .is_ok()
}

impl MemoryTables {
    pub(super) const fn new() -> Self {
        Self {
            tables: FxHashMap::with_hasher(FxBuildHasher),
            last: 0,
            unnamed: 0,
        }
    }

    /// The new table's number, or 0 if it cannot be followed.
    pub fn add(&mut self, maker: u64) -> u32 {
        let room = (self.tables.len() < limits::POOLS).then(|| self.tables.try_reserve(1).ok());
        if !is_kept(room.flatten().ok_or(())) {
            return 0;
        }
        self.last = self.last.checked_add(1).unwrap_or(1);
        self.tables.insert(
            self.last,
            MemoryTable {
                maker,
                ..MemoryTable::default()
            },
        );
        self.last
    }

    /// Names the table that `maker` made last.
    pub fn name_newest(&mut self, maker: u64, device: &[u8]) {
        let made = self
            .tables
            .iter_mut()
            .filter(|(_, table)| table.maker == maker);
        if let Some((_, table)) = made.max_by_key(|(number, _)| **number) {
            table
                .pools
                .get_or_insert_with(|| DevicePools::of_back_end(device));
        }
    }

    /// Whether a table reports this device's blocks, so that its back end's own hooks would count
    /// them twice. A hook that `task` calls while it asks the device for a table names that table.
    pub fn reports(&mut self, device: &[u8], task: Option<u64>) -> bool {
        let name = Some(crc32fast::hash(device));
        let mut is_reported = false;
        for table in self.tables.values_mut() {
            if task.is_some() && table.asking == task {
                let pools = table
                    .pools
                    .get_or_insert_with(|| DevicePools::of_back_end(device));
                pools.back_end_name = name;
            }
            is_reported |= table.pools.is_some_and(|pools| pools.back_end_name == name);
        }
        is_reported
    }

    fn with_pools(&mut self, number: u32) -> Option<(&mut MemoryTable, DevicePools)> {
        let table = self.tables.get_mut(&number)?;
        let pools = *table.pools.get_or_insert_with(|| {
            self.unnamed += 1;
            DevicePools::new(
                format_into(&mut [0; 20], format_args!("device{}", self.unnamed - 1)),
                None,
            )
        });
        Some((table, pools))
    }

    pub fn want(&mut self, number: u32, origin: Origin) -> Option<()> {
        self.tables.get_mut(&number)?.wanted_for = origin;
        Some(())
    }

    pub fn insert(&mut self, number: u32, key: u64, origin: Origin, bytes: i64) -> Option<()> {
        let (table, pools) = self.with_pools(number)?;
        table.asking = None;
        is_kept(table.arrays.try_reserve(1)).then(|| table.arrays.insert(key, bytes))?;
        let counter = Some(Counter::AllocatedRemote);
        hooks::alloc(
            pools.in_use,
            address(number, key),
            bytes,
            counter,
            array(key, origin),
        );
        Some(())
    }

    /// Its block stays in use until it enters the nursery, since a finalizer may be stopped for good
    /// between the two. Accelerate also frees arrays that have left the device already.
    pub fn remove(&mut self, number: u32, key: u64, is_eviction: bool) -> Option<()> {
        let table = self.tables.get_mut(&number)?;
        is_kept(table.leavers.try_reserve(1)).then_some(())?;
        table.leavers.push(Leaver {
            key,
            bytes: table.arrays.remove(&key)?,
            is_eviction,
        });
        Some(())
    }

    /// A block has entered the nursery.
    pub fn cached(&mut self, number: u32, bytes: i64) -> Option<()> {
        let (table, pools) = self.with_pools(number)?;
        if let Some(at) = table.leavers.iter().rposition(|it| it.bytes == bytes) {
            let leaver = table.leavers.remove(at);
            match leaver.is_eviction {
                // The back end counts the copy, if there is one.
                true => hooks::evict(pools.in_use, address(number, leaver.key), bytes, false),
                false => hooks::free(pools.in_use, address(number, leaver.key)),
            }
        }
        let blocks =
            is_kept(table.cached.try_reserve(1)).then(|| table.cached.entry(bytes).or_default())?;
        table.blocks_ever_cached += 1;
        is_kept(blocks.try_reserve(1)).then(|| blocks.push(table.blocks_ever_cached))?;
        hooks::alloc(
            pools.nursery,
            address(number, table.blocks_ever_cached),
            bytes,
            None,
            InTask::default(),
        );
        Some(())
    }

    /// `task` has looked in the nursery for a block, and taken it if it was there.
    pub fn sought(&mut self, number: u32, bytes: i64, is_found: bool, task: u64) -> Option<()> {
        let table = self.tables.get_mut(&number)?;
        if !is_found {
            (table.asking, table.wanted) = (Some(task), bytes);
            return None;
        }
        let blocks = table.cached.get_mut(&bytes)?;
        hooks::free(table.pools?.nursery, address(number, blocks.pop()?));
        if blocks.is_empty() {
            table.cached.remove(&bytes);
        }
        Some(())
    }

    /// The nursery is about to give all its blocks back to the device.
    pub fn purged(&mut self, number: u32) -> Option<()> {
        let table = self.tables.get_mut(&number)?;
        let pool = table.pools?.nursery;
        for block in table.cached.drain().flat_map(|(_, blocks)| blocks) {
            hooks::free(pool, address(number, block));
        }
        Some(())
    }

    /// The table has been collected, and its memory goes with it.
    pub fn dropped(&mut self, number: u32) -> Option<()> {
        self.purged(number);
        let table = self.tables.remove(&number)?;
        let leavers = table.leavers.iter().map(|leaver| leaver.key);
        for key in table.arrays.into_keys().chain(leavers) {
            hooks::free(table.pools?.in_use, address(number, key));
        }
        Some(())
    }

    /// The pool that has nothing left to evict, the bytes that it was asked for, and for which array.
    pub fn exhausted(&mut self, number: u32) -> Option<(PoolId, i64, Origin)> {
        let (table, pools) = self.with_pools(number)?;
        table.asking = None;
        Some((pools.in_use, table.wanted, table.wanted_for))
    }
}
