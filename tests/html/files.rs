//! Several recordings on one page.

use accmon::internal::model::{Event, SiteId};

use crate::command_support::assert_has;
use crate::command_support::forge::Forge;
use crate::page::{MIB, MS, Page};

/// Holds `weights` from 10 ms to its end at 100 ms, and `batch` from 20 to 60.
fn run(process: u32, start_ms: u64, batch: u64) -> Vec<u8> {
    let mut forge = Forge::new();
    forge.header.process = process;
    forge.header.unix_start += start_ms * MS;
    let (gpu, host) = (forge.pool("gpu0"), forge.pool("local"));
    let holders = [(gpu, "weights"), (gpu, "batch"), (host, "staging")];
    let [weights, batches, staging] =
        holders.map(|(pool, label)| forge.holder(pool, label, SiteId::NONE));
    forge.now = 10 * MS;
    forge.alloc(weights, 100 * MIB);
    forge.alloc(staging, MIB);
    forge.now = 20 * MS;
    forge.alloc(batches, batch * MIB);
    forge.now = 40 * MS;
    forge.put(Event::Mark { name: "loaded" });
    forge.now = 60 * MS;
    forge.free(batches, batch * MIB);
    forge.now = 100 * MS;
    forge.free(staging, MIB);
    forge.exit()
}

pub fn runs_are_compared(page: &mut Page) {
    page.show(&[run(1001, 0, 20), run(1002, 3_600_000, 50)]);
    assert_eq!(page.text("#title"), "a.rec, b.rec");
    let layout: Vec<(String, i32, f64)> = page.get(
        "charts.slice(0, 4).map(({ card, plot }) => [card.querySelector('h3').innerText, card.offsetTop, plot.scales.y.max])",
    );
    let titles: Vec<_> = layout.iter().map(|(title, ..)| title).collect();
    assert_eq!(
        titles,
        [
            "gpu0 in a.rec",
            "gpu0 in b.rec",
            "local in a.rec",
            "local in b.rec"
        ]
    );
    assert_eq!((layout[0].1, layout[0].2), (layout[1].1, layout[1].2));

    assert_has(
        &page.text("#holders-when"),
        "from the peak of a.rec to the peak of b.rec",
    );
    assert_eq!(
        page.holders(&["holder", "change"])[0],
        ["batch", "31457280"]
    );
    assert_eq!(page.flame_row(1), ["batch: +30 MiB 100%"]);
    page.choose("pinned", "the end of b.rec");
    page.choose("baseline", "“loaded”, 40 ms of a.rec");
    assert_eq!(page.flame_row(1), ["batch: −20 MiB 100%"]);

    page.point(0, 30 * MS);
    assert_has(&page.panel(1), "batch\n50 MiB");
    page.click("#aligned", "");
    page.point(0, 600_000 * MS);
    assert_has(&page.panel(0), "after the end");
    assert_has(&page.panel(1), "before the start");
}

pub fn processes_add_up(page: &mut Page) {
    // The batches never overlap, and the first process ends while the second has its batch.
    page.show(&[run(1001, 0, 20), run(1002, 50, 50)]);
    assert_eq!(page.flame_row(0), ["gpu0: 250 MiB 100%"]);
    assert_has(&page.panel(0), "100 MiB at the joint peak, 70 ms");
    assert_has(&page.panel(1), "150 MiB at the joint peak, 70 ms");
    page.pin(1, 105 * MS);
    assert_eq!(page.flame_row(0), ["gpu0: 150 MiB 100%"]);
    page.choose("pinned", "the peak of a.rec");
    assert_eq!(page.flame_row(0), ["gpu0: 120 MiB 100%"]);
}
