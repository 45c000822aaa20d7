//! What a saved Tracy 0.15 capture holds. Times are nanoseconds on the capture's own clock.

mod input;
mod parse;
mod strings;

use std::collections::BTreeMap;
use std::path::Path;

#[derive(Debug, Default)]
pub struct Capture {
    pub pid: u64,
    /// By name. Tracy's unnamed pool is `local`, and is present only if it was used.
    pub pools: BTreeMap<String, Pool>,
    /// Lane by lane, each zone before its children.
    pub zones: Vec<Zone>,
    pub gpu_lanes: Vec<GpuLane>,
    /// The points of each plot that the program sent.
    pub plots: BTreeMap<String, Vec<Point>>,
    pub messages: Vec<Message>,
    /// By name. The unnamed set is `""`, and Tracy itself puts its first frames there.
    pub frame_sets: BTreeMap<String, Vec<Frame>>,
    pub frame_images: usize,
    pub app_info: Vec<String>,
}

#[derive(Debug, Default)]
pub struct Pool {
    /// Every block that the viewer saw, in order of allocation.
    pub blocks: Vec<Block>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Block {
    pub address: u64,
    pub bytes: u64,
    pub allocated: i64,
    pub freed: Option<i64>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Zone {
    /// What the viewer shows: the zone's own name, else its source location's, else the function.
    pub name: String,
    pub function: String,
    pub file: String,
    pub line: u32,
    /// The thread or fiber.
    pub lane: u64,
    pub lane_name: String,
    pub start: i64,
    pub end: Option<i64>,
    pub depth: usize,
    /// Texts and values, one a line.
    pub text: String,
    /// 0xRRGGBB, or 0 for none.
    pub colour: u32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GpuLane {
    pub name: String,
    pub zones: Vec<GpuZone>,
}

/// Times are the GPU's, as the viewer aligned them to the host clock; -1 if one never arrived.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GpuZone {
    pub name: String,
    pub start: i64,
    pub end: i64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Point {
    pub time: i64,
    pub value: f64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message {
    pub time: i64,
    pub text: String,
    /// 0xRRGGBB; white if none was given.
    pub colour: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frame {
    pub start: i64,
    /// Only frames with a marked start and end have one.
    pub end: Option<i64>,
}

impl Capture {
    /// Panics, with the cause, on anything but a whole Tracy 0.15 file with zstd compression.
    pub fn read(path: impl AsRef<Path>) -> Capture {
        Capture::try_read(&path)
            .unwrap_or_else(|error| panic!("{}: {error}", path.as_ref().display()))
    }

    pub fn try_read(path: impl AsRef<Path>) -> std::io::Result<Capture> {
        let contents = input::decompress(&std::fs::read(path)?)?;
        parse::capture(&mut input::Input::new(&contents))
    }

    #[track_caller]
    pub fn pool(&self, name: &str) -> &Pool {
        let pool = self.pools.get(name);
        pool.unwrap_or_else(|| panic!("no pool {name:?} among {:?}", self.pools.keys()))
    }

    #[track_caller]
    pub fn plot(&self, name: &str) -> Vec<f64> {
        let points = self.plots.get(name);
        let points =
            points.unwrap_or_else(|| panic!("no plot {name:?} among {:?}", self.plots.keys()));
        points.iter().map(|point| point.value).collect()
    }

    pub fn zones_named(&self, name: &str) -> Vec<&Zone> {
        self.zones.iter().filter(|zone| zone.name == name).collect()
    }

    pub fn messages_with(&self, part: &str) -> Vec<&Message> {
        self.messages
            .iter()
            .filter(|message| message.text.contains(part))
            .collect()
    }
}

impl Pool {
    /// The blocks that were never freed.
    pub fn live(&self) -> impl Iterator<Item = &Block> {
        self.blocks.iter().filter(|block| block.freed.is_none())
    }

    pub fn live_bytes(&self) -> u64 {
        self.live().map(|block| block.bytes).sum()
    }

    pub fn live_blocks(&self) -> u64 {
        self.live().count() as u64
    }

    pub fn total_bytes(&self) -> u64 {
        self.blocks.iter().map(|block| block.bytes).sum()
    }
}
