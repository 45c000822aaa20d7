//! Reading a 64-bit ELF file that lies in memory, whatever its bytes are.

use libc::{Elf64_Ehdr, Elf64_Phdr, Elf64_Shdr, Elf64_Sym};

const SHT_SYMTAB: u32 = 2;
const SHT_DYNSYM: u32 = 11;

#[derive(Clone, Copy)]
pub struct ElfFile<'a> {
    file: &'a [u8],
    header: Elf64_Ehdr,
}

/// `T` is one of ELF's structs, which hold only integers.
fn records<T>(file: &[u8], offset: u64, count: u64) -> Option<impl Iterator<Item = T>> {
    let length = count.checked_mul(size_of::<T>() as u64)?;
    let bytes = file.get(offset as usize..)?.get(..length as usize)?;
    // SAFETY: each chunk has the size of a `T`, for which any bytes are valid.
    let read = |chunk: &[u8]| unsafe { chunk.as_ptr().cast::<T>().read_unaligned() };
    Some(bytes.chunks_exact(size_of::<T>()).map(read))
}

impl<'a> ElfFile<'a> {
    pub fn of(file: &'a [u8]) -> Option<Self> {
        let header = records(file, 0, 1)?.next()?;
        (file.starts_with(b"\x7fELF\x02")).then_some(Self { file, header })
    }

    pub fn bytes(self, offset: u64, length: u64) -> Option<&'a [u8]> {
        self.file.get(offset as usize..)?.get(..length as usize)
    }

    pub fn segments(self) -> Option<impl Iterator<Item = Elf64_Phdr>> {
        records(self.file, self.header.e_phoff, self.header.e_phnum.into())
    }

    fn section(self, index: u32) -> Option<Elf64_Shdr> {
        let offset = u64::from(index) * size_of::<Elf64_Shdr>() as u64;
        records(self.file, self.header.e_shoff.checked_add(offset)?, 1)?.next()
    }

    /// Each with the text that begins at its name. The first holds what overflows the header.
    pub fn sections(self) -> Option<impl Iterator<Item = (Elf64_Shdr, &'a [u8])>> {
        let first = self.section(0)?;
        let count = match self.header.e_shnum {
            0 => first.sh_size,
            count => count.into(),
        };
        let names = self.strings(match self.header.e_shstrndx {
            u16::MAX => first.sh_link,
            index => index.into(),
        })?;
        let sections = records::<Elf64_Shdr>(self.file, self.header.e_shoff, count)?;
        Some(sections.map(move |it| (it, names(it.sh_name))))
    }

    /// Each with the text that begins at its name.
    pub fn symbols(self) -> Option<impl Iterator<Item = (Elf64_Sym, &'a [u8])>> {
        let of_table = move |table: Elf64_Shdr| {
            let names = self.strings(table.sh_link)?;
            let count = table.sh_size / size_of::<Elf64_Sym>() as u64;
            let symbols = records::<Elf64_Sym>(self.file, table.sh_offset, count)?;
            Some(symbols.map(move |it| (it, names(it.st_name))))
        };
        let tables = (self.sections()?.map(|(section, _)| section))
            .filter(|it| [SHT_SYMTAB, SHT_DYNSYM].contains(&it.sh_type));
        Some(tables.filter_map(of_table).flatten())
    }

    fn strings(self, section: u32) -> Option<impl Fn(u32) -> &'a [u8]> {
        let section = self.section(section)?;
        let all = self.bytes(section.sh_offset, section.sh_size)?;
        Some(move |offset| all.get(offset as usize..).unwrap_or_default())
    }
}

/// Whether `text` begins with `name` and its end.
pub fn is_named(text: &[u8], name: &[u8]) -> bool {
    text.get(name.len()) == Some(&0) && text.starts_with(name)
}
