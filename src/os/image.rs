//! The executable and the shared objects that are loaded in this process.

use std::ffi::{c_char, c_int, c_void};
use std::ops::ControlFlow;

type Visitor<'a> = &'a mut dyn FnMut(&libc::dl_phdr_info) -> ControlFlow<()>;

fn for_each_image(mut visitor: Visitor) {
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

/// The address and size of each of an image's segments of one kind.
fn segments(image: &libc::dl_phdr_info, kind: u32) -> impl Iterator<Item = (usize, usize)> {
    // SAFETY: the loader describes `dlpi_phnum` headers, which live as long as the image.
    unsafe { std::slice::from_raw_parts(image.dlpi_phdr, image.dlpi_phnum.into()) }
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

pub fn in_shared_object() -> bool {
    own_shared_object().is_some()
}

/// Makes `dlclose` leave this code in place, for our threads, handlers and exit hook.
pub fn pin() {
    if let Some(name) = own_shared_object() {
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
