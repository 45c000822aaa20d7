//! The exit lines and the tables under them.

use std::io::{self, Write};

use super::number::{Elapsed, Grouped, Size};
use crate::model::text::{Printable, ShortName};
use crate::model::{
    Anomalies, Counter, Counters, DeviceMemory, KernelStats, PoolSnapshot, Snapshot, device_memory,
};

/// Why the hooks can report more than the driver has handed out.
pub const MORE_THAN_THE_DRIVER: &str = "that figure is stale, or a free was not reported";

/// Byte for byte what Accelerate's `-ddump-gc-stats` prints.
pub fn write_exit_lines(out: &mut impl Write, seconds: f64, counters: &Counters) -> io::Result<()> {
    for (counter, value) in counters
        .iter()
        .filter(|(counter, _)| counter.counts_bytes())
    {
        let (value, meaning) = (Grouped(value), counter.meaning());
        write!(out, "\n[{seconds:8.3}] gc: {value} {meaning}")?;
    }
    let evictions = Grouped(counters[Counter::Evictions]);
    let collections = Grouped(counters[Counter::RemoteGcs]);
    writeln!(out, " ({evictions} evictions, {collections} GCs)")
}

/// Each table that has rows, after an empty line.
pub fn write_tables(out: &mut impl Write, snapshot: &Snapshot) -> io::Result<()> {
    write_pools(out, &snapshot.pools)?;
    if snapshot.pools_given_way > 0 {
        let pools = Grouped(snapshot.pools_given_way);
        writeln!(out, "and {pools} empty pools that gave way to new ones")?;
    }
    write_kernels(out, &snapshot.kernels)?;
    write_gauges(out, snapshot)?;
    write_anomalies(out, &snapshot.anomalies)
}

pub fn write_pools(out: &mut impl Write, pools: &[PoolSnapshot]) -> io::Result<()> {
    const WIDEST_NAME: usize = 40;
    let Some(width) = pools.iter().map(|pool| Printable(pool.name).width()).max() else {
        return Ok(());
    };
    let width = width.clamp("pool".len(), WIDEST_NAME);
    writeln!(
        out,
        "\n{:width$} {:>17} {:>11} {:>17} {:>19}",
        "pool", "live bytes", "live blocks", "peak bytes", "total bytes"
    )?;
    for pool in pools {
        writeln!(
            out,
            "{:width$} {:>17} {:>11} {:>17} {:>19}{}",
            Printable(pool.name),
            Grouped(pool.live_bytes),
            Grouped(pool.live_blocks),
            Grouped(pool.peak_bytes),
            Grouped(pool.total_bytes),
            if pool.is_estimated {
                "  (estimates)"
            } else {
                ""
            }
        )?;
    }
    for memory in device_memory(pools).filter(|memory| memory.driver.is_some()) {
        write!(out, "{}: ", Printable(memory.device))?;
        write_device_memory(out, &memory)?;
    }
    Ok(())
}

pub fn write_device_memory(out: &mut impl Write, memory: &DeviceMemory) -> io::Result<()> {
    let (in_use, cached) = (Size(memory.in_use), Size(memory.cached));
    if let (Some(driver), false) = (memory.driver, memory.has_hooks) {
        return writeln!(
            out,
            "{} from the driver; no hook reports its use",
            Size(driver)
        );
    }
    write!(out, "{in_use} in use, {cached} cached, ")?;
    match memory.unaccounted() {
        Some(bytes @ ..0) => writeln!(
            out,
            "{} more than the driver's figure ({MORE_THAN_THE_DRIVER})",
            Size(bytes.saturating_neg())
        ),
        Some(bytes) => writeln!(out, "{} unaccounted", Size(bytes)),
        None => writeln!(out, "unaccounted unavailable (no figure from the driver)"),
    }
}

pub fn write_kernels(out: &mut impl Write, kernels: &[KernelStats]) -> io::Result<()> {
    const MOST_ROWS: usize = 50;
    if kernels.is_empty() {
        return Ok(());
    }
    let [count, total, p50, p99, max] = ["count", "total", "p50", "p99", "max"];
    writeln!(
        out,
        "\n{count:>11} {total:>10} {p50:>10} {p99:>10} {max:>10}  kernel"
    )?;
    for kernel in kernels.iter().take(MOST_ROWS) {
        let times = [kernel.total_ns, kernel.p50_ns, kernel.p99_ns, kernel.max_ns];
        let [total, p50, p99, max] = times.map(Elapsed);
        let (count, name) = (Grouped(kernel.count as i64), ShortName(kernel.name));
        write!(
            out,
            "{count:>11} {total:>10} {p50:>10} {p99:>10} {max:>10}  {name}"
        )?;
        if kernel.launches != kernel.count {
            write!(
                out,
                " (sampled from about {})",
                Grouped(kernel.launches as i64)
            )?;
        }
        writeln!(out)?;
    }
    match kernels.len().saturating_sub(MOST_ROWS) {
        0 => Ok(()),
        more => writeln!(out, "and {more} more kernels, which the JSON lists"),
    }
}

pub fn write_gauges(out: &mut impl Write, snapshot: &Snapshot) -> io::Result<()> {
    if snapshot.gauges.is_empty() && snapshot.unavailable.is_empty() {
        return Ok(());
    }
    writeln!(out)?;
    for gauge in &snapshot.gauges {
        let (device, counter) = (Printable(gauge.device), Printable(gauge.counter));
        writeln!(out, "{device} {counter}: {}", gauge.value)?;
    }
    for missing in &snapshot.unavailable {
        let [device, what, cause] = [missing.device, missing.what, missing.cause].map(Printable);
        let space = if missing.device.is_empty() { "" } else { " " };
        writeln!(out, "{device}{space}{what}: unavailable ({cause})")?;
    }
    Ok(())
}

pub fn write_anomalies(out: &mut impl Write, anomalies: &Anomalies) -> io::Result<()> {
    let seen = anomalies.iter().filter(|&(_, count)| count != 0);
    for (index, (anomaly, count)) in seen.enumerate() {
        let gap = if index == 0 { "\n" } else { "" };
        let (name, meaning) = (anomaly.name(), anomaly.meaning());
        writeln!(out, "{gap}{name}: {} ({meaning})", Grouped(count))?;
    }
    Ok(())
}
