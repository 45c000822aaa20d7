//! Someone else's staticlib, with a standard library of its own.

#[unsafe(no_mangle)]
pub extern "C" fn other_answer() -> i32 {
    std::panic::set_hook(Box::new(|_| {}));
    let unwinds = std::hint::black_box(cfg!(panic = "unwind"));
    let outcome = std::panic::catch_unwind(|| assert!(!unwinds));
    if outcome.is_err() == unwinds { 42 } else { 0 }
}
