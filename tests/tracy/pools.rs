//! Pools, counter plots and memory messages.

use crate::support::tracy::{Capture, Viewer};
use crate::{Program, is_between, numbers, watch};

/// Each block's address and size, and whether it is live.
fn blocks(capture: &Capture, pool: &str) -> Vec<(u64, u64, bool)> {
    let blocks = capture.pool(pool).blocks.iter();
    blocks
        .map(|block| (block.address, block.bytes, block.freed.is_none()))
        .collect()
}

#[test]
fn hooks_show_as_pools_plots_and_messages() {
    let outcome = watch("pools", "every_hook");
    let capture = &outcome.capture;
    assert_eq!(
        blocks(capture, "local"),
        [(0x10, 11, false), (0x20, 22, true)]
    );
    assert_eq!(
        blocks(capture, "gpu0"),
        [(0x10, 100, true), (0x20, 2048, false), (0x30, 300, false)]
    );
    assert_eq!(blocks(capture, "gpu1"), [(0x10, 400, true)]);
    assert_eq!(
        blocks(capture, "nursery"),
        [(0x30, 300, true), (0x40, 5, false)]
    );
    for (counter, last) in [
        ("total_bytes_allocated_local", 33.0),
        ("total_bytes_allocated_remote", 2848.0),
        ("total_bytes_copied_to_remote", 1007.0),
        ("total_bytes_copied_from_remote", 2057.0),
        ("total_bytes_evicted_from_remote", 2048.0),
        ("num_remote_gcs", 2.0),
        ("num_evictions", 1.0),
    ] {
        assert_eq!(capture.plot(counter).last(), Some(&last), "{counter}");
    }
    let messages: Vec<_> = capture
        .messages
        .iter()
        .map(|message| &message.text)
        .collect();
    assert_eq!(
        messages,
        [
            "evicted 2.0 KiB from gpu0: weights",
            "remote GC",
            "remote GC",
            "out of memory in gpu1: 1.0 KiB wanted",
            "mark: done"
        ]
    );
    assert_eq!(outcome.dropped_events(), 0);
}

#[test]
fn misuse_and_address_zero_leave_the_session_alive_and_exact() {
    let outcome = watch("pools", "misuse");
    outcome.assert_pools_match_the_ledger();
    assert_eq!(blocks(&outcome.capture, "unmatched"), [(1, 10, true)]);
    assert_eq!(
        blocks(&outcome.capture, "twice"),
        [(1, 10, false), (1, 20, true)]
    );
    assert_eq!(outcome.capture.pool("offsets").live_bytes(), 3);
    assert_eq!(outcome.capture.pool("local").live_bytes(), 2);
    assert_eq!(outcome.dropped_events(), 0);
}

#[test]
fn blocks_that_tracy_cannot_represent_are_counted() {
    let outcome = watch("pools", "unshowable");
    assert_eq!(outcome.capture.pool("huge").live_bytes(), (1 << 48) - 1);
    assert_eq!(outcome.capture.pool("ends").live_bytes(), 1);
    assert_eq!(outcome.dropped_events(), 2);
}

#[test]
fn a_name_is_one_pool_whatever_becomes_of_its_buffer() {
    let outcome = watch("pools", "names");
    outcome.assert_pools_match_the_ledger();
    assert_eq!(outcome.capture.pools.len(), 3);
    assert_eq!(outcome.capture.pool("one pool").live_blocks(), 50);
    assert_eq!(outcome.capture.pool("%s%n \x1b[2J \\xff").live_blocks(), 50);
}

#[test]
fn clearing_empties_that_pool_alone() {
    let outcome = watch("pools", "cleared");
    outcome.assert_pools_match_the_ledger();
    let live = |pool| outcome.capture.pool(pool).live_bytes();
    assert_eq!([live("arena"), live("local"), live("other")], [0, 20, 7]);
    let arena = &outcome.capture.pool("arena").blocks;
    assert!(arena[9].allocated <= arena[0].freed.unwrap());
    assert!(arena[0].freed.unwrap() <= arena[10].allocated);
}

#[test]
fn a_block_has_its_true_lifetime() {
    let outcome = watch("pools", "timed_block");
    let block = outcome.capture.pool("gpu0").blocks[0];
    let bounds = numbers(&outcome.finished.stdout);
    assert!(
        is_between(block.freed.unwrap() - block.allocated, bounds[0], bounds[1]),
        "{block:?} {bounds:?}"
    );
}

#[test]
fn threads_that_report_out_of_order_leave_the_session_alive_and_exact() {
    let outcome = watch("pools", "racing_threads");
    outcome.assert_pools_match_the_ledger();
    assert_eq!(outcome.capture.pool("shared").blocks.len(), 80_000);
}

#[test]
fn a_late_viewer_sees_every_live_block_and_the_counters() {
    let mut program = Program::new("pools", "late_viewer").tracy("1");
    let running = program.run_until("filled");
    let viewer = Viewer::attach(program.port);
    running.finish().ok();
    let capture = viewer.finish();
    let mut sizes: Vec<_> = capture
        .pool("gpu0")
        .live()
        .map(|block| block.bytes)
        .collect();
    sizes.sort_unstable();
    assert!(sizes.into_iter().eq((3..100_000).step_by(2)));
    assert_eq!(blocks(&capture, "local"), [(1, 5, true)]);
    assert_eq!(capture.plot("total_bytes_allocated_local")[0], 5.0);
    assert_eq!(capture.app_info, ["early"]);
}
