//! A recording with a gap gives the answers of one without.

use accmon::internal::views::recording::header::Header;
use serde_json::{Value, json};

use crate::command_support::{Folder, columns};
use crate::script::Script;

/// What must be exact. Times are left out, since each file has a start of its own.
fn answers(folder: &Folder, name: &str) -> Value {
    let report = folder.json(&["report", name, "-f", "json"]);
    let holders = |list: &Value| {
        list.is_array()
            .then(|| columns(list, &["label", "site", "bytes", "blocks"]))
    };
    let totals = [
        "name",
        "live_bytes",
        "live_blocks",
        "peak_bytes",
        "total_bytes",
        "evictions",
        "evicted_bytes",
    ];
    let moments = report["pools"].as_array().unwrap().iter().map(|pool| {
        let (out_of_memory, before_reset) = (&pool["out_of_memory"], &pool["before_reset"]);
        json!({
            "at_peak": holders(&pool["at_peak"]),
            "at_exit": holders(&pool["at_exit"]),
            "before_reset": holders(&before_reset["holders"]),
            "out_of_memory": [out_of_memory["wanted_bytes"], holders(&out_of_memory["holders"])],
        })
    });
    json!({
        "counters": report["counters"],
        "anomalies": report["anomalies"],
        "totals": columns(&report["pools"], &totals),
        "moments": Value::from_iter(moments),
        "file": columns(&report["recordings"], &["ending", "stopped"]),
    })
}

#[test]
fn totals_peaks_and_holders_are_exact_whenever_the_process_stops() {
    for (seed, limit) in (1..).zip([48 << 10, 50_000, 64 << 10]) {
        let folder = Folder::new();
        let (whole, limited) = (folder.path("whole"), folder.path("limited"));
        let mut script = Script::new(seed, &[(&whole, 1 << 30), (&limited, limit)]);
        let mut seen = String::new();
        for _ in 0..6 {
            (0..5999).for_each(|_| script.step());
            // A copy is what a kill would leave.
            for name in ["whole", "limited"] {
                folder.write(&format!("{name}.copy"), &folder.read(name));
            }
            let expected = answers(&folder, "whole.copy");
            assert_eq!(answers(&folder, "limited.copy"), expected, "seed {seed}");
            assert!(folder.read("limited").len() as u64 <= limit);
            seen += &expected.to_string();
        }
        let header = Header::parse(&folder.read("limited")).unwrap();
        assert!(header.newest > 2 * u64::from(header.layout.unwrap().slots));
        for moment in ["\"before_reset\":[[", "\"out_of_memory\":[1"] {
            assert!(seed != 1 || seen.contains(moment), "no {moment} in {seen}");
        }
    }
}

#[test]
fn a_summary_with_no_room_for_every_name_keeps_the_totals_and_overstates_no_holder() {
    let folder = Folder::new();
    let (whole, limited) = (folder.path("whole"), folder.path("limited"));
    let mut script = Script::new(1, &[(&whole, 1 << 30), (&limited, 16 << 10)]);
    let mut seen = String::new();
    for _ in 0..8 {
        (0..2999).for_each(|_| script.step());
        let [expected, found] = ["whole", "limited"].map(|name| {
            folder.write("copy", &folder.read(name));
            answers(&folder, "copy")
        });
        for key in ["counters", "anomalies", "totals", "file"] {
            assert_eq!(found[key], expected[key]);
        }
        for (pool, list) in (0..3).flat_map(|pool| [(pool, "at_peak"), (pool, "at_exit")]) {
            let [expected, found] =
                [&expected, &found].map(|it| it["moments"][pool][list].as_array().unwrap());
            let bytes = |held: &Value| held[2].as_u64().unwrap();
            assert_eq!(
                found.iter().map(bytes).sum::<u64>(),
                expected.iter().map(bytes).sum::<u64>()
            );
            for held in found
                .iter()
                .filter(|held| !held[0].to_string().contains("names were lost"))
            {
                let real = expected.iter().find(|real| real[0] == held[0]).unwrap();
                assert!(bytes(held) <= bytes(real), "{held} of {real}");
            }
        }
        seen += &found.to_string();
    }
    assert!(seen.contains("names were lost"));
}

#[test]
fn a_file_with_a_gap_that_loses_its_end_says_so() {
    let folder = Folder::new();
    let mut script = Script::new(9, &[(&folder.path("limited"), 32 << 10)]);
    (0..10_000).for_each(|_| script.step());
    let file = folder.read("limited");
    for length in (1024..file.len() - 2048).step_by(1500) {
        let mut zeroed = file.clone();
        zeroed[length..].fill(0);
        for lost in [&file[..length], &zeroed] {
            folder.write("run.rec", lost);
            assert_eq!(
                folder.report()["recordings"][0]["ending"],
                "cut_off",
                "at {length}"
            );
        }
    }
}
