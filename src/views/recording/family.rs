//! What forked children tell the readers of their parent's recording.

use std::fs::{File, OpenOptions};
use std::os::fd::{AsFd, AsRawFd};
use std::path::Path;

use portable_atomic::{AtomicU8, AtomicU32, AtomicU64, Ordering};

use super::header::{self, Header};
use crate::os::bus_error::{self, Range};
use crate::os::clock;
use crate::os::memory::Pages;

/// A mapping of a recording's header, which forked children inherit.
///
/// It also holds a lock. Unlike a descriptor it survives a daemon's closing of all files, so the
/// lock lasts until every child has ended or called `exec`.
#[derive(Clone, Copy)]
pub struct FamilyLink {
    header: *mut u8,
    start: u64,
    process: u32,
}

// SAFETY: the mapping is never unmapped, and is only accessed atomically.
unsafe impl Send for FamilyLink {}

/// On a byte of its own, so that the children of a run that had the file before do not count.
fn lock(header: &Header, kind: libc::c_int) -> libc::flock {
    libc::flock {
        l_type: kind as _,
        l_whence: libc::SEEK_SET as _,
        l_start: (header.start >> 1) as _,
        l_len: 1,
        l_pid: 0,
    }
}

impl Header {
    /// Whether the process, or one forked from it that has not called `exec`, still runs.
    pub fn family_is_running(&self, file: &File) -> bool {
        let mut lock = lock(self, libc::F_WRLCK);
        // SAFETY: the descriptor is open, and the request is valid for reads and writes.
        let answered = unsafe { libc::fcntl(file.as_raw_fd(), libc::F_OFD_GETLK, &mut lock) } == 0;
        answered && lock.l_type != libc::F_UNLCK as libc::c_short
    }
}

impl FamilyLink {
    /// `path` is this process's new recording.
    pub fn open(path: &Path) -> Option<Self> {
        let file = OpenOptions::new().read(true).write(true).open(path).ok()?;
        let header = Header::of_file(&file)?;
        // SAFETY: the descriptor is open, and the request is valid.
        unsafe {
            libc::fcntl(
                file.as_raw_fd(),
                libc::F_OFD_SETLK,
                &lock(&header, libc::F_RDLCK),
            )
        };
        let pages = Pages::<u8>::of_file(file.as_fd(), 0, header::SIZE).ok()?;
        Some(Self {
            header: std::mem::ManuallyDrop::new(pages).as_mut_ptr(),
            start: header.start,
            process: header.process,
        })
    }

    pub fn process(self) -> u32 {
        self.process
    }

    /// False if the file has since been emptied, or taken by another run.
    fn is_intact(self) -> bool {
        let mapping = std::ptr::slice_from_raw_parts(self.header, header::SIZE);
        bus_error::protect(Range::ParentHeader, mapping);
        bus_error::stand_guard(clock::now());
        // SAFETY: the field is mapped and aligned.
        let start = unsafe { AtomicU64::from_ptr(self.header.add(header::START_AT).cast()) };
        u64::from_le(start.load(Ordering::Relaxed)) == self.start
    }

    /// Returns whether this is the first such child.
    pub fn note_unrecorded_child(self) -> bool {
        // SAFETY: the field is mapped.
        let flag = unsafe { AtomicU8::from_ptr(self.header.add(header::UNRECORDED_CHILD_AT)) };
        !self.is_intact() || flag.swap(1, Ordering::Relaxed) == 0
    }

    pub fn note_daemon(self, process: u32) {
        let claim = |index: usize| {
            let place = self.header.wrapping_add(header::DAEMONS_AT + 4 * index);
            // SAFETY: the field is mapped and aligned.
            let entry = unsafe { AtomicU32::from_ptr(place.cast()) };
            let process = process.to_le();
            let before = entry.compare_exchange(0, process, Ordering::Relaxed, Ordering::Relaxed);
            before.is_ok() || before == Err(process)
        };
        _ = self.is_intact() && (0..header::MOST_DAEMONS).any(claim);
    }
}
