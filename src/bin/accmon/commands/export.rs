//! `accmon export`: recordings as a Chrome trace, a pprof profile or folded stacks.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use accmon::internal::model::text::Printable;
use anyhow::{Result, bail, ensure};

use crate::analysis::replay::{Amount, Moment, Replay};
use crate::commands::diff::replay_to_marks;
use crate::commands::inputs::Inputs;
use crate::commands::output::{self, say};
use crate::read::{Ending, Outcome};
use crate::render::pprof::StackProfile;
use crate::render::trace;

#[derive(clap::Args)]
pub struct ExportOptions {
    /// Recordings; each becomes a process of a trace, and their stacks are added up
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Write to this file instead of stdout
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[arg(short, long, value_enum, ignore_case = true, default_value = "trace")]
    format: ExportFormat,
    /// For stacks: who held each pool at its peak, or at the end [default: peak]
    #[arg(long, value_enum, ignore_case = true, conflicts_with_all = ["from", "to"])]
    at: Option<When>,
    /// For stacks: the change since this mark; NAME#3 is the third of that name
    #[arg(long, value_name = "MARK")]
    from: Option<String>,
    /// For stacks: the change up to this mark
    #[arg(long, value_name = "MARK")]
    to: Option<String>,
    /// For stacks: only this pool
    #[arg(long, value_name = "POOL")]
    pool: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum ExportFormat {
    /// Chrome trace JSON, for Perfetto
    #[value(alias = "chrome", alias = "json")]
    Trace,
    /// A heap profile, for pprof
    Pprof,
    /// A line for each stack, for flame graphs
    Folded,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum When {
    Peak,
    #[value(alias = "exit")]
    End,
}

pub fn run(options: &ExportOptions) -> Result<()> {
    let has_marks = options.from.is_some() || options.to.is_some();
    let is_binary_on_terminal = options.format == ExportFormat::Pprof
        && options.output.is_none()
        && std::io::stdout().is_terminal();
    ensure!(
        !is_binary_on_terminal,
        "a pprof profile is not text: name a file with -o"
    );
    let inputs = Inputs::open(&options.files)?;
    let path = (options.output.as_deref().map(|path| inputs.spare(path))).transpose()?;
    // Reading everything first keeps a damaged file from leaving half an export.
    match options.format {
        ExportFormat::Trace if has_marks || options.at.is_some() || options.pool.is_some() => {
            bail!("--at, --from, --to and --pool need --format pprof or folded")
        }
        ExportFormat::Trace => {
            let analysis = inputs.analyse()?;
            output::write(path, |out| {
                trace::write(out, &analysis, |index| inputs.reread(&analysis, index))
            })
        }
        _ if has_marks => between_marks(options, &inputs, path),
        _ => at_one_moment(options, &inputs, path),
    }
}

fn at_one_moment(options: &ExportOptions, inputs: &Inputs, path: Option<&Path>) -> Result<()> {
    let analysis = inputs.analyse()?;
    let (moment, comment) = match options.at.unwrap_or(When::Peak) {
        When::Peak => (Some(Moment::Peak), "at each pool's peak"),
        When::End => (None, "at the end"),
    };
    let mut export = StackExport::new(options, comment.into());
    for (recording, process) in analysis.each() {
        export.add(&recording.outcome, &process.replay, moment, 1);
    }
    export.write(path)
}

fn between_marks(options: &ExportOptions, inputs: &Inputs, path: Option<&Path>) -> Result<()> {
    let Some(input) = inputs.only() else {
        bail!("marks belong to one process: name one recording");
    };
    let (from, to) = (options.from.as_deref(), options.to.as_deref());
    let (outcome, earlier, later) = replay_to_marks(input, from, to)?;
    let (from, to) = (from.unwrap_or("the start"), to.unwrap_or("the end"));
    let mut export = StackExport::new(options, format!("the change from {from} to {to}"));
    export.add(&outcome, &earlier, None, -1);
    export.add(&outcome, &later, None, 1);
    export.write(path)
}

struct StackExport<'a> {
    options: &'a ExportOptions,
    profile: StackProfile<'a>,
    pools: Vec<&'a str>,
    is_estimated: bool,
    is_incomplete: bool,
}

impl<'a> StackExport<'a> {
    fn new(options: &'a ExportOptions, comment: String) -> Self {
        let mut profile = StackProfile::default();
        profile.comments.push(comment);
        Self {
            options,
            profile,
            pools: Vec::new(),
            is_estimated: false,
            is_incomplete: false,
        }
    }

    fn wants(&self, pool: &str) -> bool {
        (self.options.pool.as_ref()).is_none_or(|wanted| wanted == pool || wanted.trim() == pool)
    }

    fn add(&mut self, outcome: &'a Outcome, replay: &Replay, moment: Option<Moment>, sign: i64) {
        self.is_incomplete |= outcome.ending != Ending::Exited && !outcome.ends_at_exec();
        for (id, pool) in replay.defined_pools() {
            let name = outcome.names.pool(id);
            self.pools.push(name);
            if !self.wants(name) {
                continue;
            }
            self.is_estimated |= pool.is_estimated;
            for (holder, held) in replay.amounts(id, moment) {
                let (bytes, blocks) = (sign * held.bytes, sign * held.blocks);
                let amount = Amount { bytes, blocks };
                (self.profile).add(&outcome.names, holder, pool.is_estimated, amount);
            }
        }
    }

    fn write(mut self, path: Option<&Path>) -> Result<()> {
        const MOST_LISTED: usize = 10;
        if let Some(wanted) = &self.options.pool
            && !self.pools.iter().any(|pool| self.wants(pool))
        {
            self.pools.sort_unstable();
            self.pools.dedup();
            self.pools.truncate(MOST_LISTED);
            let (wanted, pools) = (Printable(wanted), self.pools);
            bail!("no pool is called \"{wanted}\"; the first are {pools:?}");
        }
        let notes = [
            (
                self.is_estimated,
                "the C heap was sampled: its bytes are estimates, and its objects are samples",
            ),
            (
                self.is_incomplete,
                "the recording is incomplete: its process did not exit normally",
            ),
        ];
        for (_, note) in notes.into_iter().filter(|&(applies, _)| applies) {
            say(format_args!("{note}"));
            self.profile.comments.push(note.into());
        }
        output::write(path, |out| match self.options.format {
            ExportFormat::Folded => self.profile.write_folded(out),
            _ => self.profile.write_pprof(out),
        })
    }
}
