//! Sizes and durations as people type them.

use std::time::Duration;

/// `1.5GiB`, `512 mb`, `1,000,000`. `kB`, `MB`… are powers of 1,000; `KiB`, `MiB`… and the bare
/// letters `K`, `M`… are powers of 1,024.
pub fn parse_size(text: &str) -> Result<u64, &'static str> {
    const EXPECTED: &str = "expected a size such as 4096, 512 MB or 1.5GiB";
    let (number, unit) = split(text).ok_or(EXPECTED)?;
    let scale = match unit.as_str() {
        "" | "b" | "byte" | "bytes" => 1,
        _ => {
            let (prefix, rest) = unit.split_at_checked(1).ok_or(EXPECTED)?;
            let power = "kmgtpe".find(prefix).ok_or(EXPECTED)? as u32 + 1;
            match rest {
                "b" => 1000u64.pow(power),
                "" | "i" | "ib" => 1024u64.pow(power),
                _ => return Err(EXPECTED),
            }
        }
    };
    scaled(number, scale)
}

/// `10`, `1.5s`, `250 ms`, `2min`. A bare number is seconds.
pub fn parse_duration(text: &str) -> Result<Duration, &'static str> {
    const EXPECTED: &str = "expected a time such as 10s or 250ms";
    let (number, unit) = split(text).ok_or(EXPECTED)?;
    let scale = match unit.as_str() {
        "us" | "µs" | "μs" => 1_000,
        "ms" => 1_000_000,
        "" | "s" | "sec" | "secs" | "second" | "seconds" => 1_000_000_000,
        "m" | "min" | "mins" | "minute" | "minutes" => 60_000_000_000,
        "h" | "hour" | "hours" => 3_600_000_000_000,
        _ => return Err(EXPECTED),
    };
    scaled(number, scale).map(Duration::from_nanos)
}

/// The number, and the unit in lower case.
fn split(text: &str) -> Option<(&str, String)> {
    let text = text.trim_start_matches('\u{feff}').trim();
    let text = text.strip_prefix('+').unwrap_or(text);
    let unit = text.trim_start_matches(|c: char| c.is_ascii_digit() || ".,_".contains(c));
    let number = &text[..text.len() - unit.len()];
    let has_digit = number.bytes().any(|byte| byte.is_ascii_digit());
    has_digit.then(|| (number, unit.trim().to_lowercase()))
}

/// `number` times `scale`, rounded down, in exact arithmetic.
fn scaled(number: &str, scale: u64) -> Result<u64, &'static str> {
    const TOO_LARGE: &str = "the number is too large";
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let mut groups = whole.split(',');
    let leading = groups.next().unwrap_or_default();
    let thousands = !whole.contains(',')
        || (1..=3).contains(&leading.len())
            && !leading.starts_with('0')
            && groups.all(|group| group.len() == 3);
    if !thousands || !fraction.bytes().all(|byte| byte.is_ascii_digit()) {
        return Err("write decimals with one point, and use commas only between thousands");
    }
    let fraction = &fraction[..fraction.len().min(18)];
    let digits = (whole.bytes().filter(u8::is_ascii_digit))
        .chain(fraction.bytes())
        .try_fold(0u128, |sum, digit| {
            sum.checked_mul(10)?.checked_add((digit - b'0').into())
        });
    let product = digits
        .and_then(|digits| digits.checked_mul(scale.into()))
        .ok_or(TOO_LARGE)?;
    u64::try_from(product / 10u128.pow(fraction.len() as u32)).map_err(|_| TOO_LARGE)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_read_as_typed() {
        for (text, bytes) in [
            ("0", 0),
            ("4096 bytes", 4096),
            ("1.5GiB", 3 << 29),
            ("512 mb", 512_000_000),
            (" 512\u{a0}M\r\n", 512 << 20),
            ("1,000,000", 1_000_000),
            ("1_024 KiB", 1 << 20),
            (".5k", 512),
            ("18446744073709551615", u64::MAX),
        ] {
            assert_eq!(parse_size(text), Ok(bytes), "{text:?}");
        }
    }

    #[test]
    fn doubtful_sizes_are_refused() {
        for text in [
            "", "GiB", "-1", "1,5GiB", "0,500GB", "1.2.3", "1 GiBs", "16EiB", "1é", "1e3",
        ] {
            assert!(parse_size(text).is_err(), "{text:?}");
        }
    }

    #[test]
    fn durations_default_to_seconds() {
        assert_eq!(parse_duration("1.5"), Ok(Duration::from_millis(1500)));
        assert_eq!(parse_duration("250 MS"), Ok(Duration::from_millis(250)));
        assert!(parse_duration("soon").is_err());
    }
}
