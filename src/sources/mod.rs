//! Where events come from, besides the hooks.

pub mod ghc;
pub mod resident;
