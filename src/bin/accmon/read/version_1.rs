//! Version 1: one stream of records, with checksums among them.

use std::io::{Read, Seek};

use accmon::internal::model::Event;
use accmon::internal::views::recording::codec::{Codec, MAX_PLAIN_RECORD, MAX_RECORD};
use accmon::internal::views::recording::header::{self, Header};
use anyhow::Result;

use super::framing::{Bytes, Framing, Next};
use super::{Damage, Ending};

const CHUNK: usize = 8 * MAX_RECORD;

pub struct Stream {
    codec: Codec,
    /// Where in the file the next record begins.
    position: u64,
    crc: crc32fast::Hasher,
    follows_checksum: bool,
    has_exited: bool,
    has_stopped: bool,
    is_growing: bool,
    is_damaged: bool,
}

impl Stream {
    pub fn new(header: &Header, is_growing: bool) -> Self {
        Self {
            codec: Codec::starting_at(header.start),
            position: header::VERSION_1_SIZE as u64,
            crc: crc32fast::Hasher::new(),
            follows_checksum: false,
            has_exited: false,
            has_stopped: header.stop.is_some(),
            is_growing,
            is_damaged: false,
        }
    }

    /// Passes the whole records that `chunk` begins with, and returns their length.
    fn check_records(&mut self, chunk: &[u8]) -> Result<usize, Damage> {
        let (start, mut rest, mut hashed_to) = (self.position, chunk, 0);
        while !self.has_exited {
            let (from, time) = (chunk.len() - rest.len(), self.codec.time());
            let Some(event) = self.codec.decode(&mut rest) else {
                break;
            };
            self.position = start + (chunk.len() - rest.len()) as u64;
            match event {
                Event::Checksum { crc } => {
                    self.crc.update(&chunk[hashed_to..from]);
                    hashed_to = from;
                    if std::mem::take(&mut self.crc).finalize() != crc {
                        return Err(Damage("the records before this checksum do not match it"));
                    }
                }
                Event::Exit {} if !self.follows_checksum || time != self.codec.time() => {
                    return Err(Damage(
                        "the exit record does not directly follow a checksum",
                    ));
                }
                Event::Exit {} => self.has_exited = true,
                _ => {}
            }
            self.follows_checksum = matches!(event, Event::Checksum { .. });
        }
        let length = chunk.len() - rest.len();
        self.crc.update(&chunk[hashed_to..length]);
        Ok(length)
    }

    /// Says why `tail` does not begin with a valid record.
    fn judge_tail<R: Read + Seek>(&self, bytes: &mut Bytes<R>, tail: &[u8]) -> Result<Ending> {
        let mut last = Vec::new();
        bytes.append_to(&mut last, bytes.end.saturating_sub(16), 16)?;
        let tag = tail.first().copied();
        if self.has_exited && bytes.is_zero_from(self.position)? {
            Ok(Ending::Exited)
        } else if self.has_exited {
            Err(Damage("there is more after the exit record").into())
        } else if self.is_growing {
            Ok(Ending::StillRunning)
        } else if ends_with_exit(&last) {
            Err(Damage("the records do not lead to the exit record that ends the file").into())
        } else if tag == Some(0) {
            // The tag is written last, so a killed process may leave one record without it.
            match bytes.is_zero_from(self.position + MAX_RECORD as u64)? {
                true if self.could_have_died(bytes.end) => Ok(Ending::Died),
                true => Ok(Ending::CutOff),
                false => Err(Damage("there is a gap in the records").into()),
            }
        } else if tail.len() < MAX_RECORD && tag.is_none_or(is_tag) {
            Ok(Ending::CutOff)
        } else {
            Err(Damage("a record is malformed").into())
        }
    }

    /// Whether the writer would have had a file of `length` at this point. If not, the zeros were
    /// records once. It began with 1 KiB, went to 64 KiB and doubled that, by 2 MiB at most.
    fn could_have_died(&self, length: u64) -> bool {
        let previous = match length {
            1024 => 0,
            65_536 => 1024,
            _ if length <= 4 << 20 && length.is_power_of_two() => length / 2,
            _ if length > 4 << 20 && length.is_multiple_of(2 << 20) => length - (2 << 20),
            // It was at its limit, or the disk was full.
            _ => return self.has_stopped,
        };
        self.position + 2 * MAX_RECORD as u64 >= previous
    }
}

impl<R: Read + Seek> Framing<R> for Stream {
    fn next(&mut self, bytes: &mut Bytes<R>, window: &mut Vec<u8>, _: usize) -> Result<Next> {
        let (codec, offset) = (self.codec, self.position);
        window.clear();
        bytes.append_to(window, offset, CHUNK)?;
        self.is_damaged = true;
        let next = match self.check_records(window)? {
            0 => Next::End(self.judge_tail(bytes, window)?),
            length => {
                window.truncate(length);
                Next::Window {
                    codec,
                    offset,
                    is_verified: false,
                }
            }
        };
        self.is_damaged = false;
        Ok(next)
    }

    fn position(&self) -> u64 {
        if self.is_damaged { self.position } else { 0 }
    }
}

fn is_tag(byte: u8) -> bool {
    let mut record = [0; MAX_PLAIN_RECORD];
    record[0] = byte;
    Codec::starting_at(0).decode(&mut &record[..]).is_some()
}

/// Whether the bytes end as those of a process that exited do: a checksum, then the exit record.
fn ends_with_exit(bytes: &[u8]) -> bool {
    // Shorter endings, which need a tiny CRC, could be the inside of another record.
    (7..=9)
        .filter_map(|length| bytes.rchunks_exact(length).next())
        .any(|mut rest| {
            let mut codec = Codec::starting_at(0);
            matches!(codec.decode(&mut rest), Some(Event::Checksum { .. }))
                && codec.decode(&mut rest) == Some(Event::Exit {})
                && (codec.time(), rest.len()) == (0, 0)
        })
}
