//! Ending without `exit`.

/// Does now what is otherwise done at exit: prints the exit lines, writes the snapshot and closes
/// the recording. For a program that is about to die by a signal or call `_exit`. Only the first
/// call does anything, and it is not safe in a signal handler.
#[unsafe(no_mangle)]
pub extern "C" fn accmon_finish() {
    crate::runtime::services::finish();
}
