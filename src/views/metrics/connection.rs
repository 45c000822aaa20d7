//! One client, from its first byte to the end of our answer. Nothing here blocks.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::os::fd::AsRawFd;
use std::rc::Rc;
use std::time::{Duration, Instant};

use super::http::{self, HttpRefusal, MAX_REQUEST_BYTES, Request};
use crate::os::output::above_standard_streams;

/// The time that a client has for its request and our answer; Prometheus's own default.
const LIFETIME: Duration = Duration::from_secs(10);

pub(super) struct Connection {
    stream: TcpStream,
    deadline: Instant,
    stage: Stage,
}

enum Stage {
    Receiving(Vec<u8>),
    AwaitingPage {
        with_body: bool,
    },
    Sending {
        head: String,
        body: Rc<String>,
        sent: usize,
    },
    /// Closing with unread bytes would reset the connection, and could cost the client our answer.
    Discarding {
        allowance: usize,
    },
    Over,
}

impl Stage {
    fn refusing(why: HttpRefusal) -> Self {
        Self::Sending {
            head: http::refusal(why),
            body: Rc::default(),
            sent: 0,
        }
    }
}

impl Connection {
    pub(super) fn new(stream: TcpStream) -> io::Result<Connection> {
        let stream = above_standard_streams(stream)?;
        stream.set_nonblocking(true)?;
        stream.set_nodelay(true)?;
        let stage = Stage::Receiving(Vec::new());
        Ok(Connection {
            stream,
            deadline: Instant::now() + LIFETIME,
            stage,
        })
    }

    pub(super) fn deadline(&self) -> Instant {
        self.deadline
    }

    pub(super) fn is_over(&self, now: Instant) -> bool {
        matches!(self.stage, Stage::Over) || now >= self.deadline
    }

    pub(super) fn awaits_page(&self) -> bool {
        matches!(self.stage, Stage::AwaitingPage { .. })
    }

    pub(super) fn is_sending(&self) -> bool {
        matches!(self.stage, Stage::Sending { .. })
    }

    /// What [`Connection::advance`] is waiting for.
    pub(super) fn interest(&self) -> libc::pollfd {
        let (fd, events) = match self.stage {
            Stage::Receiving(_) | Stage::Discarding { .. } => {
                (self.stream.as_raw_fd(), libc::POLLIN)
            }
            Stage::Sending { .. } => (self.stream.as_raw_fd(), libc::POLLOUT),
            Stage::AwaitingPage { .. } | Stage::Over => (-1, 0),
        };
        libc::pollfd {
            fd,
            events,
            revents: 0,
        }
    }

    /// Answers a client that is waiting for the page; `None` is a page that could not be made.
    pub(super) fn offer_page(&mut self, page: Option<&Rc<String>>) {
        if let Stage::AwaitingPage { with_body } = self.stage {
            self.stage = page.map_or_else(
                || Stage::refusing(HttpRefusal::NoMemory),
                |page| Stage::Sending {
                    head: http::page_head(page.len()),
                    body: if with_body {
                        Rc::clone(page)
                    } else {
                        Rc::default()
                    },
                    sent: 0,
                },
            );
        }
    }

    /// Makes one read or write, so that no client can keep the others waiting.
    pub(super) fn advance(&mut self) {
        match self.step() {
            Ok(None) => {}
            Ok(Some(next)) => self.stage = next,
            Err(error)
                if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
            Err(_) => self.stage = Stage::Over,
        }
    }

    fn step(&mut self) -> io::Result<Option<Stage>> {
        let mut buffer = [0; MAX_REQUEST_BYTES];
        Ok(match &mut self.stage {
            Stage::Receiving(received) => {
                let (room, _) = buffer.split_at_mut(MAX_REQUEST_BYTES - received.len());
                let count = self.stream.read(room)?;
                received.extend(room.iter().take(count));
                match http::parse(received) {
                    Request::Partial => (count == 0).then_some(Stage::Over),
                    Request::Page { with_body } => Some(Stage::AwaitingPage { with_body }),
                    Request::Refused(why) => Some(Stage::refusing(why)),
                }
            }
            Stage::Sending { head, body, sent } => {
                let rest = match sent.checked_sub(head.len()) {
                    None => head.as_bytes().get(*sent..),
                    Some(of_body) => body.as_bytes().get(of_body..),
                };
                *sent += self.stream.write(rest.unwrap_or_default())?;
                if *sent < head.len() + body.len() {
                    return Ok(None);
                }
                self.stream.shutdown(Shutdown::Write)?;
                Some(Stage::Discarding {
                    allowance: 8 * MAX_REQUEST_BYTES,
                })
            }
            Stage::Discarding { allowance } => {
                let count = self.stream.read(&mut buffer)?;
                *allowance = allowance.saturating_sub(count);
                (count == 0 || *allowance == 0).then_some(Stage::Over)
            }
            Stage::AwaitingPage { .. } | Stage::Over => None,
        })
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        // A forked child may hold a copy of the socket, and then closing ours would not end it.
        _ = self.stream.shutdown(Shutdown::Both);
    }
}
