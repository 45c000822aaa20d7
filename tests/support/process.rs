//! What `/proc` says about a running program.

use std::collections::BTreeSet;
use std::fs;
use std::net::{IpAddr, SocketAddr};

/// A field of `/proc/PID/status`, without its unit.
pub fn status_number(pid: u32, field: &str) -> u64 {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let value = status
        .lines()
        .find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
    value
        .unwrap()
        .trim_end_matches("kB")
        .trim()
        .parse()
        .unwrap()
}

/// The inodes of the process's sockets, of any kind.
pub fn sockets(pid: u32) -> Vec<String> {
    let descriptors = fs::read_dir(format!("/proc/{pid}/fd")).unwrap();
    descriptors
        .filter_map(|entry| fs::read_link(entry.ok()?.path()).ok())
        .filter_map(|target| Some(target.to_str()?.strip_prefix("socket:[")?.replace(']', "")))
        .collect()
}

/// The TCP addresses that the process listens on.
pub fn listening(pid: u32) -> Vec<SocketAddr> {
    // The kernel skips or repeats rows while other processes open and close sockets.
    let readings: BTreeSet<_> = (0..3).flat_map(|_| read_listeners(pid)).collect();
    readings.into_iter().collect()
}

fn read_listeners(pid: u32) -> Vec<SocketAddr> {
    const LISTEN: &str = "0A";
    let own = sockets(pid);
    let table = |name| fs::read_to_string(format!("/proc/{pid}/net/{name}")).unwrap_or_default();
    (table("tcp") + &table("tcp6"))
        .lines()
        .map(|row| row.split_whitespace().collect::<Vec<_>>())
        .filter(|row| row[3] == LISTEN && own.iter().any(|inode| inode == row[9]))
        .map(|row| address(row[1]))
        .collect()
}

fn address(hexadecimal: &str) -> SocketAddr {
    let (host, port) = hexadecimal.split_once(':').unwrap();
    let word = |at| {
        u32::from_str_radix(&host[at..at + 8], 16)
            .unwrap()
            .to_ne_bytes()
    };
    let bytes: Vec<u8> = (0..host.len()).step_by(8).flat_map(word).collect();
    let host = match <[u8; 4]>::try_from(bytes) {
        Ok(four) => IpAddr::from(four),
        Err(bytes) => IpAddr::from(<[u8; 16]>::try_from(bytes).unwrap()),
    };
    SocketAddr::new(host, u16::from_str_radix(port, 16).unwrap())
}
