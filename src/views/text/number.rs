//! Numbers for people. Each honours the format's width and alignment.

use std::fmt::{self, Display};

use crate::model::text::format_into;

/// With a comma every three digits.
#[derive(Clone, Copy)]
pub struct Grouped(pub i64);

/// In binary units: `512 B`, `1.5 GiB`.
#[derive(Clone, Copy)]
pub struct Size(pub i64);

/// Nanoseconds, in a fitting unit: `104.2 µs`, `3 h 25 min`.
#[derive(Clone, Copy)]
pub struct Elapsed(pub u64);

fn padded(f: &mut fmt::Formatter, text: fmt::Arguments) -> fmt::Result {
    f.pad(format_into(&mut [0; 32], text))
}

impl Display for Grouped {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        struct Groups(u64);
        impl Display for Groups {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                match self.0 {
                    0..1000 => write!(f, "{}", self.0),
                    _ => write!(f, "{},{:03}", Groups(self.0 / 1000), self.0 % 1000),
                }
            }
        }
        let sign = if self.0 < 0 { "-" } else { "" };
        padded(f, format_args!("{sign}{}", Groups(self.0.unsigned_abs())))
    }
}

/// `units[0]` is exact; the others have one decimal.
fn in_units(f: &mut fmt::Formatter, mut value: f64, step: f64, units: &[&str]) -> fmt::Result {
    let mut unit = 0;
    while value.abs() >= step - 0.05 && unit + 1 < units.len() {
        (value, unit) = (value / step, unit + 1);
    }
    let decimals = unit.min(1);
    padded(f, format_args!("{value:.decimals$} {}", units[unit]))
}

impl Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
        in_units(f, self.0 as f64, 1024.0, &units)
    }
}

impl Display for Elapsed {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let seconds = self.0 / 1_000_000_000;
        let (minutes, hours, days) = (seconds / 60, seconds / 3600, seconds / 86_400);
        match (minutes, hours) {
            (..2, _) => in_units(f, self.0 as f64, 1000.0, &["ns", "µs", "ms", "s"]),
            (_, 0) => padded(f, format_args!("{minutes} min {} s", seconds % 60)),
            (_, ..48) => padded(f, format_args!("{hours} h {} min", minutes % 60)),
            _ => padded(f, format_args!("{days} days {} h", hours % 24)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_read_as_people_write_them() {
        let grouped = [0, 999, 1000, -1_002_003, i64::MIN].map(|n| Grouped(n).to_string());
        assert_eq!(
            grouped,
            [
                "0",
                "999",
                "1,000",
                "-1,002,003",
                "-9,223,372,036,854,775,808"
            ]
        );
        let sizes = [1023, 1024, -3 << 29, (1 << 20) - 1].map(|n| Size(n).to_string());
        assert_eq!(sizes, ["1023 B", "1.0 KiB", "-1.5 GiB", "1.0 MiB"]);
        assert_eq!(format!("{:>10}", Elapsed(104_230)), "  104.2 µs");
        let long = [119, 125, 12_300, 3_000_000].map(|s| Elapsed(s * 1_000_000_000).to_string());
        assert_eq!(long, ["119.0 s", "2 min 5 s", "3 h 25 min", "34 days 17 h"]);
    }
}
