//! CUPTI's activity records.
//!
//! Each layout is the prefix, up to the last field that we read, that every version of the record
//! in CUDA 12 and 13 shares. The tests fill them from the real headers.

use std::ffi::{CStr, c_char};

use super::stream_pools::RecordedPool;

/// What a block is called if the program gives it no label.
pub(super) mod block_kind {
    pub const DEVICE: &str = "device memory";
    pub const ARRAY: &str = "arrays";
    pub const MANAGED: &str = "managed memory";
    pub const STATIC: &str = "static variables";
    pub const VIRTUAL: &str = "virtual memory";
}

pub(super) mod kind {
    pub const COPY: u32 = 1;
    pub const FILL: u32 = 2;
    /// Plain `KERNEL` would make the program's kernels run one at a time.
    pub const CONCURRENT_KERNEL: u32 = 10;
    pub const PEER_COPY: u32 = 22;
    pub const MEMORY: u32 = 49;
    pub const MEMORY_POOL: u32 = 50;
    pub const GRAPH: u32 = 51;
}

/// `CUpti_ActivityKernel9` and later.
#[repr(C)]
struct KernelRecord {
    _kind_and_cache: [u32; 4],
    start: u64,
    end: u64,
    _completed: u64,
    device: u32,
    _context: u32,
    stream: u32,
    _shape: [u32; 10],
    correlation: u32,
    _grid: i64,
    name: *const c_char,
    _launch_details: [u32; 11],
    graph: u32,
}

/// How the records of copies and fills begin.
#[repr(C)]
struct TransferRecord {
    _kind: u32,
    direction: u8,
    bytes: u64,
    start: u64,
    end: u64,
    device: u32,
    _context: u32,
    stream: u32,
}

/// After [`TransferRecord`]: the offsets of the correlation id and the graph id.
const COPY_OR_FILL_IDS: (usize, usize) = (44, 72);
const PEER_COPY_IDS: (usize, usize) = (60, 80);

/// `CUpti_ActivityGraphTrace` and later.
#[repr(C)]
struct GraphRecord {
    _kind: u32,
    correlation: u32,
    start: u64,
    end: u64,
    device: u32,
    graph: u32,
    _context: u32,
    stream: u32,
}

/// `CUpti_ActivityMemory3` and later.
#[repr(C)]
struct MemoryRecord {
    _kind: u32,
    operation: u32,
    memory_kind: u32,
    correlation: u32,
    address: u64,
    bytes: u64,
    time: u64,
    _program_counter: u64,
    _process: u32,
    device: u32,
    context: u32,
    _stream_name_and_async: [u32; 5],
    pool_type: u32,
    pool: u64,
    _release_threshold: u64,
    pool_bytes: u64,
    pool_used_bytes: u64,
}

/// `CUpti_ActivityMemoryPool2` and later.
#[repr(C)]
struct PoolRecord {
    _kind: u32,
    operation: u32,
    pool_type: u32,
    _correlation_and_process: [u32; 2],
    device: u32,
    _least_kept: u64,
    pool: u64,
    bytes: u64,
    _release_threshold: u64,
    time: u64,
    used_bytes: u64,
}

pub(super) enum Activity<'a> {
    Work(TracedWork<'a>),
    Memory { time: u64, change: MemoryChange },
}

pub(super) struct TracedWork<'a> {
    pub what: What<'a>,
    pub device: u32,
    pub stream: u32,
    pub start: u64,
    pub end: u64,
    pub correlation: u32,
    /// 0 outside a graph.
    pub graph: u32,
}

pub(super) enum What<'a> {
    Kernel { mangled: &'a CStr },
    Transfer { name: &'static CStr, bytes: u64 },
    Graph,
}

#[derive(Clone, Copy)]
pub(super) struct NewBlock {
    pub device: u32,
    pub context: u32,
    pub address: u64,
    pub bytes: u64,
    pub kind: &'static str,
}

pub(super) enum MemoryChange {
    Allocated {
        block: NewBlock,
        correlation: u32,
    },
    Freed {
        address: u64,
    },
    /// The size of a stream-ordered pool after an allocation, a free or a trim.
    PoolIs(RecordedPool),
    PoolDestroyed {
        pool: u64,
    },
    ContextDestroyed {
        context: u32,
    },
}

const NO_POOL: u32 = 0;
const LOCAL_POOL: u32 = 1;

/// `None` for a record that says nothing of this process's work or device memory.
///
/// # Safety
/// `record` came from `cuptiActivityGetNextRecord` of CUDA 12 or 13, and is not returned during `'a`.
pub(super) unsafe fn decode<'a>(record: *const u8) -> Option<Activity<'a>> {
    // SAFETY: every record is aligned to 8 bytes and starts with its kind, which gives its layout.
    unsafe {
        let transfer = |name, (correlation, graph)| {
            let id = |offset| record.add(offset).cast::<u32>().read();
            transfer(&*record.cast(), name, id(correlation), id(graph))
        };
        match record.cast::<u32>().read() {
            kind::CONCURRENT_KERNEL => Some(kernel(&*record.cast())),
            kind::COPY => Some(transfer(copy_name(&*record.cast()), COPY_OR_FILL_IDS)),
            kind::PEER_COPY => Some(transfer(copy_name(&*record.cast()), PEER_COPY_IDS)),
            kind::FILL => Some(transfer(c"[fill]", COPY_OR_FILL_IDS)),
            kind::GRAPH => Some(graph(&*record.cast())),
            kind::MEMORY => memory(&*record.cast()),
            kind::MEMORY_POOL => memory_pool(&*record.cast()),
            _ => None,
        }
    }
}

/// # Safety
/// The record's name is null, or a C string that outlives it.
unsafe fn kernel(record: &KernelRecord) -> Activity<'_> {
    // SAFETY: the caller vouches for a name that is not null.
    let name = (!record.name.is_null()).then(|| unsafe { CStr::from_ptr(record.name) });
    let mangled = name.filter(|name| !name.is_empty());
    Activity::Work(TracedWork {
        what: What::Kernel {
            mangled: mangled.unwrap_or(c"[unnamed kernel]"),
        },
        device: record.device,
        stream: record.stream,
        start: record.start,
        end: record.end,
        correlation: record.correlation,
        graph: record.graph,
    })
}

/// A CUDA array is device memory too.
fn copy_name(record: &TransferRecord) -> &'static CStr {
    match record.direction {
        1 | 3 => c"[copy host to device]",
        2 | 4 => c"[copy device to host]",
        5..=8 => c"[copy within device]",
        9 => c"[copy host to host]",
        10 => c"[copy between devices]",
        _ => c"[copy]",
    }
}

fn transfer(
    record: &TransferRecord,
    name: &'static CStr,
    correlation: u32,
    graph: u32,
) -> Activity<'static> {
    let bytes = record.bytes;
    Activity::Work(TracedWork {
        what: What::Transfer { name, bytes },
        device: record.device,
        stream: record.stream,
        start: record.start,
        end: record.end,
        correlation,
        graph,
    })
}

fn graph(record: &GraphRecord) -> Activity<'static> {
    Activity::Work(TracedWork {
        what: What::Graph,
        device: record.device,
        stream: record.stream,
        start: record.start,
        end: record.end,
        correlation: record.correlation,
        graph: record.graph,
    })
}

fn memory(record: &MemoryRecord) -> Option<Activity<'static>> {
    const ALLOCATION: u32 = 1;
    const RELEASE: u32 = 2;
    let kind = match record.memory_kind {
        // Pageable and pinned memory are the host's.
        1 | 2 => return None,
        3 => block_kind::DEVICE,
        // Arrays and static variables, of which the calls tell more.
        4 | 6 | 7 => return None,
        5 => block_kind::MANAGED,
        _ => "memory of an unknown kind",
    };
    let &MemoryRecord {
        device,
        context,
        address,
        bytes,
        time,
        ..
    } = record;
    let change = match (record.pool_type, record.operation) {
        // Graph memory, which is measured instead.
        (NO_POOL, _) if address == 0 => return None,
        (NO_POOL, ALLOCATION) => MemoryChange::Allocated {
            block: NewBlock {
                device,
                context,
                address,
                bytes,
                kind,
            },
            correlation: record.correlation,
        },
        (NO_POOL, RELEASE) => MemoryChange::Freed { address },
        (LOCAL_POOL, operation) => MemoryChange::PoolIs(RecordedPool {
            device,
            id: record.pool,
            block: Some(address),
            bytes: record.pool_bytes,
            // A free's record has the figure from before it.
            used_bytes: match operation {
                RELEASE => record.pool_used_bytes.saturating_sub(bytes),
                _ => record.pool_used_bytes,
            },
        }),
        // An imported pool is another process's memory.
        _ => return None,
    };
    Some(Activity::Memory { time, change })
}

fn memory_pool(record: &PoolRecord) -> Option<Activity<'static>> {
    const DESTROYED: u32 = 2;
    const TRIMMED: u32 = 3;
    let &PoolRecord {
        device,
        pool,
        bytes,
        used_bytes,
        time,
        ..
    } = record;
    let change = match (record.pool_type, record.operation) {
        (LOCAL_POOL, DESTROYED) => MemoryChange::PoolDestroyed { pool },
        (LOCAL_POOL, TRIMMED) => MemoryChange::PoolIs(RecordedPool {
            device,
            id: pool,
            bytes,
            used_bytes,
            block: None,
        }),
        _ => return None,
    };
    Some(Activity::Memory { time, change })
}
