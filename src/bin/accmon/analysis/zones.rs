//! Pairing the beginnings and ends of zones.

use accmon::internal::model::{Event, SiteId};
use rustc_hash::FxHashMap;

use crate::read::Names;

const MOST_OPEN: usize = 1 << 19;
const MOST_TEXT_BYTES: usize = 64 << 20;

/// What a zone runs on.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Runner {
    Thread(u32),
    Task(u64),
}

pub struct Zone {
    pub id: u64,
    pub site: SiteId,
    pub runner: Runner,
    pub begin: u64,
    /// How many zones began before it.
    pub serial: u64,
    /// A line for each text and value that it was given.
    pub text: String,
    name: Option<Box<str>>,
}

impl Zone {
    pub fn name<'a>(&'a self, names: &'a Names) -> &'a str {
        self.name
            .as_deref()
            .unwrap_or_else(|| names.zone(self.site))
    }

    fn text_bytes(&self) -> usize {
        self.text.len() + self.name.as_deref().map_or(0, str::len)
    }
}

#[derive(Default)]
pub struct OpenZones {
    /// The thread that the latest event came from.
    pub thread: u32,
    /// Zones and texts that are left out to bound memory.
    pub omitted: u64,
    pub begun: u64,
    open: FxHashMap<u64, Zone>,
    text_bytes: usize,
}

impl OpenZones {
    /// Returns the zone that the event ends.
    pub fn apply(&mut self, time: u64, event: &Event) -> Option<Zone> {
        match *event {
            Event::Thread { id } => self.thread = id,
            Event::ZoneBegin { .. } if self.open.len() >= MOST_OPEN => self.omitted += 1,
            Event::ZoneBegin {
                zone: id,
                site,
                task,
            } => {
                let runner = match task {
                    0 => Runner::Thread(self.thread),
                    task => Runner::Task(task),
                };
                let (text, name) = (String::new(), None);
                self.open.entry(id).or_insert(Zone {
                    id,
                    site,
                    runner,
                    begin: time,
                    serial: self.begun,
                    text,
                    name,
                });
                self.begun += 1;
            }
            Event::ZoneName { zone, name } => self.edit(zone, |zone| zone.name = Some(name.into())),
            Event::ZoneText { zone, text } => self.add_line(zone, text),
            Event::ZoneValue { zone, value } => self.add_line(zone, &value.to_string()),
            Event::ZoneEnd { zone } => {
                let zone = self.open.remove(&zone)?;
                self.text_bytes -= zone.text_bytes();
                return Some(zone);
            }
            _ => {}
        }
        None
    }

    fn add_line(&mut self, id: u64, line: &str) {
        self.edit(id, |zone| {
            let separator = if zone.text.is_empty() { "" } else { "\n" };
            zone.text.extend([separator, line]);
        });
    }

    fn edit(&mut self, id: u64, edit: impl FnOnce(&mut Zone)) {
        if self.text_bytes > MOST_TEXT_BYTES {
            self.omitted += 1;
        } else if let Some(zone) = self.open.get_mut(&id) {
            self.text_bytes -= zone.text_bytes();
            edit(zone);
            self.text_bytes += zone.text_bytes();
        }
    }

    /// Forgets the open zones, whose ends a gap in the recording may hide.
    pub fn abandon(&mut self) -> impl Iterator<Item = Zone> {
        self.text_bytes = 0;
        std::mem::take(&mut self.open).into_values()
    }

    pub fn get(&self, id: u64) -> Option<&Zone> {
        self.open.get(&id)
    }

    /// Earliest first.
    pub fn unfinished(&self) -> Vec<&Zone> {
        let mut zones: Vec<_> = self.open.values().collect();
        zones.sort_unstable_by_key(|zone| zone.serial);
        zones
    }
}
