//! What `accmon report` and `accmon diff` say of each kind of trouble.

mod command_support;
mod support;

use accmon::internal::model::{Address, Event, SiteId};
use command_support::forge::Forge;
use command_support::{Folder, MIB, SCENARIOS, assert_has, columns};
use serde_json::{Value, json};
use support::pool;

fn held(report: &Value, name: &str, list: &str) -> Value {
    columns(&pool(report, name)[list], &["label", "bytes"])
}

#[test]
fn three_arrays_that_take_turns_are_named_with_the_bytes_re_sent() {
    let folder = Folder::with("thrash");
    let report = folder.report();
    assert_eq!(
        columns(
            &pool(&report, "gpu0")["thrash"],
            &["label", "evictions", "resent_bytes"]
        ),
        json!([
            ["xs", 4, 1600 * MIB],
            ["ys", 4, 1600 * MIB],
            ["zs", 4, 1200 * MIB]
        ])
    );
    assert_eq!(
        held(&report, "gpu0", "at_peak"),
        json!([["xs", 400 * MIB], ["ys", 400 * MIB], ["weights", 50 * MIB]])
    );
    assert_eq!(
        held(&report, "gpu0", "at_exit"),
        json!([["weights", 50 * MIB]])
    );
    assert_eq!(
        (&report["format"], &report["complete"]),
        (&json!(1), &json!(true))
    );
    let text = folder.text();
    assert!(
        text.lines()
            .nth(2)
            .unwrap()
            .starts_with("3 arrays thrash in gpu0"),
        "{text}"
    );
    assert_has(&text, "1.2 GiB  zs, evicted 4 times");
}

#[test]
fn keys_tell_arrays_of_one_label_apart() {
    let report = Folder::with("thrash_by_key").report();
    assert_eq!(
        columns(
            &pool(&report, "gpu0")["thrash"],
            &["label", "key", "evictions"]
        ),
        json!([
            ["tile", "0xa0", 4],
            ["tile", "0xa1", 4],
            ["tile", "0xa2", 4]
        ])
    );
}

#[test]
fn other_evictions_are_not_called_thrash() {
    let report = Folder::with("evictions_that_are_not_thrash").report();
    assert_eq!(pool(&report, "gpu0")["evictions"], 11);
    assert_eq!(pool(&report, "gpu0")["thrash"], json!([]));
    assert_has(
        &Folder::with("thrash_without_names").text(),
        "evicted 12 blocks with no label or key",
    );
}

#[test]
fn a_thrashing_array_is_remembered_through_a_flood_of_others() {
    let mut forge = Forge::new();
    let gpu = forge.pool("gpu0");
    let holder = forge.holder(gpu, "tile", SiteId::NONE);
    for key in [1, 1].into_iter().chain(2..210_000).chain([1]) {
        forge.alloc_at(holder, Address(4096), 8, key);
        forge.evict(holder, 8);
    }
    let report = Folder::holding(&forge.exit()).report();
    assert_eq!(
        columns(&pool(&report, "gpu0")["thrash"], &["key", "evictions"]),
        json!([["0x1", 3]])
    );
    assert_eq!(pool(&report, "gpu0")["forgotten_arrays"], 100_001);
}

#[test]
fn an_abort_after_out_of_memory_leaves_the_holders_in_the_recording() {
    let folder = Folder::with("abort_when_full");
    let report = folder.report();
    assert_eq!(report["complete"], false);
    let failure = &pool(&report, "gpu0")["out_of_memory"];
    assert_eq!(failure["wanted_bytes"], 200 * MIB);
    assert_eq!(
        columns(&failure["holders"], &["label", "bytes"]),
        json!([["activations", 600 * MIB], ["weights", 300 * MIB]])
    );
    assert_has(
        &folder.text(),
        "200.0 MiB was wanted, with 900.0 MiB in use and 64.0 MiB cached",
    );
}

#[test]
fn a_lazy_accumulator_grows_steadily_and_shows_between_marks() {
    let folder = Folder::with("lazy_accumulator");
    let growth = columns(
        &pool(&folder.report(), "gpu0")["growth"],
        &["label", "highest_bytes"],
    );
    assert_eq!(growth, json!([["sum", 100 * MIB]]));
    let site = json!({"file": "Loop.hs", "line": 17, "function": "step"});
    for (from, to) in [("round 10", "round 100"), ("round#10", "round#100")] {
        let change = folder.json(&[
            "diff", "run.rec", "--from", from, "--to", to, "--format", "json",
        ]);
        assert_eq!(
            columns(&pool(&change, "gpu0")["holders"], &["site", "bytes"]),
            json!([[site, 90 * MIB]])
        );
    }
    let text = folder
        .accmon(&["diff", "run.rec", "--from", "round 10"])
        .ok()
        .stdout;
    assert_has(&text, "+90.0 MiB      +90 blocks  sum at Loop.hs:17 (step)");
    folder.refuses(
        &["diff", "run.rec", "--from", "round"],
        "round#1 to round#100",
    );
    folder.refuses(&["diff", "run.rec", "--to", "round#101"], "100 marks");
    folder.refuses(&["diff", "run.rec", "--to", "lap"], "\"round 1\"");
}

#[test]
fn late_finalizers_are_neither_growth_nor_a_leak() {
    let folder = Folder::with("late_finalizers");
    assert!(!folder.text().contains("grows"));
    folder.accmon(&["check", "run.rec", "--max-leak", "0"]).ok();
}

#[test]
fn two_runs_differ_at_their_peaks_and_at_exit() {
    let folder = Folder::with("thrash");
    support::run(&mut folder.recorded(SCENARIOS, "peak_reset", "later.rec")).ok();
    let change = folder.json(&["diff", "run.rec", "later.rec", "--format", "json"]);
    assert_eq!(pool(&change, "gpu0")["peak_bytes"], 100 - 850 * MIB);
    assert_eq!(
        held(&change, "gpu0", "holders"),
        json!([["steady", 100], ["weights", -50 * MIB]])
    );
    assert_eq!(
        held(&change, "gpu0", "at_peak")[2],
        json!(["xs", -400 * MIB])
    );
    assert_eq!(change["counters"]["num_evictions"], -12);
    assert_has(
        &folder.accmon(&["diff", "run.rec", "run.rec"]).ok().stdout,
        "Nothing changed.",
    );
}

#[test]
fn the_block_that_makes_a_drivers_peak_is_accounted_for_once_a_hook_reports_it() {
    let mut forge = Forge::new();
    let [driver, device] = ["cuda0/driver", "cuda0"].map(|name| {
        let pool = forge.pool(name);
        forge.holder(pool, "", SiteId::NONE)
    });
    forge.alloc(driver, 7);
    forge.alloc(driver, 400);
    forge.alloc(device, 400);
    let report = Folder::holding(&forge.exit()).report();
    assert_eq!(
        columns(
            &report["device_memory"],
            &["at_peak_of", "unaccounted_bytes"]
        ),
        json!([["cuda0/driver", 7], ["cuda0", 7], [null, 7]])
    );
}

#[test]
fn in_use_cached_and_unaccounted_are_shown_apart() {
    let folder = Folder::with("driver_and_nursery");
    assert_has(
        &folder.text(),
        "gpu0 had 1.0 GiB in use, 512.0 MiB cached and 2.5 GiB unaccounted",
    );
    assert_eq!(
        columns(
            &folder.report()["device_memory"],
            &["at_peak_of", "unaccounted_bytes"]
        ),
        json!([
            ["gpu0", 512 * MIB],
            ["gpu0/driver", 2560 * MIB],
            [null, 2560 * MIB]
        ])
    );
    let trace = columns(
        &folder.json(&["export", "run.rec"])["traceEvents"],
        &["name", "args"],
    );
    let levels = trace
        .as_array()
        .unwrap()
        .iter()
        .filter(|event| event[0] == "gpu0/driver");
    assert_eq!(
        Value::from_iter(levels.map(|event| event[1]["bytes"].clone())),
        json!([2048 * MIB, 4096 * MIB])
    );
}

#[test]
fn clearing_an_arena_empties_that_pool_alone() {
    let report = Folder::with("arena").report();
    assert_eq!(held(&report, "arena", "at_peak"), json!([["old", 100_000]]));
    assert_eq!(held(&report, "arena", "at_exit"), json!([["new", 5]]));
    assert_eq!(
        held(&report, "other", "at_exit"),
        json!([["(unlabelled)", 7]])
    );
}

#[test]
fn a_late_free_costs_one_anomaly_a_call_at_most() {
    let folder = Folder::with("late_free");
    assert_eq!(
        held(&folder.report(), "gpu0", "at_peak"),
        json!([["first", 100]])
    );
    for finding in [
        "Nothing was live at exit.",
        "double_allocs: 1 ",
        "unmatched_frees: 1 ",
    ] {
        assert_has(&folder.text(), finding);
    }
}

#[test]
fn resetting_a_peak_hides_nothing() {
    let folder = Folder::with("peak_reset");
    assert_eq!(
        held(&folder.report(), "gpu0", "at_peak"),
        json!([["steady", 100]])
    );
    assert_has(&folder.text(), "gpu0 reached 900 B");
    let check = folder.accmon(&["check", "run.rec", "--max-peak", "gpu0=899"]);
    assert_eq!(check.status.code(), Some(1));
    assert_has(&check.stdout, "warm-up");
}

#[test]
fn the_peak_of_several_processes_is_what_they_held_at_once() {
    let folder = Folder::new();
    let start = |bytes: &str, name: &str| {
        let mut running = support::spawn(
            folder
                .recorded(SCENARIOS, "hold", name)
                .args(["gpu0", bytes, name]),
        );
        running.wait_at("holding");
        running
    };
    start("60", "alone").finish().ok();
    let first = start("50", "first");
    start("20", "second").finish().ok();
    first.finish().ok();
    start("65", "last").finish().ok();
    let report = folder.json(&[
        "report", "last", "second", "alone", "first", "./first", "-f", "json",
    ]);
    assert_eq!(pool(&report, "gpu0")["peak_bytes"], 70);
    assert_eq!(
        held(&report, "gpu0", "at_peak"),
        json!([["first", 50], ["second", 20]])
    );
    assert_eq!(report["counters"]["total_bytes_allocated_remote"], 195);
    assert_eq!(
        columns(&report["recordings"], &["file"]),
        json!([["last"], ["second"], ["alone"], ["first"]])
    );
    assert_has(
        &folder
            .accmon(&["report", "first", "second", "-f", "html"])
            .ok()
            .stdout,
        "gpu0 peaked at 70 B",
    );
}

#[test]
fn kernels_belong_to_their_lanes_graphs_and_launches() {
    let mut forge = Forge::new();
    // The records of different launches interleave.
    for (name, duration) in [("map", 10), ("fold", 30)] {
        (1..=3).for_each(|launch| {
            forge.kernel(
                "cuda0 stream 7",
                name,
                (launch * 100, duration),
                (5, launch),
            )
        });
    }
    forge.kernel("cuda0 stream 13", "map", (0, 20), (0, 0));
    [10.0, 50.0, 30.0]
        .into_iter()
        .for_each(|value| forge.sample("cuda0", "power", value));
    let [device, what, cause] = ["cuda0", "dram", "no permission"].map(|text| forge.text(text));
    forge.put(Event::Unavailable {
        device,
        what,
        cause,
    });
    let folder = Folder::holding(&forge.exit());
    let report = folder.report();
    assert_eq!(
        columns(&report["kernels"], &["name", "count", "total_ns", "max_ns"]),
        json!([["fold", 3, 90, 30], ["map", 4, 50, 20]])
    );
    assert_eq!(
        columns(&report["graphs"], &["id", "launches", "total_ns"]),
        json!([[5, 3, 120]])
    );
    assert_eq!(
        report["lanes"][1]["kernels"],
        json!({"count": 1, "total_ns": 20})
    );
    assert_eq!(
        columns(&report["samples"], &["name", "min", "mean", "max"]),
        json!([["power", 10.0, 30.0, 50.0]])
    );
    for shown in [
        "cuda0 dram is unavailable: no permission",
        "cuda0 stream 13",
        "Graphs",
        "cuda0 power",
    ] {
        assert_has(&folder.text(), shown);
    }
}

#[test]
fn names_cannot_drive_the_terminal() {
    let (folder, name) = (Folder::new(), "a\x1b[2J\n\"\u{202e}=b");
    support::run(
        folder
            .recorded(SCENARIOS, "hold", "run.rec")
            .args([name, "5", name]),
    )
    .ok();
    assert_eq!(held(&folder.report(), name, "at_exit"), json!([[name, 5]]));
    let budget = format!("{name}=1");
    for call in [
        &["report", "run.rec"][..],
        &["diff", "run.rec", "--to", name],
        &["check", "run.rec", "--max-peak", &budget],
    ] {
        let shown = folder.accmon(call).stdout;
        assert_has(&shown, r#"a\u{1b}[2J\n"\u{202e}=b"#);
        assert!(!shown.contains(['\x1b', '\u{202e}']), "{shown}");
    }
}
