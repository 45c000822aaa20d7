//! Walking the C frames.

use super::Walker;
use super::checked::KnownStack;
use super::rule::{Preserved, Rule};
use super::steps::{Steps, UnwindStep};

/// A frame's registers.
#[derive(Clone, Copy, Default)]
#[repr(C)]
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
        // SAFETY: it writes only the struct, whose layout is C's, and the scratch register.
        unsafe {
            std::arch::asm!(
                "lea rax, [rip]",
                "mov [rdi], rax",
                "mov [rdi + 8], rsp",
                "mov [rdi + 16], rbp",
                "mov [rdi + 24], rbx",
                "mov [rdi + 32], r12",
                "mov [rdi + 40], r13",
                "mov [rdi + 48], r14",
                "mov [rdi + 56], r15",
                in("rdi") &raw mut registers,
                out("rax") _,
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

impl Walker {
    /// Adds the callers of `start`'s function. If one has no table, it is not added but returned.
    #[inline(always)]
    pub(super) fn walk_native(
        &self,
        start: &Registers,
        stack: &KnownStack,
        steps: &mut Steps,
    ) -> Option<Registers> {
        use Preserved::*;
        let mut frame = *start;
        stack.start_at(frame.sp);
        // Only rbp is needed on the way, so for the others it is enough to note where they are.
        let mut saved_at = [0; 6];
        for step in 0..MOST_STEPS {
            let call = frame.ip.checked_sub(1).filter(|&it| it != 0)?;
            let rule = self.rule_at(call)?;
            if rule == Rule::NO_TABLE {
                for (value, address) in frame.preserved.iter_mut().zip(saved_at) {
                    if address != 0 {
                        *value = stack.word(address)?;
                    }
                }
                return Some(frame);
            }
            if step > 0 && rule != Rule::NO_IMAGE {
                steps.push_native(UnwindStep::Native(call));
            }
            let sp = rule.callers_stack_pointer(frame.sp, frame.get(Rbp));
            frame.sp = sp.filter(|&sp| sp > frame.sp)?;
            frame.ip = stack.word(frame.sp - 8)?;
            if let Some(below) = rule.saves(Rbp) {
                frame.preserved[Rbp as usize] = stack.word(frame.sp - below)?;
            }
            for register in [Rbx, R12, R13, R14, R15] {
                if let Some(below) = rule.saves(register) {
                    saved_at[register as usize] = frame.sp - below;
                }
            }
        }
        steps.leave_out_the_rest();
        None
    }
}
