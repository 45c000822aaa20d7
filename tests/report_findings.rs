//! The sentences that users act on, for programs on which they are easily wrong.

mod command_support;
mod support;

use accmon::internal::model::{Event, GpuWorkKind, SiteId};
use command_support::forge::Forge;
use command_support::{Folder, MIB, assert_has, columns};
use serde_json::{Value, json};
use support::pool;

const FINDINGS: &str = "recording/findings.c";

fn recorded(call: &[&str]) -> Folder {
    let folder = Folder::new();
    support::run(
        folder
            .recorded(FINDINGS, call[0], "run.rec")
            .args(&call[1..]),
    );
    folder
}

/// Of Accelerate's PTX back end on a real GPU, in format 1.
fn real(name: &str) -> Folder {
    Folder::holding(&std::fs::read(support::root().join("tests/fixtures").join(name)).unwrap())
}

fn gpu(folder: &Folder) -> Value {
    pool(&folder.report(), "gpu0").clone()
}

fn growing(report: &Value) -> Vec<&Value> {
    let pools = report["pools"].as_array().unwrap().iter();
    pools
        .filter(|pool| pool["grows"] == true || pool["growth"] != json!([]))
        .map(|pool| &pool["name"])
        .collect()
}

#[test]
fn a_leak_is_named_with_its_pace_whatever_hides_it() {
    for (case, steps) in [
        ("leak_after_a_busy_host", 200),
        ("leak_released_at_shutdown", 300),
        ("leak_past_capacity", 300),
        ("leak_amid_tiny_blocks", 40),
    ] {
        let folder = recorded(&[case]);
        let gpu = gpu(&folder);
        assert_eq!(
            columns(&gpu["growth"], &["label", "gained_bytes", "steps"]),
            json!([["history", steps * 2 * MIB, steps]]),
            "{case}"
        );
        assert_eq!((&gpu["grows"], &gpu["thrash"]), (&json!(true), &json!([])));
        assert_has(&folder.text(), &format!("in {steps} steps of 2.0 MiB"));
    }
}

#[test]
fn healthy_programs_do_not_grow() {
    for call in [
        &["cache", "650"][..],
        &["cache", "5000"],
        &["load_and_serve"],
        &["random_batches"],
        &["three_steps"],
        &["stream"],
    ] {
        assert!(growing(&recorded(call).report()).is_empty(), "{call:?}");
    }
}

#[test]
fn a_slow_leak_has_its_rate_by_the_hour() {
    let mut forge = Forge::new();
    let gpu = forge.pool("gpu0");
    let log = forge.holder(gpu, "log", SiteId::NONE);
    for minute in 0..=3 * 24 * 60 {
        forge.now = minute * 60_000_000_000;
        forge.alloc(log, MIB as u64);
    }
    let text = Folder::holding(&forge.exit()).text();
    assert_has(&text, "(60.0 MiB/h)");
    assert_has(&text, "after 3 days 0 h");
}

#[test]
fn real_accelerate_leaks_its_state_and_nothing_else() {
    let folder = real("ptx-lazy-state.rec");
    let report = folder.report();
    let device = "[0] NVIDIA H100 80GB HBM3";
    assert_eq!(growing(&report), [device, "cuda0/driver"]);
    assert_eq!(
        columns(
            &pool(&report, device)["growth"],
            &["label", "steps", "gained_bytes"]
        ),
        json!([["state", 24, 24 * 32 * MIB]])
    );
    assert_eq!(folder.text().matches("grows steadily").count(), 1);
}

#[test]
fn scalars_that_are_collected_in_bursts_do_not_hide_a_leak() {
    let mut forge = Forge::new();
    let device = forge.pool("cuda0");
    let [scalar, batch] = ["scalar", "batch"].map(|it| forge.holder(device, it, SiteId::NONE));
    for step in 1..=20 {
        forge.alloc(scalar, 4096);
        forge.alloc(batch, 40 << 20);
        if step % 7 == 0 {
            (0..7).for_each(|_| forge.free(scalar, 4096));
        }
    }
    let report = Folder::holding(&forge.exit()).report();
    assert_eq!(
        columns(&pool(&report, "cuda0")["growth"], &["label", "steps"]),
        json!([["batch", 20]])
    );
}

#[test]
fn a_start_up_and_then_one_huge_block_are_no_growth() {
    let grows = |last: u64| {
        let mut forge = Forge::new();
        let heap = forge.pool("malloc");
        let holder = forge.holder(heap, "buffers", SiteId::NONE);
        (0..14).for_each(|_| forge.alloc(holder, 512 << 10));
        forge.alloc(holder, last);
        let text = Folder::holding(&forge.exit()).text();
        text.contains("grows steadily")
    };
    assert!(grows(1 << 20) && !grows(48 << 20));
}

#[test]
fn real_accelerate_thrashes_twelve_tiles_that_keep_their_labels() {
    let folder = real("ptx-tiles.rec");
    let report = folder.report();
    let device = pool(&report, "[0] NVIDIA H200");
    let mut tiles: Vec<_> = device["thrash"]
        .as_array()
        .unwrap()
        .iter()
        .map(|array| array["label"].as_str().unwrap())
        .collect();
    tiles.sort_by_key(|label| (label.len(), *label));
    assert_eq!(
        tiles,
        Vec::from_iter((1..=12).map(|number| format!("tile{number}")))
    );
    assert_eq!(
        device["bytes_to_avoid_thrash"].as_i64().unwrap() / MIB,
        12 * 128
    );
    assert!(
        device["at_exit"][0]["label"]
            .as_str()
            .unwrap()
            .starts_with("tile")
    );
    assert!(growing(&report).is_empty());

    // This is format 1, whose released report lists copies among the kernels too.
    assert!(report["kernels"].to_string().contains("copy"));
    let text = folder.text();
    assert_has(&text, "generate_6f2e2b8c…\n");
    assert!(
        text.lines()
            .any(|line| line.contains("GiB") && line.ends_with("[copy host to device]")),
        "{text}"
    );
}

#[test]
fn a_stream_is_not_thrash_and_its_evictions_are_mentioned() {
    let folder = recorded(&["stream"]);
    assert_eq!(
        columns(&json!([gpu(&folder)]), &["thrash", "resent_bytes"]),
        json!([[[], 0]])
    );
    assert_has(&folder.text(), "96 evictions, of 6.0 GiB in all");
}

#[test]
fn thrashers_are_ranked_by_bytes_with_the_device_that_would_do() {
    let folder = recorded(&["small_arrays_thrash_more_often"]);
    let gpu = gpu(&folder);
    assert_eq!(
        columns(&gpu["thrash"], &["label", "evictions"]),
        json!([["even", 10], ["odd", 9], ["scalar", 19]])
    );
    assert_eq!(gpu["bytes_to_avoid_thrash"], 200 * MIB + 8);
    assert_eq!(
        columns(&gpu["at_exit"], &["label"]),
        json!([["odd"], ["scalar"]])
    );
    assert_has(&folder.text(), "room for 200.0 MiB would have avoided it");
}

#[test]
fn fragmentation_is_diagnosed_only_when_enough_was_free() {
    let pieces = |call: &[&str]| gpu(&recorded(call))["out_of_memory"]["fragmentation"].clone();
    assert_eq!(
        pieces(&["holes", "100", "driver"]),
        json!({"arena_bytes": 1024 * MIB, "free_bytes": 512 * MIB, "holes": 32, "largest_hole_bytes": 16 * MIB})
    );
    assert_has(
        &recorded(&["holes", "100"]).text(),
        "gpu0 is fragmented: 496.0 MiB of its 1008.0 MiB was free",
    );
    assert_eq!(pieces(&["holes", "600", "driver"]), Value::Null);
    assert_eq!(pieces(&["holes", "16"]), Value::Null);
}

#[test]
fn the_fatal_failure_leads() {
    let report = recorded(&["recovers_and_then_dies"]).report();
    assert_eq!(
        columns(&report["findings"], &["kind", "pool"])[0],
        json!(["out_of_memory", "local"])
    );
    assert_eq!(pool(&report, "local")["out_of_memory"]["aftermath"], "died");
    assert_eq!(
        pool(&report, "gpu0")["out_of_memory"]["aftermath"],
        "recovered"
    );
}

#[test]
fn a_peak_has_its_zones_and_what_rose_however_small() {
    let folder = recorded(&["small_spike_in_a_zone"]);
    let (gpu, text) = (gpu(&folder), folder.text());
    assert_eq!(gpu["zones_at_peak"], json!(["train", "save"]));
    assert_eq!(
        columns(&gpu["rose_to_peak"], &["label", "bytes"]),
        json!([["checkpoint", 3 * MIB]])
    );
    assert_eq!(
        columns(&gpu["holder_peaks"], &["label", "peak_bytes"])[30],
        json!(["parser", 700 * MIB])
    );
    assert_has(&text, "in the zones \"train\", \"save\"");
    assert_has(&text, "that peak of gpu0:\n     3.0 MiB  checkpoint\n");
}

#[test]
fn a_rewound_arena_keeps_only_what_is_below_its_mark() {
    let report = recorded(&["rewound_arena"]).report();
    let arena = pool(&report, "gpu0");
    assert_eq!(arena["peak_bytes"], 3 * MIB);
    assert_eq!(
        columns(&arena["at_exit"], &["label", "bytes"]),
        json!([["level", MIB]])
    );
    assert!(growing(&report).is_empty() && report["misuses"] == json!([]));
}

#[test]
fn each_misuse_names_its_blocks() {
    let folder = recorded(&["misuses"]);
    let text = folder.text();
    assert_has(&text, "old at tests/c/recording/findings.c:");
    assert_has(
        &text,
        "in gpu0 was overwritten by new at tests/c/recording/findings.c:",
    );
    assert_has(
        &text,
        "astray (1.0 MiB) was allocated in gpu0 and freed in gpu1",
    );
    assert_has(
        &text,
        "inner (1.0 MiB) in gpu0 was freed by a pointer 100 bytes inside it",
    );
    assert_has(&text, "twice (1.0 MiB) in gpu0 was freed twice");
    assert_has(&text, "0x1 was freed in gpu0, where no block");
    assert_has(&text, "allocated in gpu0 and freed in never used");
    assert_eq!(
        columns(&folder.report()["misuses"], &["count"]),
        json!([[1], [1], [1], [3], [1], [1]])
    );
}

#[test]
fn a_summary_fits_a_screen_and_leads_with_the_worst() {
    let program = support::program(FINDINGS);
    let summary = Folder::new()
        .accmon(&["run", program.to_str().unwrap(), "trouble_in_many_pools"])
        .ok()
        .stderr;
    assert!(summary.lines().count() <= 23, "{summary}");
    assert_eq!(
        summary.lines().nth(3),
        Some("Memory grows steadily in gpu23, up to:")
    );
    assert_has(&summary, "more findings");
}

#[test]
fn unaccounted_is_never_negative_or_the_whole_driver_pool() {
    let text = recorded(&["stale_driver_figure"]).text();
    assert_has(
        &text,
        "2.0 GiB more than the driver's figure (that figure is stale",
    );
    assert!(!text.contains("-2.0"), "{text}");

    let mut forge = Forge::new();
    let driver = forge.pool("cuda0/driver");
    let holder = forge.holder(driver, "device memory", SiteId::NONE);
    forge.alloc(holder, 1 << 30);
    assert!(
        !Folder::holding(&forge.exit())
            .text()
            .contains("unaccounted")
    );
}

#[test]
fn json_keeps_the_order_of_the_snapshots_keys() {
    let folder = recorded(&["stream"]);
    for call in [
        &["report", "run.rec", "-f", "json"][..],
        &["diff", "run.rec", "run.rec", "-f", "json"],
    ] {
        let text = folder.accmon(call).ok().stdout;
        let places = [
            "\"format",
            "\"counters",
            "allocated_local",
            "num_evictions",
            "\"pools",
            "\"anomalies",
        ];
        assert!(
            places.map(|key| text.find(key).unwrap()).is_sorted(),
            "{text}"
        );
    }
}

#[test]
fn an_empty_report_says_what_to_try() {
    assert_has(
        &Folder::holding(&Forge::new().exit()).text(),
        "No allocation was reported. To follow the C heap",
    );
}

#[test]
fn stacks_with_one_frame_of_the_users_are_one_holder_and_estimates_are_marked() {
    let mut forge = Forge::new();
    let heap = forge.pool("malloc");
    forge.put(Event::Estimated { pool: heap });
    let stack = |line| {
        format!("centre Main.search src/Store.hs:12:1-9\ncentre Main.main Main.hs:{line}:1-4\n")
    };
    // No one stack allocates often enough to be seen to grow.
    for line in 1..=50 {
        let holder = forge.holder_with_stack(heap, "", SiteId::NONE, &stack(line));
        forge.alloc(holder, if line == 7 { 2 << 20 } else { 1 << 20 });
    }
    let labelled = forge.holder_with_stack(heap, "index", SiteId::NONE, &stack(1));
    forge.alloc(labelled, 1000);
    let folder = Folder::holding(&forge.exit());
    let report = folder.report();
    let heap = pool(&report, "malloc");
    assert_eq!(
        columns(&heap["at_exit"], &["label", "bytes"]),
        json!([["Main.search", 51 * MIB], ["index", 1000]])
    );
    assert_eq!(heap["growth"][0]["label"], "Main.search");
    assert_eq!(
        heap["at_peak"][0]["stack"],
        json!([
            {"function": "Main.search", "file": "src/Store.hs", "line": 12},
            {"function": "Main.main", "file": "Main.hs", "line": 7},
        ])
    );
    assert_has(&folder.text(), "malloc (estimated) peaked at ~51.0 MiB");
    assert_has(
        &folder.text(),
        "~51.0 MiB  Main.search at src/Store.hs:12, 50 samples",
    );
    let check = |budget| folder.accmon(&["check", "run.rec", "--max-peak", budget]);
    assert_has(&check("malloc=100MiB").ok().stdout, "an estimated 51.0 MiB");
    assert_eq!(
        ["malloc=50MiB", "malloc=52MiB"].map(|budget| check(budget).status.code()),
        [Some(1), Some(2)]
    );
}

#[test]
fn kernels_and_copies_carry_their_labels() {
    let mut forge = Forge::new();
    for (name, kind, bytes, label) in [
        ("map", GpuWorkKind::Kernel, 0, "blur"),
        ("upload", GpuWorkKind::Copy, 2048, "frames"),
    ] {
        let [lane, name, label] = ["stream", name, label].map(|text| forge.text(text));
        let (start, duration, weight) = (forge.header.start, 50, 1);
        forge.put(Event::GpuWork {
            lane,
            name,
            kind,
            start,
            duration,
            weight,
            bytes,
            graph: 0,
            launch: 0,
            label,
        });
    }
    let folder = Folder::holding(&forge.exit());
    let report = folder.report();
    assert_eq!(columns(&report["kernels"], &["name"]), json!([["map"]]));
    assert_eq!(
        columns(&report["copies"], &["name", "label", "bytes"]),
        json!([["upload", "frames", 2048]])
    );
    assert_has(&folder.text(), "map, under blur, took the most GPU time");
    assert_has(&folder.text(), "2.0 KiB  50 ns  frames  upload");
}
