//! The names that GHC's debugging information gives to code that has no symbol.
//!
//! A procedure's own range covers only its first block, so the usual look-up misses the others.

use std::borrow::Cow;
use std::ops::Range;

use gimli::{Dwarf, EndianSlice, NativeEndian, Unit};
use object::{Object, ObjectSection};

type Section = EndianSlice<'static, NativeEndian>;
/// Blocks of code, each with its function's name.
type NamedBlocks = Vec<(Range<u64>, &'static str)>;

struct Module {
    code: Range<u64>,
    unit: Unit<Section>,
    blocks: Option<NamedBlocks>,
}

pub struct Procedures {
    dwarf: Dwarf<Section>,
    modules: Vec<Module>,
}

impl Procedures {
    pub fn of(file: &object::File<'static>) -> Option<Self> {
        let load = |section: gimli::SectionId| {
            let data = (file
                .section_by_name(section.name())
                .map(|it| it.uncompressed_data()))
            .transpose()?;
            let bytes: &[u8] = match data.unwrap_or_default() {
                Cow::Borrowed(bytes) => bytes,
                Cow::Owned(bytes) => bytes.leak(),
            };
            Ok::<_, object::Error>(EndianSlice::new(bytes, NativeEndian))
        };
        let dwarf = Dwarf::load(load).ok()?;
        let (mut headers, mut modules) = (dwarf.units(), Vec::new());
        while let Some(header) = headers.next().ok()? {
            let unit = dwarf.unit(header).ok()?;
            if let Some(code) = dwarf.unit_ranges(&unit).ok()?.next().ok()? {
                let (code, blocks) = (code.begin..code.end, None);
                modules.push(Module { code, unit, blocks });
            }
        }
        Some(Self { dwarf, modules })
    }

    /// The code of the module that holds `address`, and the function's name without its module.
    pub fn at(&mut self, address: u64) -> Option<(Range<u64>, Option<&'static str>)> {
        let module = (self.modules.iter_mut()).find(|it| it.code.contains(&address))?;
        let read = || read_blocks(&self.dwarf, &module.unit).unwrap_or_default();
        let blocks = module.blocks.get_or_insert_with(read);
        let block = blocks.iter().find(|(code, _)| code.contains(&address));
        Some((module.code.clone(), block.map(|&(_, name)| name)))
    }
}

/// `f`, of `f.go`. Code with no place in the source is named after a label, such as `c5dv`.
fn top_level_name(name: &str) -> Option<&str> {
    let is_label = matches!(name.as_bytes(), [b'c' | b'_', rest @ ..] if rest.iter().take(2).any(u8::is_ascii_digit));
    let outermost = name.split('.').next().filter(|it| !it.is_empty());
    outermost.filter(|_| !is_label && !name.ends_with("_info"))
}

fn read_blocks(dwarf: &Dwarf<Section>, unit: &Unit<Section>) -> Option<NamedBlocks> {
    let (mut entries, mut blocks, mut function) = (unit.entries(), Vec::new(), None);
    while let Some(entry) = entries.next_dfs().ok()? {
        if entry.tag() == gimli::DW_TAG_subprogram {
            let name = dwarf.attr_string(unit, entry.attr_value(gimli::DW_AT_name)?);
            function = top_level_name(name.ok()?.to_string().ok()?);
        }
        let code = dwarf.die_ranges(unit, entry).ok()?.next().ok()?;
        blocks.extend(code.map(|code| code.begin..code.end).zip(function));
    }
    Some(blocks)
}
