//! The frames in a green thread's stack.

use crate::sources::stacks::Walker;
use crate::sources::stacks::checked::KnownPages;
use crate::sources::stacks::images::LoadedImage;
use crate::sources::stacks::steps::{self, Steps, UnwindStep};

// Closure types, from GHC's ClosureTypes.h.
const RET_BCO: u8 = 29;
const RET_SMALL: u8 = 30;
const RET_BIG: u8 = 31;
const RET_FUN: u8 = 32;
const UPDATE_FRAME: u8 = 33;
const CATCH_FRAME: u8 = 34;
const UNDERFLOW_FRAME: u8 = 35;
const STOP_FRAME: u8 = 36;
pub const BLACKHOLE: u8 = 38;
pub const TSO: u8 = 52;
const STACK: u8 = 53;
const ATOMICALLY_FRAME: u8 = 55;
const CATCH_STM_FRAME: u8 = 57;
const ANN_FRAME: u8 = 65;

const WORD: usize = 8;
/// Frames visited in one walk, the runtime's own and repeated ones included.
const MOST_FRAMES: usize = 256;

/// What the words before a piece of code say about it.
#[derive(Clone, Copy, Default)]
pub struct InfoTable {
    /// 0 if the address is not code.
    pub kind: u8,
    /// Of a frame, with its return address.
    words: u32,
}

impl InfoTable {
    fn read(image: &LoadedImage, code: usize) -> Option<Self> {
        let table = image
            .has_code_at(code)
            .then(|| image.bytes_from(code - 16))??;
        let layout = u64::from_ne_bytes(*table.first_chunk()?);
        let kind = u32::from_ne_bytes(*table.get(8..)?.first_chunk()?);
        let kind = u8::try_from(kind).ok()?;
        let payload = match kind {
            RET_BIG => {
                let bitmap = image.bytes_from(code.wrapping_add_signed(layout as i32 as isize))?;
                u64::from_ne_bytes(*bitmap.first_chunk()?)
            }
            _ => layout & 63,
        };
        let words = u32::try_from(payload).ok()?.checked_add(1)?;
        Some(Self { kind, words })
    }
}

/// One piece of a stack. Every word from `start` to `end` is in one readable block of the heap.
#[derive(Clone, Copy)]
pub struct Chunk {
    start: usize,
    end: usize,
    /// Up to date unless this is the top of a running thread's stack.
    saved_pointer: usize,
    header: usize,
}

impl Chunk {
    /// What SpLim is while it is in use.
    pub fn limit(&self) -> usize {
        const RESERVED_STACK_WORDS: usize = 21;
        self.start + RESERVED_STACK_WORDS * WORD
    }

    #[inline(always)]
    fn word(&self, address: usize, pages: &KnownPages) -> Option<usize> {
        (address >= self.start && address < self.end).then(|| pages.word(address, 0))?
    }
}

impl Walker {
    #[inline(always)]
    pub(super) fn info_table(&self, code: usize) -> Option<InfoTable> {
        // A thread's arguments and locals are tried too; those that cannot be code are not remembered.
        const HASKELL_HEAP: std::ops::Range<usize> = 0x42_0000_0000..0x142_0000_0000;
        let packed = self.info_tables.get(code as u64).or_else(|| {
            let is_likely = code.is_multiple_of(WORD) && (1 << 16..1 << 47).contains(&code);
            (is_likely && !HASKELL_HEAP.contains(&code)).then(|| self.learn_info_table(code))?
        })?;
        Some(InfoTable {
            kind: packed as u8,
            words: (packed >> 8) as u32,
        })
    }

    #[cold]
    fn learn_info_table(&self, code: usize) -> Option<u64> {
        let mut learning = self.learn()?;
        let table = (learning.images.at(code)).and_then(|image| InfoTable::read(image, code));
        let table = table.unwrap_or_default();
        let packed = 1 << 63 | u64::from(table.words) << 8 | u64::from(table.kind);
        self.info_tables.insert(code as u64, packed);
        Some(packed)
    }

    pub(super) fn chunk(&self, object: usize, header: usize, pages: &KnownPages) -> Option<Chunk> {
        (self.info_table(pages.word(object, 0)?)?.kind == STACK).then_some(())?;
        let start = object + header + 2 * WORD;
        Some(Chunk {
            start,
            end: start + WORD * pages.word(object, header)? as u32 as usize,
            saved_pointer: pages.word(object + header, WORD)?,
            header,
        })
    }

    /// In an unsafe call, Sp may point at arguments. The frames begin at the first word from which
    /// they fill the chunk exactly.
    pub(super) fn walk_from_near(
        &self,
        pointer: usize,
        chunk: Chunk,
        pages: &KnownPages,
        steps: &mut Steps,
    ) -> Option<()> {
        const MOST_ARGUMENTS: usize = 256;
        let before = steps.len();
        let mut starts = (pointer..chunk.end).step_by(WORD).take(MOST_ARGUMENTS);
        starts.find_map(|start| {
            steps.truncate(before);
            self.walk_frames(start, chunk, pages, steps)
        })
    }

    /// The first frame only returns to the function that made the call, and is left out.
    pub(super) fn walk_suspended(
        &self,
        chunk: Chunk,
        pages: &KnownPages,
        steps: &mut Steps,
    ) -> Option<()> {
        let first = self.info_table(chunk.word(chunk.saved_pointer, pages)?)?;
        matches!(first.kind, RET_SMALL | RET_BIG).then_some(())?;
        let second = chunk.saved_pointer + WORD * first.words as usize;
        self.walk_frames(second, chunk, pages, steps)
    }

    /// `None` if there is anything but frames between `at` and the end of the stack.
    fn walk_frames(
        &self,
        mut at: usize,
        mut chunk: Chunk,
        pages: &KnownPages,
        steps: &mut Steps,
    ) -> Option<()> {
        let full = steps.len() + steps::HASKELL;
        let (mut left, mut previous) = (MOST_FRAMES, 0);
        while left > 0 {
            left -= 1;
            let code = chunk.word(at, pages)?;
            let table = self.info_table(code)?;
            let next = at + WORD * table.words as usize;
            at = match table.kind {
                RET_SMALL | RET_BIG if steps.len() == full => break,
                // `mapM` and its like leave long runs of one frame.
                RET_SMALL | RET_BIG if code == previous => {
                    let places = (next..chunk.end).step_by(next - at).take(left);
                    let more = pages.run_of(code, places);
                    left -= more;
                    next + more * (next - at)
                }
                RET_SMALL | RET_BIG => {
                    steps.push_unless_repeated(UnwindStep::Haskell(code));
                    next
                }
                RET_FUN => {
                    let payload = u32::try_from(chunk.word(at + WORD, pages)?).ok()?;
                    at + WORD * (3 + payload as usize)
                }
                UPDATE_FRAME | CATCH_FRAME | ATOMICALLY_FRAME..=CATCH_STM_FRAME | ANN_FRAME => next,
                UNDERFLOW_FRAME if next == chunk.end => {
                    chunk = self.chunk(chunk.word(next - WORD, pages)?, chunk.header, pages)?;
                    chunk.saved_pointer
                }
                STOP_FRAME if next == chunk.end => return Some(()),
                // The interpreter's frames have no address in any file.
                RET_BCO => break,
                _ => return None,
            };
            previous = code;
        }
        steps.leave_out_the_rest();
        Some(())
    }
}
