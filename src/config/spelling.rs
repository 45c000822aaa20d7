//! Pointing out a variable that looks like one of ours, and is not.

use crate::model::text::Printable;
use crate::os::{host, output::say};

const PREFIX: &str = "ACCMON_";

/// Those that the library or the command reads. A test holds this to the source.
const SETTINGS: &[&str] = &[
    "CUDA",
    "CUDA_LIBRARY",
    "CUPTI_LIBRARY",
    "GPU_ONE_IN",
    "HEAP",
    "HIP_LIBRARY",
    "HSA_LIBRARY",
    "JSON",
    "LEVEL_ZERO_LIBRARY",
    "METRICS",
    "NVML_LIBRARY",
    "RECORD",
    "RECORD_LIMIT",
    "RESIDENT",
    "ROCPROFILER_LIBRARY",
    "SAMPLE",
    "STACKS",
    "STATS",
    "SYSFS",
    "TORCH",
    "TRACY",
    "TRACY_BIND",
    "TRACY_WAIT",
];

/// Those of the build and the scripts, which may be left in the environment.
const OTHERS: &[&str] = &[
    "ARCHIVE",
    "ASSUME_INSTALLED",
    "CARRIED_LIBRARY",
    "SANITIZED_ARCHIVE",
    "TOOLS",
    "TRACY_CAPTURE",
    "TRACY_SYS_DIR",
];

/// The setting that `name` is a slip for, unless it is right or is not meant for us.
fn intended(name: &str) -> Option<&'static str> {
    let tidied = name.trim_matches(|c: char| !c.is_ascii_graphic());
    let tidied = tidied.to_ascii_uppercase().replace('-', "_");
    let wanted = tidied.strip_prefix(PREFIX)?;
    let is_known = |known: &&str| name.strip_prefix(PREFIX) == Some(known);
    if SETTINGS.iter().chain(OTHERS).any(is_known) {
        return None;
    }
    let likeness = |known: &&&str| (1e6 * strsim::jaro_winkler(wanted, known)) as u32;
    SETTINGS.iter().rev().max_by_key(likeness).copied()
}

pub fn point_out_misspellings() {
    const LONGEST_NAME: usize = 100;
    const MOST_LINES: usize = 8;
    if host::ignores_settings() {
        return;
    }
    let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    let names = names.filter(|name| name.len() <= LONGEST_NAME);
    let slips = names.filter_map(|name| Some((intended(&name)?, name)));
    for (setting, name) in slips.take(MOST_LINES) {
        let name = Printable(&name);
        say(format_args!(
            "{name} is not a setting; the nearest is {PREFIX}{setting}"
        ));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slip_leads_to_the_nearest_setting() {
        for (name, setting) in [
            ("ACCMON_STAT", Some("STATS")),
            ("ACCMON_RECROD", Some("RECORD")),
            ("ACCMON_RECORDING", Some("RECORD")),
            ("ACCMON_RECORD_LIMT", Some("RECORD_LIMIT")),
            ("accmon_tracy", Some("TRACY")),
            ("\u{feff}ACCMON_JSON ", Some("JSON")),
            ("ACCMON-METRIC", Some("METRICS")),
            ("ACCMON_STATS", None),
            ("ACCMON_TOOLS", None),
            ("PATH", None),
        ] {
            assert_eq!(intended(name), setting, "{name}");
        }
    }
}
