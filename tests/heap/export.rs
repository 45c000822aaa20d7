use crate::command_support::{Folder, assert_has};
use crate::{Folded, record, support};

/// Where Debian's golang-1.19-go has it.
const PPROF: &str = "/usr/lib/go-1.19/pkg/tool/linux_amd64/pprof";

fn phases() -> Folder {
    let (folder, program) = (Folder::new(), support::program("heap/linked.c"));
    record(&folder, "--heap=exact", &program, &["phases"]).ok();
    folder
}

#[test]
fn folded_stacks_are_of_the_peak_the_end_or_between_marks() {
    let folder = phases();
    let held = |choice: &[&str]| {
        let folded = Folded::of(&folder, &[&["run.rec"], choice].concat());
        ["early", "passing", "late", "unreported"].map(|name| folded.under(&[name]))
    };
    assert_eq!(held(&[]), [5000, 900_000, 0, 0]);
    assert_eq!(held(&["--at", "END"]), [0, 0, 7000, 2002]);
    assert_eq!(held(&["--from", "begin", "--to", "end"]), [0, 0, 7000, 0]);
    assert_eq!(held(&["--to", "begin"]), [5000, 0, 0, 0]);
}

#[test]
fn names_cannot_break_a_folded_line() {
    let folded = Folded::of(&phases(), &["run.rec", "--pool", "gpu;0"]);
    let [(frames, 11)] = &folded.0[..] else {
        panic!("{:?}", folded.0);
    };
    assert_eq!((frames.len(), &*frames[0]), (2, "gpu:0"));
    assert!(frames[1].starts_with("a:b") && !frames[1].contains(char::is_control));
}

#[test]
fn the_real_pprof_reads_the_profile() {
    let folder = phases();
    let pprof = |choice: &[&str], view: &[&str]| {
        let export = ["export", "run.rec", "--format", "pprof", "-o", "heap.pb.gz"];
        folder.accmon(&[&export, choice].concat()).ok();
        let arguments = [view, &["-unit=B", "-nodefraction=0", "heap.pb.gz"]].concat();
        let shown = support::run(&mut folder.command(PPROF, &arguments)).ok();
        shown
            .stdout
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ")
    };
    let top = pprof(&["--pool", "malloc"], &["-top", "-lines"]);
    assert_has(&top, "Type: inuse_space");
    assert_has(&top, "900000B 99.45% 99.45% 900000B 99.45% passing");
    assert_has(&top, "tests/c/heap/linked.c:");
    let change = pprof(&["--from", "begin", "--to", "end"], &["-traces"]);
    assert_has(&change, "pool: malloc 7000B late phases main");
    assert_has(&change, "pool: malloc -5000B early phases main");
}

#[test]
fn a_choice_that_cannot_be_met_is_refused() {
    let folder = phases();
    let refuses = |choice: &[&str], cause| {
        folder.refuses(&[&["export", "run.rec"], choice].concat(), cause);
    };
    refuses(&["--at", "end"], "need --format pprof or folded");
    refuses(&["-f", "folded", "--pool", "heap"], "\"malloc\"");
    refuses(&["-f", "folded", "--from", "start"], "no mark is called");
    refuses(&["-f", "pprof", "-o", "run.rec"], "the recording itself");
}
