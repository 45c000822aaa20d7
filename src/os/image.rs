//! The executable and the shared objects that are loaded in this process.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ops::{ControlFlow, Range};

pub(crate) type Visitor<'a> = &'a mut dyn FnMut(&libc::dl_phdr_info) -> ControlFlow<()>;

pub(crate) fn for_each_image(mut visitor: Visitor) {
    unsafe extern "C" fn visit(
        image: *mut libc::dl_phdr_info,
        _: usize,
        visitor: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader passes a valid description, and the visitor that we gave it.
        c_int::from(unsafe { (*visitor.cast::<Visitor>())(&*image) }.is_break())
    }
    // SAFETY: the visitor outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut visitor).cast()) };
}

pub(crate) fn headers(image: &libc::dl_phdr_info) -> &[libc::Elf64_Phdr] {
    // SAFETY: the loader describes `dlpi_phnum` headers, which live as long as the image.
    unsafe { std::slice::from_raw_parts(image.dlpi_phdr, image.dlpi_phnum.into()) }
}

/// The address and size of each of an image's segments of one kind.
fn segments(image: &libc::dl_phdr_info, kind: u32) -> impl Iterator<Item = (usize, usize)> {
    headers(image)
        .iter()
        .filter(move |header| header.p_type == kind)
        .map(|header| {
            let start = image.dlpi_addr.wrapping_add(header.p_vaddr);
            (start as usize, header.p_memsz as usize)
        })
}

/// The name of the image that holds `address`, which is empty for the executable.
fn image_at(address: usize) -> Option<*const c_char> {
    let mut name = None;
    for_each_image(&mut |image| {
        if segments(image, libc::PT_LOAD).any(|(start, size)| address.wrapping_sub(start) < size) {
            name = Some(image.dlpi_name);
            return ControlFlow::Break(());
        }
        ControlFlow::Continue(())
    });
    name
}

fn shared_object_at(address: usize) -> Option<*const c_char> {
    // SAFETY: a name that is not null is a C string, alive while its image is loaded.
    image_at(address).filter(|&name| !name.is_null() && unsafe { *name } != 0)
}

fn own_address() -> usize {
    own_address as *const () as usize
}

fn own_shared_object() -> Option<*const c_char> {
    shared_object_at(own_address())
}

pub fn is_own(address: usize) -> bool {
    image_at(address) == image_at(own_address())
}

pub fn is_in_executable(address: usize) -> bool {
    shared_object_at(address).is_none()
}

/// Whether `address` is in our own shared library, rather than in one that has the archive in it.
pub fn is_in_libaccmon(address: usize) -> bool {
    // SAFETY: the name is a C string, alive while its image is loaded.
    let path = shared_object_at(address).map(|name| unsafe { CStr::from_ptr(name) });
    path.and_then(|path| path.to_bytes().rsplit(|&byte| byte == b'/').next())
        .is_some_and(|file| file.starts_with(b"libaccmon.so"))
}

pub fn in_shared_object() -> bool {
    own_shared_object().is_some()
}

fn loaded_segments(image: &libc::dl_phdr_info) -> impl Iterator<Item = (Range<usize>, u32)> {
    let flags = (headers(image).iter())
        .filter(|header| header.p_type == libc::PT_LOAD)
        .map(|header| header.p_flags);
    let ranges = segments(image, libc::PT_LOAD).map(|(start, size)| start..start + size);
    ranges.zip(flags)
}

/// The `PROT_` flags that the loader left on `address`. `None` if it is in no image.
pub fn protection(address: usize) -> Option<c_int> {
    let mut found = None;
    for_each_image(&mut |image| {
        let Some((_, flags)) = loaded_segments(image).find(|(it, _)| it.contains(&address)) else {
            return ControlFlow::Continue(());
        };
        let page = |address: usize| address / super::memory::page_size();
        let is_sealed = segments(image, libc::PT_GNU_RELRO)
            .any(|(start, size)| (page(start)..page(start + size)).contains(&page(address)));
        let granted = |flag, access| if flags & flag != 0 { access } else { 0 };
        let write = if is_sealed { 0 } else { libc::PROT_WRITE };
        found = Some(
            granted(libc::PF_R, libc::PROT_READ)
                | granted(libc::PF_W, write)
                | granted(libc::PF_X, libc::PROT_EXEC),
        );
        ControlFlow::Break(())
    });
    found
}

/// The start of the executable, as far as it is mapped without a gap and is not writable.
pub fn executable_constants() -> Range<usize> {
    let mut found = None;
    for_each_image(&mut |image| {
        let page = super::memory::page_size();
        let constant = loaded_segments(image).take_while(|(_, flags)| flags & libc::PF_W == 0);
        found = constant.map(|(range, _)| range).reduce(|run, next| {
            match next.start / page <= run.end.div_ceil(page) {
                true => run.start..next.end,
                false => run,
            }
        });
        ControlFlow::Break(())
    });
    found.unwrap_or_default()
}

/// Offers `search` each part of the executable that can hold a constant with pointers in it.
pub fn find_in_executable_constants<T>(search: impl Fn(Range<usize>) -> Option<T>) -> Option<T> {
    let mut found = None;
    // The executable comes first.
    for_each_image(&mut |image| {
        let relocated =
            segments(image, libc::PT_GNU_RELRO).map(|(start, size)| start..start + size);
        let is_fixed = image.dlpi_addr == 0;
        let read_only = loaded_segments(image)
            .filter(|(_, flags)| is_fixed && flags & (libc::PF_R | libc::PF_W) == libc::PF_R)
            .map(|(range, _)| range);
        found = relocated.chain(read_only).find_map(&search);
        ControlFlow::Break(())
    });
    found
}

/// Whether a shared object of this file name is loaded, from any folder. Unlike `dlopen`, this
/// neither allocates nor waits for a load that is under way.
pub fn is_loaded(file_name: &CStr) -> bool {
    let mut found = false;
    for_each_image(&mut |image| {
        // SAFETY: a name that is not null is a C string, alive while its image is loaded.
        let path = (!image.dlpi_name.is_null()).then(|| unsafe { CStr::from_ptr(image.dlpi_name) });
        let name = path.and_then(|path| path.to_bytes().rsplit(|&byte| byte == b'/').next());
        found |= name == Some(file_name.to_bytes());
        ControlFlow::Continue(())
    });
    found
}

/// Makes `dlclose` leave this code in place, for our threads, handlers and exit hook.
pub fn pin() {
    pin_at(own_address());
}

/// Makes `dlclose` leave in place the image that holds `address`.
pub fn pin_at(address: usize) {
    if let Some(name) = shared_object_at(address) {
        let flags = libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE;
        // SAFETY: the object is loaded already, so no code runs.
        unsafe { libc::dlopen(name, flags) };
    }
}

/// Calls `visit` with the address of the payload of each ELF note that `owner` (with its NUL) signed.
pub fn for_each_note(owner: &[u8], mut visit: impl FnMut(*const u8)) {
    const HEADER: usize = 12;
    for_each_image(&mut |image| {
        for (start, size) in segments(image, libc::PT_NOTE) {
            // SAFETY: note segments are mapped and readable while the image is loaded.
            let mut notes = unsafe { std::slice::from_raw_parts(start as *const u8, size) };
            while let Some(&[a, b, c, d, e, f, g, h]) = notes.first_chunk() {
                let name_size = u32::from_ne_bytes([a, b, c, d]) as usize;
                let payload_size = u32::from_ne_bytes([e, f, g, h]) as usize;
                let payload = HEADER + name_size.next_multiple_of(4);
                let Some(rest) = notes.get(payload + payload_size.next_multiple_of(4)..) else {
                    break;
                };
                if notes[HEADER..HEADER + name_size] == *owner {
                    visit(notes[payload..].as_ptr());
                }
                notes = rest;
            }
        }
        ControlFlow::Continue(())
    });
}
