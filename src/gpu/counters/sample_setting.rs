//! What `ACCMON_SAMPLE` asks for: `[PERIOD,] [DEVICE:] SET; [DEVICE:] SET...`.

use std::time::Duration;

use super::expression::{MOST_BYTES, parse_set};
use crate::config::{parse_duration, parse_switch};

/// Longer than the window that NVML's GPM needs.
const DEFAULT_PERIOD: Duration = Duration::from_millis(200);
const PERIODS: std::ops::RangeInclusive<Duration> =
    Duration::from_millis(1)..=Duration::from_secs(3600);

#[derive(Debug, PartialEq)]
pub struct SampleRequest {
    pub(super) period: Duration,
    /// Whether every device gets the usual counters.
    pub(super) usual: bool,
    pub(super) sections: Vec<SampleSection>,
}

#[derive(Debug, PartialEq)]
pub(super) struct SampleSection {
    /// `None` for every device.
    pub device: Option<String>,
    pub set: String,
}

impl SampleRequest {
    /// `None` if it switches the sampler off.
    pub fn parse(mut text: &str) -> Result<Option<Self>, String> {
        if text.len() > MOST_BYTES {
            return Err(format!("it is longer than {MOST_BYTES} bytes"));
        }
        let mut request = Self {
            period: DEFAULT_PERIOD,
            usual: false,
            sections: Vec::new(),
        };
        loop {
            let (first, rest) = text.split_once([',', ';']).unwrap_or((text, ""));
            let first = first.trim();
            match (parse_switch(first), parse_duration(first)) {
                (Ok(false), _) if rest.trim().is_empty() => return Ok(None),
                (Ok(true), _) => request.usual = true,
                (_, Ok(period)) if PERIODS.contains(&period) => request.period = period,
                (_, Ok(_)) => return Err("the period must be between 1ms and 1h".into()),
                (_, Err(cause)) if looks_like_a_period(first) => return Err(cause.into()),
                _ => break,
            }
            text = rest;
        }
        for section in text.split(';').filter(|it| !it.trim().is_empty()) {
            let (device, set) = match section.split_once(':') {
                Some((device, set)) => (Some(device.trim().to_ascii_lowercase()), set.trim()),
                None => (None, section.trim()),
            };
            parse_set(set).map_err(|failure| failure.to_string())?;
            request.sections.push(SampleSection {
                device,
                set: set.into(),
            });
        }
        request.usual |= request.sections.is_empty();
        Ok(Some(request))
    }
}

fn looks_like_a_period(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_digit()) && !text.contains(['*', '/', '+', '-', '('])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn summary(text: &str) -> String {
        match SampleRequest::parse(text) {
            Ok(Some(it)) => {
                let sections = (it.sections.iter())
                    .map(|it| format!(" [{}|{}]", it.device.as_deref().unwrap_or("*"), it.set));
                format!(
                    "{:?} {}{}",
                    it.period,
                    it.usual,
                    sections.collect::<String>()
                )
            }
            Ok(None) => "off".into(),
            Err(cause) => cause,
        }
    }

    #[test]
    fn it_takes_a_switch_a_period_and_sets() {
        assert_eq!(summary("On"), "200ms true");
        assert_eq!(summary("no"), "off");
        assert_eq!(summary("50 MS"), "50ms true");
        assert_eq!(summary("a, b"), "200ms false [*|a, b]");
        assert_eq!(summary("1, 2s; a"), "2s true [*|a]");
        assert_eq!(summary("100 * a"), "200ms false [*|100 * a]");
        assert_eq!(
            summary("1s,CUDA0 : a, x = max(a, 2); hip1:b;"),
            "1s false [cuda0|a, x = max(a, 2)] [hip1|b]"
        );
    }

    #[test]
    fn mistakes_are_named() {
        assert_eq!(summary("10us"), "the period must be between 1ms and 1h");
        assert_eq!(
            summary("10 fortnights"),
            "expected a time such as 10s or 250ms"
        );
        assert_eq!(
            summary("1s, a +"),
            "expected a counter, a number or (, at column 4: a +>>>"
        );
    }
}
