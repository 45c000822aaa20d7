//! `accmon run --cuda`: has the CUDA driver load the runtime into a program.

use std::ffi::CString;
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use accmon::internal::config::Setting;
use accmon::internal::gpu::TraceMode;
use anyhow::{Context, bail};
use tempfile::TempDir;

const LIBRARY: &str = "libaccmon.so";
const INJECTION: &str = "CUDA_INJECTION64_PATH";
const MODE: &str = "ACCMON_CUDA";

/// Kept until the program has ended.
pub struct Injection {
    _unpacked: Option<TempDir>,
}

pub fn inject(command: &mut Command) -> anyhow::Result<Injection> {
    if let Some(other) = Setting::read_in_any_host(INJECTION)
        && !Path::new(other.value()).ends_with(LIBRARY)
    {
        eprintln!(
            "accmon: CUDA is not traced: another profiler has set {INJECTION} to {:?}",
            other.value()
        );
        return Ok(Injection { _unpacked: None });
    }
    if let Some(setting) = Setting::read_in_any_host(MODE) {
        match TraceMode::parse(&setting.value().to_string_lossy()) {
            Ok(Some(_)) => {}
            // The flag outranks the environment.
            Ok(None) => _ = command.env_remove(MODE),
            Err(cause) => bail!("{MODE}={:?}: {cause}", setting.value()),
        }
    }
    let (library, unpacked) = library()?;
    command.env(INJECTION, library);
    Ok(Injection {
        _unpacked: unpacked,
    })
}

fn library() -> anyhow::Result<(PathBuf, Option<TempDir>)> {
    let beside = env::current_exe()?.with_file_name(LIBRARY);
    match (fs::read(&beside), carried()) {
        (Ok(_), None) => Ok((beside, None)),
        (Ok(found), Some(carried)) if found == carried => Ok((beside, None)),
        (_, Some(carried)) => {
            let folder = unpack(carried)?;
            Ok((folder.path().join(LIBRARY), Some(folder)))
        }
        (Err(error), None) => {
            Err(error).with_context(|| format!("--cuda in a development build needs {beside:?}"))
        }
    }
}

/// Into a folder that only this user can write to.
fn unpack(library: &[u8]) -> anyhow::Result<TempDir> {
    let mut parents = [Some(env::temp_dir()), env::home_dir()]
        .into_iter()
        .flatten();
    let parent = parents
        .find(|parent| allows_code(parent))
        .with_context(|| {
            format!(
                "--cuda must unpack {LIBRARY}: set TMPDIR to a folder that is not mounted noexec"
            )
        })?;
    let write = || -> std::io::Result<TempDir> {
        let folder = tempfile::Builder::new()
            .prefix("accmon-")
            .permissions(fs::Permissions::from_mode(0o700))
            .tempdir_in(&parent)?;
        fs::write(folder.path().join(LIBRARY), library)?;
        Ok(folder)
    };
    write().with_context(|| format!("--cuda cannot unpack {LIBRARY} in {parent:?}"))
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
