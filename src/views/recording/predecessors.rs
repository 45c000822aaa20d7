//! Keeping the recordings of runs that ended badly, when a new run wants their name.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use super::header::Header;
use crate::os::output::say;

const MOST_KEPT: u32 = 3;

/// Whether this is the recording of a process that died or ran out of memory.
pub fn is_worth_keeping(file: &File) -> bool {
    Header::of_file(file).is_some_and(|header| match header.layout {
        Some(_) => !(header.has_exited || header.has_called_exec) || header.ran_out_of_memory,
        None => !ends_with_exit_record(file),
    })
}

fn ends_with_exit_record(file: &File) -> bool {
    const EXIT: [u8; 2] = [31, 0];
    let mut end = [0; 2];
    let offset = (file.metadata()).map_or(0, |metadata| metadata.len().saturating_sub(2));
    file.read_exact_at(&mut end, offset).is_ok() && end == EXIT
}

/// Renames `FILE` to `FILE.old1`, that to `FILE.old2` and so on, and says so.
pub fn move_aside(path: &Path) -> io::Result<()> {
    // A symbolic link stays where it is.
    let path = path.canonicalize()?;
    let older = |age: u32| {
        let mut name = path.clone().into_os_string();
        name.push(format!(".old{age}"));
        PathBuf::from(name)
    };
    // If the file is a mount point, this fails before anything has been lost.
    fs::rename(&path, older(0))?;
    let first_free = (1..MOST_KEPT).find(|&age| !older(age).exists());
    for age in (0..first_free.unwrap_or(MOST_KEPT)).rev() {
        fs::rename(older(age), older(age + 1))?;
    }
    say(format_args!(
        "the previous run died or ran out of memory, so its recording is kept as {:?} \
         (the last {MOST_KEPT} such are kept)",
        older(1)
    ));
    Ok(())
}
