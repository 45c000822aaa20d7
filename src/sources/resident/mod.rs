//! Where this process's resident memory is. Nothing here allocates, so an allocator may call it.

mod pages;

use crate::model::ResidentPart;
use crate::os::host;
use crate::sources::ghc::GhcHeap;
use pages::ResidentPages;

/// A part's bytes, or why they cannot be told apart. The bytes of such a part are in `Other`.
pub type PartBytes = Result<u64, &'static str>;

/// By [`ResidentPart`]. A program with no Haskell in it has no GHC parts.
#[derive(Debug, PartialEq, Eq)]
pub struct Split {
    pub parts: [Option<PartBytes>; ResidentPart::ALL.len()],
    pub total: u64,
}

/// What the C library's allocator says of itself, in bytes of address space.
#[derive(Clone, Copy)]
struct CHeap {
    arenas: u64,
    in_arenas: u64,
    mapped_apart: u64,
}

/// `latest` is from GHC's most recent collection, if one has been heard.
pub fn measure(latest: Option<GhcHeap>) -> Result<Split, &'static str> {
    let pages = ResidentPages::read().ok_or("/proc/thread-self cannot be read")?;
    Ok(split(pages, c_heap(), latest))
}

/// The processor time that all threads have used, in nanoseconds.
pub fn process_time() -> u64 {
    let mut time = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: `time` is valid for writes.
    unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

fn c_heap() -> Result<CHeap, &'static str> {
    let info = host::malloc_info().ok_or("the C library has no mallinfo2 (glibc 2.33 does)")?;
    if info.arena == 0 && info.hblkhd == 0 {
        return Err("the C library's allocator is not in use");
    }
    Ok(CHeap {
        arenas: info.arena as u64,
        in_arenas: info.uordblks as u64,
        mapped_apart: info.hblkhd as u64,
    })
}

/// Allocators count address space, some of which was never touched, so each of their figures is
/// capped by what is resident where it lies.
fn split(
    mut pages: ResidentPages,
    c_heap: Result<CHeap, &'static str>,
    latest: Option<GhcHeap>,
) -> Split {
    // Any large mapping may happen to be aligned as an arena is.
    let strays = c_heap.map_or(0, |heap| pages.arenas.saturating_sub(heap.arenas));
    (pages.arenas, pages.unnamed) = (pages.arenas - strays, pages.unnamed + strays);
    let mut from_unnamed = |wanted: u64| {
        let taken = wanted.min(pages.unnamed);
        pages.unnamed -= taken;
        taken
    };
    let ghc = match (latest, pages.ghc) {
        (Some(latest), found) => {
            let heap = found.unwrap_or_else(|| from_unnamed(latest.heap_bytes));
            Some(Ok((latest.live_bytes.min(heap), heap)))
        }
        (None, Some(_)) => Some(Err(
            "no collection has been heard: none has run, or GHC's runtime is not recognised, \
             started before the monitor or has a hook of the program's",
        )),
        (None, None) => None,
    };
    let c = c_heap.map(|heap| {
        let apart = from_unnamed(heap.mapped_apart);
        let in_use = heap.in_arenas.min(pages.arenas) + apart;
        (in_use, pages.arenas + apart)
    });
    let slack = |(used, all): (u64, u64)| all - used;
    let mut parts = [
        ghc.map(|ghc| ghc.map(|(live, _)| live)),
        ghc.map(|ghc| ghc.map(slack)),
        Some(c.map(|(in_use, _)| in_use)),
        Some(c.map(slack)),
        Some(Ok(pages.files)),
        None,
    ];
    let known: u64 = parts.iter().flatten().flatten().sum();
    parts[ResidentPart::Other as usize] = Some(Ok(pages.total.saturating_sub(known)));
    Split {
        parts,
        total: pages.total,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PAGES: ResidentPages = ResidentPages {
        total: 1000,
        ghc: Some(400),
        arenas: 300,
        unnamed: 150,
        files: 100,
    };
    const GHC_HEAP: GhcHeap = GhcHeap {
        major_gcs: 1,
        live_bytes: 250,
        unmoved_bytes: 0,
        heap_bytes: 9999,
    };

    fn bytes(in_arenas: u64, mapped_apart: u64, latest: Option<GhcHeap>) -> [Option<u64>; 6] {
        let heap = CHeap {
            arenas: 9999,
            in_arenas,
            mapped_apart,
        };
        let parts = split(PAGES, Ok(heap), latest).parts;
        parts.map(|part| part.and_then(Result::ok))
    }

    #[test]
    fn the_parts_add_up_even_when_blocks_were_never_touched() {
        let touched = [250, 150, 120, 200, 100, 180];
        assert_eq!(bytes(100, 20, Some(GHC_HEAP)), touched.map(Some));
        let untouched = [250, 150, 450, 0, 100, 50];
        assert_eq!(bytes(5000, 5000, Some(GHC_HEAP)), untouched.map(Some));
    }

    #[test]
    fn a_mapping_that_only_looks_like_an_arena_is_not_the_allocators_slack() {
        let heap = CHeap {
            arenas: 110,
            in_arenas: 100,
            mapped_apart: 0,
        };
        let parts = split(PAGES, Ok(heap), Some(GHC_HEAP)).parts;
        assert_eq!(parts[ResidentPart::CSlack as usize], Some(Ok(10)));
    }

    #[test]
    fn a_heap_that_cannot_be_split_is_unavailable_and_not_zero() {
        let parts = [None, None, Some(120), Some(200), Some(100), Some(580)];
        assert_eq!(bytes(100, 20, None), parts);
    }
}
