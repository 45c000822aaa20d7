//! The start of a recording. Numbers are little-endian.

use super::layout::Layout;

pub const MAGIC: [u8; 8] = *b"\x89ACCMON\n";
pub const VERSION: u32 = 2;
pub const SIZE: usize = 128;
pub const VERSION_1_SIZE: usize = 64;
pub const MOST_DAEMONS: usize = 8;

/// Why a recording stopped while its program ran on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    SizeLimit = 1,
    WriteError = 2,
}

/// The fields from `dropped` on are updated in place, outside the checksum.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Header {
    pub process: u32,
    pub parent: u32,
    /// The start, on the clock of the events.
    pub start: u64,
    /// The start, in nanoseconds since 1970.
    pub unix_start: u64,
    /// `None` in version 1, which has no field after `stop` either.
    pub layout: Option<Layout>,
    /// Events that came after the recording had stopped or ended.
    pub dropped: u64,
    pub stop: Option<Stop>,
    /// The number of the newest slot.
    pub newest: u64,
    pub has_exited: bool,
    pub ran_out_of_memory: bool,
    /// A forked child made calls that are in no recording.
    pub has_unrecorded_child: bool,
    /// The process ids of forked children that went on without this process, and then zeros.
    pub daemons: [u32; MOST_DAEMONS],
    /// When the process was seen to have died, on the clock of the events.
    pub died: Option<u64>,
    /// The process went on in another program, which began a recording of its own.
    pub has_called_exec: bool,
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
pub(super) const START_AT: usize = 24;
const UNIX_START_AT: usize = 32;
const CRC_AT: usize = 40;
pub(super) const STOP_AT: usize = 44;
pub(super) const EXITED_AT: usize = 45;
pub(super) const OUT_OF_MEMORY_AT: usize = 46;
pub(super) const UNRECORDED_CHILD_AT: usize = 47;
pub(super) const DROPPED_AT: usize = 48;
pub(super) const NEWEST_AT: usize = 56;
const LAYOUT_AT: usize = 64;
pub const DIED_AT: usize = 80;
pub(super) const CALLED_EXEC_AT: usize = 88;
pub(super) const DAEMONS_AT: usize = 96;

pub(super) fn field<const N: usize>(header: &[u8], at: usize) -> Option<[u8; N]> {
    header.get(at..)?.first_chunk().copied()
}

fn checksum(header: &[u8; SIZE], has_layout: bool) -> u32 {
    let mut crc = crc32fast::Hasher::new();
    crc.update(&header[..CRC_AT]);
    if has_layout {
        crc.update(&header[LAYOUT_AT..DIED_AT]);
    }
    crc.finalize()
}

impl Header {
    /// Of which version 1 has only the first `VERSION_1_SIZE`.
    pub fn to_bytes(&self) -> [u8; SIZE] {
        let mut header = [0; SIZE];
        let mut put = |at: usize, bytes: &[u8]| header[at..][..bytes.len()].copy_from_slice(bytes);
        put(0, &MAGIC);
        put(
            VERSION_AT,
            &self.layout.map_or(1, |_| VERSION).to_le_bytes(),
        );
        put(PROCESS_AT, &self.process.to_le_bytes());
        put(PARENT_AT, &self.parent.to_le_bytes());
        put(START_AT, &self.start.to_le_bytes());
        put(UNIX_START_AT, &self.unix_start.to_le_bytes());
        put(STOP_AT, &[self.stop.map_or(0, |stop| stop as u8)]);
        put(EXITED_AT, &[self.has_exited.into()]);
        put(OUT_OF_MEMORY_AT, &[self.ran_out_of_memory.into()]);
        put(UNRECORDED_CHILD_AT, &[self.has_unrecorded_child.into()]);
        put(DROPPED_AT, &self.dropped.to_le_bytes());
        put(NEWEST_AT, &self.newest.to_le_bytes());
        if let Some(layout) = self.layout {
            let numbers = [layout.slot_bytes, layout.slots, layout.kept];
            put(LAYOUT_AT, numbers.map(u32::to_le_bytes).as_flattened());
        }
        put(CALLED_EXEC_AT, &[self.has_called_exec.into()]);
        put(DIED_AT, &self.died.unwrap_or(0).to_le_bytes());
        put(
            DAEMONS_AT,
            self.daemons.map(u32::to_le_bytes).as_flattened(),
        );
        let crc = checksum(&header, self.layout.is_some());
        header[CRC_AT..STOP_AT].copy_from_slice(&crc.to_le_bytes());
        header
    }

    /// Reads the start of a file.
    pub fn parse(start: &[u8]) -> Result<Self, HeaderError> {
        if start.iter().zip(MAGIC).any(|(&byte, magic)| byte != magic) {
            return Err(HeaderError::Foreign);
        }
        let version = field(start, VERSION_AT).ok_or(HeaderError::CutShort)?;
        let size = match u32::from_le_bytes(version) {
            1 => VERSION_1_SIZE,
            VERSION => SIZE,
            other => return Err(HeaderError::Version(other)),
        };
        let mut header = [0; SIZE];
        header[..size].copy_from_slice(start.get(..size).ok_or(HeaderError::CutShort)?);
        Self::parse_fields(&header, size == SIZE).ok_or(HeaderError::Damaged)
    }

    fn parse_fields(header: &[u8; SIZE], has_layout: bool) -> Option<Self> {
        let word = |at| field(header, at).map(u32::from_le_bytes);
        let long = |at| field(header, at).map(u64::from_le_bytes);
        let flag = |at: usize| (header[at] <= u8::from(has_layout)).then_some(header[at] == 1);
        let layout = has_layout.then_some(Layout {
            slot_bytes: word(LAYOUT_AT)?,
            slots: word(LAYOUT_AT + 4)?,
            kept: word(LAYOUT_AT + 8)?,
        });
        if word(CRC_AT)? != checksum(header, has_layout) || !layout.is_none_or(Layout::is_valid) {
            return None;
        }
        Some(Self {
            process: word(PROCESS_AT)?,
            parent: word(PARENT_AT)?,
            start: long(START_AT)?,
            unix_start: long(UNIX_START_AT)?,
            layout,
            dropped: long(DROPPED_AT)?,
            stop: match header[STOP_AT] {
                0 => None,
                1 => Some(Stop::SizeLimit),
                2 => Some(Stop::WriteError),
                _ => return None,
            },
            newest: long(NEWEST_AT)?,
            has_exited: flag(EXITED_AT)?,
            ran_out_of_memory: flag(OUT_OF_MEMORY_AT)?,
            has_unrecorded_child: flag(UNRECORDED_CHILD_AT)?,
            daemons: std::array::from_fn(|index| word(DAEMONS_AT + 4 * index).unwrap_or(0)),
            died: Some(long(DIED_AT)?).filter(|&time| time != 0),
            has_called_exec: header[CALLED_EXEC_AT] == 1,
        })
    }

    /// After an exec or a restart, a later recording has the same process id.
    pub fn is_succeeded_by(&self, other: &Self) -> bool {
        other.process == self.process && other.unix_start > self.unix_start
    }

    /// `None` unless the file is a recording.
    pub fn of_file(file: &std::fs::File) -> Option<Self> {
        let mut start = [0; SIZE];
        let length = std::os::unix::fs::FileExt::read_at(file, &mut start, 0).ok()?;
        Self::parse(&start[..length]).ok()
    }
}
