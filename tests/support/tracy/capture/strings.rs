//! The capture's tables of strings and source locations, which everything else points into.

use super::input::{Input, invalid};
use std::collections::HashMap;
use std::io::Result;

/// What the viewer shows for a name that it asked for and never got.
const UNANSWERED: &str = "???";

pub struct Strings {
    by_index: Vec<String>,
    by_program_address: HashMap<u64, String>,
    by_thread: HashMap<u64, String>,
}

impl Strings {
    pub fn read(input: &mut Input) -> Result<Strings> {
        let stored: Vec<(u64, String)> = input.list(|input| Ok((input.u64()?, input.text()?)))?;
        let by_viewer_address: HashMap<u64, &String> = stored
            .iter()
            .map(|(address, text)| (*address, text))
            .collect();
        let entry = |input: &mut Input| {
            let key = input.u64()?;
            let text = by_viewer_address.get(&input.u64()?);
            Ok((key, text.map_or(UNANSWERED, |text| text).to_owned()))
        };
        let by_program_address = input.list(entry)?;
        let by_thread = input.list(entry)?;
        input.skip_list(24)?; // names of other processes
        let by_index = stored.into_iter().map(|(_, text)| text).collect();
        Ok(Strings {
            by_index,
            by_program_address,
            by_thread,
        })
    }

    /// The string that the program kept at `address`.
    pub fn at(&self, address: u64) -> String {
        self.by_program_address
            .get(&address)
            .map_or(UNANSWERED, |text| text)
            .to_owned()
    }

    pub fn thread(&self, id: u64) -> String {
        self.by_thread
            .get(&id)
            .map_or(UNANSWERED, |text| text)
            .to_owned()
    }

    /// Reads a three-byte index that counts from 1; 0 is no string.
    pub fn indexed(&self, input: &mut Input) -> Result<Option<String>> {
        input
            .u24()?
            .checked_sub(1)
            .map(|index| self.nth(index.into()))
            .transpose()
    }

    /// Reads an index or address, and the flags that say which it is, if any.
    pub fn referenced(&self, input: &mut Input) -> Result<Option<String>> {
        const IS_INDEX: u8 = 1;
        const IS_SET: u8 = 2;
        let (key, flags) = (input.u64()?, input.u8()?);
        Ok(if flags & IS_INDEX != 0 {
            Some(self.nth(key)?)
        } else {
            (flags & IS_SET != 0).then(|| self.at(key))
        })
    }

    fn nth(&self, index: u64) -> Result<String> {
        self.by_index
            .get(index as usize)
            .cloned()
            .ok_or_else(|| invalid("a string is missing"))
    }
}

#[derive(Clone, Default)]
pub struct Location {
    pub name: String,
    pub function: String,
    pub file: String,
    pub line: u32,
    pub colour: u32,
}

pub struct Locations {
    /// Those that the program keeps, which have ids from 0 up.
    fixed: Vec<Location>,
    /// Those sent along with a zone, which have ids from -1 down.
    transient: Vec<Location>,
}

impl Locations {
    pub fn read(input: &mut Input, strings: &Strings) -> Result<Locations> {
        let location = |input: &mut Input| -> Result<Location> {
            let name = strings.referenced(input)?;
            let function = strings.referenced(input)?.unwrap_or_default();
            Ok(Location {
                name: name.unwrap_or_else(|| function.clone()),
                function,
                file: strings.referenced(input)?.unwrap_or_default(),
                line: input.u32()?,
                colour: rgb(input.u32()?),
            })
        };
        let by_address: HashMap<u64, Location> =
            input.list(|input| Ok((input.u64()?, location(input)?)))?;
        let fixed =
            input.list(|input| Ok(by_address.get(&input.u64()?).cloned().unwrap_or_default()))?;
        Ok(Locations {
            fixed,
            transient: input.list(location)?,
        })
    }

    pub fn get(&self, id: i16) -> Result<&Location> {
        let found = if id < 0 {
            self.transient.get(!id as usize)
        } else {
            self.fixed.get(id as usize)
        };
        found.ok_or_else(|| invalid("a source location is missing"))
    }
}

/// The viewer stores a colour as 0xAABBGGRR.
pub fn rgb(stored: u32) -> u32 {
    stored.swap_bytes() >> 8
}
