use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::command_support::{Folder, assert_has};
use crate::{Folded, assert_no_anomaly, record, support};

/// Builds tests/heap/haskell/MODULE.hs in `folder`, with the `ghc` on the PATH.
fn build(folder: &Folder, module: &str, flags: &[&str]) -> PathBuf {
    let helpers = support::compile(
        "heap/for_haskell.c",
        "for_haskell.o",
        &["-c".into(), "-fPIC".into()],
    );
    let mut ghc = folder.command(
        "ghc",
        &["-O1", "-Wall", "-Werror", "-rtsopts", "-outputdir", "."],
    );
    ghc.args(["-package-env", "-", "-main-is", module, "-o", "program"])
        .arg(support::root().join(format!("tests/heap/haskell/{module}.hs")));
    support::run(ghc.arg(helpers).args(flags)).ok();
    folder.path("program")
}

fn largest_at_peak(folder: &Folder) -> Value {
    support::pool(&folder.report(), "malloc")["at_peak"][0].clone()
}

/// Every block must be under its own caller and way of calling, so one wrong stack spoils two sums.
fn callers_are_all_right(flags: &[&str], rounds: i64, runtime: &[&str]) {
    let folder = Folder::new();
    let (program, count) = (build(&folder, "Callers", flags), rounds.to_string());
    record(
        &folder,
        "--heap=exact",
        &program,
        &[&[&*count], runtime].concat(),
    )
    .ok();
    assert_no_anomaly(&folder.report());
    let folded = Folded::at_end(&folder);
    let ways = [
        ("viaSafe", "patient_malloc", rounds, 1),
        ("viaUnsafe", "plain_malloc", rounds, 2),
        ("viaCallback", "malloc_after", 1, 3),
    ];
    for (callers, size) in [("alpha", 16), ("beta", 32), ("gamma;Callers.deep", 48)] {
        for (way, function, calls, extra) in ways {
            let frames = format!("Callers.{callers};Callers.{way};{function}");
            folded.assert_holds(&[(&frames, 10 * calls * (size + extra))]);
        }
    }
}

const PARALLEL: [&str; 4] = ["+RTS", "-N2", "-qg0", "-A64k"];

#[test]
fn no_stack_is_wrong_among_100_000_under_constant_parallel_collection() {
    callers_are_all_right(&["-threaded"], 1700, &PARALLEL);
}

#[test]
fn stacks_are_right_without_threads() {
    callers_are_all_right(&[], 100, &[]);
}

#[test]
fn stacks_are_right_with_a_shared_runtime() {
    callers_are_all_right(&["-dynamic", "-threaded"], 200, &PARALLEL);
}

#[test]
fn cost_centres_are_right_in_a_profiled_program() {
    callers_are_all_right(&["-prof", "-fprof-auto-top", "-threaded"], 100, &PARALLEL);
}

#[test]
fn a_stripped_program_keeps_its_c_frames_and_is_told_why() {
    let folder = Folder::new();
    let program = build(&folder, "Callers", &["-threaded", "-optl-s"]);
    record(&folder, "--heap=exact", &program, &["2000"]).ok();
    assert_no_anomaly(&folder.report());
    assert_has(&folder.text(), "not stripped");
}

#[test]
fn the_holder_of_sqlites_statements_is_named() {
    let folder = Folder::new();
    let program = build(&folder, "Statements", &[]);
    for (flag, count, percent) in [("--heap=exact", "50", 2), ("--heap", "600", 15)] {
        let finished = record(&folder, flag, &program, &[count]).ok();
        let truth: i64 = finished.stdout.trim().parse().unwrap();
        let largest = largest_at_peak(&folder);
        assert_eq!(largest["label"], "Statements.lookUp");
        let error = largest["bytes"].as_i64().unwrap() - truth;
        assert!(error.abs() * 100 <= truth * percent, "{error} in {truth}");
        let frames = largest["stack"].as_array().unwrap();
        let names: Vec<_> = frames
            .iter()
            .filter_map(|it| it["function"].as_str())
            .collect();
        assert!(names[0].starts_with("sqlite3"), "{names:?}");
        assert!(
            names
                .iter()
                .any(|it| it.starts_with("Database.HDBC.Sqlite3.")),
            "{names:?}"
        );
        assert_has(&folder.text(), "build with -g");
    }
}

#[test]
fn inlined_code_is_named_under_each_flag_that_is_recommended() {
    for (flags, label) in [
        (&["-g"][..], "Streams.preview"),
        (
            &["-prof", "-fprof-auto"],
            "Streams.squeeze (from Streams.preview.packed)",
        ),
    ] {
        let folder = Folder::new();
        record(
            &folder,
            "--heap=exact",
            &build(&folder, "Streams", flags),
            &[],
        )
        .ok();
        let largest = largest_at_peak(&folder);
        assert_eq!(largest["label"], label, "{largest:#}");
        assert!(largest["bytes"].as_i64().unwrap() > 100 * 256 * 1024);
        let frames = largest["stack"].as_array().unwrap();
        let preview = frames.iter().find(|it| {
            it["function"]
                .as_str()
                .is_some_and(|it| it.starts_with("Streams.preview"))
        });
        let preview = preview.unwrap();
        assert!(Path::new(preview["file"].as_str().unwrap()).ends_with("haskell/Streams.hs"));
        assert!((18..=21).contains(&preview["line"].as_i64().unwrap()));
    }
}

#[test]
fn a_green_threads_label_wins_and_a_hook_carries_its_haskell_caller() {
    let folder = Folder::new();
    let link = support::static_link_flags(&support::library_dir());
    let flags: Vec<_> = link
        .iter()
        .map(String::as_str)
        .chain(["-threaded"])
        .collect();
    build(&folder, "Labelled", &flags);
    let settings = [
        ("ACCMON_HEAP", "exact"),
        ("ACCMON_STACKS", "1"),
        ("ACCMON_RECORD", "run.rec"),
    ];
    support::run(folder.command("./program", &[]).envs(settings)).ok();
    // Later versions of GHC's runtime hold more than this themselves.
    let report = folder.report();
    let holders = support::pool(&report, "malloc")["at_peak"]
        .as_array()
        .unwrap();
    let index = holders.iter().find(|it| it["label"] == "index");
    assert!(index.unwrap()["bytes"].as_i64() >= Some(300_000));
    Folded::at_end(&folder).assert_holds(&[("index", 300_000), ("Labelled.allocate", 300_000)]);
    let hooked = Folded::of(&folder, &["run.rec", "--pool", "local"]);
    assert_eq!(hooked.0[0].0.last().unwrap(), "Labelled.main");
}

#[test]
fn debians_shellcheck_gives_the_same_output() {
    let folder = Folder::new();
    folder.write(
        "script.sh",
        "#!/bin/sh\nfor f in $(ls); do cat $f | wc; done\n"
            .repeat(20)
            .as_bytes(),
    );
    let bare = support::run(&mut folder.command("shellcheck", &["script.sh"]));
    assert_has(&bare.stdout, "SC2086");
    let followed = record(
        &folder,
        "--heap=exact",
        Path::new("shellcheck"),
        &["script.sh"],
    );
    assert_eq!(
        (followed.status, followed.stdout),
        (bare.status, bare.stdout)
    );
    assert!(support::pool(&folder.report(), "malloc")["total_bytes"].as_i64() > Some(0));
}

#[test]
fn a_function_that_is_not_exported_is_named_without_its_source() {
    let folder = Folder::new();
    let source = "import Foreign\nmain :: IO ()\nmain = hoard 9000000 >> putStrLn \"done\"\n\
        hoard :: Int -> IO ()\nhoard n = mallocBytes n >>= \\p -> poke p n\n{-# NOINLINE hoard #-}\n";
    folder.write("Main.hs", source.as_bytes());
    support::run(&mut folder.command("ghc", &["-O1", "-g", "-package-env", "-", "Main.hs"])).ok();
    std::fs::remove_file(folder.path("Main.hs")).unwrap();
    record(&folder, "--heap", &folder.path("Main"), &[]).ok();
    let largest = largest_at_peak(&folder);
    assert_eq!(largest["label"], "Main.hoard", "{largest:#}");
    assert_eq!(largest["stack"][0]["line"], 5);
}
