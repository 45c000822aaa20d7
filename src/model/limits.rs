//! The limits that keep the monitor's memory bounded. Passing one counts as `over_limit`.

pub const POOLS: usize = 4096;
/// Distinct labels, file, function, plot and kernel names, together.
pub const NAMES: usize = 200_000;
pub const NAME_BYTES: usize = 4096;
pub const ALL_NAME_BYTES: usize = 64 << 20;
pub const SITES: usize = 100_000;
/// Distinct combinations of pool, label and call site.
pub const HOLDERS: usize = 400_000;
/// Open scopes and watermarks, together.
pub const WATCHES: usize = 4096;
/// Green threads inside a label scope at once.
pub const LABELLED_TASKS: usize = 200_000;
/// Rows of the kernel table.
pub const KERNELS: usize = 4096;
/// Device gauges, and things reported unavailable.
pub const GAUGES: usize = 4096;
/// A sampled C heap reports one block in this many bytes, and every block that is as large.
pub const HEAP_SAMPLE_BYTES: usize = 512 << 10;
