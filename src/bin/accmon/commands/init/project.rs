//! `cabal.project`: the packages that it lists, and the block that `accmon init` keeps in it.

use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::fields;
use super::package::MONITOR;

pub const FILE: &str = "cabal.project";
pub const WRAPPED: [&str; 3] = [
    "accelerate",
    "accelerate-llvm-native",
    "accelerate-llvm-ptx",
];
const BEGIN: &str = "-- Begin of what `accmon init` adds; `accmon init --undo` removes it.";
const END: &str = "-- End of what `accmon init` adds.";

/// What the block says.
pub struct Stanzas {
    /// Whether the project's file is new, and so must list the package beside it.
    pub lists_own_folder: bool,
    /// `None` if the project has the monitor's package already.
    pub tarball: Option<String>,
    pub ghc_options: String,
    pub tracy_flag: Option<String>,
}

impl Stanzas {
    fn lines(&self) -> Vec<String> {
        let mut lines = vec![BEGIN.to_owned()];
        lines.extend(self.lists_own_folder.then(|| "packages: .".into()));
        lines.extend(
            self.tarball
                .iter()
                .map(|tarball| format!("packages: {tarball}")),
        );
        // The options would not reach a copy that is installed already.
        lines.push("constraints: accelerate source".into());
        for package in WRAPPED {
            lines.extend([
                format!("package {package}"),
                format!("  ghc-options: {}", self.ghc_options),
            ]);
        }
        // The package's Setup.hs tells by these two whether cabal passes options on.
        lines.extend([
            format!("package {MONITOR}"),
            "  ghc-options: -optP-DACCMON_INIT".into(),
            "  flags: +accmon-init".into(),
        ]);
        if let (Some(flags), Some(flag)) = (lines.last_mut(), &self.tracy_flag) {
            *flags += &format!(" +{flag}");
        }
        lines.push(END.into());
        lines
    }
}

/// From the start of its first line to the end of its last, without the line ending.
fn block(text: &str) -> Result<Option<Range<usize>>> {
    let find = |mark| fields::lines(text).find(|(_, line)| line.trim_end() == mark);
    match (find(BEGIN), find(END)) {
        (None, None) => Ok(None),
        (Some((start, _)), Some((last, _))) if start < last => Ok(Some(start..last + END.len())),
        _ => bail!(
            "{FILE} has lost one of these lines; remove the rest of the block by hand:\n{BEGIN}\n{END}"
        ),
    }
}

/// The Tracy flag that an earlier run chose.
pub fn tracy_flag(text: &str) -> Result<Option<String>> {
    let ours = block(text)?.map_or("", |block| &text[block]);
    let flag = (ours.split_whitespace()).find(|word| word.starts_with("+tracy-"));
    Ok(flag.map(|flag| flag[1..].into()))
}

pub fn with_block(text: &str, stanzas: &Stanzas) -> Result<String> {
    let newline = fields::newline(text);
    let lines = stanzas.lines().join(newline);
    Ok(match block(text)? {
        Some(old) => [&text[..old.start], &lines, &text[old.end..]].concat(),
        None if text.is_empty() => lines + newline,
        None if text.ends_with('\n') => [text, newline, &lines, newline].concat(),
        // It ends as the user's file did, which is how `without_block` can tell.
        None => [text, newline, &lines].concat(),
    })
}

pub fn without_block(text: &str) -> Result<String> {
    let Some(block) = block(text)? else {
        return Ok(text.into());
    };
    let newline = fields::newline(text);
    let (before, after) = (&text[..block.start], &text[block.end..]);
    let shorter = before.strip_suffix(newline).unwrap_or(before);
    Ok(match after.split_once('\n') {
        None => shorter.into(),
        Some((_, after)) if shorter.ends_with('\n') => [shorter, after].concat(),
        Some((_, after)) => [before, after].concat(),
    })
}

/// GHC runs only one preprocessor.
pub fn expect_no_preprocessor(text: &str) -> Result<()> {
    for options in fields::named(text, "ghc-options") {
        let package = options
            .section
            .split_whitespace()
            .nth(1)
            .unwrap_or_default();
        ensure!(
            !(options.value.contains("-pgmF") && (package == "*" || WRAPPED.contains(&package))),
            "`{}` has a preprocessor already (-pgmF), and GHC runs only one",
            options.section
        );
    }
    Ok(())
}

fn locations(text: &str) -> Vec<String> {
    let lists = ["packages", "optional-packages"].map(|name| fields::named(text, name));
    let mut locations = Vec::new();
    for list in lists.iter().flatten() {
        let (mut is_quoted, mut in_braces) = (false, false);
        let entries = list.value.split(|next: char| {
            is_quoted ^= next == '"';
            in_braces = next == '{' || in_braces && next != '}';
            !is_quoted && (next.is_whitespace() || next == ',' && !in_braces)
        });
        let entries = entries
            .map(|entry| entry.trim_matches('"'))
            .filter(|entry| !entry.is_empty());
        locations.extend(entries.flat_map(alternatives));
    }
    locations
}

/// `a/{b,c}` is `a/b` and `a/c`.
fn alternatives(pattern: &str) -> Vec<String> {
    let parts =
        (pattern.split_once('{')).and_then(|(before, rest)| Some((before, rest.split_once('}')?)));
    match parts {
        Some((before, (choices, after))) => (choices.split(','))
            .flat_map(|choice| alternatives(&[before, choice, after].concat()))
            .collect(),
        None => vec![pattern.into()],
    }
}

pub fn lists_packages(text: &str) -> bool {
    !locations(text).is_empty()
}

/// The `.cabal` files of the project's local packages.
pub fn package_files(root: &Path, text: &str) -> Result<Vec<PathBuf>> {
    let root = glob::Pattern::escape(root.to_str().context("the project's path is not UTF-8")?);
    let listed = if lists_packages(text) {
        locations(text)
    } else {
        vec![".".into()]
    };
    let mut files = Vec::new();
    for location in listed {
        // In cabal's patterns only `*` is special.
        let pieces: Vec<_> = location.split('*').map(glob::Pattern::escape).collect();
        let mut pattern = Path::new(&root).join(pieces.join("*"));
        if !location.ends_with(".cabal") {
            pattern.push("*.cabal");
        }
        let found = glob::glob(&pattern.to_string_lossy())
            .with_context(|| format!("cannot read the pattern {location:?}"))?;
        files.extend(
            found
                .flatten()
                .filter(|file| file.is_file())
                .flat_map(|file| file.canonicalize()),
        );
    }
    files.sort();
    files.dedup();
    Ok(files)
}

/// Whether it names a tarball or a repository of the monitor's package.
pub fn fetches_monitor(text: &str) -> bool {
    let is_tarball =
        |location: &String| location.contains(MONITOR) && location.ends_with(".tar.gz");
    let is_repository = |field: &fields::CabalField| {
        field
            .value
            .trim_end_matches('/')
            .trim_end_matches(".git")
            .ends_with(MONITOR)
    };
    locations(text).iter().any(is_tarball)
        || fields::named(text, "location").iter().any(is_repository)
}
