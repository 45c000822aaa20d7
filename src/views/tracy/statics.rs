//! Names and source locations for Tracy. They are leaked on purpose, once each and within limits,
//! because Tracy identifies them by address and may read them at any time.

use std::ffi::CString;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::definitions::SourcePlace;
use super::queue::{Location, Name, SourceLocation};
use crate::model::limits;

/// A viewer ends the session at 32,768.
const MOST_LOCATIONS: usize = 30_000;

#[derive(Default)]
pub struct Statics {
    names: FxHashMap<Box<str>, Name>,
    name_bytes: usize,
    locations: FxHashMap<SourcePlace, Location>,
}

impl Statics {
    pub fn name(&mut self, text: &str) -> Name {
        if let Some(name) = self.names.get(text) {
            return name;
        }
        let name = Box::leak(CString::new(text).unwrap_or_default().into_boxed_c_str());
        self.name_bytes += text.len();
        self.names.insert(text.into(), name);
        name
    }

    /// For names that may be ever new.
    pub fn name_within_limit(&mut self, text: &str) -> Option<Name> {
        let has_room = self.names.len() < limits::NAMES && self.name_bytes < limits::ALL_NAME_BYTES;
        (has_room || self.names.contains_key(text)).then(|| self.name(text))
    }

    /// Past the limit, all places share one location, and the second result is the name that the
    /// zone should be given.
    pub fn location(&mut self, place: SourcePlace) -> (Location, Option<Rc<str>>) {
        if let Some(location) = self.locations.get(&place) {
            return (location, None);
        }
        if self.locations.len() >= MOST_LOCATIONS && place != SourcePlace::default() {
            let (shared, _) = self.location(SourcePlace::default());
            let own_name = Some(place.name).filter(|name| !name.is_empty());
            return (shared, own_name.or(Some(place.function)));
        }
        let (name, function, file) = (&*place.name, &*place.function, &*place.file);
        let function = [function, name, "(unnamed)"]
            .into_iter()
            .find(|text| !text.is_empty());
        let location = Box::leak(Box::new(SourceLocation {
            name: if name.is_empty() {
                std::ptr::null()
            } else {
                self.name(name).as_ptr()
            },
            function: self.name(function.unwrap_or_default()).as_ptr(),
            file: self.name(file).as_ptr(),
            line: place.line,
            color: place.colour,
        }));
        self.locations.insert(place, location);
        (location, None)
    }
}
