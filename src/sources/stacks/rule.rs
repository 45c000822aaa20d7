//! How to get from an x86-64 frame to its caller's, read from `.eh_frame` and packed in a word.

use gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameHdr, NativeEndian, Register, RegisterRule,
    UnwindContext, UnwindSection, UnwindTableRow, X86_64,
};

use super::images::LoadedImage;

/// The registers that a callee preserves, in the order in which they are kept here.
#[derive(Clone, Copy)]
pub enum Preserved {
    Rbp,
    Rbx,
    R12,
    R13,
    R14,
    R15,
}

impl Preserved {
    pub const ALL: [Self; 6] = [
        Self::Rbp,
        Self::Rbx,
        Self::R12,
        Self::R13,
        Self::R14,
        Self::R15,
    ];
}

const PRESERVED: [Register; 6] = [
    X86_64::RBP,
    X86_64::RBX,
    X86_64::R12,
    X86_64::R13,
    X86_64::R14,
    X86_64::R15,
];

/// From the low end: 3 bits of kind, 25 of the frame's size in words, and 6 for each preserved
/// register: how many words below the caller's stack pointer it is saved, or 0 if it is not.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Rule(pub u64);

impl Rule {
    const FROM_RSP: u64 = 1;
    const FROM_RBP: u64 = 2;
    /// The outermost frame, or one whose rule is too intricate, as a signal's is.
    const LAST: Self = Self(3);
    /// Code with no table, as GHC's is.
    pub const NO_TABLE: Self = Self(4);
    /// Not in any file, as compiled code in a JIT is not.
    pub const NO_IMAGE: Self = Self(5);

    /// `None` if the walk ends here.
    #[inline(always)]
    pub fn callers_stack_pointer(
        self,
        rsp: usize,
        rbp: impl FnOnce() -> Option<usize>,
    ) -> Option<usize> {
        let size = (self.0 & 0x0fff_fff8) as usize;
        match self.0 & 7 {
            Self::FROM_RSP => Some(rsp.wrapping_add(size)),
            Self::FROM_RBP => Some(rbp()?.wrapping_add(size)),
            _ => None,
        }
    }

    /// How many bytes below the caller's stack pointer the register is saved, if it is.
    #[inline(always)]
    pub fn saves(self, register: Preserved) -> Option<usize> {
        Some((self.0 >> (28 + 6 * register as u32) & 63) as usize * 8).filter(|&it| it != 0)
    }

    pub fn at(image: &LoadedImage, address: usize, context: &mut UnwindContext<usize>) -> Self {
        // SAFETY: no preconditions.
        let is_loader =
            image.base != 0 && image.base as u64 == unsafe { libc::getauxval(libc::AT_BASE) };
        // The loader's entry point has no table, and no caller.
        let without_table = if is_loader {
            Self::LAST
        } else {
            Self::NO_TABLE
        };
        row_at(image, address, context)
            .map_or(without_table, |row| Self::pack(row).unwrap_or(Self::LAST))
    }

    fn pack(row: &UnwindTableRow<usize>) -> Option<Self> {
        let CfaRule::RegisterAndOffset { register, offset } = *row.cfa() else {
            return None;
        };
        let kind = match register {
            X86_64::RSP => Self::FROM_RSP,
            X86_64::RBP => Self::FROM_RBP,
            _ => return None,
        };
        let returns_as_usual = row.register(X86_64::RA) == Some(RegisterRule::Offset(-8));
        let size = u64::try_from(offset)
            .ok()
            .filter(|it| it & !0x0fff_fff8 == 0)?;
        let mut packed = returns_as_usual.then_some(kind | size)?;
        for (index, register) in PRESERVED.into_iter().enumerate() {
            let words = match row.register(register) {
                None | Some(RegisterRule::SameValue) => 0,
                Some(RegisterRule::Offset(at @ -504..0)) if at % 8 == 0 => (at / -8) as u64,
                Some(_) => return None,
            };
            packed |= words << (28 + 6 * index);
        }
        Some(Self(packed))
    }
}

fn row_at<'a>(
    image: &LoadedImage,
    address: usize,
    context: &'a mut UnwindContext<usize>,
) -> Option<&'a UnwindTableRow<usize>> {
    let index_at = image.unwinding_index?;
    let bases = BaseAddresses::default().set_eh_frame_hdr(index_at as u64);
    let index = EhFrameHdr::new(image.bytes_from(index_at)?, NativeEndian);
    let index = index.parse(&bases, 8).ok()?;
    let frames_at = index.eh_frame_ptr().direct().ok()?;
    let frames = EhFrame::new(image.bytes_from(frames_at as usize)?, NativeEndian);
    let (bases, cie) = (bases.set_eh_frame(frames_at), EhFrame::cie_from_offset);
    (index.table()?)
        .unwind_info_for_address(&frames, &bases, context, address as u64, cie)
        .ok()
}
