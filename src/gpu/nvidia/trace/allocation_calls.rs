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

/// The bits of an element, and the side of the squares that elements are kept in. `None` for a
/// format that is newer than CUDA 13.0.
fn element(format: u32, channels: u32) -> Option<(u64, u64)> {
    let channels = u64::from(channels);
    Some(match format {
        // Integers and floats, normalised or not.
        0x01 | 0x08 | 0xc0..=0xc2 | 0xc6..=0xc8 => (8 * channels, 1),
        0x02 | 0x09 | 0x10 | 0xc3..=0xc5 | 0xc9..=0xcb => (16 * channels, 1),
        0x03 | 0x0a | 0x20 => (32 * channels, 1),
        // BC1 and BC4, and the other compressed formats.
        0x91 | 0x92 | 0x97 | 0x98 => (4, 4),
        0x93..=0x96 | 0x99..=0x9e => (8, 4),
        // Packed and video formats.
        0xb0 => (12, 1),
        0xa2 | 0xa5 => (16, 1),
        0x9f | 0xa1 | 0xb2 | 0xb4 => (24, 1),
        0x50 | 0xa3 | 0xa4 | 0xa6..=0xa9 => (32, 1),
        0xb3 | 0xb5 => (48, 1),
        0xb1 => (64, 1),
        _ => return None,
    })
}

impl Array3dShape {
    /// Of its elements, without the driver's padding. Each mipmap level halves the one before.
    fn bytes(&self, levels: u32) -> Option<u64> {
        const LAYERED_OR_CUBE: u32 = 0x01 | 0x04;
        let (bits, side) = element(self.format, self.channels)?;
        let [width, height, depth] = self.extent.map(|length| length.max(1));
        let (depth, layers) = match self.flags & LAYERED_OR_CUBE {
            0 => (depth, 1),
            _ => (1, depth),
        };
        let of_level = |level| {
            let [width, height, depth] = [width, height, depth].map(|it| u64::max(it >> level, 1));
            let squares = [width, height].map(|it| it.div_ceil(side));
            let factors = [depth, layers, side * side * bits];
            squares
                .into_iter()
                .chain(factors)
                .fold(1, u64::saturating_mul)
                / 8
        };
        let levels = levels.clamp(1, 1 + width.max(height).max(depth).ilog2());
        Some((0..levels).map(of_level).fold(0, u64::saturating_add))
    }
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
                let flat = &*(call.argument(1) as *const ArrayShape);
                let shape = Array3dShape {
                    extent: [flat.extent[0], flat.extent[1], 0],
                    format: flat.format,
                    channels: flat.channels,
                    flags: 0,
                };
                (block_kind::ARRAY, shape.bytes(1).unwrap_or(0))
            }
            ARRAY_3D_CREATE | MIPMAPPED_ARRAY_CREATE => {
                let shape = (call.argument(1) as *const Array3dShape)
                    .as_ref()
                    .filter(|it| it.flags & UNBACKED == 0)?;
                let levels = match id {
                    MIPMAPPED_ARRAY_CREATE => call.argument(2) as u32,
                    _ => 1,
                };
                (block_kind::ARRAY, shape.bytes(levels).unwrap_or(0))
            }
            _ => (block_kind::DEVICE, call.argument(1)),
        };
        if !succeeded {
            let device = cupti.device_of(call.context)?;
            return Some(Call::OutOfMemory { device, bytes });
        }
        let address = Some(call.output(0)).filter(|&address| address != 0)?;
        if kind == block_kind::ARRAY && bytes == 0 {
            return Some(Call::AllocatedUnknownSize);
        }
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

#[cfg(test)]
mod tests {
    use super::*;

    fn bytes(format: u32, channels: u32, depth: u64, flags: u32, levels: u32) -> Option<u64> {
        let extent = [1000, 500, depth];
        Array3dShape {
            extent,
            format,
            channels,
            flags,
        }
        .bytes(levels)
    }

    /// The sums of CUPTI's records on an H100, which has one for each level.
    #[test]
    fn a_mipmap_is_all_of_its_levels() {
        assert_eq!(bytes(0x20, 1, 0, 0, 4), Some(2_656_000));
        assert_eq!(bytes(0x20, 1, 6, 0, 30), Some(13_666_068));
    }

    #[test]
    fn layers_are_not_halved_and_compressed_squares_are_whole() {
        assert_eq!(bytes(0x20, 1, 6, 1, 2), Some(6 * 2_500_000));
        assert_eq!(bytes(0x91, 4, 0, 0, 2), Some(8 * (250 * 125 + 125 * 63)));
        assert_eq!(bytes(0xffff, 1, 0, 0, 1), None);
    }
}
