//! Sending every call of a shared library's function to another, in a process that is running.
//!
//! Exporting `malloc` would change each program that links us, asked or not. Instead the library's
//! own symbol table is changed, which decides every later lookup: lazy binding, `dlopen` and
//! `dlsym`. Then the pointers that the loader has filled in already are changed too.

use std::ffi::CStr;
use std::ops::ControlFlow;

use libc::Elf64_Sym;
use portable_atomic::{AtomicUsize, Ordering};

use crate::os::image::{for_each_image, headers};
use crate::os::memory::page_size;

const DT_PLTRELSZ: u64 = 2;
const DT_STRTAB: u64 = 5;
const DT_SYMTAB: u64 = 6;
const DT_RELA: u64 = 7;
const DT_RELASZ: u64 = 8;
const DT_JMPREL: u64 = 23;
const DT_GNU_HASH: u64 = 0x6fff_fef5;

/// A function's name, its replacement, and where to keep the original for that to call.
pub type Redirection<'a> = (&'a CStr, usize, &'a AtomicUsize);

/// False if the library is not loaded, lacks one of the functions, or could not be changed.
/// The library then stays loaded for good.
pub fn redirect(library: &CStr, functions: &[Redirection]) -> bool {
    let find = |handle, name: &CStr| {
        // SAFETY: the handle is open, and the name is a C string.
        Some(unsafe { libc::dlsym(handle, name.as_ptr()) }.addr()).filter(|&it| it != 0)
    };
    // SAFETY: no code runs, since nothing is loaded.
    let handle = unsafe { libc::dlopen(library.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
    let moves: Option<Vec<_>> = (functions.iter())
        .map(|&(name, to, _)| Some(((!handle.is_null()).then(|| find(handle, name))??, to)))
        .collect();
    let Some(moves) = moves else {
        // SAFETY: no preconditions. The host must not find our error.
        unsafe { libc::dlerror() };
        return false;
    };
    apply(&moves, functions)
}

/// [`redirect`] for one function, without calling the loader. So it may be used from an allocation
/// that the loader itself makes, where `dlopen` would end the process.
pub fn redirect_while_loading(library: &CStr, function: Redirection) -> bool {
    let (name, to, _) = function;
    let mut from = None;
    for_each_image(&mut |image| {
        let image = DynamicImage(*image);
        if image.file_name() == Some(library.to_bytes()) {
            from = from.or(image.definition(name));
        }
        ControlFlow::Continue(())
    });
    from.is_some_and(|from| apply(&[(from, to)], &[function]))
}

/// Sends all that the image at `from` exports to its namesake in the image at `to`.
pub fn redirect_namesakes(from: usize, to: usize) -> Option<()> {
    let image_at = |address| {
        let mut found = None;
        for_each_image(&mut |image| {
            let image = DynamicImage(*image);
            found = found
                .take()
                .or(image.segment_at(address).is_some().then_some(image));
            ControlFlow::Continue(())
        });
        found
    };
    let (from, to) = (image_at(from)?, image_at(to)?);
    let moves: Vec<_> = (from.definitions()?)
        .filter_map(|(name, address)| Some((address, to.definition(name)?)))
        .collect();
    apply(&moves, &[]).then_some(())
}

fn apply(moves: &[(usize, usize)], functions: &[Redirection]) -> bool {
    for (&(from, to), (_, _, original)) in moves.iter().zip(functions) {
        if from != to {
            original.store(from, Ordering::SeqCst);
        }
    }
    let mut is_done = true;
    // Symbols go first, so that a pointer which is bound meanwhile is seen in the second pass.
    for pass in [DynamicImage::change_symbols, DynamicImage::change_pointers] {
        for_each_image(&mut |image| {
            is_done &= pass(&DynamicImage(*image), moves);
            ControlFlow::Continue(())
        });
    }
    is_done
}

/// An image that stays loaded while this exists.
struct DynamicImage(libc::dl_phdr_info);

impl DynamicImage {
    fn base(&self) -> usize {
        self.0.dlpi_addr as usize
    }

    fn segment_at(&self, address: usize) -> Option<&libc::Elf64_Phdr> {
        let offset = address.wrapping_sub(self.base()) as u64;
        (headers(&self.0).iter())
            .find(|it| it.p_type == libc::PT_LOAD && offset.wrapping_sub(it.p_vaddr) < it.p_memsz)
    }

    fn entry(&self, tag: u64) -> Option<usize> {
        let section = (headers(&self.0).iter()).find(|it| it.p_type == libc::PT_DYNAMIC)?;
        let start = self.base().wrapping_add(section.p_vaddr as usize) as *const [u64; 2];
        // SAFETY: the segment is mapped, and is an array of tags and values.
        let entries = unsafe { std::slice::from_raw_parts(start, section.p_memsz as usize / 16) };
        let mut entries = entries.iter().take_while(|[tag, _]| *tag != 0);
        entries.find(|it| it[0] == tag).map(|it| it[1] as usize)
    }

    /// The loader adds the base to these only where it can write.
    fn table(&self, tag: u64) -> Option<usize> {
        let value = self.entry(tag)?;
        [value, value.wrapping_add(self.base())]
            .into_iter()
            .find(|&address| self.segment_at(address).is_some())
    }

    /// Only the hash table says how many there are: its last chain ends at the last symbol.
    fn symbols(&self) -> Option<impl Iterator<Item = *mut Elf64_Sym>> {
        let (symbols, hash) = (self.table(DT_SYMTAB)?, self.table(DT_GNU_HASH)?);
        // SAFETY: the loader has trusted this table, and each index is one that it gives.
        let word = move |index: usize| unsafe { *(hash as *const u32).add(index) } as usize;
        let (bucket_count, first, buckets) = (word(0), word(1), 4 + 2 * word(2));
        let last_chain = (0..bucket_count).map(|it| word(buckets + it)).max()?;
        let chains = buckets + bucket_count;
        let last = (last_chain.checked_sub(first)?..).find(|it| word(chains + it) & 1 != 0)?;
        Some((first..=first + last).map(move |it| (symbols as *mut Elf64_Sym).wrapping_add(it)))
    }

    fn definitions(&self) -> Option<impl Iterator<Item = (&CStr, usize)>> {
        let names = self.table(DT_STRTAB)? as *const libc::c_char;
        // SAFETY: each is an entry of the symbol table, whose name is a C string in the other table.
        Some(self.symbols()?.filter_map(move |symbol| unsafe {
            let name = CStr::from_ptr(names.add((*symbol).st_name as usize));
            let address = self.base().wrapping_add((*symbol).st_value as usize);
            ((*symbol).st_shndx != 0).then_some((name, address))
        }))
    }

    fn definition(&self, name: &CStr) -> Option<usize> {
        Some(self.definitions()?.find(|it| it.0 == name)?.1)
    }

    /// Aliases, such as `mmap64`, have the same address and go too.
    fn change_symbols(&self, moves: &[(usize, usize)]) -> bool {
        if !moves.iter().any(|it| self.segment_at(it.0).is_some()) {
            return true;
        }
        self.symbols().is_some_and(|mut symbols| {
            // SAFETY: each is an entry of the symbol table.
            symbols.all(|symbol| unsafe {
                let address = self.base().wrapping_add((*symbol).st_value as usize);
                let field = (&raw mut (*symbol).st_value).addr();
                (moves.iter().find(|it| it.0 == address))
                    .is_none_or(|it| self.write(field, it.1.wrapping_sub(self.base())))
            })
        })
    }

    fn file_name(&self) -> Option<&[u8]> {
        // SAFETY: a name that is not null is a C string.
        let name =
            (!self.0.dlpi_name.is_null()).then(|| unsafe { CStr::from_ptr(self.0.dlpi_name) });
        name?.to_bytes().rsplit(|&byte| byte == b'/').next()
    }

    /// Our own shared library goes on calling the originals, so that it does not follow itself.
    fn is_the_monitor(&self) -> bool {
        (self.file_name()).is_some_and(|file| file.starts_with(b"libaccmon.so"))
    }

    fn change_pointers(&self, moves: &[(usize, usize)]) -> bool {
        let relocations = |(table, size)| {
            let start = self.table(table)? as *const [usize; 3];
            // SAFETY: the dynamic section describes an array of `Elf64_Rela`.
            Some(unsafe { std::slice::from_raw_parts(start, self.entry(size)? / 24) })
        };
        let tables = [(DT_RELA, DT_RELASZ), (DT_JMPREL, DT_PLTRELSZ)];
        let mut pointers = (tables.into_iter().filter_map(relocations).flatten())
            .filter(|[offset, symbol_and_kind, _]| symbol_and_kind >> 32 != 0 && offset % 8 == 0)
            .map(|[offset, ..]| self.base().wrapping_add(*offset));
        // SAFETY: the loader has written to each, so its page is mapped.
        self.is_the_monitor()
            || pointers.all(|pointer| unsafe {
                let bound = (pointer as *const usize).read_volatile();
                (moves.iter().find(|it| it.0 == bound)).is_none_or(|it| self.write(pointer, it.1))
            })
    }

    /// # Safety
    /// `address` is an aligned word of this image, which may be given this value at any moment.
    unsafe fn write(&self, address: usize, value: usize) -> bool {
        let is_code = (self.segment_at(address)).is_some_and(|it| it.p_flags & libc::PF_X != 0);
        let usual = libc::PROT_READ | if is_code { libc::PROT_EXEC } else { 0 };
        let page = (address & !(page_size() - 1)) as *mut libc::c_void;
        // SAFETY: the page keeps the access that it has, and gains writing for a moment.
        unsafe {
            let was_writable = is_writable(address);
            if !was_writable && libc::mprotect(page, 1, usual | libc::PROT_WRITE) != 0 {
                return false;
            }
            AtomicUsize::from_ptr(address as *mut usize).store(value, Ordering::SeqCst);
            was_writable || libc::mprotect(page, 1, usual) == 0
        }
    }
}

/// The headers cannot say, since another thread may be in the middle of loading the image. So the
/// kernel is asked to add 0 to the word, and to wake nobody who matters.
fn is_writable(address: usize) -> bool {
    let request = libc::FUTEX_WAKE_OP | libc::FUTEX_PRIVATE_FLAG;
    let add_nothing = libc::FUTEX_OP(libc::FUTEX_OP_ADD, 0, libc::FUTEX_OP_CMP_EQ, 0);
    // SAFETY: the word keeps its value, and no thread waits on it.
    unsafe {
        libc::syscall(
            libc::SYS_futex,
            address,
            request,
            0,
            0usize,
            address,
            add_nothing,
        ) >= 0
    }
}
