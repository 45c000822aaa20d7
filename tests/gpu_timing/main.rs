//! The event cache and the timer, on strict test drivers. The cases are in `tests/c/gpu_timing`.

#[path = "../support/mod.rs"]
mod support;

mod faults;
mod layouts;
mod rig;
mod unavailable;
mod views;

use rig::{Rig, assert_no_leak, kernel, losses};
use support::{run, run_with_snapshot};

/// A test for each case that checks everything itself and cleans up.
macro_rules! cases {
    ($rig:expr; $($case:ident)*) => {$(
        #[test]
        fn $case() {
            assert_no_leak(&run(&mut $rig.case(stringify!($case))).ok());
        }
    )*};
    ($rig:expr, which leave events to the exit; $($case:ident)*) => {$(
        #[test]
        fn $case() {
            run(&mut $rig.case(stringify!($case))).ok();
        }
    )*};
}

macro_rules! every_vendor {
    ($rig:expr) => {
        use super::*;

        cases!($rig;
            grows_by_pools_and_reuses_events
            keeps_events_apart_by_their_flags
            leaves_foreign_events_alone
            a_double_release_never_gives_an_event_two_owners
            a_release_waits_for_events_that_are_out
            a_release_waits_for_unfinished_timings
            failed_growth_leaks_nothing
            a_failed_launch_returns_the_vendors_error_and_its_events
            past_the_cap_kernels_run_untimed
            unwatched_work_makes_no_events
            starts_are_on_the_hosts_clock
            queued_kernels_keep_their_distances
            zones_nest_and_end_once
            a_zone_may_end_on_a_thread_with_no_context
            callbacks_run_under_no_lock
            a_callback_may_launch_on_the_queue_that_is_being_waited_for
            a_queue_is_timed_again_after_its_context_is_released
            the_parked_harvester_wakes_for_new_work
            results_can_be_kept_for_later
            fields_past_a_structs_size_are_not_read
            a_child_forked_before_any_gpu_work_can_time_its_own
            bad_arguments_are_named_and_the_callback_hears
        );

        #[test]
        #[should_panic(expected = "LEAK")]
        fn a_leak_would_be_noticed() {
            assert_no_leak(&run(&mut $rig.case("leaks_an_event")).ok());
        }

        #[test]
        fn a_slow_stream_does_not_hold_up_another() {
            run(&mut $rig.case("a_slow_stream_does_not_hold_up_another")).ok();
        }

        #[test]
        fn a_forgotten_context_is_never_called_again() {
            let (_, snapshot) = run_with_snapshot(&mut $rig.case("a_forgotten_context_is_never_called_again"));
            assert_eq!(losses(&snapshot), [2, 0]);
        }

        #[test]
        fn overlapping_kernels_reach_every_view() {
            views::overlapping_kernels($rig);
        }

        #[test]
        fn one_in_n_is_timed_and_weighted() {
            views::one_in_n($rig);
        }

        #[test]
        fn impossible_intervals_are_never_averaged_in() {
            views::impossible_intervals(&mut $rig.case(views::IMPOSSIBLE), $rig);
        }

        #[test]
        fn a_wait_that_times_out_still_reaches_the_views() {
            let (_, snapshot) = run_with_snapshot(&mut $rig.case("a_wait_that_times_out_still_reaches_the_views"));
            assert_eq!(kernel(&snapshot, "late")["count"], 1);
        }

        #[test]
        fn threads_share_a_few_events() {
            let mut command = $rig.case("threads_share_a_few_events");
            // The validation layer's list of handles is not safe for threads.
            let (_, snapshot) = run_with_snapshot(command.env_remove("ZE_ENABLE_HANDLE_LIFETIME"));
            assert_eq!(kernel(&snapshot, "many")["count"], 8000);
        }

        #[test]
        fn the_exit_collects_what_it_can_and_never_hangs() {
            views::exits($rig);
        }

        #[test]
        fn a_forked_child_leaves_the_gpu_alone() {
            run(&mut $rig.case("a_forked_child_leaves_the_gpu_alone")).ok();
        }

        #[test]
        fn any_one_call_may_fail() {
            faults::sweep($rig);
        }
    };
}

#[test]
fn kept_results_are_bounded_and_the_rest_counted() {
    let (_, snapshot) = run_with_snapshot(&mut Rig::Cuda.case("kept_results_are_bounded"));
    assert_eq!(losses(&snapshot), [5, 0]);
}

#[test]
fn names_are_told_apart_by_their_text_and_each_cut_is_counted() {
    let (_, snapshot) =
        run_with_snapshot(&mut Rig::Cuda.case("names_are_told_apart_by_their_text"));
    for (name, count) in [("even", 3), ("odd", 2), (&"x".repeat(4096), 2)] {
        assert_eq!(kernel(&snapshot, name)["count"], count);
    }
    assert_eq!(snapshot["anomalies"]["over_limit"], 2);
}

mod cuda {
    every_vendor!(Rig::Cuda);

    cases!(Rig::Cuda;
        stream_capture_is_never_disturbed
        arguments_may_be_pointers_and_grids_huge
        launches_in_work_items
        a_callback_may_have_the_events
        a_streams_context_is_asked_for_once
    );

    cases!(Rig::Cuda, which leave events to the exit;
        the_default_stream_follows_the_current_context
        many_streams_keep_their_own_contexts
        contexts_have_their_own_events_up_to_a_cap
        a_stream_that_outlives_its_context_gets_none_of_the_old_events
    );

    #[test]
    fn starts_are_queried_only_for_a_view_that_shows_them() {
        let directory = tempfile::tempdir().unwrap();
        for (view, queries) in [("ACCMON_JSON", "1"), ("ACCMON_RECORD", "2")] {
            let mut command = Rig::Cuda.case("counts_queries_of_finished_work");
            run(command.arg(queries).env(view, directory.path().join(view))).ok();
        }
    }

    #[test]
    fn a_primary_context_reset_loses_only_what_was_pending() {
        let mut command = Rig::Cuda.case("a_primary_context_reset_loses_only_what_was_pending");
        let (_, snapshot) = run_with_snapshot(&mut command);
        assert_eq!(losses(&snapshot), [600, 0]);
        assert_eq!(kernel(&snapshot, "(unnamed kernel)")["count"], 300);
    }

    #[test]
    fn timings_of_a_context_that_is_gone_before_exit_count_as_lost() {
        let (finished, snapshot) =
            run_with_snapshot(&mut Rig::Cuda.case("the_context_is_gone_before_exit"));
        assert!(finished.stderr.contains("no time: the context is gone"));
        assert_eq!(losses(&snapshot), [3, 0]);
    }
}

mod hip {
    every_vendor!(Rig::Hip);

    cases!(Rig::Hip;
        stream_capture_is_never_disturbed
        arguments_may_be_pointers_and_grids_huge
        a_callback_may_have_the_events
    );

    cases!(Rig::Hip, which leave events to the exit;
        the_default_stream_follows_the_current_context
        many_streams_keep_their_own_contexts
    );

    #[test]
    fn a_last_block_may_be_partial_only_with_the_extended_launch() {
        run(Rig::Hip.case("launches_in_work_items").arg("partial")).ok();
        run(&mut Rig::HipWithoutExtLaunch.case("launches_in_work_items")).ok();
    }

    #[test]
    fn the_extended_launch_is_used_under_either_symbol_and_done_without() {
        for (rig, records) in [
            (Rig::Hip, "1"),
            (Rig::HipMangled, "1"),
            (Rig::HipWithoutExtLaunch, "2"),
        ] {
            run(rig.case("counts_event_records").arg(records)).ok();
        }
    }
}

mod level_zero {
    every_vendor!(Rig::LevelZero);

    cases!(Rig::LevelZero; the_callers_events_are_signalled_and_waited_for);

    #[test]
    fn a_signalled_event_is_not_reused() {
        let (finished, snapshot) =
            run_with_snapshot(&mut Rig::LevelZero.case("a_signalled_event_is_not_reused"));
        assert_no_leak(&finished);
        assert!(finished.stderr.contains("signalled after its release"));
        assert_eq!(snapshot["anomalies"]["bad_arguments"], 3);
    }

    #[test]
    fn devices_are_numbered_without_the_call_that_newer_programs_may_not_mix() {
        let flags = ["-shared", "-fPIC", "-Wl,--no-as-needed", "-lze_loader"].map(String::from);
        let loader = support::compile("gpu_timing/drivers/new_loader.c", "new-loader.so", &flags);
        let mut command = Rig::LevelZero.case("zones_nest_and_end_once");
        assert_no_leak(&run(command.env("ACCMON_LEVEL_ZERO_LIBRARY", loader)).ok());
    }

    #[test]
    fn timestamps_may_have_all_64_bits() {
        let mut command = Rig::LevelZero.case(views::IMPOSSIBLE);
        views::impossible_intervals(command.env("SIM_TIMESTAMP_BITS", "64"), Rig::LevelZero);
    }

    #[test]
    fn a_driver_that_counts_in_nanoseconds_is_understood() {
        let mut command = Rig::LevelZero.case("a_driver_that_counts_in_nanoseconds_is_understood");
        run(command.env("SIM_OLD_DRIVER", "1")).ok();
    }

    #[test]
    fn the_validation_layer_objects() {
        let finished = run(&mut Rig::LevelZero.case("the_validation_layer_objects")).ok();
        assert!(format!("{}{}", finished.stdout, finished.stderr).contains("LEAK ="));
    }
}
