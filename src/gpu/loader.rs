//! Finding a vendor's library, and reading the texts that it gives.

use std::ffi::{CStr, CString, OsStr, OsString, c_char, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::{Failure, Result};
use crate::config::Setting;
use crate::os::library::Library;

/// Where to look for one library.
pub struct Loader {
    /// The variable that gives its path, and rules out every other copy.
    pub setting: &'static str,
    /// Best first.
    pub names: &'static [&'static str],
}

impl Loader {
    pub fn chosen_path(&self) -> Option<OsString> {
        Setting::read_in_any_host(self.setting).map(|chosen| chosen.value().into())
    }

    fn candidates(&self) -> Vec<OsString> {
        match self.chosen_path() {
            Some(path) => vec![path],
            None => self.names.iter().map(OsString::from).collect(),
        }
    }

    /// The library, if the program has loaded it.
    pub fn loaded(&self) -> Option<Library> {
        Library::already_loaded(&self.candidates())
    }

    /// Prefers the copy that the program has loaded, since that is where its handles come from.
    pub fn open(&self) -> Result<Library> {
        (self
            .loaded()
            .map_or_else(|| Library::open(&self.candidates()), Ok))
        .map_err(|cause| self.not_found(&cause))
    }

    pub fn not_found(&self, cause: &str) -> Failure {
        let setting = self.setting;
        Failure::unavailable(match self.chosen_path() {
            Some(_) => format!("{setting}: {cause}"),
            None => format!("{cause}; set {setting} to its path"),
        })
    }
}

/// The file that a vendor's function was loaded from.
pub fn file_of(function: *const c_void) -> Option<&'static Path> {
    // SAFETY: every field is a raw pointer. The name that dladdr gives is a C string, which lives as
    // long as the library, and vendors' libraries are never unloaded.
    let name = unsafe {
        let mut found: libc::Dl_info = std::mem::zeroed();
        (libc::dladdr(function, &mut found) != 0 && !found.dli_fname.is_null())
            .then(|| CStr::from_ptr(found.dli_fname))?
    };
    Some(Path::new(OsStr::from_bytes(name.to_bytes())))
}

/// Devices and their counters are found once, and callers keep pointers to their names.
pub fn leak_text(text: &str) -> &'static CStr {
    Box::leak(CString::new(text).unwrap_or_default().into_boxed_c_str())
}

/// The text in a buffer that a vendor filled.
pub fn text_in(buffer: &[u8]) -> String {
    let text = buffer.split(|&byte| byte == 0).next().unwrap_or_default();
    String::from_utf8_lossy(text).into_owned()
}

/// # Safety
/// `text` is null, or a C string.
pub unsafe fn vendor_text(text: *const c_char) -> String {
    if text.is_null() {
        return String::new();
    }
    // SAFETY: the caller vouches for it.
    text_in(unsafe { CStr::from_ptr(text) }.to_bytes())
}
