//! The `accmon` command.

/// Tells the runtime that is linked into this command not to act on `ACCMON_*` settings.
#[unsafe(export_name = "accmon_ignores_settings")]
#[used]
static IGNORES_SETTINGS: u8 = 1;

fn main() {
    for diagnosis in accmon::gpu::diagnose() {
        println!("{}: {:?}", diagnosis.back_end, diagnosis.finding);
    }
}
