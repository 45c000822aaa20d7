//! The records of a file as they are stored, for tests that look at single events.

use accmon::internal::model::Event;
use accmon::internal::views::recording::codec::Codec;
use accmon::internal::views::recording::decoder::WindowDecoder;
use accmon::internal::views::recording::header::{self, Header};
use accmon::internal::views::recording::layout::{Content, SlotHeader};

/// Each event that a version 1 file or a file with no gap holds, with the offset of its end.
pub fn records(file: &[u8]) -> Vec<(usize, Event<'_>)> {
    let header = Header::parse(file).unwrap();
    let windows: Vec<_> = match header.layout {
        None => vec![(header::VERSION_1_SIZE, file.len(), header.start)],
        Some(layout) => (0..=header.newest)
            .filter_map(|number| {
                let start = layout.place(number).start as usize;
                let slot = SlotHeader::parse(&file[start..]).unwrap();
                assert_eq!(slot.number, number);
                let end = file.len().min(layout.place(number).end as usize);
                let end = slot
                    .crc
                    .map_or(end, |_| start + SlotHeader::SIZE + slot.length as usize);
                (slot.content == Content::Events).then_some((
                    start + SlotHeader::SIZE,
                    end,
                    slot.time,
                ))
            })
            .collect(),
    };
    let mut records = Vec::new();
    for (start, end, time) in windows {
        let mut decoder = WindowDecoder::new(Codec::starting_at(time));
        while let Some(event) = decoder.decode(&file[start..end]) {
            records.push((start + decoder.position(), event));
        }
    }
    records
}
