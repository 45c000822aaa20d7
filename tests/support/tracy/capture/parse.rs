//! Walks a decompressed capture, section by section, as far as its frame images.
//!
//! The layout has no index, so the sections that tests do not need are stepped over by size.

use super::input::{Input, invalid};
use super::strings::{Locations, Strings, rgb};
use super::{Block, Capture, Frame, GpuLane, GpuZone, Message, Point, Pool, Zone};
use std::collections::BTreeMap;
use std::io::Result;

const NAME_AND_VERSION: &[u8] = b"tracy\x00\x0f";
/// Of a message's source, and of a plot's kind.
const SENT_BY_THE_PROGRAM: u8 = 0;

pub fn capture(input: &mut Input) -> Result<Capture> {
    let pid = header(input)?;
    let frame_sets: Vec<(u64, Vec<Frame>)> = input.list(frame_set)?;
    input.each(|section| section.skip(2).and_then(|()| section.skip_list(15)))?;
    input.skip_list(5)?; // section descriptions
    let strings = Strings::read(input)?;
    input.skip_list(8)?; // our thread ids
    input.skip_list(8)?; // other processes' thread ids
    let locations = Locations::read(input, &strings)?;
    input.skip_list(10)?; // zones for each location
    input.skip_list(10)?; // GPU zones for each location
    input.each(skip_lock)?;
    let messages = messages(input, &strings)?;
    let zones = zones(input, &strings, &locations)?;
    input.skip(16)?; // totals of GPU zones
    let gpu_lanes = input.list(|input| gpu_lane(input, &strings, &locations))?;
    let plots = plots(input, &strings)?;
    let pools = pools(input, &strings)?;
    skip_call_stacks(input)?;
    let app_info = input.list(|input| Ok(strings.referenced(input)?.unwrap_or_default()))?;
    let dictionary_bytes = input.u32()?;
    input.skip(dictionary_bytes as usize)?;
    let frame_images = input.u64()? as usize;
    let name = |address| {
        if address == 0 {
            String::new()
        } else {
            strings.at(address)
        }
    };
    let frame_sets = by_name(
        frame_sets
            .into_iter()
            .map(|(key, frames)| (name(key), frames)),
    )?;
    Ok(Capture {
        pid,
        pools,
        zones,
        gpu_lanes,
        plots,
        messages,
        frame_sets,
        frame_images,
        app_info,
    })
}

/// Tracy tells names apart by address, so a program can make it show one name twice. That is a bug.
fn by_name<T>(items: impl IntoIterator<Item = (String, T)>) -> Result<BTreeMap<String, T>> {
    let mut map = BTreeMap::new();
    for (name, item) in items {
        if map.insert(name.clone(), item).is_some() && name != "???" {
            return Err(invalid(&format!("the name {name:?} stands twice")));
        }
    }
    Ok(map)
}

/// Returns the process id.
fn header(input: &mut Input) -> Result<u64> {
    if input.bytes(NAME_AND_VERSION.len())? != NAME_AND_VERSION {
        return Err(invalid("not saved by Tracy 0.15"));
    }
    input.skip(1 + 32)?; // patch version, timer
    let pid = input.u64()?;
    input.skip(8 + 17 + 1)?; // sampling period, CPU model, on-demand flag
    input.text()?; // capture name
    input.text()?; // program name
    input.skip(16)?; // dates
    input.text()?; // host
    skip_topology(input, 3)?;
    input.skip(28)?; // crash
    Ok(pid)
}

/// Packages hold dies, which hold cores, which hold threads.
fn skip_topology(input: &mut Input, levels_below: u32) -> Result<()> {
    input.each(|input| {
        input.skip(4)?;
        if levels_below == 0 {
            Ok(())
        } else {
            skip_topology(input, levels_below - 1)
        }
    })
}

fn frame_set(input: &mut Input) -> Result<(u64, Vec<Frame>)> {
    let name = input.u64()?;
    let continuous = input.u8()? != 0;
    let mut clock = 0;
    let frames = input.list(|input| {
        let start = input.time(&mut clock)?;
        let end = if continuous {
            None
        } else {
            ended(input.time(&mut clock)?)
        };
        input.skip(4)?; // image
        Ok(Frame { start, end })
    })?;
    Ok((name, frames))
}

fn ended(time: i64) -> Option<i64> {
    (time >= 0).then_some(time)
}

fn skip_lock(input: &mut Input) -> Result<()> {
    input.skip(27)?;
    input.skip_list(8)?; // threads
    input.skip_list(12) // events
}

/// The program's own, without what Tracy says about itself.
fn messages(input: &mut Input, strings: &Strings) -> Result<Vec<Message>> {
    let mut clock = 0;
    let messages: Vec<Option<Message>> = input.list(|input| {
        input.skip(8)?; // id
        let time = input.time(&mut clock)?;
        let text = strings.referenced(input)?.unwrap_or_default();
        let colour = rgb(input.u32()?);
        input.skip(3)?; // call stack
        let source = input.u8()?;
        input.skip(1)?; // severity
        Ok((source == SENT_BY_THE_PROGRAM).then_some(Message { time, text, colour }))
    })?;
    Ok(messages.into_iter().flatten().collect())
}

/// What a program added to one zone after it began.
struct Annotation {
    text: Option<String>,
    name: Option<String>,
    colour: u32,
}

struct ZoneReader<'a> {
    locations: &'a Locations,
    annotations: &'a [Annotation],
    lane: u64,
    lane_name: String,
    clock: i64,
}

fn zones(input: &mut Input, strings: &Strings, locations: &Locations) -> Result<Vec<Zone>> {
    let annotations: Vec<Annotation> = input.list(|input| {
        input.skip(3)?; // call stack
        let (text, name) = (strings.indexed(input)?, strings.indexed(input)?);
        Ok(Annotation {
            text,
            name,
            colour: rgb(input.u24()?),
        })
    })?;
    input.skip(16)?; // totals
    let mut zones = Vec::new();
    input.each(|input| {
        let lane = input.u64()?;
        input.skip(21)?; // counts, fiber flag, group
        let lane_name = strings.thread(lane);
        ZoneReader {
            locations,
            annotations: &annotations,
            lane,
            lane_name,
            clock: 0,
        }
        .siblings(input, 0, &mut zones)?;
        input.skip_list(8)?; // messages
        input.skip_list(11)?; // context switch samples
        input.skip_list(11) // samples
    })?;
    Ok(zones)
}

impl ZoneReader<'_> {
    fn siblings(&mut self, input: &mut Input, depth: usize, zones: &mut Vec<Zone>) -> Result<()> {
        for _ in 0..input.u32()? {
            let location = self.locations.get(input.i16()?)?;
            let start = input.time(&mut self.clock)?;
            let added = self.annotations.get(input.u32()? as usize);
            let added = added.ok_or_else(|| invalid("a zone's annotation is missing"))?;
            let index = zones.len();
            zones.push(Zone {
                name: added.name.as_ref().unwrap_or(&location.name).clone(),
                function: location.function.clone(),
                file: location.file.clone(),
                line: location.line,
                lane: self.lane,
                lane_name: self.lane_name.clone(),
                start,
                end: None,
                depth,
                text: added.text.clone().unwrap_or_default(),
                colour: if added.colour == 0 {
                    location.colour
                } else {
                    added.colour
                },
            });
            self.siblings(input, depth + 1, zones)?;
            zones[index].end = ended(input.time(&mut self.clock)?);
        }
        Ok(())
    }
}

fn gpu_lane(input: &mut Input, strings: &Strings, locations: &Locations) -> Result<GpuLane> {
    input.skip(22)?; // thread, calibration flag, count, period, API
    let name = strings.indexed(input)?.unwrap_or_default();
    input.skip(8)?; // timer overflow
    input.skip_list(11)?; // names of notes
    let mut zones = Vec::new();
    input.each(|input| {
        input.skip(8)?; // thread
        gpu_siblings(input, locations, &mut 0, &mut zones)
    })?;
    input.each(|notes| notes.skip(2).and_then(|()| notes.skip_list(16)))?;
    Ok(GpuLane { name, zones })
}

fn gpu_siblings(
    input: &mut Input,
    locations: &Locations,
    clock: &mut i64,
    zones: &mut Vec<GpuZone>,
) -> Result<()> {
    input.each(|input| {
        input.skip(8)?; // host start
        let start = input.time(clock)?;
        let name = locations.get(input.i16()?)?.name.clone();
        input.skip(5)?; // call stack, thread
        let index = zones.len();
        zones.push(GpuZone {
            name,
            start,
            end: -1,
        });
        gpu_siblings(input, locations, clock, zones)?;
        input.skip(8)?; // host end
        zones[index].end = input.time(clock)?;
        input.skip(2) // query
    })
}

fn plots(input: &mut Input, strings: &Strings) -> Result<BTreeMap<String, Vec<Point>>> {
    let plots: Vec<Option<(String, Vec<Point>)>> = input.list(|input| {
        let kind = input.u8()?;
        input.skip(7)?; // style
        let name = strings.at(input.u64()?);
        input.skip(24)?; // least, most, sum
        let mut clock = 0;
        let points = input.list(|input| {
            Ok(Point {
                time: input.time(&mut clock)?,
                value: input.f64()?,
            })
        })?;
        Ok((kind == SENT_BY_THE_PROGRAM).then_some((name, points)))
    })?;
    by_name(plots.into_iter().flatten())
}

fn pools(input: &mut Input, strings: &Strings) -> Result<BTreeMap<String, Pool>> {
    let count = input.u64()?;
    input.skip(8)?; // total of blocks
    let mut pools = Vec::new();
    for _ in 0..count {
        let key = input.u64()?;
        let block_count = input.u64()?;
        input.skip(16)?; // counts of live and freed blocks
        let mut clock = 0;
        let blocks = (0..block_count).map(|_| block(input, &mut clock));
        let pool = Pool {
            blocks: blocks.collect::<Result<_>>()?,
        };
        input.skip(32)?; // address range, usage, the key again
        if !pool.blocks.is_empty() {
            pools.push((
                if key == 0 {
                    "local".to_owned()
                } else {
                    strings.at(key)
                },
                pool,
            ));
        }
    }
    by_name(pools)
}

fn block(input: &mut Input, clock: &mut i64) -> Result<Block> {
    let (address, bytes) = (input.u64()?, input.u64()?);
    input.skip(6)?; // call stacks
    let allocated = input.time(clock)?;
    let freed = ended(input.i64()?).map(|lifetime| allocated + lifetime);
    input.skip(4)?; // threads
    Ok(Block {
        address,
        bytes,
        allocated,
        freed,
    })
}

fn skip_call_stacks(input: &mut Input) -> Result<()> {
    input.each(|stack| {
        let frames = stack.u16()?;
        stack.skip(usize::from(frames) * 8)
    })?;
    input.each(|frame| {
        frame.skip(8)?; // id
        let inlined = frame.u8()?;
        frame.skip(3 + usize::from(inlined) * 18)
    })
}
