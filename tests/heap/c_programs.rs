use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;

use serde_json::json;

use crate::command_support::{Folder, assert_has};
use crate::{Folded, assert_no_anomaly, record, support};

const LINKED: &str = "heap/linked.c";

fn build(source: &str, name: &str, flags: &[&str]) -> PathBuf {
    let flags: Vec<_> = flags.iter().map(|&flag| flag.into()).collect();
    support::compile(&format!("heap/{source}"), name, &flags)
}

fn unlinked() -> PathBuf {
    build("unlinked.c", "unlinked", &["-pthread"])
}

fn exactly(case: &str) -> Folder {
    let folder = Folder::new();
    record(&folder, "--heap=exact", &unlinked(), &[case]).ok();
    assert_no_anomaly(&folder.report());
    folder
}

fn recordings(folder: &Folder) -> Vec<String> {
    let entries = std::fs::read_dir(folder.path("")).unwrap();
    let names = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap());
    names.filter(|name| name.starts_with("run.rec")).collect()
}

#[test]
fn every_relative_of_malloc_is_followed_however_the_program_is_linked() {
    for (name, flags) in [
        ("lazy", &["-Wl,-z,lazy"][..]),
        ("sealed", &["-fno-plt", "-Wl,-z,now,-z,relro"]),
        ("fixed", &["-fno-pie", "-no-pie", "-Wl,--build-id=none"]),
    ] {
        let (folder, program) = (Folder::new(), build("unlinked.c", name, flags));
        record(&folder, "--heap=exact", &program, &["relatives"]).ok();
        Folded::at_end(&folder).assert_holds(&[
            ("main;relatives;by_malloc", 1001),
            ("by_calloc", 1002),
            ("by_realloc", 1003),
            ("by_reallocarray", 1004),
            ("by_memalign", 1005),
            ("by_posix_memalign", 1006),
            ("by_valloc", 1007),
            ("by_aligned_alloc", 1008),
            ("by_dlsym", 1009),
            ("by_failed_realloc", 1016),
            ("by_pvalloc", 4096),
            ("by_strdup;strdup", 6),
            ("by_nothing", 0),
        ]);
        assert_no_anomaly(&folder.report());
    }
}

#[test]
fn new_is_followed_and_the_report_leads_with_its_caller() {
    let (folder, program) = (
        Folder::new(),
        build("objects.cpp", "objects", &["-lstdc++"]),
    );
    record(&folder, "--heap=exact", &program, &[]).ok();
    let report = folder.report();
    let holders = support::pool(&report, "malloc")["at_exit"]
        .as_array()
        .unwrap();
    let held = |label: &str| {
        let named = holders.iter().filter(|it| it["label"] == label);
        named.map(|it| it["bytes"].as_i64().unwrap()).sum::<i64>()
    };
    let callers = [
        "by_new()",
        "by_aligned_new()",
        "by_vector(int)",
        "by_nothing()",
    ];
    let bytes = callers.map(|caller| held(&format!("shop::{caller}")));
    assert_eq!(bytes, [3001, 512, 4024, 0], "{holders:#?}");
    let stack = &holders.iter().find(|it| it["bytes"] == 3001).unwrap()["stack"];
    assert_has(stack[0]["function"].as_str().unwrap(), "operator new");
    let file = support::root().join("tests/c/heap/objects.cpp");
    let caller = json!({"function": "shop::by_new()", "file": file, "line": 9});
    assert_eq!(stack[1], caller);
}

#[test]
fn anonymous_mappings_are_followed_in_parts() {
    Folded::at_end(&exactly("mappings")).assert_holds(&[
        ("with_a_hole", 7 * 4096),
        ("grown", 500 * 4096),
        ("committed", 5 * 4096),
        ("decommitted", 3 * 4096),
        ("badly_unmapped", 4 * 4096),
    ]);
}

#[test]
fn samples_add_up_and_are_marked_as_estimates() {
    let folder = Folder::new();
    let summary = record(&folder, "--heap", &unlinked(), &["sizes"]).ok();
    assert_has(&summary.stderr, "estimate");
    let folded = Folded::at_end(&folder);
    assert_is_about(folded.under(&["small_blocks"]), 100_000_000, 2);
    folded.assert_holds(&[("large_block", 50 << 20), ("churn", 0), ("malloc", 0)]);
    assert!(folded.under(&["malloc (estimate)"]) > 0);
    assert_no_anomaly(&folder.report());
}

/// A run of one caller's blocks can be wrong by a sample at each end.
#[track_caller]
fn assert_is_about(estimate: i64, truth: i64, samples: i64) {
    assert!((estimate - truth).abs() < samples << 19, "{estimate}");
}

#[test]
fn each_thread_is_sampled_whenever_the_monitor_was_loaded() {
    let library = support::library_dir().join("libaccmon.so");
    let (preloaded, opened) = (Folder::new(), Folder::new());
    record(&preloaded, "--heap", &unlinked(), &["sampled_threads"]).ok();
    let mut command = opened.command(unlinked().to_str().unwrap(), &["sampled_threads"]);
    let settings = [("ACCMON_HEAP", "sampled"), ("ACCMON_RECORD", "run.rec")];
    support::run(command.envs(settings).env("LIBRARY_TO_OPEN", library)).ok();
    for folder in [preloaded, opened] {
        let folded = Folded::at_end(&folder);
        assert_is_about(folded.under(&["small_blocks"]), 300_000_000, 6);
        folded.assert_holds(&[("churn", 0)]);
        assert_no_anomaly(&folder.report());
    }
}

#[test]
fn children_are_followed_through_fork_and_exec() {
    let folder = exactly("forks_and_execs");
    let held = |file: &String| {
        let folded = Folded::of(&folder, &[file, "--at", "end"]);
        ["by_malloc", "by_calloc", "by_valloc"].map(|name| folded.under(&[name]))
    };
    let mut processes: Vec<_> = recordings(&folder).iter().map(held).collect();
    processes.sort_unstable();
    assert_eq!(processes, [[0, 0, 1007], [1001, 0, 0], [1001, 1002, 0]]);
}

#[test]
fn busy_threads_lose_no_block_and_forks_among_them_do_not_hang() {
    let folder = exactly("threads_and_forks");
    Folded::at_end(&folder).assert_holds(&[("pass_blocks", 4004), ("pass_blocks;by_malloc", 4004)]);
    assert_eq!(recordings(&folder).len(), 21);
}

#[test]
fn a_library_loaded_where_another_was_has_its_own_names() {
    let plugin = |name: &str, bytes: u32| {
        let (function, bytes) = (format!("-DNAME={name}"), format!("-DBYTES={bytes}"));
        build("plugin.c", name, &["-shared", "-fPIC", &function, &bytes])
    };
    let (folder, first, other) = (Folder::new(), plugin("first", 1111), plugin("other", 2222));
    let arguments = ["plugins", first.to_str().unwrap(), other.to_str().unwrap()];
    record(&folder, "--heap=exact", &unlinked(), &arguments).ok();
    let expected = [
        ("enter;first", 1111),
        ("enter;other", 2222),
        ("on_load", 154),
    ];
    Folded::at_end(&folder).assert_holds(&expected);
}

#[test]
fn callers_that_cannot_be_unwound_cause_no_fault_and_are_reported() {
    let folder = exactly("strange_callers");
    let expected = [
        ("malloc;without_table;by_malloc", 6006),
        ("by_calloc", 5010),
    ];
    Folded::at_end(&folder).assert_holds(&expected);
    assert_has(&folder.text(), "only their C frames");
}

#[test]
fn a_deep_stack_keeps_both_ends() {
    let expected = [
        ("main;deep;recurse", 1001),
        ("recurse;by_malloc", 1001),
        ("(frames left out)", 1001),
    ];
    Folded::at_end(&exactly("deep")).assert_holds(&expected);
}

#[test]
fn names_outlast_a_kill_and_the_program_file() {
    let folder = Folder::new();
    std::fs::copy(unlinked(), folder.path("a program")).unwrap();
    let killed = record(
        &folder,
        "--heap=exact",
        &folder.path("a program"),
        &["killed"],
    );
    assert_eq!(killed.status.signal(), Some(libc::SIGKILL));
    std::fs::remove_file(folder.path("a program")).unwrap();
    Folded::at_end(&folder).assert_holds(&[("killed;by_malloc", 1001)]);
    assert_eq!(folder.report()["complete"], false);
}

#[test]
fn a_rebuilt_program_gives_no_names_rather_than_wrong_ones() {
    let folder = Folder::new();
    std::fs::copy(support::program(LINKED), folder.path("program")).unwrap();
    let mut command = folder.command("./program", &["both"]);
    support::run(command.envs([("ACCMON_HEAP", " Exact\r"), ("ACCMON_RECORD", "run.rec")])).ok();
    Folded::at_end(&folder).assert_holds(&[("unreported", 2002)]);
    std::fs::copy(unlinked(), folder.path("program")).unwrap();
    Folded::at_end(&folder).assert_holds(&[("main", 0)]);
    assert_has(&folder.text(), "rebuilt or removed");
}

#[test]
fn a_linked_program_has_one_runtime_and_counts_each_block_once() {
    let folder = Folder::new();
    record(
        &folder,
        "--heap=exact",
        &support::program(LINKED),
        &["both"],
    )
    .ok();
    assert_eq!(recordings(&folder), ["run.rec"]);
    Folded::at_end(&folder).assert_holds(&[
        ("unreported", 2002),
        ("reported", 0),
        ("local", 3003 + 8192),
        ("arena", 50000),
        ("malloc", 52002),
    ]);
    assert_no_anomaly(&folder.report());
}

#[test]
fn the_preloaded_runtime_gives_way_to_a_library_that_keeps_its_calls_to_itself() {
    let flags = support::static_link_flags(&support::library_dir());
    let flags: Vec<_> = flags.iter().map(String::as_str).collect();
    // As GHC links a package for -dynamic. It has `main` too.
    let flags = [&["-shared", "-fPIC", "-Wl,-Bsymbolic"], &*flags].concat();
    let library = build("linked.c", "libsymbolic.so", &flags);
    let flags = [library.to_str().unwrap()];
    let (folder, program) = (Folder::new(), build("inlined.c", "with-symbolic", &flags));
    record(&folder, "--heap=exact", &program, &["both"]).ok();
    assert_eq!(recordings(&folder), ["run.rec"]);
    Folded::at_end(&folder).assert_holds(&[
        ("unreported", 2002),
        ("local", 3003 + 8192),
        ("inlined", 5),
    ]);
}

#[test]
fn a_program_is_not_given_the_systems_cxx_library_in_place_of_its_own() {
    let maps = ["/proc/self/maps"];
    let maps = record(&Folder::new(), "--heap", "cat".as_ref(), &maps)
        .ok()
        .stdout;
    assert!(
        maps.contains("libaccmon.so") && !maps.contains("libstdc++"),
        "{maps}"
    );
}

#[test]
fn a_program_that_allocates_nothing_is_not_told_to_follow_its_heap() {
    let stderr = record(&Folder::new(), "--heap=exact", "true".as_ref(), &[])
        .ok()
        .stderr;
    assert_has(
        &stderr,
        "No allocation was reported. The C heap was followed",
    );
}

#[test]
fn linking_alone_leaves_malloc_as_it_was() {
    let (finished, snapshot) =
        support::run_with_snapshot(&mut support::case(LINKED, "whose_malloc"));
    assert_has(&finished.stdout, "libc.so");
    assert_eq!(snapshot["pools"], json!([]));
}

#[test]
fn hooks_carry_stacks_by_a_setting() {
    let folder = Folder::new();
    support::run(
        folder
            .recorded(LINKED, "both", "run.rec")
            .env("ACCMON_STACKS", "1"),
    )
    .ok();
    let folded = Folded::at_end(&folder);
    folded.assert_holds(&[("main;both;reported", 3003 + 8192), ("malloc", 0)]);
    let innermost: Vec<_> = folded.0.iter().map(|it| it.0.last().unwrap()).collect();
    assert_eq!(innermost, ["reported", "arena"]);
}

#[test]
fn a_program_that_cannot_be_followed_is_told_so_and_runs() {
    let flags = ["-fno-builtin"];
    for (program, cause) in [
        (build("own_allocator.c", "own", &flags), "its own allocator"),
        (
            build("own_allocator.c", "static", &[flags[0], "-static"]),
            "statically linked",
        ),
    ] {
        let finished = record(&Folder::new(), "--heap", &program, &[]).ok();
        assert_eq!(finished.stdout, "ran\n");
        assert_has(&finished.stderr, cause);
    }
}

#[test]
fn a_mode_that_makes_no_sense_is_named() {
    Folder::new().refuses(&["run", "--heap=most", "--", "true"], "sampled or exact");
    let spaced = Folder::new().accmon(&["run", "--heap", "exact", "--", "true"]);
    assert_has(&spaced.stderr, "write --heap=exact");
    let finished = support::run(support::case(LINKED, "both").env("ACCMON_HEAP", "most")).ok();
    assert_has(&finished.stderr, "ACCMON_HEAP=\"most\" is ignored");
}

#[test]
fn a_library_that_is_linked_is_followed_from_its_constructors_to_its_destructors() {
    let library = build(
        "plugin.c",
        "libearly.so",
        &["-shared", "-fPIC", "-DNAME=f", "-DBYTES=1"],
    );
    let flags = ["-Wl,--no-as-needed", library.to_str().unwrap()];
    let (folder, program) = (Folder::new(), build("unlinked.c", "with-library", &flags));
    record(&folder, "--heap=exact", &program, &["after_exec"]).ok();
    Folded::at_end(&folder).assert_holds(&[("on_load", 77), ("prepare", 0)]);
}

#[test]
fn a_librarys_constructors_leave_room_for_the_programs_stacks() {
    let library = build("many_stacks.c", "libmany.so", &["-shared", "-fPIC"]);
    let flags = ["-Wl,--no-as-needed", library.to_str().unwrap()];
    let (folder, program) = (Folder::new(), build("unlinked.c", "with-many", &flags));
    record(&folder, "--heap=exact", &program, &["relatives"]).ok();
    let stacks = Folded::at_end(&folder);
    stacks.assert_holds(&[("main;relatives;by_malloc", 1001), ("(frames left out)", 0)]);
}

#[test]
fn a_cancelled_thread_is_not_ended_inside_malloc() {
    Folded::at_end(&exactly("cancelled")).assert_holds(&[("by_malloc", 1001)]);
}

#[test]
fn a_program_that_runs_out_of_memory_goes_on() {
    let folder = Folder::new();
    record(&folder, "--heap=exact", &unlinked(), &["out_of_memory"]).ok();
    assert!(Folded::at_end(&folder).under(&["out_of_memory"]) > 100 << 20);
}

/// With glibc 2.39, following them recurses without end.
#[test]
fn the_loaders_own_calls_are_not_followed() {
    let flags = ["-shared", "-fPIC", "-DNAME=f", "-DBYTES=1"];
    let (folder, plugin) = (Folder::new(), build("plugin.c", "slotted", &flags));
    let copies: Vec<_> = (0..40).map(|number| format!("./{number}.so")).collect();
    let mut arguments = vec!["many_plugins"];
    for copy in &copies {
        std::fs::copy(&plugin, folder.path(copy)).unwrap();
        arguments.push(copy);
    }
    let program = build("unlinked.c", "no-pie", &["-fno-pie", "-no-pie"]);
    record(&folder, "--heap=exact", &program, &arguments).ok();
    Folded::at_end(&folder).assert_holds(&[("on_load", 40 * 77), ("malloc", 1001 + 40 * 77)]);
}
