//! The address of a symbol that an image does not export, from its file.

use std::fs::File;
use std::os::fd::AsRawFd;

use super::images::LoadedImage;
use crate::sources::elf::{ElfFile, is_named};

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

    fn file(&self) -> Option<ElfFile<'_>> {
        // SAFETY: the mapping lasts as long as `self`.
        ElfFile::of(unsafe { std::slice::from_raw_parts(self.start.cast(), self.length) })
    }

    /// The notes hold the build id.
    fn has_notes_of(&self, image: &LoadedImage) -> Option<bool> {
        let file = self.file()?;
        let is_loaded = |notes: libc::Elf64_Phdr| {
            let loaded = image.bytes_from(self.base.wrapping_add(notes.p_vaddr as usize));
            (loaded.zip(file.bytes(notes.p_offset, notes.p_filesz)))
                .is_some_and(|(loaded, stored)| loaded.starts_with(stored))
        };
        Some((file.segments()?.filter(|it| it.p_type == libc::PT_NOTE)).all(is_loaded))
    }

    pub fn find(&self, name: &[u8]) -> Option<usize> {
        let mut symbols = self.file()?.symbols()?;
        let (symbol, _) = symbols.find(|(it, text)| it.st_shndx != 0 && is_named(text, name))?;
        Some(self.base.wrapping_add(symbol.st_value as usize))
    }
}

impl Drop for SymbolTables {
    fn drop(&mut self) {
        // SAFETY: this is the whole mapping, and no borrow of it remains.
        unsafe { libc::munmap(self.start, self.length) };
    }
}
