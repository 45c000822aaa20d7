//! Vendor libraries, loaded at run time so that the build needs no SDK.

use std::ffi::OsString;

use libloading::os::unix::{Library as Loaded, RTLD_LOCAL, RTLD_NOW};

/// A library that stays loaded for good: vendors' threads and exit handlers outlive any handle.
pub struct Library {
    loaded: std::mem::ManuallyDrop<Loaded>,
    name: String,
}

impl Library {
    /// Loads the first of `names` that loads. The error has the cause for each.
    pub fn open(names: &[OsString]) -> Result<Self, String> {
        Self::open_with(names, 0)
    }

    /// Like [`Self::open`], but finds only a library that the program has loaded already.
    pub fn already_loaded(names: &[OsString]) -> Option<Self> {
        Self::open_with(names, libc::RTLD_NOLOAD).ok()
    }

    fn open_with(names: &[OsString], flags: libc::c_int) -> Result<Self, String> {
        let mut causes = Vec::new();
        for name in names {
            // SAFETY: this runs the initialisers of a library that the user asked us to use.
            match unsafe { Loaded::open(Some(name), RTLD_NOW | RTLD_LOCAL | flags) } {
                Ok(loaded) => {
                    return Ok(Self {
                        loaded: std::mem::ManuallyDrop::new(loaded),
                        name: name.to_string_lossy().into_owned(),
                    });
                }
                Err(error) => causes.push(match std::error::Error::source(&error) {
                    Some(cause) => cause.to_string(),
                    None => error.to_string(),
                }),
            }
        }
        Err(causes.join("; "))
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// # Safety
    /// `F` is the function pointer type that the library gives `symbol`.
    pub unsafe fn function<F: Copy>(&self, symbol: &str) -> Result<F, String> {
        // SAFETY: the caller vouches for the type, and the library is never unloaded.
        unsafe { self.loaded.get::<F>(symbol) }
            .map(|function| *function)
            .map_err(|_| format!("{} has no {symbol}", self.name))
    }
}
