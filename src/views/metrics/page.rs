//! A snapshot as metrics. Names and labels are in docs/metrics.md, and dashboards depend on them.

use std::fmt;

use super::exposition::{Exposition, Float};
use super::selection;
use crate::model::resident::{RESIDENT, RESIDENT_TOTAL};
use crate::model::{Counter, Gauge, KernelStats, PoolSnapshot, Snapshot, device_memory};

/// `None` if there is no memory for it.
pub(crate) fn page(snapshot: &mut Snapshot) -> Option<String> {
    let mut page = Exposition::default();
    totals(&mut page, snapshot).ok()?;
    let (listed, unlisted) = selection::split(&mut snapshot.pools);
    pools(&mut page, listed).ok()?;
    unlisted_pools(&mut page, unlisted).ok()?;
    let listed = listed.len();
    device_splits(&mut page, &snapshot.pools, listed).ok()?;
    readings(&mut page, snapshot).ok()?;
    resident(&mut page, &snapshot.gauges).ok()?;
    kernels(&mut page, &snapshot.kernels).ok()?;
    Some(page.0)
}

fn totals(page: &mut Exposition, snapshot: &Snapshot) -> fmt::Result {
    for (counter, value) in snapshot.counters.iter() {
        let name = match counter {
            Counter::AllocatedLocal => "allocated_local_bytes_total",
            Counter::AllocatedRemote => "allocated_remote_bytes_total",
            Counter::CopiedToRemote => "copied_to_remote_bytes_total",
            Counter::CopiedFromRemote => "copied_from_remote_bytes_total",
            Counter::EvictedFromRemote => "evicted_from_remote_bytes_total",
            Counter::RemoteGcs => "remote_gcs_total",
            Counter::Evictions => "evictions_total",
        };
        page.family("counter", name, counter.meaning())?
            .sample(&[], value)?;
    }
    let mut family = page.family(
        "counter",
        "anomalies_total",
        "misuse of the hooks, and events lost",
    )?;
    for (anomaly, count) in snapshot.anomalies.iter() {
        family.sample(&[("kind", anomaly.name())], count)?;
    }
    Ok(())
}

fn pools(page: &mut Exposition, pools: &[PoolSnapshot]) -> fmt::Result {
    let mut write = |kind, name, help, value: fn(&PoolSnapshot) -> i64| {
        let mut family = page.family(kind, name, help)?;
        pools
            .iter()
            .try_for_each(|pool| family.sample(&[("pool", pool.name)], value(pool)))
    };
    write("gauge", "pool_live_bytes", "bytes in the pool", |pool| {
        pool.live_bytes
    })?;
    write("gauge", "pool_live_blocks", "blocks in the pool", |pool| {
        pool.live_blocks
    })?;
    write(
        "gauge",
        "pool_peak_bytes",
        "the most bytes that the pool has held",
        |pool| pool.peak_bytes,
    )?;
    write(
        "counter",
        "pool_allocated_bytes_total",
        "bytes that entered the pool",
        |pool| pool.total_bytes,
    )?;
    write(
        "counter",
        "pool_evictions_total",
        "blocks evicted from the pool",
        |pool| pool.evictions,
    )?;
    write(
        "counter",
        "pool_evicted_bytes_total",
        "bytes evicted from the pool",
        |pool| pool.evicted_bytes,
    )?;
    let help = "1 for each pool whose blocks are samples, so that its figures are estimates";
    let mut family = page.family("gauge", "pool_estimated", help)?;
    let mut estimated = pools.iter().filter(|pool| pool.is_estimated);
    estimated.try_for_each(|pool| family.sample(&[("pool", pool.name)], 1))
}

fn unlisted_pools(page: &mut Exposition, pools: &[PoolSnapshot]) -> fmt::Result {
    let bytes = (pools.iter().map(|pool| pool.live_bytes)).fold(0, i64::saturating_add);
    page.family(
        "gauge",
        "unlisted_pools",
        "pools that have no series of their own",
    )?
    .sample(&[], pools.len())?;
    page.family("gauge", "unlisted_pool_live_bytes", "bytes in those pools")?
        .sample(&[], bytes)
}

/// All the pools count, but only the devices of the first `listed` are shown.
fn device_splits(page: &mut Exposition, pools: &[PoolSnapshot], listed: usize) -> fmt::Result {
    let mut family = page.family("gauge", "device_memory_bytes", "where a device's memory is")?;
    for memory in device_memory(pools).take(listed) {
        let known = [("in_use", memory.in_use), ("cached", memory.cached)];
        let unaccounted = memory.unaccounted().map(|bytes| ("unaccounted", bytes));
        for (state, bytes) in known.into_iter().chain(unaccounted) {
            family.sample(&[("device", memory.device), ("state", state)], bytes)?;
        }
    }
    Ok(())
}

fn resident(page: &mut Exposition, gauges: &[Gauge]) -> fmt::Result {
    let samples = || gauges.iter().filter(|gauge| gauge.device == RESIDENT);
    let mut family = page.family(
        "gauge",
        "resident_bytes",
        "what the process's resident memory holds",
    )?;
    for gauge in samples().filter(|gauge| gauge.counter != RESIDENT_TOTAL) {
        let part = gauge.counter.trim_end_matches("_bytes");
        family.sample(&[("part", part)], Float(gauge.value))?;
    }
    let mut family = page.family(
        "gauge",
        "resident_total_bytes",
        "the process's resident memory",
    )?;
    let mut totals = samples().filter(|gauge| gauge.counter == RESIDENT_TOTAL);
    totals.try_for_each(|gauge| family.sample(&[], Float(gauge.value)))
}

fn readings(page: &mut Exposition, snapshot: &Snapshot) -> fmt::Result {
    let mut family = page.family(
        "gauge",
        "device_reading",
        "the latest sample of a device counter",
    )?;
    for gauge in snapshot
        .gauges
        .iter()
        .filter(|gauge| gauge.device != RESIDENT)
    {
        family.sample(
            &[("device", gauge.device), ("counter", gauge.counter)],
            Float(gauge.value),
        )?;
    }
    let mut family = page.family(
        "gauge",
        "unavailable",
        "1 for each thing that cannot be measured",
    )?;
    for missing in &snapshot.unavailable {
        let labels = [
            ("device", missing.device),
            ("what", missing.what),
            ("cause", missing.cause),
        ];
        family.sample(&labels, 1)?;
    }
    Ok(())
}

fn kernels(page: &mut Exposition, kernels: &[KernelStats]) -> fmt::Result {
    let seconds = |nanoseconds: u64| Float(nanoseconds as f64 / 1e9);
    let mut family = page.family(
        "summary",
        "kernel_duration_seconds",
        "GPU time of timed launches",
    )?;
    for kernel in kernels {
        let name = ("kernel", kernel.name);
        for (quantile, time) in [
            ("0.5", kernel.p50_ns),
            ("0.99", kernel.p99_ns),
            // As Prometheus 3 stores it, so that one query serves every version.
            ("1.0", kernel.max_ns),
        ] {
            family.sample(&[name, ("quantile", quantile)], seconds(time))?;
        }
        family.suffixed("_sum", &[name], seconds(kernel.total_ns))?;
        family.suffixed("_count", &[name], kernel.count)?;
    }
    let mut family = page.family(
        "counter",
        "kernel_launches_total",
        "launches that the timed ones stand for",
    )?;
    kernels
        .iter()
        .try_for_each(|kernel| family.sample(&[("kernel", kernel.name)], kernel.launches))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Unavailable;

    #[test]
    fn only_estimated_pools_are_marked() {
        let pool = |name, is_estimated| PoolSnapshot {
            name,
            is_estimated,
            ..PoolSnapshot::default()
        };
        let mut page = Exposition::default();
        pools(&mut page, &[pool("gpu0", false), pool("malloc", true)]).unwrap();
        assert!(
            page.0
                .ends_with("gauge\naccmon_pool_estimated{pool=\"malloc\"} 1\n")
        );
    }

    /// tests/metrics.rs has promtool check the same file.
    #[test]
    fn kernels_and_device_readings_match_the_sample_page() {
        let gauge = |counter, value| Gauge {
            device: "cuda0",
            counter,
            value,
        };
        let resident_sample = |counter, value| Gauge {
            device: RESIDENT,
            ..gauge(counter, value)
        };
        let snapshot = Snapshot {
            kernels: vec![KernelStats {
                name: "map<\"f\">",
                count: 3,
                launches: 192,
                total_ns: 2_500_000_000,
                p50_ns: 1_500,
                p99_ns: 2_000_000,
                max_ns: 2_000_000_000,
            }],
            gauges: vec![
                gauge("power", 71.5),
                gauge("up", f64::INFINITY),
                gauge("ratio", f64::NAN),
                resident_sample("ghc_live_bytes", 4096.0),
                resident_sample(RESIDENT_TOTAL, 8192.0),
            ],
            unavailable: vec![Unavailable {
                device: "cuda0",
                what: "dram",
                cause: "no\npermission",
            }],
            ..Snapshot::default()
        };
        let mut page = Exposition::default();
        readings(&mut page, &snapshot).unwrap();
        resident(&mut page, &snapshot.gauges).unwrap();
        kernels(&mut page, &snapshot.kernels).unwrap();
        assert_eq!(
            page.0,
            include_str!("../../../tests/fixtures/metrics-gpu.txt")
        );
    }
}
