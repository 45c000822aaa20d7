//! The answers in plain words, worst first. Users' text in them is already printable.

mod haskell;
mod levels;
mod mistakes;
mod run;
mod trouble;

use std::cmp::Reverse;
use std::fmt::{self, Display};

use accmon::internal::model::text::{Printable, UNLABELLED};
use accmon::internal::model::{CallSite, PoolRole, PoolSnapshot};
use accmon::internal::views::text::number::{Grouped, Size};
use rustc_hash::FxHashSet;
use serde::Serializer;
use serde_derive::Serialize;

use super::summary::{HolderShare, OwnerName, PoolAnswers, Summary};
use crate::read::symbols::{Stack, advice};
pub use run::shortcoming;
pub use trouble::rate;

/// Findings of one kind are made for so many pools.
const MOST_POOLS: usize = 8;

/// Worst first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    OutOfMemory,
    Incomplete,
    Thrash,
    Growth,
    /// What GHC's collections say of a pool.
    Finalizers,
    Resident,
    Misuse,
    Anomaly,
    Evictions,
    Peak,
    AtExit,
    Device,
    Gpu,
    /// How to read the figures, or to get better names.
    Advice,
    Note,
}

impl Kind {
    /// As opposed to a fact that every run has.
    pub fn is_problem(self) -> bool {
        self < Self::Evictions
    }
}

/// One culprit.
pub struct Row {
    pub amount: String,
    pub name: String,
    /// As the program gave it. `None` if the row is not of one holder.
    pub label: Option<String>,
}

/// A pair, as the JSON report has always had it.
impl serde::Serialize for Row {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_seq([&self.amount, &self.name])
    }
}

#[derive(Serialize)]
pub struct Finding {
    pub kind: Kind,
    pub text: String,
    pub rows: Vec<Row>,
    /// As the program named it.
    pub pool: Option<String>,
    pub time_ns: Option<u64>,
    /// Orders findings of one kind: the greatest is first.
    #[serde(skip)]
    weight: (u8, i64),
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
        Some(site) if !site.function.is_empty() && label.starts_with(site.function) => format!(
            "{} at {}",
            Printable(label),
            CallSite {
                function: "",
                ..site
            }
        ),
        Some(site) => format!("{} at {site}", Printable(label)),
        None => Printable(label).to_string(),
    }
}

impl Display for OwnerName<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&owner(self.label, self.site))
    }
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

/// Bytes of a pool, marked if they are an estimate.
pub fn amount(pool: &PoolSnapshot, bytes: i64) -> String {
    format!(
        "{}{}",
        if pool.is_estimated { "~" } else { "" },
        Size(bytes)
    )
}

/// A pool's name for a sentence, which says if its figures are estimates.
fn subject(pool: &PoolSnapshot) -> String {
    format!(
        "{}{}",
        Printable(pool.name),
        if pool.is_estimated {
            " (estimated)"
        } else {
            ""
        }
    )
}

struct Findings {
    list: Vec<Finding>,
    most_rows: usize,
    /// When the holders in `at_exit` held their blocks.
    end: &'static str,
    /// Of the holders that findings lead with.
    stacks: Vec<&'static Stack>,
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
        stacks: Vec::new(),
    };
    let mut pools: Vec<(&PoolSnapshot, &PoolAnswers)> = summary
        .snapshot
        .pools
        .iter()
        .zip(&summary.answers)
        .collect();
    pools.sort_by_key(|(pool, _)| (prominence(pool.name), Reverse(pool.peak_bytes)));
    let devices = pools
        .iter()
        .filter(|(pool, _)| PoolRole::of(pool.name) == PoolRole::Device);
    let grown = devices
        .filter(|(_, answers)| answers.grows)
        .map(|(_, answers)| answers.pool_growth.gain.gained_bytes);
    let devices_gained = grown.fold(0, i64::saturating_add);
    for (pool, answers) in pools {
        findings.out_of_memory(pool, answers);
        findings.evictions(pool, answers);
        // A driver's pool repeats what its device's says with better names.
        if !matches!(PoolRole::of(pool.name), PoolRole::Driver(_))
            || answers.pool_growth.gain.gained_bytes / 2 > devices_gained
        {
            findings.growth(pool, answers);
        }
        findings.peak(pool, answers);
        findings.at_exit(pool, answers);
        findings.left_to_ghc(pool, answers);
    }
    findings.accounts(summary);
    findings.mistakes(summary);
    findings.whole_run(summary);
    if summary.snapshot.pools.iter().any(|pool| pool.is_estimated) {
        let text = "The C heap was sampled, so its figures (~) are estimates; --heap=exact follows every block.";
        findings.say(Kind::Advice, text.into());
    }
    for sentence in advice(std::mem::take(&mut findings.stacks)) {
        findings.say(Kind::Advice, sentence.into());
    }
    let minor = minor_pools(summary);
    findings.list.sort_by_key(|finding| {
        let is_minor = !finding.kind.is_problem()
            && finding
                .pool
                .as_deref()
                .is_some_and(|pool| minor.contains(pool));
        (is_minor, finding.kind, Reverse(finding.weight))
    });
    of_few_pools(findings.list)
}

/// Those whose facts come last: the very small, and a driver's when hooks account for it.
fn minor_pools<'a>(summary: &Summary<'a>) -> FxHashSet<&'a str> {
    let pools = &summary.snapshot.pools;
    let largest = pools.iter().map(|pool| pool.peak_bytes).max().unwrap_or(0);
    let small = pools.iter().filter(|pool| pool.peak_bytes < largest / 100);
    let explained = summary.device_memory.iter().filter_map(|split| {
        let is_explained = split.memory.unaccounted()? <= split.memory.driver? / 100;
        (split.at_peak_of)
            .filter(|pool| is_explained && matches!(PoolRole::of(pool), PoolRole::Driver(_)))
    });
    small.map(|pool| pool.name).chain(explained).collect()
}

/// Replaces the findings of one kind for all but the first pools with a count.
fn of_few_pools(all: Vec<Finding>) -> Vec<Finding> {
    let mut all = all.into_iter().peekable();
    let mut kept = Vec::new();
    while let Some(kind) = all.peek().map(|finding| finding.kind) {
        let (mut pools, mut left_out) = (Vec::new(), 0);
        while let Some(finding) = all.next_if(|finding| finding.kind == kind) {
            match &finding.pool {
                Some(pool) if !pools.contains(pool) && pools.len() == MOST_POOLS => left_out += 1,
                pool => {
                    pools.extend(pool.clone().filter(|pool| !pools.contains(pool)));
                    kept.push(finding);
                }
            }
        }
        if left_out > 0 {
            let text = format!(
                "The JSON report has {} like this, in other pools.",
                counted(left_out, "more answer")
            );
            kept.push(Finding::new(kind, text));
        }
    }
    kept
}

impl Finding {
    fn new(kind: Kind, text: String) -> Self {
        Self {
            kind,
            text,
            rows: Vec::new(),
            pool: None,
            time_ns: None,
            weight: (0, 0),
        }
    }

    fn about(&mut self, pool: &str) -> &mut Self {
        self.pool = Some(pool.into());
        self
    }

    fn at(&mut self, time_ns: u64) -> &mut Self {
        self.time_ns = Some(time_ns);
        self
    }
}

/// What a row says of one culprit: its bytes, whose they are, and what follows the name.
type Culprit<'a> = (i64, OwnerName<'a>, String);

impl Findings {
    fn say(&mut self, kind: Kind, text: String) -> &mut Finding {
        let place = self.list.len();
        self.list.push(Finding::new(kind, text));
        &mut self.list[place]
    }

    fn name<'a, T>(
        &mut self,
        kind: Kind,
        pool: &PoolSnapshot,
        text: String,
        culprits: &[T],
        describe: impl Fn(&T) -> Culprit<'a>,
    ) -> &mut Finding {
        // "1 other" would take the room of its name.
        let fits = culprits.len() <= self.most_rows.saturating_add(1);
        let (named, others) = culprits.split_at(if fits { culprits.len() } else { self.most_rows });
        self.stacks
            .extend(named.first().and_then(|first| describe(first).1.stack));
        let row = |(bytes, owner, more): Culprit| Row {
            amount: amount(pool, bytes),
            name: format!("{owner}{more}"),
            label: Some(owner.label.into()),
        };
        let mut rows: Vec<_> = named.iter().map(&describe).map(row).collect();
        if !others.is_empty() {
            let bytes = others
                .iter()
                .fold(0, |sum: i64, other| sum.saturating_add(describe(other).0));
            rows.push(Row {
                amount: amount(pool, bytes),
                name: counted(others.len(), "other"),
                label: None,
            });
        }
        let finding = self.say(kind, text).about(pool.name);
        finding.rows = rows;
        finding
    }

    fn holders(
        &mut self,
        kind: Kind,
        pool: &PoolSnapshot,
        opening: String,
        holders: &[HolderShare],
    ) -> &mut Finding {
        let ending = if holders.is_empty() {
            "."
        } else {
            ", held by:"
        };
        self.name(kind, pool, opening + ending, holders, |share| {
            let blocks = match share.blocks {
                ..=1 => String::new(),
                blocks => format!(", {}", counted(blocks, block_noun(pool))),
            };
            (share.bytes, share.owner, blocks)
        })
    }
}

fn block_noun(pool: &PoolSnapshot) -> &'static str {
    if pool.is_estimated { "sample" } else { "block" }
}
