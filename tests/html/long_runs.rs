//! Recordings that have lost their middle, or whose holders gave way to others.

use accmon::internal::model::{Event, SiteId, TextId};

use crate::command_support::assert_has;
use crate::command_support::forge::Forge;
use crate::page::{MIB, MS, Page};

pub fn a_gap_is_hatched_and_keeps_its_peak(page: &mut Page) {
    let mut forge = Forge::new();
    let pool = forge.pool("gpu0");
    let [model, cache] = ["model", "cache"].map(|label| forge.holder(pool, label, SiteId::NONE));
    let held = |holder, mebibytes, blocks| Event::Held {
        holder,
        bytes: mebibytes * MIB,
        blocks,
    };
    forge.alloc(model, 10 * MIB);
    forge.now = 200 * MS;
    forge.put(Event::Gap {
        events: 1000,
        out_of_memory: 0,
        pools: 0,
    });
    forge.put(Event::Clear { pool });
    forge.now = 500 * MS;
    for event in [
        held(model, 10, 1),
        held(cache, 90, 9),
        Event::Clear { pool },
    ] {
        forge.put(event);
    }
    forge.now = 800 * MS;
    for event in [held(model, 10, 1), held(cache, 20, 2), Event::GapEnd {}] {
        forge.put(event);
    }
    forge.now = 1000 * MS;
    forge.free(cache, 10 * MIB);
    page.show(&[forge.exit()]);

    assert_has(&page.text(".legend"), "not recorded");
    assert_has(
        &page.panel(0),
        "100 MiB at the peak, 500 ms\ncache ×9\n90 MiB",
    );
    let is_hatched = |page: &mut Page, time: u64| {
        (0..5).any(|step| {
            !page
                .paint_near(0, (time + 2 * step) * MS, 60 * MIB)
                .is_empty()
        })
    };
    assert_eq!(
        [100, 300, 700, 900].map(|time| is_hatched(page, time)),
        [false, true, true, false]
    );
    for (time, shown) in [
        (100, "10 MiB at"),
        (300, "Not recorded"),
        (500, "100 MiB at"),
        (900, "30 MiB at"),
    ] {
        page.point(0, time * MS);
        assert_has(&page.panel(0), shown);
    }
    page.pin(0, 300 * MS);
    assert_has(&page.text("#holders-notes"), "has a gap");
    assert_has(&page.text("#flame-graph"), "Nothing is known");
    assert_eq!(page.holders(&["held"]), [["unknown"], ["unknown"]]);
}

/// Enough for the first reading to forget most of them.
pub fn holders_that_gave_way_keep_their_rows(page: &mut Page) {
    const REQUESTS: u64 = 90_000;
    let mut forge = Forge::new();
    let pool = forge.pool("gpu0");
    let label = forge.text("first");
    let id = forge.holder(pool, "first", SiteId::NONE);
    for request in 0..REQUESTS {
        forge.now = request * 1000;
        forge.put(Event::Text {
            id: label,
            text: &format!("request {request}."),
        });
        forge.put(Event::Holder {
            id,
            pool,
            label,
            site: SiteId::NONE,
            stack: TextId::NONE,
        });
        forge.alloc(id, REQUESTS - request);
        forge.free(id, REQUESTS - request);
    }
    page.show(&[forge.exit()]);
    assert_has(&page.text("#holders-when"), "90,000 holders");
    for request in [12_345, 40_000, 89_999] {
        page.search(&format!("request {request}."));
        let peaks = page.holders(&["holder", "own peak"]);
        assert!(peaks.contains(&vec![
            format!("request {request}."),
            (REQUESTS - request).to_string()
        ]));
    }
}
