//! The part of pprof's protocol buffer that a heap profile needs.

use std::collections::HashMap;
use std::io::Write;

use accmon::internal::model::text::Printable;
use anyhow::Result;
use flate2::Compression;
use flate2::write::GzEncoder;
use prost::Message;

use super::StackProfile;
use crate::analysis::replay::Amount;

#[derive(Message)]
struct PprofProfile {
    #[prost(message, repeated, tag = "1")]
    sample_types: Vec<TextPair>,
    #[prost(message, repeated, tag = "2")]
    samples: Vec<PprofSample>,
    #[prost(message, repeated, tag = "3")]
    mappings: Vec<PprofMapping>,
    #[prost(message, repeated, tag = "4")]
    locations: Vec<PprofLocation>,
    #[prost(message, repeated, tag = "5")]
    functions: Vec<PprofFunction>,
    #[prost(string, repeated, tag = "6")]
    texts: Vec<String>,
    #[prost(uint64, repeated, tag = "13")]
    comments: Vec<u64>,
}

/// A value's name and unit, or a label's key and value.
#[derive(Message)]
struct TextPair {
    #[prost(uint64, tag = "1")]
    first: u64,
    #[prost(uint64, tag = "2")]
    second: u64,
}

#[derive(Message)]
struct PprofSample {
    /// Innermost first.
    #[prost(uint64, repeated, tag = "1")]
    locations: Vec<u64>,
    #[prost(int64, repeated, tag = "2")]
    values: Vec<i64>,
    #[prost(message, repeated, tag = "3")]
    labels: Vec<TextPair>,
}

/// There is one, only to say that pprof need not look for names.
#[derive(Message)]
struct PprofMapping {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(bool, tag = "7")]
    has_functions: bool,
}

#[derive(Message)]
struct PprofLocation {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    mapping: u64,
    #[prost(message, optional, tag = "4")]
    line: Option<PprofLine>,
}

#[derive(Message)]
struct PprofLine {
    #[prost(uint64, tag = "1")]
    function: u64,
    #[prost(uint32, tag = "2")]
    line: u32,
}

#[derive(Message)]
struct PprofFunction {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    name: u64,
    #[prost(uint64, tag = "4")]
    file: u64,
}

const MAPPING: u64 = 1;

/// Gives each text, function and location one number.
#[derive(Default)]
struct Numbering {
    profile: PprofProfile,
    texts: HashMap<String, u64>,
    functions: HashMap<(u64, u64), u64>,
    locations: HashMap<(u64, u32), u64>,
}

impl Numbering {
    /// pprof prints these to a terminal as they are.
    fn text(&mut self, text: &str) -> u64 {
        self.texts.get(text).copied().unwrap_or_else(|| {
            let number = self.profile.texts.len() as u64;
            self.profile.texts.push(Printable(text).to_string());
            self.texts.insert(text.into(), number);
            number
        })
    }

    fn pair(&mut self, first: &str, second: &str) -> TextPair {
        let (first, second) = (self.text(first), self.text(second));
        TextPair { first, second }
    }

    fn location(&mut self, function: &str, file: &str, line: u32) -> u64 {
        let (name, file, profile) = (self.text(function), self.text(file), &mut self.profile);
        let function = *self.functions.entry((name, file)).or_insert_with(|| {
            let id = profile.functions.len() as u64 + 1;
            profile.functions.push(PprofFunction { id, name, file });
            id
        });
        *self.locations.entry((function, line)).or_insert_with(|| {
            let id = profile.locations.len() as u64 + 1;
            let (mapping, line) = (MAPPING, Some(PprofLine { function, line }));
            profile.locations.push(PprofLocation { id, mapping, line });
            id
        })
    }
}

pub fn write(profile: &StackProfile, out: &mut dyn Write) -> Result<()> {
    let mut numbering = Numbering::default();
    numbering.text("");
    let sample_types = [("inuse_objects", "count"), ("inuse_space", "bytes")];
    let sample_types = sample_types.map(|(name, unit)| numbering.pair(name, unit));
    let comments = profile
        .comments
        .iter()
        .map(|it| numbering.text(it))
        .collect();
    let mut samples = Vec::new();
    for (branch, amount) in (profile.branches.iter()).filter(|it| *it.1 != Amount::default()) {
        let roots = branch.roots().map(|root| numbering.location(&root, "", 0));
        let mut locations: Vec<_> = roots.collect();
        for place in &branch.places {
            locations.push(numbering.location(place.function, place.file, place.line));
        }
        locations.reverse();
        let mut labels = vec![numbering.pair("pool", branch.pool)];
        labels.extend(branch.label.map(|label| numbering.pair("label", label)));
        samples.push(PprofSample {
            locations,
            values: vec![amount.blocks, amount.bytes],
            labels,
        });
    }
    let message = PprofProfile {
        sample_types: sample_types.into(),
        samples,
        mappings: vec![PprofMapping {
            id: MAPPING,
            has_functions: true,
        }],
        comments,
        ..numbering.profile
    };
    let mut zipped = GzEncoder::new(out, Compression::default());
    zipped.write_all(&message.encode_to_vec())?;
    Ok(zipped.try_finish()?)
}
