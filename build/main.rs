//! Compiles the little C and C++ in `cbits/`.

mod command;
mod cxx_runtime;
mod early_start;
mod tracy;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    if std::env::var("CARGO_CFG_TARGET_OS")? != "linux" {
        return Err("accelerate-monitor supports Linux only".into());
    }
    println!("cargo:rerun-if-changed=cbits");
    cc::Build::new()
        .file("cbits/host.c")
        .try_compile("accmon_host")?;
    tracy::compile()?;
    cxx_runtime::link_statically()?;
    if std::env::var_os("CARGO_FEATURE_COMMAND").is_some() {
        early_start::compile()?;
        command::prepare()?;
    }
    Ok(())
}
