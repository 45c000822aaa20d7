//! Tracy's descriptors. We bind the port ourselves, to choose the address and to report failure.

use std::fs::{self, File};
use std::io;
use std::mem::ManuallyDrop;
use std::net::{IpAddr, TcpListener};
use std::os::fd::{AsRawFd, FromRawFd, RawFd};
use std::path::Path;

use crate::os::net;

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

fn open_descriptors() -> Vec<RawFd> {
    let entries = fs::read_dir("/proc/self/fd")
        .into_iter()
        .flatten()
        .flatten();
    entries
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .collect()
}

fn is_tcp_on(port: u16, descriptor: RawFd) -> bool {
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
                .is_ok_and(|address| address.port() == port)
    }
}

/// The viewer's connection, which from now on `exec` closes: Tracy accepts it without that flag.
pub fn claim_viewer(port: u16, listener: RawFd) -> Option<RawFd> {
    let is_viewer = |&descriptor: &RawFd| descriptor != listener && is_tcp_on(port, descriptor);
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
pub fn disown(port: u16) {
    for descriptor in open_descriptors() {
        // A Tracy built with call stacks reads this file as it starts. The child's `exit` would
        // move the shared offset, and the parent would abort on what it read next.
        let reads_kernel_symbols = || {
            let target = fs::read_link(format!("/proc/self/fd/{descriptor}"));
            target.is_ok_and(|target| target == Path::new("/proc/kallsyms"))
        };
        if is_tcp_on(port, descriptor) {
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
