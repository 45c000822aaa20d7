//! Viewers that freeze, or that come and go, while the program is busy.

use std::time::Duration;

use crate::support::tracy::{Pool, Viewer};
use crate::support::{Running, read_json};
use crate::{Program, process};

const WINDOW: u64 = 10_000;
const EVENTS: u64 = 10_000_000;
const MOST_KIB: u64 = 128 * 1024;

/// The size of the newest block, having checked that the live ones are an unbroken run up to it.
#[track_caller]
fn end_of_window(pool: &Pool) -> u64 {
    let mut sizes: Vec<_> = pool.live().map(|block| block.bytes).collect();
    sizes.sort_unstable();
    assert!(
        (WINDOW - 1..=WINDOW).contains(&(sizes.len() as u64)),
        "{} blocks",
        sizes.len()
    );
    assert!(sizes.windows(2).all(|pair| pair[0] + 1 == pair[1]));
    sizes[sizes.len() - 1]
}

fn flood_a_frozen_viewer(mut program: Program) -> (Running, Viewer) {
    let viewer = Viewer::attach(program.port);
    let mut running = program.run_until("attached");
    viewer.wait_connected();
    viewer.freeze();
    running.resume();
    running.wait_at("flooded");
    assert_memory_is_bounded(&running);
    (running, viewer)
}

#[track_caller]
fn assert_memory_is_bounded(running: &Running) {
    let peak = process::status_number(running.child.id(), "VmHWM");
    assert!(peak < MOST_KIB, "{peak} KiB");
}

fn missed_events(text: &str) -> u64 {
    let (_, rest) = text
        .split_once("missed ")
        .unwrap_or_else(|| panic!("{text}"));
    rest.split(' ')
        .next()
        .unwrap()
        .replace(',', "")
        .parse()
        .unwrap()
}

#[test]
fn a_viewer_that_stays_frozen_costs_bounded_memory_and_is_abandoned_at_exit() {
    let json = tempfile::NamedTempFile::new().unwrap();
    let program = Program::new("stress", "ten_million").tracy("wait");
    let (running, _viewer) = flood_a_frozen_viewer(program.with("ACCMON_JSON", json.path()));
    let stderr = running.finish().ok().stderr;
    let missed = missed_events(&stderr);
    assert!((EVENTS / 2..=EVENTS).contains(&missed), "{stderr}");
    assert_eq!(
        read_json(json.path())["anomalies"]["dropped_events"],
        missed
    );
}

#[test]
fn a_viewer_that_wakes_is_told_what_it_missed_and_its_pools_are_right_again() {
    let (running, viewer) =
        flood_a_frozen_viewer(Program::new("stress", "ten_million").tracy("wait"));
    viewer.thaw();
    crate::support::wait_for("the viewer to catch up", || {
        running.stderr().contains("fell behind")
    });
    assert_memory_is_bounded(&running);
    let stderr = running.finish().ok().stderr;
    let capture = viewer.finish();
    assert_eq!(end_of_window(capture.pool("a")), EVENTS / 2 + WINDOW / 2);
    assert_eq!(capture.pool("a").live_blocks(), WINDOW);
    assert_eq!(capture.pool("local").live_bytes(), 5);
    assert!(
        capture.zones_named("whole run")[0]
            .text
            .contains("cut short")
    );

    assert_eq!(
        capture.messages.last().unwrap().text,
        "pools are right again from here"
    );
    let missed = missed_events(&capture.messages_with("fell behind")[0].text);
    assert_eq!(missed, missed_events(&stderr));
    // The last WINDOW blocks are the replay, and as many, or one fewer, were live when the gap began.
    let allocations_seen = capture.pool("a").blocks.len() as u64 - WINDOW;
    assert!((2 * allocations_seen - WINDOW + missed).abs_diff(EVENTS) <= 1);
}

#[test]
fn texts_zones_and_images_for_a_frozen_viewer_cost_bounded_memory() {
    let (running, viewer) =
        flood_a_frozen_viewer(Program::new("stress", "heavy_events").tracy("wait"));
    drop(viewer);
    running.finish().ok();
}

#[test]
fn events_with_no_viewer_are_not_kept() {
    let mut running = Program::new("stress", "ten_million")
        .tracy("1")
        .run_until("attached");
    running.resume();
    running.wait_at("flooded");
    assert!(process::status_number(running.child.id(), "VmHWM") < MOST_KIB / 4);
    assert_eq!(running.finish().ok().stderr, "");
}

#[test]
fn a_hundred_viewers_in_turn_each_see_exactly_the_live_blocks() {
    let mut program = Program::new("stress", "churning").tracy("1");
    let running = program.run_until("churning");
    let (mut rounds, mut newest) = (0, 0);
    let mut stay = Duration::ZERO;
    while rounds < 100 {
        let viewer = Viewer::attach(program.port);
        viewer.wait_connected();
        std::thread::sleep(stay);
        let capture = viewer.detach();
        if !["a", "b", "last"]
            .iter()
            .all(|&pool| capture.pools.contains_key(pool))
        {
            // It left before the replay was over.
            stay = 2 * stay + Duration::from_millis(50);
            assert!(stay < Duration::from_secs(60), "{:?}", capture.pools.keys());
            continue;
        }
        let end = end_of_window(capture.pool("a")) + end_of_window(capture.pool("b"));
        assert!(end > newest, "no churn");
        (rounds, newest, stay) = (rounds + 1, end, stay * 3 / 4);
    }
    assert_eq!(running.finish().ok().stderr, "");
}
