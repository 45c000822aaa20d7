//! The findings that belong to no one pool.

use accmon::internal::model::DeviceMemory;
use accmon::internal::model::text::{Printable, ShortName};
use accmon::internal::views::recording::header::Stop;
use accmon::internal::views::text::exit_report::MORE_THAN_THE_DRIVER;
use accmon::internal::views::text::number::{Elapsed, Size};

use super::{Findings, Kind, counted};
use crate::analysis::replay::saturated;
use crate::analysis::summary::{FileSummary, LabelledWork, Summary};
use crate::read::Ending;
use crate::read::symbols::{NOTHING_IN_THE_HEAP, NOTHING_REPORTED};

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
        (None, Ending::Died) if file.missing_sequel.is_none() && !file.ends_at_exec => {
            "the process did not exit normally (a signal, abort, _exit or exec)".into()
        }
        (None, Ending::Exited | Ending::Died) => file.missing_sequel?.into(),
    })
}

pub(super) fn split(memory: &DeviceMemory) -> String {
    let (in_use, cached) = (Size(memory.in_use), Size(memory.cached));
    match memory.unaccounted() {
        Some(bytes @ ..0) => format!(
            "{in_use} in use and {cached} cached, {} more than the driver's figure ({MORE_THAN_THE_DRIVER})",
            Size(bytes.saturating_neg())
        ),
        Some(bytes) => format!(
            "{in_use} in use, {cached} cached and {} unaccounted",
            Size(bytes)
        ),
        None => format!("{in_use} in use and {cached} cached"),
    }
}

impl Findings {
    pub(super) fn whole_run(&mut self, summary: &Summary) {
        self.files(summary);
        let pools = &summary.snapshot.pools;
        if pools
            .iter()
            .all(|pool| pool.total_bytes == 0 && pool.live_blocks == 0)
        {
            let advice = match pools.iter().any(|pool| pool.name == "malloc") {
                true => NOTHING_IN_THE_HEAP,
                false => NOTHING_REPORTED,
            };
            self.say(
                Kind::AtExit,
                format!("No allocation was reported. {advice}"),
            );
        } else if pools.iter().all(|pool| pool.live_blocks == 0)
            && summary
                .answers
                .iter()
                .all(|answers| answers.left_to_ghc.kept.is_empty())
        {
            self.say(Kind::AtExit, format!("Nothing was live {}.", self.end));
        }
        let at_end = summary
            .device_memory
            .iter()
            .filter(|split| split.at_peak_of.is_none());
        for memory in at_end.map(|split| &split.memory) {
            if memory.has_hooks
                && (memory.driver > Some(0) || memory.unaccounted().is_some_and(|bytes| bytes < 0))
            {
                let text = format!(
                    "{} had {} {}.",
                    Printable(memory.device),
                    split(memory),
                    self.end
                );
                self.say(Kind::Device, text);
            }
        }
        self.gpu(summary);
        self.omissions(summary);
    }

    fn files(&mut self, summary: &Summary) {
        let mut causes = summary
            .recordings
            .iter()
            .filter_map(|file| Some((file.file, shortcoming(file)?)));
        for (file, cause) in causes.by_ref().take(2) {
            self.say(Kind::Incomplete, format!("{file} is incomplete: {cause}."));
        }
        if let more @ 1.. = causes.count() {
            self.say(
                Kind::Incomplete,
                format!(
                    "The same or the like is true of {}.",
                    counted(more, "more recording")
                ),
            );
        }
        for file in &summary.recordings {
            if file.passed_a_limit {
                let text = format!(
                    "{} may lack blocks: the program passed a limit of the monitor's.",
                    file.file
                );
                self.say(Kind::Incomplete, text);
            }
            if let Some(gap) = file.gap {
                let [from, to] =
                    [gap.from_ns, gap.to_ns].map(|time| file.start_ns.saturating_add(time));
                let text = format!(
                    "{} has a gap of {} from {} to {} (ACCMON_RECORD_LIMIT). Totals, peaks and what is live are exact; the rest covers only what is kept.{}",
                    file.file,
                    counted(gap.events, "event"),
                    Elapsed(from),
                    Elapsed(to),
                    match gap.lost_names {
                        true =>
                            " There was no room to name the smallest holders, which count as one.",
                        false => "",
                    },
                );
                self.say(Kind::Incomplete, text).at(from);
            }
        }
    }

    fn gpu(&mut self, summary: &Summary) {
        if let Some(kernel) = summary.snapshot.kernels.first() {
            let (total, launches) = (Elapsed(kernel.total_ns), counted(kernel.count, "timed run"));
            let labelled = summary
                .labelled_kernels
                .iter()
                .find(|work| work.name == kernel.name);
            let label = labelled
                .filter(|work| work.total.total_ns > kernel.total_ns / 2)
                .and_then(|work| work.label);
            let label = label.map_or(String::new(), |label| {
                format!(", under {},", Printable(label))
            });
            let text = format!(
                "{}{label} took the most GPU time: {total} in {launches}.",
                ShortName(kernel.name)
            );
            self.say(Kind::Gpu, text);
        }
        if !summary.copies.is_empty() {
            let sum = |part: fn(&LabelledWork) -> u64| {
                summary.copies.iter().map(part).fold(0, u64::saturating_add)
            };
            let (bytes, time) = (
                Size(saturated(sum(|it| it.bytes))),
                Elapsed(sum(|it| it.total.total_ns)),
            );
            let text = format!(
                "Copying {bytes} took {time}, in {}.",
                counted(sum(|it| it.total.count), "transfer")
            );
            self.say(Kind::Gpu, text);
        }
    }

    fn omissions(&mut self, summary: &Summary) {
        for missing in &summary.snapshot.unavailable {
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
        if summary.forgotten_holders + summary.forgotten_pools > 0 {
            let (holders, pools) = (
                counted(summary.forgotten_holders, "holder"),
                counted(summary.forgotten_pools, "pool"),
            );
            self.say(
                Kind::Note,
                format!("The lists leave out {holders} and {pools} that held nothing any more."),
            );
        }
    }
}
