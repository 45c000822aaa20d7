//! Choosing, the states, and both kinds of read.

use crate::support::{run, run_with_snapshot};
use crate::{cases, gauge, nvidia};

fn case(name: &str) -> std::process::Command {
    nvidia::case_of("service", name)
}

cases! { case;
    listing,
    constants_alone_never_touch_the_hardware,
    mistakes_are_pointed_at_and_keep_the_old_set,
    arrays_of_any_length_and_version_are_respected,
    each_wrong_state_has_its_own_error,
    a_full_buffer_refuses_reads_and_loses_none,
    a_forked_child_is_refused_and_exits,
}

#[test]
fn reads_carry_their_device_counter_and_tag_and_reach_the_views() {
    let (_, snapshot) = run_with_snapshot(&mut case(
        "every_device_has_its_own_set_and_records_carry_the_tag",
    ));
    assert_eq!(gauge(&snapshot, "cuda0", "each"), Some(250.5 / 132.0));
    assert_eq!(gauge(&snapshot, "cuda1", "sm_clock_mhz"), Some(1401.0));
}

#[test]
fn synchronous_reads_do_not_allocate_with_or_without_a_recording() {
    let directory = tempfile::tempdir().unwrap();
    let mut command = case("synchronous_reads_do_not_allocate");
    run(&mut command).ok();
    run(command.env("ACCMON_RECORD", directory.path().join("recording"))).ok();
}

#[test]
fn reads_that_a_stop_cancels_are_counted() {
    let (finished, snapshot) = run_with_snapshot(&mut case("stop_races_asynchronous_reads"));
    assert_eq!(
        snapshot["anomalies"]["lost_samples"].to_string(),
        finished.stdout
    );
}

#[test]
fn exit_gives_up_on_a_read_that_hangs_and_counts_those_behind_it() {
    let (_, snapshot) = run_with_snapshot(&mut case("exit_does_not_wait_for_a_read_that_hangs"));
    assert_eq!(snapshot["anomalies"]["lost_samples"], 4);
}
