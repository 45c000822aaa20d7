//! The file under a recording, handled so that no other file can be damaged.

use std::fs::{File, OpenOptions};
use std::io;
use std::mem::ManuallyDrop;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::Path;

use super::header::{self, Header};
use crate::os::clock;
use crate::os::memory::Pages;
use crate::os::output::{above_standard_streams, without_write_signals};

pub struct RecordingFile {
    file: ManuallyDrop<File>,
    identity: (u64, u64),
    length: u64,
}

fn is_from_before_exec(file: &File) -> bool {
    let mut start = [0; header::SIZE];
    let header = file
        .read_exact_at(&mut start, 0)
        .ok()
        .and_then(|()| Header::parse(&start).ok());
    header
        .filter(|header| header.process == std::process::id())
        .is_some_and(|header| {
            let age = clock::unix_now().saturating_sub(header.unix_start);
            clock::process_start().is_some_and(|start| age <= clock::now().saturating_sub(start))
        })
}

impl RecordingFile {
    /// Empties or creates the file. `WouldBlock` means that it holds the recording of a live process:
    /// another one, or this one before it called `exec`.
    pub fn create(path: &Path) -> io::Result<Self> {
        let mut options = OpenOptions::new();
        options.read(true).write(true).create(true).truncate(false);
        let file = above_standard_streams(options.custom_flags(libc::O_NONBLOCK).open(path)?)?;
        let metadata = file.metadata()?;
        if !metadata.is_file() {
            return Err(io::Error::other("not a regular file"));
        }
        // SAFETY: the descriptor is open.
        if unsafe { libc::flock(file.as_raw_fd(), libc::LOCK_EX | libc::LOCK_NB) } != 0 {
            // Any other error is a file system without locks.
            let error = io::Error::last_os_error();
            if error.kind() == io::ErrorKind::WouldBlock {
                return Err(error);
            }
        }
        if is_from_before_exec(&file) {
            return Err(io::ErrorKind::WouldBlock.into());
        }
        file.set_len(0)?;
        Ok(Self {
            file: ManuallyDrop::new(file),
            identity: (metadata.dev(), metadata.ino()),
            length: 0,
        })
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
        self.length
    }

    /// Whether someone else has cut it short.
    pub fn has_shrunk(&self) -> bool {
        (self.checked().and_then(File::metadata)).is_ok_and(|now| now.len() < self.length)
    }

    /// Reserves disk space up to `length`, or as far as it can, so that a full disk is an error
    /// here and not a fault later.
    pub fn extend(&mut self, length: u64) -> io::Result<()> {
        let (file, missing) = (
            self.checked()?.as_raw_fd(),
            length.saturating_sub(self.length),
        );
        // SAFETY: the descriptor is open.
        let allocate = || match unsafe { libc::fallocate(file, 0, self.length as _, missing as _) }
        {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        };
        if without_write_signals(allocate).is_ok() {
            self.length = length;
            return Ok(());
        }
        self.write_zeros(length)
    }

    /// Slower, but every file system can do it, and it takes what room is left.
    fn write_zeros(&mut self, length: u64) -> io::Result<()> {
        let zeros = Pages::<u8>::lazily_zeroed(length.saturating_sub(self.length).max(1) as usize);
        let zeros = zeros.ok_or(io::Error::from_raw_os_error(libc::ENOMEM))?;
        while self.length < length {
            let (file, missing) = (self.checked()?, (length - self.length) as usize);
            match without_write_signals(|| file.write_at(&zeros[..missing], self.length)) {
                Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
                Ok(written) => self.length += written as u64,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// Maps from `offset`, a multiple of the page size, up to `end`.
    pub fn map(&self, offset: u64, end: u64) -> io::Result<Pages<u8>> {
        Pages::of_file(self.checked()?.as_fd(), offset, (end - offset) as usize)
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
