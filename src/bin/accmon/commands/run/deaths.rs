//! Notes in each recording when its process ended, which a process that is killed cannot do.
//!
//! The kernel closes a recording as its process dies, however far down the family that is.

use std::collections::HashMap;
use std::ffi::{CString, OsStr, OsString};
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::thread::JoinHandle;

use accmon::internal::os::clock;
use accmon::internal::views::recording::header::Header;

use crate::read::stamp_death;

const EVENT_BYTES: usize = size_of::<libc::inotify_event>();
const MOST_FILES: usize = 100_000;

/// Places in the order of events.
#[derive(Default)]
struct Sightings {
    created: u64,
    /// The latest, and when we learnt of it.
    closed: Option<(u64, u64)>,
}

pub struct DeathWatch {
    directory: PathBuf,
    queue: File,
    watch: i32,
    thread: JoinHandle<HashMap<OsString, Sightings>>,
}

fn checked(result: i32) -> io::Result<i32> {
    if result < 0 {
        Err(io::Error::last_os_error())
    } else {
        Ok(result)
    }
}

impl DeathWatch {
    pub fn start(directory: &Path) -> io::Result<Self> {
        let name = CString::new(directory.as_os_str().as_bytes())?;
        // SAFETY: the descriptor is new, so nothing else owns it.
        let queue = unsafe { File::from_raw_fd(checked(libc::inotify_init1(libc::IN_CLOEXEC))?) };
        let kinds = libc::IN_CREATE | libc::IN_CLOSE_WRITE;
        // SAFETY: the descriptor is open, and the name ends in a NUL.
        let watch =
            checked(unsafe { libc::inotify_add_watch(queue.as_raw_fd(), name.as_ptr(), kinds) })?;
        let events = queue.try_clone()?;
        let thread = std::thread::Builder::new().spawn(|| listen(events))?;
        Ok(Self {
            directory: directory.into(),
            queue,
            watch,
            thread,
        })
    }

    /// Stamps the recordings of the processes that have died.
    pub fn finish(self) -> io::Result<()> {
        // SAFETY: the descriptor is open. The thread first sees the events that are queued.
        unsafe { libc::inotify_rm_watch(self.queue.as_raw_fd(), self.watch) };
        let recording = |(name, seen): (OsString, Sightings)| {
            let path = Some(self.directory.join(name)).filter(|path| path.is_file())?;
            let start = Header::of_file(&File::open(&path).ok()?)?.start;
            Some((path, seen, start))
        };
        let files = self.thread.join().unwrap_or_default();
        let files: Vec<_> = files.into_iter().filter_map(recording).collect();
        for (path, seen, _) in &files {
            if let Some((place, time)) = seen.closed {
                // We may have heard late, but it was gone before the next file was made.
                let later = files.iter().filter(|(_, other, _)| other.created > place);
                stamp_death(path, later.map(|&(.., start)| start).fold(time, u64::min))?;
            }
        }
        Ok(())
    }
}

/// Returns when the watch is removed. It has nothing if the kernel dropped events.
fn listen(mut events: File) -> HashMap<OsString, Sightings> {
    let (mut files, mut place, mut buffer) = (HashMap::new(), 0, [0; 16_384]);
    loop {
        let mut rest = match events.read(&mut buffer) {
            Ok(length) => &buffer[..length],
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            Err(_) => return HashMap::new(),
        };
        let time = clock::now();
        while rest.len() >= EVENT_BYTES {
            // SAFETY: there are enough bytes, and any bytes are a valid event.
            let event: libc::inotify_event =
                unsafe { std::ptr::read_unaligned(rest.as_ptr().cast()) };
            let name;
            (name, rest) = rest[EVENT_BYTES..].split_at(event.len as usize);
            let name = OsStr::from_bytes(name.split(|&byte| byte == 0).next().unwrap_or_default());
            place += 1;
            match event.mask {
                libc::IN_IGNORED => return files,
                libc::IN_Q_OVERFLOW => return HashMap::new(),
                _ if files.len() == MOST_FILES && !files.contains_key(name) => {}
                libc::IN_CREATE => {
                    _ = files.insert(
                        name.into(),
                        Sightings {
                            created: place,
                            closed: None,
                        },
                    )
                }
                _ => files.entry(name.into()).or_default().closed = Some((place, time)),
            }
        }
    }
}
