//! `accmon check` is right, or says that it cannot tell.

mod command_support;
mod support;

use accmon::internal::model::{Address, Event, HolderId, PoolId, SiteId};
use command_support::forge::Forge;
use command_support::{Folder, MIB, assert_has, columns};
use serde_json::json;
use support::{Finished, pool};

const FINDINGS: &str = "recording/findings.c";

/// With a recording of each process, made by `accmon run`.
fn run(call: &[&str]) -> Folder {
    let (folder, program) = (Folder::new(), support::program(FINDINGS));
    folder.accmon(
        &[
            &["run", "-q", "-o", "run.rec", program.to_str().unwrap()],
            call,
        ]
        .concat(),
    );
    folder
}

fn on_all(folder: &Folder, command: &str, flags: &[&str]) -> Finished {
    let entries = std::fs::read_dir(folder.path("")).unwrap();
    let files: Vec<_> = entries
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .collect();
    let files = files
        .iter()
        .map(String::as_str)
        .filter(|name| name.starts_with("run.rec"));
    folder.accmon(&Vec::from_iter(
        [command]
            .into_iter()
            .chain(files)
            .chain(flags.iter().copied()),
    ))
}

/// The check must exit so, and say this.
#[track_caller]
fn assert_check(folder: &Folder, flags: &[&str], status: i32, part: &str) {
    let finished = on_all(folder, "check", flags);
    let said = finished.stdout + &finished.stderr;
    assert_eq!(finished.status.code(), Some(status), "{said}");
    assert_has(&said, part);
}

#[test]
fn killed_workers_count_for_as_long_as_they_lived() {
    let budget = ["--max-peak", "gpu0=1.5GiB"];
    assert_check(
        &run(&["killed_workers_at_once"]),
        &budget,
        1,
        "peaked at 3.0 GiB",
    );
    assert_check(
        &run(&["killed_workers_in_turn"]),
        &budget,
        0,
        "peaked at 1.0 GiB",
    );
}

#[test]
fn workers_that_died_at_an_unknown_time_leave_doubt() {
    let folder = Folder::new();
    support::run(&mut folder.recorded(FINDINGS, "killed_workers_at_once", "run.rec.%p")).ok();
    assert_check(
        &folder,
        &["--max-peak", "gpu0=1.5GiB"],
        2,
        "may have reached 3.0 GiB",
    );
    assert_check(&folder, &["--max-peak", "gpu0=3GiB"], 0, "ok: ");
}

#[test]
fn what_forked_workers_share_counts_once() {
    let folder = run(&["prefork"]);
    let report =
        serde_json::from_str(&on_all(&folder, "report", &["-f", "json"]).ok().stdout).unwrap();
    assert_eq!(
        columns(
            &pool(&report, "local")["at_peak"],
            &["label", "bytes", "blocks"]
        ),
        json!([["model", 1024 * MIB, 1], ["request", 30 * MIB, 3]])
    );
    assert_check(
        &folder,
        &["--max-peak", "local=1054MiB", "--max-leak", "0"],
        0,
        "peaked at 1.0 GiB",
    );
    assert_check(
        &run(&["prefork", "leak"]),
        &["--max-leak", "0"],
        1,
        "ended with 1.0 GiB",
    );
}

#[test]
fn a_limit_that_hides_blocks_leaves_doubt_and_one_that_cuts_a_name_does_not() {
    assert_check(
        &run(&["leak_past_the_pool_limit"]),
        &["--max-leak", "0"],
        2,
        "passed a limit",
    );
    assert_check(
        &run(&["label_past_its_limit"]),
        &["--max-leak", "0"],
        0,
        "over_limit",
    );
}

#[test]
fn a_zeroed_tail_does_not_pass() {
    let folder = run(&["leak_after_a_busy_host"]);
    let whole = folder.read("run.rec");
    for kept in [whole.len() / 4, whole.len() / 2, whole.len() - 40] {
        let mut file = whole.clone();
        file[kept..].fill(0);
        folder.write("run.rec", &file);
        assert_check(&folder, &["--max-peak", "local=1MiB"], 2, "run.rec");
    }
}

#[test]
fn growth_is_held_to_an_amount_or_a_rate() {
    let released = run(&["leak_released_at_shutdown"]);
    assert_check(&released, &["--max-leak", "0"], 0, "ok: ");
    assert_check(
        &released,
        &["--max-growth", "599MiB"],
        1,
        "600.0 MiB  history",
    );
    assert_check(
        &released,
        &["--max-growth", "gpu0=600MiB"],
        0,
        "grew steadily by 600.0 MiB",
    );
    assert_check(
        &run(&["load_and_serve"]),
        &["--max-growth", "0"],
        0,
        "by 0 bytes",
    );
    assert_check(
        &run(&["cache", "2000"]),
        &["--max-growth", "0"],
        0,
        "by 0 bytes",
    );
    assert_check(
        &run(&["three_steps"]),
        &["--max-growth", "0"],
        2,
        "too few steps",
    );

    let mut forge = Forge::new();
    let gpu = forge.pool("gpu0");
    let log = forge.holder(gpu, "log", SiteId::NONE);
    for second in 0..=100 {
        forge.now = second * 1_000_000_000;
        forge.alloc(log, 1024);
    }
    let trifle = Folder::holding(&forge.exit());
    assert_check(
        &trifle,
        &["--max-growth", "59 KiB / Min"],
        1,
        "by 1.0 KiB/s",
    );
    assert_check(&trifle, &["--max-growth", "gpu0=4MiB/h"], 0, "ok: ");
    trifle.refuses(
        &["check", "run.rec", "--max-growth", "1MiB/week"],
        "per s, min, h or day",
    );
}

#[test]
fn a_budget_can_be_relative_to_a_baseline() {
    let folder = run(&["peak_of", "110"]);
    support::run(folder.recorded(FINDINGS, "peak_of", "old.rec").arg("100")).ok();
    for (budget, status) in [
        ("+10%", 0),
        ("+9.9 %", 1),
        ("gpu0=+10MiB", 0),
        ("gpu0 = +9MiB", 1),
    ] {
        let flags = ["--baseline", "old.rec", "--max-peak", budget];
        assert_check(&folder, &flags, status, "the baseline's figure 100.0 MiB");
    }
    assert_check(&folder, &["--baseline", "old.rec"], 1, "110.0 MiB  batch");
    assert_check(
        &folder,
        &["--baseline", "run.rec", "--max-evictions", "+0"],
        0,
        "0 evictions",
    );
    folder.refuses(
        &["check", "run.rec", "--max-peak", "+5%"],
        "needs --baseline",
    );
    folder.refuses(
        &[
            "check",
            "run.rec",
            "--baseline",
            "old.rec",
            "--max-leak",
            "5%",
        ],
        "+10%",
    );
    folder.refuses(
        &[
            "check",
            "run.rec",
            "--baseline",
            "old.rec",
            "--max-leak",
            "0",
        ],
        "no budget uses",
    );
    let old = folder.read("old.rec");
    folder.write("old.rec", &old[..old.len() - 30]);
    folder.refuses(
        &["check", "run.rec", "--baseline", "old.rec"],
        "the baseline lacks events",
    );
}

/// A Haskell program makes ten blocks, collects so often, and leaves them to `at_exit`.
fn haskell(collections: u32, at_exit: fn(&mut Forge, PoolId, HolderId, Address)) -> Folder {
    let mut forge = Forge::new();
    forge.put(Event::FinalizersRan {});
    let gpu = forge.pool("gpu0");
    let holder = forge.holder(gpu, "tensor", SiteId::NONE);
    for address in (1..=10).map(Address) {
        forge.alloc_at(holder, address, 1 << 20, 0);
    }
    let collection = Event::MajorGc {
        live_bytes: 0,
        duration: 1,
    };
    for _ in 0..collections {
        forge.put(collection);
        forge.put(Event::FinalizersRan {});
    }
    forge.put(Event::HaskellExit {});
    forge.put(collection);
    (1..=10).for_each(|address| at_exit(&mut forge, gpu, holder, Address(address)));
    Folder::holding(&forge.exit())
}

#[test]
fn what_ghc_finalizes_at_exit_is_judged_by_its_collections() {
    let in_c: fn(&mut Forge, _, _, _) =
        |forge, _, holder, address| forge.free_at(holder, address, 1 << 20);
    let in_haskell: fn(&mut Forge, _, _, _) =
        |forge, pool, _, address| forge.put(Event::Unreachable { pool, address });
    let budget = ["--max-leak", "0"];
    for finalizer in [in_c, in_haskell] {
        assert_check(&haskell(3, finalizer), &budget, 1, "10.0 MiB  tensor");
        assert_check(&haskell(0, finalizer), &budget, 2, "performMajorGC");
        assert_check(&haskell(0, finalizer), &["--max-leak", "10MiB"], 0, "ok: ");
    }
    assert_check(&haskell(0, |_, _, _, _| {}), &budget, 1, "10.0 MiB  tensor");
}

#[test]
fn a_haskell_programs_holders_may_give_way() {
    let mut forge = Forge::new();
    forge.put(Event::FinalizersRan {});
    let pool = forge.pool("gpu0");
    let holder = forge.holder(pool, "first", SiteId::NONE);
    // Long names bring a sweep sooner.
    for round in 0..27_000 {
        let (id, site, stack) = (holder, SiteId::NONE, Default::default());
        let label = forge.text(&format!("{round:0400}"));
        forge.put(Event::Holder {
            id,
            pool,
            label,
            site,
            stack,
        });
        let (address, bytes) = (Address(16), 1);
        forge.alloc_at(holder, address, bytes, 0);
        forge.free_at(holder, address, bytes);
    }
    let text = Folder::holding(&forge.exit()).text();
    assert!(text.contains("The lists leave out"), "{text}");
}

#[test]
fn a_callers_garbage_is_no_more_than_there_was_at_once() {
    let mut forge = Forge::new();
    forge.put(Event::FinalizersRan {});
    let pool = forge.pool("gpu0");
    for stack in ["missing depth\n", "missing depth\nmissing depth\n"] {
        let holder = forge.holder_with_stack(pool, "step", SiteId::NONE, stack);
        let (blocks, bytes) = ((1..=40).map(Address), 1 << 20);
        for address in blocks.clone() {
            forge.alloc_at(holder, address, bytes, 0);
        }
        forge.put(Event::MajorGc {
            live_bytes: 0,
            duration: 1,
        });
        blocks.for_each(|address| forge.free_at(holder, address, bytes));
        forge.put(Event::FinalizersRan {});
    }
    let text = Folder::holding(&forge.exit()).text();
    let (_, rows) = text.split_once("performGC).").expect(&text);
    assert!(rows.trim_start().starts_with("40.0 MiB  step"), "{text}");
}
