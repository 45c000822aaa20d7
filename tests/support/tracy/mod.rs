//! Tracy's capture tool, and a reader of its files.
