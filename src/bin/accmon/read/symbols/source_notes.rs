//! What GHC's debugging information has besides lines: its functions and, under `-g3`, source notes.
//!
//! The line table gives a block the first span that covers it, which for inlined code is the place
//! it was inlined into. The notes list every span, the innermost last.

use std::borrow::Cow;
use std::ops::Range;

use gimli::{DwAt, DwTag, Dwarf, EndianSlice, NativeEndian, Unit};
use object::{Object, ObjectSection};

const SOURCE_NOTE: DwTag = DwTag(0x5b00);
const SPAN_FILE: DwAt = DwAt(0x2b00);
const SPAN_START_LINE: DwAt = DwAt(0x2b01);

type Section = EndianSlice<'static, NativeEndian>;

/// One block of code, and the line of its last note in the module's own file.
struct Block {
    code: Range<u64>,
    line: Option<u32>,
    function: Option<&'static str>,
}

#[derive(Clone, Copy)]
pub struct Noted {
    pub line: Option<u32>,
    /// With no module.
    pub function: Option<&'static str>,
    /// Where the module's code starts and ends.
    pub module: (u64, u64),
}

struct Module {
    code: Range<u64>,
    unit: Unit<Section>,
    blocks: Option<Vec<Block>>,
}

pub struct SourceNotes {
    dwarf: Dwarf<Section>,
    modules: Vec<Module>,
}

impl SourceNotes {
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

    /// It gives a line only if `file` is the module's own.
    pub fn at(&mut self, address: u64, file: &str) -> Option<Noted> {
        let module = (self.modules.iter_mut()).find(|it| it.code.contains(&address))?;
        let name = module.unit.name?;
        let read = || read_blocks(&self.dwarf, &module.unit, name).unwrap_or_default();
        let blocks = module.blocks.get_or_insert_with(read);
        let block = blocks.iter().rfind(|it| it.code.contains(&address));
        Some(Noted {
            line: (block.and_then(|it| it.line)).filter(|_| file.as_bytes().ends_with(&name)),
            function: block.and_then(|it| it.function),
            module: (module.code.start, module.code.end),
        })
    }
}

/// `f`, of `f.go`. Code with no place in the source is named after a label, such as `c5dv`.
fn top_level_name(name: &str) -> Option<&str> {
    let is_label = matches!(name.as_bytes(), [b'c' | b'_', rest @ ..] if rest.iter().take(2).any(u8::is_ascii_digit));
    let outermost = name.split('.').next().filter(|it| !it.is_empty());
    outermost.filter(|_| !is_label && !name.ends_with("_info"))
}

fn read_blocks(dwarf: &Dwarf<Section>, unit: &Unit<Section>, file: Section) -> Option<Vec<Block>> {
    let (mut entries, mut blocks) = (unit.entries(), Vec::<Block>::new());
    // The depth of each block that the entry is inside, and its place in the list.
    let mut parents = Vec::<(isize, usize)>::new();
    let mut function = None;
    while let Some(entry) = entries.next_dfs().ok()? {
        parents.retain(|&(depth, _)| depth < entry.depth());
        let parent = parents.last().map(|&(_, place)| place);
        if entry.tag() == gimli::DW_TAG_subprogram {
            let name = dwarf.attr_string(unit, entry.attr_value(gimli::DW_AT_name)?);
            function = top_level_name(name.ok()?.to_string().ok()?);
        } else if entry.tag() == gimli::DW_TAG_lexical_block {
            if let Some(code) = dwarf.die_ranges(unit, entry).ok()?.next().ok()? {
                parents.push((entry.depth(), blocks.len()));
                blocks.push(Block {
                    code: code.begin..code.end,
                    line: parent.and_then(|parent| blocks[parent].line),
                    function,
                });
            }
        } else if let (SOURCE_NOTE, Some(parent)) = (entry.tag(), parent)
            && dwarf.attr_string(unit, entry.attr_value(SPAN_FILE)?).ok()? == file
        {
            let line = entry.attr_value(SPAN_START_LINE)?.udata_value()?;
            blocks[parent].line = line.try_into().ok();
        }
    }
    Some(blocks)
}
