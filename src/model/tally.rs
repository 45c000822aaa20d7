//! The counters and the anomalies. One list of each drives every output.
//!
//! Positions in the lists are stored in recordings and used in the C ABI: only append.

use std::ops::{Index, IndexMut};

use super::Event;

macro_rules! tally {
    ($kind:ident, $values:ident { $($variant:ident $name:literal $meaning:literal,)* }) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $kind {
            $(#[doc = $meaning] $variant,)*
        }

        impl $kind {
            pub const ALL: [Self; [$($name),*].len()] = [$(Self::$variant),*];

            /// Followed in memory by a NUL, so it can be handed to C.
            pub fn name(self) -> &'static str {
                [$(concat!($name, "\0")),*][self as usize].trim_end_matches('\0')
            }

            pub fn meaning(self) -> &'static str {
                [$($meaning),*][self as usize]
            }
        }

        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        pub struct $values(pub [i64; $kind::ALL.len()]);

        impl $values {
            pub fn iter(&self) -> impl Iterator<Item = ($kind, i64)> {
                $kind::ALL.into_iter().zip(self.0)
            }
        }

        impl Index<$kind> for $values {
            type Output = i64;

            fn index(&self, kind: $kind) -> &i64 {
                &self.0[kind as usize]
            }
        }

        impl IndexMut<$kind> for $values {
            fn index_mut(&mut self, kind: $kind) -> &mut i64 {
                &mut self.0[kind as usize]
            }
        }
    };
}

tally!(Counter, Counters {
    AllocatedLocal "total_bytes_allocated_local" "bytes allocated locally",
    AllocatedRemote "total_bytes_allocated_remote" "bytes allocated on the remote device",
    CopiedToRemote "total_bytes_copied_to_remote" "bytes copied to the remote device",
    CopiedFromRemote "total_bytes_copied_from_remote" "bytes copied from the remote device",
    EvictedFromRemote "total_bytes_evicted_from_remote" "bytes evicted from the remote",
    RemoteGcs "num_remote_gcs" "garbage collections of remote memory",
    Evictions "num_evictions" "evictions from remote memory",
});

tally!(Anomaly, Anomalies {
    UnmatchedFree "unmatched_frees" "frees or evictions of a block that was not live",
    DoubleAlloc "double_allocs" "allocations at an address that was still live",
    BadArgument "bad_arguments" "calls ignored for a bad argument",
    DroppedEvent "dropped_events" "events that the recording, the viewer or the ledger missed",
    OverLimit "over_limit" "names cut or calls not tracked because of a stated limit",
    Untracked "untracked" "calls not tracked because the monitor could get no memory",
    LostGpuTiming "lost_gpu_timings" "GPU timings or activity records that were lost",
    InvalidGpuTiming "invalid_gpu_timings" "GPU timings left out as impossible",
    LostSample "lost_samples" "device counter samples that were lost",
    InternalError "internal_errors" "calls abandoned because of a fault in the monitor",
});

impl Counter {
    pub fn counts_bytes(self) -> bool {
        !matches!(self, Self::RemoteGcs | Self::Evictions)
    }
}

impl Counters {
    /// Moves as the runtime's counters did at `event`.
    #[inline(always)]
    pub fn follow(&mut self, event: &Event) {
        // It wraps, as their atomic add does.
        let mut add = |counter, amount| {
            self[counter] = i64::wrapping_add_unsigned(self[counter], amount);
        };
        match *event {
            Event::Alloc {
                counted: Some(counter),
                bytes: amount,
                ..
            }
            | Event::Count { counter, amount } => add(counter, amount),
            Event::Evict {
                reported, copied, ..
            } => {
                add(Counter::Evictions, 1);
                add(Counter::EvictedFromRemote, reported);
                add(Counter::CopiedFromRemote, if copied { reported } else { 0 });
            }
            Event::CounterIs { counter, value } => self[counter] = value,
            _ => {}
        }
    }
}
