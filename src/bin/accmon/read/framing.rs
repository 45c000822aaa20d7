//! What each format version provides: windows of records, in order, and how the file ends.

use std::io::{self, Read, Seek, SeekFrom};

use accmon::internal::views::recording::codec::Codec;
use anyhow::Result;

use super::Ending;

pub enum Next {
    Window {
        codec: Codec,
        /// Where in the file it begins.
        offset: u64,
        /// Whether a checksum covers all of it.
        is_verified: bool,
    },
    End(Ending),
}

pub trait Framing<R> {
    /// Replaces `window`, of which `decoded` bytes were records, with the next.
    fn next(&mut self, bytes: &mut Bytes<R>, window: &mut Vec<u8>, decoded: usize) -> Result<Next>;

    /// Where in the file the damage was, after `next` has found some.
    fn position(&self) -> u64;
}

/// A file, up to `end`.
pub struct Bytes<R> {
    source: R,
    pub end: u64,
}

impl<R: Read + Seek> Bytes<R> {
    pub fn new(mut source: R) -> io::Result<Self> {
        let end = source.seek(SeekFrom::End(0))?;
        Ok(Self { source, end })
    }

    /// Returns whether all `length` bytes were there.
    pub fn append_to(&mut self, to: &mut Vec<u8>, offset: u64, length: usize) -> io::Result<bool> {
        let available = self.end.saturating_sub(offset).min(length as u64);
        self.source.seek(SeekFrom::Start(offset.min(self.end)))?;
        to.reserve(available as usize);
        Ok((&mut self.source).take(available).read_to_end(to)? == length)
    }

    pub fn is_zero_from(&mut self, offset: u64) -> io::Result<bool> {
        const STEP: usize = 1 << 16;
        let mut chunk = Vec::new();
        for offset in (offset..self.end).step_by(STEP) {
            chunk.clear();
            self.append_to(&mut chunk, offset, STEP)?;
            if !is_zero(&chunk) {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

pub fn is_zero(bytes: &[u8]) -> bool {
    bytes.iter().all(|&byte| byte == 0)
}
