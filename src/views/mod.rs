//! Everything that displays the ledger or its events.

pub(crate) mod metrics;
pub mod recording;
pub mod text;
pub(crate) mod tracy;
