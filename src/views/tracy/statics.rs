//! Names and source locations for Tracy. They are leaked on purpose, once each and within limits,
//! because Tracy identifies them by address and may read them at any time.

use std::ffi::CString;

use rustc_hash::FxHashMap;

use super::queue::{Location, Name, SourceLocation};
use crate::model::Site;

/// A viewer ends the session at 32,768.
const MOST_LOCATIONS: usize = 30_000;

#[derive(Default)]
pub struct Statics {
    names: FxHashMap<Box<str>, Name>,
    locations: FxHashMap<Site, Location>,
}

impl Statics {
    pub fn name(&mut self, text: &str) -> Name {
        if let Some(name) = self.names.get(text) {
            return name;
        }
        let name = Box::leak(CString::new(text).unwrap_or_default().into_boxed_c_str());
        self.names.insert(text.into(), name);
        name
    }

    /// `texts` gives the site's name, function and file. Past the limit, all sites share one
    /// location, and the second result is the name that the zone should be given.
    pub fn location(
        &mut self,
        site: Site,
        texts: &dyn Fn(Site) -> [&'static str; 3],
    ) -> (Location, Option<&'static str>) {
        if let Some(location) = self.locations.get(&site) {
            return (location, None);
        }
        let [name, function, file] = texts(site);
        if self.locations.len() >= MOST_LOCATIONS && site != Site::default() {
            let (shared, _) = self.location(Site::default(), &|_| [""; 3]);
            return (shared, Some(if name.is_empty() { function } else { name }));
        }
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
            line: site.line,
            color: site.colour,
        }));
        self.locations.insert(site, location);
        (location, None)
    }
}
