//! The resident pages, added up by who owns each mapping.
//!
//! `smaps` has them all, but looks at every page's own record. The kernel's totals, with `mincore`
//! for the two heaps, cost a tenth as much.

use std::ffi::CStr;

use crate::os::memory::page_size;

/// Where GHC's runtime reserves its heap on 64-bit Linux.
const GHC_HEAP: u64 = 0x42 << 32;
/// glibc gives each further arena heaps of this size and alignment.
const ARENA_HEAP: u64 = 64 << 20;

/// Resident bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct ResidentPages {
    pub total: u64,
    /// `None` if there is no such reservation.
    pub ghc: Option<u64>,
    /// glibc's arenas.
    pub arenas: u64,
    /// Other anonymous mappings, among which are malloc's largest blocks.
    pub unnamed: u64,
    /// Pages of files and of shared memory.
    pub files: u64,
}

#[derive(Clone, Copy, Default)]
enum RegionOwner {
    Ghc,
    Arena,
    /// Aligned as an arena's heap is. It is one if the rest of that heap follows, reserved.
    MaybeArena,
    Unnamed,
    #[default]
    Named,
}

#[derive(Clone, Copy, Default)]
struct Region {
    start: u64,
    end: u64,
    is_reserved: bool,
    owner: RegionOwner,
    resident: u64,
    anonymous: u64,
}

#[derive(Default)]
struct SmapsParser {
    sums: ResidentPages,
    open: Region,
    /// For `maps`, which has only the first line of each mapping.
    counts_heaps: bool,
}

impl SmapsParser {
    fn line(&mut self, line: &[u8]) -> Option<()> {
        // Most lines are other figures, whose names begin with a capital.
        if line.first()?.is_ascii_uppercase()
            && !line.starts_with(b"Rss:")
            && !line.starts_with(b"Anonymous:")
        {
            return Some(());
        }
        let mut words = line
            .split(u8::is_ascii_whitespace)
            .filter(|it| !it.is_empty());
        let number = |word, radix| u64::from_str_radix(str::from_utf8(word).ok()?, radix).ok();
        match words.next()? {
            b"Rss:" => self.open.resident = number(words.next()?, 10)? << 10,
            b"Anonymous:" => self.open.anonymous = number(words.next()?, 10)? << 10,
            range => {
                let mut ends = range.split(|&byte| byte == b'-');
                let (start, end) = (number(ends.next()?, 16)?, number(ends.next()?, 16)?);
                let is_reserved = words.next()?.starts_with(b"---");
                self.begin(start, end, is_reserved, words.nth(3));
            }
        }
        Some(())
    }

    fn begin(&mut self, start: u64, end: u64, is_reserved: bool, name: Option<&[u8]>) {
        let is_adjacent = start == self.open.end;
        if let RegionOwner::MaybeArena = self.open.owner
            && is_adjacent
            && is_reserved
        {
            self.open.owner = RegionOwner::Arena;
        }
        let owner = match name {
            Some(b"[heap]") => RegionOwner::Arena,
            Some(_) => RegionOwner::Named,
            None if start == GHC_HEAP => RegionOwner::Ghc,
            None if is_adjacent && matches!(self.open.owner, RegionOwner::Ghc) => RegionOwner::Ghc,
            // Full heaps leave nothing reserved, and neighbours become one mapping.
            None if start.is_multiple_of(ARENA_HEAP) && end.is_multiple_of(ARENA_HEAP) => {
                RegionOwner::Arena
            }
            None if start.is_multiple_of(ARENA_HEAP) => RegionOwner::MaybeArena,
            None => RegionOwner::Unnamed,
        };
        self.close();
        self.open = Region {
            start,
            end,
            is_reserved,
            owner,
            ..Region::default()
        };
    }

    fn close(&mut self) {
        let (sums, mut mapping) = (&mut self.sums, std::mem::take(&mut self.open));
        let is_heap = matches!(mapping.owner, RegionOwner::Ghc | RegionOwner::Arena);
        if self.counts_heaps && is_heap && !mapping.is_reserved {
            mapping.resident = resident_between(mapping.start, mapping.end);
        }
        sums.total += mapping.resident;
        match mapping.owner {
            RegionOwner::Ghc => *sums.ghc.get_or_insert(0) += mapping.resident,
            RegionOwner::Arena => sums.arenas += mapping.resident,
            RegionOwner::MaybeArena | RegionOwner::Unnamed => sums.unnamed += mapping.resident,
            RegionOwner::Named => sums.files += mapping.resident.saturating_sub(mapping.anonymous),
        }
    }
}

impl ResidentPages {
    pub fn read() -> Option<Self> {
        let Some((anonymous, files)) = totals() else {
            return Self::parse(c"/proc/thread-self/smaps", false).filter(|sums| sums.total > 0);
        };
        let heaps = Self::parse(c"/proc/thread-self/maps", true)?;
        // `mincore` also counts pages that were only read, which take no memory.
        let ghc = heaps.ghc.map(|ghc| ghc.min(anonymous));
        let rest = anonymous - ghc.unwrap_or(0);
        let arenas = heaps.arenas.min(rest);
        Some(Self {
            total: anonymous + files,
            ghc,
            arenas,
            unnamed: rest - arenas,
            files,
        })
    }

    fn parse(path: &CStr, counts_heaps: bool) -> Option<Self> {
        let mut parser = SmapsParser {
            counts_heaps,
            ..SmapsParser::default()
        };
        for_each_line(path, |line| _ = parser.line(line))?;
        parser.close();
        Some(parser.sums)
    }
}

/// The resident bytes that are anonymous, and those that are not. `None` under a seccomp filter,
/// since systemd's would end the process for calling `mincore`.
fn totals() -> Option<(u64, u64)> {
    const FIELDS: [&[u8]; 4] = [b"RssAnon:", b"RssFile:", b"RssShmem:", b"Seccomp:"];
    let mut values = [None; FIELDS.len()];
    for_each_line(c"/proc/thread-self/status", |line| {
        for (field, value) in FIELDS.iter().zip(&mut values) {
            if let Some(Ok(rest)) = line.strip_prefix(*field).map(str::from_utf8) {
                *value = rest.trim_end_matches("kB").trim().parse::<u64>().ok();
            }
        }
    })?;
    let [anonymous, files, shared, filter] = values;
    (filter? == 0).then_some((anonymous? << 10, (files? + shared?) << 10))
}

fn resident_between(start: u64, end: u64) -> u64 {
    let (mut flags, page) = ([0u8; 2048], page_size() as u64);
    let step = flags.len() * page as usize;
    let count = |from: u64| {
        let pages = (end - from).min(step as u64) / page;
        let flags = &mut flags[..pages as usize];
        // SAFETY: there is a flag for each page. A range that has just been unmapped is refused.
        match unsafe { libc::mincore(from as _, (pages * page) as usize, flags.as_mut_ptr()) } {
            0 => flags.iter().map(|flag| u64::from(flag & 1)).sum(),
            _ => 0,
        }
    };
    (start..end).step_by(step).map(count).sum::<u64>() * page
}

/// Gives the start of each line. The bare system calls are no cancellation points, and the
/// buffers suit a small stack.
fn for_each_line(path: &CStr, mut visit: impl FnMut(&[u8])) -> Option<()> {
    let flags = libc::O_RDONLY | libc::O_CLOEXEC;
    // SAFETY: the path is a C string.
    let file = unsafe { libc::syscall(libc::SYS_openat, libc::AT_FDCWD, path.as_ptr(), flags) };
    if file < 0 {
        return None;
    }
    let (mut chunk, mut line, mut length) = ([0u8; 2048], [0; 128], 0);
    let outcome = loop {
        // SAFETY: the chunk is valid for writes of its length.
        let count = unsafe { libc::syscall(libc::SYS_read, file, chunk.as_mut_ptr(), chunk.len()) };
        if count <= 0 {
            break (count == 0).then_some(());
        }
        for &byte in &chunk[..count as usize] {
            if byte == b'\n' {
                visit(&line[..std::mem::take(&mut length)]);
            } else if length < line.len() {
                line[length] = byte;
                length += 1;
            }
        }
    };
    // SAFETY: the descriptor is ours.
    unsafe { libc::syscall(libc::SYS_close, file) };
    outcome
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_mapping_goes_to_its_owner() {
        let mappings = [
            ("00400000-00500000 r-xp 00000000 fe:00 12 /bin/a b", 10, 1),
            ("01000000-02000000 rw-p 00000000 00:00 0  [heap]", 20, 20),
            ("4200000000-4200100000 rw-p 00000000 00:00 0", 30, 30),
            ("4200100000-4200200000 rw-p 00000000 00:00 0 ", 40, 40),
            ("4200200000-14200000000 ---p 00000000 00:00 0", 0, 0),
            ("7f0000000000-7f0000100000 rw-p 00000000 00:00 0", 100, 100),
            ("7f0000100000-7f0004000000 ---p 00000000 00:00 0", 0, 0),
            ("7f0008000000-7f0008100000 rw-p 00000000 00:00 0", 200, 200),
            (
                "7f0008100000-7f0008200000 rw-s 00000000 00:01 7 /dev/zero",
                300,
                0,
            ),
            (
                "7ffc00000000-7ffc00100000 rw-p 00000000 00:00 0 [stack]",
                5,
                5,
            ),
        ];
        let mut parser = SmapsParser::default();
        for (head, resident, anonymous) in mappings {
            let text = format!("{head}\nRss:  {resident} kB\nPss: 9 kB\nAnonymous: {anonymous} kB");
            text.lines()
                .for_each(|it| parser.line(it.as_bytes()).unwrap());
        }
        parser.close();
        let expected = ResidentPages {
            total: 705 << 10,
            ghc: Some(70 << 10),
            arenas: 120 << 10,
            unnamed: 200 << 10,
            files: 309 << 10,
        };
        assert_eq!(parser.sums, expected);
    }
}
