//! Who holds what, by stack: as a pprof profile, or as the folded stacks that flame graphs take.

mod message;

use std::collections::BTreeMap;
use std::io::Write;

use accmon::internal::model::text::Printable;
use accmon::internal::model::{HolderId, TextId};
use anyhow::Result;

use crate::analysis::replay::Amount;
use crate::read::Names;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct ProfilePlace<'a> {
    function: &'a str,
    file: &'a str,
    line: u32,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Branch<'a> {
    pool: &'a str,
    is_estimated: bool,
    label: Option<&'a str>,
    /// Outermost first.
    places: Vec<ProfilePlace<'a>>,
}

impl Branch<'_> {
    /// The frames that stand above the stack: the pool, and the label if there is one.
    fn roots(&self) -> impl Iterator<Item = String> {
        let mark = if self.is_estimated { " (estimate)" } else { "" };
        std::iter::once(format!("{}{mark}", self.pool)).chain(self.label.map(String::from))
    }
}

#[derive(Default)]
pub struct StackProfile<'a> {
    branches: BTreeMap<Branch<'a>, Amount>,
    /// What a reader should know, such as which moment this is.
    pub comments: Vec<String>,
}

impl<'a> StackProfile<'a> {
    pub fn add(&mut self, names: &'a Names, id: HolderId, is_estimated: bool, amount: Amount) {
        let holder = names.holder(id);
        let frames = names
            .stack(id)
            .frames
            .iter()
            .rev()
            .map(|frame| ProfilePlace {
                function: frame.name(),
                file: frame.file.unwrap_or_default(),
                line: frame.line.unwrap_or(0),
            });
        let mut places: Vec<_> = frames.collect();
        if let (true, Some(site)) = (places.is_empty(), names.call_site(holder.site)) {
            places.push(ProfilePlace {
                function: if site.function.is_empty() {
                    site.file
                } else {
                    site.function
                },
                file: site.file,
                line: site.line,
            });
        }
        let branch = Branch {
            pool: names.pool(holder.pool),
            is_estimated,
            label: (holder.label != TextId::NONE).then(|| names.text(holder.label)),
            places,
        };
        let sum = self.branches.entry(branch).or_default();
        sum.bytes = sum.bytes.saturating_add(amount.bytes);
        sum.blocks = sum.blocks.saturating_add(amount.blocks);
    }

    pub fn write_pprof(&self, out: &mut dyn Write) -> Result<()> {
        message::write(self, out)
    }

    /// The format has no lines and no negative numbers, so stacks that shrank are left out.
    pub fn write_folded(&self, out: &mut dyn Write) -> Result<()> {
        let mut lines = BTreeMap::<String, i64>::new();
        for (branch, amount) in &self.branches {
            let functions = branch.places.iter().map(|place| place.function.to_owned());
            let plain = |name: String| Printable(&name).to_string().replace(';', ":");
            let frames: Vec<_> = branch.roots().chain(functions).map(plain).collect();
            let bytes = lines.entry(frames.join(";")).or_default();
            *bytes = bytes.saturating_add(amount.bytes);
        }
        for (frames, bytes) in lines.iter().filter(|&(_, &bytes)| bytes > 0) {
            writeln!(out, "{frames} {bytes}")?;
        }
        Ok(())
    }
}
