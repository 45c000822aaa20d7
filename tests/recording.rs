//! The recording: it replays to what the ledger said, and no file confuses its reader.

mod command_support;
mod support;

use std::collections::BTreeSet;
use std::os::unix::process::ExitStatusExt;

use accmon::internal::model::{Event, HolderId, PoolId, SiteId, TextId, limits};
use accmon::internal::views::recording::codec::Codec;
use accmon::internal::views::recording::header::{self, Header};
use command_support::forge::Forge;
use command_support::{Folder, REPLAY, assert_has, columns, fixture};
use serde_json::{Value, json};
use support::pool;

/// The report may have more keys than the snapshot, and nothing else may differ.
#[track_caller]
fn assert_extends(report: &Value, snapshot: &Value, place: &str) {
    match (report, snapshot) {
        (Value::Object(_), Value::Object(fields)) => {
            for (key, value) in fields {
                assert_extends(&report[key], value, &format!("{place}.{key}"));
            }
        }
        (Value::Array(ours), Value::Array(theirs)) if ours.len() == theirs.len() => {
            for (index, value) in theirs.iter().enumerate() {
                assert_extends(&ours[index], value, &format!("{place}[{index}]"));
            }
        }
        _ => assert_eq!(report, snapshot, "at {place}"),
    }
}

/// Where each record ends, with its tag and event.
fn records(file: &[u8]) -> Vec<(usize, u8, Event<'_>)> {
    let mut codec = Codec::starting_at(Header::parse(file).unwrap().start);
    let mut rest = &file[header::SIZE..];
    let next = || {
        let tag = *rest.first()?;
        let event = codec.decode(&mut rest)?;
        Some((file.len() - rest.len(), tag, event))
    };
    std::iter::from_fn(next).collect()
}

#[test]
fn replay_equals_the_ledger_with_threads() {
    let folder = Folder::new();
    let (_, snapshot) =
        support::run_with_snapshot(&mut folder.recorded(REPLAY, "threads", "run.rec"));
    let report = folder.report();
    assert_extends(&report, &snapshot, "");
    assert_eq!(report["complete"], true);
    for pool in report["pools"].as_array().unwrap() {
        let at_peak = pool["at_peak"].as_array().unwrap().iter();
        assert_eq!(
            pool["peak_bytes"],
            at_peak
                .map(|held| held["bytes"].as_i64().unwrap())
                .sum::<i64>()
        );
    }
}

#[test]
fn replay_equals_the_ledger_after_sigkill_and_abort() {
    for signal in [libc::SIGKILL, libc::SIGABRT] {
        let folder = Folder::new();
        let finished = support::run(
            folder
                .recorded(REPLAY, "die", "run.rec")
                .arg(signal.to_string()),
        );
        assert_eq!(finished.status.signal(), Some(signal));
        let report = folder.report();
        assert_extends(
            &report,
            &serde_json::from_str(&finished.stdout).unwrap(),
            "",
        );
        assert_eq!(
            (&report["complete"], &report["recordings"][0]["ending"]),
            (&json!(false), &json!("died"))
        );
    }
}

#[test]
fn every_hook_that_returned_survives_a_kill_at_any_moment() {
    let folder = Folder::new();
    let mut running = support::spawn(&mut folder.recorded(REPLAY, "until_killed", "run.rec"));
    support::wait_for("some calls", || running.stdout().lines().count() > 50);
    running.child.kill().unwrap();
    let returned: i64 = running
        .finish()
        .stdout
        .lines()
        .last()
        .unwrap()
        .parse()
        .unwrap();
    let recorded = pool(&folder.report(), "gpu0")["total_bytes"]
        .as_i64()
        .unwrap();
    assert!(
        (returned..=returned + 1000).contains(&recorded),
        "{recorded} of {returned}"
    );
}

#[test]
fn a_running_process_can_be_reported_on() {
    let folder = Folder::new();
    let mut program = folder.recorded(command_support::SCENARIOS, "hold", "run.rec");
    let mut running = support::spawn(program.args(["gpu0", "77", "x"]));
    running.wait_at("holding");
    assert_has(&folder.text(), "still running");
    assert_eq!(pool(&folder.report(), "gpu0")["live_bytes"], 77);
}

#[test]
fn a_limit_or_a_full_file_drops_counted_events_and_fails_no_budget_silently() {
    for (case, limit, cause) in [
        ("bytes_one_by_one", "64KiB", "size_limit"),
        ("file_size_limit", "1GiB", "write_error"),
    ] {
        let folder = Folder::new();
        let finished = support::run(
            folder
                .recorded(REPLAY, case, "run.rec")
                .env("ACCMON_RECORD_LIMIT", limit),
        )
        .ok();
        assert_has(&finished.stderr, "ACCMON_RECORD stopped");
        let report = folder.report();
        let kept = pool(&report, "gpu0")["live_bytes"].as_i64().unwrap();
        assert!((1000..50_000).contains(&kept));
        assert_eq!(report["anomalies"]["dropped_events"], 50_000 - kept);
        assert_eq!(report["counters"]["total_bytes_allocated_remote"], 50_000);
        assert_eq!(
            (&report["complete"], &report["recordings"][0]["stopped"]),
            (&json!(false), &json!(cause))
        );

        let check =
            |more: &[&str]| folder.accmon(&[&["check", "run.rec", "--max-peak"], more].concat());
        assert_eq!(check(&["gpu0=49999"]).status.code(), Some(2));
        assert_eq!(check(&["gpu0=999"]).status.code(), Some(1));
        assert_has(
            &check(&["gpu0=49999", "--allow-incomplete"]).ok().stderr,
            "dropped",
        );
    }
}

#[test]
fn a_forked_child_replays_to_its_own_ledger_and_nothing_counts_twice() {
    let folder = Folder::new();
    let ids = support::run(
        folder
            .recorded(REPLAY, "forks", "%p")
            .env("ACCMON_JSON", "%p.json"),
    )
    .ok()
    .stdout;
    let (parent, child) = ids.trim().split_once(' ').unwrap();
    for id in [parent, child] {
        let snapshot = support::read_json(&folder.path(&format!("{id}.json")));
        assert_extends(&folder.json(&["report", id, "-f", "json"]), &snapshot, "");
    }
    let both = folder.json(&["report", parent, child, "-f", "json"]);
    assert_eq!(both["counters"]["total_bytes_allocated_remote"], 5123);
    assert_eq!(both["anomalies"]["unmatched_frees"], 1);
    assert_eq!(
        columns(&both["pools"], &["total_bytes", "evictions"]),
        json!([[5123, 1]])
    );
}

/// Never rewrite either file: they stand for recordings that users have kept.
#[test]
fn the_version_1_fixture_opens_for_ever() {
    let file = fixture();
    let tags: BTreeSet<_> = records(&file).into_iter().map(|(_, tag, _)| tag).collect();
    assert_eq!(tags, (1..=31).collect());
    let expected = support::read_json(&support::root().join("tests/fixtures/version-1.json"));
    assert_extends(&Folder::holding(&file).report(), &expected, "");
}

#[test]
fn a_file_cut_at_any_byte_yields_all_that_it_holds() {
    let (folder, file) = (Folder::new(), fixture());
    let records = records(&file);
    let names: Vec<_> = (header::SIZE..file.len())
        .map(|length| length.to_string())
        .collect();
    for name in &names {
        folder.write(name, &file[..name.parse().unwrap()]);
    }
    for names in names.chunks(200) {
        let call: Vec<_> = ["report", "-f", "json"]
            .into_iter()
            .chain(names.iter().map(String::as_str))
            .collect();
        let expected = names.iter().map(|name| {
            let whole = records
                .iter()
                .filter(|(end, ..)| *end <= name.parse().unwrap());
            json!([name, "cut_off", whole.count()])
        });
        assert_eq!(
            columns(
                &folder.json(&call)["recordings"],
                &["file", "ending", "records"]
            ),
            Value::from_iter(expected)
        );
    }
    for length in 0..header::SIZE {
        folder.write("run.rec", &file[..length]);
        folder.refuses(
            &["report", "run.rec"],
            if length == 0 { "empty" } else { "cut off" },
        );
    }
}

#[test]
fn foreign_and_newer_files_are_refused_by_name() {
    let mut newer = fixture();
    newer[8] = 3;
    for (bytes, cause) in [
        (
            &b"\x89PNG\r\n\x1a\n"[..],
            "run.rec: not an accmon recording",
        ),
        (b"{\"format\": 1}", "looks like JSON"),
        (b"\x1f\x8b\x08", "decompress"),
        (&newer, "format version 3"),
    ] {
        let folder = Folder::holding(bytes);
        folder.refuses(&["report", "run.rec"], cause);
        folder.refuses(&["export", "run.rec"], cause);
    }
    Folder::new().refuses(&["report", "absent.rec"], "absent.rec: No such file");
    Folder::new().refuses(&["report", "."], "directory");
}

#[test]
fn a_changed_byte_anywhere_in_the_records_is_damage() {
    let (folder, file) = (Folder::new(), fixture());
    // Damage to the closing checksum and exit records can look like a file that was cut off.
    for at in header::SIZE..file.len() - 9 {
        let mut damaged = file.clone();
        damaged[at] = if at % 3 == 0 && file[at] != 0 {
            0
        } else {
            file[at] ^ 1 << (at % 8)
        };
        folder.write("run.rec", &damaged);
        folder.refuses(&["report", "run.rec"], "damaged");
    }
}

#[test]
fn only_zeros_may_follow_a_torn_record() {
    let mut file = Forge::new().bytes;
    file.extend([0, 5, 1, 200]);
    file.resize(300_000, 0);
    assert_eq!(
        Folder::holding(&file).report()["recordings"][0]["ending"],
        "died"
    );
    file[299_000] = 1;
    Folder::holding(&file).refuses(&["report", "run.rec"], "damaged");
}

#[test]
fn impossible_ids_and_counts_are_damage() {
    let cases: [fn(&mut Forge, HolderId); 5] = [
        |forge, _| forge.alloc(HolderId(u32::MAX), 1),
        |forge, _| forge.put(Event::Clear { pool: PoolId::NONE }),
        |forge, holder| forge.free(holder, 1),
        |forge, holder| (0..2).for_each(|_| forge.alloc(holder, 1 << 62)),
        |forge, _| {
            (0..limits::POOLS).for_each(|_| {
                forge.put(Event::Pool {
                    id: PoolId::NONE,
                    name: TextId::NONE,
                })
            })
        },
    ];
    for case in cases {
        let mut forge = Forge::new();
        let pool = forge.pool("gpu0");
        let holder = forge.holder(pool, "", SiteId::NONE);
        case(&mut forge, holder);
        Folder::holding(&forge.exit()).refuses(&["report", "run.rec"], "damaged at or before byte");
    }
}

/// Without its checksum, a mutated file gets through to the analysis and the reports.
#[test]
fn seeded_mutations_never_crash_a_report() {
    let (folder, file) = (Folder::new(), fixture());
    let mut state = 1_u64;
    let mut random = |below: usize| {
        state = state
            .wrapping_mul(6_364_136_223_846_793_005)
            .wrapping_add(1);
        (state >> 33) as usize % below
    };
    let mut accepted = 0;
    for round in 0..400 {
        let mut mutated = file[..file.len() - 12].to_vec();
        let at = header::SIZE + random(mutated.len() - header::SIZE);
        match random(2) {
            0 => mutated[at] = random(32) as u8,
            _ => _ = mutated.splice(at..at, [0xff; 9]),
        }
        folder.write("run.rec", &mutated);
        let calls = [
            &["export"][..],
            &["report"],
            &["report", "-f", "json"],
            &["report", "-f", "html"],
        ];
        let finished = folder.accmon(&[calls[round % 4], &["run.rec"]].concat());
        assert!(
            matches!(finished.status.code(), Some(0 | 2)),
            "round {round}: {}",
            finished.stderr
        );
        accepted += u32::from(finished.status.success());
    }
    assert!(
        accepted > 50,
        "only {accepted} mutations got past the reader"
    );
}
