//! Sending the dynamic loader's own calls straight to the C library.
//!
//! A replacement reads thread-local variables, for which the loader may have to grow a table. If
//! that allocation came back to the replacement, the two would call each other without end. It does
//! come here in a program that is not position-independent and takes the address of `malloc`.

use portable_atomic::{AtomicUsize, Ordering};

use crate::sources::stacks::loader_code;

/// The start and length of the loader's code.
pub(super) static LOADER_CODE: [AtomicUsize; 2] = [const { AtomicUsize::new(0) }; 2];

pub(super) fn find_loader() {
    let code = loader_code();
    LOADER_CODE[0].store(code.start, Ordering::Relaxed);
    LOADER_CODE[1].store(code.len(), Ordering::Relaxed);
}

/// The address of code that jumps to the original if its caller is the loader, and otherwise to the
/// replacement. Rust has no other way to see a return address.
#[cfg(target_arch = "x86_64")]
macro_rules! entry {
    ($replacement:path, $original:path) => {{
        // SAFETY: it leaves the arguments and the stack as they are, and changes only a scratch register.
        #[unsafe(naked)]
        extern "C" fn entry() {
            std::arch::naked_asm!(
                ".hidden {loader}, {replacement}, {original}",
                "mov r11, [rsp]",
                "sub r11, [rip + {loader}]",
                "cmp r11, [rip + {loader} + 8]",
                "jae {replacement}",
                "jmp qword ptr [rip + {original}]",
                loader = sym super::loader_calls::LOADER_CODE,
                replacement = sym $replacement,
                original = sym $original,
            )
        }
        entry as *const () as usize
    }};
}

/// Elsewhere, the variables of a library that is loaded at start-up are found without the loader.
#[cfg(not(target_arch = "x86_64"))]
macro_rules! entry {
    ($replacement:path, $original:path) => {
        $replacement as *const () as usize
    };
}

pub(super) use entry;
