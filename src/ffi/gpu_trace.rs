//! The C ABI of: gpu trace.
