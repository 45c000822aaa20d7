//! Settings, read from the environment as people really type them.

mod file_name;
mod heap_mode;
mod quantity;
mod spelling;

use std::ffi::{OsStr, OsString};
use std::fmt::Display;
use std::os::unix::ffi::{OsStrExt, OsStringExt};

pub use file_name::FileName;
pub use heap_mode::HeapMode;
pub use quantity::{parse_duration, parse_size};
pub use spelling::point_out_misspellings;

use crate::os::{host, output::say};

/// An environment variable that is set and not blank.
pub struct Setting {
    name: &'static str,
    value: OsString,
}

impl Setting {
    pub fn read(name: &'static str) -> Option<Self> {
        if host::ignores_settings() {
            return None;
        }
        Self::read_in_any_host(name)
    }

    /// For settings that the `accmon` command obeys too, such as where a vendor library is.
    pub fn read_in_any_host(name: &'static str) -> Option<Self> {
        // SAFETY: no preconditions.
        if unsafe { libc::getauxval(libc::AT_SECURE) } != 0 {
            return None;
        }
        Self::new(name, &std::env::var_os(name)?)
    }

    pub fn new(name: &'static str, value: &OsStr) -> Option<Self> {
        let value = clean(value.as_bytes());
        (!value.is_empty()).then(|| Self {
            name,
            value: OsString::from_vec(value.to_vec()),
        })
    }

    pub fn value(&self) -> &OsStr {
        &self.value
    }

    /// The value as `parser` reads it. If it cannot, one line on stderr says why.
    pub fn parse<T, E: Display>(&self, parser: impl FnOnce(&str) -> Result<T, E>) -> Option<T> {
        parser(&self.value.to_string_lossy())
            .map_err(|cause| self.complain(cause))
            .ok()
    }

    pub fn is_on(&self) -> bool {
        self.parse(parse_switch).unwrap_or(false)
    }

    pub fn file_name(&self) -> Option<FileName> {
        FileName::new(&self.value)
            .map_err(|cause| self.complain(cause))
            .ok()
    }

    pub fn complain(&self, cause: impl Display) {
        const MOST_SHOWN: usize = 200;
        let value = self.value.as_bytes();
        let shown = OsStr::from_bytes(&value[..value.len().min(MOST_SHOWN)]);
        say(format_args!("{}={shown:?} is ignored: {cause}", self.name));
    }
}

/// Strips what `.env` files and Windows editors leave: a byte order mark, spaces, CR and quotes.
fn clean(value: &[u8]) -> &[u8] {
    let value = value.strip_prefix(b"\xef\xbb\xbf").unwrap_or(value);
    match value.trim_ascii() {
        [b'"', inner @ .., b'"'] | [b'\'', inner @ .., b'\''] => inner.trim_ascii(),
        bare => bare,
    }
}

pub fn parse_switch(text: &str) -> Result<bool, &'static str> {
    let among = |words: &[&str]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
    if among(&["1", "true", "yes", "y", "on"]) {
        Ok(true)
    } else if among(&["0", "false", "no", "n", "off"]) {
        Ok(false)
    } else {
        Err("expected 1 or 0")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn switches_are_read_as_typed() {
        let read = |value: &str| Setting::new("X", value.as_ref()).map(|setting| setting.is_on());
        for on in ["1", " 1 ", "1\r", "\u{feff}TRUE", "\"yes\"", "' On '\r\n"] {
            assert_eq!(read(on), Some(true), "{on:?}");
        }
        for off in ["0", "Off", "no\r", "maybe"] {
            assert_eq!(read(off), Some(false), "{off:?}");
        }
        for unset in ["", " \r", "\"\""] {
            assert_eq!(read(unset), None, "{unset:?}");
        }
    }
}
