//! Just enough of Haskell's lexical syntax to find declarations and names.

#[derive(Clone, Copy, Debug)]
pub struct Token<'a> {
    pub text: &'a str,
    pub start: usize,
    /// In the user's file: it follows the C preprocessor's line markers.
    pub line: usize,
    /// In the first column, where top-level declarations begin.
    pub is_at_margin: bool,
}

impl<'a> Token<'a> {
    pub fn end(&self) -> usize {
        self.start + self.text.len()
    }

    /// Without its module qualifier.
    pub fn name(&self) -> &'a str {
        match self.text.starts_with(char::is_uppercase) {
            true => self.text.rsplit('.').next().unwrap_or(self.text),
            false => self.text,
        }
    }
}

/// Comments, pragmas and line markers are left out.
pub fn tokens(source: &str) -> Vec<Token<'_>> {
    let (mut tokens, mut start, mut line) = (Vec::new(), 0, 1);
    while let Some(first) = source[start..].chars().next() {
        let rest = &source[start..];
        let is_at_margin = start == 0 || source[..start].ends_with('\n');
        let rest_of_line = || span(rest, |next| next != '\n');
        let (length, is_token) = match first {
            '#' if is_at_margin => (rest_of_line(), false),
            '-' if is_line_comment(rest) => (rest_of_line(), false),
            '{' if rest.starts_with("{-") => (block_comment(rest), false),
            _ if first.is_whitespace() => (first.len_utf8(), false),
            '"' => (string(rest), true),
            '\'' => (character(rest), true),
            _ if is_in_name(first) => (qualified_name(rest), true),
            _ if is_symbol(first) => (span(rest, is_symbol), true),
            _ => (first.len_utf8(), true),
        };
        let text = &rest[..length];
        if is_token {
            tokens.push(Token {
                text,
                start,
                line,
                is_at_margin,
            });
        } else if let Some(next) = marked_line(text) {
            line = next.saturating_sub(1);
        }
        line += text.matches('\n').count();
        start += length;
    }
    tokens
}

fn span(text: &str, belongs: impl Fn(char) -> bool) -> usize {
    text.find(|next| !belongs(next)).unwrap_or(text.len())
}

fn is_in_name(character: char) -> bool {
    character.is_alphanumeric() || "_'".contains(character)
}

fn is_symbol(character: char) -> bool {
    "!#$%&*+./<=>?@\\^|-~:".contains(character)
}

fn is_line_comment(text: &str) -> bool {
    let symbol = &text[..span(text, is_symbol)];
    symbol.len() >= 2 && symbol.bytes().all(|byte| byte == b'-')
}

fn marked_line(text: &str) -> Option<usize> {
    text.strip_prefix('#')?
        .split_whitespace()
        .next()?
        .parse()
        .ok()
}

fn block_comment(text: &str) -> usize {
    let (mut depth, mut at) = (0, 0);
    while let Some(pair) = text.as_bytes().get(at..at + 2) {
        match pair {
            b"{-" => (depth, at) = (depth + 1, at + 2),
            b"-}" if depth == 1 => return at + 2,
            b"-}" => (depth, at) = (depth - 1, at + 2),
            _ => at += 1,
        }
    }
    text.len()
}

fn string(text: &str) -> usize {
    let mut characters = text.char_indices().skip(1);
    while let Some((at, character)) = characters.next() {
        match character {
            '"' => return at + 1,
            // A gap runs from a backslash over white space to the next backslash.
            '\\' if characters
                .next()
                .is_some_and(|(_, next)| next.is_whitespace()) =>
            {
                characters.find(|&(_, next)| next == '\\');
            }
            _ => {}
        }
    }
    text.len()
}

/// A character literal, or else the lone quote that Template Haskell puts before a name.
fn character(text: &str) -> usize {
    let mut characters = text.char_indices().skip(1);
    let closing = match characters.next() {
        Some((_, '\\')) => characters.skip(1).find(|&(_, next)| next == '\''),
        _ => characters.next().filter(|&(_, next)| next == '\''),
    };
    closing.map_or(1, |(at, _)| at + 1)
}

fn qualified_name(text: &str) -> usize {
    let mut start = 0;
    loop {
        let end = start + span(&text[start..], is_in_name);
        let goes_on =
            (text[end..].strip_prefix('.')).is_some_and(|next| next.starts_with(is_in_name));
        if !(goes_on && text[start..].starts_with(char::is_uppercase)) {
            return end;
        }
        start = end + 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn texts(source: &str) -> Vec<&str> {
        tokens(source).iter().map(|token| token.text).collect()
    }

    #[test]
    fn comments_hide_names_and_literals_hide_comments() {
        assert_eq!(
            texts("a {- b {- c -} d -} e -- f\ng --> h"),
            ["a", "e", "g", "-->", "h"]
        );
        assert_eq!(
            texts(r#""{-\"" '"' '\'' x'"#),
            [r#""{-\"""#, r#"'"'"#, r"'\''", "x'"]
        );
        assert_eq!(texts("\"a\\\n  \\\" b"), ["\"a\\\n  \\\"", "b"]);
        assert_eq!(
            texts("'Just A.B.c f.g"),
            ["'", "Just", "A.B.c", "f", ".", "g"]
        );
    }

    #[test]
    fn lines_follow_the_c_preprocessors_markers() {
        let lines: Vec<_> = (tokens("a\n# 40 \"A.hs\"\nb {-\n-} c").iter())
            .map(|token| (token.line, token.is_at_margin))
            .collect();
        assert_eq!(lines, [(1, true), (40, true), (41, false)]);
    }
}
