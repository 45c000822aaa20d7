//! Telling whether descriptor 2 is still a place for messages.
//!
//! A daemon that closes it gets it back for the next file that it opens, which may be its data.

use std::mem::MaybeUninit;
use std::os::fd::RawFd;
use std::sync::OnceLock;

use libc::{STDERR_FILENO, STDIN_FILENO, STDOUT_FILENO};

/// Device and inode.
type Identity = Option<(u64, u64)>;

/// Of stdin and stderr.
static AT_START: OnceLock<[Identity; 2]> = OnceLock::new();

fn status(descriptor: RawFd) -> Option<libc::stat> {
    let mut status = MaybeUninit::uninit();
    // SAFETY: it is valid for writes, and is filled in if the call succeeds.
    unsafe { (libc::fstat(descriptor, status.as_mut_ptr()) == 0).then(|| status.assume_init()) }
}

fn identity(descriptor: RawFd) -> Identity {
    status(descriptor).map(|status| (status.st_dev, status.st_ino))
}

pub fn remember() {
    AT_START.get_or_init(|| [STDIN_FILENO, STDERR_FILENO].map(identity));
}

/// Whether it is what the process started with, or a terminal.
pub fn is_original() -> bool {
    let is_same = |[_, stderr]: &[Identity; 2]| *stderr == identity(STDERR_FILENO);
    // SAFETY: takes no pointer.
    AT_START.get().is_none_or(is_same) || unsafe { libc::isatty(STDERR_FILENO) } == 1
}

/// Whether it has been redirected, rather than closed and reused: then stdin would have been reused
/// for a file or socket too, or the descriptor would have been opened to close on `exec`.
pub fn looks_redirected() -> bool {
    let is_device = |status: libc::stat| status.st_mode & libc::S_IFMT == libc::S_IFCHR;
    let stdin_is_as_before = AT_START
        .get()
        .is_some_and(|it| it[0] == identity(STDIN_FILENO));
    // SAFETY: takes no pointer.
    let closes_on_exec = unsafe { libc::fcntl(STDERR_FILENO, libc::F_GETFD) } != 0;
    let stdin_is_plausible = stdin_is_as_before || status(STDIN_FILENO).is_none_or(is_device);
    identity(STDOUT_FILENO) == identity(STDERR_FILENO) || stdin_is_plausible && !closes_on_exec
}
