//! The loaded files that stacks have passed through.

use std::ffi::{CStr, OsStr};
use std::ops::{ControlFlow, Range};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::model::stack_text::file_stamp;
use crate::os::host;
use crate::os::image::{for_each_image, headers};
use crate::os::memory::try_push;

pub struct LoadedImage {
    /// What is added to the addresses in its file.
    pub base: usize,
    pub is_program: bool,
    pub identity: String,
    pub path: String,
    /// The readable segments, and whether each holds code.
    segments: Vec<(Range<usize>, bool)>,
    /// Where `.eh_frame_hdr` is.
    pub unwinding_index: Option<usize>,
}

impl LoadedImage {
    fn of(image: &libc::dl_phdr_info) -> Self {
        let base = image.dlpi_addr as usize;
        let of_kind = |kind| (headers(image).iter()).filter(move |header| header.p_type == kind);
        let range = |header: &libc::Elf64_Phdr| {
            let start = base.wrapping_add(header.p_vaddr as usize);
            start..start + header.p_memsz as usize
        };
        // SAFETY: a name that is not null is a C string, alive while its image is loaded.
        let name = (!image.dlpi_name.is_null()).then(|| unsafe { CStr::from_ptr(image.dlpi_name) });
        let name = name.map(CStr::to_bytes).filter(|name| !name.is_empty());
        let file = Path::new(OsStr::from_bytes(name.unwrap_or(b"/proc/thread-self/exe")));
        let path = file.canonicalize().unwrap_or_else(|_| file.into());
        // SAFETY: note segments are mapped and readable while the image is loaded.
        let bytes =
            |it: Range<usize>| unsafe { std::slice::from_raw_parts(it.start as _, it.len()) };
        let identity = (of_kind(libc::PT_NOTE).find_map(|notes| build_id(bytes(range(notes)))))
            .or_else(|| Some(file_stamp(&file.metadata().ok()?)));
        Self {
            base,
            is_program: name.is_none(),
            identity: identity.unwrap_or_else(|| "unknown".into()),
            path: path.to_string_lossy().replace('\n', "?"),
            segments: (of_kind(libc::PT_LOAD).filter(|it| it.p_flags & libc::PF_R != 0))
                .map(|it| (range(it), it.p_flags & libc::PF_X != 0))
                .collect(),
            unwinding_index: (of_kind(libc::PT_GNU_EH_FRAME).next()).map(|it| range(it).start),
        }
    }

    fn segment(&self, address: usize) -> Option<&(Range<usize>, bool)> {
        self.segments.iter().find(|it| it.0.contains(&address))
    }

    pub fn has_code_at(&self, address: usize) -> bool {
        self.segment(address).is_some_and(|&(_, is_code)| is_code)
    }

    /// From `address` to the end of its segment.
    pub fn bytes_from(&self, address: usize) -> Option<&[u8]> {
        let length = self.segment(address)?.0.end - address;
        // SAFETY: the segment is readable while the image is loaded, and images that are unloaded
        // are forgotten before the next walk.
        Some(unsafe { std::slice::from_raw_parts(address as *const u8, length) })
    }
}

fn build_id(mut notes: &[u8]) -> Option<String> {
    const BUILD_ID: usize = 3;
    loop {
        let field = |at: usize| Some(u32::from_ne_bytes(*notes.get(at..)?.first_chunk()?) as usize);
        let (name_size, size, kind) = (field(0)?, field(4)?, field(8)?);
        let payload = 12 + name_size.next_multiple_of(4);
        if kind == BUILD_ID && notes.get(12..payload)? == b"GNU\0" && (1..=64).contains(&size) {
            let id = notes.get(payload..payload + size)?;
            return Some(id.iter().map(|byte| format!("{byte:02x}")).collect());
        }
        notes = notes.get(payload + size.next_multiple_of(4)..)?;
    }
}

#[derive(Default)]
pub struct Images(Vec<LoadedImage>);

impl Images {
    /// The place in this list of the image that holds `address`.
    pub fn find(&mut self, address: usize) -> Option<usize> {
        let known = self.0.iter().position(|it| it.segment(address).is_some());
        known.or_else(|| {
            let mut found = None;
            for_each_image(&mut |image| {
                let offset = (address as u64).wrapping_sub(image.dlpi_addr);
                let holds = |it: &libc::Elf64_Phdr| {
                    let is_readable = it.p_type == libc::PT_LOAD && it.p_flags & libc::PF_R != 0;
                    is_readable && offset.wrapping_sub(it.p_vaddr) < it.p_memsz
                };
                if !headers(image).iter().any(holds) {
                    return ControlFlow::Continue(());
                }
                found = super::has_room().then(|| LoadedImage::of(image));
                ControlFlow::Break(())
            });
            try_push(&mut self.0, found?).map(|()| self.0.len() - 1)
        })
    }

    pub fn get(&self, place: usize) -> &LoadedImage {
        &self.0[place]
    }

    pub fn at(&mut self, address: usize) -> Option<&LoadedImage> {
        self.find(address).map(|place| self.get(place))
    }
}

/// Where the dynamic loader's code is, if there is one.
pub fn loader_code() -> Range<usize> {
    let inside = host::global_symbol(c"__tls_get_addr").map_or(0, |it| it.addr());
    let mut found = 0..0;
    for_each_image(&mut |image| {
        let loaded = (headers(image).iter()).filter(|it| it.p_type == libc::PT_LOAD);
        for segment in loaded {
            let start = image.dlpi_addr.wrapping_add(segment.p_vaddr) as usize;
            if inside.wrapping_sub(start) < segment.p_memsz as usize {
                found = start..start + segment.p_memsz as usize;
            }
        }
        ControlFlow::Continue(())
    });
    found
}

/// How many images the process has ever loaded, and unloaded.
pub fn loader_counts() -> (u64, u64) {
    let mut counts = (0, 0);
    for_each_image(&mut |image| {
        counts = (image.dlpi_adds, image.dlpi_subs);
        ControlFlow::Break(())
    });
    counts
}
