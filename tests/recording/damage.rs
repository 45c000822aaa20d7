//! Files that users have kept, and files that are cut, zeroed, changed or foreign.

use std::collections::{BTreeSet, HashSet};

use accmon::internal::model::{Event, HolderId, PoolId, SiteId, TextId};
use accmon::internal::views::recording::codec::{Codec, MAX_RECORD};
use accmon::internal::views::recording::decoder::WindowDecoder;
use accmon::internal::views::recording::header::{self, Header};
use accmon::internal::views::recording::layout::{Content, SlotHeader};
use serde_json::{Value, json};

use crate::assert_extends;
use crate::command_support::forge::Forge;
use crate::command_support::{Folder, REPLAY, columns, fixture};
use crate::records::records;
use crate::script::Random;
use crate::support;

/// A whole version 2 file of one slot, with the events of the version 1 fixture.
fn forged() -> Vec<u8> {
    let (file, mut forge) = (fixture(), Forge::new());
    for (_, event) in records(&file) {
        if !matches!(event, Event::Checksum { .. } | Event::Exit {}) {
            forge.put(event);
        }
    }
    forge.exit()
}

/// Each with the offset of its first record.
fn both_versions() -> [(Vec<u8>, usize); 2] {
    [
        (fixture(), header::VERSION_1_SIZE),
        (forged(), header::SIZE + SlotHeader::SIZE),
    ]
}

fn ending(file: &[u8]) -> Value {
    Folder::holding(file).report()["recordings"][0]["ending"].clone()
}

/// Never rewrite either file: they stand for recordings that users have kept.
#[test]
fn the_version_1_fixture_opens_for_ever() {
    let file = fixture();
    let ends: Vec<_> = records(&file).iter().map(|(end, _)| *end).collect();
    let starts = [&header::VERSION_1_SIZE]
        .into_iter()
        .chain(&ends[..ends.len() - 1]);
    let tags: BTreeSet<_> = starts.map(|&start| file[start]).collect();
    assert_eq!(tags, (1..=31).collect());
    let expected = support::read_json(&support::root().join("tests/fixtures/version-1.json"));
    assert_extends(&Folder::holding(&file).report(), &expected, "");
}

/// Never rewrite these either.
#[test]
fn the_version_2_fixture_opens_for_ever() {
    let folder = support::root().join("tests/fixtures");
    let file = std::fs::read(folder.join("version-2.rec")).unwrap();
    let header = Header::parse(&file).unwrap();
    let layout = header.layout.unwrap();
    let mut windows: Vec<(u64, Vec<u8>)> = Vec::new();
    for number in (0..layout.kept.into()).chain(layout.oldest(header.newest)..=header.newest) {
        let bytes = &file[layout.place(number).start as usize..];
        let slot = SlotHeader::parse(bytes).unwrap();
        let key = match slot.content {
            Content::Events => 2 * number,
            Content::Summary { resumes, .. } if resumes >= layout.oldest(header.newest) => {
                2 * resumes + 1
            }
            Content::Summary { .. } => continue,
        };
        let records = &bytes[SlotHeader::SIZE..][..slot.length as usize];
        match windows.iter_mut().find(|(known, _)| *known == key) {
            Some((_, parts)) => parts.extend(records),
            None => windows.push((key, records.into())),
        }
    }
    let mut tags = BTreeSet::new();
    for (_, window) in &windows {
        let mut decoder = WindowDecoder::new(Codec::starting_at(0));
        while let Some(&tag) = window.get(decoder.position())
            && decoder.decode(window).is_some()
        {
            tags.insert(tag);
        }
    }
    let others = [28, 29, 60, 61, 62, 65, 66, 251];
    assert_eq!(tags, (5..=26).chain(31..=42).chain(others).collect());
    let expected = support::read_json(&folder.join("version-2.json"));
    assert_extends(&Folder::holding(&file).report(), &expected, "");
}

#[test]
fn a_file_cut_at_any_byte_yields_all_that_it_holds() {
    for (file, first_record) in both_versions() {
        let (folder, records) = (Folder::new(), records(&file));
        let header_size = first_record.min(header::SIZE);
        let names: Vec<_> = (header_size..file.len())
            .map(|length| length.to_string())
            .collect();
        for name in &names {
            folder.write(name, &file[..name.parse().unwrap()]);
        }
        for names in names.chunks(200) {
            let mut call = vec!["report", "-f", "json"];
            call.extend(names.iter().map(String::as_str));
            let expected = names.iter().map(|name| {
                let whole = records
                    .iter()
                    .filter(|(end, _)| *end <= name.parse().unwrap());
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
        for length in (0..header_size).step_by(7) {
            folder.write("run.rec", &file[..length]);
            let cause = if length == 0 { "empty" } else { "cut off" };
            folder.refuses(&["report", "run.rec"], cause);
        }
    }
}

#[test]
fn a_zeroed_end_is_not_taken_for_a_kill() {
    let killed = Folder::new();
    support::run(killed.recorded(REPLAY, "die", "run.rec").arg("9"));
    let killed = killed.read("run.rec");
    assert_eq!(ending(&killed), "died");
    for file in [fixture(), forged(), killed] {
        let ends: Vec<_> = records(&file).iter().map(|(end, _)| *end).collect();
        for kept in [1, ends.len() / 2, ends.len() - 9] {
            let mut zeroed = file.clone();
            zeroed[ends[kept]..].fill(0);
            assert_eq!(ending(&zeroed), "cut_off");
            // The zeros may begin inside a record too.
            zeroed[ends[kept] - 2..].fill(0);
            let finished = Folder::holding(&zeroed).accmon(&[
                "check",
                "run.rec",
                "--max-evictions",
                "1,000,000",
            ]);
            assert_eq!(finished.status.code(), Some(2));
        }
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
    let folder = Folder::new();
    for (file, first_record) in both_versions() {
        // In version 1, damage to the closing records can look like a file that was cut off.
        let end = file.len() - if file[8] == 1 { 9 } else { 0 };
        for at in (first_record..end).step_by(usize::from(file[8])) {
            let mut damaged = file.clone();
            damaged[at] = match at % 3 == 0 && file[at] != 0 {
                true => 0,
                false => file[at] ^ 1 << (at % 8),
            };
            folder.write("run.rec", &damaged);
            folder.refuses(&["report", "run.rec"], "damaged");
        }
    }
}

#[test]
fn a_torn_record_is_left_out() {
    let mut file = Forge::new().bytes;
    file.extend([0, 5, 1, 200]);
    file.resize(1024, 0);
    assert_eq!(ending(&file), "died");

    let header = Header::default();
    let mut file = header.to_bytes()[..header::VERSION_1_SIZE].to_vec();
    let mut record = [0; MAX_RECORD];
    let name = &"x".repeat(1000);
    let length = Codec::starting_at(0).encode(0, Event::Mark { name }, &mut record);
    file.extend(&record[..length]);
    file.extend([0, 5, 1, 200]);
    file.resize(65_536, 0);
    assert_eq!(ending(&file), "died");
    file[65_000] = 1;
    Folder::holding(&file).refuses(&["report", "run.rec"], "damaged");
}

#[test]
fn impossible_ids_and_counts_are_damage() {
    let cases: [fn(&mut Forge, HolderId); 8] = [
        |forge, _| forge.alloc(HolderId(u32::MAX), 1),
        |forge, _| forge.put(Event::Clear { pool: PoolId::NONE }),
        |forge, holder| forge.free(holder, 1),
        |forge, holder| (0..2).for_each(|_| forge.alloc(holder, 1 << 62)),
        |forge, holder| forge.put(Event::IdleHolder { holder }),
        |forge, _| forge.put(Event::GapEnd {}),
        |forge, _| {
            let (id, text) = (TextId(u32::MAX), "");
            forge.put(Event::Text { id, text })
        },
        |forge, _| {
            let (id, name) = (PoolId(100_000), TextId::NONE);
            forge.put(Event::Pool { id, name })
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
    let (mut random, mut accepted) = (Random(1), HashSet::new());
    for round in 0..400 {
        let mut mutated = file[..file.len() - 12].to_vec();
        let at = header::VERSION_1_SIZE + random.below(mutated.len() - header::VERSION_1_SIZE);
        match random.below(2) {
            0 => mutated[at] = random.below(66) as u8,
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
        let status = finished.status.code();
        assert!(
            matches!(status, Some(0 | 2)),
            "round {round}: {}",
            finished.stderr
        );
        accepted.extend((status == Some(0)).then_some(round));
    }
    assert!(accepted.len() > 50, "only {accepted:?} got past the reader");
}
