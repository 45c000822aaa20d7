//! TCP ports that no other test, in this process or another, will be given.

use std::net::{Ipv4Addr, TcpListener};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};

/// Below Linux's ephemeral range, so that no outgoing connection takes a port before its test does.
const FIRST_PORT: u32 = 20_000;
const PORTS: u32 = 12_000;

/// A loopback port that is unused now and stays reserved until this process ends.
pub fn free_port() -> u16 {
    let start = std::process::id().wrapping_mul(97) % PORTS;
    (0..PORTS)
        .map(|step| (FIRST_PORT + (start + step) % PORTS) as u16)
        .find(|&port| reserve(port) && TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok())
        .expect("no free port")
}

/// An abstract socket name is a machine-wide lock that the kernel drops with its process.
fn reserve(port: u16) -> bool {
    SocketAddr::from_abstract_name(format!("accmon-test-port-{port}"))
        .and_then(|name| UnixDatagram::bind_addr(&name))
        .map(std::mem::forget)
        .is_ok()
}
