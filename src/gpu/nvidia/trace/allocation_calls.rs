//! Reading the driver's allocation calls as they return.

use std::ffi::c_int;

use super::calls::{Call, DriverCall};
use super::cupti::Cupti;
use super::records::{NewBlock, block_kind};

const MEM_ALLOC: u32 = 243;
const MEM_ALLOC_PITCH: u32 = 244;
const MEM_ALLOC_MANAGED: u32 = 371;
const ARRAY_CREATE: u32 = 272;
const ARRAY_3D_CREATE: u32 = 274;
const MIPMAPPED_ARRAY_CREATE: u32 = 347;
/// Both forms of `cuMemAllocAsync` and of `cuMemAllocFromPoolAsync`.
const FROM_POOL: [u32; 4] = [598, 599, 611, 612];

/// Each takes the place for its result first.
pub(super) const ALLOCATE: [u32; 10] = [
    MEM_ALLOC,
    MEM_ALLOC_PITCH,
    MEM_ALLOC_MANAGED,
    ARRAY_CREATE,
    ARRAY_3D_CREATE,
    MIPMAPPED_ARRAY_CREATE,
    FROM_POOL[0],
    FROM_POOL[1],
    FROM_POOL[2],
    FROM_POOL[3],
];

pub(super) const OUT_OF_MEMORY: c_int = 2;

/// `CUDA_ARRAY_DESCRIPTOR`.
#[repr(C)]
struct ArrayShape {
    extent: [u64; 2],
    format: u32,
    channels: u32,
}

/// `CUDA_ARRAY3D_DESCRIPTOR`.
#[repr(C)]
struct Array3dShape {
    extent: [u64; 3],
    format: u32,
    channels: u32,
    flags: u32,
}

/// `None` for a packed or compressed format, whose size is left to CUPTI's record.
fn array_bytes(extent: &[u64], format: u32, channels: u32) -> Option<u64> {
    let channel_bytes = match format {
        0x01 | 0x08 => 1,
        0x02 | 0x09 | 0x10 => 2,
        0x03 | 0x0a | 0x20 => 4,
        _ => return None,
    };
    let element = channel_bytes * u64::from(channels);
    Some((extent.iter()).fold(element, |bytes, &length| {
        bytes.saturating_mul(length.max(1))
    }))
}

/// # Safety
/// `call` describes the return of the driver function `id`, which is in [`ALLOCATE`].
pub(super) unsafe fn decode_return(
    cupti: &Cupti,
    id: u32,
    call: &DriverCall,
) -> Option<Call<'static>> {
    /// Sparse arrays, and those that are mapped later, take no memory yet.
    const UNBACKED: u32 = 0x40 | 0x80;
    // SAFETY: each arm reads only arguments that its function has. It follows their pointers only
    // once the driver has accepted them, which it has if it went as far as looking for memory.
    unsafe {
        let succeeded = match *call.result.as_ref()? {
            0 => true,
            OUT_OF_MEMORY => false,
            _ => return None,
        };
        let (kind, bytes) = match id {
            MEM_ALLOC_MANAGED => (block_kind::MANAGED, call.argument(1)),
            MEM_ALLOC_PITCH => {
                let row = if succeeded {
                    call.output(1)
                } else {
                    call.argument(2)
                };
                (block_kind::DEVICE, row.saturating_mul(call.argument(3)))
            }
            ARRAY_CREATE => {
                let shape = &*(call.argument(1) as *const ArrayShape);
                (
                    block_kind::ARRAY,
                    array_bytes(&shape.extent, shape.format, shape.channels)?,
                )
            }
            // The size of the further levels is left to the record.
            MIPMAPPED_ARRAY_CREATE if succeeded => return None,
            ARRAY_3D_CREATE | MIPMAPPED_ARRAY_CREATE => {
                let shape = (call.argument(1) as *const Array3dShape)
                    .as_ref()
                    .filter(|it| it.flags & UNBACKED == 0)?;
                (
                    block_kind::ARRAY,
                    array_bytes(&shape.extent, shape.format, shape.channels)?,
                )
            }
            _ => (block_kind::DEVICE, call.argument(1)),
        };
        if !succeeded {
            let device = cupti.device_of(call.context)?;
            return Some(Call::OutOfMemory { device, bytes });
        }
        let address = Some(call.output(0)).filter(|&address| address != 0)?;
        if FROM_POOL.contains(&id) {
            return Some(Call::AllocatedFromPool { address });
        }
        Some(Call::Allocated {
            block: NewBlock {
                device: cupti.device_of(call.context)?,
                context: cupti.context_id(call.context)?,
                address,
                bytes,
                kind,
            },
            began: *call.kept_for_return.as_ref()?,
        })
    }
}
