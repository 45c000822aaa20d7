//! Users' text, kept as text.

use std::fmt::{self, Display, Write};

/// What a block with no label is listed under.
/// Like an interned name, it is followed by a NUL.
pub const UNLABELLED: &str = "(unlabelled)\0".split_at("(unlabelled)".len()).0;

/// Bytes as UTF-8, with `\xNN` for each byte that is not, so that distinct names stay distinct.
pub struct Decoded<'a>(pub &'a [u8]);

impl Display for Decoded<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for chunk in self.0.utf8_chunks() {
            f.write_str(chunk.valid())?;
            for byte in chunk.invalid() {
                write!(f, "\\x{byte:02x}")?;
            }
        }
        Ok(())
    }
}

/// Text for a terminal: characters that would move the cursor or reorder the line are escaped.
/// Left-aligned to the format's width.
#[derive(Clone, Copy)]
pub struct Printable<'a>(pub &'a str);

impl Printable<'_> {
    fn characters(self) -> impl Iterator<Item = char> {
        self.0.chars().flat_map(|c| {
            let escape =
                c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
            let escaped = escape.then(|| c.escape_default());
            escaped.into_iter().flatten().chain((!escape).then_some(c))
        })
    }

    pub fn width(self) -> usize {
        self.characters().count()
    }
}

impl Display for Printable<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.characters().try_for_each(|c| f.write_char(c))?;
        (self.width()..f.width().unwrap_or(0)).try_for_each(|_| f.write_char(' '))
    }
}

/// A kernel's name for a terminal, with each long hash in it cut to its first digits.
#[derive(Clone, Copy)]
pub struct ShortName<'a>(pub &'a str);

impl Display for ShortName<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        const SHORTEST_HASH: usize = 32;
        const KEPT: usize = 8;
        for piece in self.0.split_inclusive(|c: char| !c.is_ascii_hexdigit()) {
            let rest = piece.trim_start_matches(|c: char| c.is_ascii_hexdigit());
            match piece.len() - rest.len() {
                ..SHORTEST_HASH => write!(f, "{}", Printable(piece))?,
                _ => write!(f, "{}…{}", &piece[..KEPT], Printable(rest))?,
            }
        }
        Ok(())
    }
}

/// Formats into `buffer` without allocating. What does not fit is cut at a character boundary.
pub fn format_into<'a>(buffer: &'a mut [u8], text: fmt::Arguments) -> &'a str {
    let mut cursor = std::io::Cursor::new(&mut *buffer);
    let _cut_short = std::io::Write::write_fmt(&mut cursor, text);
    let written = cursor.position() as usize;
    let mut chunks = buffer[..written].utf8_chunks();
    chunks.next().map_or("", |chunk| chunk.valid())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_cannot_drive_a_terminal() {
        let shown = format!("{:24}|", Printable("é\x1b[2J\n\u{202e}"));
        assert_eq!(shown, "é\\u{1b}[2J\\n\\u{202e}    |");
    }

    #[test]
    fn only_a_long_hash_is_shortened() {
        let name = format!("fold_{}_é\ndeadbeef00", "6f2e".repeat(16));
        assert_eq!(
            ShortName(&name).to_string(),
            "fold_6f2e6f2e…_é\\ndeadbeef00"
        );
    }

    #[test]
    fn invalid_bytes_stay_visible() {
        assert_eq!(Decoded(b"a\xff\xc3\xa9").to_string(), "a\\xffé");
    }

    #[test]
    fn a_cut_never_splits_a_character() {
        assert_eq!(format_into(&mut [0; 4], format_args!("a{}", "éé")), "aé");
    }
}
