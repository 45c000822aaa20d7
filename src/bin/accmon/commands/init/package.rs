//! A user's `.cabal` file. What uses Accelerate must link the runtime, so it gains a dependency.

use super::fields::{self, CabalField};

pub const MONITOR: &str = "accelerate-monitor";
const MARK: &str = "-- Added by `accmon init`.";

pub fn name(text: &str) -> String {
    let mut names = fields::named(text, "name").into_iter();
    names.next().map(|field| field.value).unwrap_or_default()
}

/// Accelerate's own packages are wrapped, not edited.
pub fn is_users(name: &str) -> bool {
    name != "accelerate" && name != MONITOR && !name.starts_with("accelerate-llvm")
}

fn dependencies<'a>(field: &'a CabalField) -> impl Iterator<Item = &'a str> {
    let ends_name = |next: char| !next.is_alphanumeric() && next != '-';
    (field.value.split(',')).filter_map(move |entry| entry.trim().split(ends_name).next())
}

/// Such as accelerate-llvm-ptx or linear-accelerate.
fn needs_accelerate(field: &CabalField) -> bool {
    dependencies(field)
        .any(|name| name != MONITOR && name.split('-').any(|part| part == "accelerate"))
}

pub fn uses_accelerate(text: &str) -> bool {
    fields::named(text, "build-depends")
        .iter()
        .any(needs_accelerate)
}

/// `text` has no lines of ours. The user's own list stays as it is, since the field may be repeated.
pub fn with_monitor(text: &str) -> String {
    let lists = fields::named(text, "build-depends");
    let has_monitor = |wanting: &CabalField| {
        let covers = |list: &&CabalField| {
            list.section == wanting.section && list.indent.len() <= wanting.indent.len()
        };
        lists
            .iter()
            .filter(covers)
            .flat_map(dependencies)
            .any(|name| name == MONITOR)
    };
    let (mut edited, newline) = (text.to_owned(), fields::newline(text));
    for list in lists
        .iter()
        .rev()
        .filter(|list| needs_accelerate(list) && !has_monitor(list))
    {
        let indent = list.indent;
        let lines = format!("{indent}{MARK}{newline}{indent}build-depends: {MONITOR}{newline}");
        edited.insert_str(list.start, &lines);
    }
    edited
}

/// A line that the user has since added to is theirs, and stays.
pub fn without_monitor(text: &str) -> String {
    let lines: Vec<_> = fields::lines(text).collect();
    let mut edited = text.to_owned();
    for pair in lines.windows(2).rev() {
        let [(start, mark), (_, field)] = [pair[0], pair[1]];
        if mark.trim() == MARK && field.split_whitespace().eq(["build-depends:", MONITOR]) {
            edited.replace_range(start..start + mark.len() + field.len(), "");
        }
    }
    edited
}
