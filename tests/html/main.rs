//! The HTML report, in a real browser.

#[path = "../command_support/mod.rs"]
mod command_support;
#[path = "../support/mod.rs"]
mod support;

mod charts;
mod crowd;
mod exploring;
mod files;
mod heap;
mod long_runs;
mod page;
mod safety;

use std::panic::{AssertUnwindSafe, catch_unwind};

use page::Page;

macro_rules! scenes {
    ($($scene:path),* $(,)?) => { [$((stringify!($scene), $scene as fn(&mut Page))),*] };
}

/// The scenes share one browser, which is slow to start. `SCENE=flame,gap` runs those with such a word in their name.
#[test]
fn the_page_works_in_chromium() {
    let scenes = scenes![
        charts::a_thinned_chart_keeps_its_spike,
        charts::a_drag_zooms_to_what_was_dragged,
        charts::landmarks_give_their_own_figures,
        charts::a_label_has_one_colour,
        charts::every_pool_can_be_charted,
        charts::kernels_zones_and_samples_share_the_axis,
        charts::a_long_run_reads_in_days_and_hours,
        exploring::the_table_has_every_holder,
        exploring::findings_and_rows_lead_on,
        exploring::moments_are_pinned_and_compared,
        exploring::the_flame_graph_follows_the_moment,
        exploring::the_keyboard_does_it_all,
        exploring::it_fits_a_phone,
        files::runs_are_compared,
        files::processes_add_up,
        crowd::landmarks_are_exact_among_100_000_holders,
        heap::the_flame_graph_merges_stacks,
        heap::estimates_are_marked,
        heap::resident_memory_is_stacked_by_part,
        long_runs::a_gap_is_hatched_and_keeps_its_peak,
        long_runs::holders_that_gave_way_keep_their_rows,
        safety::names_stay_text,
        safety::old_and_empty_files_open,
    ];
    let word = std::env::var("SCENE").unwrap_or_default();
    let mut page = Page::new();
    let mut failed = Vec::new();
    for (name, scene) in scenes
        .into_iter()
        .filter(|(name, _)| word.split(",").any(|word| name.contains(word)))
    {
        let play = AssertUnwindSafe(|| {
            scene(&mut page);
            page.assert_quiet();
        });
        failed.extend(catch_unwind(play).err().map(|_| name));
    }
    assert!(failed.is_empty(), "{failed:#?}");
}
