//! The tables under the findings, as printable text for the terminal and the page alike.

use std::cmp::Reverse;

use accmon::internal::model::text::{Printable, ShortName};
use accmon::internal::model::{DeviceMemory, KernelStats};
use accmon::internal::views::text::number::{Elapsed, Grouped, Size};
use serde_derive::Serialize;

use crate::analysis::findings::{amount, counted};
use crate::analysis::gpu::Total;
use crate::analysis::replay::saturated;
use crate::analysis::summary::{GraphSummary, LabelledWork, SeriesSummary, Summary};

#[derive(Serialize)]
pub struct Column {
    pub heading: &'static str,
    pub is_number: bool,
}

/// What a row is about. Names are printable.
#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Target {
    Pool { name: String, process: Option<u32> },
    Moment { time_ns: u64, process: u32 },
    Kernel { name: String },
    Zone { name: String },
    Lane { name: String },
    Series { name: String },
}

#[derive(Serialize)]
pub struct Table {
    pub title: &'static str,
    pub columns: Vec<Column>,
    pub rows: Vec<Vec<String>>,
    /// One for each row.
    pub targets: Vec<Option<Target>>,
    /// Rows that are left out.
    pub more: usize,
}

/// What the report is of, and a line of facts.
pub fn headline(summary: &Summary) -> (String, String) {
    let records = summary
        .recordings
        .iter()
        .map(|file| file.records)
        .sum::<u64>();
    let facts = format!(
        "{}, {}",
        Elapsed(summary.duration_ns),
        counted(records, "record")
    );
    match &summary.recordings[..] {
        [file] => (
            file.file.into(),
            format!("process {}, {facts}", file.process),
        ),
        files => (counted(files.len(), "recording"), facts),
    }
}

/// A row's target, and then its cells.
macro_rules! cells {
    ($target:expr => $($cell:expr),* $(,)?) => { (Option::from($target), vec![$($cell.to_string()),*]) };
}

struct Tables {
    list: Vec<Table>,
    most_rows: usize,
    has_several_processes: bool,
}

/// Those that have rows.
pub fn tables(summary: &Summary, most_rows: usize) -> Vec<Table> {
    let has_several_processes = summary.recordings.len() > 1;
    let mut tables = Tables {
        list: Vec::new(),
        most_rows,
        has_several_processes,
    };
    tables.memory(summary);
    tables.devices(summary);
    tables.gpu(summary);
    tables.timeline(summary);
    tables.list
}

fn count(number: u64) -> Grouped {
    Grouped(saturated(number))
}

/// Four significant digits, but every digit before the point.
fn measure(value: f64) -> String {
    match value.abs() {
        0.0 => "0".into(),
        1e3..1e18 => Grouped(value.round() as i64).to_string(),
        1e-3..1e3 => {
            let decimals = (3.0 - value.abs().log10().floor()) as usize;
            let text = format!("{value:.decimals$}");
            text.trim_end_matches('0').trim_end_matches('.').into()
        }
        _ => format!("{value:.3e}"),
    }
}

fn printable(name: &str) -> String {
    Printable(name).to_string()
}

fn unaccounted(memory: &DeviceMemory) -> String {
    match memory.unaccounted() {
        Some(bytes @ ..0) => format!(
            "none: the driver's figure is {} short",
            Size(bytes.saturating_neg())
        ),
        Some(bytes) => Size(bytes).to_string(),
        None => "unavailable".into(),
    }
}

impl Tables {
    /// A heading that begins with `#` is over numbers. The column `#process` is left out if there is one process.
    fn add(
        &mut self,
        title: &'static str,
        headings: &[&'static str],
        rows: impl IntoIterator<Item = (Option<Target>, Vec<String>)>,
    ) {
        let column = |heading: &&'static str| Column {
            heading: heading.trim_start_matches('#'),
            is_number: heading.starts_with('#'),
        };
        let mut all = rows.into_iter();
        let (targets, rows) = all.by_ref().take(self.most_rows).unzip();
        let columns = headings.iter().map(column).collect();
        let mut table = Table {
            title,
            columns,
            rows,
            targets,
            more: all.count(),
        };
        if headings[0] == "#process" && !self.has_several_processes {
            table.columns.remove(0);
            table.rows.iter_mut().for_each(|row| _ = row.remove(0));
        }
        self.list.extend((!table.rows.is_empty()).then_some(table));
    }

    fn memory(&mut self, summary: &Summary) {
        let mut pools: Vec<_> = summary.snapshot.pools.iter().collect();
        if pools.len() > self.most_rows {
            pools.sort_by_key(|pool| Reverse(pool.peak_bytes));
        }
        let pools = pools.into_iter().map(|pool| {
            let [peak, live, total] = [pool.peak_bytes, pool.live_bytes, pool.total_bytes].map(|bytes| amount(pool, bytes));
            let (name, evictions) = (printable(pool.name), Grouped(pool.evictions));
            let blocks = match pool.is_estimated {
                true => counted(pool.live_blocks, "sample"),
                false => Grouped(pool.live_blocks).to_string(),
            };
            cells![Target::Pool { name: name.clone(), process: None } => name, peak, live, blocks, total, evictions]
        });
        self.add(
            "Pools",
            &[
                "pool",
                "#peak",
                "#live",
                "#blocks",
                "#allocated",
                "#evictions",
            ],
            pools,
        );

        let pools = summary.snapshot.pools.iter().zip(&summary.answers);
        let holders = pools
            .flat_map(|(pool, answers)| answers.holder_peaks.iter().map(move |own| (pool, own)));
        let mut holders: Vec<_> = holders.collect();
        holders.sort_by_key(|(_, own)| Reverse(own.peak_bytes));
        let holders = holders.into_iter().map(|(pool, own)| {
            let [peak, live, total] = [own.peak_bytes, own.live_bytes, own.total_bytes].map(|bytes| amount(pool, bytes));
            let (time_ns, process) = (own.peak_time_ns, own.process);
            cells![Target::Moment { time_ns, process } => process, peak, Elapsed(time_ns), live, total, Printable(pool.name), own.owner]
        });
        self.add(
            "Holders at their own peaks",
            &[
                "#process",
                "#peak",
                "#at",
                "#live",
                "#allocated",
                "pool",
                "holder",
            ],
            holders,
        );

        let files = summary
            .recordings
            .iter()
            .filter(|_| summary.recordings.len() > 1);
        let shares = files.flat_map(|file| {
            file.pools.iter().map(move |pool| {
                let target = Target::Pool {
                    name: printable(pool.name),
                    process: Some(file.process),
                };
                let mark = if pool.is_estimated { "~" } else { "" };
                let [peak, live] = [pool.peak_bytes, pool.live_bytes]
                    .map(|bytes| format!("{mark}{}", Size(bytes)));
                cells![target => file.process, Printable(pool.name), peak, live, file.file]
            })
        });
        self.add(
            "Processes",
            &["#process", "pool", "#peak", "#live", "file"],
            shares,
        );
    }

    fn devices(&mut self, summary: &Summary) {
        let splits = summary.device_memory.iter().filter(|split| split.memory.has_hooks).map(|split| {
            let when = (split.at_peak_of).map_or("the end".into(), |pool| format!("peak of {}", Printable(pool)));
            let memory = &split.memory;
            let driver = memory.driver.map_or("unavailable".into(), |bytes| Size(bytes).to_string());
            let target = Target::Pool { name: printable(split.at_peak_of.unwrap_or(memory.device)), process: None };
            cells![target => Printable(memory.device), when, Size(memory.in_use), Size(memory.cached), unaccounted(memory), driver]
        });
        self.add(
            "Device memory",
            &[
                "device",
                "at",
                "#in use",
                "#cached",
                "#unaccounted",
                "#driver",
            ],
            splits,
        );

        let counters = summary.snapshot.counters.iter();
        let counters =
            counters.map(|(counter, value)| cells![None => Grouped(value), counter.meaning()]);
        self.add("Counters", &["#value", "counter"], counters);
    }

    fn times(
        &mut self,
        title: &'static str,
        subject: &'static str,
        rows: &[KernelStats],
        target: fn(String) -> Target,
    ) {
        let rows = rows.iter().map(|row| {
            let [total, p50, p99, max] =
                [row.total_ns, row.p50_ns, row.p99_ns, row.max_ns].map(Elapsed);
            let name = match row.launches == row.count {
                true => ShortName(row.name).to_string(),
                false => format!(
                    "{} (sampled from about {})",
                    ShortName(row.name),
                    count(row.launches)
                ),
            };
            cells![target(printable(row.name)) => count(row.count), total, p50, p99, max, name]
        });
        self.add(
            title,
            &["#count", "#total", "#p50", "#p99", "#max", subject],
            rows,
        );
    }

    fn series(&mut self, title: &'static str, rows: &[SeriesSummary]) {
        let rows = rows.iter().map(|row| {
            let [min, mean, max] = [row.min, row.mean, row.max].map(measure);
            let name = format!("{} {}", Printable(row.device), Printable(row.name));
            let name = name.trim_start();
            cells![Target::Series { name: name.into() } => row.process, name, count(row.count), min, mean, max]
        });
        self.add(
            title,
            &["#process", "name", "#count", "#min", "#mean", "#max"],
            rows,
        );
    }

    fn labelled_work(&mut self, summary: &Summary) {
        let parts = |work: &LabelledWork| {
            let target = Target::Kernel {
                name: printable(work.name),
            };
            (
                target,
                count(work.total.count),
                Elapsed(work.total.total_ns),
                printable(work.label.unwrap_or("-")),
            )
        };
        let kernels = summary.labelled_kernels.iter().map(|work| {
            let (target, count, total, label) = parts(work);
            cells![target => work.process, count, total, label, ShortName(work.name)]
        });
        self.add(
            "Kernels by label",
            &["#process", "#count", "#total", "label", "kernel"],
            kernels,
        );
        let copies = summary.copies.iter().map(|work| {
            let (target, count, total, label) = parts(work);
            cells![target => work.process, count, Size(saturated(work.bytes)), total, label, Printable(work.name)]
        });
        self.add(
            "Copies",
            &["#process", "#count", "#bytes", "#total", "label", "copy"],
            copies,
        );
    }

    fn gpu(&mut self, summary: &Summary) {
        self.times("Kernels", "kernel", &summary.snapshot.kernels, |name| {
            Target::Kernel { name }
        });
        self.labelled_work(summary);
        let lanes = summary.lanes.iter().map(|lane| {
            let [kernels, copies, graphs, brackets] =
                [lane.kernels, lane.copies, lane.graphs, lane.brackets].map(|work: Total| match work.count {
                    0 => "-".into(),
                    _ => format!("{} in {}", count(work.count), Elapsed(work.total_ns)),
                });
            let name = printable(lane.name);
            cells![Target::Lane { name: name.clone() } => lane.process, name, kernels, copies, graphs, brackets]
        });
        self.add(
            "GPU lanes",
            &[
                "#process",
                "lane",
                "#kernels",
                "#copies",
                "#graphs",
                "#brackets",
            ],
            lanes,
        );

        let graphs = summary.graphs.iter().map(|graph: &GraphSummary| {
            let runs = graph.kernels.iter().map(|node| node.total.count).sum::<u64>();
            let slowest = graph.kernels.first().map(|node| node.name);
            let target = slowest.map(|name| Target::Kernel { name: printable(name) });
            let (launches, total) = (count(graph.launches), Elapsed(graph.total_ns));
            cells![target => graph.process, graph.id, launches, count(runs), total, ShortName(slowest.unwrap_or(""))]
        });
        self.add(
            "Graphs",
            &[
                "#process",
                "#graph",
                "#launches",
                "#kernel runs",
                "#total",
                "most time in",
            ],
            graphs,
        );
        self.series("Device samples", &summary.samples);
    }

    fn timeline(&mut self, summary: &Summary) {
        self.times("Zones", "zone", &summary.zones, |name| Target::Zone {
            name,
        });
        let moment = |process, time_ns, name| cells![Target::Moment { time_ns, process } => process, Elapsed(time_ns), Printable(name)];
        let open = summary.unfinished_zones.iter();
        let open = open.map(|zone| moment(zone.process, zone.begin_ns, zone.name));
        self.add(
            "Zones open at the end",
            &["#process", "#since", "zone"],
            open,
        );
        self.series("Plots", &summary.plots);
        let marks = summary.marks.iter();
        let marks = marks.map(|mark| moment(mark.process, mark.time_ns, mark.name));
        self.add("Marks", &["#process", "#time", "mark"], marks);
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn measures_keep_four_digits() {
        let shown = [0.0, 100.0, 0.123_456, -12.5, 999.99, 1_234_567.8, 2e-9].map(super::measure);
        assert_eq!(
            shown,
            [
                "0",
                "100",
                "0.1235",
                "-12.5",
                "1000",
                "1,234,568",
                "2.000e-9"
            ]
        );
    }
}
