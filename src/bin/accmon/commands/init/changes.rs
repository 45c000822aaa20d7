//! The files to write and remove. All are worked out before any is touched.

use std::fs;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

struct FileChange {
    path: PathBuf,
    /// `None` removes the file.
    contents: Option<Vec<u8>>,
    meaning: &'static str,
}

#[derive(Default)]
pub struct FileChanges(Vec<FileChange>);

/// `None` if there is no such file.
pub fn read(path: &Path) -> Result<Option<String>> {
    match fs::read_to_string(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        text => text
            .map(Some)
            .with_context(|| format!("cannot read {path:?}")),
    }
}

impl FileChanges {
    /// Does nothing if the file is like that already.
    pub fn set(&mut self, path: PathBuf, contents: Option<Vec<u8>>, meaning: &'static str) {
        if fs::read(&path).ok() != contents {
            self.0.push(FileChange {
                path,
                contents,
                meaning,
            });
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Says what it did, a line a file.
    pub fn apply(self, root: &Path, out: &mut dyn Write) -> Result<()> {
        for FileChange {
            path,
            contents,
            meaning,
        } in self.0
        {
            let (verb, result) = match contents {
                None => ("removed", fs::remove_file(&path).map_err(Into::into)),
                Some(contents) if path.exists() => ("changed", replace(&path, &contents)),
                Some(contents) => ("created", create(&path, &contents)),
            };
            result.with_context(|| format!("cannot write {path:?}"))?;
            writeln!(
                out,
                "{verb} {}: {meaning}",
                path.strip_prefix(root).unwrap_or(&path).display()
            )?;
        }
        Ok(())
    }
}

fn create(path: &Path, contents: &[u8]) -> Result<()> {
    fs::create_dir_all(path.parent().context("it has no folder")?)?;
    Ok(fs::write(path, contents)?)
}

/// In one step, so that a full disk loses none of the user's text. A link stays a link.
fn replace(path: &Path, contents: &[u8]) -> Result<()> {
    let path = path.canonicalize()?;
    let mut file = tempfile::NamedTempFile::new_in(path.parent().context("it has no folder")?)?;
    file.write_all(contents)?;
    file.as_file()
        .set_permissions(path.metadata()?.permissions())?;
    file.persist(path)?;
    Ok(())
}
