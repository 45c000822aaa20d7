//! The buffers that CUPTI writes its records into.

use rustc_hash::FxHashMap;

use crate::os::memory::try_push;

/// CUPTI keeps a buffer until all the work in it has finished, so small ones arrive sooner.
const BYTES: usize = 32 << 10;
/// Offered while records come slowly: some 18 kernels.
const FEW_BYTES: usize = 4 << 10;
const SLOW_NS: u64 = 50_000_000;
/// 256 MiB, or over a million kernels. Past it CUPTI drops records, and counts them.
const MOST_LENT: usize = 8192;
const MOST_SPARE: usize = 64;

/// Words, because records must be aligned to 8 bytes.
type Buffer = Vec<u64>;

#[derive(Default)]
pub(super) struct Buffers {
    /// By address, with the time that each was lent.
    lent: FxHashMap<usize, (Buffer, u64)>,
    spare: Vec<Buffer>,
    last_lent_at: u64,
}

impl Buffers {
    /// A buffer's address and size.
    pub fn lend(&mut self, now: u64) -> Option<(*mut u8, usize)> {
        if self.lent.len() >= MOST_LENT {
            return None;
        }
        self.lent.try_reserve(1).ok()?;
        let mut buffer = self.spare.pop().unwrap_or_default();
        buffer.try_reserve_exact(BYTES / size_of::<u64>()).ok()?;
        let address = buffer.as_mut_ptr().cast::<u8>();
        self.lent.insert(address.addr(), (buffer, now));
        let slow = now.saturating_sub(self.last_lent_at) > SLOW_NS;
        self.last_lent_at = now;
        Some((address, if slow { FEW_BYTES } else { BYTES }))
    }

    /// A buffer that an earlier profiler lent is left alone.
    pub fn take_back(&mut self, address: *mut u8) {
        if let Some((buffer, _)) = self.lent.remove(&address.addr())
            && self.spare.len() < MOST_SPARE
        {
            try_push(&mut self.spare, buffer);
        }
    }

    pub fn is_lent(&self, address: *mut u8) -> bool {
        self.lent.contains_key(&address.addr())
    }

    pub fn lent_count(&self) -> usize {
        self.lent.len()
    }

    /// Every record older than this has come back.
    pub fn oldest_loan(&self) -> Option<u64> {
        self.lent.values().map(|&(_, lent_at)| lent_at).min()
    }
}
