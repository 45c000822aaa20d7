//! Every kernel belongs to its graph, and to the launch that ran it.

use std::collections::{BTreeMap, BTreeSet};

use accmon::internal::model::GpuWorkKind;

use crate::rig::{BOTH, LATEST, Work, anomalies, counts, trace};

/// The copy, peer copy and fill in each test graph.
const TRANSFERS: usize = 3;

fn grouped<'a>(work: &[&'a Work], key: fn(&Work) -> u64) -> Vec<Vec<&'a Work>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for &work in work {
        assert_ne!(key(work), 0);
        groups.entry(key(work)).or_default().push(work);
    }
    groups.into_values().collect()
}

fn graphs(work: &[Work]) -> Vec<Vec<&Work>> {
    let mut graphs = grouped(&work.iter().collect::<Vec<_>>(), |work| work.graph);
    graphs.sort_by_key(|graph| graph[0].start);
    graphs
}

#[test]
fn graphs_stay_apart_whether_or_not_ids_and_handles_are_reused() {
    for (cuda, distinct_ids) in [(BOTH[0], "7"), (LATEST, "1"), (LATEST, "2000")] {
        let traced = trace(cuda.injected("graph_rounds").arg(distinct_ids));
        let graphs = graphs(&traced.work);
        assert_eq!(graphs.len(), 2000);
        for (round, graph) in graphs.iter().enumerate() {
            let name = format!("round {round}");
            let launches = grouped(graph, |work| work.launch);
            assert_eq!(launches.len(), round % 3 + 1);
            for launch in launches {
                let kernels = launch.iter().filter(|work| work.name == name).count();
                assert_eq!(
                    (kernels, launch.len()),
                    (round % 4 + 1, kernels + TRANSFERS)
                );
            }
        }
        assert_eq!(anomalies(&traced.snapshot), []);
    }
}

#[test]
fn a_graph_may_be_launched_any_number_of_times() {
    let mut work = trace(LATEST.injected("one_graph").arg("70000")).work;
    assert_eq!(work.pop().map(|alone| alone.graph), Some(0));
    let launches = grouped(&graphs(&work)[0], |work| work.launch);
    assert_eq!(launches.len(), 70_000);
    assert!(launches.iter().all(|launch| launch.len() == 2 + TRANSFERS));

    let work = trace(&mut LATEST.linked("correlation_wraps")).work;
    assert_eq!(grouped(&graphs(&work)[0], |work| work.launch).len(), 12);
}

#[test]
fn whole_graph_mode_gives_one_record_for_each_launch() {
    for (cuda, as_typed) in BOTH.into_iter().zip(["whole-graphs", " Whole_Graph\r"]) {
        let traced = trace(
            cuda.injected("one_graph")
                .arg("5")
                .env("ACCMON_CUDA", as_typed),
        );
        assert_eq!(counts(&traced.snapshot), [("[graph 3]", 5), ("alone", 1)]);
        for work in &traced.work[..5] {
            let seen = (work.kind, work.graph, work.duration, &*work.lane);
            assert_eq!(seen, (GpuWorkKind::Graph, 3, 9000, "cuda0 stream 7"));
        }
        let launches: BTreeSet<_> = traced.work[..5].iter().map(|work| work.launch).collect();
        assert_eq!(launches.len(), 5);
    }
}

#[test]
fn short_lived_graphs_do_not_fill_the_kernel_table() {
    let mut program = LATEST.injected("graph_rounds");
    let traced = trace(program.arg("7").env("ACCMON_CUDA", "whole-graphs"));
    assert_eq!(counts(&traced.snapshot).len(), 257);
    assert_eq!(graphs(&traced.work).len(), 2000);
}

#[test]
fn whole_graph_mode_is_refused_once_cuda_has_started() {
    let traced = trace(&mut LATEST.linked("whole_graphs_too_late"));
    assert!(counts(&traced.snapshot).contains(&("node", 1)));
}

#[test]
fn whole_graph_mode_can_be_stopped_and_started_again() {
    let traced = trace(&mut LATEST.linked("whole_graphs_restarted"));
    assert_eq!(counts(&traced.snapshot), [("[graph 1]", 2)]);
}
