//! The names of kernels, graphs and lanes, each made once.

use std::ffi::{CStr, c_char, c_int};

use std::hash::{BuildHasher, Hash};

use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::gpu::Sink;
use crate::model::text::format_into;
use crate::model::{TextId, limits};

/// Programs may make streams and graphs without end, and names are kept for good.
const MOST_LANES: usize = 1024;
const MOST_GRAPHS: usize = 256;
const MOST_CACHED_BYTES: usize = 16 << 20;

#[derive(Default)]
pub(super) struct WorkNames {
    /// By content: a name's address may be reused once its module is unloaded.
    demangled: FxHashMap<Vec<u8>, TextId>,
    cached_bytes: usize,
    lanes: FxHashMap<(u32, u32), TextId>,
    graphs: FxHashMap<u64, TextId>,
}

impl WorkNames {
    pub fn work(&mut self, mangled: &CStr, sink: &dyn Sink) -> TextId {
        let key = mangled.to_bytes();
        if let Some(&id) = self.demangled.get(key) {
            return id;
        }
        let id = with_demangled(mangled, |name| intern_shortened(name, sink));
        let mut owned = Vec::new();
        if self.cached_bytes < MOST_CACHED_BYTES
            && owned.try_reserve_exact(key.len()).is_ok()
            && self.demangled.try_reserve(1).is_ok()
        {
            owned.extend_from_slice(key);
            self.cached_bytes += key.len() + size_of::<(Vec<u8>, TextId)>();
            self.demangled.insert(owned, id);
        }
        id
    }

    pub fn lane(&mut self, device: u32, stream: u32, sink: &dyn Sink) -> TextId {
        let own = || sink.intern_formatted(format_args!("cuda{device} stream {stream}"));
        cached(&mut self.lanes, (device, stream), MOST_LANES, own)
            .unwrap_or_else(|| sink.intern_formatted(format_args!("cuda{device} later streams")))
    }

    pub fn graph(&mut self, number: u64, sink: &dyn Sink) -> TextId {
        let own = || sink.intern_formatted(format_args!("[graph {number}]"));
        cached(&mut self.graphs, number, MOST_GRAPHS, own)
            .unwrap_or_else(|| sink.intern(b"[later graphs]").id)
    }
}

fn cached<K: Eq + Hash>(
    cache: &mut FxHashMap<K, TextId>,
    key: K,
    most: usize,
    make: impl FnOnce() -> TextId,
) -> Option<TextId> {
    cache.get(&key).copied().or_else(|| {
        let has_room = cache.len() < most && cache.try_reserve(1).is_ok();
        has_room.then(|| *cache.entry(key).or_insert(make()))
    })
}

/// Templates often differ only at the end, so a name that is cut ends with a hash of the whole.
fn intern_shortened(name: &[u8], sink: &dyn Sink) -> TextId {
    const MARK_BYTES: usize = "...#".len() + 16;
    if name.len() <= limits::NAME_BYTES {
        return sink.intern(name).id;
    }
    let mut short = [0; limits::NAME_BYTES];
    let (kept, mark) = short.split_at_mut(limits::NAME_BYTES - MARK_BYTES);
    kept.copy_from_slice(&name[..kept.len()]);
    let hash = FxBuildHasher.hash_one(name);
    format_into(mark, format_args!("...#{hash:016x}"));
    sink.intern(&short).id
}

unsafe extern "C" {
    /// From the C++ runtime, which Tracy needs anyway.
    fn __cxa_demangle(
        mangled: *const c_char,
        buffer: *mut c_char,
        length: *mut usize,
        status: *mut c_int,
    ) -> *mut c_char;
}

fn with_demangled<T>(name: &CStr, read: impl FnOnce(&[u8]) -> T) -> T {
    // The demangler also reads type names, and would turn a kernel `f` into `float`.
    if !name.to_bytes().starts_with(b"_Z") {
        return read(name.to_bytes());
    }
    let (no_buffer, no_length) = (std::ptr::null_mut(), std::ptr::null_mut());
    // SAFETY: `name` is a C string. The result is null, or a C string that is ours to free.
    unsafe {
        let demangled = __cxa_demangle(name.as_ptr(), no_buffer, no_length, &mut 0);
        if demangled.is_null() {
            return read(name.to_bytes());
        }
        let result = read(CStr::from_ptr(demangled).to_bytes());
        libc::free(demangled.cast());
        result
    }
}
