//! Which GPUs a program sees. ROCr applies its list first, and HIP its own to what is left; each has
//! its own way of reading one. A list ends at the first entry that names no device.

/// The places that `ROCR_VISIBLE_DEVICES` keeps. A device with no UUID has an empty one.
pub fn kept_by_rocr(list: &str, uuids: &[&str]) -> Vec<usize> {
    let place = |entry: &str| {
        let entry = entry.trim().to_ascii_uppercase();
        if !entry.starts_with('G') {
            return c_integer(&entry).filter(|&place| place < uuids.len());
        }
        let is_named = |&place: &usize| uuids[place].to_ascii_uppercase().starts_with(&entry);
        let mut named = (0..uuids.len()).filter(is_named);
        (named.next()).filter(|_| entry.len() > "GPU-".len() && named.next().is_none())
    };
    let mut kept = Vec::new();
    for place in list.split(',').map_while(place) {
        if kept.contains(&place) {
            break;
        }
        kept.push(place);
    }
    kept
}

/// As `strtol` reads it in base 0.
fn c_integer(text: &str) -> Option<usize> {
    match text.strip_prefix("0X") {
        Some(digits) => usize::from_str_radix(digits, 16),
        None => usize::from_str_radix(text, if text.starts_with('0') { 8 } else { 10 }),
    }
    .ok()
}

/// The places that `HIP_VISIBLE_DEVICES` keeps. It skips a repeat, and trims nothing.
pub fn kept_by_hip(list: &str, uuids: &[&str]) -> Vec<usize> {
    let place = |entry: &str| {
        if entry.contains("GPU-") {
            return uuids.iter().position(|uuid| uuid.contains(entry));
        }
        (0..uuids.len()).find(|place| place.to_string() == entry)
    };
    let mut kept = Vec::new();
    for place in list.split(',').map_while(place) {
        if !kept.contains(&place) {
            kept.push(place);
        }
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    const UUIDS: [&str; 4] = ["GPU-aa11", "GPU-ab22", "GPU-cc33", ""];

    #[test]
    fn rocr_trims_ignores_case_and_stops_at_a_repeat() {
        for (list, kept) in [
            ("2, 0", &[2, 0][..]),
            ("gpu-CC,GPU-aB", &[2, 1]),
            ("0,0,1", &[0]),
            ("0x2,03", &[2, 3]),
            ("2,GPU-a,0", &[2]),
            ("1,4,0", &[1]),
            ("GPU-", &[]),
            ("", &[]),
        ] {
            assert_eq!(kept_by_rocr(list, &UUIDS), kept, "{list}");
        }
    }

    #[test]
    fn hip_skips_a_repeat_and_stops_at_a_space() {
        for (list, kept) in [
            ("0,0,1", &[0, 1][..]),
            ("2, 0", &[2]),
            ("GPU-cc,GPU-a", &[2, 0]),
            ("1,GPU-CC", &[1]),
            ("1,02", &[1]),
            ("-1", &[]),
        ] {
            assert_eq!(kept_by_hip(list, &UUIDS), kept, "{list}");
        }
    }
}
