//! The names in one executable or library on disk.

use std::borrow::Cow;
use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::fs::{self, File};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use accmon::internal::model::stack_text::file_stamp;
use addr2line::Loader;
use object::elf::{STT_FUNC, STT_NOTYPE, STT_OBJECT};
use object::read::elf::Sym;
use object::{Object, ObjectSection, ObjectSymbol, ObjectSymbolTable, SectionKind, SymbolIndex};

use super::Found;
use super::frame::{Author, Language};
use super::haskell::{self, HaskellName};
use super::procedures::Procedures;

const SYSTEM_LIBRARIES: [&str; 10] = [
    "libcuda.so",
    "libcudart",
    "libcupti",
    "libc.so",
    "libc-",
    "ld-linux",
    "libpthread",
    "libstdc++",
    "libc++",
    "libHSrts",
];
/// Functions that are linked into a program, and only pass a request on or start it.
const PLUMBING: [&str; 16] = [
    "libcudart_static_",
    "cudart::",
    "cudaMalloc",
    "cuMem",
    "operator new",
    "stgMallocBytes",
    "stgCallocBytes",
    "stgReallocBytes",
    "xmalloc",
    "_start",
    "std::",
    "__gnu_cxx::",
    "alloc::",
    "core::",
    "__rust",
    "__rdl_",
];

/// Code of libtorch's headers and of inline-c, which a binding brings into a program.
const BINDINGS: [&str; 4] = ["at::", "c10::", "torch::", "inline_c_"];

struct Symbol {
    start: u64,
    size: u64,
    /// Few names are ever needed, so they stay in the file.
    index: u32,
    is_dynamic: bool,
}

pub struct ImageFile {
    object: object::File<'static>,
    /// By address.
    symbols: Vec<Symbol>,
    lines: Option<Loader>,
    /// The file that has the debugging information, if that is another.
    apart: Option<object::File<'static>>,
    procedures: OnceCell<Option<RefCell<Procedures>>>,
    author: Author,
    built: Option<SystemTime>,
    projects: Vec<String>,
    modules: OnceCell<HashMap<String, Author>>,
    sources: RefCell<HashMap<String, Option<String>>>,
}

/// Stays mapped, since names are borrowed from it.
fn map(path: &Path) -> Option<object::File<'static>> {
    // A recording could name a pipe, which would never open.
    let file = path.is_file().then(|| File::open(path).ok())??;
    // SAFETY: linkers replace a file, and do not change it in place.
    let bytes = unsafe { memmap2::Mmap::map(&file) }.ok()?;
    object::File::parse(&**Box::leak(Box::new(bytes))).ok()
}

/// Read as ELF, since the interface for all formats is several times slower. GHC marks its code as
/// data, because info tables lie in it, so only the place tells.
fn symbols_in<'a>(
    file: &'a object::File,
    is_dynamic: bool,
    code: &'a [Range<u64>],
) -> impl Iterator<Item = Symbol> + 'a {
    let entries = match (file, is_dynamic) {
        (object::File::Elf64(elf), true) => elf.elf_dynamic_symbol_table().symbols(),
        (object::File::Elf64(elf), false) => elf.elf_symbol_table().symbols(),
        _ => &[],
    };
    let order = file.endianness();
    (entries.iter().zip(0..)).filter_map(move |(entry, index)| {
        let (start, size) = (entry.st_value(order), entry.st_size(order));
        let is_code = matches!(entry.st_type(), STT_FUNC | STT_OBJECT | STT_NOTYPE)
            && !entry.is_undefined(order)
            && code.iter().any(|it| it.contains(&start));
        (is_code && size > 0).then_some(Symbol {
            start,
            size,
            index,
            is_dynamic,
        })
    })
}

pub fn author_of_image(path: &str, is_program: bool) -> Author {
    let name = path.rsplit('/').next().unwrap_or(path);
    if is_program {
        Author::User
    } else if name.starts_with("libaccmon.so") {
        Author::Monitor
    } else if SYSTEM_LIBRARIES.iter().any(|it| name.starts_with(it)) {
        Author::System
    } else {
        Author::Library
    }
}

impl ImageFile {
    /// `None` unless the file is the very one that ran.
    pub fn open(name: &str, identity: &str, is_program: bool) -> Option<Self> {
        let path = Path::new(name);
        let (object, metadata) = (map(path)?, path.metadata().ok()?);
        let build_id = object.build_id().ok().flatten().unwrap_or_default();
        let build_id: String = build_id.iter().map(|byte| format!("{byte:02x}")).collect();
        if identity != build_id && identity != file_stamp(&metadata) {
            return None;
        }
        let author = author_of_image(name, is_program);
        let apart = debug_file(path, &object, &build_id);
        let (full_path, full) = (apart.as_ref()).map_or((path, &object), |(at, it)| (at, it));
        let code: Vec<_> = (object.sections())
            .filter(|section| section.kind() == SectionKind::Text)
            .map(|section| section.address()..section.address() + section.size())
            .collect();
        let all = symbols_in(full, false, &code).chain(symbols_in(&object, true, &code));
        let mut symbols = Vec::with_capacity(all.size_hint().1.unwrap_or(0));
        symbols.extend(all);
        symbols.sort_unstable_by_key(|symbol| symbol.start);
        // The C library's lines take longer to unpack than a short program runs, and help nobody.
        let has_lines = author != Author::System && full.section_by_name(".debug_line").is_some();
        Some(Self {
            lines: has_lines.then(|| Loader::new(full_path).ok()).flatten(),
            apart: apart.map(|(_, file)| file),
            procedures: OnceCell::new(),
            object,
            symbols,
            author,
            built: metadata.modified().ok(),
            projects: packages_around(path),
            modules: OnceCell::new(),
            sources: RefCell::default(),
        })
    }

    fn name_of(&self, symbol: &Symbol) -> Cow<'static, str> {
        let table = match symbol.is_dynamic {
            true => self.object.dynamic_symbol_table(),
            false => self.apart.as_ref().unwrap_or(&self.object).symbol_table(),
        };
        let entry = table.and_then(|it| it.symbol_by_index(SymbolIndex(symbol.index as _)).ok());
        String::from_utf8_lossy(
            entry
                .and_then(|it| it.name_bytes().ok())
                .unwrap_or_default(),
        )
    }

    /// The symbol that covers `offset`. The nearest one is often another function's.
    fn symbol_at(&self, offset: u64) -> Option<(usize, Cow<'static, str>)> {
        let after = self.symbols.partition_point(|it| it.start <= offset);
        let start = self.symbols[after.checked_sub(1)?].start;
        let aliases = (self.symbols[..after].iter().rev()).take_while(|it| it.start == start);
        let names = (aliases.filter(|it| offset - start < it.size)).map(|it| self.name_of(it));
        // `strdup`, and not `__strdup`.
        Some((after - 1, names.min_by_key(|name| name.len())?))
    }

    /// A cost centre does not say which package its module is in, but the module's symbols do.
    pub fn author_of_module(&self, module: &str) -> Option<Author> {
        let list = || {
            let names = (self.symbols.iter())
                .filter_map(|symbol| HaskellName::decode(&self.name_of(symbol)));
            (names.map(|name| (name.module.clone(), name.author(&self.projects)))).collect()
        };
        self.modules.get_or_init(list).get(module).copied()
    }

    /// The frames at an address: several where calls were inlined, none for GHC's own.
    pub fn frames_at(&self, offset: u64, language: Language) -> Vec<Found> {
        match language {
            Language::C => self.native_frames(offset),
            Language::Haskell => self.haskell_frame(offset).into_iter().collect(),
        }
    }

    fn native_frames(&self, offset: u64) -> Vec<Found> {
        let mut found = Vec::new();
        if let Some(Ok(mut frames)) = self.lines.as_ref().map(|it| it.find_frames(offset)) {
            while let Ok(Some(frame)) = frames.next() {
                let function = frame.function.as_ref().and_then(|it| it.demangle().ok());
                let (file, line) = frame.location.map_or((None, None), |at| (at.file, at.line));
                found.push((function.map(String::from), file.map(String::from), line));
            }
        }
        if found.is_empty() {
            found.push((None, None, None));
        }
        if let (Some((function @ None, ..)), Some((_, name))) =
            (found.last_mut(), self.symbol_at(offset))
        {
            *function = Some(addr2line::demangle_auto(name, None).into());
        }
        let frame = |(function, file, line): (Option<String>, Option<String>, _)| Found {
            author: self.author_of_native(function.as_deref(), file.as_deref()),
            function,
            file,
            line,
        };
        found.into_iter().map(frame).collect()
    }

    fn author_of_native(&self, function: Option<&str>, file: Option<&str>) -> Author {
        let function = without_result_type(function.unwrap_or_default()).trim_start_matches('<');
        let is_header = file.is_some_and(|file| file.starts_with("/usr/include/"));
        if self.author == Author::Monitor
            || function.starts_with("accmon_")
            || function.contains("accmon::")
        {
            Author::Monitor
        } else if is_header || PLUMBING.iter().any(|it| function.starts_with(it)) {
            Author::System
        } else if self.author == Author::User && BINDINGS.iter().any(|it| function.starts_with(it))
        {
            Author::Library
        } else {
            self.author
        }
    }

    fn haskell_frame(&self, offset: u64) -> Option<Found> {
        let symbol = self.symbol_at(offset);
        if self.author == Author::System
            || (symbol.as_ref()).is_some_and(|(_, name)| name.starts_with("stg_"))
        {
            return None;
        }
        let name = symbol.and_then(|(index, name)| {
            let name = HaskellName::decode(&name)?;
            Some(self.exported_name(index, &name).unwrap_or(name))
        });
        let (file, line) = self.line_of_call(offset).unzip();
        let (kin, function) = match name {
            Some(name) => (
                Some(name.clone()),
                name.is_from_source().then(|| name.qualified()),
            ),
            None => (file.and_then(|_| self.unexported(offset)))
                .map_or((None, None), |(kin, it)| (Some(kin), it)),
        };
        let declared = file
            .zip(line)
            .and_then(|(it, line)| self.declared(it, line));
        Some(Found {
            function: declared.or(function),
            file: file.map(String::from),
            line,
            author: kin.map_or(Author::Library, |kin| kin.author(&self.projects)),
        })
    }

    /// For code with no symbol: another name in its module, and perhaps its own.
    fn unexported(&self, offset: u64) -> Option<(HaskellName, Option<String>)> {
        let read = || Procedures::of(self.apart.as_ref().unwrap_or(&self.object));
        let procedures = self.procedures.get_or_init(|| read().map(RefCell::new));
        let (module, function) = procedures.as_ref()?.borrow_mut().at(offset)?;
        let first = self.symbols.partition_point(|it| it.start < module.start);
        let kin = (self.symbols[first..]
            .iter()
            .take_while(|it| it.start < module.end))
        .find_map(|it| HaskellName::decode(&self.name_of(it)))?;
        let function = function.map(|name| format!("{}.{name}", kin.module));
        Some((kin, function))
    }

    /// A frame's own address is where the code goes on, which is often in the next statement.
    fn line_of_call(&self, offset: u64) -> Option<(&str, u32)> {
        let place = |offset| {
            let place = self.lines.as_ref()?.find_location(offset).ok()??;
            place.file.zip(place.line)
        };
        let own = place(offset)?;
        self.call_returning_to(offset).and_then(place).or(Some(own))
    }

    /// Where the code first mentions `offset`, which it does to push it as a return address.
    fn call_returning_to(&self, offset: u64) -> Option<u64> {
        const REACH: u64 = 16 << 10;
        let text = self.object.section_by_name(".text")?;
        let start = offset.saturating_sub(REACH).max(text.address());
        let end = (offset + REACH).min(text.address() + text.size());
        let code = text.data_range(start, end.checked_sub(start)?).ok()??;
        let mentions = |&at: &u64| match code[(at - start) as usize..] {
            // movq $address, n(%rbp)
            [0x48, 0xc7, 0x45, _, a, b, c, d, ..]
            | [0x48, 0xc7, 0x85, _, _, _, _, a, b, c, d, ..] => {
                u64::from(u32::from_le_bytes([a, b, c, d])) == offset
            }
            // leaq distance(%rip), register
            [0x48 | 0x4c, 0x8d, operands, a, b, c, d, ..] if operands & 0xc7 == 5 => {
                (at + 7).wrapping_add_signed(i32::from_le_bytes([a, b, c, d]).into()) == offset
            }
            _ => false,
        };
        (start..end).find(mentions)
    }

    /// GHC gives an IO action `f` a body such as `f1`, and makes `f` a jump to it. Going by the
    /// name alone would take a user's `step2` for part of `step`.
    fn exported_name(&self, body: usize, name: &HaskellName) -> Option<HaskellName> {
        let mut following = self.symbols[body + 1..].iter().take(4);
        let jump = following.find(|it| self.jump_target(it) == Some(self.symbols[body].start))?;
        HaskellName::decode(&self.name_of(jump)).filter(|it| it.is_variant_of(name))
    }

    fn jump_target(&self, symbol: &Symbol) -> Option<u64> {
        let text = self.object.section_by_name(".text")?;
        let distance = match *text.data_range(symbol.start, symbol.size).ok()?? {
            [0xeb, short] => i64::from(short as i8),
            [0xe9, a, b, c, d] => i32::from_le_bytes([a, b, c, d]).into(),
            _ => return None,
        };
        (symbol.start + symbol.size).checked_add_signed(distance)
    }

    /// From the source, unless that has changed since the build.
    fn declared(&self, file: &str, line: u32) -> Option<String> {
        let read = || {
            let metadata = fs::metadata(file).ok().filter(fs::Metadata::is_file)?;
            let is_current = file.ends_with(".hs") && metadata.modified().ok()? <= self.built?;
            is_current.then(|| fs::read_to_string(file).ok())?
        };
        let mut sources = self.sources.borrow_mut();
        let source = sources.entry(file.into()).or_insert_with(read);
        haskell::declaration_at(source.as_ref()?, line)
    }
}

/// A C++ template's name begins with the type of its result.
fn without_result_type(function: &str) -> &str {
    let (mut depth, mut start) = (0, 0);
    for (at, letter) in function.char_indices() {
        match letter {
            '<' => depth += 1,
            '>' => depth -= 1,
            '(' if depth == 0 => break,
            ' ' if depth == 0 && !function[..at].ends_with("operator") => start = at + 1,
            _ => {}
        }
    }
    &function[start..]
}

/// Debugging information that is kept apart: a distribution's, or `objcopy`'s beside the file.
fn debug_file(
    path: &Path,
    object: &object::File,
    build_id: &str,
) -> Option<(PathBuf, object::File<'static>)> {
    let (folder, name) = build_id.split_at_checked(2)?;
    let installed = PathBuf::from(format!("/usr/lib/debug/.build-id/{folder}/{name}.debug"));
    let link = object.gnu_debuglink().ok().flatten();
    let beside = link.and_then(|(name, _)| Some(path.with_file_name(str::from_utf8(name).ok()?)));
    ([installed].into_iter().chain(beside))
        .filter_map(|path| map(&path).map(|file| (path, file)))
        .find(|(_, file)| file.build_id() == object.build_id())
}

/// The packages of the project that a file was built in.
fn packages_around(path: &Path) -> Vec<String> {
    let is_build_folder =
        |folder: &&Path| folder.ends_with("dist-newstyle") || folder.ends_with(".stack-work");
    let project = path
        .ancestors()
        .find(is_build_folder)
        .and_then(Path::parent);
    let entries = project.into_iter().flat_map(fs::read_dir).flatten();
    (entries.flatten())
        .filter_map(|it| Some(it.file_name().to_str()?.strip_suffix(".cabal")?.to_owned()))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_templates_result_is_not_its_name() {
        for (result, name) in [
            ("void ", "std::vector<a, b>::grow<char const&>(char const&)"),
            ("std::map<a, b> ", "shop::index<unsigned int>(long, int)"),
            ("", "operator new(unsigned long)"),
            ("", "<alloc::string::String as Clone>::clone"),
        ] {
            assert_eq!(without_result_type(&format!("{result}{name}")), name);
        }
    }
}
