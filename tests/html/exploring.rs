//! The table of holders, the flame graph and comparisons, by mouse, by keyboard and on a phone.

use accmon::internal::model::{Event, SiteId};

use crate::command_support::assert_has;
use crate::command_support::forge::Forge;
use crate::page::{MIB, MS, Page};

const DEEP_FILE: &str =
    "src/Data/Array/Accelerate/Numeric/LinearAlgebra/Sparse/Decomposition/Cholesky.hs";

/// In each of 100 rounds of 10 ms, `history` keeps 1 MiB. 300 small labels live in rounds 20 to 59, and a
/// workspace from two sites in round 50.
fn rounds() -> Vec<u8> {
    let mut forge = Forge::new();
    let pool = forge.pool("gpu0");
    let sites = [("Main.hs", 7), (DEEP_FILE, 1234), ("Fft.hs", 9)];
    let [main, deep, fft] = sites.map(|(file, line)| forge.site("", file, line));
    let history = forge.holder(pool, "history", main);
    let workspaces = [(deep, 150 * MIB), (fft, 50 * MIB)];
    let workspaces = workspaces.map(|(site, bytes)| (forge.holder(pool, "workspace", site), bytes));
    let small: Vec<_> = (1..=300)
        .map(|number| {
            (
                forge.holder(pool, &format!("small {number}."), SiteId::NONE),
                number,
            )
        })
        .collect();
    for round in 0..100 {
        forge.now = round * 10 * MS;
        if round % 10 == 0 {
            let name = &format!("round {round}");
            forge.put(Event::Mark { name });
        }
        forge.now += MS;
        forge.alloc(history, MIB);
        for (blocks, first, last) in [(&small[..], 20, 60), (&workspaces[..], 50, 51)] {
            for &(holder, bytes) in blocks {
                if round == first {
                    forge.alloc(holder, bytes);
                } else if round == last {
                    forge.free(holder, bytes);
                }
            }
        }
    }
    forge.exit()
}

pub fn the_table_has_every_holder(page: &mut Page) {
    page.show(&[rounds()]);
    assert_has(&page.text("#holders-when"), "303 holders, at the peak");
    assert_eq!(
        page.holders(&["holder", "held"])[1],
        ["history at Main.hs:7", "54525952"]
    );
    for _ in 0..3 {
        page.eval("document.querySelector('#holders .scroller').scrollTop = 1e6");
        page.mouse("Moved", (0.0, 0.0), false);
    }
    assert_eq!(page.holders(&["holder"]).len(), 303);

    page.click("#holders th button", "at the end");
    assert_eq!(page.holders(&["holder"])[0], ["history at Main.hs:7"]);
    page.click("#holders th button", "own peak");
    page.click("#holders th button", "own peak");
    assert_eq!(
        page.holders(&["holder", "own peak"])[..2],
        [["small 1.", "1"], ["small 2.", "2"]]
    );
    page.click("#holders th button", "holder");
    assert_eq!(
        page.holders(&["holder"])[9..11],
        [["small 9."], ["small 10."]]
    );

    page.search("WORK fft.hs");
    assert_eq!(page.holders(&["holder"]), [["workspace at Fft.hs:9"]]);
    page.search("small 137.");
    page.click("#holders-body tr", "");
    assert_has(&page.text("#holder"), "small 137.");
    assert_has(&page.text("#holder .panel"), "own peak, at 201 ms\n137 B");
    let painted = [150, 250, 550, 650].map(|time| page.paint_near(1, time * MS, 100).len());
    assert_eq!(painted, [0, 1, 1, 0]);
}

pub fn findings_and_rows_lead_on(page: &mut Page) {
    page.show(&[rounds()]);
    page.click(".finding.peak .culprits button", "Fft.hs:9");
    assert_eq!(page.text("#holder h3"), "workspace at Fft.hs:9");
    page.click(".finding.peak summary", "299 others");
    page.click(".finding.peak .culprits button", "small 290.");
    assert_eq!(page.text("#holder h3"), "small 290.");
    page.click(".finding.peak .culprits button", "others");
    assert_eq!(page.get::<String>("document.activeElement.id"), "holders");

    page.click(".finding.at_exit .link", "chart");
    assert_has(&page.focused_chart(), "100 MiB at the end");
    page.click("#tables button", "round 70");
    assert_has(&page.focused_chart(), "70 MiB at “round 70”");

    page.click(".legend button", "workspace");
    assert_eq!(page.holders(&["own peak"]), [["157286400"], ["52428800"]]);
    page.click("#subset", "workspace");
    assert_has(&page.text("#holders-when"), "303 holders");
}

pub fn moments_are_pinned_and_compared(page: &mut Page) {
    page.show(&[rounds()]);
    page.pin(0, 155 * MS);
    assert_has(&page.panel(0), "16 MiB at 15");
    assert_eq!(page.holders(&["held", "blocks"])[0], ["16777216", "16"]);

    page.pin(0, 900 * MS);
    let baseline = page.place(0, 100 * MS);
    page.with_shift(|browser| browser.click_at(baseline));
    page.mouse("Moved", (0.0, 0.0), false);
    assert_has(&page.panel(0), "+80 MiB from “round 10”");
    assert_has(&page.panel(0), "history at Main.hs:7\n+80 MiB");
    let row = ["history at Main.hs:7", "10485760", "94371840", "83886080"];
    assert_eq!(
        page.holders(&["holder", "before", "after", "change"])[0],
        row
    );
    assert_eq!(page.flame_row(1), ["history: +80 MiB 100%"]);

    page.choose("pinned", "the end");
    page.choose("baseline", "the peak");
    assert_eq!(
        page.flame_row(1),
        ["workspace: −200 MiB 81%", "history: +48 MiB 19%"]
    );
    page.click("#compare", "Stop comparing");
    assert_eq!(page.flame_row(1), ["history: 100 MiB 100%"]);
}

pub fn the_flame_graph_follows_the_moment(page: &mut Page) {
    page.show(&[rounds()]);
    assert_eq!(page.flame_row(0), ["gpu0: 252 MiB 100%"]);
    assert_eq!(
        page.flame_row(1),
        ["workspace: 200 MiB 79%", "history: 52 MiB 21%"]
    );
    page.click(".cell", "workspace");
    let deep = format!("{DEEP_FILE}:1234: 150 MiB 75%");
    assert_eq!(page.flame_row(2), [&deep, "Fft.hs:9: 50 MiB 25%"]);
    page.click("#flame-detail button", "List 2 holders");
    assert_eq!(page.holders(&["holder"]).len(), 2);
    page.click("#inverted", "");
    assert_eq!(page.flame_row(1)[1], "Main.hs:7: 52 MiB 21%");
    page.click("#inverted", "");

    page.pin(0, 300 * MS);
    assert_eq!(
        page.flame_row(1),
        ["history: 30 MiB 100%", "300 smaller: 44.1 KiB 0%"]
    );
    page.search("small 29");
    assert_eq!(page.flame_row(1)[0], "small 299.: 299 B 9%");
    page.choose("pinned", "round 0");
    assert_has(&page.text("#flame-graph"), "No match in gpu0 at “round 0”");
}

/// Presses Tab until the focus is on a match of the selector.
fn tab_to(page: &mut Page, selector: &str) {
    let is_there = format!("document.activeElement.matches({selector:?})");
    let is_reached = (0..80).any(|_| {
        page.press("Tab");
        page.get(&is_there)
    });
    assert!(is_reached, "{selector}");
}

pub fn the_keyboard_does_it_all(page: &mut Page) {
    page.show(&[rounds()]);
    tab_to(page, ".pool .u-over");
    for key in ["Home", "PageDown", "PageDown"] {
        page.press(key);
    }
    assert_has(&page.panel(0), "10 MiB at “round 10”");
    page.with_shift(|browser| browser.press("Enter"));
    for key in ["End", "PageUp", "Enter"] {
        page.press(key);
    }
    assert_eq!(page.holders(&["change"])[0], ["83886080"]);
    page.press("Escape");
    page.press("ArrowLeft");
    assert_has(&page.panel(0), "89 MiB at 88");
    page.press("+");
    assert_has(&page.text("#range"), " ms to ");
    page.press("0");
    assert_eq!(page.text("#range"), "");

    tab_to(page, ".cell");
    for key in ["ArrowDown", "ArrowRight", "Enter"] {
        page.press(key);
    }
    assert_eq!(page.flame_row(1), ["history: 52 MiB 100%"]);
    tab_to(page, "#holders th button");
    page.press("Enter");
    tab_to(page, "#holders-body button");
    page.press("Enter");
    assert_eq!(page.text("#holder h3"), "history at Main.hs:7");
}

pub fn it_fits_a_phone(page: &mut Page) {
    page.show(&[rounds()]);
    // Every text that names the long site, but for the flame graph's cells, which show it whole or not at all.
    let cut_off = "const range = new Range(), walker = document.createTreeWalker(document.querySelector('main'), 4);
        let [seen, cut] = [0, 0];
        while (walker.nextNode()) {
            const text = walker.currentNode, parent = text.parentElement;
            if (!text.data.includes('Cholesky') || !parent.checkVisibility()) continue;
            range.selectNode(text);
            const box = parent.closest('.cell, .panel, .card').getBoundingClientRect();
            seen += 1;
            cut += !text.data.includes('Cholesky.hs:1234') || range.getBoundingClientRect().right > box.right + 1;
        }
        [seen >= 4, cut]";
    for width in [1400, 900, 400] {
        page.resize(width, 800);
        page.mouse("Moved", (0.0, 0.0), false);
        assert_eq!(page.get::<(bool, u32)>(cut_off), (true, 0), "at {width} px");
        let (page_width, narrowest_card, plot): (u32, u32, u32) = page.get(
            "[document.documentElement.scrollWidth,
              Math.min(...[...document.querySelectorAll('.card')].map(card => card.offsetWidth)),
              charts[0].plot.over.offsetWidth]",
        );
        assert!(
            page_width <= width && narrowest_card >= 240 && plot >= 240,
            "{page_width} {narrowest_card} {plot}"
        );
    }
    page.pin(0, 700 * MS);
    assert_has(&page.panel(0), "70 MiB at “round 70”");
}
