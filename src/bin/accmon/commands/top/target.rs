//! The process that is being looked at. It is only read: never stopped, traced or signalled.

use std::cell::Cell;
use std::io::{self, ErrorKind};
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{fmt, fs, thread};

use accmon::internal::inspect::{DIRECTORY_AT, Inspection};
use accmon::internal::model::Snapshot;
use accmon::internal::model::text::{Decoded, Printable};
use anyhow::{Result, anyhow, bail};

use super::{note, refusal};
use crate::read::{named_by_stack, symbols::Symbols};

/// A read can block for ever, on a hung file system or a page that the process itself must supply.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct WatchedProcess {
    pub pid: i32,
    name: String,
    /// Tells it from a later process with the same id.
    start_ticks: u64,
}

pub struct LedgerReading {
    pub time: Instant,
    inspection: Inspection,
}

impl LedgerReading {
    pub fn snapshot(&self) -> Snapshot<'_> {
        thread_local!(static SYMBOLS: Symbols = Symbols::default());
        (self.inspection)
            .snapshot(|holding, stack| named_by_stack(holding, SYMBOLS.with(|it| it.stack(stack))))
    }

    pub fn is_consistent(&self) -> bool {
        self.inspection.consistent
    }
}

impl fmt::Display for WatchedProcess {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "process {} ({})", self.pid, Printable(&self.name))
    }
}

impl WatchedProcess {
    pub fn open(pid: i32) -> Result<Self> {
        let parse = |stat: &str| {
            let (name, fields) = stat.split_once('(')?.1.rsplit_once(')')?;
            let start_ticks = fields.split_whitespace().nth(19)?.parse().ok()?;
            Some(Self {
                pid,
                name: name.into(),
                start_ticks,
            })
        };
        match fs::read(format!("/proc/{pid}/stat")) {
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                bail!(refusal::explain(pid))
            }
            stat => (stat
                .ok()
                .and_then(|stat| parse(&Decoded(&stat).to_string())))
            .ok_or_else(|| {
                anyhow!(
                    "there is no process {pid} here; one in a container has another id outside it"
                )
            }),
        }
    }

    pub fn has_ended(&self) -> bool {
        let is_the_same = Self::open(self.pid).is_ok_and(|now| now.start_ticks == self.start_ticks);
        !is_the_same || matches!(self.running_thread(), Ok(None))
    }

    pub fn read(&self) -> Result<LedgerReading> {
        let reading = self.begin_reading().recv_timeout(PATIENCE);
        reading.unwrap_or_else(|_| bail!("the memory of {self} could not be read in {PATIENCE:?}"))
    }

    /// On a thread of its own, which is abandoned if it blocks.
    pub fn begin_reading(&self) -> mpsc::Receiver<Result<LedgerReading>> {
        let (sender, receiver) = mpsc::channel();
        let target = self.clone();
        thread::spawn(move || {
            let reading = target.read_here();
            // Whatever was read, it may have been from a ruin or from another process.
            let ended = target
                .has_ended()
                .then(|| Err(anyhow!("{target} has ended")));
            _ = sender.send(ended.unwrap_or(reading));
        });
        receiver
    }

    /// Any thread's id and mappings: the first thread may have exited before the others.
    fn running_thread(&self) -> io::Result<Option<(i32, String)>> {
        for thread in fs::read_dir(format!("/proc/{}/task", self.pid))? {
            let thread = thread?;
            match (
                fs::read(thread.path().join("maps")),
                thread.file_name().to_string_lossy().parse(),
            ) {
                (Err(error), _) if error.kind() == ErrorKind::PermissionDenied => {
                    return Err(error);
                }
                (Ok(maps), Ok(id)) if !maps.is_empty() => {
                    return Ok(Some((id, String::from_utf8_lossy(&maps).into())));
                }
                _ => {}
            }
        }
        Ok(None)
    }

    /// Looks for the monitor each time, since the process may have called `exec`.
    fn read_here(&self) -> Result<LedgerReading> {
        let (thread, maps) = match self.running_thread() {
            Ok(Some(found)) => found,
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                bail!(refusal::explain(self.pid))
            }
            _ => bail!("{self} has ended"),
        };
        let is_refused = Cell::new(false);
        let read = |address, into: &mut [u8]| {
            let outcome = read_memory(thread, address, into);
            let kind = outcome.as_ref().err().map(io::Error::kind);
            is_refused.set(
                is_refused.get()
                    || matches!(
                        kind,
                        Some(ErrorKind::PermissionDenied | ErrorKind::Unsupported)
                    ),
            );
            outcome.is_ok()
        };
        let has_started = |&presence: &u64| {
            let mut started = [0];
            read(
                presence.wrapping_add(size_of::<usize>() as u64),
                &mut started,
            ) && started == [1]
        };
        let presence = note::find_presences(&maps, &read)
            .into_iter()
            .find(has_started);
        let Some(presence) = presence else {
            if is_refused.get() {
                bail!(refusal::explain(self.pid));
            }
            bail!("{self} is not linked to accelerate-monitor; start it with `accmon run --heap`");
        };
        // A presence begins with its size.
        let word = |offset: usize| {
            let mut bytes = [0; 8];
            read(presence.wrapping_add(offset as u64), &mut bytes)
                .then(|| u64::from_ne_bytes(bytes))
        };
        if word(0).is_some_and(|size| size <= DIRECTORY_AT as u64) {
            bail!("{self} has a version of the monitor from before `accmon top`; link it again");
        }
        let inspection = Inspection::read(word(DIRECTORY_AT).unwrap_or(0), &mut &read);
        let inspection = inspection.map_err(|cause| anyhow!("cannot read {self}: {cause}"))?;
        Ok(LedgerReading {
            time: Instant::now(),
            inspection,
        })
    }
}

fn read_memory(thread: i32, address: u64, into: &mut [u8]) -> io::Result<()> {
    let iov_len = into.len();
    let [ours, theirs] = [into.as_mut_ptr().cast(), address as *mut _]
        .map(|iov_base| libc::iovec { iov_base, iov_len });
    // SAFETY: only our own buffer is written, within its length. The kernel checks the other range.
    match unsafe { libc::process_vm_readv(thread, &ours, 1, &theirs, 1, 0) } {
        ..0 => Err(io::Error::last_os_error()),
        count if count as usize == iov_len => Ok(()),
        _ => Err(ErrorKind::UnexpectedEof.into()),
    }
}
