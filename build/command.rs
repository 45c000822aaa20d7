//! What only the `accmon` command needs at build time.

pub fn prepare() -> Result<(), Box<dyn std::error::Error>> {
    Ok(())
}
