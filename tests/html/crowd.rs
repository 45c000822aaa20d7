//! So many holders and changes that the page must thin them, against a plain model of the pool.

use std::cmp::Reverse;

use accmon::internal::model::Event;

use crate::command_support::assert_has;
use crate::command_support::forge::Forge;
use crate::page::Page;

const LABELS: usize = 400;
const SITES: usize = 250;
const CHANGES: usize = 700_000;

fn name(holder: usize) -> String {
    format!(
        "array {}. at Main.hs:{}",
        holder % LABELS,
        1001 + holder / LABELS
    )
}

/// Each holder has one block or none. Returns the recording, and what each held at the named moments.
fn churn() -> (Vec<u8>, Vec<(String, Vec<u64>)>) {
    let mut forge = Forge::new();
    let pool = forge.pool("gpu0");
    let mut holders = Vec::new();
    for line in 1001..1001 + SITES as u32 {
        let site = forge.site("", "Main.hs", line);
        holders
            .extend((0..LABELS).map(|label| forge.holder(pool, &format!("array {label}."), site)));
    }
    let (mut held, mut moments) = (vec![0; holders.len()], Vec::new());
    let (mut level, mut peak, mut history) = (0, (0, 0), Vec::new());
    let mut seed = 1_u64;
    for change in 0..CHANGES {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        let holder = if change < held.len() {
            change
        } else {
            (seed >> 33) as usize % held.len()
        };
        // Many changes share each time, as they do under a coarse clock.
        forge.now = change as u64 / 16 * 1000;
        level -= held[holder];
        match std::mem::take(&mut held[holder]) {
            0 => {
                held[holder] = 1 + (seed >> 20) % (1 + change as u64);
                forge.alloc(holders[holder], held[holder]);
            }
            bytes => forge.free(holders[holder], bytes),
        }
        level += held[holder];
        history.push((holder, held[holder]));
        if level > peak.0 {
            peak = (level, history.len());
        }
        if change % 200_000 == 150_007 {
            let name = &format!("mark {change}");
            forge.put(Event::Mark { name });
            moments.push((name.clone(), held.clone()));
        } else if change == 400_003 {
            forge.put(Event::OutOfMemory { pool, bytes: 1 });
            moments.push(("out of memory".into(), held.clone()));
        }
    }
    let mut at_peak = vec![0; held.len()];
    for &(holder, bytes) in &history[..peak.1] {
        at_peak[holder] = bytes;
    }
    moments.extend([("the end".into(), held), ("the peak".into(), at_peak)]);
    (forge.exit(), moments)
}

pub fn landmarks_are_exact_among_100_000_holders(page: &mut Page) {
    let (recording, moments) = churn();
    assert!(page.show(&[recording]) < 20 << 20);
    assert_has(&page.text("#holders-when"), "100,000 holders");
    assert!(page.get::<u32>("document.querySelectorAll('*').length") < 5000);
    for (moment, held) in &moments {
        page.choose("pinned", moment);
        let mut largest: Vec<_> = held.iter().copied().enumerate().collect();
        largest.sort_by_key(|&(_, bytes)| Reverse(bytes));
        let row = |&(holder, bytes): &(usize, u64)| vec![name(holder), bytes.to_string()];
        let expected: Vec<_> = largest[..100].iter().map(row).collect();
        let mut shown = page.holders(&["holder", "held"]);
        shown.truncate(100);
        assert_eq!(
            shown.iter().map(|row| &row[1]).collect::<Vec<_>>(),
            expected.iter().map(|row| &row[1]).collect::<Vec<_>>(),
            "{moment}"
        );
        assert_eq!(shown[0], expected[0]);
        let sums: (u64, u64) =
            page.get("[total(figures.pinned.bytes, bytes => bytes), totalAt('gpu0', view.pinned)]");
        assert_eq!(sums, (held.iter().sum(), held.iter().sum()), "{moment}");
        assert_eq!(page.text("#holders-notes"), "");
    }
    let (_, at_peak) = moments.last().unwrap();
    page.search(&name(76_543));
    let held = Some(at_peak[76_543]).filter(|&bytes| bytes > 0);
    let held = held.map_or("0 B".into(), |bytes| bytes.to_string());
    assert_eq!(page.holders(&["holder", "held"]), [[name(76_543), held]]);

    // Between landmarks a small holder is not known, and the page says so instead of guessing.
    page.pin(0, 30_000_000);
    assert_eq!(page.holders(&["held"]), [["unknown"]]);
    assert_has(
        &page.text("#holders-notes"),
        "only the largest holders of gpu0 are known",
    );
    page.click("#holders-notes button", "which has all");
    assert_ne!(page.holders(&["held"]), [["unknown"]]);
}
