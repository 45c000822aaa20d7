//! Listening sockets.

use std::io;
use std::net::{SocketAddr, TcpListener};

/// A listener that is closed on `exec` and does not occupy a standard stream's descriptor.
pub fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    super::output::above_standard_streams(TcpListener::bind(address)?)
}
