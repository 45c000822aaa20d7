//! Stacks, estimates and resident memory.

use accmon::internal::model::resident::{RESIDENT, RESIDENT_TOTAL};
use accmon::internal::model::{Event, ResidentPart, SiteId};

use crate::command_support::assert_has;
use crate::command_support::forge::Forge;
use crate::page::{MIB, MS, Page};

/// `Main.search` keeps 30 MiB for one line of its caller and 10 for another, and `Main.open` has 60 for a while.
fn stacks(is_estimated: bool) -> Vec<u8> {
    let mut forge = Forge::new();
    let pool = forge.pool("malloc");
    if is_estimated {
        forge.put(Event::Estimated { pool });
    }
    let mut holder = |inner: &str, outer: &str| {
        let stack = format!(
            "centre GHC.Base.map libraries/base/GHC/Base.hs:1:1-2\ncentre {inner}\ncentre {outer}\ncentre Main.main Main.hs:3:1-4\n"
        );
        forge.holder_with_stack(pool, "", SiteId::NONE, &stack)
    };
    let (search, open) = ("Main.search Store.hs:12:1-9", "Main.open Store.hs:5:1-9");
    let (first, second) = ("Main.serve Main.hs:20:1-5", "Main.serve Main.hs:30:1-5");
    let holders = [
        holder(search, first),
        holder(search, second),
        holder(open, second),
    ];
    for (holder, bytes) in holders.into_iter().zip([30, 10, 60]) {
        forge.now += MS;
        forge.alloc(holder, bytes * MIB);
    }
    forge.now += MS;
    forge.free(holders[2], 60 * MIB);
    forge.exit()
}

pub fn the_flame_graph_merges_stacks(page: &mut Page) {
    page.show(&[stacks(false)]);
    assert_eq!(page.flame_row(1), ["Main.main at Main.hs:3: 100 MiB 100%"]);
    let callers = [
        "Main.serve at Main.hs:30: 70 MiB 70%",
        "Main.serve at Main.hs:20: 30 MiB 30%",
    ];
    assert_eq!(page.flame_row(2), callers);
    assert_eq!(page.flame_row(3).len(), 3);
    assert_has(&page.flame_row(4)[0], "GHC.Base.map");
    page.click("#own-code", "");
    page.click("#inverted", "");
    let callees = [
        "Main.open at Store.hs:5: 60 MiB 60%",
        "Main.search at Store.hs:12: 40 MiB 40%",
    ];
    assert_eq!(page.flame_row(1), callees);
    page.choose("pinned", "the end");
    let callers = [
        "Main.serve at Main.hs:20: 30 MiB 75%",
        "Main.serve at Main.hs:30: 10 MiB 25%",
    ];
    assert_eq!(page.flame_row(2), callers);

    // The stacks of one line are one holder.
    assert_has(&page.text("#holders-when"), "2 holders");
    page.click(".finding.at_exit .culprits button", "Main.search");
    assert_has(&page.text(".stack"), "The largest of its 2 stacks");
    assert_has(
        &page.text(".stack"),
        "Main.search Store.hs:12\nMain.serve Main.hs:20\nMain.main",
    );
    page.click(".cell", "Main.hs:30");
    page.click("#flame-detail button", "Show its curve");
    assert_has(
        &page.text(".stack"),
        "Main.search Store.hs:12\nMain.serve Main.hs:30",
    );

    page.search("main.hs:20");
    assert_eq!(page.holders(&["own peak"]), [[(40 * MIB).to_string()]]);
    assert_has(&page.flame_row(0)[0], ": 30 MiB");
}

pub fn estimates_are_marked(page: &mut Page) {
    page.show(&[stacks(true)]);
    assert_has(&page.text(".legend"), "estimated");
    for place in [
        ".pool .panel",
        "#flame-graph",
        "#holders-body",
        "#holder .panel",
    ] {
        assert_has(&page.text(place), "~60 MiB");
    }
}

pub fn resident_memory_is_stacked_by_part(page: &mut Page) {
    let mut forge = Forge::new();
    for step in 1..=10 {
        forge.now = step * 10 * MS;
        for (counter, bytes) in [
            (ResidentPart::GhcLive.counter(), 10),
            (ResidentPart::CInUse.counter(), 20 * step),
            (RESIDENT_TOTAL, 10 + 20 * step),
        ] {
            forge.sample(RESIDENT, counter, (bytes * MIB) as f64);
        }
        if step == 7 {
            forge.put(Event::MajorGc {
                live_bytes: 10 * MIB,
                duration: 1,
            });
        }
    }
    page.show(&[forge.exit()]);
    assert_eq!(page.get::<u32>("charts.length"), 1);
    for (part, bytes) in [("GHC's live data", 5), ("C blocks in use", 70)] {
        let colour = page.colour_in_legend(0, part);
        assert_eq!(page.paint_near(0, 55 * MS, bytes * MIB), [colour]);
    }
    assert!(page.paint_near(0, 55 * MS, 150 * MIB).is_empty());
    page.point(0, 55 * MS);
    assert_has(
        &page.panel(0),
        "110 MiB as measured at 50 ms\nC blocks in use\n~100 MiB",
    );
    page.point(0, 70 * MS);
    assert_has(&page.panel(0), "1 major GC");
}
