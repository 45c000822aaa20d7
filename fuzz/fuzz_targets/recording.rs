//! Any bytes, through the reader, the analysis and every report.

#![no_main]

// The command is not a library, and some of it goes unused here.
#[allow(dead_code, unused_imports)]
#[path = "../../src/bin/accmon/analysis/mod.rs"]
mod analysis;
#[allow(dead_code, unused_imports)]
#[path = "../../src/bin/accmon/read/mod.rs"]
mod read;
#[allow(dead_code, unused_imports)]
#[path = "../../src/bin/accmon/render/mod.rs"]
mod render;

use std::io::Cursor;

use accmon::internal::views::recording::header::{Header, MAGIC};
use accmon::internal::views::recording::layout::SlotHeader;
use analysis::Analysis;
use read::{Reader, Running};

/// A second header begins a second process's file.
fn files(bytes: &[u8]) -> Vec<&[u8]> {
    let second = (1..bytes.len()).find(|&at| bytes[at..].starts_with(&MAGIC));
    second.map_or(vec![bytes], |at| vec![&bytes[..at], &bytes[at..]])
}

/// Corrects the checksums of a version 2 file's slots, which would stop nearly every mutation.
fn resealed(file: &[u8]) -> Vec<u8> {
    let mut file = file.to_vec();
    let layout = Header::parse(&file).ok().and_then(|header| header.layout);
    let places = layout.into_iter().flat_map(|layout| {
        (0..layout.slots).map(move |index| layout.place(index.into()).start as usize)
    });
    for start in places {
        let Some((slot, rest)) =
            (file.get_mut(start..)).and_then(|it| it.split_at_mut_checked(SlotHeader::SIZE))
        else {
            break;
        };
        if let Some(header) = SlotHeader::parse(slot).filter(|header| header.crc.is_some())
            && let Some(records) = rest.get(..header.length as usize)
        {
            slot.copy_from_slice(&header.sealing(records).to_bytes());
        }
    }
    file
}

fn open(file: &[u8]) -> anyhow::Result<Reader<Cursor<&[u8]>>> {
    Reader::new(Cursor::new(file), Running::Nobody)
}

fn analyse(files: &[Vec<u8>]) -> anyhow::Result<Analysis> {
    let readers = (files.iter()).map(|file| Ok((String::new(), open(file)?)));
    Analysis::of(readers.collect::<anyhow::Result<_>>()?)
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let files: Vec<_> = files(bytes).into_iter().map(resealed).collect();
    let Ok(mut analysis) = analyse(&files) else {
        return;
    };
    let again = |analysis: &Analysis, index: usize| {
        open(&files[index])?.repeat(&analysis.recordings[index].outcome)
    };
    analysis.inspect(again).unwrap();
    let reread = |index| again(&analysis, index);
    let summary = analysis.summary();

    let mut text = Vec::new();
    render::text::write(&mut text, &summary).unwrap();
    let text = String::from_utf8(text).unwrap();
    assert!(!text.contains(|c: char| c.is_control() && c != '\n'));

    let sink = &mut std::io::sink();
    render::json::write(sink, &summary).unwrap();
    let page = render::html::Page::new(&analysis, reread).unwrap();
    page.write(sink).unwrap();
    render::trace::write(sink, &analysis, reread).unwrap();
});
