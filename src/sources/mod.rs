//! Where events come from, besides the hooks.

pub mod elf;
pub mod ghc;
pub mod heap;
pub mod libtorch;
pub mod resident;
pub mod stacks;
