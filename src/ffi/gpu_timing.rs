//! The C ABI of: gpu timing.
