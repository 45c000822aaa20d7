//! Writing that cannot kill or hang the host, and that allocates nothing.

use std::fmt;
use std::io::{self, Write};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::time::Duration;

use portable_atomic::{AtomicBool, Ordering};

use super::thread::{BlockedSignals, signal_set};
use super::{SavedErrno, stderr};

/// How long a report waits for a reader that has stopped reading.
pub const REPORT_PATIENCE: Duration = Duration::from_secs(2);

/// Runs `write` so that a closed pipe or a file size limit gives an error and not a fatal signal.
pub fn without_write_signals<T>(write: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    let blocked = BlockedSignals::block(&signal_set(&[libc::SIGPIPE, libc::SIGXFSZ]));
    let result = write();
    let raised = match result.as_ref().map_err(io::Error::raw_os_error) {
        Err(Some(libc::EPIPE)) => libc::SIGPIPE,
        Err(Some(libc::EFBIG)) => libc::SIGXFSZ,
        _ => return result,
    };
    let at_once = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: the sets and the timeout are initialised.
    unsafe {
        // If the host blocks it too, a pending one may be the host's own.
        if libc::sigismember(&blocked.previous, raised) == 0 {
            libc::sigtimedwait(&signal_set(&[raised]), std::ptr::null_mut(), &at_once);
        }
    }
    result
}

/// Whether `events` are ready on `descriptor` within `patience`. An error counts as ready.
pub fn poll(descriptor: RawFd, events: libc::c_short, patience: Duration) -> bool {
    let mut request = libc::pollfd {
        fd: descriptor,
        events,
        revents: 0,
    };
    // SAFETY: one valid request.
    unsafe { libc::poll(&mut request, 1, patience.as_millis() as i32) != 0 }
}

/// Moves a descriptor off 0, 1 and 2, where a host that closed its own would write into it.
pub fn above_standard_streams<T: From<OwnedFd> + Into<OwnedFd>>(owner: T) -> io::Result<T> {
    let descriptor: OwnedFd = owner.into();
    if descriptor.as_raw_fd() > libc::STDERR_FILENO {
        return Ok(descriptor.into());
    }
    // SAFETY: the descriptor is open.
    match unsafe { libc::fcntl(descriptor.as_raw_fd(), libc::F_DUPFD_CLOEXEC, 3) } {
        -1 => Err(io::Error::last_os_error()),
        // SAFETY: the copy is new, so nothing else owns it.
        copy => Ok(unsafe { OwnedFd::from_raw_fd(copy) }.into()),
    }
}

/// A buffered writer to a descriptor that it does not own. It must be flushed.
pub struct Output {
    descriptor: RawFd,
    patience: Duration,
    /// No more than `PIPE_BUF`, so that a write to a pipe that polled ready does not block.
    buffer: [u8; 4096],
    filled: usize,
}

impl Output {
    pub fn new(descriptor: RawFd, patience: Duration) -> Self {
        Self {
            descriptor,
            patience,
            buffer: [0; 4096],
            filled: 0,
        }
    }

    fn send(&self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            if !poll(self.descriptor, libc::POLLOUT, self.patience) {
                return Err(io::ErrorKind::TimedOut.into());
            }
            // SAFETY: `bytes` is valid for reads.
            match unsafe { libc::write(self.descriptor, bytes.as_ptr().cast(), bytes.len()) } {
                -1 => match io::Error::last_os_error() {
                    error if error.kind() == io::ErrorKind::Interrupted => {}
                    error => return Err(error),
                },
                written => bytes = &bytes[written as usize..],
            }
        }
        Ok(())
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.filled == self.buffer.len() {
            self.flush()?;
        }
        let written = (&mut self.buffer[self.filled..]).write(bytes)?;
        self.filled += written;
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        let filled = std::mem::take(&mut self.filled);
        without_write_signals(|| self.send(&self.buffer[..filled]))
    }
}

static FOLLOWS_REDIRECTIONS: AtomicBool = AtomicBool::new(false);

/// The user has asked for output, so from now on lines go even to a stderr that was redirected.
pub fn follow_redirections() {
    FOLLOWS_REDIRECTIONS.store(true, Ordering::Relaxed);
}

fn write_stderr(
    was_asked_for: bool,
    patience: Duration,
    write: impl FnOnce(&mut Output) -> io::Result<()>,
) {
    let _errno = SavedErrno::save();
    if stderr::is_original() || was_asked_for && stderr::looks_redirected() {
        let mut output = Output::new(libc::STDERR_FILENO, patience);
        let _nowhere_to_report = write(&mut output).and_then(|()| output.flush());
    }
}

/// Writes a report to stderr. If that is closed, or stays full for `patience`, the text is lost.
pub fn to_stderr(patience: Duration, write: impl FnOnce(&mut Output) -> io::Result<()>) {
    write_stderr(true, patience, write);
}

/// Prints one line on stderr. It never waits, so hooks may call it.
#[cold]
pub fn say(message: fmt::Arguments) {
    let was_asked_for = FOLLOWS_REDIRECTIONS.load(Ordering::Relaxed);
    write_stderr(was_asked_for, Duration::ZERO, |out| {
        writeln!(out, "accmon: {message}")
    });
}

/// Shows an I/O error. The standard `Display` allocates, and these are often out-of-memory errors.
pub struct Cause<'a>(pub &'a io::Error);

impl fmt::Display for Cause<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Some(code) = self.0.raw_os_error() else {
            return self.0.fmt(f);
        };
        let mut text = [0u8; 128];
        // SAFETY: the buffer is valid for its length, less one byte that stays NUL.
        unsafe { libc::strerror_r(code, text.as_mut_ptr().cast(), text.len() - 1) };
        let text = std::ffi::CStr::from_bytes_until_nul(&text).map_err(|_| fmt::Error)?;
        f.write_str(text.to_str().unwrap_or("unknown error"))
    }
}
