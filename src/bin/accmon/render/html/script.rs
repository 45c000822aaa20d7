//! The page's JavaScript modules as one script, since a single file has nowhere to import from.

macro_rules! modules {
    ($($name:literal)*) => { [$(include_str!(concat!("scripts/", $name, ".js"))),*] };
}

/// A module comes after those whose values it reads as it loads. No two define the same name.
const MODULES: &[&str] = &modules! {
    "dom" "format" "lists" "data" "moments" "view" "colours" "links" "search" "comparison"
    "gestures" "chart" "stacked" "happenings" "pool" "resident" "work" "timeline"
    "toolbar" "flame" "holders" "holder" "findings" "tables" "page"
};

pub fn joined() -> String {
    let mut script = String::new();
    let mut lines = MODULES.iter().flat_map(|module| module.lines());
    while let Some(line) = lines.next() {
        if !line.starts_with("import ") {
            script.extend([line.strip_prefix("export ").unwrap_or(line), "\n"]);
        } else if !line.ends_with(';') {
            lines.find(|line| line.ends_with(';'));
        }
    }
    script
}
