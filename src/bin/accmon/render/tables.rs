//! The tables under the findings, as printable text for the terminal and the page alike.

use std::fmt::Display;

use accmon::internal::model::KernelStats;
use accmon::internal::model::text::Printable;
use accmon::internal::views::text::number::{Elapsed, Grouped, Size};
use serde_derive::Serialize;

use crate::analysis::findings::counted;
use crate::analysis::gpu::Total;
use crate::analysis::replay::saturated;
use crate::analysis::summary::{Graph, Series, Summary};

#[derive(Serialize)]
pub struct Column {
    pub heading: &'static str,
    pub is_number: bool,
}

#[derive(Serialize)]
pub struct Table {
    pub title: &'static str,
    pub columns: Vec<Column>,
    pub rows: Vec<Vec<String>>,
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

macro_rules! cells {
    ($($cell:expr),* $(,)?) => { vec![$($cell.to_string()),*] };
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

impl Tables {
    /// A heading that begins with `#` is over numbers. The column `#process` is left out if there is one process.
    fn add(
        &mut self,
        title: &'static str,
        headings: &[&'static str],
        rows: impl IntoIterator<Item = Vec<String>>,
    ) {
        let column = |heading: &&'static str| Column {
            heading: heading.trim_start_matches('#'),
            is_number: heading.starts_with('#'),
        };
        let mut rows = rows.into_iter();
        let mut table = Table {
            title,
            columns: headings.iter().map(column).collect(),
            rows: rows.by_ref().take(self.most_rows).collect(),
            more: rows.count(),
        };
        if headings[0] == "#process" && !self.has_several_processes {
            table.columns.remove(0);
            table.rows.iter_mut().for_each(|row| _ = row.remove(0));
        }
        self.list.extend((!table.rows.is_empty()).then_some(table));
    }

    fn memory(&mut self, summary: &Summary) {
        let pools = summary.snapshot.pools.iter().map(|pool| {
            let [peak, live, total] =
                [pool.peak_bytes, pool.live_bytes, pool.total_bytes].map(Size);
            let (blocks, evictions) = (Grouped(pool.live_blocks), Grouped(pool.evictions));
            cells![Printable(pool.name), peak, live, blocks, total, evictions]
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

        let files = summary
            .recordings
            .iter()
            .filter(|_| summary.recordings.len() > 1);
        let shares = files.flat_map(|file| {
            file.pools.iter().map(move |pool| {
                cells![
                    file.process,
                    Printable(pool.name),
                    Size(pool.peak_bytes),
                    Size(pool.live_bytes),
                    file.file
                ]
            })
        });
        self.add(
            "Processes",
            &["#process", "pool", "#peak", "#live", "file"],
            shares,
        );

        let splits = summary.device_memory.iter().map(|split| {
            let when = (split.at_peak_of).map_or("the end".into(), |pool| {
                format!("peak of {}", Printable(pool))
            });
            let known = |bytes: Option<i64>| {
                bytes.map_or("unavailable".into(), |bytes| Size(bytes).to_string())
            };
            let memory = &split.memory;
            let (in_use, cached) = (Size(memory.in_use), Size(memory.cached));
            cells![
                Printable(memory.device),
                when,
                in_use,
                cached,
                known(memory.unaccounted()),
                known(memory.driver)
            ]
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
        let counters = counters.map(|(counter, value)| cells![Grouped(value), counter.meaning()]);
        self.add("Counters", &["#value", "counter"], counters);
    }

    fn times(&mut self, title: &'static str, subject: &'static str, rows: &[KernelStats]) {
        let rows = rows.iter().map(|row| {
            let [total, p50, p99, max] =
                [row.total_ns, row.p50_ns, row.p99_ns, row.max_ns].map(Elapsed);
            let name: &dyn Display = match row.launches == row.count {
                true => &Printable(row.name),
                false => &format!(
                    "{} (sampled from about {})",
                    Printable(row.name),
                    count(row.launches)
                ),
            };
            cells![count(row.count), total, p50, p99, max, name]
        });
        self.add(
            title,
            &["#count", "#total", "#p50", "#p99", "#max", subject],
            rows,
        );
    }

    fn series(&mut self, title: &'static str, rows: &[Series]) {
        let rows = rows.iter().map(|row| {
            let [min, mean, max] = [row.min, row.mean, row.max].map(measure);
            let name = format!("{} {}", Printable(row.device), Printable(row.name));
            cells![
                row.process,
                name.trim_start(),
                count(row.count),
                min,
                mean,
                max
            ]
        });
        self.add(
            title,
            &["#process", "name", "#count", "#min", "#mean", "#max"],
            rows,
        );
    }

    fn gpu(&mut self, summary: &Summary) {
        self.times("Kernels", "kernel", &summary.snapshot.kernels);
        let lanes = summary.lanes.iter().map(|lane| {
            let [kernels, copies, graphs, brackets] =
                [lane.kernels, lane.copies, lane.graphs, lane.brackets].map(
                    |work: Total| match work.count {
                        0 => "-".into(),
                        _ => format!("{} in {}", count(work.count), Elapsed(work.total_ns)),
                    },
                );
            cells![
                lane.process,
                Printable(lane.name),
                kernels,
                copies,
                graphs,
                brackets
            ]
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

        let graphs = summary.graphs.iter().map(|graph: &Graph| {
            let runs = graph
                .kernels
                .iter()
                .map(|node| node.total.count)
                .sum::<u64>();
            let slowest = Printable(graph.kernels.first().map_or("", |node| node.name));
            cells![
                graph.process,
                graph.id,
                count(graph.launches),
                count(runs),
                Elapsed(graph.total_ns),
                slowest
            ]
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
        self.times("Zones", "zone", &summary.zones);
        let open = summary.unfinished_zones.iter();
        let open =
            open.map(|zone| cells![zone.process, Elapsed(zone.begin_ns), Printable(zone.name)]);
        self.add(
            "Zones open at the end",
            &["#process", "#since", "zone"],
            open,
        );
        self.series("Plots", &summary.plots);
        let marks = summary.marks.iter();
        let marks =
            marks.map(|mark| cells![mark.process, Elapsed(mark.time_ns), Printable(mark.name)]);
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
