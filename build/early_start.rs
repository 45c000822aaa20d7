//! Makes the small library that the command carries for `run --heap`.

use std::error::Error;
use std::path::Path;

pub fn compile() -> Result<(), Box<dyn Error>> {
    let library = Path::new(&std::env::var("OUT_DIR")?).join("early_start.so");
    let mut cc = cc::Build::new().try_get_compiler()?.to_command();
    cc.args(["-shared", "-s", "cbits/early_start.c", "-ldl", "-o"]);
    let status = cc.arg(library).status()?;
    match status.success() {
        true => Ok(()),
        false => Err(format!("compiling cbits/early_start.c failed: {status}").into()),
    }
}
