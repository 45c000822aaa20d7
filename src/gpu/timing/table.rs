//! Loading a vendor's functions.

use std::ffi::OsString;

use super::Failure;
use crate::config::Setting;
use crate::os::c_text::CText;
use crate::os::library::Library;

/// Prefers the copy that the program has loaded, since that is where its handles come from.
pub fn open(setting: &'static str, usual_names: &[&str]) -> Result<Library, String> {
    if let Some(chosen) = Setting::read_in_any_host(setting) {
        return Library::open(&[chosen.value().into()])
            .map_err(|cause| format!("{setting}: {cause}"));
    }
    let names: Vec<_> = usual_names.iter().map(OsString::from).collect();
    Library::already_loaded(&names).map_or_else(|| Library::open(&names), Ok)
}

/// What `accmon doctor` says of a library that works.
pub fn describe(library: &str, version: &str, devices: &[String]) -> Result<String, String> {
    if devices.is_empty() {
        return Err(format!("{library} finds no device"));
    }
    Ok(format!("{version}; {}", devices.join(", ")))
}

/// A failure, with the vendor's name for it.
pub fn explain(failure: Failure, name: Option<CText>) -> String {
    match name {
        Some(name) => format!("{failure} ({})", text(name.prefix(100))),
        None => failure.to_string(),
    }
}

/// The text in a buffer that a vendor filled.
pub fn text(buffer: &[u8]) -> String {
    let text = buffer.split(|&byte| byte == 0).next().unwrap_or_default();
    String::from_utf8_lossy(text).into_owned()
}

/// Calls a function of `self.table`, and names it if it fails.
macro_rules! call {
    ($self:ident.$name:ident($($argument:expr),* $(,)?)) => {
        // SAFETY: handles are vouched for where they enter (`Handle::new`) or came from the vendor,
        // and every other pointer is to a local of the type that the table gives.
        $crate::gpu::timing::failure::check(stringify!($name), unsafe {
            ($self.table.$name)($($argument),*)
        })
    };
}

pub(crate) use call;
