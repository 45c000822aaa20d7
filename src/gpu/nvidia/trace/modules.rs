//! The variables of a module, read from its code as the driver loads it.
//!
//! CUPTI's records of them come late, and never say that a module has been unloaded.

use super::calls::Call;
use super::cupti::{Cupti, CuptiHandle};
use super::records::{NewBlock, block_kind};
use crate::sources::elf::{ElfFile, is_named};

/// `CUpti_ResourceData`.
#[repr(C)]
pub(super) struct ModuleEvent {
    context: CuptiHandle,
    _stream: CuptiHandle,
    module: *const Module,
}

/// `CUpti_ModuleResourceData`.
#[repr(C)]
struct Module {
    id: u32,
    length: usize,
    cubin: *const u8,
}

impl ModuleEvent {
    /// # Safety
    /// CUPTI has passed this to a callback about a module, which has not returned.
    pub unsafe fn decode(&self, cupti: &Cupti, is_loaded: bool) -> Option<Call<'static>> {
        // SAFETY: the caller vouches for the descriptor.
        let module = unsafe { self.module.as_ref() }?;
        let context = cupti.context_id(self.context)?;
        // No pointer has this address, nor any other that is made up.
        let address = 3 << 62 | u64::from(context) << 32 | u64::from(module.id);
        if !is_loaded {
            return Some(Call::ModuleUnloaded { address });
        }
        let cubin = std::ptr::slice_from_raw_parts(module.cubin, module.length);
        // SAFETY: CUPTI gives the code with its length, unless it gives none.
        match unsafe { cubin.as_ref() }.and_then(variable_bytes) {
            None => Some(Call::AllocatedUnknownSize),
            Some(0) => None,
            Some(bytes) => Some(Call::ModuleLoaded(NewBlock {
                device: cupti.device_of(self.context)?,
                context,
                address,
                bytes,
                kind: block_kind::STATIC,
            })),
        }
    }
}

/// Of `__device__` and `__constant__` variables. `__managed__` ones are a block of their own.
fn variable_bytes(cubin: &[u8]) -> Option<u64> {
    const SECTIONS: [&[u8]; 3] = [b".nv.global", b".nv.global.init", b".nv.constant3"];
    const OBJECT: u8 = 1;
    const MANAGED: u8 = 4;
    let file = ElfFile::of(cubin)?;
    let all = (file.sections()?)
        .filter(|(_, name)| SECTIONS.iter().any(|it| is_named(name, it)))
        .try_fold(0, |sum: u64, (section, _)| sum.checked_add(section.sh_size))?;
    let mut managed = (file.symbols()?.map(|(symbol, _)| symbol))
        .filter(|it| it.st_info & 15 == OBJECT && it.st_other & MANAGED != 0);
    managed.try_fold(all, |rest, symbol| rest.checked_sub(symbol.st_size))
}
