//! The Tracy view.

#[allow(dead_code)]
mod feed;

pub use feed::Feed;
