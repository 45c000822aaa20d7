//! The layout that `cabal.project` and `.cabal` files share: fields, continued by indentation.

pub struct CabalField<'a> {
    /// Where its first line begins.
    pub start: usize,
    pub indent: &'a str,
    /// The last line before it that begins in the first column, such as `executable demo`.
    pub section: &'a str,
    /// Its lines, joined by spaces.
    pub value: String,
}

pub fn newline(text: &str) -> &'static str {
    if text.contains("\r\n") { "\r\n" } else { "\n" }
}

/// Each line with its ending, and where it begins.
pub fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> + Clone {
    let body = text.trim_start_matches('\u{feff}');
    (body.split_inclusive('\n')).scan(text.len() - body.len(), |end, line| {
        *end += line.len();
        Some((*end - line.len(), line))
    })
}

fn indent(line: &str) -> &str {
    &line[..line.len() - line.trim_start().len()]
}

/// Every field called `name`, in any case.
pub fn named<'a>(text: &'a str, name: &str) -> Vec<CabalField<'a>> {
    let is_blank = |line: &str| line.trim().is_empty() || line.trim_start().starts_with("--");
    let mut lines = lines(text).filter(|(_, line)| !is_blank(line)).peekable();
    let (mut fields, mut section) = (Vec::new(), "");
    while let Some((start, line)) = lines.next() {
        let is_key = |key: &str| {
            key.trim()
                .chars()
                .all(|it| it.is_alphanumeric() || it == '-')
        };
        let Some((key, first)) = line.split_once(':').filter(|(key, _)| is_key(key)) else {
            if indent(line).is_empty() {
                section = line.trim();
            }
            continue;
        };
        let mut value = first.trim().to_owned();
        while let Some((_, more)) =
            lines.next_if(|(_, next)| indent(next).len() > indent(line).len())
        {
            value = format!("{value} {}", more.trim());
        }
        if key.trim().eq_ignore_ascii_case(name) {
            let section = if indent(line).is_empty() { "" } else { section };
            fields.push(CabalField {
                start,
                indent: indent(line),
                section,
                value: value.trim().into(),
            });
        }
    }
    fields
}
