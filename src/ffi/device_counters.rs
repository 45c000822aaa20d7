//! The C ABI of: device counters.
