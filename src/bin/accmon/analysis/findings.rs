//! The answers in plain words, most pressing first. Users' text in them is already printable.

use std::fmt::Display;

use accmon::internal::model::text::{Printable, UNLABELLED};
use accmon::internal::model::{CallSite, DeviceMemory, Holding, PoolRole, PoolSnapshot};
use accmon::internal::views::recording::header::Stop;
use accmon::internal::views::text::number::{Elapsed, Grouped, Size};
use serde_derive::Serialize;

use super::replay::saturated;
use super::summary::{FileSummary, Growth, OutOfMemory, PoolAnswers, Summary, Thrash};
use crate::read::Ending;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Incomplete,
    OutOfMemory,
    Thrash,
    Growth,
    Peak,
    AtExit,
    Device,
    Gpu,
    Anomaly,
    Note,
}

#[derive(Serialize)]
pub struct Finding {
    pub kind: Kind,
    pub text: String,
    /// The culprits: an amount, and whose it is.
    pub rows: Vec<(String, String)>,
}

/// `1 block`, `2,000 blocks`.
pub fn counted(count: impl TryInto<i64>, noun: &str) -> String {
    let count = count.try_into().unwrap_or(i64::MAX);
    format!(
        "{} {noun}{}",
        Grouped(count),
        if count == 1 { "" } else { "s" }
    )
}

/// A label and a site, as far as they are known.
pub fn owner(label: &str, site: Option<CallSite>) -> String {
    match site {
        Some(site) if label == UNLABELLED => site.to_string(),
        Some(site) => format!("{} at {site}", Printable(label)),
        None => Printable(label).to_string(),
    }
}

/// Why the file does not end as that of a process that exited, with all its events, does.
pub fn shortcoming(file: &FileSummary) -> Option<String> {
    let dropped = counted(file.dropped_events, "event");
    Some(match (file.stopped, file.ending) {
        (Some(Stop::SizeLimit), _) => {
            format!(
                "recording stopped at the size limit (ACCMON_RECORD_LIMIT) and dropped {dropped}"
            )
        }
        (Some(Stop::WriteError), _) => {
            format!("recording stopped when the file could not be written and dropped {dropped}")
        }
        (None, Ending::CutOff) => "the file is cut off, so later events are missing".into(),
        (None, Ending::StillRunning) => "the process is still running".into(),
        (None, Ending::Died) => {
            "the process did not exit normally (a signal, abort, _exit or exec)".into()
        }
        (None, Ending::Exited) => return None,
    })
}

/// The order of pools in a report: device memory is the scarcest.
pub fn prominence(pool: &str) -> u8 {
    match PoolRole::of(pool) {
        PoolRole::Device => 0,
        PoolRole::Driver(_) => 1,
        PoolRole::Local => 2,
        PoolRole::Nursery(_) => 3,
    }
}

struct Findings {
    list: Vec<Finding>,
    most_rows: usize,
    /// When the holders in `at_exit` held their blocks.
    end: &'static str,
}

/// Each finding names at most `most_rows` culprits.
pub fn findings(summary: &Summary, most_rows: usize) -> Vec<Finding> {
    let end = if summary.complete {
        "at exit"
    } else {
        "when the recording ended"
    };
    let mut findings = Findings {
        list: Vec::new(),
        most_rows,
        end,
    };
    for file in &summary.recordings {
        if let Some(cause) = shortcoming(file) {
            findings.say(
                Kind::Incomplete,
                format!("{} is incomplete: {cause}.", file.file),
            );
        }
    }
    let mut pools: Vec<_> = summary
        .snapshot
        .pools
        .iter()
        .zip(&summary.answers)
        .collect();
    pools.sort_by_key(|(pool, _)| (prominence(pool.name), std::cmp::Reverse(pool.peak_bytes)));
    for (pool, answers) in pools {
        if let Some(last) = &answers.out_of_memory {
            findings.out_of_memory(Printable(pool.name), last);
        }
        findings.thrash(pool, answers);
        findings.growth(pool, answers);
        findings.peak(pool, answers);
        findings.at_exit(pool);
    }
    findings.whole_run(summary);
    findings.list.sort_by_key(|finding| finding.kind);
    findings.list
}

fn split(memory: &DeviceMemory) -> String {
    let (in_use, cached) = (Size(memory.in_use), Size(memory.cached));
    match memory.unaccounted() {
        Some(bytes) => format!(
            "{in_use} in use, {cached} cached and {} unaccounted",
            Size(bytes)
        ),
        None => format!("{in_use} in use and {cached} cached"),
    }
}

fn sum(bytes: impl Iterator<Item = i64>) -> Size {
    Size(bytes.fold(0, i64::saturating_add))
}

impl Findings {
    fn say(&mut self, kind: Kind, text: String) {
        self.list.push(Finding {
            kind,
            text,
            rows: Vec::new(),
        });
    }

    fn name<T>(
        &mut self,
        kind: Kind,
        text: String,
        culprits: &[T],
        row: impl Fn(&T) -> (i64, String),
    ) {
        // "1 other" would take the room of its name.
        let fits = culprits.len() <= self.most_rows.saturating_add(1);
        let (named, others) = culprits.split_at(if fits { culprits.len() } else { self.most_rows });
        let named = named.iter().map(&row);
        let mut rows: Vec<_> = named
            .map(|(bytes, name)| (Size(bytes).to_string(), name))
            .collect();
        if !others.is_empty() {
            let bytes = sum(others.iter().map(|other| row(other).0));
            rows.push((bytes.to_string(), counted(others.len(), "other")));
        }
        self.list.push(Finding { kind, text, rows });
    }

    fn holders(&mut self, kind: Kind, opening: String, holders: &[Holding]) {
        let ending = if holders.is_empty() {
            "."
        } else {
            ", held by:"
        };
        self.name(kind, opening + ending, holders, |held| {
            let owner = owner(held.label, held.site);
            match held.blocks {
                ..=1 => (held.bytes, owner),
                blocks => (held.bytes, format!("{owner}, {}", counted(blocks, "block"))),
            }
        });
    }

    fn out_of_memory(&mut self, pool: impl Display, last: &OutOfMemory) {
        let times = match last.count {
            1 => String::new(),
            count => format!(" {}, last", counted(count, "time")),
        };
        let state = match &last.device {
            Some(memory) => split(memory),
            None => format!("{} live", sum(last.holders.iter().map(|held| held.bytes))),
        };
        let (time, wanted) = (Elapsed(last.time_ns), Size(last.wanted_bytes));
        let text =
            format!("{pool} ran out of memory{times} at {time}: {wanted} was wanted, with {state}");
        self.holders(Kind::OutOfMemory, text, &last.holders);
    }

    fn thrash(&mut self, pool: &PoolSnapshot, answers: &PoolAnswers) {
        let (name, arrays) = (Printable(pool.name), &answers.thrash);
        if !arrays.is_empty() {
            let resent = sum(arrays.iter().map(|array| saturated(array.resent_bytes)));
            let verb = if arrays.len() == 1 {
                "thrashes"
            } else {
                "thrash"
            };
            let text = format!(
                "{} {verb} in {name} (evicted, brought back and evicted again), which re-sent {resent}:",
                counted(arrays.len(), "array")
            );
            self.name(Kind::Thrash, text, arrays, |array: &Thrash| {
                let key = (array.key.as_ref()).map_or(String::new(), |key| format!(" [key {key}]"));
                let (owner, times) = (
                    owner(array.label, array.site),
                    counted(array.evictions, "time"),
                );
                (
                    saturated(array.resent_bytes),
                    format!("{owner}{key}, evicted {times}"),
                )
            });
        }
        if answers.anonymous_evictions > 1 {
            let blocks = counted(answers.anonymous_evictions, "block");
            let text = format!(
                "{name} evicted {blocks} with no label or key; with one, thrashing can be told."
            );
            self.say(Kind::Note, text);
        }
        if answers.forgotten_arrays > 0 {
            let arrays = counted(answers.forgotten_arrays, "rarely evicted array");
            let text =
                format!("Thrashing in {name} may be understated: {arrays} could not be followed.");
            self.say(Kind::Note, text);
        }
    }

    fn growth(&mut self, pool: &PoolSnapshot, answers: &PoolAnswers) {
        let (name, end) = (Printable(pool.name), self.end);
        if !answers.growth.is_empty() {
            let text = format!("Memory grows steadily in {name}, up to:");
            self.name(Kind::Growth, text, &answers.growth, |growth: &Growth| {
                let (owner, live) = (owner(growth.label, growth.site), Size(growth.live_bytes));
                (growth.highest_bytes, format!("{owner}, {live} live {end}"))
            });
        } else if answers.grows {
            let highest = Size(answers.highest_bytes(pool));
            let text = format!(
                "Memory grows steadily in {name}, up to {highest}, spread over many holders."
            );
            self.say(Kind::Growth, text);
        }
    }

    fn peak(&mut self, pool: &PoolSnapshot, answers: &PoolAnswers) {
        let (name, peak) = (Printable(pool.name), Size(pool.peak_bytes));
        if let Some(highest) = &answers.before_reset {
            let (bytes, time) = (Size(highest.bytes), Elapsed(highest.time_ns));
            let text = format!("{name} reached {bytes} at {time}, before its peak was reset");
            self.holders(Kind::Peak, text, &highest.holders);
        }
        match answers.peak_time_ns {
            _ if pool.peak_bytes == 0 => {}
            Some(time) => {
                let text = format!("{name} peaked at {peak} after {}", Elapsed(time));
                self.holders(Kind::Peak, text, &answers.at_peak);
            }
            None => self.say(
                Kind::Peak,
                format!("{name} peaked at {peak} before this process was forked."),
            ),
        }
    }

    fn at_exit(&mut self, pool: &PoolSnapshot) {
        if pool.live_blocks > 0 {
            let (name, bytes, end) = (Printable(pool.name), Size(pool.live_bytes), self.end);
            let state = match PoolRole::of(pool.name) {
                PoolRole::Nursery(_) => "cached",
                _ => "live",
            };
            let blocks = counted(pool.live_blocks, "block");
            let text = format!("{name} had {bytes} {state} in {blocks} {end}");
            self.holders(Kind::AtExit, text, &pool.holders);
        }
    }

    fn whole_run(&mut self, summary: &Summary) {
        let snapshot = &summary.snapshot;
        if snapshot.pools.iter().all(|pool| pool.live_blocks == 0) {
            let text = match snapshot.pools.is_empty() {
                true => "No allocation was reported.".into(),
                false => format!("Nothing was live {}.", self.end),
            };
            self.say(Kind::AtExit, text);
        }
        let at_end = summary
            .device_memory
            .iter()
            .filter(|split| split.at_peak_of.is_none());
        for memory in at_end
            .map(|split| &split.memory)
            .filter(|memory| memory.driver > Some(0))
        {
            let text = format!(
                "{} had {} {}.",
                Printable(memory.device),
                split(memory),
                self.end
            );
            self.say(Kind::Device, text);
        }
        if let Some(kernel) = snapshot.kernels.first() {
            let (total, launches) = (Elapsed(kernel.total_ns), counted(kernel.count, "timed run"));
            let text = format!(
                "The most GPU time, {total} in {launches}, went to {}.",
                Printable(kernel.name)
            );
            self.say(Kind::Gpu, text);
        }
        for (kind, count) in snapshot.anomalies.iter().filter(|&(_, count)| count != 0) {
            let text = format!("{}: {} ({}).", kind.name(), Grouped(count), kind.meaning());
            self.say(Kind::Anomaly, text);
        }
        for missing in &snapshot.unavailable {
            let [device, what, cause] =
                [missing.device, missing.what, missing.cause].map(Printable);
            let text = format!("{device} {what} is unavailable: {cause}");
            self.say(Kind::Note, text.trim_start().into());
        }
        if summary.omitted_from_tables > 0 {
            let events = counted(summary.omitted_from_tables, "event");
            self.say(
                Kind::Note,
                format!("The tables of zones, marks and GPU work had no room for {events}."),
            );
        }
    }
}
