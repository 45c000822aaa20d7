//! Tracy's descriptors. We bind the port ourselves, to choose the address and to report failure.

use std::fs::{self, File};
use std::io;
use std::mem::ManuallyDrop;
use std::net::{IpAddr, SocketAddr, TcpListener};
use std::os::fd::{AsRawFd, FromRawFd, RawFd};
use std::path::Path;
use std::time::Duration;

use crate::os::net;
use crate::os::output::poll;

pub const DEFAULT_PORT: u16 = 8086;
const PORTS_TRIED: u16 = 20;

/// With no port given, it takes the first free one of those that Tracy itself would try.
pub fn listen(address: IpAddr, port: Option<u16>) -> io::Result<TcpListener> {
    let listen = |port| net::listen((address, port).into());
    let first = listen(port.unwrap_or(DEFAULT_PORT));
    let mut others = (1..PORTS_TRIED).filter(|_| port.is_none());
    first.or_else(|error| {
        others
            .find_map(|step| listen(DEFAULT_PORT + step).ok())
            .ok_or(error)
    })
}

/// Blocks until someone connects.
pub fn wait_for_viewer(listener: RawFd, address: SocketAddr) -> Result<(), &'static str> {
    while !poll(listener, libc::POLLIN, Duration::from_secs(86_400)) {}
    (is_bound_to(address, listener).then_some(())).ok_or("the program closed Tracy's socket")
}

/// Stops listening. The descriptor stays open, since other threads know its number.
pub fn refuse_viewers(listener: RawFd) {
    // SAFETY: it touches no memory.
    unsafe { libc::shutdown(listener, libc::SHUT_RDWR) };
}

fn open_descriptors() -> Vec<RawFd> {
    // Unlike /proc/self, this outlives the main thread.
    let entries = fs::read_dir("/proc/thread-self/fd")
        .into_iter()
        .flatten()
        .flatten();
    entries
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .collect()
}

/// Whether it is our listener or one of its connections. The host may use the same port at another address.
fn is_bound_to(ours: SocketAddr, descriptor: RawFd) -> bool {
    let is_ours = |local: SocketAddr| {
        let is_covered = ours.ip().is_unspecified() && local.is_ipv4() == ours.is_ipv4();
        local.port() == ours.port() && (local.ip() == ours.ip() || is_covered)
    };
    let (mut kind, mut size): (libc::c_int, libc::socklen_t) = (0, 4);
    // SAFETY: both outputs are valid; the listener only asks for its address, and is never closed.
    unsafe {
        libc::getsockopt(
            descriptor,
            libc::SOL_SOCKET,
            libc::SO_PROTOCOL,
            (&raw mut kind).cast(),
            &mut size,
        );
        kind == libc::IPPROTO_TCP
            && (ManuallyDrop::new(TcpListener::from_raw_fd(descriptor)).local_addr())
                .is_ok_and(is_ours)
    }
}

/// The viewer's connection, which from now on `exec` closes: Tracy alone would not set that flag.
pub fn claim_viewer(address: SocketAddr, listener: RawFd) -> Option<RawFd> {
    let is_viewer =
        |&descriptor: &RawFd| descriptor != listener && is_bound_to(address, descriptor);
    let viewer = open_descriptors().into_iter().find(is_viewer)?;
    // SAFETY: it only sets a flag.
    unsafe { libc::fcntl(viewer, libc::F_SETFD, libc::FD_CLOEXEC) };
    Some(viewer)
}

/// Bytes that were sent on a socket and that its peer has not taken.
pub fn untaken_bytes(socket: RawFd) -> libc::c_int {
    let mut bytes = 0;
    // SAFETY: this request writes one int, or fails.
    unsafe { libc::ioctl(socket, libc::TIOCOUTQ, &raw mut bytes) };
    bytes
}

/// In a forked child: lets go of the parent's port and viewer.
pub fn disown(address: SocketAddr) {
    for descriptor in open_descriptors() {
        // A Tracy built with call stacks reads this file as it starts. The child's `exit` would
        // move the shared offset, and the parent would abort on what it read next.
        let reads_kernel_symbols = || {
            let target = fs::read_link(format!("/proc/thread-self/fd/{descriptor}"));
            target.is_ok_and(|target| target == Path::new("/proc/kallsyms"))
        };
        if is_bound_to(address, descriptor) {
            // SAFETY: the threads that owned it do not exist in the child.
            unsafe { libc::close(descriptor) };
        } else if reads_kernel_symbols()
            && let Ok(nothing) = File::open("/dev/null")
        {
            // SAFETY: likewise, and the number stays valid for the C library's stream.
            unsafe { libc::dup3(nothing.as_raw_fd(), descriptor, libc::O_CLOEXEC) };
        }
    }
}
