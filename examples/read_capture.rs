//! Prints a Tracy 0.15 capture file as JSON, for tests that are not written in Rust.
//!
//!     cargo run --example read_capture -- FILE [--no-blocks]
//!
//! The keys are the fields of `Capture`. `--no-blocks` leaves out each pool's list of blocks.

#[allow(dead_code)]
#[path = "../tests/support/tracy/capture/mod.rs"]
mod capture;

use capture::{Capture, GpuLane, Pool, Zone};
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::io::Write;
use std::process::ExitCode;

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let (path, with_blocks) = match arguments.as_slice() {
        [path] => (path, true),
        [path, flag] if flag == "--no-blocks" => (path, false),
        _ => {
            eprintln!("usage: read_capture FILE [--no-blocks]");
            return ExitCode::from(2);
        }
    };
    let printed = Capture::try_read(path)
        .and_then(|capture| writeln!(std::io::stdout(), "{:#}", to_json(&capture, with_blocks)));
    match printed {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("read_capture: {path}: {error}");
            ExitCode::FAILURE
        }
    }
}

fn to_json(capture: &Capture, with_blocks: bool) -> Value {
    json!({
        "pid": capture.pid,
        "pools": object(&capture.pools, |each| pool(each, with_blocks)),
        "zones": array(&capture.zones, zone),
        "gpu_lanes": array(&capture.gpu_lanes, gpu_lane),
        "plots": object(&capture.plots, |points| {
            array(points, |point| json!({"time": point.time, "value": point.value}))
        }),
        "messages": array(&capture.messages, |message| {
            json!({"time": message.time, "text": message.text, "colour": message.colour})
        }),
        "frame_sets": object(&capture.frame_sets, |frames| {
            array(frames, |frame| json!({"start": frame.start, "end": frame.end}))
        }),
        "frame_images": capture.frame_images,
        "app_info": capture.app_info,
    })
}

fn pool(pool: &Pool, with_blocks: bool) -> Value {
    let mut summary = json!({
        "live_bytes": pool.live_bytes(),
        "live_blocks": pool.live_blocks(),
        "total_bytes": pool.total_bytes(),
        "total_blocks": pool.blocks.len(),
    });
    if with_blocks {
        summary["blocks"] = array(&pool.blocks, |block| {
            json!({
                "address": block.address, "bytes": block.bytes,
                "allocated": block.allocated, "freed": block.freed,
            })
        });
    }
    summary
}

fn zone(zone: &Zone) -> Value {
    json!({
        "name": zone.name, "function": zone.function, "file": zone.file, "line": zone.line,
        "lane": zone.lane, "lane_name": zone.lane_name, "start": zone.start, "end": zone.end,
        "depth": zone.depth, "text": zone.text, "colour": zone.colour,
    })
}

fn gpu_lane(lane: &GpuLane) -> Value {
    let zones = array(
        &lane.zones,
        |zone| json!({"name": zone.name, "start": zone.start, "end": zone.end}),
    );
    json!({"name": lane.name, "zones": zones})
}

fn array<T>(items: &[T], convert: impl Fn(&T) -> Value) -> Value {
    items.iter().map(convert).collect()
}

fn object<T>(items: &BTreeMap<String, T>, convert: impl Fn(&T) -> Value) -> Value {
    items
        .iter()
        .map(|(name, item)| (name.clone(), convert(item)))
        .collect()
}
