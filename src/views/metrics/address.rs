//! The value of `ACCMON_METRICS`.

use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};

use crate::config::parse_switch;

/// Also the default of OpenTelemetry's in-process exporters.
const DEFAULT_PORT: u16 = 9464;

const EXPECTED: &str = "expected PORT or HOST:PORT, such as 9464 or 0.0.0.0:9464";

/// Where to listen; `None` if the value switches the endpoint off.
pub(crate) fn parse_address(text: &str) -> Result<Option<SocketAddr>, &'static str> {
    if let Ok(on) = parse_switch(text) {
        return Ok(on.then_some((Ipv4Addr::LOCALHOST, DEFAULT_PORT).into()));
    }
    let text = text.to_ascii_lowercase();
    let text = text.strip_prefix("http://").unwrap_or(&text);
    let text = text.trim_end_matches("/metrics").trim_end_matches('/');
    let (host, port) = text.rsplit_once(':').unwrap_or(("", text));
    let port: u16 = port.trim().parse().map_err(|_| EXPECTED)?;
    let address = match host.trim() {
        "" | "localhost" => Some((Ipv4Addr::LOCALHOST, port).into()),
        host if is_name(host) => (host, port)
            .to_socket_addrs()
            .ok()
            .and_then(|mut all| all.next()),
        literal => Some(format!("{literal}:{port}").parse().map_err(|_| EXPECTED)?),
    };
    address.map(Some).ok_or("no host has that name")
}

/// The resolver would take a mistyped address too: to it, `0` means every interface.
fn is_name(host: &str) -> bool {
    host.starts_with(|first: char| first.is_ascii_alphabetic())
        && host
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-._".contains(c))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_are_read_as_typed_and_default_to_loopback() {
        for (text, address) in [
            ("9100", "127.0.0.1:9100"),
            (":9100", "127.0.0.1:9100"),
            ("1", "127.0.0.1:9464"),
            ("On", "127.0.0.1:9464"),
            ("LocalHost : 9100", "127.0.0.1:9100"),
            ("HTTP://localhost:9100/metrics", "127.0.0.1:9100"),
            ("0.0.0.0:9100", "0.0.0.0:9100"),
            ("[::1]:0", "[::1]:0"),
        ] {
            assert_eq!(parse_address(text), Ok(address.parse().ok()), "{text}");
        }
        assert_eq!(parse_address("0"), Ok(None));
        for text in [
            "65536",
            "-1",
            "web",
            "localhost",
            "::1",
            "0:80",
            "1.2.3:80",
            "a b:80",
        ] {
            assert_eq!(parse_address(text), Err(EXPECTED), "{text}");
        }
    }
}
