//! Where a run's recordings go. Each process gets its own, so that none overwrites another's.

use std::ffi::OsString;
use std::fs::{self, File};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use accmon::internal::config::FileName;
use accmon::internal::views::recording::{header::Header, predecessors};
use anyhow::{Context, anyhow, ensure};

pub struct Destination {
    /// The value of `ACCMON_RECORD`.
    pub setting: OsString,
    pattern: FileName,
    pub directory: PathBuf,
    /// What the first process's file is finally called, unless the user's name has `%p`.
    first: Option<PathBuf>,
    unix_start: u128,
}

impl Destination {
    pub fn prepare(name: &Path) -> anyhow::Result<Self> {
        let parse = |name: &OsString| {
            FileName::new(name).map_err(|cause| anyhow!("--output {name:?}: {cause}"))
        };
        let mut setting = name.as_os_str().to_owned();
        let asked = parse(&setting)?;
        let path = asked.for_process(0);
        let directory = ensure_writable(&path)?;
        let first = (!asked.is_per_process()).then_some(path);
        if let Some(path) = &first {
            if let Ok(old) = fs::symlink_metadata(path) {
                ensure!(old.is_file(), "--output {path:?} is not a regular file");
                // Else a check that follows a failed run would read the run before it.
                match File::open(path).is_ok_and(|old| predecessors::is_worth_keeping(&old)) {
                    true => predecessors::move_aside(path),
                    false => fs::remove_file(path),
                }
                .with_context(|| format!("cannot replace {path:?}"))?;
            }
            setting.push(".%p");
        }
        Ok(Self {
            pattern: parse(&setting)?,
            setting: absolute(setting)?,
            directory,
            first,
            unix_start: SystemTime::now().duration_since(UNIX_EPOCH)?.as_nanos(),
        })
    }

    /// The recordings that were begun since `prepare`, earliest first.
    pub fn collect(&self) -> anyhow::Result<Vec<PathBuf>> {
        let entries = fs::read_dir(&self.directory)?.filter_map(Result::ok);
        let mut found: Vec<_> = entries
            .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_file()))
            .filter_map(|entry| Some((self.start_of(&entry.path())?, entry.path())))
            .collect();
        found.sort();
        let mut paths: Vec<_> = found.into_iter().map(|(_, path)| path).collect();
        if let (Some(path), Some(name)) = (paths.first_mut(), &self.first) {
            fs::rename(&path, name).with_context(|| format!("cannot rename {path:?}"))?;
            path.clone_from(name);
        }
        let here = std::env::current_dir().unwrap_or_default();
        let shorten = |path: &PathBuf| path.strip_prefix(&here).unwrap_or(path).to_owned();
        Ok(paths.iter().map(shorten).collect())
    }

    /// `None` unless the file is a recording of this run.
    fn start_of(&self, path: &Path) -> Option<u64> {
        let name = path.to_string_lossy();
        let numbers = name.split(|c: char| !c.is_ascii_digit());
        // The id may follow other digits. A second copy of the runtime and each `exec` add a number.
        let endings = numbers.flat_map(|digits| (0..digits.len()).map(|from| &digits[from..]));
        let is_named_for = |id| {
            let own = self.pattern.for_process(id);
            let added = (path.as_os_str().as_bytes()).strip_prefix(own.as_os_str().as_bytes());
            let is_numbers = |rest: &[u8]| rest.iter().all(|&it| it == b'.' || it.is_ascii_digit());
            added.is_some_and(|added| matches!(added, [] | [b'.', ..]) && is_numbers(added))
        };
        endings
            .filter_map(|id| id.parse().ok())
            .find(|&id| is_named_for(id))?;
        let start = Header::of_file(&File::open(path).ok()?)?.unix_start;
        (u128::from(start) >= self.unix_start).then_some(start)
    }
}

/// Refuses an output that is the program, or a script or other file that is handed to it.
pub fn ensure_spared(output: &Path, command: &[OsString]) -> anyhow::Result<()> {
    let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
    let expanded = FileName::new(output.as_os_str()).map(|name| name.for_process(0));
    let Some(target) = identity(output).or_else(|| identity(&expanded.ok()?)) else {
        return Ok(());
    };
    let program = Path::new(&command[0]);
    let search = std::env::var_os("PATH").filter(|_| !command[0].as_bytes().contains(&b'/'));
    let mut places = search.iter().flat_map(std::env::split_paths);
    ensure!(
        identity(program) != Some(target)
            && !places.any(|place| identity(&place.join(program)) == Some(target)),
        "{output:?} is the program itself: write to another file"
    );
    let is_recording = || File::open(output).is_ok_and(|file| Header::of_file(&file).is_some());
    let mut arguments = command[1..].iter().map(Path::new);
    ensure!(
        !output.is_file()
            || is_recording()
            || arguments.all(|argument| identity(argument) != Some(target)),
        "{output:?} is one of the program's arguments: write to another file"
    );
    Ok(())
}

/// Fails now, not after a long run, if the file could not be made. Returns its directory.
pub fn ensure_writable(path: &Path) -> anyhow::Result<PathBuf> {
    let mut directory = std::path::absolute(path)?;
    directory.pop();
    tempfile::tempfile_in(&directory)
        .map_err(|error| anyhow!("cannot write {path:?}: {}", error.kind()))?;
    Ok(directory)
}

/// A script may change directory before it starts the program.
fn absolute(pattern: OsString) -> anyhow::Result<OsString> {
    if pattern.as_bytes().starts_with(b"~/") {
        return Ok(pattern);
    }
    let here = std::env::current_dir().context("the current directory is gone")?;
    let parts: Vec<_> = (here.as_os_str().as_bytes().split(|&byte| byte == b'%')).collect();
    let escaped = OsString::from_vec(parts.join(&b"%%"[..]));
    Ok(Path::new(&escaped).join(pattern).into())
}
