//! Where results and messages go.

use std::fmt;
use std::fs::File;
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::Path;

use anyhow::{Context, Result};

/// One line on stderr. Unlike `eprintln!`, it does not panic if that is closed.
pub fn say(message: fmt::Arguments) {
    _ = writeln!(io::stderr(), "accmon: {message}");
}

/// Writes to the file, or without one to stdout. A reader that leaves early, as `head` does, is fine.
pub fn write(
    path: Option<&Path>,
    produce: impl FnOnce(&mut dyn Write) -> Result<()>,
) -> Result<()> {
    let path = path.filter(|&path| path != Path::new("-"));
    let failure = || {
        path.map_or("cannot write to stdout".into(), |path| {
            format!("cannot write {path:?}")
        })
    };
    let sink: Box<dyn Write> = match path {
        Some(path) => Box::new(File::create(path).with_context(failure)?),
        None => Box::new(io::stdout().lock()),
    };
    let mut out = BufWriter::with_capacity(1 << 16, sink);
    let Err(error) = produce(&mut out).and_then(|()| Ok(out.flush()?)) else {
        return Ok(());
    };
    // The buffer is still full if the fault was in writing.
    match out.flush() {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        Err(error) => Err(error).with_context(failure),
        Ok(()) if is_broken_pipe(&error) => Ok(()),
        Ok(()) => Err(error),
    }
}

fn is_broken_pipe(error: &anyhow::Error) -> bool {
    (error.downcast_ref::<io::Error>()).is_some_and(|error| error.kind() == ErrorKind::BrokenPipe)
}
