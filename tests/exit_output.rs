//! The exit lines and the settings that ask for output.

mod support;

use std::path::PathBuf;
use std::process::Command;

use support::{
    command, compile, lean_link_flags, library_dir, program, read_json, release_dir, run,
    static_link_flags,
};

const SOURCE: &str = "core/counter_only.c";

fn counter_only() -> Command {
    command(program(SOURCE))
}

#[test]
fn accelerates_flag_gives_its_five_lines_byte_for_byte() {
    let flags = [
        static_link_flags(&library_dir()),
        vec!["-DACCELERATE".into()],
    ]
    .concat();
    let accelerate = compile(SOURCE, "accelerate", &flags);
    let expected = "
[   0.012] gc: 8,000 bytes allocated locally
[   0.012] gc: 0 bytes allocated on the remote device
[   0.012] gc: 0 bytes copied to the remote device
[   0.012] gc: 0 bytes copied from the remote device
[   0.012] gc: 0 bytes evicted from the remote (0 evictions, 0 GCs)
";
    assert_eq!(run(command(&accelerate).arg("flag")).ok().stderr, expected);
    assert_eq!(
        run(command(&accelerate).arg("flag").env("ACCMON_STATS", "1"))
            .ok()
            .stderr,
        expected
    );
    assert_eq!(run(&mut command(&accelerate)).ok().stderr, "");
}

#[test]
fn touching_only_a_counter_is_enough_however_the_library_is_built_and_linked() {
    for (profile, directory) in [("dev", library_dir()), ("release", release_dir())] {
        let shared = |extra: &str| {
            let directory = directory.display();
            vec![
                format!("-L{directory}"),
                format!("-Wl,-rpath,{directory}"),
                "-laccmon".into(),
                extra.into(),
            ]
        };
        let collected = [lean_link_flags(&directory), vec!["-s".into()]].concat();
        for (link, flags) in [
            ("static", static_link_flags(&directory)),
            ("collected", collected),
            ("shared", shared("-fPIC")),
            ("copied", shared("-no-pie")),
        ] {
            let program = compile(SOURCE, &format!("{profile}-{link}"), &flags);
            let stderr = run(command(program)
                .env_remove("LD_LIBRARY_PATH")
                .env("ACCMON_STATS", "1"))
            .ok()
            .stderr;
            assert!(
                stderr.contains("] gc: 8,000 bytes allocated locally\n"),
                "{profile} {link}: {stderr}"
            );
            assert_eq!(stderr.lines().count(), 6, "{profile} {link}: {stderr}");
        }
    }
}

#[test]
fn settings_work_as_people_type_them() {
    for on in ["TRUE", " yes\r", "\u{feff}\"On\""] {
        assert!(
            run(counter_only().env("ACCMON_STATS", on))
                .ok()
                .stderr
                .contains("8,000")
        );
    }
    for off in ["", "0", "Off\r\n"] {
        assert_eq!(run(counter_only().env("ACCMON_STATS", off)).ok().stderr, "");
    }
    let directory = tempfile::tempdir().unwrap();
    let mut program = counter_only();
    let running = support::spawn(
        program
            .current_dir(&directory)
            .env("ACCMON_JSON", " my run-%p.json\r"),
    );
    let path = directory
        .path()
        .join(format!("my run-{}.json", running.child.id()));
    running.finish().ok();
    assert_eq!(
        read_json(&path)["counters"]["total_bytes_allocated_local"],
        8000
    );
}

#[test]
fn a_bad_value_gets_one_line_that_names_the_variable() {
    let directory = tempfile::tempdir().unwrap();
    let fifo = directory.path().join("fifo");
    run(Command::new("mkfifo").arg(&fifo)).ok();
    let mut bad: Vec<(&str, PathBuf)> = vec![
        ("ACCMON_STATS", "may\nbe".into()),
        ("ACCMON_TRACY", "soon".into()),
    ];
    for file in [
        "/no/such/folder/x".into(),
        "/dev/full".into(),
        "1".into(),
        directory.path().into(),
        fifo,
    ] {
        bad.extend([("ACCMON_JSON", file.clone()), ("ACCMON_RECORD", file)]);
    }
    for (name, value) in bad {
        let stderr = run(counter_only().env(name, &value)).ok().stderr;
        assert!(
            stderr.lines().count() == 1 && stderr.contains(name),
            "{name}={value:?}: {stderr}"
        );
    }
}

#[test]
fn json_can_go_to_stdout() {
    let stdout = run(counter_only().env("ACCMON_JSON", "/dev/stdout"))
        .ok()
        .stdout;
    assert_eq!(
        serde_json::from_str::<serde_json::Value>(&stdout).unwrap()["format"],
        1
    );
}

#[test]
fn a_program_that_defines_the_counters_has_one_set_and_may_finish_early() {
    let directory = library_dir();
    let shared = vec![
        format!("-L{}", directory.display()),
        // Unlike the default kind, this path wins over cargo's, which may lead to an older build.
        format!("-Wl,--disable-new-dtags,-rpath,{}", directory.display()),
        "-laccmon".into(),
    ];
    for (link, flags) in [
        ("static", static_link_flags(&directory)),
        ("shared", shared),
    ] {
        let program = compile("core/own_counters.c", &format!("own-{link}"), &flags);
        for arguments in [&[][..], &["finish"]] {
            let finished = run(command(&program).args(arguments).env("ACCMON_STATS", "1")).ok();
            let count = |text| finished.stderr.matches(text).count();
            assert_eq!(finished.stdout, "1005 3\n", "{link}");
            assert_eq!(count("1,005 bytes allocated locally"), 1, "{link}");
            assert_eq!((count("(3 evictions"), count("two sets")), (1, 0), "{link}");
        }
    }
}
