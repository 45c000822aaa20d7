//! Any text as a counter expression, and as the value of `ACCMON_SAMPLE`.

#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Err((offset, cause)) = accmon::internal::gpu::counters::parse(text) {
        assert!(text.is_char_boundary(offset), "{cause} points at {offset}");
    }
});
