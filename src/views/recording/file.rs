//! The file under a recording, handled so that no other file can be damaged.

use std::fs::{File, OpenOptions};
use std::io;
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::Path;

use portable_atomic::{AtomicU64, Ordering::Relaxed};

use super::header::{CALLED_EXEC_AT, Header};
use super::predecessors;
use crate::os::clock;
use crate::os::memory::{Pages, page_size};
use crate::os::output::{above_standard_streams, without_write_signals};

const ZEROS_AT_ONCE: usize = 1 << 19;

pub struct RecordingFile {
    file: ManuallyDrop<File>,
    identity: (u64, u64),
    length: AtomicU64,
    /// Never written, so they take no memory.
    zeros: Pages<u8>,
}

/// Whose recording keeps a file from being used.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Occupant {
    RunningProcess,
    /// This process, before it called `exec`.
    EarlierImage,
    /// One that died, whose file cannot be moved aside.
    DeadProcess,
}

fn is_from_before_exec(header: &Header) -> bool {
    let age = clock::unix_now().saturating_sub(header.unix_start);
    header.process == std::process::id()
        && clock::process_start().is_some_and(|start| age <= clock::now().saturating_sub(start))
}

fn is_locked(file: &File) -> bool {
    // SAFETY: the descriptor is open.
    let result = unsafe { libc::flock(file.as_raw_fd(), libc::LOCK_EX | libc::LOCK_NB) };
    // Any other error is a file system without locks.
    result != 0 && io::Error::last_os_error().kind() == io::ErrorKind::WouldBlock
}

impl RecordingFile {
    /// Empties or creates the file, after moving aside a recording that is worth keeping.
    pub fn create(path: &Path) -> io::Result<Result<Self, Occupant>> {
        let mut options = OpenOptions::new();
        options.read(true).write(true).create(true).truncate(false);
        let file = above_standard_streams(options.custom_flags(libc::O_NONBLOCK).open(path)?)?;
        let metadata = file.metadata()?;
        if !metadata.is_file() {
            return Err(io::Error::other("not a regular file"));
        }
        let identity = (metadata.dev(), metadata.ino());
        // Another process that starts now may have moved the file aside since we opened it.
        let has_moved = || !(path.metadata()).is_ok_and(|now| (now.dev(), now.ino()) == identity);
        if is_locked(&file) || has_moved() {
            return Ok(Err(Occupant::RunningProcess));
        }
        if let Some(earlier) = Header::of_file(&file).filter(is_from_before_exec) {
            // In version 1, that byte is a record's.
            if earlier.layout.is_some() {
                _ = without_write_signals(|| file.write_all_at(&[1], CALLED_EXEC_AT as u64));
            }
            return Ok(Err(Occupant::EarlierImage));
        }
        if predecessors::is_worth_keeping(&file) {
            return match predecessors::move_aside(path) {
                Ok(()) => Self::create(path),
                Err(_) => Ok(Err(Occupant::DeadProcess)),
            };
        }
        // ext4 writes a file out as it is closed if it was ever truncated, even from nothing.
        if file.metadata()?.len() > 0 {
            file.set_len(0)?;
        }
        Ok(Ok(Self {
            file: ManuallyDrop::new(file),
            identity,
            length: AtomicU64::new(0),
            zeros: Pages::lazily_zeroed(ZEROS_AT_ONCE).ok_or(io::ErrorKind::OutOfMemory)?,
        }))
    }

    /// A host that closes every descriptor may since have opened its own file under our number.
    fn checked(&self) -> io::Result<&File> {
        let metadata = self.file.metadata()?;
        if (metadata.dev(), metadata.ino()) == self.identity {
            Ok(&self.file)
        } else {
            Err(io::Error::from_raw_os_error(libc::EBADF))
        }
    }

    pub fn length(&self) -> u64 {
        self.length.load(Relaxed)
    }

    /// Whether someone else has cut it short.
    pub fn has_shrunk(&self) -> bool {
        (self.checked().and_then(File::metadata)).is_ok_and(|now| now.len() < self.length())
    }

    /// Reserves disk space up to `length`, or as far as it can, so that a full disk is an error
    /// here and not a fault later.
    pub fn extend(&self, length: u64) -> io::Result<()> {
        self.write_zeros(self.length()..length)
    }

    /// Pages that are written get mapped at a third of the cost of those that `fallocate` gives, and
    /// their old contents are never read from disk.
    pub fn write_zeros(&self, range: Range<u64>) -> io::Result<()> {
        (range.clone().step_by(ZEROS_AT_ONCE)).try_for_each(|offset| {
            let length = ZEROS_AT_ONCE.min((range.end - offset) as usize);
            self.write(offset, &self.zeros[..length])
        })
    }

    pub fn write(&self, mut offset: u64, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            let file = self.checked()?;
            match without_write_signals(|| file.write_at(bytes, offset)) {
                Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
                Ok(written) => {
                    (offset, bytes) = (offset + written as u64, &bytes[written..]);
                    self.length.fetch_max(offset, Relaxed);
                }
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    pub fn read(&self, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
        self.checked()?.read_exact_at(bytes, offset)
    }

    /// Starts bringing `range` back from disk, so that a later read does not wait.
    pub fn read_ahead(&self, range: Range<u64>) {
        if let Ok(file) = self.checked() {
            let (offset, length) = (range.start as _, (range.end - range.start) as _);
            // SAFETY: the descriptor is open.
            unsafe {
                libc::posix_fadvise(file.as_raw_fd(), offset, length, libc::POSIX_FADV_WILLNEED)
            };
        }
    }

    /// Maps `place`, from the start of its first page. Taking all the faults at once is cheaper,
    /// except at the start of the file, most of which a short run never reaches.
    pub fn map(&self, place: Range<u64>) -> io::Result<Pages<u8>> {
        let offset = place.start - place.start % page_size() as u64;
        let pages = Pages::of_file(
            self.checked()?.as_fd(),
            offset,
            (place.end - offset) as usize,
        )?;
        if offset > 0 {
            pages.prefault();
        }
        Ok(pages)
    }

    pub fn truncate(&self, length: u64) -> io::Result<()> {
        self.checked()?.set_len(length)
    }
}

impl Drop for RecordingFile {
    fn drop(&mut self) {
        if self.checked().is_ok() {
            // SAFETY: the file is not used again.
            unsafe { ManuallyDrop::drop(&mut self.file) }
        }
    }
}
