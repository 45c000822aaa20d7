//! Version 2: the kept slots, then a summary if later ones have been overwritten, then the rest.

use std::io::{Read, Seek};

use accmon::internal::views::recording::codec::Codec;
use accmon::internal::views::recording::header::Header;
use accmon::internal::views::recording::layout::{Content, Layout, SlotHeader};
use anyhow::Result;

use super::framing::{Bytes, Framing, Next, is_zero};
use super::{Damage, Ending};

/// A checksum that fails before this many zeros means a lost end, and not a changed byte.
const ZEROED_END: usize = 8;

/// What is known of the window that was given last.
#[derive(Clone, Copy)]
enum Given {
    /// Its checksum holds.
    Whole,
    /// The writer had not finished it, but had written `length` bytes.
    Open { length: usize, is_short: bool },
    /// Its end is lost.
    Partial,
}

pub struct SlotOrder {
    layout: Layout,
    newest: u64,
    has_exited: bool,
    is_growing: bool,
    next: u64,
    given: Given,
    has_lost_slots: bool,
    position: u64,
}

impl SlotOrder {
    pub fn new(header: &Header, layout: Layout, is_growing: bool) -> Self {
        Self {
            layout,
            newest: header.newest,
            has_exited: header.has_exited,
            is_growing,
            next: 0,
            given: Given::Whole,
            has_lost_slots: false,
            position: 0,
        }
    }

    /// `None` if the slot has been cut off, zeroed or overwritten.
    fn header<R: Read + Seek>(
        &self,
        bytes: &mut Bytes<R>,
        number: u64,
    ) -> Result<Option<SlotHeader>> {
        let (place, mut start) = (self.layout.place(number), Vec::new());
        let is_there = bytes.append_to(&mut start, place.start, SlotHeader::SIZE)?;
        let room = place.end - place.start - SlotHeader::SIZE as u64;
        match SlotHeader::parse(&start) {
            Some(header) if header.number == number && u64::from(header.length) <= room => {
                Ok(Some(header))
            }
            _ if !is_there || self.is_growing || is_zero(&start[24..]) => Ok(None),
            _ => Err(Damage("a slot's header is malformed").into()),
        }
    }

    /// Appends a slot's records, and all that follows them if it is not sealed.
    fn load<R: Read + Seek>(
        &mut self,
        bytes: &mut Bytes<R>,
        header: SlotHeader,
        to: &mut Vec<u8>,
    ) -> Result<Given> {
        let place = self.layout.place(header.number);
        let (offset, before) = (place.start + SlotHeader::SIZE as u64, to.len());
        let length = header.length as usize;
        let Some(crc) = header.crc else {
            let is_short = !bytes.append_to(to, offset, (place.end - offset) as usize)?;
            return Ok(Given::Open { length, is_short });
        };
        let is_there = bytes.append_to(to, offset, length)?;
        if is_there && header.checksum(&to[before..]) == crc {
            return Ok(Given::Whole);
        }
        let zeros = to[before..]
            .iter()
            .rev()
            .take_while(|&&byte| byte == 0)
            .count();
        if is_there && zeros < ZEROED_END && !self.is_growing {
            self.position = offset + length as u64;
            return Err(Damage("the records of a slot do not match its checksum").into());
        }
        to.truncate(to.len() - if is_there { zeros } else { 0 });
        Ok(Given::Partial)
    }

    /// The parts of the earliest summary that all the slots up to the newest follow.
    fn find_summary<R: Read + Seek>(&mut self, bytes: &mut Bytes<R>) -> Result<Vec<SlotHeader>> {
        let (mut found, mut parts) = (Vec::new(), Vec::new());
        for number in (self.layout.oldest(self.newest)..=self.newest).rev() {
            self.position = self.layout.place(number).start + SlotHeader::SIZE as u64;
            let Some(header) = self.header(bytes, number)? else {
                self.has_lost_slots = true;
                break;
            };
            if let Content::Summary { is_last, .. } = header.content {
                if is_last {
                    parts.clear();
                }
                if is_last || !parts.is_empty() {
                    parts.push(header);
                }
            } else if let Some(Content::Summary {
                resumes,
                is_first: true,
                ..
            }) = parts.last().map(|part| part.content)
                && resumes == number
            {
                found = std::mem::take(&mut parts);
            }
        }
        found.reverse();
        Ok(found)
    }

    fn give_summary<R: Read + Seek>(
        &mut self,
        bytes: &mut Bytes<R>,
        window: &mut Vec<u8>,
    ) -> Result<Next> {
        let parts = self.find_summary(bytes)?;
        let Some(&SlotHeader {
            number,
            time,
            content: Content::Summary { resumes, .. },
            ..
        }) = parts.first()
        else {
            return match self.has_lost_slots {
                true => Ok(self.lost()),
                false => {
                    Err(Damage("no summary stands for the slots that were overwritten").into())
                }
            };
        };
        for part in parts {
            if !matches!(self.load(bytes, part, window)?, Given::Whole) {
                return Ok(self.lost());
            }
        }
        self.next = resumes;
        Ok(self.window(number, time))
    }

    fn window(&mut self, number: u64, time: u64) -> Next {
        self.position = 0;
        Next::Window {
            codec: Codec::starting_at(time),
            offset: self.layout.place(number).start + SlotHeader::SIZE as u64,
            is_verified: matches!(self.given, Given::Whole),
        }
    }

    fn lost(&self) -> Next {
        Next::End(match self.is_growing {
            true => Ending::StillRunning,
            false => Ending::CutOff,
        })
    }

    /// Whether the window gave all the records that were written to it.
    fn was_intact(&self, window: &[u8], decoded: usize) -> Result<bool, Damage> {
        let (written, may_end_here) = match self.given {
            Given::Whole => (window.len(), true),
            // The writer keeps room at the end, and takes a little of the first slot at a time.
            Given::Open { length, is_short } => (length, !is_short || length < window.len()),
            Given::Partial => return Ok(false),
        };
        let is_lost = || written > window.len() || is_zero(&window[written - 1..]);
        match self.given {
            _ if decoded >= written => Ok(may_end_here),
            Given::Open { .. } if self.is_growing || is_lost() => Ok(false),
            _ => Err(Damage("a record is malformed")),
        }
    }
}

impl<R: Read + Seek> Framing<R> for SlotOrder {
    fn next(&mut self, bytes: &mut Bytes<R>, window: &mut Vec<u8>, decoded: usize) -> Result<Next> {
        if !self.was_intact(window, decoded)? {
            return Ok(self.lost());
        }
        window.clear();
        while self.next <= self.newest {
            if self.next == u64::from(self.layout.kept)
                && self.layout.oldest(self.newest) > self.next
            {
                return match self.given {
                    Given::Whole => self.give_summary(bytes, window),
                    _ => Ok(self.lost()),
                };
            }
            self.position = self.layout.place(self.next).start + SlotHeader::SIZE as u64;
            let Some(header) = self.header(bytes, self.next)? else {
                return Ok(self.lost());
            };
            self.next += 1;
            if header.content == Content::Events {
                // Only the last window can be open.
                if !matches!(self.given, Given::Whole) {
                    return Ok(self.lost());
                }
                self.given = self.load(bytes, header, window)?;
                return Ok(self.window(header.number, header.time));
            }
        }
        Ok(match self.given {
            _ if self.has_lost_slots && !self.is_growing => self.lost(),
            Given::Whole if self.has_exited => Next::End(Ending::Exited),
            _ if self.has_exited || self.is_growing => self.lost(),
            _ => Next::End(Ending::Died),
        })
    }

    fn position(&self) -> u64 {
        self.position
    }
}
