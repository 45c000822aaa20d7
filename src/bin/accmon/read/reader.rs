//! Records out of a stream of bytes, and telling a file that was cut off from one that is damaged.

use std::io::{self, Read};

use accmon::internal::model::Event;
use accmon::internal::views::recording::codec::{Codec, MAX_PLAIN_RECORD, MAX_RECORD};
use accmon::internal::views::recording::header::{self, Header, HeaderError};
use anyhow::{Result, anyhow};

use super::{Damage, Names};

const BUFFER: usize = 8 * MAX_RECORD;
/// Bytes kept from before the next record, so that the end of the file can always be looked at.
const LOOK_BACK: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Exited,
    /// By a signal, `abort`, `_exit` or `exec`. The file has every event up to then.
    Died,
    /// The file has lost its end.
    CutOff,
    StillRunning,
}

/// What is known of a recording once it has been read.
pub struct Outcome {
    pub header: Header,
    pub names: Names,
    pub ending: Ending,
    pub records: u64,
    /// Records after the last checksum.
    pub unverified: u64,
    pub duration_ns: u64,
}

pub struct Reader<R> {
    source: R,
    header: Header,
    names: Names,
    codec: Codec,
    buffer: Vec<u8>,
    /// Where in the file the buffer begins.
    offset: u64,
    position: usize,
    is_drained: bool,
    is_growing: bool,
    crc: crc32fast::Hasher,
    /// Where in the buffer the bytes that `crc` lacks begin.
    hashed_to: usize,
    records: u64,
    most_records: u64,
    verified: u64,
    ending: Option<Ending>,
}

impl<R: Read> Reader<R> {
    /// `is_growing` says that a process is still writing to the file.
    pub fn new(mut source: R, is_growing: bool) -> Result<Self> {
        let mut buffer = Vec::with_capacity(BUFFER);
        (&mut source)
            .take(header::SIZE as u64)
            .read_to_end(&mut buffer)?;
        let header = Header::parse(&buffer).map_err(|error| explain(error, &buffer))?;
        Ok(Self {
            source,
            header,
            names: Names::default(),
            codec: Codec::starting_at(header.start),
            buffer,
            offset: 0,
            position: header::SIZE,
            is_drained: false,
            is_growing,
            crc: crc32fast::Hasher::new(),
            hashed_to: header::SIZE,
            records: 0,
            most_records: u64::MAX,
            verified: 0,
            ending: None,
        })
    }

    pub fn header(&self) -> &Header {
        &self.header
    }

    /// Reads no further than an earlier reading did, even if the file has grown since.
    pub fn repeat(mut self, earlier: &Outcome) -> Result<Self> {
        let identity = |header: &Header| (header.process, header.start);
        anyhow::ensure!(
            identity(&self.header) == identity(&earlier.header),
            "it was overwritten while it was being read"
        );
        self.most_records = earlier.records;
        Ok(self)
    }

    /// Visits the events up to `deadline`, and returns the time of the next, if there is one.
    /// Times are nanoseconds since the start of the recording.
    pub fn read_until(
        &mut self,
        deadline: u64,
        mut visit: impl FnMut(&Names, u64, Event) -> Result<()>,
    ) -> Result<Option<u64>> {
        while self.ending.is_none() && self.records < self.most_records {
            if self.buffer.len() - self.position < MAX_RECORD && !self.is_drained {
                self.refill()?;
            }
            let (mut rest, mut codec) = (&self.buffer[self.position..], self.codec);
            let Some(event) = codec.decode(&mut rest) else {
                self.ending = Some(self.judge_tail().map_err(|error| self.locate(error))?);
                break;
            };
            let time = codec.time() - self.header.start;
            if time > deadline {
                return Ok(Some(time));
            }
            let next = self.buffer.len() - rest.len();
            let result = match event {
                Event::Checksum { crc } => self.verify(crc),
                Event::Exit {} => self.exit(codec, next),
                _ => (self.names.learn(&event).map_err(Into::into))
                    .and_then(|()| visit(&self.names, time, event)),
            };
            result.map_err(|error| self.locate(error))?;
            (self.codec, self.position) = (codec, next);
            self.records += 1;
        }
        Ok(None)
    }

    pub fn read_all(
        mut self,
        visit: impl FnMut(&Names, u64, Event) -> Result<()>,
    ) -> Result<Outcome> {
        self.read_until(u64::MAX, visit)?;
        Ok(self.finish())
    }

    pub fn finish(self) -> Outcome {
        Outcome {
            header: self.header,
            names: self.names,
            ending: self.ending.unwrap_or(Ending::CutOff),
            records: self.records,
            unverified: self.records - self.verified,
            duration_ns: self.codec.time() - self.header.start,
        }
    }

    fn refill(&mut self) -> io::Result<()> {
        self.crc.update(&self.buffer[self.hashed_to..self.position]);
        let used = self.position - LOOK_BACK;
        self.buffer.drain(..used);
        self.offset += used as u64;
        (self.position, self.hashed_to) = (LOOK_BACK, LOOK_BACK);
        let room = BUFFER - self.buffer.len();
        let read = (&mut self.source)
            .take(room as u64)
            .read_to_end(&mut self.buffer)?;
        self.is_drained = read < room;
        Ok(())
    }

    fn verify(&mut self, crc: u32) -> Result<()> {
        self.crc.update(&self.buffer[self.hashed_to..self.position]);
        self.hashed_to = self.position;
        if std::mem::take(&mut self.crc).finalize() != crc {
            return Err(Damage("the records before this checksum do not match it").into());
        }
        self.verified = self.records + 1;
        Ok(())
    }

    fn exit(&mut self, codec: Codec, next: usize) -> Result<()> {
        if self.verified != self.records || codec.time() != self.codec.time() {
            return Err(Damage("the exit record does not directly follow a checksum").into());
        }
        if !self.is_zero_from(next)? {
            return Err(Damage("there is more after the exit record").into());
        }
        self.verified += 1;
        self.ending = Some(Ending::Exited);
        Ok(())
    }

    /// Says why there is no valid record at the current position.
    #[cold]
    fn judge_tail(&mut self) -> Result<Ending> {
        let tail = &self.buffer[self.position..];
        let tag = tail.first().copied();
        if self.is_growing {
            Ok(Ending::StillRunning)
        } else if self.is_drained && ends_with_exit(&self.buffer) {
            Err(Damage("the records do not lead to the exit record that ends the file").into())
        } else if tag == Some(0) {
            // The tag is written last, so a killed process may leave one record without it.
            let after_torn_record = self.buffer.len().min(self.position + MAX_RECORD);
            match self.is_zero_from(after_torn_record)? {
                true => Ok(Ending::Died),
                false => Err(Damage("there is a gap in the records").into()),
            }
        } else if tail.len() < MAX_RECORD && tag.is_none_or(is_tag) {
            Ok(Ending::CutOff)
        } else {
            Err(Damage("a record is malformed").into())
        }
    }

    fn is_zero_from(&mut self, position: usize) -> io::Result<bool> {
        let is_zero = |bytes: &[u8]| bytes.iter().all(|&byte| byte == 0);
        let mut chunk = self.buffer[position..].to_vec();
        while is_zero(&chunk) {
            chunk.clear();
            if (&mut self.source)
                .take(BUFFER as u64)
                .read_to_end(&mut chunk)?
                == 0
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    #[cold]
    fn locate(&self, error: anyhow::Error) -> anyhow::Error {
        if !error.is::<Damage>() {
            return error;
        }
        let place = self.offset + self.position as u64;
        error.context(format!(
            "the recording is damaged at or before byte {place}"
        ))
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

fn explain(error: HeaderError, start: &[u8]) -> anyhow::Error {
    match error {
        HeaderError::Foreign => {
            let hint = match start {
                [b'{', ..] => ": it looks like JSON, and ACCMON_RECORD is what makes recordings",
                [0x1f, 0x8b, ..] | [0x28, 0xb5, 0x2f, 0xfd, ..] => ": decompress it first",
                _ => "",
            };
            anyhow!("not an accmon recording{hint}")
        }
        HeaderError::CutShort if start.is_empty() => anyhow!("the file is empty"),
        HeaderError::CutShort => anyhow!("the recording is cut off inside its header"),
        HeaderError::Damaged | HeaderError::Version(0) => {
            anyhow!("the recording is damaged in its header")
        }
        HeaderError::Version(version) => anyhow!(
            "the recording has format version {version}, and this accmon reads up to {}: \
             install a newer one",
            header::VERSION
        ),
    }
}
