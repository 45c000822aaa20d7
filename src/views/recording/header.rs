//! The first 64 bytes of a recording. Numbers are little-endian.

pub const MAGIC: [u8; 8] = *b"\x89ACCMON\n";
pub const VERSION: u32 = 2;
pub const SIZE: usize = 64;

/// Why a recording stopped while its program ran on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    SizeLimit = 1,
    WriteError = 2,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    pub process: u32,
    pub parent: u32,
    /// The start, on the clock of the events.
    pub start: u64,
    /// The start, in nanoseconds since 1970.
    pub unix_start: u64,
    /// Events that are not in the file. It and `stop` are updated in place, outside the checksum.
    pub dropped: u64,
    pub stop: Option<Stop>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HeaderError {
    Foreign,
    CutShort,
    /// A format version that this build does not know.
    Version(u32),
    Damaged,
}

const VERSION_AT: usize = 8;
const PROCESS_AT: usize = 12;
const PARENT_AT: usize = 16;
const START_AT: usize = 24;
const UNIX_START_AT: usize = 32;
const CRC_AT: usize = 40;
const STOP_AT: usize = 44;
const DROPPED_AT: usize = 48;

fn field<const N: usize>(header: &[u8], at: usize) -> Result<[u8; N], HeaderError> {
    let bytes = header.get(at..).and_then(<[u8]>::first_chunk);
    bytes.copied().ok_or(HeaderError::CutShort)
}

/// Updates the fields that change while the program runs.
pub fn store_losses(header: &mut [u8], stop: Option<Stop>, dropped: u64) {
    header[STOP_AT] = stop.map_or(0, |stop| stop as u8);
    header[DROPPED_AT..][..8].copy_from_slice(&dropped.to_le_bytes());
}

impl Header {
    pub fn to_bytes(&self) -> [u8; SIZE] {
        let mut header = [0; SIZE];
        let mut put = |at: usize, bytes: &[u8]| header[at..][..bytes.len()].copy_from_slice(bytes);
        put(0, &MAGIC);
        put(VERSION_AT, &VERSION.to_le_bytes());
        put(PROCESS_AT, &self.process.to_le_bytes());
        put(PARENT_AT, &self.parent.to_le_bytes());
        put(START_AT, &self.start.to_le_bytes());
        put(UNIX_START_AT, &self.unix_start.to_le_bytes());
        let crc = crc32fast::hash(&header[..CRC_AT]);
        header[CRC_AT..STOP_AT].copy_from_slice(&crc.to_le_bytes());
        store_losses(&mut header, self.stop, self.dropped);
        header
    }

    /// Reads the start of a file.
    pub fn parse(header: &[u8]) -> Result<Self, HeaderError> {
        if header.iter().zip(MAGIC).any(|(&byte, magic)| byte != magic) {
            return Err(HeaderError::Foreign);
        }
        let word = |at| field(header, at).map(u32::from_le_bytes);
        let long = |at| field(header, at).map(u64::from_le_bytes);
        match word(VERSION_AT)? {
            1..=VERSION if header.len() < SIZE => return Err(HeaderError::CutShort),
            1..=VERSION if word(CRC_AT)? == crc32fast::hash(&header[..CRC_AT]) => {}
            1..=VERSION => return Err(HeaderError::Damaged),
            other => return Err(HeaderError::Version(other)),
        }
        Ok(Self {
            process: word(PROCESS_AT)?,
            parent: word(PARENT_AT)?,
            start: long(START_AT)?,
            unix_start: long(UNIX_START_AT)?,
            dropped: long(DROPPED_AT)?,
            stop: match word(STOP_AT)? {
                0 => None,
                1 => Some(Stop::SizeLimit),
                2 => Some(Stop::WriteError),
                _ => return Err(HeaderError::Damaged),
            },
        })
    }
}
