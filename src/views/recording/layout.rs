//! How a file is divided into slots of one size, and the header that each slot begins with.
//!
//! Slots are numbered in the order in which they are begun. The first few are kept for good, and
//! the others are used in turn, again and again.

use std::ops::Range;

use super::header::{self, field};

/// Larger slots are cheaper for each event, but make one hook pause for longer.
const LARGEST_SLOT: u64 = 512 << 10;
const SMALLEST_SLOT: u64 = 1 << 10;
/// With fewer there is no room for a beginning, two summaries and the newest events.
const FEWEST_SLOTS: u64 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    pub slot_bytes: u32,
    pub slots: u32,
    /// The slots that hold the beginning of the run.
    pub kept: u32,
}

impl Layout {
    pub const SMALLEST_LIMIT: u64 = SMALLEST_SLOT;

    pub fn for_limit(limit: u64) -> Self {
        if limit < FEWEST_SLOTS * SMALLEST_SLOT {
            return Self {
                slot_bytes: limit as u32,
                slots: 1,
                kept: 1,
            };
        }
        let slot_bytes = (1 << (limit / 32).ilog2()).clamp(SMALLEST_SLOT, LARGEST_SLOT);
        let slots = u32::try_from(limit / slot_bytes).unwrap_or(u32::MAX);
        Self {
            slot_bytes: slot_bytes as u32,
            slots,
            kept: slots / 8,
        }
    }

    pub fn is_valid(self) -> bool {
        (SMALLEST_SLOT..=LARGEST_SLOT).contains(&self.slot_bytes.into())
            && (1..=self.slots).contains(&self.kept)
    }

    /// How many slots are used in turn.
    pub fn reused(self) -> u64 {
        (self.slots - self.kept).into()
    }

    /// Where in the file the slot is, or was.
    pub fn place(self, number: u64) -> Range<u64> {
        let kept = u64::from(self.kept);
        let index = match number.checked_sub(kept) {
            Some(later) => kept + later.checked_rem(self.reused()).unwrap_or(0),
            None => number,
        };
        let start = index * u64::from(self.slot_bytes);
        start.max(header::SIZE as u64)..start + u64::from(self.slot_bytes)
    }

    /// The first slot after the kept ones that can be trusted. The one before it may be half
    /// overwritten by the successor of `newest`.
    pub fn oldest(self, newest: u64) -> u64 {
        match self.reused() {
            0 => self.kept.into(),
            reused => (newest.saturating_add(2).saturating_sub(reused)).max(self.kept.into()),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Content {
    Events,
    /// Part of the summary of all slots before the one numbered `resumes`.
    Summary {
        resumes: u64,
        is_first: bool,
        is_last: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SlotHeader {
    pub number: u64,
    pub content: Content,
    /// What the time of the first record counts from.
    pub time: u64,
    /// The bytes of whole records. More may follow until the slot is sealed.
    pub length: u32,
    /// Present once the slot is sealed.
    pub crc: Option<u32>,
}

impl SlotHeader {
    pub const SIZE: usize = 40;
    pub(super) const LENGTH_AT: usize = 28;
    const CRC_AT: usize = 32;
    const SEALED_AT: usize = 36;

    pub fn to_bytes(self) -> [u8; Self::SIZE] {
        let (kind, resumes) = match self.content {
            Content::Events => (1, 0),
            Content::Summary {
                resumes,
                is_first,
                is_last,
            } => (4 + u8::from(is_first) + 2 * u8::from(is_last), resumes),
        };
        let mut bytes = [0; Self::SIZE];
        let mut put = |at: usize, field: &[u8]| bytes[at..][..field.len()].copy_from_slice(field);
        put(0, &self.number.to_le_bytes());
        put(8, &self.time.to_le_bytes());
        put(16, &resumes.to_le_bytes());
        put(24, &[kind]);
        put(Self::LENGTH_AT, &self.length.to_le_bytes());
        put(Self::CRC_AT, &self.crc.unwrap_or(0).to_le_bytes());
        put(Self::SEALED_AT, &[self.crc.is_some().into()]);
        bytes
    }

    /// `None` if the bytes are too few, or are not a slot's header.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let word = |at| field(bytes, at).map(u32::from_le_bytes);
        let long = |at| field(bytes, at).map(u64::from_le_bytes);
        Some(Self {
            number: long(0)?,
            time: long(8)?,
            content: match (word(24)?, long(16)?) {
                (1, 0) => Content::Events,
                (kind @ 4..8, resumes) => Content::Summary {
                    resumes,
                    is_first: kind & 1 != 0,
                    is_last: kind & 2 != 0,
                },
                _ => return None,
            },
            length: word(Self::LENGTH_AT)?,
            crc: match word(Self::SEALED_AT)? {
                0 => None,
                1 => Some(word(Self::CRC_AT)?),
                _ => return None,
            },
        })
    }

    pub fn checksum(self, records: &[u8]) -> u32 {
        let mut crc = crc32fast::Hasher::new();
        crc.update(&self.to_bytes()[..Self::CRC_AT]);
        crc.update(records);
        crc.finalize()
    }

    /// The header of a sealed slot that holds `records`.
    #[must_use]
    pub fn sealing(mut self, records: &[u8]) -> Self {
        self.length = records.len() as u32;
        self.crc = Some(self.checksum(records));
        self
    }

    /// Writes a sealed header over an open one, so that a kill leaves one or the other.
    pub(super) fn store_seal(self, to: &mut [u8]) {
        to[..Self::SEALED_AT].copy_from_slice(&self.to_bytes()[..Self::SEALED_AT]);
        std::sync::atomic::fence(std::sync::atomic::Ordering::Release);
        to[Self::SEALED_AT] = 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn trusted_slots_stay_within_the_limit_and_clear_of_the_next() {
        for limit in [16 << 10, 20_000, 100_000, 1 << 20, 64 << 20] {
            let layout = Layout::for_limit(limit);
            assert!(layout.is_valid());
            for newest in 0..3 * u64::from(layout.slots) {
                let next = layout.place(newest + 1);
                assert!(next.end <= limit);
                let kept = 0..u64::from(layout.kept).min(newest + 1);
                let mut trusted = kept.chain(layout.oldest(newest)..=newest);
                assert!(trusted.all(|number| layout.place(number) != next));
            }
        }
    }
}
