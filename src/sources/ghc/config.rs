//! Finding GHC's `defaultRtsConfig`, and putting hooks in it.

use std::ops::Range;

use super::GcDetails;
use crate::os::{host, image, memory};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ConfigSearch {
    /// Enough for a program that is linked to us, or built with `-dynamic`.
    Symbol,
    /// Also reads the executable's constants, since it exports no symbol and may be stripped.
    SymbolOrShape,
}

/// GHC's `RtsConfig`, as it has been since 8.4.
#[repr(C)]
struct RtsConfig {
    /// An enumeration and its padding, two flags around a string, and a third flag.
    options: [usize; 5],
    eventlog_writer: usize,
    defaults_hook: usize,
    exit_hook: usize,
    failure_hooks: [usize; 3],
    collection_hook: usize,
    long_sync_hooks: [usize; 2],
}

impl RtsConfig {
    /// `RtsOptsSafeOnly`, with suggestions, and nothing else.
    const DEFAULT_OPTIONS: [usize; 5] = [3, 1, 0, 0, 0];

    fn has_default_shape(&self) -> bool {
        let is_code = |&address: &usize| {
            image::protection(address).is_some_and(|access| access & libc::PROT_EXEC != 0)
        };
        self.options[0] == Self::DEFAULT_OPTIONS[0]
            && self.options == Self::DEFAULT_OPTIONS
            && self.collection_hook == 0
            && image::protection(self.eventlog_writer).is_some()
            && [self.defaults_hook, self.exit_hook].iter().all(is_code)
            && self.failure_hooks.iter().all(is_code)
            && self.long_sync_hooks.iter().all(is_code)
    }
}

/// A configuration that has GHC's default shape.
pub(super) struct DefaultConfig(*mut RtsConfig);

pub(super) fn find(search: ConfigSearch) -> Option<DefaultConfig> {
    match host::ghc_default_config() {
        Some(symbol) => find_in(symbol.addr()..symbol.addr() + size_of::<RtsConfig>()),
        None if search == ConfigSearch::Symbol => None,
        None => image::find_in_executable_constants(find_in),
    }
}

/// From the end, since the runtime is linked last.
fn find_in(readable: Range<usize>) -> Option<DefaultConfig> {
    const WORD: usize = size_of::<usize>();
    let last = readable.end.checked_sub(size_of::<RtsConfig>())?;
    (readable.start.div_ceil(WORD)..last / WORD + 1)
        .rev()
        .map(|word| (word * WORD) as *mut RtsConfig)
        // SAFETY: it is aligned, lies in readable memory, and holds only integers.
        .find(|&config| unsafe { &*config }.has_default_shape())
        .map(DefaultConfig)
}

impl DefaultConfig {
    pub fn exit_hook(&self) -> extern "C" fn() {
        // SAFETY: the shape says that this is `void OnExitHook(void)`.
        unsafe { std::mem::transmute::<usize, extern "C" fn()>((*self.0).exit_hook) }
    }

    pub fn set_hooks(
        &self,
        on_exit: extern "C" fn(),
        on_collection: extern "C" fn(*const GcDetails),
    ) -> bool {
        // SAFETY: both are fields of the configuration, and get functions of their types.
        unsafe {
            overwrite(&raw mut (*self.0).exit_hook, on_exit as usize)
                && overwrite(&raw mut (*self.0).collection_hook, on_collection as usize)
        }
    }
}

/// # Safety
/// `constant` is an aligned word of a loaded image, and the program works with `value` there.
unsafe fn overwrite(constant: *mut usize, value: usize) -> bool {
    let Some(access) = image::protection(constant.addr()) else {
        return false;
    };
    let page = constant.map_addr(|address| address & !(memory::page_size() - 1));
    // SAFETY: the page loses no access that it had, and ends as it began.
    unsafe {
        let is_writable = libc::mprotect(page.cast(), 1, access | libc::PROT_WRITE) == 0;
        if is_writable {
            constant.write_volatile(value);
            libc::mprotect(page.cast(), 1, access);
        }
        is_writable
    }
}
