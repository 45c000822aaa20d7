//! The one list of a pool's figures. Its Rust and C structs, its JSON object and its Haskell record
//! are all made from it. Only append to it: the order is the C layout.

/// Calls a macro with each figure's name, its name in Haskell, and its meaning.
macro_rules! with_pool_figures {
    ($make:ident) => {
        $make! {
            live_bytes liveBytes "Bytes in the pool now."
            live_blocks liveBlocks "Blocks in the pool now."
            peak_bytes peakBytes "The most bytes that it has held."
            total_bytes totalBytes "All the bytes that have ever entered it."
            evictions evictedBlocks "Blocks that were evicted from it."
            evicted_bytes evictedBytes "Bytes that were evicted from it."
        }
    };
}
pub(crate) use with_pool_figures;

pub struct PoolFigure {
    /// In Rust, C and JSON.
    pub name: &'static str,
    pub haskell_name: &'static str,
    pub meaning: &'static str,
}

macro_rules! describe {
    ($($name:ident $haskell_name:ident $meaning:literal)*) => {
        pub const POOL_FIGURES: &[PoolFigure] = &[$(PoolFigure {
            name: stringify!($name),
            haskell_name: stringify!($haskell_name),
            meaning: $meaning,
        }),*];
    };
}
with_pool_figures!(describe);
