//! Our libraries as files, to be loaded into a program that is not linked to them.

use std::env;
use std::ffi::CString;
use std::fs::{self, File};
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Context;
use object::{Object, ReadCache};
use tempfile::TempDir;

pub const LIBRARY: &str = "libaccmon.so";

/// Kept until the program has ended.
pub struct SharedLibrary {
    pub path: PathBuf,
    _unpacked: Option<TempDir>,
}

impl SharedLibrary {
    /// The runtime: the one beside the command, or else a copy.
    pub fn runtime() -> anyhow::Result<Self> {
        let beside = env::current_exe()?.with_file_name(LIBRARY);
        // `cargo test` renews only the one in `deps`.
        let in_deps = beside.with_file_name("deps").join(LIBRARY);
        let path = if carried().is_none() && in_deps.is_file() {
            in_deps
        } else {
            beside
        };
        let is_ours = |carried| is_copy_of(carried, &path) == Some(true);
        if can_be_preloaded(&path) && carried().map_or(path.is_file(), is_ours) {
            let _unpacked = None;
            return Ok(Self { path, _unpacked });
        }
        let needs = || format!("a development build needs {path:?}");
        match carried() {
            Some(carried) => unpack(LIBRARY, carried),
            None => unpack(LIBRARY, &fs::read(&path).with_context(needs)?),
        }
    }

    /// cbits/early_start.c.
    pub fn early_start() -> anyhow::Result<Self> {
        let library = include_bytes!(concat!(env!("OUT_DIR"), "/early_start.so"));
        unpack("libaccmon-start.so", library)
    }
}

/// Comparing build ids spares reading the file, which costs a short run a few percent.
fn is_copy_of(library: &[u8], path: &Path) -> Option<bool> {
    let file = File::open(path).ok()?;
    if file.metadata().ok()?.len() != library.len() as u64 {
        return Some(false);
    }
    let Some(id) = object::File::parse(library).ok()?.build_id().ok()? else {
        return Some(fs::read(path).ok()? == library);
    };
    let file = ReadCache::new(file);
    Some(object::File::parse(&file).ok()?.build_id().ok()? == Some(id))
}

/// `LD_PRELOAD` has no way to quote.
fn can_be_preloaded(path: &Path) -> bool {
    !(path.as_os_str().as_bytes().iter()).any(|byte| b" :$".contains(byte))
}

/// Into a folder that only this user can write to.
fn unpack(name: &str, library: &[u8]) -> anyhow::Result<SharedLibrary> {
    let parents = [Some(env::temp_dir()), env::home_dir(), Some("/tmp".into())];
    let parent = (parents.into_iter().flatten())
        .find(|parent| allows_code(parent) && can_be_preloaded(parent))
        .with_context(|| {
            format!("cannot unpack {name}: set TMPDIR to a folder that is not mounted noexec")
        })?;
    let write = || -> std::io::Result<SharedLibrary> {
        let folder = tempfile::Builder::new()
            .prefix("accmon-")
            .permissions(fs::Permissions::from_mode(0o700))
            .tempdir_in(&parent)?;
        let path = folder.path().join(name);
        fs::write(&path, library)?;
        let _unpacked = Some(folder);
        Ok(SharedLibrary { path, _unpacked })
    };
    write().with_context(|| format!("cannot unpack {name} in {parent:?}"))
}

fn allows_code(folder: &Path) -> bool {
    let mut mount = MaybeUninit::uninit();
    // SAFETY: the path is a C string, and `mount` is read only once statvfs has filled it.
    CString::new(folder.as_os_str().as_bytes()).is_ok_and(|path| unsafe {
        libc::statvfs(path.as_ptr(), mount.as_mut_ptr()) == 0
            && mount.assume_init().f_flag & (libc::ST_NOEXEC | libc::ST_RDONLY) == 0
    })
}

#[cfg(not(carries_library))]
fn carried() -> Option<&'static [u8]> {
    None
}

// Unlike include_bytes!, this reads nothing in `cargo check`, which builds no library.
#[cfg(carries_library)]
std::arch::global_asm!(
    ".pushsection .rodata.carried_library, \"a\"",
    ".globl carried_library_start, carried_library_end",
    ".hidden carried_library_start, carried_library_end",
    "carried_library_start:",
    concat!(".incbin \"", env!("ACCMON_CARRIED_LIBRARY"), "\""),
    "carried_library_end:",
    ".popsection",
);

#[cfg(carries_library)]
fn carried() -> Option<&'static [u8]> {
    unsafe extern "C" {
        static carried_library_start: [u8; 0];
        static carried_library_end: [u8; 0];
    }
    let (start, end) = (
        &raw const carried_library_start,
        &raw const carried_library_end,
    );
    // SAFETY: the two labels enclose read-only bytes of this executable.
    Some(unsafe { std::slice::from_raw_parts(start.cast(), end.addr() - start.addr()) })
}
