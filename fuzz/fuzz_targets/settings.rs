//! Any bytes as the value of a setting, through each parser.

#![no_main]

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use accmon::internal::config::{FileName, Setting, parse_duration, parse_size, parse_switch};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some(setting) = Setting::new("ACCMON_FUZZ", OsStr::from_bytes(bytes)) else {
        return;
    };
    let text = setting.value().to_string_lossy();
    let shouted = text.to_ascii_uppercase();
    assert_eq!(parse_switch(&text), parse_switch(&shouted));
    assert_eq!(parse_duration(&text), parse_duration(&shouted));
    assert_eq!(parse_size(&text), parse_size(&format!("{shouted} \r\n")));
    if let Ok(plain) = text.parse::<u64>() {
        assert_eq!(parse_size(&text), Ok(plain));
    }
    if let Ok(name) = FileName::new(setting.value()) {
        assert!(name.for_process(7).is_absolute());
        assert!(text.contains("%p") || !name.is_per_process());
    }
});
