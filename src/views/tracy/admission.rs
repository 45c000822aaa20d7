//! Accepts viewers for Tracy, on its thread, and tells the user of one that has another version.

use std::ffi::c_void;
use std::mem::ManuallyDrop;
use std::net::{TcpListener, TcpStream};
use std::os::fd::{AsRawFd, FromRawFd, IntoRawFd, RawFd};
use std::panic::catch_unwind;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread::Thread;
use std::time::Duration;

use portable_atomic::{AtomicBool, AtomicU64, Ordering};

use crate::os::output::{above_standard_streams, say};
use crate::os::thread::wait_until;

/// The protocol of each minor version that a build can choose. The last is the default.
const VERSIONS: [(u32, u32); 4] = [(74, 12), (76, 13), (82, 14), (83, 15)];
/// A viewer opens with this, and then its protocol.
const GREETING: &[u8; 8] = b"TracyPrf";
const GREETING_PATIENCE: Duration = Duration::from_secs(2);

type Callback = extern "C" fn(*const c_void, RawFd) -> RawFd;

unsafe extern "C" {
    safe fn tracy_queue_protocol() -> u32;
    fn tracy_queue_prepare_greeting();
    fn tracy_socket_prepare(listener: RawFd, admit: Callback, context: *const c_void);
}

pub struct ViewerAdmission {
    session: Mutex<()>,
    forwarder: OnceLock<Thread>,
    has_arrival: AtomicBool,
    /// A bit for each protocol that has had its line.
    refused: AtomicU64,
}

impl ViewerAdmission {
    pub const fn new() -> Self {
        Self {
            session: Mutex::new(()),
            forwarder: OnceLock::new(),
            has_arrival: AtomicBool::new(false),
            refused: AtomicU64::new(0),
        }
    }

    /// On the forwarder's thread, before Tracy starts.
    pub fn install(&'static self, listener: RawFd) {
        extern "C" fn admit(admission: *const c_void, listener: RawFd) -> RawFd {
            // SAFETY: the pointer is the static reference below. The listener is never closed.
            let (admission, listener) = unsafe {
                let listener = ManuallyDrop::new(TcpListener::from_raw_fd(listener));
                (&*admission.cast::<ViewerAdmission>(), listener)
            };
            let viewer = catch_unwind(|| admission.accept(&listener));
            viewer.ok().flatten().map_or(-1, TcpStream::into_raw_fd)
        }
        self.forwarder.get_or_init(std::thread::current);
        // SAFETY: Tracy has no thread yet that could read what this writes.
        unsafe { tracy_socket_prepare(listener, admit, std::ptr::from_ref(self).cast()) };
    }

    pub fn hold_back_next_viewer(&self) -> MutexGuard<'_, ()> {
        self.session.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether someone has connected since the last call.
    pub fn take_arrival(&self) -> bool {
        self.has_arrival.swap(false, Ordering::Relaxed)
    }

    pub fn wake_forwarder(&self) {
        if let Some(forwarder) = self.forwarder.get() {
            forwarder.unpark();
        }
    }

    fn accept(&self, listener: &TcpListener) -> Option<TcpStream> {
        let accepted = listener.accept();
        let Ok(viewer) = accepted.and_then(|(viewer, _)| above_standard_streams(viewer)) else {
            // With no descriptor to spare, Tracy would try again at once.
            std::thread::sleep(Duration::from_millis(100));
            return None;
        };
        let (theirs, ours) = (protocol_of(&viewer)?, tracy_queue_protocol());
        let bit = 1 << (theirs % u64::BITS);
        if theirs != ours && self.refused.fetch_or(bit, Ordering::Relaxed) & bit == 0 {
            explain_refusal(theirs, ours);
        }
        drop(self.hold_back_next_viewer());
        // SAFETY: Tracy has started, since this is its thread.
        unsafe { tracy_queue_prepare_greeting() };
        self.has_arrival.store(true, Ordering::Relaxed);
        self.wake_forwarder();
        // Tracy itself answers one of another version.
        Some(viewer)
    }
}

/// Leaves the greeting for Tracy to read. `None` if this is no viewer.
fn protocol_of(viewer: &TcpStream) -> Option<u32> {
    let mut start = [0u8; GREETING.len() + 4];
    wait_until(GREETING_PATIENCE, || {
        let flags = libc::MSG_PEEK | libc::MSG_DONTWAIT;
        // SAFETY: the buffer is valid for its length.
        let read = unsafe {
            libc::recv(
                viewer.as_raw_fd(),
                start.as_mut_ptr().cast(),
                start.len(),
                flags,
            )
        };
        read == 0 || read == start.len() as isize
    })
    .then_some(())?;
    Some(u32::from_ne_bytes(
        start.strip_prefix(GREETING)?.try_into().ok()?,
    ))
}

fn explain_refusal(theirs: u32, ours: u32) {
    let minor = |protocol| VERSIONS.iter().find(|it| it.0 == protocol).map(|it| it.1);
    let wanted = minor(ours).unwrap_or_default();
    let rebuild = match minor(theirs) {
        None => "rebuild with tracy-0-12, tracy-0-13, tracy-0-14 or, for 0.15, none of them".into(),
        Some(15) => format!("rebuild without tracy-0-{wanted}"),
        Some(minor) => format!("rebuild with tracy-0-{minor}"),
    };
    let viewer = minor(theirs).map_or(format!("protocol {theirs}"), |it| format!("Tracy 0.{it}"));
    say(format_args!(
        "ACCMON_TRACY: a viewer of {viewer} cannot connect: use Tracy 0.{wanted}, or {rebuild} \
         (a cargo feature, or a cabal flag of accelerate-monitor)"
    ));
}
