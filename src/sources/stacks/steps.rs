//! The addresses of one stack, and its text.

use std::fmt::Write;
use std::hash::BuildHasher;
use std::mem::MaybeUninit;
use std::ops::Range;

use rustc_hash::FxBuildHasher;

use super::checked::KnownPages;
use super::green_thread;
use super::images::Images;
use crate::model::limits;
use crate::model::stack_text::{CodePlace, Shortfall, StackEntry};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum UnwindStep {
    Native(usize),
    Haskell(usize),
    /// The address of a `CostCentre`.
    Centre(usize),
    Missing(Shortfall),
}

impl UnwindStep {
    #[inline(always)]
    fn pack(self) -> u64 {
        let (kind, value) = match self {
            Self::Native(address) => (0, address),
            Self::Haskell(address) => (1, address),
            Self::Centre(address) => (2, address),
            Self::Missing(shortfall) => (3, shortfall as usize),
        };
        kind << 62 | value as u64
    }

    fn unpack(word: u64) -> Self {
        let value = (word << 2 >> 2) as usize;
        match word >> 62 {
            0 => Self::Native(value),
            1 => Self::Haskell(value),
            2 => Self::Centre(value),
            _ => Self::Missing(Shortfall::ALL[value]),
        }
    }
}

/// Of more C frames than this, the middle ones are left out.
const NATIVE: usize = 64;
const OUTERMOST_NATIVE: usize = 8;
pub const HASKELL: usize = 48;
pub const CENTRES: usize = 24;
const CAPACITY: usize = NATIVE + HASKELL + CENTRES + 8;

pub struct Steps {
    steps: [MaybeUninit<u64>; CAPACITY],
    len: usize,
    /// The green thread's id, or 0.
    pub task: u64,
}

impl Steps {
    #[inline(always)]
    pub fn new() -> Self {
        Self {
            steps: [const { MaybeUninit::uninit() }; CAPACITY],
            len: 0,
            task: 0,
        }
    }

    #[inline(always)]
    fn words(&self) -> &[u64] {
        // SAFETY: the first `len` have been written.
        unsafe { std::slice::from_raw_parts(self.steps.as_ptr().cast(), self.len) }
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }

    pub fn clear(&mut self) {
        (self.len, self.task) = (0, 0);
    }

    /// Also takes its task.
    #[inline(always)]
    pub fn append(&mut self, outer: &Self) {
        let count = outer.len.min(CAPACITY - self.len);
        self.steps[self.len..][..count].copy_from_slice(&outer.steps[..count]);
        (self.len, self.task) = (self.len + count, outer.task);
    }

    #[inline(always)]
    pub fn push(&mut self, step: UnwindStep) {
        if let Some(slot) = self.steps.get_mut(self.len) {
            slot.write(step.pack());
            self.len += 1;
        }
    }

    /// A function that calls itself is kept once, so that each depth is not a new stack.
    #[inline(always)]
    pub fn push_unless_repeated(&mut self, step: UnwindStep) {
        if self.words().last() != Some(&step.pack()) {
            self.push(step);
        }
    }

    #[inline(always)]
    pub fn push_native(&mut self, step: UnwindStep) {
        if self.len == NATIVE {
            let gap = NATIVE - OUTERMOST_NATIVE - 1;
            self.steps.copy_within(gap + 1..NATIVE, gap);
            self.steps[gap].write(UnwindStep::Missing(Shortfall::Depth).pack());
            self.len -= 1;
        }
        self.push(step);
    }

    pub fn leave_out_the_rest(&mut self) {
        self.push_unless_repeated(UnwindStep::Missing(Shortfall::Depth));
    }

    pub fn has_native_in(&self, code: &Range<usize>) -> bool {
        let mut steps = self.words().iter().map(|&word| UnwindStep::unpack(word));
        steps.any(|step| matches!(step, UnwindStep::Native(address) if code.contains(&address)))
    }

    /// Keeps the first few steps of each kind, so that far fewer stacks differ.
    pub fn abbreviated(&self, most: usize) -> Self {
        let (mut short, mut counts) = (Self::new(), [0; 4]);
        for &word in self.words() {
            let count = &mut counts[(word >> 62) as usize];
            *count += 1;
            match *count <= most {
                true => short.push_unless_repeated(UnwindStep::unpack(word)),
                false => short.leave_out_the_rest(),
            }
        }
        short
    }

    /// Never 0. Among all the stacks that a process may keep, two share one with a chance of 10^-10.
    #[inline(always)]
    pub fn fingerprint(&self) -> u64 {
        FxBuildHasher.hash_one(self.words()).max(1)
    }

    /// Appends whole entries, as far as the limit on a name allows.
    pub(super) fn write(&self, text: &mut String, images: &mut Images, pages: &KnownPages) {
        const ROOM: usize = limits::NAME_BYTES - 16;
        let (mut listed, mut count) = ([0; CAPACITY], 0);
        for &word in self.words() {
            let before = text.len();
            let mut place = |address: usize| {
                let place = images.find(address)?;
                let image = images.get(place);
                if !listed[..count].contains(&place) {
                    listed[count] = place;
                    count += 1;
                    let (identity, path) = (&*image.identity, &*image.path);
                    let entry = StackEntry::Image {
                        is_program: image.is_program,
                        identity,
                        path,
                    };
                    _ = write!(text, "{entry}");
                }
                Some(CodePlace {
                    image: listed.iter().position(|&it| it == place)?,
                    offset: address.wrapping_sub(image.base) as u64,
                })
            };
            let centre;
            let entry = match UnwindStep::unpack(word) {
                UnwindStep::Native(address) => place(address).map(StackEntry::Native),
                UnwindStep::Haskell(address) => place(address).map(StackEntry::Haskell),
                UnwindStep::Missing(shortfall) => Some(StackEntry::Missing(shortfall)),
                UnwindStep::Centre(address) => {
                    centre = green_thread::describe_centre(address, pages);
                    (centre.as_ref()).map(|(name, span)| StackEntry::CostCentre { name, span })
                }
            };
            _ = entry.map(|entry| write!(text, "{entry}"));
            if text.len() > ROOM {
                text.truncate(before);
                _ = write!(text, "{}", StackEntry::Missing(Shortfall::Depth));
                return;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_deep_stack_keeps_both_ends() {
        let mut steps = Steps::new();
        (1..=200).for_each(|address| steps.push_native(UnwindStep::Native(address)));
        let gap = UnwindStep::Missing(Shortfall::Depth).pack();
        let expected: Vec<_> = (1..=55).chain([gap]).chain(193..=200).collect();
        assert_eq!(steps.words(), expected);
        steps.push(UnwindStep::Haskell(7));
        let short = [1, 2, gap, UnwindStep::Haskell(7).pack()];
        assert_eq!(steps.abbreviated(2).words(), short);
    }
}
