//! The Tracy view.
//!
//! Hooks only append to a bounded [`Feed`]. One thread, the forwarder, turns that into a stream that
//! Tracy's server accepts, with the original times. So nothing a caller does, on whatever thread
//! and at whatever moment, happens inside Tracy.

mod admission;
#[cfg_attr(older_tracy, path = "older_client.rs")]
mod client;
mod definitions;
mod feed;
mod forwarder;
mod frames;
mod gpu_lanes;
mod pools;
mod profiler;
mod queue;
mod session;
pub mod socket;
mod statics;
mod zones;

pub use feed::{Batch, Feed, FeedState, Image};
pub use forwarder::{Control, FeedSource, run_forwarder};
