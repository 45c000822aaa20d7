//! Finding the monitor in another process, by the ELF note that each copy carries.
//!
//! Everything is read from the process's memory, not from its files, so it does not matter if
//! they are stripped, deleted, replaced or in another mount namespace.

use object::NativeEndian as Endian;
use object::elf::{self, FileHeader64, ProgramHeader64};
use object::read::elf::{FileHeader, NoteIterator, ProgramHeader};

type ElfHeader = FileHeader64<Endian>;
pub type ReadBytes<'a> = &'a dyn Fn(u64, &mut [u8]) -> bool;

const MOST_NOTE_BYTES: u64 = 1 << 16;

/// The address of each copy's `Presence`, among the images in `/proc/PID/maps`.
pub fn find_presences(maps: &str, read: ReadBytes) -> Vec<u64> {
    let images = maps.lines().filter_map(image_start);
    images
        .filter_map(|start| presence_in(start, read))
        .collect()
}

/// A private, readable mapping of the start of a file. LedgerReading a device's could have effects.
fn image_start(mapping: &str) -> Option<u64> {
    let [range, access, offset, _, _, name] =
        mapping.split_whitespace().take(6).collect::<Vec<_>>()[..]
    else {
        return None;
    };
    let is_file =
        name.starts_with('/') && (!name.starts_with("/dev/") || name.starts_with("/dev/shm/"));
    let is_image = is_file && access.starts_with('r') && access.ends_with('p');
    let start = u64::from_str_radix(range.split('-').next()?, 16).ok();
    start.filter(|_| is_image && u64::from_str_radix(offset, 16) == Ok(0))
}

/// In words, since the parser wants its input aligned.
fn fetch(read: ReadBytes, address: u64, length: usize) -> Option<Vec<u64>> {
    let mut words = vec![0u64; length.div_ceil(8)];
    read(
        address,
        &mut object::bytes_of_slice_mut(&mut words)[..length],
    )
    .then_some(words)
}

fn presence_in(start: u64, read: ReadBytes) -> Option<u64> {
    let endian = Endian::default();
    let header = fetch(read, start, size_of::<ElfHeader>())?;
    let header = ElfHeader::parse(object::bytes_of_slice(&header)).ok()?;
    let count = usize::from(header.e_phnum(endian));
    let table = start.checked_add(header.e_phoff(endian))?;
    let table = fetch(read, table, count * size_of::<ProgramHeader64<Endian>>())?;
    let (segments, _) =
        object::slice_from_bytes::<ProgramHeader64<Endian>>(object::bytes_of_slice(&table), count)
            .ok()?;
    let of_kind = |kind| segments.iter().filter(move |it| it.p_type(endian) == kind);
    let first = of_kind(elf::PT_LOAD).next()?;
    let bias = start.wrapping_sub(first.p_vaddr(endian).wrapping_sub(first.p_offset(endian)));
    of_kind(elf::PT_NOTE).take(16).find_map(|segment| {
        let address = bias.wrapping_add(segment.p_vaddr(endian));
        let length = segment.p_memsz(endian).min(MOST_NOTE_BYTES) as usize;
        let words = fetch(read, address, length)?;
        let bytes = &object::bytes_of_slice(&words)[..length];
        let notes = NoteIterator::<ElfHeader>::new(endian, segment.p_align(endian), bytes).ok()?;
        let ours = notes
            .map_while(Result::ok)
            .find(|note| note.name() == b"accmon")?;
        // The payload is the distance from itself to the presence.
        let payload =
            address.wrapping_add((ours.desc().as_ptr().addr() - bytes.as_ptr().addr()) as u64);
        Some(payload.wrapping_add_signed(i32::from_ne_bytes(*ours.desc().first_chunk()?).into()))
    })
}
