//! Intel: Level Zero's events, and its Sysman counters.

pub(crate) mod level_zero;
pub(super) mod sysman;
