//! Zones, messages, plots and frames: the equivalents of Tracy's own functions.

use std::collections::HashMap;

use crate::support::tracy::{Capture, Viewer, Zone};
use crate::{Program, is_between, numbers, process, watch};

/// What `call_everything` must look like, and nothing more.
fn assert_shows_everything(capture: &Capture) {
    let zones: Vec<_> = (capture.zones.iter())
        .map(|z| (&*z.name, &*z.function, &*z.file, z.line, &*z.text, z.colour))
        .collect();
    assert_eq!(
        zones,
        [
            (
                "kernel",
                "generated",
                "k.ll",
                3,
                "for the outer one",
                0x102030
            ),
            ("inner", "fold", "A.hs", 7, "text\n42 [0x2a]", 0x405060),
            ("scan", "scan", "B.hs", 9, "", 0),
            ("after", "main", "Main.hs", 1, "", 0),
        ]
    );
    assert_eq!(capture.zones[0].lane_name, "Main thread");
    assert_well_nested(&capture.zones);
    let messages: Vec<_> = capture
        .messages
        .iter()
        .map(|it| (&*it.text, it.colour))
        .collect();
    assert_eq!(messages, [("plain", 0xffffff), ("coloured", 0x708090)]);
    assert_eq!(capture.plot("loss"), [0.5, -2.0]);
    assert_eq!(capture.frame_sets["epoch"].len(), 1);
    assert!(matches!(capture.frame_sets["batch"][..], [frame] if frame.end >= Some(frame.start)));
    assert_eq!(capture.frame_sets[""].len(), FRAMES_OF_TRACYS_OWN + 2);
    assert_eq!(capture.frame_images, 1);
    assert_eq!(capture.app_info, ["version 3"]);
}

const FRAMES_OF_TRACYS_OWN: usize = 3;

/// The viewer takes any times, but draws nonsense unless each lane's zones nest.
fn assert_well_nested(zones: &[Zone]) {
    let mut latest_at_depth: Vec<&Zone> = Vec::new();
    for zone in zones {
        assert!(zone.end >= Some(zone.start), "{zone:?}");
        if let Some(sibling) = latest_at_depth
            .get(zone.depth)
            .filter(|it| it.lane == zone.lane)
        {
            assert!(
                sibling.end <= Some(zone.start),
                "{sibling:?} overlaps {zone:?}"
            );
        }
        latest_at_depth.truncate(zone.depth);
        if let Some(parent) = latest_at_depth.last() {
            assert!(
                parent.start <= zone.start && zone.end <= parent.end,
                "{zone:?} leaves {parent:?}"
            );
        }
        latest_at_depth.push(zone);
    }
}

#[test]
fn every_function_reaches_the_viewer() {
    let outcome = watch("timeline", "everything");
    assert_shows_everything(&outcome.capture);
    assert_eq!(outcome.dropped_events(), 0);
}

#[test]
fn every_function_is_safe_when_tracy_is_off_and_starts_nothing() {
    let running = Program::new("timeline", "everything_while_off").run_until("called");
    assert_eq!(process::status_number(running.child.id(), "Threads"), 1);
    assert!(process::sockets(running.child.id()).is_empty());
    assert_eq!(running.finish().ok().stderr, "");
}

#[test]
fn every_function_is_safe_with_no_viewer() {
    let running = Program::new("timeline", "everything_while_off")
        .tracy("1")
        .run_until("called");
    assert_eq!(running.finish().ok().stderr, "");
}

#[test]
fn every_function_is_safe_before_the_program_starts_tracy_itself() {
    let outcome = Program::new("timeline", "everything_around_start").watch();
    assert_shows_everything(&outcome.capture);
    outcome.assert_pools_match_the_ledger();
}

#[test]
fn no_argument_or_order_of_calls_ends_the_session() {
    let capture = watch("timeline", "nonsense").capture;
    assert_eq!(capture.messages.last().unwrap().text, "survived");
    assert!(
        !capture.zones_named("abused")[0]
            .text
            .contains("after the end")
    );
    assert_eq!(capture.zones_named("a").len(), 1);
    assert_eq!(capture.messages_with("c\\0d").len(), 1);
    assert_well_nested(&capture.zones);
    assert!(!capture.plots.contains_key("plot"));
    assert_eq!(capture.frame_images, 1);
    for (name, frames) in &capture.frame_sets {
        let has_gaps = frames.iter().any(|frame| frame.end.is_some());
        for pair in frames.windows(2) {
            assert_eq!(pair[0].end.is_some(), has_gaps, "{name}");
            assert!(
                pair[0].end.unwrap_or(pair[0].start) <= pair[1].start,
                "{name}"
            );
        }
    }
}

#[test]
fn zones_keep_their_names_past_tracys_limit_on_source_locations() {
    let capture = watch("timeline", "many_sites").capture;
    let mut names: Vec<u32> = capture
        .zones
        .iter()
        .map(|zone| zone.name.parse().unwrap())
        .collect();
    names.sort_unstable();
    assert!(names.into_iter().eq(0..40_000));
}

#[test]
fn zones_that_move_and_overlap_have_their_true_lengths() {
    let outcome = watch("timeline", "shuffled");
    let zones = &outcome.capture.zones;
    assert_well_nested(zones);
    assert_eq!(zones.len(), outcome.finished.stdout.lines().count());
    let by_name: HashMap<_, _> = zones.iter().map(|zone| (&*zone.name, zone)).collect();
    for line in outcome.finished.stdout.lines() {
        let [name, least, most] = numbers(line)[..] else {
            panic!("{line}")
        };
        let zone = by_name[&*name.to_string()];
        assert!(
            is_between(zone.end.unwrap() - zone.start, least, most),
            "{line}: {zone:?}"
        );
        assert!(zone.text.is_empty() || zone.text == zone.name, "{zone:?}");
    }
    assert!(zones.iter().filter(|zone| zone.text.is_empty()).count() <= 12);
    assert!(zones.iter().any(|zone| zone.depth > 1));
    assert!(
        zones
            .iter()
            .all(|zone| zone.lane < 1 << 30 || zone.lane_name.starts_with("zones "))
    );
}

#[test]
fn zones_that_never_end_are_closed_and_marked_at_exit() {
    let outcome = watch("timeline", "never_ended");
    assert_well_nested(&outcome.capture.zones);
    let text = |name| &outcome.capture.zones_named(name)[0].text;
    for open in ["thread", "killed", "last"] {
        assert_eq!(text(open), "still open at exit");
    }
    assert_eq!(text("child"), "");
    assert_eq!(outcome.finished.stderr, "");
}

#[test]
fn open_zones_past_the_limit_on_lanes_are_counted() {
    let outcome = watch("timeline", "many_never_ended");
    assert_eq!(outcome.capture.zones.len(), 4096);
    assert_eq!(outcome.dropped_events(), 5000 - 4096);
}

#[test]
fn a_zone_or_frame_may_begin_under_one_viewer_and_end_under_the_next() {
    let mut program = Program::new("timeline", "across_viewers").tracy("wait");
    let first = Viewer::attach(program.port);
    let mut running = program.run_until("inside");
    first.detach();
    running.resume();
    running.wait_at("alone");
    let second = Viewer::attach(program.port);
    running.finish().ok();
    let capture = second.finish();
    assert!(matches!(&capture.zones[..], [zone] if zone.name == "new" && zone.text.is_empty()));
    assert_eq!(capture.app_info, ["for all"]);
}

#[test]
fn showing_a_long_zone_early_leaves_the_short_ones_inside_it() {
    let zones = watch("timeline", "short_inside_long").capture.zones;
    assert_eq!(zones.len(), 201);
    assert_well_nested(&zones);
    // A loaded machine can make any of them long.
    for outermost in zones.iter().filter(|zone| zone.depth == 0) {
        assert!(
            outermost.end.unwrap() - outermost.start > 150_000_000,
            "{outermost:?}"
        );
    }
}
