//! The charts: what they draw, and what pointing at them says.

use accmon::internal::model::{Counter, Event, SiteId};
use serde_json::json;

use crate::command_support::assert_has;
use crate::command_support::forge::Forge;
use crate::page::{MIB, MS, Page};

/// 200,000 small changes, and one spike that lasts a microsecond.
fn busy_second() -> Vec<u8> {
    let mut forge = Forge::new();
    let (gpu, host) = (forge.pool("gpu0"), forge.pool("local"));
    let site = forge.site("", "Fft.hs", 12);
    let [weights, scratch] =
        ["weights", "scratch"].map(|label| forge.holder(gpu, label, SiteId::NONE));
    let (spike, staging) = (
        forge.holder(gpu, "workspace", site),
        forge.holder(host, "staging", site),
    );
    forge.alloc(weights, 100 * MIB);
    for step in 1..=100_000 {
        forge.now = step * 10_000;
        forge.alloc(scratch, 4096);
        forge.now += 1000;
        forge.free(scratch, 4096);
        match step {
            20_000 => forge.alloc(staging, 3 * MIB),
            31_337 => {
                forge.alloc(spike, 700 * MIB);
                forge.now += 1000;
                forge.free(spike, 700 * MIB);
            }
            60_000 => forge.put(Event::OutOfMemory {
                pool: gpu,
                bytes: 950 * MIB,
            }),
            70_000 => forge.put(Event::Count {
                counter: Counter::RemoteGcs,
                amount: 1,
            }),
            80_000 => forge.evict(weights, 100 * MIB),
            _ => {}
        }
    }
    forge.exit()
}

pub fn a_thinned_chart_keeps_its_spike(page: &mut Page) {
    const SPIKE: u64 = 313_371_000;
    assert!(page.show(&[busy_second()]) < 1 << 20);
    assert_has(&page.text(".legend"), "thinned");
    let workspace = page.colour_in_legend(0, "workspace");
    assert!(page.paint_near(0, SPIKE, 700 * MIB).contains(&workspace));
    assert!(page.paint_near(0, 400 * MS, 700 * MIB).is_empty());
    let weights = page.colour_in_legend(0, "weights");
    assert_eq!(page.paint_near(0, 400 * MS, 50 * MIB), [weights]);
    assert!(page.paint_near(0, 900 * MS, 50 * MIB).is_empty());
    assert!(
        !page.paint_near(0, 600 * MS, 400 * MIB).is_empty(),
        "out of memory is marked"
    );

    page.point(0, 100 * MS);
    assert_has(&page.panel(0), "weights\n100 MiB");
    assert!(!page.panel(0).contains("workspace"));
    assert!(!page.panel(1).contains("staging"));
    for (time, shown) in [
        (SPIKE, "workspace at Fft.hs:12\n700 MiB"),
        (600 * MS, "out of memory: 950 MiB wanted"),
        (700 * MS, "1 remote GC"),
        (800 * MS, "1 eviction, 100 MiB: weights"),
    ] {
        page.point(0, time);
        assert_has(&page.panel(0), shown);
    }
    assert_has(&page.panel(1), "staging at Fft.hs:12\n3 MiB");

    // The spike lasted a microsecond, and is no wider however far one zooms.
    page.eval(&format!("zoomTo({SPIKE} - 10000, {SPIKE} + 10000)"));
    assert_eq!(page.paint_near(0, SPIKE + 500, 700 * MIB), [workspace]);
    assert!(page.paint_near(0, SPIKE + 1500, 700 * MIB).is_empty());
}

pub fn a_drag_zooms_to_what_was_dragged(page: &mut Page) {
    page.show(&[hairlines()]);
    let ranges = "charts.map(({ plot }) => [plot.scales.x.min, plot.scales.x.max].map(time => Math.round(time / 1e7)))";
    let whole = page.eval(ranges);
    let at = |page: &mut Page, time| page.place(0, time * MS);
    let (from, y) = at(page, 300);
    for (to, range) in [
        (at(page, 500), [30, 50]),
        ((at(page, 500).0, y + 300.0), [30, 50]),
        ((2.0, y), [0, 30]),
        ((1390.0, y), [30, 100]),
    ] {
        page.mouse("Moved", (from, y), false);
        page.mouse("Pressed", (from, y), true);
        page.mouse("Moved", to, true);
        page.mouse("Released", to, false);
        assert_eq!(
            page.eval(ranges),
            json!([range, range]),
            "dragged to {to:?}"
        );
        page.click("#reset", "");
        assert_eq!(page.eval(ranges), whole);
    }
}

/// At each mark and out-of-memory, the pool holds for no time at all what it holds at no other.
fn hairlines() -> Vec<u8> {
    let mut forge = Forge::new();
    let pool = forge.pool("gpu0");
    let holder = forge.holder(pool, "state", SiteId::NONE);
    forge.alloc(holder, 4 * MIB);
    forge.now = 200 * MS;
    forge.free(holder, 4 * MIB);
    forge.put(Event::Mark { name: "step 2" });
    forge.alloc(holder, 4 * MIB);
    for (time, held, bytes) in [(400, 1, 64 * MIB), (600, 2, 32 * MIB)] {
        forge.now = time * MS;
        forge.alloc(holder, held * MIB);
        forge.put(Event::OutOfMemory { pool, bytes });
        forge.alloc(holder, 8 * MIB);
        forge.free(holder, 8 * MIB);
        forge.free(holder, held * MIB);
    }
    forge.now = 995 * MS;
    forge.free(holder, 4 * MIB);
    forge.exit()
}

pub fn landmarks_give_their_own_figures(page: &mut Page) {
    page.show(&[hairlines()]);
    for (time, figures) in [
        (200, "0 B at “step 2”"),
        (400, "5 MiB at out of memory"),
        (400, "64 MiB wanted"),
        (600, "6 MiB at out of memory"),
        (600, "32 MiB wanted"),
    ] {
        for miss in [0, 2 * MS] {
            page.point(0, time * MS + miss);
            assert_has(&page.panel(0), figures);
        }
    }
}

/// Each pool has 12 of 20 labels, and weighs them differently.
pub fn a_label_has_one_colour(page: &mut Page) {
    let mut forge = Forge::new();
    for first in 0..5 {
        let pool = forge.pool(&format!("gpu{first}"));
        for rank in 0..12 {
            let label = format!("array {}", (4 * first + 3 * rank) % 20);
            let holder = forge.holder(pool, &label, SiteId::NONE);
            forge.alloc(holder, (20 - rank) * MIB);
        }
    }
    forge.now = MS;
    forge.put(Event::Mark { name: "done" });
    page.show(&[forge.exit()]);
    let mut colours = std::collections::HashMap::new();
    for chart in 0..5 {
        let legend = page.legend(chart);
        let distinct: std::collections::HashSet<_> = legend.iter().map(|(_, it)| it).collect();
        assert!(
            legend.len() >= 7 && distinct.len() == legend.len(),
            "{legend:?}"
        );
        let base = page.paint_near(chart, MS / 2, 10 * MIB);
        assert_eq!(base, [legend[0].1.clone()]);
        for (label, colour) in legend {
            assert_eq!(colours.entry(label).or_insert(colour.clone()), &colour);
        }
    }
}

pub fn every_pool_can_be_charted(page: &mut Page) {
    let mut forge = Forge::new();
    for number in 0..40 {
        let pool = forge.pool(&format!("pool {number}."));
        let holder = forge.holder(pool, "array", SiteId::NONE);
        forge.now += MS;
        forge.alloc(holder, (100 - number) * MIB);
        if number == 39 {
            forge.put(Event::OutOfMemory { pool, bytes: MIB });
        }
    }
    page.show(&[forge.exit()]);
    assert_has(&page.text(".pool h3"), "pool 39.");
    assert_has(&page.text("#charts"), "15 smaller pools not charted yet");
    assert!(!page.text("#charts").contains("pool 30."));
    page.click("#tables button", "pool 30.");
    assert_has(&page.focused_chart(), "70 MiB at the peak");
}

pub fn kernels_zones_and_samples_share_the_axis(page: &mut Page) {
    let mut forge = Forge::new();
    let site = forge.site("solve", "Main.hs", 3);
    forge.sample("cuda0", "power_watts", 80.0);
    for (zone, begin, end) in [(1, 5, 10), (2, 20, 45)] {
        forge.now = begin * MS;
        forge.put(Event::ZoneBegin {
            zone,
            site,
            task: 0,
        });
        forge.now = end * MS;
        forge.put(Event::ZoneEnd { zone });
    }
    forge.now = 50 * MS;
    forge.sample("cuda0", "power_watts", 412.5);
    forge.now = 100 * MS;
    forge.kernel("cuda0 stream 7", "gemm", (10 * MS, 50 * MS), (3, 8));
    forge.kernel("cuda0 stream 13", "fold", (40 * MS, 40 * MS), (0, 0));
    forge.kernel("cuda0 stream 13", "scan", (90 * MS, MS), (0, 0));
    page.show(&[forge.exit()]);

    page.point(0, 55 * MS);
    assert_has(
        &page.panel(0),
        "cuda0 stream 7, graph 3 launch 8\ngemm\n50 ms",
    );
    assert_has(&page.panel(0), "fold\n40 ms");
    assert_has(&page.text(".series .panel"), "412.5");
    page.point(0, 70 * MS);
    assert_has(&page.panel(0), "cuda0 stream 7: nothing timed");

    page.click("#tables button", "scan");
    assert_has(&page.focused_chart(), "scan\n1 ms");
    assert_eq!(page.text("#range"), "88 ms to 93 ms");
    page.click("#tables button", "solve");
    assert_has(&page.focused_chart(), "solve\n25 ms");
    page.click("#tables button", "power_watts");
    assert_has(&page.focused_chart(), "cuda0 power_watts");
}

pub fn a_long_run_reads_in_days_and_hours(page: &mut Page) {
    let mut forge = Forge::new();
    let pool = forge.pool("gpu0");
    let holder = forge.holder(pool, "cache", SiteId::NONE);
    for hours in [0, 26, 50] {
        forge.now = hours * 3_600_000 * MS;
        forge.put(Event::Mark { name: "tick" });
        forge.alloc(holder, MIB);
    }
    page.show(&[forge.exit()]);
    page.point(0, 26 * 3_600_000 * MS);
    assert_has(&page.panel(0), "1 MiB at “tick”, 1 d 2 h\n");
}
