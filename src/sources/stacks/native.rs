//! Walking the C frames.

use std::mem::MaybeUninit;

use super::Walker;
use super::checked::KnownStack;
use super::recent::Recent;
use super::rule::{Preserved, Rule};
use super::steps::{Steps, UnwindStep};

/// A frame's registers.
#[derive(Clone, Copy, Default)]
pub struct Registers {
    /// Just after an instruction of the frame's function.
    pub ip: usize,
    pub sp: usize,
    preserved: [usize; 6],
}

impl Registers {
    /// Those of the function that this is written in, which must not return before the walk.
    /// On other processors than x86-64 they are zero, and there is no stack.
    #[inline(always)]
    pub fn here() -> Self {
        #[cfg_attr(not(target_arch = "x86_64"), expect(unused_mut))]
        let mut registers = Self::default();
        #[cfg(target_arch = "x86_64")]
        // SAFETY: it only copies registers, into others that calls do not preserve.
        unsafe {
            std::arch::asm!(
                "lea rax, [rip]",
                "mov rcx, rsp",
                "mov rdx, rbp",
                "mov rsi, rbx",
                "mov rdi, r12",
                "mov r8, r13",
                "mov r9, r14",
                "mov r10, r15",
                out("rax") registers.ip,
                out("rcx") registers.sp,
                out("rdx") registers.preserved[0],
                out("rsi") registers.preserved[1],
                out("rdi") registers.preserved[2],
                out("r8") registers.preserved[3],
                out("r9") registers.preserved[4],
                out("r10") registers.preserved[5],
                options(nostack, preserves_flags),
            );
        }
        registers
    }

    #[inline(always)]
    pub fn get(&self, register: Preserved) -> usize {
        self.preserved[register as usize]
    }
}

/// Deeper recursion is not followed to its end.
const MOST_STEPS: usize = 4096;

/// Where the frames that have been passed saved their callers' registers. Few walks need any, and
/// then the outermost frames mostly have them, so the frames are only listed.
struct SavedRegisters {
    /// The caller's stack pointer, and the rule.
    frames: [MaybeUninit<(usize, Rule)>; Self::LISTED],
    len: usize,
    /// By the frames before those; 0 if none did.
    earlier: [usize; 6],
}

impl SavedRegisters {
    const LISTED: usize = 32;

    #[inline(always)]
    fn new() -> Self {
        Self {
            frames: [const { MaybeUninit::uninit() }; Self::LISTED],
            len: 0,
            earlier: [0; 6],
        }
    }

    #[inline(always)]
    fn add(&mut self, callers_sp: usize, rule: Rule) {
        if self.len >= Self::LISTED {
            self.earlier = Preserved::ALL.map(|register| self.address_of(register));
            self.len = 0;
        }
        self.frames[self.len].write((callers_sp, rule));
        self.len += 1;
    }

    #[inline(always)]
    fn address_of(&self, register: Preserved) -> usize {
        // SAFETY: the first `len` have been written.
        let listed = self.frames[..self.len]
            .iter()
            .map(|it| unsafe { it.assume_init() });
        let outermost = listed
            .rev()
            .find_map(|(sp, rule)| Some(sp - rule.saves(register)?));
        outermost.unwrap_or(self.earlier[register as usize])
    }
}

impl Walker {
    /// Adds the callers of `start`'s function. If one has no table, it is not added but returned.
    #[inline(always)]
    pub(super) fn walk_native(
        &self,
        start: &Registers,
        stack: &KnownStack,
        recent: Option<&Recent>,
        steps: &mut Steps,
    ) -> Option<Registers> {
        let (mut ip, mut sp) = (start.ip, start.sp);
        stack.start_at(sp);
        let mut saved = SavedRegisters::new();
        let value_of = |register, saved: &SavedRegisters| match saved.address_of(register) {
            0 => Some(start.get(register)),
            address => stack.word(address),
        };
        for step in 0..MOST_STEPS {
            let call = ip.checked_sub(1).filter(|&it| it != 0)?;
            let rule = match recent {
                Some(recent) => recent.rule(sp, call, || self.rule_at(call)),
                None => self.rule_at(call),
            }?;
            if rule == Rule::NO_TABLE {
                let mut preserved = [0; 6];
                for register in Preserved::ALL {
                    preserved[register as usize] = value_of(register, &saved)?;
                }
                return Some(Registers { ip, sp, preserved });
            }
            if step > 0 && rule != Rule::NO_IMAGE {
                steps.push_native(UnwindStep::Native(call));
            }
            let callers_sp = rule.callers_stack_pointer(sp, || value_of(Preserved::Rbp, &saved));
            sp = callers_sp.filter(|&it| it > sp)?;
            ip = stack.word(sp - 8)?;
            saved.add(sp, rule);
        }
        steps.leave_out_the_rest();
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_register_is_where_the_outermost_frame_to_save_it_put_it() {
        let saving = |register: Preserved| Rule(1 | 2 << (28 + 6 * register as u32));
        let mut saved = SavedRegisters::new();
        saved.add(1000, saving(Preserved::R13));
        for sp in (2000..9000).step_by(32) {
            saved.add(sp, saving(Preserved::Rbx));
            let places = Preserved::ALL.map(|register| saved.address_of(register));
            assert_eq!(places, [0, sp - 16, 0, 1000 - 16, 0, 0]);
        }
    }
}
