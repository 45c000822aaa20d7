//! Serves every client from one thread, within fixed bounds on memory and on snapshots taken.

use std::io::{self, ErrorKind};
use std::net::{SocketAddr, TcpListener};
use std::os::fd::AsRawFd;
use std::rc::Rc;
use std::time::{Duration, Instant};

use super::connection::Connection;
use crate::os::{memory, net};

const MAX_CONNECTIONS: usize = 16;

/// Slow readers that may keep an earlier page in memory when a new one is made.
const MAX_SLOW_READERS: usize = 3;

/// Making a page takes the hooks' lock, so clients share the next one rather than each causing one.
const PAGE_INTERVAL: Duration = Duration::from_millis(100);

/// The pause after a failure that will not clear at once, such as running out of descriptors.
const BACK_OFF: Duration = Duration::from_millis(100);

pub(crate) struct Endpoint {
    listener: TcpListener,
    address: SocketAddr,
}

impl Endpoint {
    pub(crate) fn bind(address: SocketAddr) -> io::Result<Self> {
        let listener = net::listen(address)?;
        listener.set_nonblocking(true)?;
        let address = listener.local_addr()?;
        Ok(Self { listener, address })
    }

    pub(crate) fn address(&self) -> SocketAddr {
        self.address
    }

    /// A daemon closes descriptors that it did not open, and then reuses their numbers.
    fn is_still_ours(&self) -> bool {
        self.listener
            .local_addr()
            .is_ok_and(|address| address == self.address)
    }

    /// Frees the port in every process that shares it, and makes [`Self::serve`] return.
    pub(crate) fn shut_down(&self) {
        if self.is_still_ours() {
            // SAFETY: no preconditions.
            unsafe { libc::shutdown(self.listener.as_raw_fd(), libc::SHUT_RDWR) };
        }
    }

    /// Lets go of the port in this process only.
    ///
    /// # Safety
    /// The endpoint must not be used or dropped afterwards.
    pub(crate) unsafe fn close(&self) {
        if self.is_still_ours() {
            // SAFETY: the caller promises that nothing else closes or uses the descriptor.
            unsafe { libc::close(self.listener.as_raw_fd()) };
        }
    }

    /// Answers requests for as long as the port is ours. `make_page` fails if memory is short.
    pub(crate) fn serve(&self, mut make_page: impl FnMut() -> Option<String>) {
        let mut clients: Vec<Connection> = Vec::with_capacity(MAX_CONNECTIONS);
        let mut watched = Vec::with_capacity(MAX_CONNECTIONS + 1);
        let mut next_page = Instant::now();
        loop {
            watched.clear();
            watched.extend(clients.iter().map(Connection::interest));
            watched.push(libc::pollfd {
                fd: self.listener.as_raw_fd(),
                events: libc::POLLIN,
                revents: 0,
            });
            let wake_time = |client: &Connection| {
                if client.awaits_page() {
                    next_page
                } else {
                    client.deadline()
                }
            };
            poll(&mut watched, clients.iter().map(wake_time).min());

            if !self.is_still_ours() {
                // Their numbers may be the host's by now too.
                return std::mem::forget(clients);
            }
            let listener_events = watched.pop().map_or(0, |listener| listener.revents);
            if listener_events & libc::POLLHUP != 0 {
                return;
            }
            if !memory::has_headroom(1 << 20) {
                clients.clear();
                std::thread::sleep(BACK_OFF);
                continue;
            }
            for (client, _) in clients
                .iter_mut()
                .zip(&watched)
                .filter(|(_, it)| it.revents != 0)
            {
                client.advance();
            }
            let now = Instant::now();
            clients.retain(|client| !client.is_over(now));
            if now >= next_page && clients.iter().any(Connection::awaits_page) {
                answer(&mut clients, &mut make_page);
                // However long a page takes, making them uses at most a tenth of the time.
                next_page = now + PAGE_INTERVAL.max(10 * now.elapsed());
            }
            if listener_events != 0 {
                self.accept(&mut clients);
            }
        }
    }

    fn accept(&self, clients: &mut Vec<Connection>) {
        match (self.listener.accept()).and_then(|(stream, _)| Connection::new(stream)) {
            Ok(client) => {
                if clients.len() == MAX_CONNECTIONS {
                    // Make room, or a few silent clients would shut Prometheus out.
                    let idle = clients
                        .iter()
                        .position(|it| !it.awaits_page() && !it.is_sending());
                    clients.remove(idle.unwrap_or(0));
                }
                clients.push(client);
            }
            Err(error)
                if matches!(
                    error.kind(),
                    ErrorKind::WouldBlock | ErrorKind::ConnectionAborted
                ) => {}
            Err(_) => std::thread::sleep(BACK_OFF),
        }
    }
}

fn answer(clients: &mut Vec<Connection>, make_page: impl FnOnce() -> Option<String>) {
    let mut slow_readers = clients.iter().filter(|client| client.is_sending()).count();
    clients.retain(|client| {
        let is_cut_off = client.is_sending() && slow_readers > MAX_SLOW_READERS;
        slow_readers -= usize::from(is_cut_off);
        !is_cut_off
    });
    let page = make_page().map(Rc::new);
    for client in clients {
        client.offer_page(page.as_ref());
    }
}

fn poll(watched: &mut [libc::pollfd], until: Option<Instant>) {
    let timeout_ms = until.map_or(-1, |until| {
        let left = until.saturating_duration_since(Instant::now());
        left.as_micros().div_ceil(1000) as libc::c_int
    });
    // SAFETY: the pointer and the length are those of one live slice.
    if unsafe { libc::poll(watched.as_mut_ptr(), watched.len() as _, timeout_ms) } < 0 {
        std::thread::sleep(BACK_OFF);
    }
}
