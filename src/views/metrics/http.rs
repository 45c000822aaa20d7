//! The little of HTTP/1.1 that a scrape needs: one request for each connection.

/// A request's line and headers may be this long together.
pub(super) const MAX_REQUEST_BYTES: usize = 8 * 1024;

const PAGE_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Request {
    /// More bytes are needed.
    Partial,
    Page {
        with_body: bool,
    },
    Refused(HttpRefusal),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum HttpRefusal {
    Malformed,
    WrongPath,
    WrongMethod,
    TooLong,
    NoMemory,
}

/// Judges the bytes that a client has sent so far.
pub(super) fn parse(received: &[u8]) -> Request {
    let mut lines = received.split_inclusive(|&byte| byte == b'\n');
    let verdict = match lines.next().filter(|line| line.ends_with(b"\n")) {
        Some(line) => request_line(line),
        None => Request::Partial,
    };
    let headers_ended = lines.any(|line| matches!(line, b"\r\n" | b"\n"));
    if headers_ended || verdict == Request::Refused(HttpRefusal::Malformed) {
        verdict
    } else if received.len() >= MAX_REQUEST_BYTES {
        Request::Refused(HttpRefusal::TooLong)
    } else {
        Request::Partial
    }
}

fn request_line(line: &[u8]) -> Request {
    let mut words = str::from_utf8(line).unwrap_or("").split_ascii_whitespace();
    let (Some(method), Some(target), Some("HTTP/1.0" | "HTTP/1.1"), None) =
        (words.next(), words.next(), words.next(), words.next())
    else {
        return Request::Refused(HttpRefusal::Malformed);
    };
    match (method, target.split('?').next()) {
        ("GET" | "HEAD", Some("/metrics")) => Request::Page {
            with_body: method == "GET",
        },
        ("GET" | "HEAD", _) => Request::Refused(HttpRefusal::WrongPath),
        _ => Request::Refused(HttpRefusal::WrongMethod),
    }
}

/// The status line and headers that go before a page of `length` bytes.
pub(super) fn page_head(length: usize) -> String {
    head("200 OK", PAGE_TYPE, length)
}

/// A whole response.
pub(super) fn refusal(refusal: HttpRefusal) -> String {
    let (status, advice) = match refusal {
        HttpRefusal::Malformed => ("400 Bad Request", "this port speaks plain HTTP/1.1"),
        HttpRefusal::WrongPath => ("404 Not Found", "the metrics are at /metrics"),
        HttpRefusal::WrongMethod => ("405 Method Not Allowed", "use GET"),
        HttpRefusal::TooLong => ("431 Request Header Fields Too Large", "the limit is 8 KiB"),
        HttpRefusal::NoMemory => ("503 Service Unavailable", "the program is out of memory"),
    };
    let body = format!("{status}: {advice}\n");
    head(status, "text/plain; charset=utf-8", body.len()) + &body
}

fn head(status: &str, content_type: &str, length: usize) -> String {
    format!(
        "HTTP/1.1 {status}\r\nContent-Type: {content_type}\r\nContent-Length: {length}\r\n\
         X-Content-Type-Options: nosniff\r\nAllow: GET, HEAD\r\nConnection: close\r\n\r\n"
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_is_partial_until_its_last_byte() {
        let whole = b"GET /metrics?x=1 HTTP/1.1\r\nHost: a\r\n\r\n";
        for length in 0..whole.len() {
            assert_eq!(parse(&whole[..length]), Request::Partial, "{length}");
        }
        assert_eq!(parse(whole), Request::Page { with_body: true });
    }

    #[test]
    fn bare_line_feeds_are_enough() {
        assert_eq!(
            parse(b"HEAD /metrics HTTP/1.0\n\n"),
            Request::Page { with_body: false }
        );
    }
}
