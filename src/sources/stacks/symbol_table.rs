//! The address of a symbol that an image does not export, from its file.

use std::fs::File;
use std::os::fd::AsRawFd;

use libc::{Elf64_Ehdr, Elf64_Phdr, Elf64_Shdr, Elf64_Sym};

use super::images::LoadedImage;

const SHT_SYMTAB: u32 = 2;
const SHT_DYNSYM: u32 = 11;

/// The file, mapped while it is searched.
pub struct SymbolTables {
    start: *mut libc::c_void,
    length: usize,
    base: usize,
}

impl SymbolTables {
    /// `None` if the file is not the one that was loaded.
    pub fn of(image: &LoadedImage) -> Option<Self> {
        let path = match image.is_program {
            true => "/proc/thread-self/exe",
            false => &image.path,
        };
        let file = File::open(path).ok()?;
        let length = file.metadata().ok()?.len() as usize;
        let (access, flags) = (libc::PROT_READ, libc::MAP_PRIVATE);
        // SAFETY: the kernel picks the address.
        let start = unsafe {
            libc::mmap(
                std::ptr::null_mut(),
                length,
                access,
                flags,
                file.as_raw_fd(),
                0,
            )
        };
        let tables = (start != libc::MAP_FAILED).then(|| Self {
            start,
            length,
            base: image.base,
        })?;
        tables.has_notes_of(image)?.then_some(tables)
    }

    /// The notes hold the build id.
    fn has_notes_of(&self, image: &LoadedImage) -> Option<bool> {
        let header: Elf64_Ehdr = self.records(0, 1)?.next()?;
        let segments = self.records::<Elf64_Phdr>(header.e_phoff, header.e_phnum.into())?;
        let is_loaded = |notes: Elf64_Phdr| {
            let loaded = image.bytes_from(self.base.wrapping_add(notes.p_vaddr as usize));
            (loaded.zip(self.bytes(notes.p_offset, notes.p_filesz)))
                .is_some_and(|(loaded, stored)| loaded.starts_with(stored))
        };
        Some((segments.filter(|it| it.p_type == libc::PT_NOTE)).all(is_loaded))
    }

    fn bytes(&self, offset: u64, length: u64) -> Option<&[u8]> {
        // SAFETY: the mapping lasts as long as `self`.
        let file = unsafe { std::slice::from_raw_parts(self.start.cast::<u8>(), self.length) };
        file.get(offset as usize..)?.get(..length as usize)
    }

    /// `T` is one of ELF's structs, which hold only integers.
    fn records<T>(&self, offset: u64, count: u64) -> Option<impl Iterator<Item = T>> {
        let bytes = self.bytes(offset, count.checked_mul(size_of::<T>() as u64)?)?;
        // SAFETY: each chunk has the size of a `T`, for which any bytes are valid.
        let read = |chunk: &[u8]| unsafe { chunk.as_ptr().cast::<T>().read_unaligned() };
        Some(bytes.chunks_exact(size_of::<T>()).map(read))
    }

    pub fn find(&self, name: &[u8]) -> Option<usize> {
        let header: Elf64_Ehdr = self.records(0, 1)?.next()?;
        let sections = || self.records::<Elf64_Shdr>(header.e_shoff, header.e_shnum.into());
        let mut tables = sections()?.filter(|it| [SHT_SYMTAB, SHT_DYNSYM].contains(&it.sh_type));
        tables.find_map(|table| {
            let names = sections()?.nth(table.sh_link as usize)?;
            let names = self.bytes(names.sh_offset, names.sh_size)?;
            let is_wanted = |symbol: &Elf64_Sym| {
                let from = names.get(symbol.st_name as usize..).unwrap_or_default();
                symbol.st_shndx != 0 && from.get(name.len()) == Some(&0) && from.starts_with(name)
            };
            let count = table.sh_size / size_of::<Elf64_Sym>() as u64;
            let symbol = self.records(table.sh_offset, count)?.find(is_wanted)?;
            Some(self.base.wrapping_add(symbol.st_value as usize))
        })
    }
}

impl Drop for SymbolTables {
    fn drop(&mut self) {
        // SAFETY: this is the whole mapping, and no borrow of it remains.
        unsafe { libc::munmap(self.start, self.length) };
    }
}
