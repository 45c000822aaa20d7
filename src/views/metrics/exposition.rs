//! Prometheus's text format, version 0.0.4.
//!
//! The client crates are not used: their locks hang a forked child, and they end the process when
//! memory runs out.

use std::fmt::{self, Display, Write};

/// A page under construction. Writing fails, rather than aborts, when there is no memory.
#[derive(Default)]
pub(super) struct Exposition(pub String);

/// The samples that share a name.
pub(super) struct Family<'a> {
    page: &'a mut Exposition,
    name: &'a str,
}

impl Write for Exposition {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.try_reserve(text.len()).map_err(|_| fmt::Error)?;
        self.0.write_str(text)
    }
}

impl Exposition {
    /// `name` goes without the common prefix, and `help` without its full stop.
    pub(super) fn family<'a>(
        &'a mut self,
        kind: &str,
        name: &'a str,
        help: &str,
    ) -> Result<Family<'a>, fmt::Error> {
        writeln!(
            self,
            "# HELP accmon_{name} {help}.\n# TYPE accmon_{name} {kind}"
        )?;
        Ok(Family { page: self, name })
    }
}

impl Family<'_> {
    pub(super) fn sample(&mut self, labels: &[(&str, &str)], value: impl Display) -> fmt::Result {
        self.suffixed("", labels, value)
    }

    pub(super) fn suffixed(
        &mut self,
        suffix: &str,
        labels: &[(&str, &str)],
        value: impl Display,
    ) -> fmt::Result {
        write!(self.page, "accmon_{}{suffix}", self.name)?;
        for (index, (label, text)) in labels.iter().enumerate() {
            let before = if index == 0 { '{' } else { ',' };
            write!(self.page, "{before}{label}=\"{}\"", Escaped(text))?;
        }
        writeln!(
            self.page,
            "{} {value}",
            if labels.is_empty() { "" } else { "}" }
        )
    }
}

struct Escaped<'a>(&'a str);

impl Display for Escaped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if !(self.0.contains('\\') || self.0.contains('"') || self.0.contains('\n')) {
            return f.write_str(self.0);
        }
        self.0.chars().try_for_each(|c| match c {
            '\n' => f.write_str("\\n"),
            '\\' | '"' => write!(f, "\\{c}"),
            _ => f.write_char(c),
        })
    }
}

/// A number that may be infinite, or too large or small to write out.
pub(super) struct Float(pub f64);

impl Display for Float {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.0 {
            f64::INFINITY => f.write_str("+Inf"),
            f64::NEG_INFINITY => f.write_str("-Inf"),
            value => write!(f, "{value:?}"),
        }
    }
}
